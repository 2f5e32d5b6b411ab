"""The paths by which pickles of release 0.1.0 name classes that have since moved."""

import importlib
import sys
from types import ModuleType
from typing import Any

# Each old module, with the one that has its classes now.
_MOVED = {
    "pdkit.convolution": "pdkit.primitives.convolution",
    "pdkit.convolution.layers": "pdkit.primitives.convolution.layers",
    "pdkit.convolution.reference": "pdkit.primitives.convolution.reference",
    "pdkit.cpu.gradient": "pdkit.cpu.convolution.weight_gradient",
    "pdkit.gpu.data": "pdkit.gpu.data_directions",
    "pdkit.scratchpad": "pdkit._framework.scratchpad",
    **{
        f"pdkit.cpu.{name}": f"pdkit.cpu.convolution.{name}"
        for name in ("depthwise", "direct", "fused", "planar", "subpixel", "winograd")
    },
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name[:1].isupper():  # tools that look through every module must not load the GPU's
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MOVED[self.__name__]), name)


def keep_alive() -> None:
    sys.modules.update({name: _OldModule(name) for name in _MOVED})
