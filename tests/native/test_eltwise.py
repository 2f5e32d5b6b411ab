"""Each eltwise algorithm against its formula in extended precision."""

import math

import numpy as np
import pytest

from pdkit import Eltwise
from pdkit._native import table
from pdkit.post_ops import ELTWISE
from tests.native.epilogue import by_each_kernel, finished
from tests.support import assert_same, reference_conv, using_isa

WIDE = np.longdouble
# Rounding errors allowed in the argument, and as many again in the result.
ROUNDINGS = 4
# These are v times a gate, which counts as 0 once it is this small.
FADING, FAINT = ("swish", "mish", "gelu_erf", "gelu_tanh"), {"float32": 2e-21, "float64": 1e-286}


def logistic(v):
    return 1 / (1 + np.exp(-v))


def softplus(v):
    return np.maximum(v, 0) + np.log1p(np.exp(-abs(v)))


def normal_distribution(v):
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in v.astype(np.float64).tolist()], WIDE)


FORMULAS = {
    "relu": lambda v, a, b: np.where(v > 0, v, a * v) if a else np.maximum(v, 0),
    "elu": lambda v, a, b: np.where(v > 0, v, a * np.expm1(v)),
    "linear": lambda v, a, b: a * v + b,
    "clip": np.clip,
    "clip_v2": np.clip,
    # As in NumPy and PyTorch, the power 1/2 is the square root, which has no value at minus infinity.
    "pow": lambda v, a, b: np.where(np.isnan(v), v, a * (np.sqrt(v) if b == 0.5 else v**b)),
    "hardsigmoid": lambda v, a, b: np.clip(a * v + b, 0, 1),
    "hardswish": lambda v, a, b: v * np.clip(a * v + b, 0, 1),
    "swish": lambda v, a, b: v * logistic(a * v),
    "soft_relu": lambda v, a, b: softplus(a * v) / a,
    "abs": lambda v, a, b: abs(v),
    "square": lambda v, a, b: v * v,
    "sqrt": lambda v, a, b: np.sqrt(v),
    "round": lambda v, a, b: np.rint(v),
    "exp": lambda v, a, b: np.exp(v),
    "log": lambda v, a, b: np.log(v),
    "tanh": lambda v, a, b: np.tanh(v),
    "logistic": lambda v, a, b: logistic(v),
    "mish": lambda v, a, b: v * np.tanh(softplus(v)),
    "gelu_erf": lambda v, a, b: v * normal_distribution(v),
    # (1 + tanh t) / 2 is the logistic of 2t, which does not cancel.
    "gelu_tanh": lambda v, a, b: v * logistic(2 * math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)),
    "erf": lambda v, a, b: np.array([math.erf(value) for value in v.astype(np.float64).tolist()], WIDE),
    "sin": lambda v, a, b: np.sin(v),
    "cos": lambda v, a, b: np.cos(v),
}
ENTRIES = [
    *map(Eltwise, FORMULAS),
    *(Eltwise(name, -0.75, 2.5) for name in ("relu", "elu", "linear", "clip", "clip_v2", "swish", "soft_relu")),
    *(Eltwise(name, 0.25, 0.375) for name in ("hardsigmoid", "hardswish", "swish", "soft_relu")),
    *(Eltwise("pow", -1.5, beta) for beta in (0, 2, 3, -1, -2, 17, 0.5, -0.5, 1.5, 0.125)),
]
entries = pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: f"{entry.name}({entry.alpha:g},{entry.beta:g})")
reals = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def arguments(dtype):
    """The usual range closely, every magnitude, the places where exp leaves the type, and the special values."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    magnitudes = 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, 1000)
    edges = np.log([info.max, info.tiny, info.smallest_subnormal])[:, None] + np.linspace(-1, 1, 41)
    special = [0, 0.5, 1, 1.5, 2.5, 2.0**info.nmant - 0.5, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan]
    near_one = 1 + rng.uniform(-1e-3, 1e-3, 50)
    values = np.concatenate([rng.uniform(0, 6, 1000), rng.uniform(0, 120, 500), magnitudes, *edges, near_one, special])
    return np.concatenate([values, -values]).astype(dtype)


def test_every_algorithm_has_a_formula_here():
    assert FORMULAS.keys() == ELTWISE.keys()


def assert_accurate(got, entry, values):
    info, alpha, beta = np.finfo(values.dtype), *np.array([entry.alpha, entry.beta], values.dtype).astype(WIDE)
    with np.errstate(all="ignore"):
        nudges = 1 + ROUNDINGS * WIDE(info.eps) * np.array([0, -1, 1])
        exact, *nearby = (FORMULAS[entry.name](values.astype(WIDE) * nudge, alpha, beta) for nudge in nudges)
        allowed = np.fmax(*abs(nearby - exact)) + ROUNDINGS * info.eps * abs(exact)
        if entry.name == "pow":  # the exponential of a logarithm, whose rounding it magnifies
            allowed += np.nan_to_num(info.eps * abs(exact * np.log(abs(exact))))
        # A factor that underflows takes with it a product that would not quite have.
        allowed += 1000 * info.tiny
        if entry.name in FADING:
            allowed += np.where(abs(exact) < FAINT[values.dtype.name] * abs(values), abs(exact), 0)
        rounded = exact.astype(values.dtype)
        right = (
            (abs(got - exact) <= allowed) & np.isfinite(rounded) | (got == rounded) | np.isnan(got) & np.isnan(exact)
        )
    assert right.all(), f"{values[~right][:5]} give {got[~right][:5]}, not {rounded[~right][:5]}"


@entries
@reals
def test_accuracy_and_the_same_bits_wherever_multiply_adds_are_fused(entry, dtype):
    values = arguments(dtype)
    for isa in table.SUPPORTED[:2]:  # the first is generic, which does not fuse them
        with using_isa(isa):
            first = finished(values, entry)
        assert_accurate(first, entry, values)
    numbers = ~np.isnan(first)
    for isa in table.SUPPORTED[2:]:
        with using_isa(isa):
            got = finished(values, entry)
        assert_same(got, first, isa)
        assert (np.signbit(got) == np.signbit(first))[numbers].all(), isa


@entries
@reals
def test_the_kernels_agree_with_finish_and_the_reference_is_accurate(entry, dtype):
    values = arguments(dtype)[::-1] + 0  # with no negative zero
    first, *others = by_each_kernel(values, entry)
    for got in others:
        assert_same(got, first)
    assert_accurate(reference_conv(values[None], np.ones((1, 1, 1), dtype), post_ops=[entry])[0], entry, values)


@reals
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_large_angles_lose_nothing(isa, name, dtype):
    """The test above forgives a rounding of the argument, which for these is far more than one of the result."""
    values = (10 ** np.random.default_rng(0).uniform(0, 12, 4000)).astype(dtype)
    wanted = FORMULAS[name](values.astype(WIDE), 0, 0)
    assert abs(finished(values, Eltwise(name)) - wanted).max() < 2 * np.finfo(dtype).eps


@reals
@pytest.mark.parametrize("name", FADING)
def test_fading_activations_stay_far_from_subnormals(isa, name, dtype):
    got = abs(finished(np.linspace(-800, -1, 8000, dtype=dtype), Eltwise(name)))
    assert got[got > 0].min() > 1e17 * np.finfo(dtype).tiny


@reals
def test_round_goes_to_even(isa, dtype):
    halves = np.arange(-40, 40) / 2
    values = np.concatenate([halves, np.nextafter(halves.astype(dtype), [[-99], [99]], dtype=dtype).ravel()]).astype(
        dtype
    )
    assert_same(finished(values, Eltwise("round")), np.rint(values))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("relu", [0, 2]),
        ("elu", [math.expm1(-1), 2]),
        ("hardsigmoid", [1 / 3, 5 / 6]),
        ("hardswish", [-1 / 3, 5 / 3]),
        ("swish", [-1 / (1 + math.e), 2 / (1 + math.exp(-2))]),
        ("soft_relu", [math.log1p(math.exp(-1)), math.log1p(math.exp(2))]),
    ],
)
def test_the_defaults_are_the_usual_ones(name, wanted):
    np.testing.assert_allclose(finished(np.float64([-1, 2]), Eltwise(name)), wanted, 1e-14)
