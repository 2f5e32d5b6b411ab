"""The paths by which pickles of release 0.1.0 name classes that have since moved."""

import importlib
import sys
from types import ModuleType
from typing import Any

from pdkit import post_ops
from pdkit.primitives.convolution.depthwise_entry import Depthwise

# Each old module, with the one that has its classes now.
_MOVED = {
    "pdkit.convolution": "pdkit",
    **{
        f"pdkit.convolution.{name}": "pdkit"
        for name in ("backward", "base", "forward", "functions", "gradients", "layers")
    },
    **{f"pdkit.{name}": "pdkit" for name in ("config", "context", "dispatch", "quantization", "threads")},
    "pdkit.descriptor": "pdkit._framework.descriptor",
    "pdkit.convolution.reference": "pdkit.primitives.convolution.reference",
    "pdkit.cpu.gradient": "pdkit.cpu.convolution.weight_gradient",
    "pdkit.gpu.data": "pdkit.gpu.data_directions",
    "pdkit.scratchpad": "pdkit._framework.scratchpad",
    "pdkit.cpu.winograd": "pdkit.cpu.convolution.winograd.implementation",
    **{
        f"pdkit.cpu.{name}": f"pdkit.cpu.convolution.{name}"
        for name in ("depthwise", "direct", "fused", "planar", "subpixel")
    },
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (self.__name__ == "pdkit.gpu.data" and not name.startswith("Gpu")):
            # Tools that look through every module must not make this load PyTorch.
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MOVED[self.__name__]), name)


def keep_alive() -> None:
    for name in _MOVED:
        parent, _, child = name.rpartition(".")
        sys.modules[name] = _OldModule(name)
        if parent in sys.modules:  # as an import would, so that a dotted name leads to it
            setattr(sys.modules[parent], child, sys.modules[name])
    vars(post_ops)["Depthwise"] = Depthwise
