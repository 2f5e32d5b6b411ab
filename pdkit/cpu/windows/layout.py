"""How a pooling or a resampling is cut into passes and boxes. No choice of box changes any result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pdkit._arrays.dtypes import BYTES, FLOAT64, name_of
from pdkit._framework.epilogue import Epilogue, real_kernels
from pdkit._native import parallel
from pdkit.cpu.engine.blocking import JOBS_PER_THREAD, ceil_div, even_share, round_up
from pdkit.cpu.windows._driver import TABLE_SLACK
from pdkit.cpu.windows.axes import Axis, Combination, Form
from pdkit.memory import MemoryDesc

PLANES, DEPTH, HEIGHT, WIDTH, CHANNELS = range(5)
# A box's buffers, as far as the windows' overlap allows. Those that fit L1 cut the lines too short to prefetch well.
BUFFER_BYTES = 64 << 10
# How many times that still fit L2.
L2_EXCESS = 3
# Bytes read and written that repay waking a thread, and the most that a job should take.
THREAD_BYTES, JOB_BYTES = 96 << 10, 256 << 10
# Boxes are cut no further once their overlaps add this much to the work.
OVERLAP = 1.25
# Kernels take four vectors of a run at once, and prefetchers like long runs.
SHORTEST_RUN_VECTORS = 4
# Elements in a line of a box, and rows that share a shuffle, which outweigh their set-up.
SHORTEST_LINE, FEWEST_ROWS = 1024, 8
# Room for the driver's struct of tables, and for shuffles that read past a buffer's last value.
HEADER_BYTES, SLACK_BYTES = 256, 512


class Pass(NamedTuple):
    axis: int  # of the depth, the height and the width
    form: Form
    block: int


class Layout:
    """All that the driver needs to know. ``axes`` has one entry for each spatial axis of ``src``."""

    def __init__(
        self, src: MemoryDesc, epilogue: Epilogue, axes: Sequence[Axis], combination: Combination, empty: float = 0
    ) -> None:
        dst, channels = epilogue.result, src.shape[1]
        self.src, self.combination, self.empty = src, combination, empty
        self.kernels = real_kernels(epilogue.real)
        self.planar = channels == 1 or not (src.channels_last or math.prod(src.shape[2:]) == 1)
        self._set_axes(axes)
        in_same_order = channels == 1 or dst.channels_last != self.planar or math.prod(dst.shape[2:]) == 1
        self.only_stores = in_same_order and not epilogue.attr.post_ops
        # Pixels of a vector or more are quicker to copy once, straight to their places, than along each axis in turn.
        is_nearest = combination == Combination.MAXIMUM and any(axis.positions is not None for axis in axes)
        self.picks_lines = is_nearest and not self.planar and channels >= self.kernels.lanes
        self.passes = self._choose_passes(1 if self.planar else channels)
        forms = {each.form for each in self.passes}
        self.needs_dense_lines = bool(forms & {Form.POSITIONS, Form.TAPS})

        selects_runs = combination == Combination.MAXIMUM and forms == {Form.RUNS} and not self.planar
        is_bytewise = name_of(src.dtype) in BYTES or (is_nearest and src.dtype == dst.dtype)
        keeps_bytes = is_bytewise and selects_runs and self.only_stores
        self.working_type = src.dtype if keeps_bytes else epilogue.real
        self.stages_source = self.working_type != src.dtype
        # Only with one channel can an array that is read as planar have a pitch.
        self._may_stage = self.stages_source or (self.needs_dense_lines and channels == 1)
        self._writes_buffer = not self.only_stores or dst.dtype != self.working_type

        planes = src.shape[0] * channels if self.planar else src.shape[0]
        self._whole = [planes, *[axis.results for axis in self.axes], 1 if self.planar else channels]
        traffic = (src.size + dst.size) * self.working_type.itemsize
        self.workers = max(min(traffic // THREAD_BYTES, parallel.most_threads()), 1)
        jobs = max(traffic // JOB_BYTES, JOBS_PER_THREAD // 2 * self.workers if self.workers > 1 else 1)
        self.box = self._choose_box(jobs) if dst.size else [1] * 5
        self.region_bytes = self._region_bytes() if dst.size else [0] * 4

    def _set_axes(self, given: Sequence[Axis]) -> None:
        """Three axes, and the axis of the arrays that each stands for. Those that would do nothing are left out."""
        named = {index: axis for index, axis in enumerate(given, 2) if not (axis.size == 1 and axis.is_unchanged)}
        named = named or {len(given) + 1: Axis()}
        # One long window suits the lanes better, unless they can run along the lines of a few channels instead.
        has_long_runs = self.planar or self.src.shape[1] >= SHORTEST_RUN_VECTORS * self.kernels.lanes
        if has_long_runs and all(axis.is_one_window for axis in named.values()):
            size = math.prod(axis.size for axis in given)
            named = {max(named): Axis(size, kernel=size, counted=(0, size))} if size < 2**31 else named
        missing = 3 - len(named)
        self.axes = [Axis()] * missing + list(named.values())
        self.tensor_axes = (0, 1, *[None] * missing, *named)

    def _choose_passes(self, channels: int) -> list[Pass]:
        """Axes that shrink go first, from the outside in, and then those that grow, from the inside out.

        That gives the width, whose pass is the slowest, the fewest lines. An average ends with it, to divide.
        """
        changed = [index for index, axis in enumerate(self.axes) if not axis.is_unchanged]
        if self.picks_lines:
            order = [2]
        elif self.combination == Combination.SUM:
            order = sorted({*changed, 2})
        else:
            growing = [index for index in changed if self.axes[index].results > self.axes[index].size]
            order = [index for index in changed if index not in growing] + growing[::-1] or [2]
        passes, width = [], self.axes[2].size
        for index in order:
            axis, run = self.axes[index], channels if index == 2 else max(channels * width, 2)
            passes.append(Pass(index, axis.form(run, self.kernels.lanes) if axis.results else Form.RUNS, axis.block))
            width = axis.results if index == 2 else width
        return passes

    def _stages(self, box: list[int]) -> list[list[int]]:
        """The sizes of a box in the source, and after each pass."""
        extents = [axis.extents(size)[0] for axis, size in zip(self.axes, box[DEPTH:CHANNELS], strict=True)]
        stages = [[box[PLANES], *extents, box[CHANNELS]]]
        for each in self.passes:
            stages.append(stages[-1].copy())
            stages[-1][DEPTH + each.axis] = box[DEPTH + each.axis]
        return [*stages[:-1], box]

    def _excess(self, box: list[int], jobs: int) -> float:
        """How many times too large a box is."""
        stages = self._stages(box)
        buffered = stages[0 if self.stages_source else 1 : None if self._writes_buffer else -1]
        nbytes = sum(map(math.prod, buffered)) * self.working_type.itemsize + 16 * sum(box[DEPTH:CHANNELS])
        return max(nbytes / BUFFER_BYTES, jobs / math.prod(map(ceil_div, self._whole, box)))

    def _choose_box(self, jobs: int) -> list[int]:
        """Cut from the outside in. A box that is then still too large for L2 is worth more overlap."""
        box = self._whole.copy()
        for allowed_excess, overlap in (1, OVERLAP), (L2_EXCESS, OVERLAP**3):
            for index in range(5):
                while (excess := self._excess(box, jobs)) > allowed_excess and self._cut(box, index, excess, overlap):
                    pass
        return box

    def _cut(self, box: list[int], index: int, excess: float, overlap: float) -> bool:
        """Make one side of the box smaller, if that does not cost too much."""
        shortest_run = SHORTEST_RUN_VECTORS * self.kernels.lanes * self.kernels.unit_size // self.working_type.itemsize
        # Whole vectors of channels, or of single positions.
        multiple = shortest_run if index == CHANNELS or (index == WIDTH and box[CHANNELS] == 1) else 1
        size = even_share(self._whole[index], int(box[index] / (excess if index == PLANES else min(excess, 2))))
        size = min(round_up(size, multiple), (box[index] - 1) // multiple * multiple)
        if size < 1 or (DEPTH <= index <= WIDTH and self._overlaps_too_much(index - DEPTH, size, overlap)):
            return False
        if index == HEIGHT and self.needs_dense_lines and self._has_few_rows([*box[:HEIGHT], size, *box[WIDTH:]]):
            return False
        if index == WIDTH and size * box[CHANNELS] < SHORTEST_LINE:
            return False
        box[index] = size
        return True

    def _has_few_rows(self, box: list[int]) -> bool:
        """Whether the pass along the width would spend its time on setting up shuffles, which its rows share."""
        height = self.axes[1]
        if self.stages_source and height.extents(1)[1] < height.size / 2:  # then it matters more to skip unread lines
            return False
        stage = self._stages(box)[[each.axis for each in self.passes].index(2)]
        return math.prod(stage[:WIDTH]) < FEWEST_ROWS

    def _overlaps_too_much(self, index: int, size: int, overlap: float) -> bool:
        """A pass that reads the source itself, tap by tap, does the same work however its axis is cut."""
        first, axis = self.passes[0], self.axes[index]
        if first.axis == index and first.form != Form.DOUBLING and not self.stages_source:
            return False
        return axis.extents(size)[1] > overlap * axis.extents(axis.results)[1]

    def _region_bytes(self) -> list[int]:
        """Each worker's tables, its two buffers, and the spare memory for doubling."""
        box, stages = self.box, self._stages(self.box)
        sizes = [math.prod(stage) for stage in stages]
        sizes[0] *= self._may_stage
        spare = [
            stage[DEPTH + each.axis] * stage[CHANNELS] * (1 if each.axis == 2 else stage[WIDTH])
            for each, stage in zip(self.passes, stages, strict=False)
            if each.form == Form.DOUBLING
        ]
        lines = math.prod(box[:WIDTH]) if self.combination == Combination.SUM else 0
        tables = (2 * (sum(box[DEPTH:CHANNELS]) + 3 * TABLE_SLACK) + lines) * FLOAT64.itemsize + HEADER_BYTES
        elements = max(sizes[1::2]), max(sizes[::2]), max(spare, default=0)
        buffers = [count * self.working_type.itemsize + SLACK_BYTES for count in elements]
        return [round_up(nbytes, 128) for nbytes in (tables, *buffers)]
