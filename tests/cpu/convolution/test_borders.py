"""A padding mode's border is made while staging, with no padded copy of the source."""

import numpy as np
import pytest

import pdkit
from pdkit import Eltwise
from pdkit.cpu.convolution.factoring import factors_of
from tests.guarded import guarded
from tests.support import (
    BFLOAT16,
    assert_close,
    assert_same,
    by_each_implementation,
    in_layout,
    reference_conv,
    small_integers,
    tracing_memory,
)

MODES = ["reflect", "replicate", "circular", "symmetric"]


@pytest.mark.parametrize("mode", MODES)
def test_random_geometries_by_each_implementation(isa, mode):
    rng = np.random.default_rng(MODES.index(mode))
    for _ in range(25):
        rank, (groups, inputs, outputs) = (
            rng.integers(1, 4),
            [(1, 1, 1), (1, 5, 20), (18, 1, 1), (2, 17, 3)][rng.integers(4)],
        )
        dtype = [np.float32, np.float32, np.float64, BFLOAT16, np.uint8][rng.integers(5)]
        sizes, kernel = rng.integers(1, [60, 12, 5][rank - 1], rank), rng.integers(1, 4, rank)
        x = guarded(in_layout(small_integers(rng, (2, groups * inputs, *sizes), dtype), rng.integers(2)), True)
        w = small_integers(rng, (groups * outputs, inputs, *kernel), np.int8 if dtype == np.uint8 else dtype)
        options = {
            "padding": np.stack([rng.integers(-1, 4, rank), rng.integers(5, 9, rank)], 1)[
                :, :: rng.choice([-1, 1])
            ].tolist(),
            "stride": rng.integers(1, 4, rank).tolist(),
            "dilation": rng.integers(1, 3, rank).tolist(),
            "pre_ops": [Eltwise("abs")] * (dtype == np.float32 and rng.integers(2)),
            "zero_points": {"src": 3} if dtype == np.uint8 else None,
            "dtype": np.int32 if dtype == np.uint8 else np.float32,
        } | {"groups": groups, "padding_mode": mode}
        wanted = reference_conv(x, w, **options)

        def run(implementation, x=x, w=w, options=options):
            algorithm = next((name for name in ("fft", "winograd") if name in implementation.supports), "direct")
            return pdkit.conv(x, w, implementation=implementation, algorithm=algorithm, **options).round()

        for name, got in by_each_implementation(pdkit.ConvolutionForward, run).items():
            assert_same(got, wanted, f"{name} {x.shape} {w.shape} {options}")


@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [
        ((1, 1, 2000, 1000), (1, 1, 3, 3)),
        ((1, 1, 2000, 1000), (1, 1, 21, 21)),
        ((1, 32, 250, 250), (32, 1, 3, 3)),
        ((1, 32, 250, 250), (32, 32, 3, 3)),
    ],
    ids=str,
)
def test_the_source_is_not_copied(x_shape, w_shape):
    x, w = np.ones(x_shape, np.float32), np.random.default_rng(0).random(w_shape, np.float32)
    options = {
        "padding": "same",
        "padding_mode": "symmetric",
        "groups": x_shape[1] // w_shape[1],
        "out": np.empty_like(x),
    }
    pdkit.conv(x, w, **options)  # this may enlarge the scratch memory, which is kept
    with tracing_memory() as traced:
        pdkit.conv(x, w, **options)
        assert traced()[1] < x.nbytes / 4


def outer(*lines):
    return np.einsum(",".join("abc"[: len(lines)]), *lines)


def test_only_products_of_lines_are_factored():
    bell, binomial = np.exp(-(np.linspace(-12, 12, 41) ** 2)), np.array([1, 4, 6, 4, 1])
    assert factors_of(outer(bell, bell[3:], -bell).astype(np.float32))
    assert [line.tolist() for line in factors_of(outer(binomial, [-3, 0, 3]).astype(np.float32))] == [
        [-1, -4, -6, -4, -1],
        [3, 0, -3],
    ]
    nearly = outer(bell, bell)
    nearly[0, 1] *= 1 + 1e-14
    assert [factors_of(kernel) for kernel in (nearly, np.zeros((3, 3)), np.full((3, 3), np.nan))] == [None] * 3


@pytest.mark.parametrize("mode", ["zeros", *MODES])
@pytest.mark.parametrize(
    ("shape", "kernel", "last"),
    [((1, 3, 400, 420), (7, 5), True), ((2, 2, 100, 110), (15, 26), False), ((1, 1, 30, 70, 90), (5, 3, 7), False)],
    ids=str,
)
def test_a_separable_filter_runs_in_passes(mode, shape, kernel, last):
    rng = np.random.default_rng(0)
    whole = in_layout(rng.standard_normal((shape[0], shape[1] + last, *shape[2:]), np.float32), last)
    w = np.tile(outer(*(rng.standard_normal(taps) for taps in kernel)), (shape[1], 1, *[1] * len(kernel)))
    w, padding = w.astype(np.float32), [(9, 4), (-2, 30), (3, 3)][: len(kernel)]
    options = {"padding": padding, "padding_mode": mode, "groups": shape[1]}
    descs = {"src": pdkit.MemoryDesc(shape, np.float32), "weights": pdkit.MemoryDesc.of(w)}
    packed = pdkit.ConvolutionForward.create(**descs, padding=padding, groups=shape[1]).pack(w, None)
    assert packed.key == ("factors", kernel)
    whole[0, 0].flat[1000] = np.nan
    for x in (whole[:, : shape[1]], in_layout(whole[:, : shape[1]], last)):
        assert_close(pdkit.conv(x, w, **options), pdkit.conv(x, w, algorithm="direct", **options), 3e-6)
