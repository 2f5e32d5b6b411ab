from typing import Any

from pdkit.cpu.convolution.contraction._terms import Terms

# Added by Cython.
__test__: dict[str, str]
__pyx_capi__: dict[str, Any]

def prefers_planar(terms: Terms, lanes: float, channels_last: bool, per_unit: float, bundle: float) -> bool: ...
