from collections.abc import Sequence

from pdkit._native.table import Kernels
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.winograd.schemes import Scheme
from pdkit.cpu.engine.sweep import Sweep
from pdkit.memory import Dims

# Added by Cython.
__test__: dict[str, str]

FEWEST_TILES: int
MOST_TILES: int

def data_cycles(
    counts: Counts, sweep: Sweep, schemes: Sequence[Scheme], kernels: Kernels, outputs: Dims
) -> list[float]: ...
