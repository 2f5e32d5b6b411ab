from pdkit._arrays.intake import Array
from pdkit._native.table import Kernels

# Added by Cython.
__test__: dict[str, str]

def pack_panels(kernels: Kernels, weights: Array, packed: Array) -> None: ...
