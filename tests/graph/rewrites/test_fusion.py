"""Element-wise nodes as links of their neighbours."""

import numpy as np

from tests.graph.sketch import Sketch


def block(g):
    x = g.input(g.normal(1, 8, 6, 6))
    return x, g.conv(x, g.normal(8, 8, 3, 3), padding=1)


def test_a_residual_block_is_one_call():
    g = Sketch()
    x, y = block(g)
    y = g.relu(g.add(x, y))
    assert g.check(y) == ["conv+add+relu"]
    (step,) = g.program(y).explain(list(g.feed.values()))
    assert step.nodes == ("conv0", "add1", "relu2")


def test_a_value_that_is_an_output_is_kept():
    g = Sketch()
    x, y = block(g)
    assert g.check(g.relu(g.add(y, x)), y) == ["conv", "add+relu"]


def test_a_value_with_a_second_reader_is_kept():
    g = Sketch()
    x, y = block(g)
    assert g.check(g.sub(g.relu(g.add(y, x)), y)) == ["conv", "add+relu+sub"]


def test_an_operand_larger_than_the_result_runs_afterwards():
    g = Sketch()
    _, y = block(g)
    gate = g.logistic(g.conv(g.reduce(y, name="mean", axes=(2, 3), keepdims=True), g.normal(8, 8, 1, 1)))
    assert g.check(g.relu(g.mul(y, gate)))[-1] == "conv+logistic+mul+relu"


def test_subtraction_keeps_its_order():
    g = Sketch()
    x, y = block(g)
    assert g.check(g.sub(x, y)) == ["conv", "sub"]


def test_a_chain_too_long_for_one_call():
    g = Sketch()
    x, y = block(g)
    for _ in range(20):
        y = g.tanh(g.add(y, x))
    assert len(g.check(y)) < 8


def test_a_pre_op_comes_before_the_padding():
    g = Sketch()
    source = g.relu(g.add(g.input(g.normal(2, 8, 9)), g.positive(8, 1)), alpha=0.1)
    assert g.check(g.conv(source, g.normal(4, 8, 3), padding=2)) == ["add+relu+conv"]


def test_a_pre_op_that_varies_with_the_pixel_runs_first():
    g = Sketch()
    source = g.mul(g.input(g.normal(2, 8, 9)), g.normal(9))
    assert g.check(g.conv_transpose(source, g.normal(8, 4, 3), stride=2)) == ["mul+conv_transpose"]


def test_integer_links_stay_exact():
    g = Sketch()
    x = g.input(np.arange(-5000, 5000) * 2**40 + 1)
    assert g.check(g.div(g.add(x, np.array(2)), np.array(3))) == ["add+div"]


def test_a_narrowing_cast_still_rounds():
    g = Sketch()
    _, y = block(g)
    y = g.cast(g.cast(y, dtype=np.dtype(np.float16)), dtype=np.dtype(np.float32))
    (result,) = g.program(y).run(list(g.feed.values()))
    assert np.array_equal(result, result.astype(np.float16))


def test_a_norm_is_preferred_to_an_element_wise_host():
    g = Sketch()
    x, gain = g.input(g.normal(1, 8, 6)), g.input(g.normal(1, 8, 1))
    assert g.check(g.mul(g.add(gain, 1), g.group_norm(x))) == ["add", "group_norm+mul"]


def test_a_constant_less_a_result_is_a_link():
    g = Sketch()
    assert g.check(g.sub(1, g.logistic(block(g)[1]))) == ["conv+logistic+linear"]
