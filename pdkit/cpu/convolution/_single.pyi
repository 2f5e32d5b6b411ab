from typing import final

from pdkit._arrays.dtypes import DType
from pdkit._native.table import Kernels
from pdkit.cpu.engine._driver import Driver
from pdkit.cpu.engine.blocking import Blocking
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.data_directions import DataConvolution

# Added by Cython.
__test__: dict[str, str]

@final
class SingleDriver(Driver):
    def __init__(
        self, problem: DataConvolution, sweep: Sweep, kernels: Kernels, staged_type: DType, blocking: Blocking
    ) -> None: ...
