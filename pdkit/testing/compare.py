"""How close to the reference a result must come."""

from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import FLOAT64, INT32, DType, is_integer, name_of
from pdkit._arrays.intake import Array
from pdkit.post_ops import Binary, Eltwise
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.reference_epilogue import _EXACT

# Five times the error of Winograd F(4x4, 3x3) in float32, and far below that of a missing product.
_TOLERANCE, _FLOAT64_TOLERANCE = 1e-4, 1e-11
# The largest gap between neighbouring values, relative to their size.
_SPACING = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
# Post-ops with a step or a pole, near which any rounding error grows large.
_ROUGH = {"round", "log", "sqrt", "pow", "div", "ge", "gt", "le", "lt", "eq", "ne"}


class Allowance(NamedTuple):
    """An error as a fraction of the largest value, and the share of elements that may exceed it."""

    tolerance: float
    outliers: float


def allowance_for(problem: Convolution, tolerance: float | None) -> Allowance:
    chain, stages = problem.attr.post_ops, vars(problem).get("_described_stages", (problem,))
    exact = all(entry.name in _EXACT for entry in chain if isinstance(entry, Eltwise))
    if exact and all(stage.accumulator_dtype == INT32 for stage in stages):
        return Allowance(0, 0)
    if tolerance is None:
        tolerance = _FLOAT64_TOLERANCE if problem.accumulator_dtype == FLOAT64 else _TOLERANCE
    rough = any(entry.name in _ROUGH for entry in chain if isinstance(entry, Eltwise | Binary))
    if len(stages) > 1:  # the intermediate result may round the other way
        tolerance += _SPACING.get(name_of(stages[0].result.dtype), 1 / 64)
    return Allowance(tolerance, 0.01 * rough)


def mismatch(got: Array, wanted: Array, allowance: Allowance) -> str | None:
    """What is wrong with ``got``, if anything."""
    have, want = got.astype(np.float64), wanted.astype(np.float64)
    with np.errstate(invalid="ignore"):
        wrong = (have != want) & ~(np.isnan(have) & np.isnan(want))
        if allowance.tolerance:
            # The data makes values of about 1, so a result that is all near 0 has cancelled, and is no more precise.
            limit = allowance.tolerance * np.abs(want[np.isfinite(want)]).max(initial=1) + _rounding(want, got.dtype)
            wrong &= ~(np.isfinite(want) & (np.abs(have - want) <= limit))
    if np.count_nonzero(wrong) <= allowance.outliers * wrong.size:
        return None
    first = first_index(wrong)
    return (
        f"{count_of(wrong)} differ from the reference, the first at {first}: {have[first]:.9g}, not {want[first]:.9g}"
    )


def _rounding(values: Array, dtype: DType) -> Array | int:
    return 1 if is_integer(dtype) else np.abs(values) * _SPACING[name_of(dtype)]


def first_index(mask: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def count_of(mask: Array) -> str:
    return f"{np.count_nonzero(mask)} of {mask.size} elements"
