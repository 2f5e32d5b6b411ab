"""``Reduction``, ``Softmax`` and ``Normalization`` on the CPU."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.dtypes import FLOATS
from pdkit._framework.axes import Folded, fold_runs, runs_of
from pdkit._framework.context import Context
from pdkit._framework.description import epilogue_of
from pdkit._framework.epilogue import real_kernels
from pdkit._framework.native import NativeImplementation
from pdkit._framework.scratchpad import Region
from pdkit._native import parallel
from pdkit._native.entry import Argument, Arguments, Entry, Leeway
from pdkit._native.epilogue import BoundEpilogue
from pdkit._native.table import Kernels
from pdkit.cpu.fibres._recipes import NormalizationEntry, Parameter, ReductionEntry, SoftmaxEntry
from pdkit.cpu.fibres._sweeps import FIBRE_ARRAYS
from pdkit.cpu.fibres.cutting import JOB, NO_WORK, Cut, cut_of
from pdkit.memory import Dims
from pdkit.primitives.normalization.descriptor import Normalization
from pdkit.primitives.one_source import OneSource
from pdkit.primitives.reduction.descriptor import Reduction
from pdkit.primitives.softmax.descriptor import Softmax

KERNEL_AXES = 5
DOUBLES_IN_CACHE_LINE = 8


class Binding(NamedTuple):
    """What every entry here is made from."""

    kernels: Kernels
    arguments: Arguments
    cut: Cut
    source: Argument
    source_axes: Folded
    epilogue: BoundEpilogue
    result_axes: Folded
    has_post_ops: bool
    areas: Region | None
    partials: Region | None


def _whole_cache_lines(doubles: int) -> int:
    return doubles + -doubles % DOUBLES_IN_CACHE_LINE


class FibreImplementation(NativeImplementation, OneSource):
    """A subclass calls ``_choose`` in ``configure``, and ``_binding`` in ``make_entry``."""

    supports = frozenset({"post_ops", "channel_slices"})
    dtypes = FLOATS

    def _choose(self, axes: Dims, group: int = 1, may_repeat: bool = True) -> None:
        cut, self._order = cut_of(self.src, axes, group, may_repeat)
        cut = cut if self.dst.size else NO_WORK
        self._cut, self._kernels = cut, real_kernels(self.accumulator_dtype)
        if len(self._order) > KERNEL_AXES:
            self._require_few_runs([self.src], self._order)
            self._require_few_runs([self.dst, *self.attr.operands], self._result_order())
        workers = min(self.src.size // JOB + 1, parallel.most_threads())
        room = _whole_cache_lines(cut.bundle_fibres)
        area = FIBRE_ARRAYS * room + _whole_cache_lines(cut.piece_fibres * cut.piece_length)
        self.scratchpad.book("areas", (workers, area), np.float64)
        self.scratchpad.book("partials", (cut.parts, 2, room), np.float64)

    def _require_few_runs(self, descs: Sequence[Any], order: Sequence[int]) -> None:
        """A channel slice has one run more than its description."""
        count = len(runs_of(descs, order))
        self.require(count < KERNEL_AXES, f"has {count} sets of axes that do not follow on in memory")

    def _result_order(self) -> Sequence[int]:
        return self._order

    def _binding(self, ctx: Context, arguments: Arguments) -> Binding:
        source = arguments.read("src", self.src, Leeway.CHANNEL_SLICES)
        result_axes = fold_runs(runs_of([ctx["dst"], *ctx.operands], self._result_order()))
        return Binding(
            self._kernels,
            arguments,
            self._cut,
            source,
            fold_runs(runs_of([source], self._order)),
            BoundEpilogue(epilogue_of(self), arguments, ctx, result_axes.axes),
            result_axes,
            bool(self.attr.post_ops),
            self.scratchpad.region("areas"),
            self.scratchpad.region("partials"),
        )


class FibreReduction(FibreImplementation, Reduction):
    def configure(self) -> None:
        self._choose(self.axes)

    def _result_order(self) -> Sequence[int]:
        kept = [axis for axis in range(self.src.ndim) if self.keepdims or axis not in self.axes]
        return [kept.index(axis) for axis in self._order if axis not in self.axes]

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        return ReductionEntry(self._binding(ctx, arguments), self.algorithm)


class FibreSoftmax(FibreImplementation, Softmax):
    def configure(self) -> None:
        self._choose(self.axes)

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        return SoftmaxEntry(self._binding(ctx, arguments), self.log)


class FibreNormalization(FibreImplementation, Normalization):
    def configure(self) -> None:
        parameters = {name: desc for name, desc in self.inputs.items() if name != "src"}
        if self.groups is None:
            self._choose(self.axes, may_repeat=not parameters)
            self._parameter_order = [self.axes.index(axis) for axis in self._order if axis in self.axes]
        else:  # each channel is a fibre
            self._choose(self.axes[1:], max(self.src.shape[1] // self.groups, 1))
            self._parameter_order = [0]
        for name, desc in parameters.items():
            self._require_few_runs([desc], self._parameter_order)
            self.scratchpad.book(name, desc.size, self.accumulator_dtype)

    def _parameter(self, name: str, arguments: Arguments) -> Parameter | None:
        if name not in self.inputs:
            return None
        array = arguments.read(name, self.inputs[name], Leeway.CHANNEL_SLICES)
        folded = fold_runs(runs_of([array], self._parameter_order))
        return Parameter(arguments, self._kernels, array, folded, self.scratchpad.region(name))

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        scale, shift = self._parameter("scale", arguments), self._parameter("shift", arguments)
        channels = 0 if self.groups is None else self.src.shape[1]
        return NormalizationEntry(self._binding(ctx, arguments), scale, shift, channels, self.eps, self.rms)
