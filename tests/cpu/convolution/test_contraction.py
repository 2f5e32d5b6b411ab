"""The contraction, with each role in its lanes, against the reference."""

import functools

import numpy as np
import pytest

import pdkit
from pdkit.cpu.convolution.contraction._terms import Role
from pdkit.cpu.convolution.contraction.choice import Choice
from pdkit.cpu.convolution.contraction.descriptors import (
    ContractionBackwardData,
    ContractionBackwardWeights,
    ContractionForward,
)
from pdkit.primitives.convolution.geometry import make_window
from tests.guarded import guarded
from tests.support import BYTES, FLOATS, REFERENCES, assert_same, in_layout, poisoned, small_integers, using_threads

KINDS = ContractionForward, ContractionBackwardData, ContractionBackwardWeights
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.direction)
each_role = pytest.mark.parametrize("role", list(Role), ids=lambda role: role.name)


@functools.cache
def forced(kind, role):
    """Takes any problem, with this role in the lanes, and claims enough work for several jobs."""
    return type(f"{kind.__name__}{role.name}", (kind,), {"choose_lanes": lambda *_: Choice(role, 2e5)})


def reference_of(kind):
    return next(cls for cls in REFERENCES.values() if cls.direction == kind.direction)


def draw_shapes(rng):
    """The shapes of src, weights and dst, and the geometry. One or two of the axes are long."""
    while True:
        rank = int(rng.integers(1, 4))
        lengths = rng.integers(1, 4, 4 + 2 * rank)
        lengths[rng.integers(len(lengths), size=2)] = rng.choice([5, 8, 9, 16, 17, 32, 37, 70], 2)
        batch, groups, inputs, outputs, *spatial = lengths.tolist()
        sizes, kernel = spatial[:rank], spatial[rank:]
        stride, dilation = (tuple(rng.choice([1, 1, 1, 2, 3, 4, 6], rank).tolist()) for _ in range(2))
        padding = tuple(tuple(rng.integers(-1, reach + 2, 2).tolist()) for reach in np.multiply(kernel, dilation))
        geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        weights = (groups * outputs, inputs, *kernel)
        try:
            dst = (batch, groups * outputs, *make_window(weights, **geometry).output_sizes(tuple(sizes)))
        except pdkit.InvalidArgument:
            continue
        if np.prod(dst) < 30_000 and np.prod(kernel) < 300:
            return (batch, groups * inputs, *sizes), weights, dst, geometry


def data(rng, shape, dtype):
    """In either order, or a slice of more channels."""
    if rng.random() < 0.2:
        return in_layout(small_integers(rng, (shape[0], shape[1] + 3, *shape[2:]), dtype), True)[:, 2:-1]
    return guarded(in_layout(small_integers(rng, shape, dtype), rng.random() < 0.5), True)


def draw_call(rng, direction):
    """A function of the implementation."""
    src, weights, dst, options = draw_shapes(rng)
    if direction == "backward_weights":
        dtype = FLOATS[rng.integers(4)]
        arrays = data(rng, src, dtype), data(rng, dst, dtype)
        run = functools.partial(pdkit.conv_backward_weights, *arrays, weights, dtype=np.float32, **options)
        return lambda implementation: np.append(*run(implementation=implementation))

    source, result = (src, dst) if direction == "forward" else (dst, src)
    dtype = (FLOATS + BYTES)[rng.choice([0, 0, 0, 1, 2, 3, 4, 5])]
    x, w = data(rng, source, dtype), guarded(small_integers(rng, weights, dtype), True)
    stored, last = np.int32 if dtype in BYTES else np.float32, rng.random() < 0.5
    if dtype in BYTES:
        options["zero_points"] = {"src": rng.integers(9, size=rng.choice([1, source[1]])), "weights": 2}
    if rng.random() < 0.5:
        operand = small_integers(rng, [size if rng.random() < 0.6 else 1 for size in result])
        options["post_ops"], stored = [pdkit.Binary("add", operand), pdkit.Eltwise("abs")], np.float32

    def run(implementation):
        given = {"out": guarded(poisoned(result, stored, last), True), "implementation": implementation, **options}
        if direction == "forward":
            return pdkit.conv(x, w, np.arange(result[1], dtype=stored) if last else None, **given)
        return pdkit.conv_backward_data(x, w, result, **given)

    return run


@each_kind
@pytest.mark.parametrize("seed", range(3))
def test_drawn_problems_with_each_role_in_the_lanes(isa, kind, seed):
    rng = np.random.default_rng([seed, len(isa)])
    for number in range(8):
        run = draw_call(rng, kind.direction)
        wanted = run(reference_of(kind))
        for role in Role:
            assert_same(run(forced(kind, role)), wanted, f"number {number}, {role.name}")


@each_role
def test_a_layer_packs_its_weights(role):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (5, 18, 40)), small_integers(rng, (18, 3, 4))
    layer = pdkit.Conv(w, groups=6, padding=2, implementation=forced(ContractionForward, role))
    transposed = pdkit.ConvTranspose(w, groups=6, stride=3, implementation=forced(ContractionBackwardData, role))
    for _ in range(2):
        assert_same(layer(x), pdkit.conv(x, w, groups=6, padding=2, implementation=reference_of(KINDS[0])))
        assert_same(
            transposed(x), pdkit.conv_transpose(x, w, groups=6, stride=3, implementation=reference_of(KINDS[1]))
        )


def test_a_function_sees_its_weights_change():
    x, w, implementation = np.ones((1, 1, 9), "f4"), np.ones((1, 1, 9), "f4"), forced(ContractionForward, Role.DEPTH)
    for value in 1, 2, 3:
        w[...] = value
        assert pdkit.conv(x, w, implementation=implementation).item() == 9 * value


@each_role
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_reaches_only_its_windows(role, value):
    x, w = np.ones((3, 6, 5), "f4"), np.ones((6, 3, 70), "f4")
    x[1, 4, 2] = value
    for kind, call in zip(KINDS, [functools.partial(pdkit.conv, padding=75), pdkit.conv_transpose], strict=False):
        got = call(x, w, groups=2, implementation=forced(kind, role))
        assert_same(got, call(x, w, groups=2, implementation=reference_of(kind)))
        assert np.count_nonzero(~np.isfinite(got)) == 3 * 70


@each_kind
@each_role
def test_bits_do_not_depend_on_the_threads(kind, role):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((5, 6, 300), "f4"), rng.standard_normal((6, 2, 41), "f4")
    options = {"groups": 3, "padding": 20, "implementation": forced(kind, role)}
    results = []
    for threads in 1, 2, 5:
        with using_threads(threads):
            if kind is ContractionBackwardWeights:
                results.append(np.append(*pdkit.conv_backward_weights(x, x, w.shape, **options)))
            else:
                results.append((pdkit.conv if kind is ContractionForward else pdkit.conv_transpose)(x, w, **options))
    assert len({result.tobytes() for result in results}) == 1


@each_kind
@pytest.mark.parametrize("channels", [5, 7, 13, 15, 23])
def test_spare_lanes_leave_the_next_group_alone_when_the_data_acts_as_the_kernel(isa, kind, channels):
    rng, geometry = np.random.default_rng(0), {"groups": 3, "padding": 32}
    x, w, y = (small_integers(rng, shape) for shape in [(1, 6, 6), (3 * channels, 2, 33), (1, 3 * channels, 38)])
    run = {
        "forward": lambda **named: pdkit.conv(x, w, **geometry, **named),
        "backward_data": lambda **named: pdkit.conv_transpose(x, w.reshape(6, -1, 33), groups=3, **named),
        "backward_weights": lambda **named: pdkit.conv_backward_weights(x, y, w.shape, **geometry, **named)[0],
    }[kind.direction]
    in_one_job = type("InOneJob", (kind,), {"choose_lanes": lambda *_: Choice(Role.SECOND, 1.0)})
    assert_same(run(implementation=in_one_job), run(implementation=reference_of(kind)))
