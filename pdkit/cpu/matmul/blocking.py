"""Cutting a matrix product into jobs. The order of a sum depends on shapes and strides, and never on the threads."""

import functools
import itertools
import math
from typing import NamedTuple

from pdkit._arrays.dtypes import DType
from pdkit.cpu.engine.blocking import JOB_WORK, JOBS_PER_THREAD, STREAMED_BYTES, ceil_div, even_share, round_up
from pdkit.cpu.matmul._product import FEW_ROWS
from pdkit.cpu.matmul.forms import Form
from pdkit.memory import Dims

# The depth of a chunk, in units. A piece of the widest panel then takes 256 kB.
CHUNK_UNITS = 1024
# Up to this depth, writing a large result takes about as long as the arithmetic. Jobs then have only this many rows.
SHORT_UNITS = 128
WRITTEN_ROWS = 24
# Weights that are read where they lie come as this many streams, which the hardware can still follow.
STREAMS = 32
# A job's share of one chunk of the source, which every panel reads again, and the sums that it keeps between chunks.
SOURCE_BYTES = 512 << 10
SUMS_BYTES = 256 << 10
MOST_ROWS = 384
# The pieces of the weights that a thread keeps from one job to the next.
PIECES_BYTES = 400 << 10
# The sums that are finished together.
STRIP_BYTES = 12 << 10
# Room for a staged row to be padded to an odd number of cache lines.
ROW_PADDING = 192


class Stack(NamedTuple):
    """The result as matrices of ``rows`` rows. ``axes`` has the (axis, size) of the others, from the fastest.

    Axes count from the end. Several that follow on from each other go by the fastest, with the size of all.
    If it ``is_turned``, the factors are transposed and change places, and ``row_axis`` runs along the columns.
    """

    row_axis: int | None
    rows: int
    axes: tuple[tuple[int, int], ...]
    is_turned: bool = False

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
    """A job has ``rows`` rows by ``panels`` panels. ``method`` names the kernel: "tiles", "stream" or "dots".

    Weights that are not packed are read ``in_place``, or else staged, with a job's pieces ``piece_step`` apart.
    """

    method: str
    in_place: bool
    chunk_depth: int
    rows: int
    panels: int
    strip_rows: int
    panels_outermost: bool
    piece_step: int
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
        piece=0
        if is_packed
        else max(piece + form.width * ROW_PADDING, min(ceil_div(columns, form.width) * piece, PIECES_BYTES)),
        wide=piece if form.is_narrow else 0,
        sums=min(rows * ceil_div(columns, form.width) * form.row_bytes, SUMS_BYTES),
    )


def choose_method(form: Form, rows: int, depth: int, columns: int, lying: Lying | None) -> str:
    if form.per_unit > 1:
        return "tiles"
    is_transposed = lying is not None and abs(lying.depth_step) < abs(lying.column_step)
    suits_dots = columns <= FEW_ROWS or (rows <= FEW_ROWS and is_transposed)
    if suits_dots and lying is not None and not form.is_narrow and depth >= form.kernels.lanes:
        return "dots"
    return "stream" if rows <= FEW_ROWS else "tiles"


def _is_read_in_place(form: Form, rows: int, lying: Lying | None) -> bool:
    """Whether the weights are rows of reals already, and too few tiles read them to repay staging."""
    if lying is None or form.is_narrow or rows > 3 * form.tile_rows:
        return False
    return lying.dtype == form.stored and lying.column_step == form.stored.itemsize


def _job_rows(form: Form, stack: Stack, most: int, panels: int, workers: int) -> int:
    """Whole tiles, up to ``most`` rows. They are fewer if only that gives each thread as many jobs as the others."""
    blocks = max(ceil_div(stack.rows, most), 1)
    jobs = stack.matrices * blocks * panels
    if jobs % workers and jobs < JOBS_PER_THREAD * workers and stack.rows >= 2 * form.tile_rows * workers:
        blocks = round_up(blocks, workers)
    return max(min(round_up(ceil_div(stack.rows, blocks), form.tile_rows), most, stack.rows), 1)


@functools.lru_cache(256)
def choose_blocking(
    form: Form, stack: Stack, depth: int, columns: int, lying: Lying | None, workers: int, room: Room
) -> Blocking:
    method, panels = choose_method(form, stack.rows, depth, columns, lying), ceil_div(columns, form.width)
    in_place = method != "dots" and _is_read_in_place(form, stack.rows, lying)
    is_staged, chunk_depth = lying is not None and not in_place, longest_chunk(form, depth)
    if in_place and panels > 2:
        chunk_depth = longest_chunk(form, depth, STREAMS)
    elif is_staged and method == "tiles" and chunk_depth < depth:  # twice the rows then share each staged piece
        chunk_depth = longest_chunk(form, depth, CHUNK_UNITS // 2)
    chunk_units = chunk_depth // form.per_unit
    piece_bytes = (chunk_units + 1) * form.row_bytes
    has_large_result = panels > 2 and stack.matrices * stack.rows * panels * form.row_bytes > STREAMED_BYTES

    if has_large_result and method == "tiles" and not in_place and depth <= SHORT_UNITS * form.per_unit:
        # A few rows at a time are written from end to end, which the hardware can follow.
        rows = _job_rows(form, stack, WRITTEN_ROWS, panels, 1)
        job_panels, panels_outermost = even_share(panels, PIECES_BYTES // piece_bytes), True
    else:
        most_rows = min(SOURCE_BYTES // (chunk_depth * form.staged.itemsize), MOST_ROWS)
        rows = _job_rows(form, stack, most_rows, panels, workers)
        # Jobs are short, so that threads finish together, unless they have several chunks of the source to share.
        most = ceil_div(JOB_WORK, (rows + 2) * chunk_units * form.kernels.max_vectors)
        most = SUMS_BYTES // (rows * form.row_bytes) if chunk_depth < depth else most
        places = max(stack.matrices * ceil_div(stack.rows, rows), 1)
        shares = workers if in_place or workers == 1 else workers * JOBS_PER_THREAD // 2
        most = min(most, ceil_div(panels, ceil_div(shares, places)))
        job_panels = even_share(panels, most, workers if places % workers else 1)
        # Threads split whichever is larger, the weights or the source, and each reads all of the other.
        # Staged weights that are one chunk serve all the rows before they go.
        panels_outermost = rows < stack.rows and (stack.rows < columns or (is_staged and chunk_depth >= depth))

    strip_rows = STRIP_BYTES // form.row_bytes // form.tile_rows * form.tile_rows
    piece_step = piece_bytes if job_panels * piece_bytes <= room.piece else 0
    return Blocking(
        method, in_place, chunk_depth, rows, job_panels, strip_rows, panels_outermost, piece_step, workers, room
    )
