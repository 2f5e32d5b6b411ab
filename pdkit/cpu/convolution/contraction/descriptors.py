"""The contraction as an implementation of each direction."""

from typing import Any

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit._framework.epilogue import Epilogue, real_kernels
from pdkit._framework.native import NativeImplementation
from pdkit._framework.packed import own_packed
from pdkit._native import buffers
from pdkit._native.entry import Arguments, Entry
from pdkit._native.epilogue import BoundEpilogue
from pdkit.cpu.convolution.base import UINT8, CpuConvolution
from pdkit.cpu.convolution.contraction._driver import ContractionDriver, ContractionEntry
from pdkit.cpu.convolution.contraction._sides import Side
from pdkit.cpu.convolution.contraction._terms import Role, Terms
from pdkit.cpu.convolution.contraction.choice import Choice, best_lanes, choose, reals_for
from pdkit.cpu.convolution.contraction.layout import choose_layout
from pdkit.cpu.convolution.counts import Counts
from pdkit.errors import Unimplemented
from pdkit.memory import MemoryDesc, dense, dense_strides
from pdkit.primitives.convolution.backward import ConvolutionBackwardData, ConvolutionBackwardWeights
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.forward import ConvolutionForward

# A side that comes with each call: its name, its description, the side, and the scratch region for its copy.
Taken = tuple[str, MemoryDesc, Side, Any]


class Contraction(NativeImplementation, Convolution):
    epilogue: Epilogue

    def choose_lanes(self) -> Choice | None:
        if not (self.invariant_src.size and self.invariant_dst.size):
            raise Unimplemented("the problem is empty")
        return (choose if self.has_rivals else best_lanes)(Counts(self))

    def configure(self) -> None:
        choice = self.choose_lanes()
        if choice is None:
            raise Unimplemented("the other implementations cost less here")
        terms, reals = Terms(self), reals_for(self)
        self._reals, self._lanes = reals, choice.lanes
        self.configure_sides()

        result, lengths = self.epilogue.result, terms.loop_lengths
        layout = choose_layout(terms, self._lanes, reals, result.channels_last and not terms.is_gradient, choice.cycles)
        if self._lanes == Role.DEPTH:
            lengths[3] /= reals.lanes
        order = sorted(range(4), key=lengths.__getitem__)  # the longest loop goes innermost
        finishing = real_kernels(self.accumulator_dtype)
        self._driver = ContractionDriver(terms, reals, finishing, self.epilogue, layout, order)
        self.scratchpad.book("workspaces", (layout.workers, self._driver.workspace_bytes))

        # The result's axis for each of the epilogue's: image, channel, slice, line and pixel.
        first, channel = (1, 0) if terms.is_gradient else (0, 1)
        slices, lines, pixels = (None, None, *range(2, result.ndim))[-3:]
        line_ends = (pixels, first) if layout.first_is_line else (first, pixels)
        self._axes = line_ends[0], channel, slices, lines, line_ends[1]

    def configure_sides(self) -> None:
        """Set the ``epilogue`` and the sides."""
        raise NotImplementedError

    def lanes_of(self, own: Role) -> Role | None:
        """The role of which a side has whole vectors."""
        return self._lanes if self._lanes in (Role.GROUP, own, Role.DEPTH) else None

    def side(self, name: str, own: Role, grouped_axis: int, depth_axis: int, shifts_by_channel: bool = False) -> Taken:
        """A side that comes with each call."""
        desc, lanes = self.inputs[name], self.lanes_of(own)
        # In a channel slice, neighbouring images are no longer neighbours in memory.
        has_images = name != "weights" and lanes == (Role.DEPTH if depth_axis == 0 else own)
        array = desc.shape, desc.strides, desc.dtype
        side = Side(self._reals, *array, self.groups, grouped_axis, depth_axis, lanes, has_images, shifts_by_channel)
        self.scratchpad.book(name, side.nbytes)
        return name, desc, side, self.scratchpad.region(name)

    def entry(self, ctx: Context, arguments: Arguments, sides: list[Taken], **others: Any) -> Entry:
        epilogue = BoundEpilogue(self.epilogue, arguments, ctx, self._axes)
        return ContractionEntry(
            self._driver, arguments, epilogue, self.scratchpad.region("workspaces"), sides, **others
        )


class DataContraction(Contraction, CpuConvolution):
    """Float weights that serve just one call are not packed, and often not even copied."""

    supports = frozenset({"scales", "zero_points", "post_ops", "channel_slices"})
    dtypes = FLOATS + BYTES

    def configure_sides(self) -> None:
        CpuConvolution.configure(self)
        zero_point, depth_axis = self.attr.zero_points.get("src"), int(self.direction == "forward")
        self._zero_points = self.source.shape[1] if zero_point and zero_point.per_channel else 1
        self._sides = [self.side(self.source_name, Role.FIRST, 1, 1, self._zero_points > 1)]
        if not (self.is_integer or self.reuses_weights):
            self._sides.append(self.side("weights", Role.SECOND, 0, depth_axis))
            self.packs_in_each_call, self.reads_weights_afresh = False, self.bias is None

        shape, dtype = self.weights.shape, np.dtype(np.int16) if self.is_integer else self.weights.dtype
        array, lanes = (shape, dense_strides(shape, dtype.itemsize), dtype), self.lanes_of(Role.SECOND)
        self._packed_side = Side(self._reals, *array, self.groups, 0, depth_axis, lanes, must_stage=True)
        self.pack_key = repr(
            (self.direction, shape, dtype, self.groups, lanes, self._reals.isa, self._reals.arithmetic)
        )

    def arrange(self, weights: Array) -> tuple[str, Array]:
        packed = buffers.empty((self._packed_side.nbytes,), UINT8)
        self._packed_side.pack(packed, (weights if self.direction == "forward" else weights.swapaxes(1, 2)).ravel())
        return str(self.pack_key), packed

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        if ctx.packed is None and not self.packs_in_each_call:
            return self.entry(ctx, arguments, self._sides)
        packed, zero_points = own_packed(self, ctx.packed, (self.pack_key,)).data, ctx.zero_points.get("src")
        shifts = {"zero_points": zero_points, "zero_point_count": self._zero_points}
        return self.entry(ctx, arguments, self._sides[:1], packed_side=self._packed_side, packed=packed, **shifts)


class ContractionForward(DataContraction, ConvolutionForward):
    pass


class ContractionBackwardData(DataContraction, ConvolutionBackwardData):
    pass


class ContractionBackwardWeights(Contraction, ConvolutionBackwardWeights):
    supports = frozenset({"channel_slices"})
    dtypes = FLOATS

    def configure_sides(self) -> None:
        sums = dense(self.diff_weights, dtype=self.accumulator_dtype)
        self.epilogue = Epilogue(sums, self.diff_weights, self.attr, None, "diff_weights", channel_axis=0)
        self._sides = [self.side("src", Role.FIRST, 1, 0), self.side("diff_dst", Role.SECOND, 1, 0)]

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        return self.entry(ctx, arguments, self._sides, diff_bias=self.diff_bias)
