"""The three weight gradients: what each takes, and sizes just under, at and over their tiles."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit import MemoryDesc
from pdkit.cpu.convolution.weight_gradient import DepthwiseBackwardWeights, DirectBackwardWeights, PlanarBackwardWeights
from tests.cpu.convolution.tiles import around, check, vector_ends
from tests.cpu.problems import problems


def test_direct_channels_around_the_tiles(float_build):
    rows = itertools.cycle(around(*float_build.max_rows[1 : float_build.max_vectors + 1]))
    for lanes, count in zip(around(*vector_ends(float_build)), rows, strict=False):
        check(DirectBackwardWeights, float_build, lanes, count, count)
        check(DirectBackwardWeights, float_build, count, lanes, count, stride=2)
        check(DirectBackwardWeights, float_build, count, lanes, count, kernel=(1, 1))  # which needs no staging


def test_direct_takes_taps_as_rows_when_the_inputs_are_few(float_build):
    rows = float_build.max_rows[1]
    for taps, inputs in itertools.product(around(rows, 2 * rows), [1, 3]):
        check(DirectBackwardWeights, float_build, inputs, float_build.lanes, 20, kernel=(1, taps))


def test_direct_accepts_what_the_others_specialise_in(float_build):
    for size in around(float_build.lanes):
        check(DirectBackwardWeights, float_build, 1, 1, 7, groups=size)
        check(DirectBackwardWeights, float_build, 2, 1, size, last=False)


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (4, 3)])
def test_depthwise_channels_and_widths(float_build, taps, stride):
    fewest = float_build.lanes // 2
    counts = itertools.cycle([fewest, *around(*vector_ends(float_build))])
    for groups, width in zip(counts, [*range(1, 10), *around(16, 24)], strict=False):
        options = {"height": 5, "kernel": (3, taps), "stride": stride, "groups": groups}
        check(DepthwiseBackwardWeights, float_build, 1, 1, max(width, taps - 2), **options)


def test_depthwise_needs_half_a_vector_of_groups_with_one_channel_each(float_build):
    fewest = float_build.lanes // 2
    for inputs, outputs, groups in (1, 1, fewest - 1), (2, 1, fewest), (1, 2, fewest):
        if groups:
            with pytest.raises(pdkit.Unimplemented, match=f"needs {fewest} or more groups of one channel"):
                check(DepthwiseBackwardWeights, float_build, inputs, outputs, 4, groups=groups)


def test_planar_widths_around_each_vector(float_build):
    # Two lanes are worth using only when they are full.
    widths = vector_ends(float_build) if float_build.lanes == 2 else around(*vector_ends(float_build))
    for width, last in zip(widths, itertools.cycle([False, True])):
        check(PlanarBackwardWeights, float_build, 2, 1, width, last=last)


def test_planar_takes_nine_taps_at_a_time(float_build):
    for taps in [*range(1, 11), *around(18)]:
        check(PlanarBackwardWeights, float_build, 1, 1, 24 * float_build.lanes, kernel=(1, taps), groups=2, last=False)


def test_planar_takes_up_to_half_a_vector_of_outputs_and_256_inputs(float_build):
    lanes = float_build.lanes
    check(PlanarBackwardWeights, float_build, 256, lanes // 2, lanes, kernel=(1, 1))
    for inputs, outputs, width in (1, lanes // 2 + 1, lanes), (257, 1, lanes):
        with pytest.raises(pdkit.Unimplemented, match="channels are too many"):
            check(PlanarBackwardWeights, float_build, inputs, outputs, width)


@pytest.mark.parametrize("implementation", [DirectBackwardWeights, DepthwiseBackwardWeights, PlanarBackwardWeights])
def test_none_takes_winograd(implementation):
    x = np.ones((1, 16, 16, 16), np.float32)
    with pytest.raises(pdkit.Unimplemented, match="winograd"):
        pdkit.conv_backward_weights(
            x, x, (16, 1, 3, 3), padding=1, groups=16, algorithm="winograd", implementation=implementation
        )


@problems
def test_scratch_does_not_grow_with_the_batch(x_shape, w_shape, options):
    dst = pdkit.ConvolutionForward.create(
        src=MemoryDesc(x_shape, "f4"), weights=MemoryDesc(w_shape, "f4"), **options
    ).dst

    def scratch_bytes(batch, algorithm):
        src, diff_dst = (MemoryDesc((batch, *shape[1:]), "f4") for shape in (x_shape, dst.shape))
        problem = {"src": src, "diff_dst": diff_dst, "diff_weights": MemoryDesc(w_shape, "f4"), **options}
        return pdkit.ConvolutionBackwardWeights.create(**problem, algorithm=algorithm).scratchpad.nbytes

    assert scratch_bytes(4096, "direct") <= scratch_bytes(64, "direct") <= scratch_bytes(1, "direct")
    assert scratch_bytes(4096, "auto") <= scratch_bytes(64, "auto")  # one image may not repay Winograd's transforms
