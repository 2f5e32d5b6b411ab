"""Which kernels multiply which types, and in which types they read the two factors."""

from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, INT32, DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._native import table
from pdkit.cpu.engine.blocking import round_up
from pdkit.primitives.matmul.descriptor import MatMul

UINT8, INT16 = np.dtype(np.uint8), np.dtype(np.int16)


class Form(NamedTuple):
    """The source is read as ``staged``. Panels hold ``stored``, which is int32 where a unit has several integers."""

    kernels: table.Kernels
    staged: DType
    stored: DType

    @property
    def per_unit(self) -> int:
        return self.kernels.per_unit

    @property
    def width(self) -> int:
        """The columns of a panel."""
        return self.kernels.max_vectors * self.kernels.lanes

    @property
    def tile_rows(self) -> int:
        return self.kernels.max_rows[self.kernels.max_vectors]

    @property
    def row_bytes(self) -> int:
        """Of a panel as the tile product reads it, and of its sums."""
        return self.width * self.kernels.unit_size

    @property
    def is_narrow(self) -> bool:
        return self.stored.itemsize < self.kernels.unit_size


def _kernels(arithmetic: str) -> table.Kernels:
    kernels = table.kernels(arithmetic)
    assert kernels is not None  # every instruction set has these
    return kernels


def forms_for(problem: MatMul, is_packed: bool) -> tuple[Form, ...]:
    """Those that may serve, best first. Bytes are followed by words, for weights that turn out not to fit them."""
    real, weights = problem.accumulator_dtype, problem.weights.dtype
    if real != INT32:
        stored = UINT8 if is_integer(weights) else weights if is_packed else real
        return (Form(_kernels("f64" if real == FLOAT64 else "f32"), real, stored),)
    words, bytes_ = Form(_kernels("words"), INT16, INT32), table.kernels("bytes")
    zero_point = problem.attr.zero_points.get("src")
    return (
        (words,) if bytes_ is None or (zero_point and zero_point.per_channel) else (Form(bytes_, UINT8, INT32), words)
    )


def fits_int8(lowest: Array | int, highest: Array | int, zero_points: Array | None) -> bool:
    """Whether weights with these bounds, for all columns or for each, fit int8 once they are less their zero points."""
    offsets = np.zeros(1, INT32) if zero_points is None else zero_points
    return bool(((lowest - offsets >= -128) & (highest - offsets <= 127)).all())


def lane_zero_points(form: Form, problem: MatMul, zero_points: Array | None) -> Array | None:
    """What to take off each lane of 8-bit weights. Narrow panels hold int8 as uint8, which adds 128."""
    if not is_integer(problem.weights.dtype):
        return None
    lanes = np.zeros(round_up(problem.columns, form.width), FLOAT32 if form.per_unit > 1 else form.staged)
    lanes[: problem.columns] = 0 if zero_points is None else zero_points
    return lanes + 128 if form.is_narrow and problem.weights.dtype.kind == "i" else lanes
