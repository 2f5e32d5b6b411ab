"""Kernels add a residual on their registers if it lies as the result does, and leave any other to the epilogue."""

import functools

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, Sum
from pdkit.cpu.convolution.direct import DirectBackwardData, DirectForward
from pdkit.cpu.convolution.winograd.implementation import WinogradBackwardData, WinogradForward
from tests.guarded import guarded
from tests.support import BFLOAT16, assert_close, assert_same, poisoned, small_integers

# Channels in and out of a group, groups, and other keywords.
LAYERS = {
    "whole vectors": (16, 32, 1, {}),
    "three vectors": (16, 24, 1, {}),
    "a part-filled vector": (16, 37, 1, {}),
    "chunks": (1100, 16, 1, {}),
    "groups": (8, 16, 3, {}),
    "stride": (16, 16, 1, {"stride": 2}),
    "phases without taps": (16, 16, 1, {"stride": (4, 1)}),
    "dilation": (16, 16, 1, {"dilation": 2}),
}


def amid_channels(array, fill):
    """The same values as a slice of a longer last axis, and the whole."""
    whole = np.full((*array.shape[:-1], array.shape[-1] + 8), fill, array.dtype)
    whole[..., 3:-5] = array
    return whole[..., 3:-5], whole


def check_residuals(run, compare):
    """``run`` has its channels last. The same call without post-ops gives the sums."""
    sums = run()
    residual = small_integers(np.random.default_rng(1), sums.shape, sums.dtype)
    wanted = sums + residual

    compare(run(post_ops=[Binary("add", guarded(residual, True))]), wanted)
    compare(run(post_ops=[Sum()], out=guarded(residual, True)), wanted)
    compare(run(post_ops=[Sum(), Eltwise("relu")], out=residual.copy()), np.maximum(wanted, 0))

    out, whole = amid_channels(residual, 77)
    run(post_ops=[Sum()], out=out)
    compare(whole, amid_channels(wanted, 77)[1])
    part = amid_channels(residual, np.nan)[0]
    compare(run(post_ops=[Binary("add", part)], out=amid_channels(poisoned(sums.shape, sums.dtype), 77)[0]), wanted)

    # None of these is quite a residual.
    compare(run(post_ops=[Sum(0.5)], out=residual.copy()), sums + residual / 2)
    compare(run(post_ops=[Eltwise("relu"), Sum()], out=residual.copy()), np.maximum(sums, 0) + residual)
    broadcasts = [guarded(residual.take([0], axis), True) for axis in range(sums.ndim)]
    for operand in part, np.asfortranarray(residual), residual.astype(np.int32), *broadcasts:
        compare(run(post_ops=[Binary("add", operand)]), sums + operand.astype(sums.dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("implementation", [DirectForward, DirectBackwardData, WinogradForward, WinogradBackwardData])
@pytest.mark.parametrize(("inputs", "outputs", "groups", "options"), LAYERS.values(), ids=LAYERS)
def test_convolutions(isa, inputs, outputs, groups, options, implementation, dtype):
    rng, is_forward = np.random.default_rng(0), implementation.direction == "forward"
    channels = (groups * outputs, inputs) if is_forward else (groups * inputs, outputs)
    x, w, bias = (
        small_integers(rng, shape, dtype) for shape in [(2, 7, 9, groups * inputs), (*channels, 3, 3), groups * outputs]
    )
    options = {"padding": 1, "groups": groups, "channel_axis": -1, "implementation": implementation, **options}
    run = functools.partial(pdkit.conv if is_forward else pdkit.conv_transpose, x, w, bias, **options)
    check_residuals(run, functools.partial(assert_close, tolerance=2e-5))


@pytest.mark.parametrize("function", [pdkit.conv, pdkit.conv_transpose])
def test_outputs_that_winograd_recomputes_get_the_residual_once(isa, function):
    x, w = np.zeros((2, 30, 31, 16), np.float32), np.ones((16, 16, 3, 3), np.float32)
    x[0, 5, 5], x[1, 20, 9, 3] = 1, np.nan
    run = functools.partial(function, x, w, channel_axis=-1, algorithm="winograd")
    check_residuals(run, functools.partial(assert_close, tolerance=2e-5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, BFLOAT16], ids=str)
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 70, 64), (3, 70, 17), (13, 20, 64), (50, 33, 37), (20, 4200, 32), (300, 40, 1)]
)
def test_matrix_products(isa, rows, depth, columns, dtype):
    rng, stored = np.random.default_rng(0), np.float32 if dtype == BFLOAT16 else dtype
    a, b, bias = (small_integers(rng, shape, dtype) for shape in [(2, rows, depth), (2, depth, columns), columns])
    check_residuals(functools.partial(pdkit.matmul, a, b, bias, dtype=stored), assert_same)
    check_residuals(lambda out=None, **chain: pdkit.Linear(b[0].T, dtype=stored, **chain)(a, out=out), assert_same)
