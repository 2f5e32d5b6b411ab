"""``elementwise`` and its descriptor, as a user meets them."""

import pickle

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, InvalidArgument, MemoryDesc, Sum, elementwise
from tests.support import FLOATS, assert_same, channels_last, registered


@pytest.mark.parametrize("dtype", [*FLOATS, "u1", "i1", "i2", "i4"])
def test_the_result_keeps_the_type_and_the_memory_order(dtype):
    x = channels_last(np.arange(24).reshape(1, 3, 2, 4).astype(dtype))
    y = elementwise(x, [Eltwise("linear", 2, 1)])
    assert_same(y, (2 * x + 1).astype(dtype))
    assert y.strides[1:] == x.strides[1:]


@pytest.mark.parametrize("dtype", ["i8", "u8", "u4", "?"])
@pytest.mark.filterwarnings("ignore:these integers are computed in float64")
def test_types_that_kernels_lack_are_copied_exactly_and_computed_in_float64(dtype):
    x = np.array([[2**62 + 1, 0], [1, 2**31 + 1]]).astype(dtype)
    assert_same(elementwise(x.T) == x.T, np.ones((2, 2), bool))
    assert elementwise(x).dtype == dtype
    assert_same(elementwise(x, [Eltwise("linear", 0.5)]), x / 2)
    assert_same(elementwise(x, dtype="f4"), x.astype("f4"))


def test_conversions_round_to_even_and_saturate():
    assert elementwise([-1, 0.5, 1.5, 300, np.nan], dtype="u1").tolist() == [0, 0, 2, 255, 0]
    assert elementwise(np.int32([2**24 + 1]), [Eltwise("linear", 1, 2)]).tolist() == [2**24 + 3]


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_no_axes_or_no_elements(shape):
    assert_same(elementwise(np.full(shape, -2.0), [Eltwise("abs"), Binary("add", 1)]), np.full(shape, 3.0))


def test_swapped_bytes_are_read_and_written():
    out = np.zeros(3, ">f4")
    assert elementwise(np.array([1, 2, 3], ">f8"), [Eltwise("square")], out=out).tolist() == [1, 4, 9]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"post_ops": [Binary("add", np.ones(4))]}, r"\(4,\), which does not broadcast to \(2, 3\)"),
        ({"post_ops": [Sum()], "out": None}, "reads out, which is missing"),
        ({"post_ops": Eltwise("relu")}, "must be a list"),
        ({"dtype": "f4"}, "out is float64, and dtype asks for float32"),
        ({"dtype": "i8", "out": None}, "cannot be int64"),
        ({"out": np.zeros((3, 2))}, r"shape \(3, 2\), and this call gives \(2, 3\)"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(keywords, message):
    out = np.zeros((2, 3))
    with pytest.raises(InvalidArgument, match=message):
        elementwise(np.ones((2, 3)), **{"out": out} | keywords)
    assert not out.any()


def test_a_registered_subclass_is_chosen_and_can_finish():
    class Doubling(pdkit.Elementwise):
        supports = frozenset({"post_ops"})

        def execute(self, ctx):
            ctx.finish(2 * ctx["src"])

    with registered(Doubling):
        assert elementwise(np.float32([-1, 2]), [Eltwise("relu")]).tolist() == [0, 4]
        assert elementwise(np.float32([-1, 2])).tolist() == [-2, 4]


def test_a_descriptor_pickles():
    descriptor = pdkit.Elementwise.create(src=MemoryDesc((2,), "f4"), dst=MemoryDesc((2,), "i1"))
    assert pickle.loads(pickle.dumps(descriptor))(src=np.float32([1.25, -200])).tolist() == [1, -128]


def test_a_remembered_plan_follows_the_operands_and_their_entries():
    x, first, second = np.float32([[-2, 4], [1, 3], [5, 7]])
    for _ in range(2):
        assert elementwise(x, [Binary("add", first)]).tolist() == [-1, 7]
        assert elementwise(x, [Binary("add", second)]).tolist() == [3, 11]
        assert elementwise(x, [Binary("add", second, scale=2)]).tolist() == [8, 18]
        assert elementwise(x, [Binary("sub", second[:1])]).tolist() == [-7, -1]
        assert elementwise(x, [pdkit.PRelu(second)]).tolist() == [-10, 4]
    with pytest.raises(InvalidArgument, match="has no operand"):
        elementwise(x, [Binary("add")])
