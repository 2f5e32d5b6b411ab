"""Run a PyTorch model's convolutions on pdkit."""

try:
    from pdkit.interop.torch.modules import convert
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: pip install torch", name=error.name) from error

__all__ = ["convert"]
