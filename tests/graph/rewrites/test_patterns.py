"""Functions that an exporter spelt out."""

import math

import numpy as np
import pytest

from pdkit._graph import Late
from tests.graph.sketch import Sketch


def tanh_gate(g, x):
    return g.add(g.tanh(g.mul(g.add(x, g.mul(g.pow(x, 3), 0.044715)), math.sqrt(2 / math.pi))), 1)


def erf_gate(g, x):
    return g.add(g.erf(g.div(x, math.sqrt(2))), 1)


def normalised(g, x, axes=(-1,), last_axes=None):
    centred = g.sub(x, g.reduce(x, name="mean", axes=axes, keepdims=True))
    variance = g.reduce(g.pow(centred, 2), name="mean", axes=last_axes or axes, keepdims=True)
    return g.div(centred, g.sqrt(g.add(variance, 1e-5)))


def rms(g, x):
    return g.mul(x, g.div(1, g.sqrt(g.add(g.reduce(g.mul(x, x), name="mean", axes=(-1,), keepdims=True), 1e-6))))


FORMULAS = [
    ("square", lambda g, x: g.pow(x, 2)),
    ("clip", lambda g, x: g.min(g.max(x, -0.5), 0.5)),
    ("swish", lambda g, x: g.mul(g.logistic(x), x)),
    ("swish", lambda g, x: g.mul(x, g.logistic(g.mul(1.702, x)))),
    ("hardswish", lambda g, x: g.mul(x, g.hardsigmoid(x, alpha=0.2, beta=0.4))),
    ("hardswish", lambda g, x: g.div(g.mul(x, g.min(g.max(g.add(x, 3), 0), 6)), 6)),
    ("mish", lambda g, x: g.mul(x, g.tanh(g.soft_relu(x)))),
    ("gelu_erf", lambda g, x: g.mul(g.mul(x, erf_gate(g, x)), 0.5)),
    ("gelu_erf", lambda g, x: g.mul(g.mul(x, 0.5), erf_gate(g, x))),
    ("gelu_tanh", lambda g, x: g.mul(x, g.mul(0.5, tanh_gate(g, x)))),
    ("layer_norm", normalised),
    ("layer_norm", rms),
    ("layer_norm", lambda g, x: g.add(g.mul(normalised(g, x), g.normal(8)), g.normal(8))),
]
NEAR_MISSES = [
    lambda g, x: g.min(g.max(x, 1), -1),
    lambda g, x: g.mul(x, g.logistic(g.neg(x))),
    lambda g, x: g.div(g.mul(x, g.clip(g.add(x, 3), alpha=0, beta=4)), 6),
    lambda g, x: g.mul(x, g.tanh(g.soft_relu(x, alpha=3))),
    lambda g, x: g.mul(g.mul(x, erf_gate(g, x)), 0.51),
    lambda g, x: g.mul(g.mul(x, erf_gate(g, x)), np.full((1, 1, 1, 1), 0.5, np.float32)),
    lambda g, x: normalised(g, x, last_axes=(1,)),
    lambda g, x: g.mul(normalised(g, x, axes=(1,)), g.normal(8)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize(("name", "formula"), FORMULAS)
def test_a_formula_becomes_one_node(name, formula, dtype):
    g = Sketch(dtype=dtype)
    assert g.check(formula(g, g.input(3 * g.normal(2, 5, 8)))) == [name]


@pytest.mark.parametrize("formula", NEAR_MISSES)
def test_a_near_miss_keeps_its_meaning(formula):
    g = Sketch()
    g.check(formula(g, g.input(3 * g.normal(2, 5, 8))))


def test_a_formula_stays_if_its_middle_is_wanted():
    g = Sketch()
    x = g.input(g.normal(4))
    gate = g.logistic(x)
    assert g.check(g.mul(x, gate), gate) == ["logistic", "mul"]


def test_integer_bounds_stay_exact():
    g = Sketch()
    assert g.check(g.max(g.input(np.array([2**60, 0])), np.array(2**60 - 1))) == ["max"]


@pytest.mark.parametrize(("batch", "shape"), [(2, None), (1, (1, 8, 3, 3)), (2, (1, 16, 3, 3))])
def test_group_norm_by_way_of_instance_norm(batch, shape):
    g = Sketch()
    x = g.input(g.normal(batch, 8, 3, 3))
    grouped = g.group_norm(g.reshape(x, shape=(None, 2, -1)), np.ones(2, np.float32), np.zeros(2, np.float32))
    y = g.reshape(grouped, shape=shape or Late(tuple, values=(g.shape(x),)))
    assert g.check(g.mul(y, g.normal(8 if shape is None else shape[1], 1, 1)))[-1] == "group_norm+mul"


def test_instance_norm_over_groups_that_cut_through_channels():
    g = Sketch()
    x = g.input(g.normal(2, 3, 4, 4))
    g.check(g.reshape(g.group_norm(g.reshape(x, shape=(None, 2, -1))), shape=Late(tuple, values=(g.shape(x),))))
