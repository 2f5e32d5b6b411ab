"""How work is split changes no bit of the result, and takes little memory."""

import math

import numpy as np
import pytest

import pdkit
from pdkit import Depthwise, MemoryDesc
from tests.cpu.problems import problems
from tests.support import (
    BFLOAT16,
    assert_same,
    in_layout,
    reference_conv,
    small_integers,
    tracing_memory,
    using_threads,
)

both_layouts = pytest.mark.parametrize("last", [False, True], ids=["first", "last"])


def assert_same_bits_for_any_thread_count(run):
    results = []
    for count in (1, 2, 3, 7):
        with using_threads(count):
            results.append(run().tobytes())
    assert [result == results[0] for result in results] == [True] * 4


@problems
@pytest.mark.parametrize(
    ("dtype", "last", "algorithm"),
    [
        (np.float32, False, "auto"),
        (np.float32, True, "auto"),
        (np.float32, True, "direct"),
        (BFLOAT16, True, "direct"),
        (np.int8, True, "auto"),
    ],
)
def test_the_same_bits_for_1_2_3_and_7_threads(x_shape, w_shape, options, dtype, last, algorithm):
    rng, options = np.random.default_rng(0), {**options, "algorithm": algorithm}
    x, w = (rng.uniform(-99, 99, shape).astype(dtype) for shape in (x_shape, w_shape))
    x = in_layout(x, last)
    g = in_layout(rng.uniform(-99, 99, pdkit.conv(x, w, **options).shape).astype(dtype), last)
    options["dtype"] = np.int32 if dtype == np.int8 else np.float32
    assert_same_bits_for_any_thread_count(lambda: pdkit.conv(x, w, **options))
    assert_same_bits_for_any_thread_count(lambda: pdkit.conv_backward_data(g, w, x_shape, **options))
    if dtype != np.int8:
        assert_same_bits_for_any_thread_count(lambda: np.append(*pdkit.conv_backward_weights(x, g, w_shape, **options)))


def test_fused_depthwise_has_the_same_bits_for_any_thread_count():
    rng = np.random.default_rng(0)
    x, w, filters = (
        rng.standard_normal(shape, np.float32) for shape in ((1, 24, 70, 71), (144, 24, 1, 1), (144, 1, 3, 3))
    )
    assert_same_bits_for_any_thread_count(lambda: pdkit.conv(x, w, post_ops=[Depthwise(filters, padding=1)]))


def test_winograd_recomputes_the_same_outputs_for_any_thread_count():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 64, 30, 30), np.float32), rng.standard_normal((160, 64, 3, 3), np.float32)
    x[0, 5, 14, 14] = np.inf
    assert_same_bits_for_any_thread_count(lambda: pdkit.conv(x, w, algorithm="winograd"))


@problems
def test_problems_of_many_blocks_equal_the_reference(x_shape, w_shape, options):
    rng, options = np.random.default_rng(0), {**options, "algorithm": "direct"}
    x, w = small_integers(rng, x_shape), small_integers(rng, w_shape)
    wanted = reference_conv(x, w, **options)
    g = small_integers(rng, wanted.shape)
    product = np.vdot(wanted.astype(np.float64), g)
    for last in (False, True):
        x, g = in_layout(x, last), in_layout(g, last)
        assert_same(pdkit.conv(x, w, **options), wanted)
        assert_same(pdkit.conv(x.astype(np.int8), w.astype(np.int8), **options), wanted.astype(np.int32))
        assert np.vdot(x.astype(np.float64), pdkit.conv_backward_data(g, w, x_shape, **options)) == product
        assert np.vdot(w.astype(np.float64), pdkit.conv_backward_weights(x, g, w_shape, **options)[0]) == product


@both_layouts
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(("channels", "groups", "size"), [(32, 1, 256), (32, 32, 256), (1, 1, 1500)])
def test_no_buffer_comes_near_an_im2col_matrix(last, dtype, channels, groups, size):
    x, w = (
        in_layout(np.ones((1, channels, size, size), dtype), last),
        np.ones((channels, channels // groups, 3, 3), dtype),
    )
    out, options = np.empty_like(x), {"padding": 1, "groups": groups}
    with using_threads(2), tracing_memory() as allocated:
        pdkit.conv(x, w, out=out, **options)
        pdkit.conv_backward_data(x, w, x.shape, out=out, **options)
        if dtype == np.float32:
            pdkit.conv_backward_weights(x, x, w.shape, **options)
        peak = allocated()[1]
        # Scratch memory may have been left from an earlier call, and then it is not traced.
        pd = pdkit.ConvolutionForward.create(src=MemoryDesc.of(x), weights=MemoryDesc.of(w), **options)
    assert max(peak, pd.scratchpad.nbytes) < x.nbytes * math.prod(w.shape[2:]) // 8
