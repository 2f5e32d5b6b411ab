"""The matrix product, with weights that are packed once or else staged by each job. One driver runs both."""

import math
from typing import Any, ClassVar

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS, INT32, is_integer
from pdkit._arrays.intake import Array
from pdkit._framework import packed as packing
from pdkit._framework.context import Context
from pdkit._framework.native import NativeImplementation
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.engine.blocking import ceil_div, workers_for
from pdkit.cpu.matmul._panels import Panels
from pdkit.cpu.matmul._product import FEW_ROWS, Product
from pdkit.cpu.matmul.blocking import Lying, Room, choose_blocking, fold_stack, longest_chunk, room_for
from pdkit.cpu.matmul.forms import Form, fits_int8, forms_for, lane_zero_points
from pdkit.memory import Dims
from pdkit.primitives.matmul.descriptor import MatMul, column_magnitudes

# Reading a vector of weights from beyond the first-level cache takes as long as multiplying it by this many rows.
ROWS_PER_READ = 4


class CpuMatMul(NativeImplementation, MatMul):
    supports = frozenset({"scales", "grouped_scales", "zero_points", "post_ops", "strided_views"})
    dtypes = FLOATS + BYTES

    is_packed: ClassVar[bool]

    def configure(self) -> None:
        self._forms = forms_for(self, self.is_packed)
        form, rows = self._forms[0], math.prod(self.batch) * self.rows
        self._rooms = {each: room_for(each, self.is_packed, rows, self.depth, self.columns) for each in self._forms}
        # A matrix by a vector is better done as one row by the transpose, which fills the lanes.
        self._may_turn = self.columns == 1 and self.weights.dtype == self.src.dtype and form.per_unit == 1
        if self._may_turn:
            self._rooms[form] = Room(*map(max, self._rooms[form], room_for(form, False, 1, self.depth, rows)))
        vectors = ceil_div(self.columns, form.kernels.lanes) * (self.depth // form.per_unit + 4)
        self._workers = workers_for((rows + ROWS_PER_READ * math.prod(self.weights.shape[:-2])) * vectors)
        self.scratchpad.book("workspaces", (self._workers, max(room.offsets()[-1] for room in self._rooms.values())))

    def bound_product(
        self, ctx: Context, arguments: Arguments, form: Form, zero_points: Array | None, packed: Array | None
    ) -> Entry:
        weights: tuple[Dims, Dims] = ((), ()) if self.is_packed else (ctx["weights"].shape, ctx["weights"].strides)
        others = [(array.shape, array.strides) for array in (ctx["src"], ctx["dst"], *ctx.operands)]
        stack, columns = fold_stack(self.dst.shape, weights, *others), self.columns
        lying = None if self.is_packed else Lying(self.weights.dtype, *weights[1][-2:])
        if self._may_turn and stack.row_axis == -2:
            stack, columns = stack._replace(rows=1, is_turned=True), stack.rows
            lying = Lying(self.src.dtype, *ctx["src"].strides[:-3:-1])
        blocking = choose_blocking(form, stack, self.depth, columns, lying, self._workers, self._rooms[form])
        panels = Panels(form, self.depth, columns, blocking.chunk_depth, zero_points)
        return Product(ctx, arguments, form, panels, stack, blocking, packed)


class PackedMatMul(CpuMatMul):
    """For one matrix of weights that serves many calls."""

    is_packed = True

    def configure(self) -> None:
        self.require(self.reuses_weights, "the weights are not reused")
        self.require(self.weights.ndim == 2, "the weights are a stack")
        self.require(self.columns > FEW_ROWS or is_integer(self.weights.dtype), "so few columns are read as they lie")
        super().configure()
        shape = self.weights.shape, self.weights.dtype.name
        self._layouts = {repr((shape, form.kernels.isa, form.kernels.arithmetic)): form for form in self._forms}
        self.pack_key = tuple(self._layouts)

    def pack(self, weights: Array, zero_points: Array | None) -> packing.PackedWeights:
        weights = packing.checked_weights(self, weights)
        zero_points = packing.checked_weights_zero_points(self, zero_points)
        (key, form), *others = self._layouts.items()
        if others and weights.size and not fits_int8(weights.min(0), weights.max(0), zero_points):
            key, form = others[0]
        lanes = lane_zero_points(form, self, zero_points)
        data = Panels(form, self.depth, self.columns, longest_chunk(form, self.depth), lanes).pack(weights)
        sizes = column_magnitudes(weights, zero_points) if self.accumulator_dtype == INT32 else None
        return packing.PackedWeights(key, (data, lanes), sizes)

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        packed: Any = packing.own_packed(self, ctx.packed, self._layouts)
        data, lanes = packed.data
        return self.bound_product(ctx, arguments, self._layouts[packed.key], lanes, data)


class StagedMatMul(CpuMatMul):
    """For any weights, which it reads where they lie."""

    is_packed = False

    def configure(self) -> None:
        super().configure()
        self.reads_weights_afresh = self.accumulator_dtype != INT32  # integers are checked for overflow in each call

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        form, zero_points = self._forms[0], ctx.zero_points.get("weights")
        if len(self._forms) > 1:
            limits = np.iinfo(self.weights.dtype)
            form = form if fits_int8(limits.min, limits.max, zero_points) else self._forms[1]
        return self.bound_product(ctx, arguments, form, lane_zero_points(form, self, zero_points), None)
