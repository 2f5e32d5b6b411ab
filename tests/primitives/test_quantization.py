import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pdkit._arrays.parameters import checked_scales, checked_zero_points
from pdkit.errors import InvalidArgument
from pdkit.primitives.quantization import choose_quantization, dequantize, quantize

TYPES = [np.uint8, np.int8, np.int32]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def normal(*shape):
    return np.random.default_rng(0).normal(0, 5, shape).astype(np.float32)


def check_against_numpy(x, dtype, axis, shared=None):
    """``shared`` names the parameter that stays one number despite ``axis``."""
    rng, limits = np.random.default_rng(1), np.iinfo(dtype)
    along = [size if at == axis else 1 for at, size in enumerate(x.shape)]
    scale = rng.uniform(0.02, 0.2, () if shared == "scale" else along).astype(np.float32)
    zero_point = rng.integers(limits.min, limits.max, () if shared == "zero_point" else along)
    q = quantize(x, scale, zero_point, dtype, axis=axis)
    expected = np.clip(np.rint(x / scale).astype(np.int64) + zero_point, limits.min, limits.max)
    assert_array_equal(q, expected.astype(dtype), strict=True)
    real = dequantize(q, scale, zero_point, axis=axis)
    assert_array_equal(real, (expected - zero_point).astype(np.float32) * scale, strict=True)
    return q, real


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([3, 1, 2, 9, 17, 0]), max_size=4), st.sampled_from(TYPES), st.data())
def test_any_view_equals_numpy(shape, dtype, data):
    steps = [slice(None, None, data.draw(st.sampled_from([1, 2, -1]))) for _ in shape]
    x = normal(*shape)[*steps, ...].transpose(data.draw(st.permutations(range(len(shape)))))
    axis, shared = (
        data.draw(st.sampled_from([*range(x.ndim), None])),
        data.draw(st.sampled_from(["", "scale", "zero_point"])),
    )
    check_against_numpy(x, dtype, axis, shared)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_large_arrays_keep_their_memory_order(dtype, axis, order):
    x = normal(3, 37, 41, 31).transpose(order)
    q, real = check_against_numpy(x, dtype, axis)
    assert real.strides == x.strides == tuple(stride * 4 // q.itemsize for stride in q.strides)


def test_other_types_and_unusual_memory():
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for same in x.tolist(), unaligned, *(x.astype(kind) for kind in (">f4", "f8", "f2", "i8", ml_dtypes.bfloat16)):
        assert_array_equal(quantize(same, 0.5, 1), 2 * x + 1)
    assert_array_equal(dequantize(x.astype(">i4"), 2), 2 * x)
    assert quantize(np.broadcast_to(np.float32(8), (2, 2)), [1, 2], axis=-1).tolist() == [[8, 4]] * 2


@pytest.mark.parametrize("dtype", TYPES)
def test_ties_and_extremes(dtype):
    x = [0.5, 1.5, 2.5, -0.5, -1.5, np.nan, np.inf, 1e300, 2.0**31, -np.inf, -1e30]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert quantize(x * 3, 1, 3, dtype).tolist() == [3, 5, 5, 3, 1, 3, high, high, high, low, low] * 3


def test_int32_is_exact_and_never_wraps():
    assert quantize([2**23 + 1, 2**30, -(2**31)], 1, 1, np.int32).tolist() == [2**23 + 2, 2**30 + 1, 1 - 2**31]
    assert dequantize(np.int32([2**31 - 1, 1 - 2**31]), 1, -(2**31)).tolist() == [2**32, 1]


@pytest.mark.parametrize(
    ("data", "dtype", "symmetric", "expected"),
    [
        ([-10, 500], np.uint8, False, (2, 5)),
        ([-10, 500], np.int8, False, (2, -123)),
        ([255, 255], np.uint8, False, (1, 0)),
        ([-255], np.uint8, False, (1, 255)),
        ([-254, 3], np.int8, True, (2, 0)),
        ([-254, 3], np.uint8, True, (2, 128)),
        ([0, 0], np.uint8, False, (1, 0)),
        ([], np.int8, True, (1, 0)),
    ],
)
def test_chosen_parameters(data, dtype, symmetric, expected):
    assert choose_quantization(data, dtype, symmetric=symmetric) == expected


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("symmetric", [False, True])
def test_chosen_parameters_reproduce_the_data_to_half_a_step(dtype, axis, symmetric):
    x = normal(5, 40) * np.float32([[1], [0], [1e-44], [1e30], [100]])
    scale, zero_point = choose_quantization(x, dtype, axis=axis, symmetric=symmetric)
    back = dequantize(quantize(x, scale, zero_point, dtype, axis=axis), scale, zero_point, axis=axis)
    step = scale[:, None] if axis == 0 else scale
    assert (abs(back - x) <= 0.501 * step + 1e-6 * abs(x)).all()
    assert not back[1].any()


@pytest.mark.parametrize(
    "value", [2, 2.0, np.float16(2), [[2]], np.full((3, 1, 1), 2), np.float32([2] * 3), np.int32([2])]
)
def test_checked_values_are_fresh_vectors(value):
    for count in 3, None:
        results = checked_scales(value, "s", count), checked_zero_points(value, "z", count, np.int8)
        for result, dtype in zip(results, (np.float32, np.int32), strict=True):
            assert_array_equal(result, np.full(np.size(value), 2, dtype), strict=True)
            assert result.flags.owndata
            assert not np.shares_memory(result, value)


@pytest.mark.parametrize("bad", [0.0, -1.5, np.nan, np.inf, 1e39, 1e-50])
def test_bad_scales_are_named(bad):
    for value in bad, [1, bad]:
        with pytest.raises(InvalidArgument, match="my scale must be positive") as error:
            checked_scales(value, "my scale", 2)
        assert f"not {bad}" in str(error.value)


@pytest.mark.parametrize(
    ("bad", "dtype"),
    [(0.5, "u1"), (-1.0, "u1"), (256.0, "u1"), (128.0, "i1"), (np.nan, "i1"), (np.inf, "i4"), (2.0**31, "f4")],
)
def test_bad_zero_points_are_named(bad, dtype):
    for value in bad, [1, bad]:
        with pytest.raises(InvalidArgument, match="my point must be a whole number") as error:
            checked_zero_points(value, "my point", 2, dtype)
        assert f"not {bad}" in str(error.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: checked_scales([], "s", None), "not 0 values"),
        (lambda: checked_scales(np.ones((2, 3)), "s", 6), r"shape \(2, 3\)"),
        (lambda: quantize(normal(2, 3), [1, 2], axis=1), "scale must be one number or 3 values, not 2"),
        (lambda: quantize(normal(2, 3), 1, [1, 2]), "axis="),
        (lambda: quantize(normal(2, 3), 1, axis=2), "axis 2 is not one of the 2 axes"),
        (lambda: quantize(normal(2), 1, 10**30), "zero_point is out of range"),
        (lambda: quantize(normal(2), 1, 0, np.int16), "not int16"),
        (lambda: quantize([1j], 1), "complex"),
        (lambda: dequantize(normal(2), 1), "not float32"),
        (lambda: dequantize(np.int8([1]), 1, 200), "-128 to 127, not 200"),
        (lambda: choose_quantization([1, np.nan]), "finite in float32, not nan"),
        (lambda: choose_quantization([[1, -np.inf]], axis=1), "not -inf at index 1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call()
