"""Each row of the kernel table equals the reference just under, at and over its tiles."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit._native import table
from tests.guarded import guarded
from tests.support import BFLOAT16, assert_all_equal_reference, in_layout, poisoned, small_integers, using_isa

# The types of data and weights that reach each arithmetic. Unsigned weights do not fit the byte products.
TYPES = {
    "f32": (np.float32, np.float32),
    "f64": (np.float64, np.float64),
    "bf16": (BFLOAT16, BFLOAT16),
    "bytes": (np.uint8, np.int8),
    "words": (np.uint8, np.uint8),
}


def runnable_rows():
    for isa in table.SUPPORTED:
        with using_isa(isa):
            rows = [table.kernels(arithmetic) for arithmetic in TYPES]
        yield from (row for row in rows if row and row.isa == isa)


@pytest.fixture(params=list(runnable_rows()), ids=lambda row: f"{row.arithmetic}_{row.isa}")
def row(request):
    with using_isa(request.param.isa):
        yield request.param


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)} - {0})


def check(row, inputs, outputs, width, taps=3, groups=1, last=True, stride=1, height=3, backward=False):
    """One group's channels and the result's width, through each implementation that takes them."""
    rng, (data_type, weights_type) = np.random.default_rng(width), TYPES[row.arithmetic]
    stored = {"f64": np.float64, "f32": np.float32, "bf16": np.float32}.get(row.arithmetic, np.int32)
    shapes = (1, groups * inputs, height, width * stride), (1, groups * outputs, -(-height // stride), width)
    x, g = (guarded(in_layout(small_integers(rng, shape, data_type), last), True) for shape in shapes)
    w = small_integers(rng, (groups * outputs, inputs, taps, taps), weights_type)
    bias = small_integers(rng, len(w), stored)
    options = {"padding": "same", "stride": stride, "groups": groups, "algorithm": "direct", "dtype": stored}
    if stored == np.int32:
        options["zero_points"] = {"src": 3}

    def out(shape):
        return guarded(poisoned(shape, stored, last), True)

    if not backward:
        assert_all_equal_reference(
            pdkit.ConvolutionForward,
            lambda cls: pdkit.conv(x, w, bias, implementation=cls, out=out(g.shape), **options),
        )
        return
    assert_all_equal_reference(
        pdkit.ConvolutionBackwardData,
        lambda cls: pdkit.conv_backward_data(g, w, x.shape, implementation=cls, out=out(x.shape), **options),
    )
    if row.arithmetic in ("f32", "f64"):
        assert_all_equal_reference(
            pdkit.ConvolutionBackwardWeights,
            lambda cls: np.append(*pdkit.conv_backward_weights(x, g, w.shape, implementation=cls, **options)),
        )


def test_every_number_of_pixels_by_every_number_of_vectors(row):
    for vectors in range(1, row.max_vectors + 1):
        for outputs, width in zip(itertools.cycle(around(vectors * row.lanes)), range(1, row.max_rows[vectors] + 2)):
            check(row, 17, outputs, width, height=1)
        for outputs, width in itertools.product(around(vectors * row.lanes), around(row.max_rows[vectors])):
            check(row, 8, outputs, width, taps=1, height=1)


def test_depths_around_a_unit_and_a_vector(row):
    for inputs, last in itertools.product(around(2, 4, row.lanes), [False, True]):
        check(row, inputs, row.lanes + 1, 9, last=last)


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (2, 1)])
def test_depthwise_channels_and_widths(row, taps, stride):
    channels = itertools.cycle(around(row.lanes, 2 * row.lanes, row.lanes * row.max_vectors))
    for groups, width in zip(channels, [*range(1, 10), *around(16)], strict=False):
        check(row, 1, 1, width, taps, groups, stride=stride)


def test_few_channels_with_widths_around_each_vector(row):
    widths = around(*range(row.lanes, row.lanes * row.max_vectors + 1, row.lanes), 8 * row.lanes)
    for width, outputs in zip(widths, itertools.cycle(range(1, 6))):
        check(row, 2, outputs, width, last=False)


def test_gradients_around_the_tiles(row):
    sizes = around(*range(row.lanes, row.lanes * row.max_vectors + 1, row.lanes))
    rows = itertools.cycle(around(*row.max_rows[1 : row.max_vectors + 1]))
    for size, count in zip(sizes, rows, strict=False):
        check(row, size, count, count, backward=True)
        check(row, count, size, count, stride=2, backward=True)
        check(row, 1, 1, count, groups=size, backward=True)
        check(row, 2, 1, size, last=False, backward=True)
