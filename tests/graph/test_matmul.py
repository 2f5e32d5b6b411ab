"""Matrix products in whole networks."""

import numpy as np
import pytest

from pdkit._graph import Program
from pdkit.cpu.matmul.product import PackedMatMul, StagedMatMul
from tests.graph.sketch import Sketch, assert_close


@pytest.fixture
def seen(monkeypatch):
    """The implementation and the number of post-ops of each product that is bound, and "pack" for each packing."""
    events = []

    def watch(cls, method, describe):
        original = getattr(cls, method)
        monkeypatch.setattr(cls, method, lambda self, *rest: (events.append(describe(self)), original(self, *rest))[1])

    for cls in PackedMatMul, StagedMatMul:
        watch(cls, "make_entry", lambda self: (self.name, len(self.attr.post_ops)))
    watch(PackedMatMul, "pack", lambda self: "pack")
    return events


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_attention(seen, dtype):
    g = Sketch(dtype=dtype)
    x, mask = g.input(g.normal(2, 5, 16)), g.input(g.normal(2, 1, 1, 5))
    projected = g.relu(g.matmul(x, g.normal(16, 16), g.normal(16)))
    heads = g.transpose(g.reshape(projected, shape=(2, 5, 2, 8)), axes=(0, 2, 1, 3))
    scores = g.add(g.matmul(heads, g.transpose(heads, axes=(0, 1, 3, 2))), mask)
    g.check(g.matmul(scores, heads))
    assert seen == ["pack", ("PackedMatMul", 1), ("StagedMatMul", 1), ("StagedMatMul", 0)]


def test_weights_are_packed_once_for_all_sizes(seen):
    g = Sketch()
    y = g.matmul(g.input(None), g.normal(24, 10))
    program = g.program(y)
    for shape in (24,), (1, 24), (3, 50, 24), (0, 24):
        inputs = [g.normal(*shape)]
        assert_close(program.run(inputs), g.expected(y, inputs=inputs))
    assert seen.count("pack") == 1


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("bias", [(), (1,), (6,), (4, 1), (4, 6), (3, 4, 6)])
def test_any_bias_that_broadcasts(bias, is_constant):
    g = Sketch()
    bias = np.asarray(g.normal(1)[0]) if bias == () else g.normal(*bias)
    g.check(g.tanh(g.matmul(g.input(g.normal(4, 5)), g.normal(5, 6), bias if is_constant else g.input(bias))))


@pytest.mark.parametrize("shape", [(96,), (96, 2), (96, 70), (2, 96, 70)])
def test_weights_that_were_let_go_are_read_again(shape):
    g = Sketch()
    w = g.normal(*shape)
    y = g.matmul(g.input(None), w)
    graph = g.graph(y)
    graph.rereaders[g.nodes[0].inputs[1]] = w.copy
    program = Program(graph)
    for rows in 3, 9, 3:
        x = g.normal(rows, 96)
        assert_close(program.run([x]), [x @ w])


@pytest.mark.parametrize("varies", ["nothing", "zero point", "weights"])
@pytest.mark.parametrize("given", [0, 2, 4])
def test_integers(seen, varies, given):
    g = Sketch()
    b, a_zero = g.integers(np.int8, 20, 9), np.array([7], np.uint8)
    b, a_zero = g.input(b) if varies == "weights" else b, g.input(a_zero) if varies == "zero point" else a_zero
    scales = [np.float32(0.1), g.positive(9) / 100, np.float32(0.5), np.uint8(100)][:given]
    a, bias = g.input(g.integers(np.uint8, 2, 3, 20)), np.arange(9, dtype=np.int32)
    g.check(g.integer_matmul(a, b, bias, a_zero, g.integers(np.int8, 9) // 8, *scales), steps=given == 4)
    assert seen[-1] == ("StagedMatMul" if varies == "weights" else "PackedMatMul", 0)


def test_a_zero_point_for_each_row_is_left_to_numpy(seen):
    g = Sketch()
    g.check(g.integer_matmul(g.input(g.integers(np.uint8, 4, 4)), g.integers(np.int8, 4, 9), None, g.integers("u1", 4)))
    assert seen == []


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_new_zero_point_binds_nothing_again(seen, dtype):
    g = Sketch()
    a, zero = g.input(None), g.input(None)
    y = g.integer_matmul(a, g.integers(dtype, 300, 70), np.arange(70, dtype=np.int32), zero, g.integers(dtype, 70))
    program = g.program(y)
    for _ in range(4):
        inputs = [g.integers(dtype, 5, 300), g.integers(dtype, 1)]
        assert_close(program.run(inputs), g.expected(y, inputs=inputs))
    assert seen == ["pack", ("PackedMatMul", 0)]


def test_dynamic_quantization():
    g = Sketch()
    outputs = g.dynamic_quantize(g.input(None), results=3)
    program, x = g.program(*outputs), g.normal(7, 50)
    for data in x, x * 1e-3 + 1, -abs(x), 0 * x, x * 1e-42, x[:0], x.T, x * 5e37, x[0, 0]:
        inputs = [np.asarray(data)]
        for got, wanted in zip(program.run(inputs), g.expected(*outputs, inputs=inputs), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
