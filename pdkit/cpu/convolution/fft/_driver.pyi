from typing import final

from pdkit._arrays.intake import Array
from pdkit._native.table import Kernels
from pdkit.cpu.convolution.fft.blocks import Blocks
from pdkit.cpu.engine._driver import Driver
from pdkit.cpu.engine.blocking import Blocking
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.data_directions import DataConvolution

# Added by Cython.
__test__: dict[str, str]

SAFE: int
UNUSABLE: int

@final
class FftDriver(Driver):
    plain_at: int
    exponents_at: int
    def __init__(
        self,
        problem: DataConvolution,
        sweep: Sweep,
        kernels: Kernels,
        blocking: Blocking,
        blocks: Blocks,
        tables: tuple[Array, Array, Array],
    ) -> None: ...
    def transform(self, packed: Array, workers: int) -> None: ...
