"""Winograd's weight gradient."""

import numpy as np
import pytest

import pdkit
from pdkit import MemoryDesc
from tests.cpu.convolution.winograd.schemes import each_scheme
from tests.support import assert_close, assert_same, in_layout, using_threads


def gradients(x, diff, shape, algorithm="winograd", **geometry):
    return pdkit.conv_backward_weights(x, diff, shape, algorithm=algorithm, **geometry)


@pytest.mark.parametrize(
    ("sizes", "kernel", "dilation"),
    [((23, 37), (3, 3), 1), ((30, 25), (5, 4), (2, 3)), ((300,), (11,), 4), ((9, 10, 11), (3, 3, 3), 1)],
    ids=str,
)
def test_every_scheme(monkeypatch, sizes, kernel, dilation):
    rng, shape, geometry = np.random.default_rng(0), (38, 17, *kernel), {"dilation": dilation, "groups": 2}
    x = rng.standard_normal((2, 34, *sizes), np.float32)
    diff = rng.standard_normal(pdkit.conv(x, np.ones(shape), padding=2, **geometry).shape, np.float32)
    wanted = gradients(x.astype(np.float64), diff, shape, "direct", padding=2, **geometry)
    direct = gradients(x, diff, shape, "direct", padding=2, **geometry)
    for last, _ in enumerate(each_scheme(monkeypatch)):
        got = gradients(in_layout(x, last % 2), in_layout(diff, last % 2), shape, padding=2, **geometry)
        assert_close(got[0], wanted[0], 2e-5)
        assert_close(got[1], wanted[1], 2e-5)
        assert not np.array_equal(got[0], direct[0])  # which it would be if the guard had fallen back


def test_bits_do_not_depend_on_the_threads(isa):
    rng = np.random.default_rng(0)
    x, diff = (rng.standard_normal((3, 24, 70, 90), np.float32) for _ in range(2))
    results = []
    for threads in (1, 2, 5):
        with using_threads(threads):
            results.append(gradients(x, diff, (24, 24, 3, 3), padding=1)[0])
    assert_same(results[0], results[1])
    assert_same(results[0], results[2])


def test_auto_takes_it_for_a_large_dense_layer_at_stride_1():
    def algorithm(stride):
        src, diff_dst = (MemoryDesc((2, 64, size, size), np.float32) for size in (64, 64 // stride))
        weights = MemoryDesc((64, 64, 3, 3), np.float32)
        return pdkit.ConvolutionBackwardWeights.create(
            src=src, diff_dst=diff_dst, diff_weights=weights, padding=1, stride=stride
        ).algorithm

    assert (algorithm(1), algorithm(2)) == ("winograd", "direct")
