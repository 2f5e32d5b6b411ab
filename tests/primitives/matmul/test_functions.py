"""``matmul``, ``Linear`` and ``MatMul`` as users meet them."""

import pickle

import numpy as np
import pytest

import pdkit
from pdkit import MemoryDesc
from pdkit.primitives.matmul.reference import ReferenceMatMul
from tests.support import assert_same, registered, small_integers, tracing_memory

SHAPES = [
    ((5,), (5,)),
    ((5,), (5, 3)),
    ((4, 5), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 4, 5), (5,)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((2, *[1] * 40, 4, 5), (3, 5, 6)),
    ((0, 5), (5, 7)),
    ((4, 0), (0, 7)),
    ((4, 5), (5, 0)),
    ((0,), (0,)),
    ((0, 4, 5), (1, 5, 7)),
    ((3, 0, 5), (3, 5, 7)),
]


@pytest.mark.parametrize("implementation", [None, ReferenceMatMul])
@pytest.mark.parametrize(("a_type", "b_type", "result"), [("f4", "f4", "f4"), ("u1", "i1", "i4"), ("f4", "i1", "f4")])
def test_shapes_follow_numpy(a_type, b_type, result, implementation):
    rng = np.random.default_rng(0)
    for a_shape, b_shape in SHAPES:
        a, b = small_integers(rng, a_shape, a_type), small_integers(rng, b_shape, b_type)
        bias = np.arange(1, 1 + b.shape[-1]) if b.ndim > 1 else None
        wanted = np.asarray(a.astype(float) @ b + (0 if bias is None else bias), result)
        assert_same(pdkit.matmul(a, b, bias, implementation=implementation), wanted)
        out = np.full(wanted.shape, 77, result)
        assert pdkit.matmul(a, b, bias, out=out, implementation=implementation) is out
        assert_same(out, wanted)
        if b.ndim == 2:
            assert_same(pdkit.Linear(b.T, bias, implementation=implementation)(a), wanted)


def test_lists_and_unusual_arrays():
    a, b = np.arange(12.0).reshape(3, 4), np.arange(20.0).reshape(4, 5)
    unaligned = np.frombuffer(b"\0" + b.tobytes(), np.float64, offset=1).reshape(4, 5)
    for left, right in (a.tolist(), b.tolist()), (a.astype(">f8"), unaligned), (a.astype(int), b.astype("f4")):
        assert_same(pdkit.matmul(left, right), a @ b)
        assert_same(pdkit.Linear(np.transpose(right))(left), a @ b)


def test_a_function_reads_new_weights_and_bias_in_each_call():
    rng = np.random.default_rng(1)
    for dtype, result in [("f4", "f4")] * 3 + [("i1", "i4")] * 3:
        a, b, bias = (
            small_integers(rng, (6, 8), dtype),
            small_integers(rng, (8, 9), dtype),
            small_integers(rng, 9, result),
        )
        assert_same(pdkit.matmul(a, b, bias), (a.astype(float) @ b + bias).astype(result))
    for scale in 1, 2, 3:
        assert_same(pdkit.matmul(a, b, scales={"src": scale}), (a.astype(float) @ b * scale).astype("f4"))


def test_a_layer_owns_its_weights_and_takes_operands_and_scales_with_the_call():
    rng = np.random.default_rng(2)
    x, w = small_integers(rng, (2, 3, 8), "u1"), small_integers(rng, (6, 8), "i1")
    layer = pdkit.Linear(w, scales={"src": 1}, post_ops=[pdkit.Binary("add")])
    product, residual = x.astype(float) @ w.T, small_integers(rng, (2, 1, 6))
    assert_same(layer.weights, w)
    w[...] = 0
    assert_same(layer(x, residual), (product + residual).astype("f4"))
    assert_same(layer(x, residual, scales={"src": 0.5}), (product / 2 + residual).astype("f4"))


def test_layers_and_descriptors_pickle():
    rng = np.random.default_rng(3)
    x, w = small_integers(rng, (3, 8)), small_integers(rng, (6, 8), "i1")
    layer = pdkit.Linear(w, np.arange(6), scales={"weights": rng.random((6, 2))}, post_ops=[pdkit.Eltwise("tanh")])
    pd = pdkit.MatMul.create(src=MemoryDesc.of(x), weights=MemoryDesc.of(w.T), reuses_weights=True)
    stored = pickle.dumps((layer, pd))
    assert b"pdkit.primitives" not in stored
    assert b"pdkit.cpu" not in stored
    same_layer, same_pd = pickle.loads(stored)
    assert_same(same_layer(x), layer(x))
    assert_same(same_pd(src=x, packed=same_pd.pack(w.T, None)), x @ w.T)


@pytest.mark.parametrize("implementation", [None, ReferenceMatMul])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize(("columns", "groups"), [(1, 1), (1, 3), (5, 1), (70, 3)])
def test_a_descriptor_takes_grouped_scales_of_any_type(columns, groups, dtype, implementation):
    rng = np.random.default_rng(5)
    x, w = small_integers(rng, (3, 6)), small_integers(rng, (6, columns), "i1")
    scales = rng.integers(1, 9, (columns, groups)).astype(dtype)
    attr = pdkit.Attributes(scales={"weights": pdkit.Scale(True, dtype, (6 // groups,))})
    pd = pdkit.MatMul.create(src=MemoryDesc.of(x), weights=MemoryDesc.of(w), attr=attr, implementation=implementation)
    assert_same(pd(src=x, weights=w, scales={"weights": scales}), x @ (w * scales.T.repeat(6 // groups, 0)))


def test_only_a_convolution_takes_pre_ops():
    attr = pdkit.Attributes(pre_ops=[pdkit.Eltwise("relu")])
    with pytest.raises(pdkit.InvalidArgument, match="pre_ops"):
        pdkit.MatMul.create(src=MemoryDesc.of(A), weights=MemoryDesc.of(B), attr=attr)


def test_8_bit_weights_stay_small():
    x, w = np.ones(1024, np.float32), np.ones((1024, 1024), np.int8)
    with tracing_memory() as used:
        assert (pdkit.Linear(w, scales={"weights": np.ones((1024, 8))})(x) == 1024).all()
        assert used()[1] < 4 * w.nbytes


def test_a_registered_subclass_gets_only_what_it_supports():
    class Doubled(pdkit.MatMul):
        supports, dtypes = frozenset({"scales"}), ("float32", "int8")

        def execute(self, ctx):
            ctx.finish(2 * (ctx["src"] @ ctx["weights"]))

    x, w = np.ones((1, 4), np.float32), np.ones((2, 4), np.int8)
    with registered(Doubled):
        assert pdkit.Linear(w, [0, 1], scales={"weights": [1, 2]})(x).tolist() == [[8, 17]]
        assert pdkit.Linear(w, scales={"weights": [[1, 2], [3, 4]]})(x).tolist() == [[6, 14]]


A, B, Q = np.ones((2, 6), "f4"), np.ones((6, 5), "f4"), np.ones((6, 5), "i1")


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((A, B[:4]), {}, "6 columns meet 4 rows"),
        ((A, np.float32(1)), {}, "at least 1 axis"),
        ((np.ones((3, 2, 6)), np.ones((2, 6, 5))), {}, "do not broadcast"),
        ((A, B, np.ones(4)), {}, r"bias has shape \(4,\), and the result has 5"),
        ((A, B[:, :4]), {}, r"out has shape \(2, 5\), and this call gives \(2, 4\)"),
        ((A, B), {"scales": {"weights": 2}}, "scales are for 8-bit weights"),
        ((A, Q), {"scales": {"src": 2}}, "takes only 'weights'"),
        ((A, Q), {"scales": {"weights": np.ones(4)}}, "or 5 values"),
        ((A, Q), {"scales": {"weights": np.ones((5, 4))}}, "divide the 6 inputs"),
        ((A, Q), {"scales": {"weights": np.full((5, 2), np.nan)}}, "positive and finite"),
        ((A, Q), {"zero_points": {"weights": 200}}, "from -128 to 127"),
        ((A.astype("u1"), Q), {"scales": {"weights": np.ones((5, 2))}}, "need floating-point data"),
        ((A, B), {"post_ops": [pdkit.Binary("add", np.ones(3))]}, "does not broadcast"),
        ((np.ones((2, 70_000), "u1"), np.full((70_000, 5), 127, "i1")), {}, "could overflow int32"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(arguments, keywords, message):
    out = np.full((2, 5), 77, np.float32)
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.matmul(*arguments, **keywords, out=out)
    assert (out == 77).all()


def test_overflow_is_refused_in_a_later_call_too():
    a, b = np.ones(70_000, "u1"), np.ones(70_000, "i1")
    assert pdkit.matmul(a, b) == pdkit.matmul(a, b) == 70_000
    with pytest.raises(pdkit.InvalidArgument, match="could overflow int32"):
        pdkit.matmul(a, b * 127)
    a, b = a[:4], b[:4]
    assert pdkit.matmul(a, b, np.int32([1])) == 5
    with pytest.raises(pdkit.InvalidArgument, match="could overflow int32"):
        pdkit.matmul(a, b, np.int32([2**31 - 1]))


def test_bad_layers():
    with pytest.raises(pdkit.InvalidArgument, match=r"\(out, in\), not \(6,\)"):
        pdkit.Linear(np.ones(6))
    with pytest.raises(pdkit.InvalidArgument, match="w has 5 outputs"):
        pdkit.Linear(B.T, np.ones(6))
    with pytest.raises(pdkit.InvalidArgument, match="the layer's 5 inputs"):
        pdkit.Linear(B)(A)
    square = np.ones((6, 6), np.float32)
    with pytest.raises(pdkit.InvalidArgument, match="out"):
        pdkit.Linear(square)(square, out=square)


@pytest.mark.peers
def test_random_problems_equal_pytorch_in_float64(isa):
    import torch

    rng = np.random.default_rng(4)
    for _ in range(40):
        rows, depth, columns = np.exp(rng.uniform(0, [5, 7.5, 5.5])).astype(int)
        x, w, bias = (rng.standard_normal(shape) for shape in ((2, rows, depth), (columns, depth), columns))
        wanted = torch.nn.functional.linear(*map(torch.from_numpy, (x, w, bias))).numpy()
        for dtype in np.float32, np.float64:
            rounding = 4 * np.finfo(dtype).eps * depth**0.5 * (np.abs(wanted).max() + 1)
            np.testing.assert_allclose(pdkit.Linear(w.astype(dtype), bias)(x.astype(dtype)), wanted, 0, rounding)
            np.testing.assert_allclose(pdkit.matmul(x.astype(dtype), w.astype(dtype).T, bias), wanted, 0, rounding)
