from pdkit._native.table import Kernels
from pdkit.cpu.convolution.contraction._terms import Terms
from pdkit.primitives.convolution.base import Convolution

# Added by Cython.
__test__: dict[str, str]

def cheapest_lanes(problem: Convolution, terms: Terms, reals: Kernels) -> tuple[int, float] | None: ...
