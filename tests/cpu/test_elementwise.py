"""The tiled pass against the reference, for every way that arrays can lie."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, PRelu, Sum
from pdkit.cpu.elementwise import TiledElementwise
from pdkit.primitives.elementwise.reference import ReferenceElementwise
from tests.guarded import guarded
from tests.support import BYTES, FLOATS, assert_same, small_integers, using_threads

TYPES = [*FLOATS, *BYTES, *map(np.dtype, ("u2", "i2", "i4"))]
SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 64, 65, 130, 300]


def tiled(x, post_ops=(), **keywords):
    return pdkit.elementwise(x, post_ops, implementation=TiledElementwise, **keywords)


def scrambled(rng, values):
    """The same values against a guard page, with the axes in any order in memory, some reversed or with gaps."""
    order = rng.permutation(values.ndim)
    steps = [int(rng.choice([1, 1, 1, 1, -1, 2])) for _ in order]
    shape = [(values.shape[axis] - 1) * abs(step) + 1 for axis, step in zip(order, steps, strict=True)]
    memory = guarded(np.zeros(shape, values.dtype), at_end=rng.random() < 0.5)
    view = memory[(*[slice(None, None, step) for step in steps], ...)].transpose(np.argsort(order))
    view[...] = values
    return view


def random_shape(rng):
    while True:
        shape = tuple(rng.choice(SIZES[: rng.integers(5, len(SIZES) + 1)], rng.integers(0, 8)).tolist())
        if np.prod(shape, dtype=float) < 20_000:
            return shape


def random_chain(rng, shape):
    def operand():
        sizes = [size if rng.random() < 0.6 else 1 for size in shape]
        return scrambled(rng, small_integers(rng, sizes, TYPES[rng.integers(len(TYPES))]))

    makers = [
        lambda: Eltwise("relu"),
        lambda: Eltwise("relu", 0.5),
        lambda: Eltwise("linear", 2, -1),
        lambda: Binary("add", operand()),
        lambda: Binary("mul", operand(), scale=0.5),
        lambda: PRelu(operand()),
        lambda: Sum(2),
    ]
    return [makers[choice]() for choice in rng.integers(len(makers), size=rng.integers(4))]


def test_random_layouts_types_and_chains(isa):
    for seed in range(120):
        rng = np.random.default_rng(seed)
        shape = random_shape(rng)
        source_type, result_type = (TYPES[rng.integers(len(TYPES)) * (rng.random() < 0.6)] for _ in range(2))
        x, chain = scrambled(rng, small_integers(rng, shape, source_type)), random_chain(rng, shape)
        wanted = np.array(small_integers(rng, shape, result_type))
        got = scrambled(rng, wanted)
        pdkit.elementwise(x, chain, out=wanted, implementation=ReferenceElementwise)
        assert_same(tiled(x, chain, out=got), wanted, f"seed {seed}")


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4"])
def test_a_copy_of_integers_keeps_every_bit(isa, dtype):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    values = rng.integers(info.min, info.max, (3, 70, 67), dtype, endpoint=True)
    values[0, 0, :3] = info.min, info.max, min(info.max, 0x7F800001)  # a signalling NaN, if it were a float
    for order in itertools.permutations(range(3)):
        x = values.transpose(order)
        assert_same(tiled(x, out=np.empty(x.shape, dtype)), x)
    stretched = np.broadcast_to(values[0, 0, :, None], (67, 40))
    assert_same(tiled(stretched), stretched)


@pytest.mark.parametrize("shape", [(200_003,), (3, 70_001), (70_001, 3), (500, 515), (9000, 2, 2, 2)])
def test_threads_share_any_shape(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    chain = [Eltwise("swish"), Binary("add", x[..., :1])]
    with using_threads(1):
        wanted = tiled(x, chain)
    with using_threads(3):
        assert_same(tiled(x, chain), wanted)
        assert_same(tiled(x.T, out=np.empty(shape[::-1], np.float32)), x.T)


@pytest.mark.parametrize("name", ["relu", "linear", "hardswish", "swish", "tanh", "logistic", "gelu_erf", "gelu_tanh"])
def test_a_value_has_the_same_bits_anywhere_in_a_row(isa, name):
    """Long rows are taken several vectors at a time, and short ones are not."""
    x = np.random.default_rng(0).normal(0, 4, 203).astype(np.float32)
    for chain in [Eltwise(name, 0.3)], [Eltwise(name, 0.3), Eltwise("clip", -0.1, 0.5)]:
        assert_same(tiled(x, chain), np.concatenate([tiled(part, chain) for part in x.reshape(-1, 7)]))
