from typing import final

from typing_extensions import disjoint_base

from pdkit._framework.scratchpad import Scratchpad
from pdkit._native.entry import Arguments, Entry
from pdkit._native.table import Kernels
from pdkit.cpu.convolution.weight_gradient import Blocks
from pdkit.cpu.engine.sweep import Sweep
from pdkit.primitives.convolution.backward import ConvolutionBackwardWeights

# Added by Cython.
__test__: dict[str, str]

@disjoint_base
class GradientDriver:
    def __init__(
        self,
        problem: ConvolutionBackwardWeights,
        sweep: Sweep,
        kernels: Kernels,
        plan: Blocks,
        splits: int,
        rounds: int,
        workers: int,
        rows_per_input: int | None = None,
    ) -> None: ...
    def book(self, scratchpad: Scratchpad, most_splits: int, most_workers: int, prefix: str = "") -> None: ...

@final
class GradientEntry(Entry):
    def __init__(self, driver: GradientDriver, arguments: Arguments, fallback: GradientEntry | None = None) -> None: ...
