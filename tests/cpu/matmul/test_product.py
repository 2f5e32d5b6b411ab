"""The native matrix product against NumPy's in float64, on values whose sums are exact in any order."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit.cpu.matmul.product import StagedMatMul
from pdkit.primitives.matmul.reference import ReferenceMatMul
from tests.guarded import guarded
from tests.support import (
    BYTES,
    FLOATS,
    assert_close,
    assert_same,
    poisoned,
    small_integers,
    tracing_memory,
    using_threads,
)

# (rows, depth, columns), around the sizes of tiles, strips, jobs, vectors, panels, units and chunks.
SHAPES = [
    *itertools.product((1, 4, 5, 13), (3, 70), (1, 4, 17, 64, 200)),
    *[(2, 16, 128), (3, 1025, 65), (7, 1100, 130), (49, 2050, 20), (6, 4200, 3), (200, 8, 48), (400, 33, 65)],
    *[(300, 1100, 1), (130, 2, 1)],
]


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def every_way(a, b, *rest, **keywords):
    """By a layer, and by the function with each factor in either order, against pages that cannot be read."""
    yield pdkit.Linear(b.T, *rest, **keywords)(guarded(a, True))
    for left, right in (a, b), (a, np.asfortranarray(b)), (np.asfortranarray(a), b):
        yield pdkit.matmul(guarded(left, True), guarded(right, True), *rest, implementation=StagedMatMul, **keywords)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats(isa, dtype):
    rng = np.random.default_rng(0)
    for rows, depth, columns in SHAPES if dtype == np.float32 else SHAPES[::3]:
        a, b, bias = (small_integers(rng, shape, dtype) for shape in ((rows, depth), (depth, columns), columns))
        for got in every_way(a, b, bias):
            assert_same(got, (exact(a, b) + bias.astype(np.float64)).astype(dtype), f"{a.shape} {b.shape}")


def test_integers_are_exact(isa):
    rng, types = np.random.default_rng(1), itertools.cycle(itertools.product(BYTES, BYTES))
    for (rows, depth, columns), (a_type, b_type) in zip(SHAPES, types, strict=False):
        a, b = small_integers(rng, (rows, depth), a_type), small_integers(rng, (depth, columns), b_type)
        a_zero = small_integers(rng, depth if rng.random() < 0.25 else 1, a_type)
        b_zero = small_integers(rng, columns, b_type) if rng.random() < 0.3 else 128 * (b_type.kind == "u")
        bias = rng.integers(-(10**8), 10**8, columns, np.int32)
        wanted = exact(a - a_zero.astype(int), b.astype(int) - b_zero) + bias
        for got in every_way(a, b, bias, zero_points={"src": a_zero, "weights": b_zero}):
            assert_same(got, wanted.astype(np.int32), f"{a.shape} {b.shape}")


@pytest.mark.parametrize("dtype", [*BYTES, np.float32], ids=str)
def test_quantized_results_equal_the_reference(isa, dtype):
    rng = np.random.default_rng(2)
    for rows, depth, columns in (1, 64, 64), (20, 30, 37), (9, 4200, 80):
        a, b = small_integers(rng, (rows, depth), np.uint8), small_integers(rng, (depth, columns), np.int8)
        keywords = {
            "scales": {"src": 0.1, "weights": rng.uniform(0.01, 0.02, columns), "dst": depth**0.5 / 4},
            "zero_points": {"src": 120, "dst": 7},
            "post_ops": [pdkit.Eltwise("relu")],
            "dtype": dtype,
        }
        bias = rng.standard_normal(columns, np.float32)
        wanted = pdkit.matmul(a, b, bias, implementation=ReferenceMatMul, **keywords)
        assert len(np.unique(wanted)) > 10
        for got in every_way(a, b, bias, **keywords):
            assert_same(got, wanted)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_floats_by_8_bit_weights(isa, dtype):
    rng = np.random.default_rng(3)
    problems = itertools.product((1, 2, 3, 4, 5, 50), [(6, 1, 3), (35, 7, 70), (1152, 9, 20), (128, 128, 64)])
    for rows, (depth, groups, columns) in problems:
        a, b = small_integers(rng, (rows, depth), dtype), small_integers(rng, (depth, columns), BYTES[rows % 2])
        scales, zeros = 2.0 ** rng.integers(-3, 0, (columns, groups)), small_integers(rng, columns, b.dtype)
        wanted = exact(a, (b - zeros.astype(int)) * scales.repeat(depth // groups, 1).T).astype(dtype)
        keywords = {"scales": {"weights": scales}, "zero_points": {"weights": zeros}}
        for got in *every_way(a, b, **keywords), pdkit.matmul(a, b, implementation=ReferenceMatMul, **keywords):
            assert_same(got, wanted, f"{a.shape} {b.shape}")


def scattered(rng, array):
    """The same values with the axes in another order in memory, and some of them reversed or with gaps."""
    order, steps = rng.permutation(array.ndim), rng.choice([1, 1, 1, 1, -1, 2], array.ndim)
    if rng.random() < 0.5:
        return array
    whole = poisoned(np.multiply(array.shape, abs(steps))[order], array.dtype).transpose(np.argsort(order))
    view = whole[tuple(slice(None, None, step) for step in steps)]
    view[...] = array
    return view


def test_stacks_of_views_with_post_ops(isa):
    rng = np.random.default_rng(4)

    def stretching(sizes):
        return [size if rng.random() < 0.6 else 1 for size in sizes][rng.integers(2) :]

    for _ in range(60):
        stack, (rows, depth, columns) = rng.integers(1, 4, rng.integers(6)), rng.choice([1, 3, 9, 32, 40], 3)
        dtype = np.int8 if rng.random() < 0.25 else np.float32
        a = scattered(rng, small_integers(rng, (*stretching(stack), rows, depth), dtype))
        b = scattered(rng, small_integers(rng, (*stretching(stack), depth, columns), dtype))
        bias, product = scattered(rng, small_integers(rng, columns)), exact(a, b)
        operand = scattered(rng, small_integers(rng, stretching(product.shape)))
        out = scattered(rng, small_integers(rng, product.shape))
        wanted = np.maximum((product + bias) * operand + out, 0)
        post_ops = [pdkit.Binary("mul", operand), pdkit.Sum(), pdkit.Eltwise("relu")]
        pdkit.matmul(a, b, bias, post_ops=post_ops, out=out, implementation=StagedMatMul)
        assert_same(out, wanted.astype(np.float32))
        assert_same(pdkit.matmul(a, b, dtype=np.float32), product.astype(np.float32))


@pytest.mark.parametrize("a_shape", [(5,), (1, 5), (1, 1, 5), (2, 5)])
def test_a_stack_that_repeats_one_matrix(a_shape):
    rng = np.random.default_rng(7)
    a, b = small_integers(rng, a_shape), np.broadcast_to(small_integers(rng, (5, 9)), (3, 5, 9))
    assert_same(pdkit.matmul(a, b), a @ b)


@pytest.mark.parametrize("shape", [(1, 3000, 700), (9, 300, 500), (150, 1100, 200), (900, 2000, 2)])
def test_bits_do_not_depend_on_the_threads(shape):
    rng, (rows, depth, columns) = np.random.default_rng(5), shape
    a, b = rng.standard_normal((rows, depth), np.float32), rng.standard_normal((depth, columns), np.float32)
    results = []
    for threads in 1, 2, 5:
        with using_threads(threads):
            results.append(np.stack(list(every_way(a, b))))
    assert_close(results[0], np.broadcast_to(exact(a, b), results[0].shape), 2e-6)
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])


@pytest.mark.parametrize(("dtype", "result"), [(np.float32, np.float32), (np.int8, np.int32)])
def test_a_large_result_of_short_sums(dtype, result):
    rng = np.random.default_rng(6)
    a, b = small_integers(rng, (2, 301, 70), dtype), small_integers(rng, (2, 3700, 70), dtype).swapaxes(1, 2)
    assert np.array_equal(pdkit.matmul(a, b), exact(a, b).astype(result))


@pytest.mark.parametrize("rows", [2, 20])
def test_nan_stays_in_its_row_and_column(isa, rows):
    a, b = np.ones((rows, 21), np.float32), np.ones((21, 37), np.float32)
    a[1, 20], b[0, 36] = np.nan, np.inf
    wanted = np.full((rows, 37), 21, np.float32)
    wanted[:, 36], wanted[1] = np.inf, np.nan
    for got in every_way(a, b):
        assert_same(got, wanted)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_views_need_no_whole_copy(dtype):
    a, b = np.ones((4096, 256, 8), dtype).T, np.ones((256, 8, 4096), dtype).transpose(1, 2, 0)
    with using_threads(2), tracing_memory() as used:
        assert (pdkit.matmul(a[:, :8], b, dtype=np.float32) == 4096).all()
        assert used()[1] < b.nbytes / 4
