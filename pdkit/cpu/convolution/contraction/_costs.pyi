from pdkit._native.table import Kernels
from pdkit.cpu.convolution.contraction._terms import Terms
from pdkit.cpu.convolution.counts import Counts

# Added by Cython.
__test__: dict[str, str]

def cycles_by_role(terms: Terms, reals: Kernels, counts: Counts, batch: float) -> list[float]: ...
