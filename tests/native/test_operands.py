"""Binary and PRelu entries: their arithmetic, and every way in which an operand can broadcast."""

import itertools
import operator

import numpy as np
import pytest

import pdkit
from pdkit import Binary, PRelu
from tests.guarded import guarded
from tests.native.epilogue import Identity, finished
from tests.support import BYTES, FLOATS, assert_same, by_each_implementation, in_layout, small_integers

OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "ge", "gt", "le", "lt", "eq", "ne")},
    "div": operator.truediv,
    "max": np.maximum,
    "min": np.minimum,
    "prelu": lambda v, slope: np.where(v >= 0, v, slope * v),
}


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_operation_on_every_pair_of_special_values(isa, dtype):
    info = np.finfo(dtype)
    special = np.array([0, -0.0, 1, -1, 0.1, -3, info.max, info.smallest_subnormal, np.inf, -np.inf, np.nan], dtype)
    v, y = (grid.ravel() for grid in np.meshgrid(special, special))
    for name, operation in OPERATIONS.items():
        with np.errstate(all="ignore"):
            wanted = operation(v, y).astype(dtype)
        assert_same(finished(v, PRelu(y) if name == "prelu" else Binary(name, y)), wanted, name)


@pytest.mark.parametrize(
    "dtype",
    [*FLOATS, *BYTES, np.uint16, np.int16, np.int32, np.int64, np.bool_],
    ids=lambda dtype: np.dtype(dtype).name,
)
def test_an_operand_of_any_type_is_read_with_its_scale_and_zero_point(isa, dtype):
    rng = np.random.default_rng(0)
    v, y = rng.standard_normal(37, np.float32), rng.integers(-60_000, 60_000, 37).astype(dtype)
    wanted = v + np.float32(0.037) * (y.astype(np.float32) - 11)
    assert_same(finished(v, Binary("add", guarded(y, True), scale=0.037, zero_point=11)), wanted)


@pytest.mark.parametrize("shape", [(2, 19, 21), (2, 19, 3, 18), (2, 3, 2, 3, 5)], ids=str)
@pytest.mark.parametrize("last", [False, True], ids=["first", "last"])
def test_every_compatible_shape_in_both_layouts(shape, last):
    rng = np.random.default_rng(0)
    x, w = in_layout(small_integers(rng, shape), last), np.ones((shape[1], 1, *[1] * (len(shape) - 2)), np.float32)
    for sizes, operand_last in itertools.product(itertools.product(*[(1, size) for size in shape]), [False, True]):
        operand = guarded(in_layout(rng.standard_normal(sizes, np.float32), operand_last), True)

        def run(cls, operand=operand):
            return pdkit.conv(
                x, w, groups=shape[1], post_ops=[Binary("sub", operand)], implementation=cls, algorithm="direct"
            )

        for name, got in {**by_each_implementation(pdkit.ConvolutionForward, run), "finish": run(Identity)}.items():
            assert_same(got, x - operand, f"{name} with {sizes}")


def test_two_prelus_each_keep_their_own_shape(isa):
    rng = np.random.default_rng(0)
    x, first, second = (small_integers(rng, shape) for shape in ((2, 17, 9), (17, 1), (2, 1, 9)))
    got = pdkit.conv(x, np.eye(17, dtype=np.float32)[..., None], post_ops=[PRelu(first), PRelu(second)])
    assert_same(got, OPERATIONS["prelu"](OPERATIONS["prelu"](x, first), second))
