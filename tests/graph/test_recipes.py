"""Layers that repeat share the work of planning, and nothing else."""

import numpy as np
import pytest

import pdkit
from pdkit._graph import Late, lowering
from tests.graph.sketch import Sketch, assert_close


def run_lengths(g, y, lengths, shape=(1, 8)):
    program = g.program(y)
    for length in lengths:
        inputs = [g.normal(*shape, length)]
        assert_close(program.run(inputs), g.expected(y, inputs=inputs))


def test_repeated_layers_are_lowered_once_for_a_new_length(monkeypatch):
    g, lowered, record = Sketch(), [], lowering.record
    y = g.input(None)
    for _ in range(6):
        y = g.tanh(g.conv(y, g.normal(8, 8, 3) / 4, g.normal(8), padding=1))
    monkeypatch.setattr(lowering, "record", lambda *arguments: lowered.append(1) or record(*arguments))
    run_lengths(g, y, (40, 41))
    assert len(lowered) == 6 + 2  # the first layer's source is in another order


def test_layers_that_differ_in_one_number_or_operand_keep_their_own():
    g = Sketch()
    x = y = g.conv(g.input(None), g.normal(8, 8, 1))
    for slope, limit in (0.1, 2), (0.5, 2), (0.5, 1), (0.5, 1):
        for residual in x, y:
            y = g.add(g.conv(y, g.normal(8, 8, 1) / 3), residual)
            y = g.binary(g.relu(y, alpha=slope), limit, name="div")
    run_lengths(g, y, (9, 10, 11))


def test_quantised_layers_keep_their_own_scales():
    g = Sketch()
    y, scale, zero = g.quantize(g.input(None), 0.05, np.uint8(128)), np.float32(0.05), np.uint8(128)
    for index in range(4):
        weights = g.integers(np.int8, 8, 8, 1)
        y = g.integer_conv(y, weights, None, zero, None, scale, 2.0 ** -(8 + index), scale, zero)
    program = g.program(y)
    for length in (9, 10, 11):
        inputs = [g.normal(1, 8, length)]
        assert_close(program.run(inputs), g.expected(y, inputs=inputs), steps=1)


def test_equal_shape_arithmetic_is_done_once_in_a_run():
    g, seen = Sketch(), []

    def doubled(sizes):
        seen.append(sizes.tolist())
        return 2 * sizes

    y = g.input(None)
    for grows in (False, False, True, False):
        sizes = g.numpy(g.shape(y), function=doubled, sized_by=())
        wider = g.pad(y, widths=Late(lambda sizes: ((0, int(sizes[0])),), values=(sizes,)))
        y = wider if grows else g.slice(wider, slices=Late(lambda shape: ((0, slice(shape[0])),), shapes=(y,)))
    assert g.program(y).run([np.ones(2)])[0].tolist() == [1, 1, 0, 0, 0, 0]
    assert seen == [[2], [6]]


def test_a_call_that_fails_after_waiting_names_its_own_node():
    class Failing(pdkit.ConvolutionForward):
        def execute(self, ctx):
            raise ValueError("no")

    g = Sketch()
    y = g.numpy(g.conv(g.input(g.normal(1, 2, 3)), g.normal(2, 2, 1)), function=np.floor, sized_by=())
    pdkit.register(Failing)
    try:
        with pytest.raises(pdkit.InvalidArgument, match=r"^node 'conv0' \(conv\): no$"):
            g.program(y).run(list(g.feed.values()))
    finally:
        pdkit.unregister(Failing)


def test_a_registered_class_is_offered_even_small_arithmetic():
    class Sevens(pdkit.Elementwise):
        supports = frozenset({"post_ops"})

        def execute(self, ctx):
            ctx["dst"][...] = 7

    g = Sketch()
    program, inputs = g.program(g.add(g.input(None), 1)), [np.ones(2, np.float32)]
    assert program.run(inputs)[0].tolist() == [2, 2]
    pdkit.register(Sevens)
    try:
        assert program.run(inputs)[0].tolist() == [7, 7]
    finally:
        pdkit.unregister(Sevens)
