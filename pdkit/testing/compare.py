"""How close to the reference a result must come."""

from collections.abc import Sequence

import numpy as np

from pdkit._arrays.dtypes import DType, is_integer, name_of
from pdkit._arrays.intake import Array
from pdkit.post_ops import Binary, Eltwise, PostOp
from pdkit.primitives.reference_epilogue import _EXACT

# Five times the error of Winograd F(4x4, 3x3) in float32, and far below that of a missing product.
TOLERANCE, FLOAT64_TOLERANCE = 1e-4, 1e-11
# The largest gap between neighbouring values, relative to their size.
SPACING = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
COMPARISONS = ("ge", "gt", "le", "lt", "eq", "ne")
# Post-ops with a step or a pole, near which any rounding error grows large.
_ROUGH = {"round", "log", "sqrt", "pow", "div", *COMPARISONS}
# The share of elements that may lie so near to a step or a pole.
_OUTLIERS = 0.01
# The share of an integer result that may round the other way, whatever the tolerance. Truncation changes half.
_OTHER_WAY = 0.1


def is_exact(chain: Sequence[PostOp]) -> bool:
    """Whether every entry is defined step by step, so that the same sums give the same bits."""
    return all(entry.name in _EXACT for entry in chain if isinstance(entry, Eltwise))


def is_rough(entry: PostOp) -> bool:
    return isinstance(entry, Eltwise | Binary) and entry.name in _ROUGH


def same(first: Array, second: Array) -> Array:
    """Which elements are equal, or are both NaN."""
    equal: Array = (first == second) | ((first != first) & (second != second))
    return equal


def mismatch(got: Array, wanted: Array, tolerance: float, nudged: Sequence[Array] = ()) -> str | None:
    """What is wrong with ``got``, if anything.

    ``nudged`` holds the reference's results when a rough post-op is given a little less, and a little more.
    """
    have, want = np.atleast_1d(got.astype(np.float64), wanted.astype(np.float64))
    wrong = ~same(have, want)
    if got.dtype.kind in "iu" and got.itemsize == 8:  # float64 drops their last bits
        wrong |= got != wanted
    if tolerance:
        # The data makes values of about 1, so a result that is all near 0 has cancelled, and is no more precise.
        error = tolerance * np.abs(want[np.isfinite(want)]).max(initial=1)
        limit = error + _rounding(want, got.dtype)
        with np.errstate(invalid="ignore"):
            close = np.isfinite(want) & (np.abs(have - want) <= limit)
            may_round_otherwise = 1 + max(_OTHER_WAY, 2 * error) * wrong.size
            if not is_integer(got.dtype) or np.count_nonzero(wrong & close) <= may_round_otherwise:
                wrong &= ~close
            if nudged and np.count_nonzero(wrong) <= _OUTLIERS * wrong.size:
                wrong &= ~_explained(have, want, nudged, limit)
    return _described(wrong, have, want)


def beyond(got: Array, wanted: Array, errors: Array) -> str | None:
    """The same, where each element has an error of its own. One that is allowed none must be exact."""
    have, want = got.astype(np.float64), wanted.astype(np.float64)
    return _described(~(np.abs(have - want) <= errors + (errors > 0) * _rounding(want, got.dtype)), have, want)


def _described(wrong: Array, have: Array, want: Array) -> str | None:
    if not wrong.any():
        return None
    first = first_index(wrong)
    return (
        f"{count_of(wrong)} differ from the reference, the first at {first}: {have[first]:.9g}, not {want[first]:.9g}"
    )


def _explained(have: Array, want: Array, nudged: Sequence[Array], limit: Array) -> Array:
    """Which elements a rounding error before a rough post-op could have made."""
    less, more = (result.astype(np.float64) for result in nudged)
    low, high = np.minimum(less, more) - limit, np.maximum(less, more) + limit
    steady = same(less, want) & same(more, want)
    at_pole = ~steady & ~((low <= want) & (want <= high))
    explained: Array = at_pole | ((low <= have) & (have <= high))
    return explained


def _rounding(values: Array, dtype: DType) -> Array | int:
    return 1 if is_integer(dtype) else np.abs(values) * SPACING[name_of(dtype)]


def first_index(mask: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def count_of(mask: Array) -> str:
    return f"{np.count_nonzero(mask)} of {mask.size} elements"
