"""Cutting a matrix product into jobs. The order of a sum depends on shapes and strides, and never on the threads."""

import functools
import itertools
import math
from typing import NamedTuple

from pdkit._arrays.dtypes import DType
from pdkit.cpu.engine.blocking import JOB_WORK, JOBS_PER_THREAD, ceil_div, even_share, round_up
from pdkit.cpu.matmul._product import FEW_ROWS
from pdkit.cpu.matmul.forms import Form
from pdkit.memory import Dims

# The depth of a chunk, in units. A piece of the widest panel then takes 256 kB.
CHUNK_UNITS = 1024
# The same where few rows share each widened piece, which should then stay in the first-level cache.
WIDENED_UNITS = 64
MANY_ROWS = 48
# Weights that are read where they lie come as this many streams, which the hardware can still follow.
STREAMS = 16
# A job's share of one chunk of the source, which every panel reads again, and the sums that it keeps between chunks.
SOURCE_BYTES = 512 << 10
SUMS_BYTES = 256 << 10
MOST_ROWS = 384
# The sums that are finished together.
STRIP_BYTES = 12 << 10
# Room for a staged row to be padded to an odd number of cache lines.
ROW_PADDING = 192


class Stack(NamedTuple):
    """The result as matrices of ``rows`` rows. ``axes`` has the (axis, size) of the others, from the fastest.

    Axes count from the end. Several that follow on from each other go by the fastest, with the size of all.
    """

    row_axis: int | None
    rows: int
    axes: tuple[tuple[int, int], ...]

    @property
    def matrices(self) -> int:
        return math.prod([size for _, size in self.axes])


class Lying(NamedTuple):
    """The type and strides of weights that are not packed."""

    dtype: DType
    depth_step: int
    column_step: int


class Room(NamedTuple):
    """The bytes of a thread's workspace: for the source, a piece of the weights, the same widened, and sums."""

    source: int
    piece: int
    wide: int
    sums: int

    def offsets(self) -> list[int]:
        """Where each part starts, and then the size of all."""
        return [0, *itertools.accumulate(round_up(part, 64) + 64 for part in self)]


class Blocking(NamedTuple):
    """A job has ``rows`` rows by ``panels`` panels. ``method`` is "tiles", "tiles in place", "stream" or "dots"."""

    method: str
    chunk_depth: int
    rows: int
    panels: int
    strip_rows: int
    panels_outermost: bool
    workers: int
    room: Room


@functools.lru_cache(256)
def fold_stack(shape: Dims, weights: tuple[Dims, Dims], *others: tuple[Dims, Dims]) -> Stack:
    """Merge the result's leading axes as far as every array, given by its shape and strides, allows.

    Rows go on into the axes before them while the weights stay the same, so that a batch is one tall matrix.
    """

    def steps(axis: int) -> list[int]:
        moves = [strides[axis] if -axis <= len(dims) and dims[axis] > 1 else 0 for dims, strides in (weights, *others)]
        return [0, *moves[1:]] if axis == -2 else moves

    runs: list[tuple[int, int]] = []
    for axis in [axis for axis in range(-2, -len(shape) - 1, -1) if shape[axis] != 1]:
        if runs and steps(axis) == [step * runs[-1][1] for step in steps(runs[-1][0])]:
            runs[-1] = runs[-1][0], runs[-1][1] * shape[axis]
        else:
            runs.append((axis, shape[axis]))
    if runs and not steps(runs[0][0])[0]:
        return Stack(*runs[0], tuple(runs[1:]))
    return Stack(None, 1, tuple(runs))


def longest_chunk(form: Form, depth: int, units: int = CHUNK_UNITS) -> int:
    """The depth of near-equal chunks. Each starts on a cache line of the source."""
    return round_up(even_share(depth, units * form.per_unit), 16 * form.per_unit)


def room_for(form: Form, is_packed: bool, rows: int, depth: int, columns: int) -> Room:
    """Enough for any blocking of a problem with this many rows in all."""
    chunk_depth, rows = longest_chunk(form, depth), min(rows, MOST_ROWS)
    staged_row, piece = chunk_depth * form.staged.itemsize, (chunk_depth // form.per_unit + 1) * form.row_bytes
    return Room(
        source=min(rows * staged_row, SOURCE_BYTES) + rows * ROW_PADDING,
        piece=0 if is_packed else piece + form.width * ROW_PADDING,
        wide=piece if form.is_narrow else 0,
        sums=min(rows * ceil_div(columns, form.width) * form.row_bytes, SUMS_BYTES),
    )


def choose_method(form: Form, rows: int, depth: int, columns: int, lying: Lying | None) -> str:
    if form.per_unit > 1:
        return "tiles"
    if lying is None or form.is_narrow:
        return "stream" if rows <= FEW_ROWS and (form.is_narrow or columns % form.width == 0) else "tiles"
    if depth >= form.kernels.lanes and (
        columns <= FEW_ROWS or (rows <= FEW_ROWS and abs(lying.depth_step) < abs(lying.column_step))
    ):
        return "dots"
    is_readable = lying.dtype == form.stored and lying.column_step == form.stored.itemsize
    return "tiles in place" if is_readable and rows <= 2 * form.tile_rows else "tiles"


@functools.lru_cache(256)
def choose_blocking(
    form: Form, stack: Stack, depth: int, columns: int, lying: Lying | None, workers: int, room: Room
) -> Blocking:
    method, tile_rows = choose_method(form, stack.rows, depth, columns, lying), form.tile_rows
    panels, units = ceil_div(columns, form.width), CHUNK_UNITS
    if method == "tiles in place" and panels > 2:
        units = STREAMS
    elif method == "tiles" and form.is_narrow and stack.rows < MANY_ROWS:
        units = WIDENED_UNITS
    chunk_depth = longest_chunk(form, depth, units)

    most_rows = min(SOURCE_BYTES // (chunk_depth * form.staged.itemsize), MOST_ROWS)
    row_blocks = max(ceil_div(stack.rows, most_rows), 1)
    jobs = stack.matrices * row_blocks * panels
    if jobs % workers and jobs < JOBS_PER_THREAD * workers and stack.rows >= 2 * tile_rows * workers:
        row_blocks = round_up(row_blocks, workers)
    rows = max(min(round_up(ceil_div(stack.rows, row_blocks), tile_rows), most_rows, stack.rows), 1)

    # Jobs are short, so that threads finish together, unless they have several chunks of the source to share.
    most_panels = ceil_div(JOB_WORK, (rows + 2) * (chunk_depth // form.per_unit) * form.kernels.max_vectors)
    if chunk_depth < depth:
        most_panels = SUMS_BYTES // (rows * form.row_bytes)
    places = stack.matrices * ceil_div(stack.rows, rows)
    shares = workers * (1 if method == "tiles in place" else JOBS_PER_THREAD // 2) if workers > 1 else 1
    job_panels = even_share(
        panels,
        min(most_panels, ceil_div(panels, ceil_div(shares, max(places, 1)))),
        1 if places % workers == 0 else workers,
    )

    # Threads split whichever is larger, the weights or the source, and each reads all of the other.
    panels_outermost = stack.rows < columns and rows < stack.rows
    strip_rows = STRIP_BYTES // form.row_bytes // tile_rows * tile_rows
    return Blocking(method, chunk_depth, rows, job_panels, strip_rows, panels_outermost, workers, room)
