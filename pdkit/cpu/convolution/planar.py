"""Too few output channels in a group to fill a vector, so the lanes run along the width instead."""

import math

from pdkit._arrays.dtypes import name_of
from pdkit._arrays.intake import Array
from pdkit.cpu.convolution._planar import PlanarDriver
from pdkit.cpu.convolution._single import SingleDriver
from pdkit.cpu.convolution.base import CpuConvolution, as_units
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.direct import direct_cycles
from pdkit.cpu.convolution.factoring import Factoring
from pdkit.cpu.convolution.winograd.costs import winograd_cycles
from pdkit.cpu.engine.blocking import (
    CACHED_BYTES,
    LONGEST_JOB,
    LONGEST_PLAIN_SUM,
    Blocking,
    balance,
    box_count,
    ceil_div,
    choose_box,
    round_up,
    share_parts,
    workers_for,
)
from pdkit.primitives.convolution.backward import ConvolutionBackwardData
from pdkit.primitives.convolution.forward import ConvolutionForward


class Planar(CpuConvolution):
    def configure(self) -> None:
        super().configure()
        kernels, (inputs, outputs) = self.lane_kernels, self.channels
        if outputs >= kernels.lanes:
            self.require(False, f"{outputs} result channels in a group fill a vector of {kernels.lanes}")
        if self.has_rivals:
            self.require(planar_cycles(Counts(self)) < math.inf, "channels in the lanes cost less here")

        sweep = self.sweep()
        counts, copies = sweep.counts, self.source.shape[0] * sweep.phase_count
        workers = workers_for(self.result.size / kernels.lanes * (inputs * sweep.taps / sweep.phase_count * 2 + 16))
        # With channels last, a job takes enough groups to transpose whole vectors.
        interleaved = self.source.channels_last or self.result.channels_last
        fewest = min(ceil_div(kernels.lanes, min(inputs, outputs)), self.groups) if interleaved else 1
        pixel_bytes = fewest * (inputs * sweep.source_per_output + outputs) * kernels.unit_size
        budget = CACHED_BYTES // 8 if sweep.taps == 1 else CACHED_BYTES // 2
        longest = LONGEST_JOB * kernels.lanes // (sweep.taps * inputs * outputs * fewest)
        width = kernels.lanes * kernels.max_vectors
        lines = min(4 * (sweep.kernel[1] - 1) + 1, longest // width)
        box = choose_box(counts, max(min(budget // pixel_bytes, longest), 64), lines)
        if box[2] < counts[2]:
            box = *box[:2], round_up(box[2], width)
        most = max(budget // (pixel_bytes * box[1] * box[2]), 1)
        groups = fewest * share_parts(self.groups // fewest, copies * box_count(counts, box), workers, most)
        box = balance(counts, box, copies * (self.groups // groups), workers, 64)
        driver = (SingleDriver if _is_single(inputs, outputs, sweep.taps, self.is_integer) else PlanarDriver)(
            self, sweep, kernels, self.accumulator_dtype, Blocking(box, self.groups, groups, False, workers)
        )
        self._layout = self.add_driver(driver, name_of(self.accumulator_dtype))

    def arrange(self, weights: Array) -> tuple[str, Array]:
        packed, by_tap = self.allocate_packed(self._layout), as_units(weights).swapaxes(2, 3)
        packed.view(self.accumulator_dtype).reshape(by_tap.shape)[...] = by_tap
        return self._layout, packed


def _is_single(inputs: float, outputs: float, taps: float, is_integer: bool) -> bool:
    """Whether the driver for one channel can run it, which does not sum in blocks."""
    return inputs == outputs == 1 and taps <= LONGEST_PLAIN_SUM and not is_integer


def planar_cycles(c: Counts) -> float:
    if c.outputs >= c.lanes:
        return math.inf
    column, inputs, outputs = c.column, c.groups * c.inputs, c.groups * c.outputs
    # Short lines are taken as one long one, with the gaps between them.
    pitch = column.outputs + (column.taps - 1) * column.dilation / (column.stride * column.phases)
    line_vectors = c.vectors(column.outputs)
    vectors = min(c.line.outputs * line_vectors, c.vectors(pitch * c.line.outputs))
    per_vector = 0.85 if _is_single(c.inputs, c.outputs, c.taps, c.is_integer) else 1.1 + 0.7 * c.outputs
    per_tap = vectors * inputs * per_vector + 30.0 * math.ceil(c.inputs / 16)
    cycles = c.slices * (c.taps / c.phases * per_tap + 550.0 + 13.0 * inputs) + 4.0 * c.packed_taps * c.outputs
    cycles += 0.35 * c.patch_pixels * inputs + c.lines * (80.0 + 17.0 * outputs * line_vectors)
    copied_lines, source = c.source_lines * min(column.stride, column.taps), c.source_lines * c.source_width * inputs
    if c.channels_last and inputs > 1:  # a short line is transposed as slowly as a whole vector
        cycles += copied_lines * (50.0 + 2.5 * c.lanes * line_vectors * c.vectors(inputs)) + 0.45 * source
    else:
        cycles += 4.0 * copied_lines * inputs + 0.7 * source * (column.stride > 1)
    if c.channels_last and outputs > 1:
        cycles += 2.2 * c.lanes * c.lines * line_vectors * c.vectors(outputs) + 0.5 * c.pixels * outputs
    elif column.phases > 1:
        cycles += 1.2 * c.pixels * outputs
    return cycles if cycles < direct_cycles(c) and cycles < winograd_cycles(c) else math.inf


class PlanarForward(Factoring, Planar, ConvolutionForward):
    supports = CpuConvolution.supports | {"padding_mode"}


class PlanarBackwardData(Planar, ConvolutionBackwardData):
    pass
