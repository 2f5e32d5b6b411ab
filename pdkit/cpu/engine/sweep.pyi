from typing import final

from pdkit.memory import Dims
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.phases import Phase

# Added by Cython.
__test__: dict[str, str]

@final
class Sweep:
    axes: tuple[int | None, ...]
    phases: tuple[list[Phase], ...]
    kernel: Dims
    sizes: Dims
    steps: Dims
    groups: int
    in_channels: int
    out_channels: int
    meets_padding: bool
    counts: Dims
    source_per_output: int
    taps: int
    phase_count: int
    def __init__(
        self,
        axes: tuple[int | None, ...],
        phases: tuple[list[Phase], ...],
        sizes: Dims,
        steps: Dims,
        kernel: Dims,
        groups: int,
        in_channels: int,
        out_channels: int,
        meets_padding: bool,
    ) -> None: ...
    def with_groups(self, groups: int, in_channels: int, out_channels: int) -> Sweep: ...
    def with_phases(self, phases: tuple[list[Phase], ...]) -> Sweep: ...
    def with_merged_lines(self) -> Sweep: ...

def make_sweep(problem: Convolution, may_flatten: bool) -> Sweep: ...
