"""The tuned recurrent layers against their reference, at the edges of their tiles, chunks and shares."""

import concurrent.futures

import numpy as np
import pytest

import pdkit
from pdkit._runtime import caches
from pdkit.cpu.engine import blocking
from pdkit.cpu.recurrent import implementation as tiled
from pdkit.primitives.recurrent.reference import ReferenceRecurrent
from tests.guarded import guarded
from tests.support import FLOATS, assert_close, assert_same, small_integers, using_threads

GATES = {pdkit.LSTM: 4, pdkit.GRU: 3}
CELLS = pytest.mark.parametrize("cell", GATES)
TOLERANCES = {"float32": 3e-6, "float64": 1e-14, "float16": 1e-3, "bfloat16": 8e-3}
# Steps, samples, features and units.
SIZES = [
    (1, 1, 1, 1),
    (7, 1, 5, 15),
    (3, 6, 16, 16),
    (2, 7, 3, 17),
    (5, 2, 33, 65),
    (30, 13, 4, 40),
    (2, 50, 9, 130),
    (2, 401, 2, 3),
]


def arrays_in(results):
    y, state = results
    return [y, *state] if isinstance(state, tuple) else [y, state]


def as_state(cell, h, c):
    return (h, c) if cell is pdkit.LSTM else h


def float_problem(cell, sizes, dtype, rng):
    steps, samples, features, units = sizes
    rows = GATES[cell] * units
    shapes = (rows, features), (rows, units), (2, rows)
    parameters = [rng.normal(0, units**-0.5, shape).astype(dtype) for shape in shapes]
    shapes = (steps, samples, features), (samples, units), (samples, units)
    x, h, c = [guarded(rng.uniform(-1, 1, shape).astype(dtype), True) for shape in shapes]
    return parameters, x, as_state(cell, h, c)


@CELLS
@pytest.mark.parametrize("dtype", FLOATS)
def test_floats(isa, cell, dtype):
    rng = np.random.default_rng(0)
    for index, sizes in enumerate(SIZES):
        parameters, x, state = float_problem(cell, sizes, dtype, rng)
        got, wanted = (
            cell(*parameters, reverse=index % 2, implementation=implementation)(x, state if index % 3 else None)
            for implementation in (tiled.TiledRecurrent, ReferenceRecurrent)
        )
        for pair in zip(arrays_in(got), arrays_in(wanted), strict=True):
            assert pair[0].dtype == dtype
            assert_close(*pair, TOLERANCES[dtype.name])


@CELLS
@pytest.mark.parametrize("zero_point", [0, 128, 101])
def test_8_bits(isa, cell, zero_point):
    """Each step starts from the reference's state, as a code that rounds the other way changes all later ones."""
    rng, flipped, total = np.random.default_rng(zero_point), 0, 0
    for steps, samples, features, units in SIZES:
        rows = GATES[cell] * units
        parameters = *[small_integers(rng, (rows, size), np.int8) for size in (features, units)], rng.random((2, rows))
        scales = {"src": 1 / 127, "weights": rng.uniform(0.5, 1, rows) / 64 / (features + units) ** 0.5}
        keywords = {"scales": scales | {"dst": scales["src"]}, "zero_points": dict.fromkeys(["src", "dst"], zero_point)}
        layer, reference = (
            cell(*parameters, **keywords),
            cell(*parameters, **keywords, implementation=ReferenceRecurrent),
        )
        x = guarded(small_integers(rng, (steps, samples, features), np.uint8), True)
        state, own_state, own_steps = None, None, []
        for step in x[:, None]:
            got, wanted = layer(step, state), reference(step, state)
            (y, h, *c), (_, wanted_h, *wanted_c), state = arrays_in(got), arrays_in(wanted), wanted[1]
            assert_same(y[0], h)
            assert np.abs(h.astype(int) - wanted_h).max() <= 1
            assert_close(c, wanted_c, 1e-6)
            flipped, total = flipped + np.count_nonzero(h != wanted_h), total + h.size
            y, own_state = layer(step, own_state)
            own_steps.append(y[0])
        assert_same(layer(x)[0], np.stack(own_steps))
    assert flipped < total / 2000


@pytest.fixture
def eager_threads(monkeypatch):
    monkeypatch.setattr(blocking, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(tiled, "PART_WORK", 1)
    monkeypatch.setattr(tiled, "LARGE_WEIGHTS", 1)
    yield
    caches.invalidate()


@CELLS
@pytest.mark.parametrize(("samples", "in_parts"), [(1, True), (3, True), (5, True), (60, False)])
@pytest.mark.usefixtures("eager_threads")
def test_the_bits_do_not_depend_on_the_threads(cell, samples, in_parts):
    parameters, x, state = float_problem(cell, (400 // samples, samples, 10, 140), np.float32, np.random.default_rng(0))
    results = []
    for threads in (1, 2, 3):
        with using_threads(threads):
            layer = cell(*parameters)
            results.append([each.tobytes() for each in arrays_in(layer(x, state))])
            weights = pdkit.MemoryDesc((len(parameters[0]), 150), "f4")
            problem = pdkit.Recurrent.create(cell=cell.__name__.lower(), src=pdkit.MemoryDesc.of(x), weights=weights)
            assert problem.sharing.parts == (threads if in_parts else 1)
    assert results[0] == results[1] == results[2]


@CELLS
@pytest.mark.parametrize("samples", [2, 3, 4])
@pytest.mark.usefixtures("eager_threads")
def test_large_weights_stream_past_a_few_samples(isa, cell, samples):
    parameters, x, state = float_problem(cell, (3, samples, 5, 70), np.float32, np.random.default_rng(0))
    wanted, _ = cell(*parameters, implementation=ReferenceRecurrent)(x, state)
    assert_close(cell(*parameters)(x, state)[0], wanted, TOLERANCES["float32"])


@pytest.mark.usefixtures("eager_threads")
def test_threads_may_share_a_layer():
    parameters, x, _ = float_problem(pdkit.LSTM, (8, 1, 10, 140), np.float32, np.random.default_rng(0))
    layer = pdkit.LSTM(*parameters)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda factor: layer(x * factor)[0], range(9)))
    for factor, y in enumerate(results):
        assert_same(y, layer(x * factor)[0])


def test_scratch_memory_does_not_grow_with_the_steps_or_the_samples():
    weights = pdkit.MemoryDesc((1024, 512), "f4")
    sources = [pdkit.MemoryDesc((steps, 1, 256), "f4") for steps in (1920, 192_000)]
    short, long = [pdkit.Recurrent.create(cell="lstm", src=src, weights=weights).scratchpad.nbytes for src in sources]
    assert short == long < 2**21
    with using_threads(2):
        wide = pdkit.Recurrent.create(cell="lstm", src=pdkit.MemoryDesc((1, 10**6, 256), "f4"), weights=weights)
    assert wide.scratchpad.nbytes < 2**22
