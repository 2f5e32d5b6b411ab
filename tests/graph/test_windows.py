"""Pooling and resizing inside a graph."""

import numpy as np
import pytest

import pdkit
from tests.graph.sketch import Sketch
from tests.support import BYTES, registered

POSITIONS = {"nearest": np.array([0, 0, 1, 2, 2, 5]), "linear": np.array([0, 0.25, 1, 2.5, 4.75, 5])}


def problems_of(g, *outputs):
    """What `Pooling` and `Resampling` are asked for, once the parts of concatenations have their homes."""
    seen = []

    def spy(kind):
        class Spy(kind):
            supports, dtypes = frozenset({"post_ops", "channel_slices"}), ("float32", *BYTES)

            def execute(self, ctx):
                seen.append((self, ctx["src"], ctx["dst"]))

        return Spy

    with registered(spy(pdkit.Pooling)), registered(spy(pdkit.Resampling)):
        program = g.program(*outputs)
        for _ in range(3):
            seen.clear()
            program.run(list(g.feed.values()))
    return seen


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2"])
@pytest.mark.parametrize("name", ["max", "avg"])
def test_pooling_takes_its_links(dtype, name):
    g = Sketch(dtype=dtype)
    x = g.input(g.normal(2, 5, 9, 8))
    window = {"name": name, "kernel": (3, 2), "stride": 2, "padding": ((1, 0), (1, 1)), "ceil_mode": True}
    first = g.relu(g.add(g.pool(x, **window), g.normal(5, 1, 1)))
    last = g.pool(g.conv(x, g.normal(20, 5, 1, 1)), count_include_pad=True, **window)
    strided = g.pool(g.transpose(x, axes=(0, 1, 3, 2)), **window)
    assert f"{name}+add+relu" in g.check(first, last, strided)


@pytest.mark.parametrize("mode", POSITIONS)
def test_resizing_takes_a_residual(mode):
    g = Sketch()
    x = g.conv(g.input(g.normal(1, 3, 6, 6)), g.normal(20, 3, 1, 1))
    y = g.add(g.resize(x, mode=mode, positions=(None, None, POSITIONS[mode], POSITIONS[mode])), x)
    g.check(y)
    ((problem, _, _),) = problems_of(g, y)
    assert problem.src.channels_last
    assert [entry.name for entry in problem.attr.post_ops] == ["add"]


def test_what_the_primitives_do_not_take_still_runs():
    g = Sketch()
    x, wide = g.input(g.normal(1, 6, 4)), g.input(g.integers(np.int64, 1, 2, 6))
    channels = g.resize(x, mode="linear", positions=(None, POSITIONS["linear"], None))
    labels = g.resize(wide, mode="nearest", positions=(None, None, POSITIONS["nearest"]))
    g.check(channels, labels, g.pool(wide, name="max", kernel=(2,)))


def test_a_pyramid_of_poolings_reads_and_writes_slices_of_its_concatenation():
    g = Sketch()
    parts = [g.conv(g.input(g.normal(1, 3, 7, 7)), g.normal(20, 3, 1, 1))]
    for _ in range(2):
        parts.append(g.pool(parts[-1], name="max", kernel=(5, 5), padding=2))
    y = g.conv(g.concat(*parts, axis=1), g.normal(4, 60, 1, 1))
    g.check(y)
    assert [(src.strides[3], dst.strides[3]) for _, src, dst in problems_of(g, y)] == [(240, 240)] * 2


@pytest.mark.parametrize("dtype", BYTES)
def test_quantised_values_are_selected_as_they_are(dtype):
    g = Sketch()
    parameters = g.constant(np.float32(0.1)), g.constant(np.array(3, dtype))
    x = g.dequantize(g.input(g.integers(dtype, 1, 20, 6, 6)), *parameters)
    pooled = g.pool(x, name="max", kernel=(3, 3), padding=1)
    resized = g.resize(pooled, mode="nearest", positions=(None, None, POSITIONS["nearest"], None))
    y = g.quantize(resized, *parameters)
    g.check(y)
    g.check(resized)
    assert [(problem.src.dtype, problem.dst.dtype) for problem, _, _ in problems_of(g, y)] == [(dtype, dtype)] * 2


@pytest.mark.parametrize("dtype", BYTES)
def test_links_see_an_8_bit_average_once_it_is_rounded(dtype):
    g = Sketch()
    x = g.input(g.integers(dtype, 1, 20, 6, 6))
    blended = g.resize(x, mode="linear", positions=(None, None, POSITIONS["linear"], None))
    g.check(*[g.cast(each, dtype=np.dtype("f4")) for each in (g.pool(x, name="avg", kernel=(3, 2)), blended)])


@pytest.mark.parametrize(("zero", "padding", "is_fused"), [(0, 1, True), (3, 0, True), (3, 1, False)])
def test_an_average_reads_quantised_values_unless_padding_would_count_as_their_zero_point(zero, padding, is_fused):
    g = Sketch()
    x = g.dequantize(g.input(g.integers(np.uint8, 1, 20, 6, 6)), np.float32(0.1), np.uint8(zero))
    real = g.pool(x, name="avg", kernel=(3, 3), padding=padding, count_include_pad=True)
    y = g.quantize(real, np.float32(0.07), np.uint8(5))
    g.check(real)
    assert g.check(y, steps=1)[-1] == "dequantize+" * is_fused + "avg+quantize"
    ((problem, _, _),) = problems_of(g, y)
    assert (problem.src.dtype, problem.dst.dtype) == (np.uint8 if is_fused else np.float32, np.uint8)
