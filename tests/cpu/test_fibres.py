"""Reductions, softmax and normalisation against their references, for every way that an array is cut."""

import math
from functools import partial

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, MemoryDesc, Sum
from pdkit._framework.dispatch import built_in_named
from pdkit.cpu.fibres.cutting import cut_of
from tests.guarded import guarded
from tests.support import FLOATS, assert_close, assert_same, in_layout, small_integers, using_threads

SIZES = [1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 63, 64, 65, 130, 257, 1100]
TOLERANCES = {"float32": 2e-6, "float64": 1e-14, "float16": 1e-3, "bfloat16": 8e-3}
# A shape, the axes, and something that its cut must have.
CUTS = {
    "many short rows": ((700, 9), (1,), lambda cut: not cut.across and cut.piece_fibres == 256),
    "rows of several pieces": ((17, 4099), (1,), lambda cut: cut.piece_length < cut.length and not cut.is_shared),
    "one shared row": ((70_001,), (0,), lambda cut: cut.parts > 1 and not cut.across),
    "several bundles across": ((2, 5, 2500), (1,), lambda cut: cut.across and cut.bundle_fibres < cut.fibres),
    "several pieces across": ((2, 301, 70), (1,), lambda cut: cut.across and cut.piece_length < cut.length),
    "shared across": ((1001, 67), (0,), lambda cut: cut.across and cut.parts > 1),
    "repeated rows": ((2, 600, 3), (1,), lambda cut: cut.repeats > 1),
    "shared repeated rows": ((24_000, 3), (0,), lambda cut: cut.repeats > 1 and cut.parts > 1),
    "tiny rows": ((1500, 2), (1,), lambda cut: cut.across),
    "tiny slabs": ((500, 4, 3), (1,), lambda cut: cut.fibres == 1500),
    "axes apart": ((5, 3, 900), (0, 2), lambda cut: cut.length == 4500),
}


def problems(rng, shape, axes):
    """Each function with its settings, its kind, and the shape of its result."""

    def parameters(sizes):
        made = [rng.uniform(0.5, 1.5, sizes).astype(rng.choice(["f4", "f4", "f2", "f8"])) for _ in range(2)]
        return [guarded(each, True) if rng.random() < 0.7 else None for each in made]

    for name in "sum", "mean", "max", "min":
        keepdims = bool(rng.integers(2))
        left = [1 if axis in axes else size for axis, size in enumerate(shape) if keepdims or axis not in axes]
        yield partial(pdkit.reduce, name=name, axis=axes, keepdims=keepdims), "Reduction", tuple(left)
    for log in False, True:
        yield partial(pdkit.softmax, axis=axes, log=log), "Softmax", shape
    weight, bias = parameters([shape[axis] for axis in axes])
    yield partial(pdkit.layer_norm, weight=weight, bias=bias, axis=axes, eps=0.01), "Normalization", shape
    yield partial(pdkit.rms_norm, weight=weight, axis=axes), "Normalization", shape
    if len(shape) > 1:
        groups = rng.choice([count for count in range(1, shape[1] + 1) if shape[1] % count == 0])
        weight, bias = parameters(shape[1])
        yield partial(pdkit.group_norm, groups=groups, weight=weight, bias=bias, eps=0.01), "Normalization", shape


def placed(rng, values, is_plain):
    """Against a guard page, in either order, and perhaps as a channel slice."""
    if is_plain or values.ndim < 2 or rng.random() < 0.5:
        return guarded(np.array(values, order="C"), at_end=rng.random() < 0.7)
    pixels, spare = np.moveaxis(values, 1, -1), 3 * rng.integers(2)
    memory = guarded(np.zeros((*pixels.shape[:-1], spare + values.shape[1]), values.dtype), True)[..., spare:]
    memory[...] = pixels
    return np.moveaxis(memory, -1, 1)


def compare(rng, x, function, kind, shape, is_plain):
    chain, dtype = [], x.dtype
    if not is_plain and rng.random() < 0.6:
        operand = placed(rng, small_integers(rng, [size if rng.random() < 0.6 else 1 for size in shape]), False)
        chain = [Binary("add", operand), Eltwise("relu", 0.5), Sum(0.25)][rng.integers(3) :]
    wanted = np.array(small_integers(rng, shape, dtype))
    got = placed(rng, wanted, is_plain)
    function(x, post_ops=chain, out=wanted, implementation=built_in_named(f"Reference{kind}"))
    function(x, post_ops=chain, out=got, implementation=built_in_named(f"Fibre{kind}"))
    largest = max(abs(wanted.astype(np.float64)).max(), 1)
    np.testing.assert_allclose(got.astype("f8"), wanted.astype("f8"), 0, TOLERANCES[dtype.name] * largest)


def data(rng, shape, dtype):
    """Multiples of 1/64, so that sums are exact and one wrong term in many shows."""
    return (np.round(rng.normal(0, 64, shape)) / 64).astype(dtype)


def test_random_shapes_axes_layouts_and_chains(isa):
    for seed in range(40):
        rng, shape = np.random.default_rng(seed), (10**6,)
        while math.prod(shape) > 6000:
            shape = tuple(rng.choice(SIZES[: rng.integers(4, len(SIZES) + 1)], rng.integers(5)).tolist())
        axes = tuple(axis for axis in range(len(shape)) if rng.random() < 0.5)
        x = placed(rng, np.asarray(data(rng, shape, FLOATS[rng.integers(4) * rng.integers(2)])), False)
        for problem in problems(rng, shape, axes):
            compare(rng, x, *problem, False)


@pytest.mark.parametrize("name", CUTS)
def test_each_kind_of_cut(isa, name):
    shape, axes, is_as_named = CUTS[name]
    assert is_as_named(cut_of(MemoryDesc(shape, "f4"), axes)[0])
    rng = np.random.default_rng(list(f"{isa}{name}".encode()))
    for problem in problems(rng, shape, axes):
        dtype = FLOATS[rng.integers(4) * rng.integers(2)]
        compare(rng, guarded(data(rng, shape, dtype), True), *problem, rng.random() < 0.5)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "groups"),
    [((2, 12, 50), 4), ((1, 40, 1700), 1), ((1, 2200, 33), 1), ((2, 1280, 9), 32), ((90, 6, 2), 3)],
)
def test_groups_with_a_mean_of_ten_thousand_deviations(isa, shape, groups, dtype, last):
    rng = np.random.default_rng(0)
    means = (1e4 * rng.integers(-1, 2, (shape[0], groups, 1)) if groups > 1 else np.full((1, 1, 1), 1e4)).astype(dtype)
    x = in_layout(rng.standard_normal(shape, dtype) + means.repeat(shape[1] // groups, 1), last)
    exact = (x - means.repeat(shape[1] // groups, 1)).astype("f8").reshape(shape[0], groups, -1)
    wanted = (exact - exact.mean(-1, keepdims=True)) / exact.std(-1, keepdims=True)
    assert_close(pdkit.group_norm(x, groups, eps=0), wanted.reshape(shape), TOLERANCES[x.dtype.name])


@pytest.mark.parametrize("name", ["many short rows", "one shared row", "shared across", "shared repeated rows"])
def test_threads_change_no_bit(name):
    shape, axes, _ = CUTS[name]
    shape, rng = (9 * shape[0], *shape[1:]), np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32) + 5
    for function, _, _ in problems(rng, shape, axes):
        with using_threads(1):
            wanted = function(x)
        with using_threads(3):
            assert_same(function(x), wanted)


@pytest.mark.parametrize("name", CUTS)
def test_a_nan_spoils_its_own_fibre_alone(isa, name):
    shape, axes, _ = CUTS[name]
    x = np.ones(shape, np.float32)
    x.flat[[0, -1] if x.size > math.prod(shape[axis] for axis in axes) else -1] = np.nan
    spoilt = np.isnan(x).any(axes, keepdims=True)
    for algorithm in "sum", "max", "min":
        assert_same(np.isnan(pdkit.reduce(x, algorithm, axes, keepdims=True)), spoilt)
    for function in pdkit.softmax, pdkit.layer_norm, pdkit.rms_norm:
        assert_same(np.isnan(function(x, axis=axes)), np.broadcast_to(spoilt, shape))


def test_more_runs_of_axes_than_the_kernels_know_go_to_the_reference():
    src = MemoryDesc((2,) * 7, "f4")
    assert pdkit.Softmax.create(src=src, axis=3).name == "FibreSoftmax"
    assert pdkit.Softmax.create(src=src, axis=(1, 3, 5)).name == "ReferenceSoftmax"
