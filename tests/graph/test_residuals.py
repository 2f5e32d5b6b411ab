"""A residual sum is written over its addend, but only if nothing can tell."""

import numpy as np
import pytest

from pdkit._graph import Late
from pdkit._graph.recorder import Recorder
from tests.graph.sketch import Sketch, assert_close
from tests.pointwise import GeneralPointwise
from tests.support import registered

CHANNELS = 32


@pytest.fixture
def overwritten(monkeypatch):
    """The names of the addends that were written over."""
    names, take_over = set(), Recorder.take_over

    def noting(recorder, array):
        if is_taken := take_over(recorder, array):
            names.add(recorder.task.addend)
        return is_taken

    monkeypatch.setattr(Recorder, "take_over", noting)
    return names


def conv(g, x, size=1):
    return g.conv(x, g.normal(CHANNELS, CHANNELS, size, size) / (6 * size), g.normal(CHANNELS), padding=size // 2)


def check(g, *outputs, **options):
    """At each size, a first run and a replay. The second size can follow recipes, and the first comes back."""
    program = g.program(*outputs, **options)
    for size in 12, 12, 13, 13, 1, 12:
        inputs = [g.normal(1, CHANNELS, size, size)]
        inputs[0].flags.writeable = False
        assert_close(program.run(inputs), g.expected(*outputs, inputs=inputs))


LAYERS = {
    "pointwise": conv,
    "3x3": lambda g, x: conv(g, x, 3),
    "depthwise": lambda g, x: g.conv(x, g.normal(CHANNELS, 1, 3, 3) / 3, padding=1, groups=CHANNELS),
    "transposed": lambda g, x: g.conv_transpose(x, g.normal(CHANNELS, CHANNELS, 3, 3) / 18, padding=1),
    "pool": lambda g, x: g.pool(x, name="avg", kernel=(3, 3), padding=1),
    "softmax": lambda g, x: g.softmax(x, axis=1),
    "group norm": lambda g, x: g.group_norm(x, groups=4),
    "layer norm": lambda g, x: g.layer_norm(x, axes=(1,)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("layer", LAYERS)
def test_each_block_writes_over_its_input(layer, dtype, overwritten):
    g = Sketch(dtype=dtype)
    values = [conv(g, g.input(None))]
    for _ in range(3):
        values.append(g.relu(g.add(LAYERS[layer](g, g.tanh(conv(g, values[-1]))), values[-1])))
    check(g, values[-1])
    assert overwritten == set(values[:-1])


def test_a_product_writes_over_the_copy_of_an_input(overwritten):
    g = Sketch()
    x = g.input(g.normal(40, CHANNELS))
    g.check(g.add(g.matmul(g.tanh(g.matmul(x, g.normal(CHANNELS, 8))), g.normal(8, CHANNELS)), x))
    assert overwritten == {x}


def flipped(g, x):
    return g.transpose(x, axes=(0, 1, 3, 2))


# Each gives the outputs, from the addend and a function that adds it to a layer of any source.
STILL_NEEDED = {
    "an output": lambda g, x, block: (block(conv(g, x)), x),
    "read later": lambda g, x, block: (conv(g, g.concat(flipped(g, block(conv(g, x))), x, axis=2)),),
    "its view is an output": lambda g, x, block: (flipped(g, x), block(conv(g, x))),
    "the source": lambda g, x, block: (block(x),),
    "its view is the source": lambda g, x, block: (block(flipped(g, x)),),
    "read by another link": lambda g, x, block: (g.mul(block(conv(g, x)), x),),
    "its view is read by another link": lambda g, x, block: (g.mul(flipped(g, x), block(conv(g, x))),),
    "part of a concatenation": lambda g, x, block: (g.concat(x, conv(g, x), axis=1), block(conv(g, x, 3))),
}


@pytest.mark.parametrize("case", STILL_NEEDED)
def test_an_addend_that_is_still_needed_stays(case):
    g = Sketch()
    x = conv(g, g.input(None))
    check(g, *STILL_NEEDED[case](g, x, lambda source: g.add(conv(g, source, 3), x)))


def test_a_sum_lasts_as_long_as_its_own_readers():
    g = Sketch()
    x = conv(g, g.input(None))
    y = z = g.add(conv(g, g.tanh(conv(g, x))), x)
    for _ in range(3):
        z = g.tanh(conv(g, z))
    check(g, y, z)


def test_an_addend_from_before_a_fork_is_made_anew_for_each_branch(overwritten):
    g = Sketch()
    x = conv(g, g.input(None))
    rows = g.numpy(x, function=lambda x: np.flatnonzero(x[0, 0, :, 0] > x[0, 0, 0, 0]), sized_by=None)
    shift = g.numpy(g.shape(rows), function=lambda sizes: sizes.astype(np.float32), sized_by=())
    inner = g.reshape(g.tanh(g.add(conv(g, x), shift)), shape=Late(tuple, shapes=(x,)))
    check(g, g.add(conv(g, inner), x))
    assert overwritten == {x}


@pytest.mark.parametrize("extreme", [np.inf, np.nan, 1e30])
def test_a_fast_algorithm_that_starts_again_adds_only_once(extreme, overwritten):
    g = Sketch()
    x, addend = g.input(g.normal(1, CHANNELS, 48, 48)), conv(g, g.input(g.normal(1, CHANNELS, 48, 48)))
    y = g.add(conv(g, x, 3), addend)
    g.feed[x][0, 3, 40, 40] = extreme
    (got,), (wanted,) = g.program(y).run(list(g.feed.values())), g.expected(y)
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
    assert overwritten == {addend}


def test_quantised_blocks_give_the_same_bits_either_way(overwritten, monkeypatch):
    g, zero = Sketch(), np.uint8(120)

    def rounded(x, scale):
        return g.dequantize(g.quantize(x, scale, zero), scale, zero)

    def layer(x):
        return g.conv(x, g.dequantize(g.integers(np.int8, CHANNELS, CHANNELS, 1, 1), 0.002, np.int8(0)))

    values = [rounded(layer(rounded(g.input(g.normal(1, CHANNELS, 12, 12)), 0.03)), 0.02)]
    for scale in 0.03, 0.04, 0.05:
        inner = rounded(layer(values[-1]), 0.03)
        values.append(rounded(g.add(rounded(layer(inner), 0.03), values[-1]), scale))
    inputs = list(g.feed.values())
    in_place = g.program(*values).run(inputs)
    assert overwritten
    monkeypatch.setattr(Recorder, "take_over", lambda recorder, array: False)
    np.testing.assert_array_equal(in_place, g.program(*values).run(inputs))


def test_a_registered_class_gets_the_sum(overwritten):
    g = Sketch()
    x = conv(g, g.input(g.normal(1, CHANNELS, 12, 12)))
    y = g.add(conv(g, g.tanh(conv(g, x))), x)
    with registered(GeneralPointwise):
        g.check(y)
        assert g.program(y).explain(list(g.feed.values()))[-1].implementation == "GeneralPointwise"
    assert overwritten == {x}
