"""Dequantise, operate, quantise."""

import numpy as np
import pytest

from tests.graph.sketch import Sketch

X, Y = (np.float32(0.02), np.uint8(120)), (np.float32(0.31), np.uint8(101))


def weights(g, *shape, axis=0):
    scales = g.positive(shape[axis]) / 100
    return g.dequantize(g.integers(np.int8, *shape), scales, np.zeros(shape[axis], np.int8), axis=axis), scales


def layer(g, bias_factor=1):
    x = g.dequantize(g.input(g.integers(np.uint8, 1, 8, 7, 7)), *X)
    w, scales = weights(g, 8, 8, 3, 3)
    bias = g.dequantize(g.rng.integers(-9000, 9000, 8, np.int32), scales * X[0] * bias_factor, axis=0)
    return x, g.conv(x, w, bias, padding=1)


def test_a_convolution_runs_in_integers():
    g = Sketch()
    assert g.check(g.quantize(g.relu(layer(g)[1]), *Y), steps=1) == ["integer_conv+relu+quantize"]


def test_a_bias_with_a_scale_of_its_own_uses_it():
    g = Sketch()
    assert g.check(g.quantize(layer(g, bias_factor=7)[1], *Y), steps=1) == ["integer_conv+add+quantize"]


def test_a_residual_is_read_as_integers():
    g = Sketch()
    x, y = layer(g)
    y = g.quantize(g.add(x, g.dequantize(g.quantize(y, *Y), *Y)), np.float32(0.4), np.uint8(7))
    assert g.check(y, steps=1) == ["integer_conv+quantize+dequantize+add+quantize"]


@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_product_runs_in_integers(transposed):
    g = Sketch()
    w = g.transpose(weights(g, 5, 16)[0], axes=(1, 0)) if transposed else weights(g, 16, 5, axis=1)[0]
    assert g.check(g.matmul(g.dequantize(g.input(g.integers(np.uint8, 3, 16)), *X), w)) == ["integer_matmul"]


def test_scales_along_the_sum_leave_a_float_layer():
    g = Sketch()
    x = g.dequantize(g.input(g.integers(np.uint8, 1, 4, 5)), *X)
    assert g.check(g.conv(x, weights(g, 4, 4, 3, axis=1)[0])) == ["dequantize", "conv"]


@pytest.mark.parametrize(
    ("scale", "nodes"), [(0.5, ["max", "reshape"]), (-0.5, ["dequantize", "max", "reshape", "quantize"])]
)
def test_pooling_and_reshaping_stay_in_integers_if_the_scale_keeps_order(scale, nodes):
    g = Sketch()
    parameters = np.float32(scale), np.int8(3)
    y = g.pool(g.dequantize(g.input(g.integers(np.int8, 1, 3, 6)), *parameters), name="max", kernel=(2,), padding=1)
    assert g.check(g.quantize(g.reshape(y, shape=(-1,)), *parameters)) == nodes


def test_a_concatenation_requantises_only_the_parts_that_differ():
    g = Sketch()
    parts = [g.dequantize(g.input(g.integers(np.uint8, 1, 3, 6)), *parameters) for parameters in (X, Y)]
    assert g.check(g.quantize(g.concat(*parts, axis=1), *Y)) == ["dequantize+quantize", "concat"]


@pytest.mark.parametrize("kind", ["integer_conv", "integer_matmul"])
def test_dynamic_quantisation_follows_each_run(kind):
    g = Sketch()
    x, scale, zero = g.dynamic_quantize(g.input(g.normal(1, 8, 8)), results=3)
    w = g.integers(np.int8, *((4, 8, 3) if kind == "integer_conv" else (8, 4)))
    sums = g.node(kind, x, w, None, zero, np.int8(2))
    y = g.mul(g.cast(sums, dtype=np.dtype(np.float32)), g.mul(scale, 0.01))
    program = g.program(y)
    for shift in (0, 2, -1):
        inputs = [g.feed["input0"] + shift]
        assert np.array_equal(program.run(inputs)[0], g.expected(y, inputs=inputs)[0])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("scale", [0.013, 0.04, 0.02 / 3, 0.0571, -0.03])
def test_requantising_is_exact_for_every_value(dtype, scale):
    g = Sketch()
    x = g.dequantize(g.input(np.arange(256).astype(dtype)), np.float32(0.02), dtype(11))
    assert g.check(g.quantize(x, np.float32(scale), np.uint8(101))) == ["dequantize+quantize"]


@pytest.mark.parametrize(("axes", "keepdims"), [((2, 3), True), ((2, 3), False), ((1,), True)])
def test_a_mean_reads_the_integers(axes, keepdims):
    g = Sketch()
    x = g.dequantize(g.input(g.integers(np.uint8, 2, 8, 7, 7)), *X)
    assert g.check(g.reduce(x, name="mean", axes=axes, keepdims=keepdims)) == ["dequantize+mean"]


@pytest.mark.parametrize("zero", [100, 101])
def test_an_interpolation_reads_the_integers_and_rounds_ties_to_even(zero):
    g = Sketch()
    x = g.dequantize(g.input(g.integers(np.uint8, 1, 8, 30)), np.float32(0.25), np.uint8(99))
    y = g.resize(x, mode="linear", positions=(None, None, np.arange(58) / 2))
    assert g.check(g.quantize(y, np.float32(0.25), np.uint8(zero))) == ["dequantize+resize+quantize"]
