"""Run a PyTorch model on pdkit.

``convert(model)`` replaces its convolutions. ``torch.compile(model, backend="pdkit")`` takes whole stretches of it, and
needs no import.
"""

try:
    from pdkit.interop.torch.modules import (  # noqa: F401 (pickles look for the classes here)
        PdkitConv1d,
        PdkitConv2d,
        PdkitConv3d,
        PdkitConvTranspose1d,
        PdkitConvTranspose2d,
        PdkitConvTranspose3d,
        convert,
    )
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: pip install torch", name=error.name) from error

__all__ = ["convert"]
