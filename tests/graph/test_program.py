"""Recording and replaying."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pdkit
from pdkit._graph import Late, Program, runner
from tests.graph.sketch import Sketch, assert_close


def small_network(g):
    x = g.input(g.normal(1, 16, 40))
    y = g.relu(g.conv(x, g.normal(16, 16, 3), padding=1))
    return g.add(g.conv(y, g.normal(16, 16, 1)), y)


def test_a_late_attribute_follows_the_shape():
    g = Sketch()
    x = g.input(None)
    padding = Late(lambda shape: ((shape[2] % 2, 1),), shapes=(x,))
    program = g.program(g.conv(x, np.ones((1, 1, 3), np.float32), stride=2, padding=padding))
    assert program.run([np.ones((1, 1, 8), np.float32)])[0].ravel().tolist() == [3, 3, 3, 2]
    assert program.run([np.ones((1, 1, 9), np.float32)])[0].ravel().tolist() == [2, 3, 3, 3, 2]


def test_a_late_attribute_follows_the_data():
    g = Sketch()
    x, shape = g.input(None), g.input(None)
    program = g.program(g.reshape(g.neg(x), shape=Late(tuple, values=(shape,))))
    for index, sizes in enumerate([(2, 3), (3, 2), (2, 3), (3, 2)]):
        data = np.arange(6.0) + index
        assert np.array_equal(program.run([data, np.array(sizes)])[0], -data.reshape(sizes))


def test_a_size_that_depends_on_data_starts_a_new_stretch():
    g = Sketch()
    x = g.input(None)
    earlier = g.tanh(x)
    positive = g.numpy(x, function=lambda x: x[x > 0][None, None], sized_by=(0,))
    outputs = g.conv(positive, g.normal(4, 1, 3), padding=1), g.add(earlier, x), g.shape(positive)
    program = g.program(*outputs)
    for count in (900, 5, 900, 5, 700):
        inputs = [g.positive(1000) * np.where(g.rng.permutation(1000) < count, 1, -1).astype(np.float32)]
        assert_close(program.run(inputs), g.expected(*outputs, inputs=inputs))


def test_shape_arithmetic_is_done_once_for_each_shape():
    g, seen = Sketch(), []
    x = g.input(None)
    total = g.numpy(g.shape(x), function=lambda shape: seen.append(shape[0]) or shape.astype(np.float64), sized_by=())
    program = g.program(g.div(x, total))
    assert [program.run([np.ones(size)])[0][0] for size in (2, 4, 2, 4)] == [0.5, 0.25, 0.5, 0.25]
    assert seen == [2, 4]


def test_lists_pass_through_and_belong_to_the_caller():
    g = Sketch()
    program = g.program(g.numpy(g.neg(g.input(None)), function=list))
    first, second = (program.run([np.full((2, 3000), value)])[0] for value in (1.0, 2.0))
    assert [[row[0] for row in rows] for rows in (first, second)] == [[-1, -1], [-2, -2]]


def test_a_body_is_a_program_too():
    inner, g = Sketch(), Sketch()
    body = inner.graph(inner.mul(inner.input(None), 2))
    y = g.numpy(g.input(None), function=lambda x, body: body(body([x]))[0], bodies={"body": body})
    program = g.program(y)
    assert [program.run([np.float32([value])])[0].item() for value in (1, 3)] == [4, 12]


def test_results_are_never_changed_by_a_later_run():
    g = Sketch()
    y = small_network(g)
    program = g.program(y, y, "input0", "constant0")
    inputs = list(g.feed.values())
    kept = program.run(inputs)
    copies = [array.copy() for array in kept]
    for array in program.run([-inputs[0]]):
        array[...] = 0
    assert all(map(np.array_equal, kept, copies))
    assert all(map(np.array_equal, program.run(inputs), copies))


def test_threads_share_a_program():
    g = Sketch()
    y = small_network(g)
    program = g.program(y)
    feeds = [[g.normal(1, 16, 3000 + index % 3)] for index in range(48)]
    with ThreadPoolExecutor(4) as pool:
        for inputs, results in zip(feeds, pool.map(program.run, feeds), strict=True):
            assert_close(results, g.expected(y, inputs=inputs))


def test_memory_stays_flat_through_500_lengths():
    g = Sketch()
    program = g.program(small_network(g))
    used = []
    tracemalloc.start()
    try:
        for lengths in (range(600, 1150), range(100, 600)):  # the first pass fills the library's own caches
            for length in lengths:
                program.run([np.ones((1, 16, length), np.float32)])
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert used[1] < used[0] + 2_000_000  # remembering every length would take 10 MB


def test_sizes_that_depend_on_data_are_forgotten_too(monkeypatch):
    monkeypatch.setattr(runner, "MAX_CALLS", 40)
    g = Sketch()
    program = g.program(g.neg(g.numpy(g.input(None), function=np.ones, sized_by=(0,))))
    for size in range(200):
        assert program.run([np.array([size])])[0].tolist() == [-1] * size
    assert sum(len(start.fork.branches) for start in program._idle[0]._start.branches.values()) <= 40


def test_a_long_chain_needs_room_for_only_two_values():
    g = Sketch()
    y = g.input(g.normal(1, 16, 1000))
    for _ in range(10):
        y = g.conv(y, g.normal(16, 16, 1))
    program = g.program(y)
    program.run(list(g.feed.values()))
    (stretch,) = program._idle[0]._start.branches.values()
    assert len({arguments[-1].ctypes.data for _, arguments, _ in stretch.calls}) == 2


@pytest.fixture
def subclass():
    class Sevens(pdkit.ConvolutionForward):
        supports = frozenset({"eltwise", "binary"})

        def execute(self, ctx):
            self.weights_seen.append(ctx["weights"].copy())
            ctx["dst"][...] = 7

    Sevens.weights_seen = []
    yield Sevens
    pdkit.unregister(Sevens)


def test_packed_weights_are_let_go_and_a_registered_class_still_gets_them(subclass):
    g = Sketch()
    x, w = g.input(g.normal(1, 64, 9)), g.normal(64, 64, 3)
    graph = g.graph(g.conv(x, w))
    graph.constants["constant0"], graph.rereaders["constant0"] = w.copy(), w.copy
    original = weakref.ref(graph.constants["constant0"])
    program, inputs = Program(graph), list(g.feed.values())
    assert_close(program.run(inputs), [pdkit.conv(inputs[0], w)])
    assert original() is None

    pdkit.register(subclass)
    assert (program.run(inputs)[0] == 7).all()
    assert [step.implementation for step in program.explain(inputs)] == ["Sevens"]
    assert np.array_equal(subclass.weights_seen[-1], w)


def test_an_error_names_the_node():
    g = Sketch()
    with pytest.raises(pdkit.InvalidArgument, match=r"node 'reshape0' \(reshape\).*size 8"):
        g.program(g.reshape(g.input(None), shape=(7,))).run([np.ones(8)])


def test_an_error_in_a_replay_names_the_node_and_spoils_nothing():
    g = Sketch()
    program = g.program(g.numpy(np.arange(3), g.input(None), function=np.take, sized_by=()))
    assert program.run([np.array([1])])[0] == 1
    with pytest.raises(pdkit.InvalidArgument, match=r"numpy0.*out of bounds"):
        program.run([np.array([5])])
    assert program.run([np.array([2])])[0] == 2


@pytest.mark.parametrize("kind", ["conv", "pad", "expand", "add"])
def test_a_value_that_no_memory_can_hold_is_refused(kind):
    g = Sketch()
    x, huge = g.input(np.ones((1, 1, 1, 1), np.float32)), 2**22
    y = {
        "conv": lambda: g.conv(x, g.normal(1, 1, 1, 1), padding=huge),
        "pad": lambda: g.pad(x, widths=((0, 0), (0, 0), (huge, 0), (huge, 0))),
        "expand": lambda: g.expand(x, shape=(huge, huge)),
        "add": lambda: g.add(g.expand(x, shape=(huge, 1)), g.expand(x, shape=(huge,))),
    }[kind]()
    with pytest.raises(pdkit.InvalidArgument, match=f"{kind}.*memory"):
        g.program(y).run(list(g.feed.values()))


def test_a_limit_on_threads_holds_only_inside_the_program():
    g = Sketch()
    count = g.numpy(g.input(None), function=lambda x: np.array(pdkit.get_num_threads()), sized_by=())
    before = pdkit.get_num_threads()
    assert g.program(count, threads=1).run([np.ones(1)]) == [1]
    assert pdkit.get_num_threads() == before
