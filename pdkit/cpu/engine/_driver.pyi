from typing_extensions import disjoint_base

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit._framework.scratchpad import Scratchpad
from pdkit._native.table import Kernels
from pdkit.cpu.engine.blocking import Blocking
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.data_directions import DataConvolution

# Added by Cython.
__test__: dict[str, str]

@disjoint_base
class Driver:
    weights_bytes: int
    def __init__(
        self, problem: DataConvolution, sweep: Sweep, kernels: Kernels, staged_type: DType, blocking: Blocking
    ) -> None: ...
    def book(self, scratchpad: Scratchpad, name: str) -> None: ...
    def run(self, ctx: Context, weights: Array) -> None: ...
