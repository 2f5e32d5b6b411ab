"""The tuned ``Recurrent``: how its work is shared, and its parameters in the order of the kernels."""

from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOAT32, FLOATS, INT32, DType
from pdkit._arrays.intake import Array
from pdkit._framework import packed as packing
from pdkit._framework.context import Context
from pdkit._framework.description import epilogue_of
from pdkit._framework.epilogue import real_kernels
from pdkit._framework.native import NativeImplementation
from pdkit._native import parallel, table
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.engine.blocking import LONGEST_JOB, ceil_div, even_share, round_up, workers_for
from pdkit.cpu.matmul._panels import Panels
from pdkit.cpu.matmul._product import FEW_ROWS
from pdkit.cpu.matmul.forms import INT16, UINT8, Form
from pdkit.cpu.matmul.product import ROWS_PER_READ
from pdkit.cpu.recurrent._driver import MOST_PARTS, RecurrentEntry
from pdkit.primitives.recurrent.descriptor import Recurrent

# Rows whose inputs are multiplied in one go. That outweighs fetching the weights, and their sums still fit L2.
CHUNK_ROWS = 192
# Samples that make a thread's reading of all the weights worth while, even from beyond its own cache.
GROUP_SAMPLES = 48
# Weights that every core can keep in its own cache, and those that a few cores cannot keep between them.
SMALL_WEIGHTS, LARGE_WEIGHTS = 512 << 10, 2 << 20
# Vector multiplications in one part of one step that repay the wait for the other parts.
PART_WORK = 6000
CACHE_LINE = 64


class Sharing(NamedTuple):
    """The steps and samples of a chunk, the samples of a group, and the parts of the units, as in ``_steps.pxd``."""

    steps: int
    samples: int
    group_samples: int
    parts: int
    workers: int


def _form_for(problem: Recurrent) -> Form:
    if not problem.is_quantized:
        return Form(real_kernels(problem.real_dtype), problem.real_dtype, problem.real_dtype)
    kernels = table.kernels("bytes") or table.kernels("words")
    assert kernels is not None  # every instruction set has words
    return Form(kernels, UINT8 if kernels.arithmetic == "bytes" else INT16, INT32)


class TiledRecurrent(NativeImplementation, Recurrent):
    supports = frozenset({"scales", "zero_points", "post_ops", "strided_views"})
    dtypes = FLOATS + BYTES

    def configure(self) -> None:
        self.form = form = _form_for(self)
        self.padded_units = round_up(self.units, form.kernels.lanes)
        self.pack_key = self.weights.shape, self.cell, form.kernels.isa, form.kernels.arithmetic
        samples, state_bytes = self.src.shape[1], self.gates * self.units**2 * self.real_dtype.itemsize
        self.streams = samples == 1 or (samples <= FEW_ROWS and state_bytes > LARGE_WEIGHTS)
        self.sharing = self._share()
        steps, sums, real = self.sharing.steps, self.gates * self.padded_units, self.real_dtype
        self._book("inputs", steps, self.src.shape[2], form.staged)
        self._book("from_input", steps, sums, real)
        self._book("from_state", 1, sums, real)
        self._book("hidden", steps + 1, self.padded_units, real)
        self._book("memory", 1, self.padded_units, real)
        if self.is_quantized:
            self._book("states", steps + 1, self.padded_units, form.staged)

    def _book(self, name: str, slots: int, values: int, dtype: DType) -> None:
        """Rows of an odd number of cache lines spread over the cache's sets."""
        lines = ceil_div(values * dtype.itemsize, CACHE_LINE) | 1
        self.scratchpad.book(name, (self.sharing.samples, slots, lines * CACHE_LINE // dtype.itemsize), dtype)

    def _share(self) -> Sharing:
        (length, samples, features), form = self.src.shape, self.form
        samples = even_share(samples, 2 * GROUP_SAMPLES * parallel.most_threads())  # which bounds the buffers
        vectors = self.gates * self.padded_units // form.kernels.lanes
        state_vectors, input_vectors = (vectors * ceil_div(depth, form.per_unit) for depth in (self.units, features))
        step_work = (samples + ROWS_PER_READ) * state_vectors + samples * input_vectors
        steps = even_share(length, min(ceil_div(CHUNK_ROWS, samples), LONGEST_JOB // step_work))
        workers = workers_for(steps * step_work + ROWS_PER_READ * input_vectors)
        parts = min(workers, MOST_PARTS, ceil_div(self.units, form.width), max(step_work // PART_WORK, 1))
        is_small = state_vectors * form.kernels.lanes * form.kernels.unit_size <= SMALL_WEIGHTS
        has_groups = samples >= workers * (ROWS_PER_READ if is_small else GROUP_SAMPLES)
        if self.streams:  # the order of its sums depends on the number of rows, so the samples stay together
            return Sharing(steps, samples, samples, parts, parts)
        if has_groups or parts == 1 or parts < min(workers, samples // ROWS_PER_READ):
            return Sharing(steps, samples, even_share(samples, GROUP_SAMPLES, workers), 1, workers)
        return Sharing(steps, samples, samples, parts, parts)

    def _in_blocks(self, values: Array, dtype: DType) -> Array:
        """(gates, units, ...) as the rows of sums have them: by block, then gate, then lane."""
        gates, _, *rest = values.shape
        padded = np.zeros((gates, self.padded_units, *rest), dtype)
        padded[:, : self.units] = values
        return padded.reshape(gates, -1, self.form.kernels.lanes, *rest).swapaxes(0, 1).reshape(-1, *rest)

    def pack(self, weights: Array, zero_points: Array | None) -> packing.PackedWeights:
        weights, form, packed = packing.checked_weights(self, weights), self.form, []
        packing.checked_weights_zero_points(self, zero_points)
        for matrix in np.split(weights.reshape(self.gates, self.units, -1), [self.src.shape[2]], 2):
            columns = self._in_blocks(matrix, weights.dtype).T
            depth, count = columns.shape
            no_zero_points = np.zeros(round_up(count, form.width), FLOAT32)
            panels = Panels(form, depth, count, round_up(depth, form.per_unit), no_zero_points)
            packed.append((panels, panels.pack(columns)))
        return packing.PackedWeights(self.pack_key, packed)

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        weights: Any = packing.own_packed(self, ctx.packed, [self.pack_key]).data
        biases = np.zeros((4, self.units), self.real_dtype)
        if "bias" in ctx:
            of_input, of_state = ctx["bias"].astype(self.real_dtype).reshape(2, self.gates, self.units)
            with np.errstate(all="ignore"):
                biases[: self.gates] = of_input + of_state
            if self.cell == "gru":
                biases[2:] = of_input[2], of_state[2]
        scales = None
        if self.is_quantized:
            products = np.broadcast_to(ctx.scales["src"] * ctx.scales["weights"], self.gates * self.units)
            scales = self._in_blocks(products.reshape(self.gates, self.units), FLOAT32)
        bias = self._in_blocks(biases, self.real_dtype)
        return RecurrentEntry(self, arguments, ctx, epilogue_of(self), weights, bias, scales)
