"""Whether two engines agree on a model's results."""

import math
import re
from collections.abc import Iterable

import numpy as np

from pdkit._arrays.dtypes import is_integer
from pdkit._arrays.intake import Array

# Engines round 8-bit and 16-bit values at different points, and a difference of one level then spreads.
# On a quantised MiniLM, ONNX Runtime differs by 0.14 from itself without its rewrites.
_QUANTIZED = re.compile("Quantize|QLinear|Integer")
_FOR_QUANTIZED, _FOR_NARROW_FLOATS, _FOR_WIDE_FLOATS = 0.3, 0.02, 1e-3


def tolerance_for(op_types: Iterable[str], arrays: Iterable[Array]) -> float:
    """The ``difference`` to allow a model with these operators, and these inputs and results."""
    if any(map(_QUANTIZED.search, op_types)):
        return _FOR_QUANTIZED
    narrow = any(array.itemsize < 4 and not is_integer(array.dtype) for array in arrays)
    return _FOR_NARROW_FLOATS if narrow else _FOR_WIDE_FLOATS


def difference(got: Array, wanted: Array | None) -> float:
    """The norm of the difference over that of ``wanted``. It is infinite if shapes differ, or text, NaN or infinity."""
    if wanted is None or got.shape != wanted.shape:
        return math.inf
    if got.dtype.hasobject:
        return 0 if got.tolist() == wanted.tolist() else math.inf
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    finite = np.isfinite(got) & np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return math.inf
    distance, size = float(np.linalg.norm(got[finite] - wanted[finite])), float(np.linalg.norm(wanted[finite]))
    if not size:
        return math.inf if distance else 0
    return distance / size
