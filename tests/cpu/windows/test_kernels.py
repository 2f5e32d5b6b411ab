"""The tuned pooling and resampling against their references, in every form of pass and with every kind of box."""

import numpy as np
import pytest

import pdkit
from pdkit._runtime import caches
from pdkit.cpu.windows import layout
from pdkit.cpu.windows.axes import Axis, Form
from pdkit.cpu.windows.implementations import SeparablePooling, SeparableResampling
from pdkit.primitives.pooling.reference import ReferencePooling
from pdkit.primitives.resampling.reference import ReferenceResampling
from tests.guarded import guarded
from tests.support import (
    BYTES,
    FLOATS,
    assert_close,
    assert_same,
    channels_last,
    in_layout,
    poisoned,
    small_integers,
    using_threads,
)

TOLERANCES = {"float32": 1e-6, "float64": 1e-14, "float16": 1e-3, "bfloat16": 8e-3}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_source(rng):
    rank = pick(rng, 1, 2, 2, 3)
    sizes = [int(rng.integers(1, pick(rng, 4, 12, (150, 40, 14)[rank - 1]))) for _ in range(rank)]
    shape = pick(rng, 1, 1, 2, 3), pick(rng, 1, 2, 3, 7, 16, 17, 33, 64, 70, 131 if rank < 3 else 5), *sizes
    x = small_integers(rng, shape, pick(rng, *FLOATS, *FLOATS[:2], *BYTES))
    return guarded(in_layout(x, pick(rng, False, True)), pick(rng, False, True))


def random_window(rng, sizes):
    kernel = [int(pick(rng, 1, 2, 3, 3, 5, size, rng.integers(1, 2 * size + 1))) for size in sizes]
    dilation = [pick(rng, 1, 1, 1, 2, 3) for _ in sizes]
    padding = []
    for size, length, gap in zip(sizes, kernel, dilation, strict=True):
        before, after = (int(pick(rng, 0, 0, 1, length // 2, length + 1)) for _ in range(2))
        padding.append((before, max(after, (length - 1) * gap + 1 - size - before)))
    stride = [int(pick(rng, 1, 1, 2, 2, 3, 7, length)) for length in kernel]
    return {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}


def random_ending(rng, x, shape):
    """Post-ops that are exact, and an `out` in either order or a channel slice, as keywords for each of two calls."""
    operand = small_integers(rng, [pick(rng, 1, size) for size in shape])
    post_ops = pick(rng, [], [], [pdkit.Eltwise("relu")], [pdkit.Binary("add", operand), pdkit.Eltwise("abs")])
    dtype, last = pick(rng, x.dtype, x.dtype, *FLOATS[:2]), pick(rng, x.strides[1] == x.itemsize, False, True)
    margin = pick(rng, 0, 0, 3) * last
    wholes = [guarded(poisoned((shape[0], shape[1] + margin, *shape[2:]), dtype, last), True) for _ in range(2)]
    return post_ops, wholes, [whole[:, margin:] for whole in wholes]


def maybe_sliced(rng, x):
    return channels_last(np.concatenate([x, x], 1))[:, : x.shape[1]] if rng.random() < 0.2 else x


@pytest.fixture(params=["usual", "tiny"])
def boxes(request, monkeypatch):
    if request.param == "tiny":
        monkeypatch.setattr(layout, "BUFFER_BYTES", 600)
        monkeypatch.setattr(layout, "THREAD_BYTES", 500)
        monkeypatch.setattr(layout, "OVERLAP", 4)
        monkeypatch.setattr(layout, "SHORTEST_LINE", 1)
    caches.invalidate()
    yield len(request.param)
    caches.invalidate()


def test_random_poolings(isa, boxes):
    rng = np.random.default_rng([boxes, len(isa)])
    for _ in range(80):
        x, function = random_source(rng), pick(rng, pdkit.max_pool, pdkit.avg_pool)
        if x.dtype.kind != "u" and x.dtype.kind != "i" and rng.random() < 0.3:
            x[tuple(rng.integers(x.shape))] = pick(rng, np.nan, np.inf, -np.inf)
        keywords = random_window(rng, x.shape[2:]) | {"ceil_mode": pick(rng, False, True)}
        if function is pdkit.avg_pool:
            keywords["count_include_pad"] = pick(rng, False, True)
        x = maybe_sliced(rng, x)
        post_ops, wholes, outs = random_ending(rng, x, function(x, **keywords).shape)
        for implementation, out in zip((SeparablePooling, ReferencePooling), outs, strict=True):
            function(x, **keywords, post_ops=post_ops, implementation=implementation, out=out)
        assert_same(*wholes, f"{function.__name__} {pdkit.MemoryDesc.of(x)} {keywords} {post_ops}")


def test_random_resamplings(isa, boxes):
    rng = np.random.default_rng([boxes, len(isa)])
    for _ in range(60):
        x, mode = random_source(rng), pick(rng, "nearest", "linear")
        size = [max(pick(rng, each, 2 * each, each // 2, each // 5, each + 3), 1) for each in x.shape[2:]]
        x = maybe_sliced(rng, x)
        post_ops, wholes, outs = random_ending(rng, x, (*x.shape[:2], *size))
        for implementation, out in zip((SeparableResampling, ReferenceResampling), outs, strict=True):
            pdkit.resize(x, size, mode=mode, post_ops=post_ops, implementation=implementation, out=out)
        if mode == "nearest":
            assert_same(*wholes, f"{pdkit.MemoryDesc.of(x)} {size} {post_ops}")
        elif outs[0].dtype in BYTES:
            assert np.abs(wholes[0].astype(int) - wholes[1]).max() <= 1
        else:
            assert_close(*wholes, 4 * TOLERANCES[outs[0].dtype.name])


@pytest.mark.parametrize("form", Form)
@pytest.mark.parametrize("function", [pdkit.max_pool, pdkit.avg_pool])
def test_each_form_takes_borders_empty_windows_and_nan(isa, monkeypatch, form, function):
    monkeypatch.setattr(Axis, "form", lambda *_: form)
    x = guarded(small_integers(np.random.default_rng(0), (2, 3, 101)), True)
    x[0, 1, 50], x[1, 0, 3], x[1, 2, 100] = np.nan, -np.inf, np.inf
    for kernel, stride, padding in [(3, 1, 1), (16, 2, (20, 0)), (17, 5, (8, 30)), (63, 1, 31), (2, 40, 0)]:
        keywords = {"kernel": kernel, "stride": stride, "padding": padding, "ceil_mode": True}
        assert_same(function(x, **keywords), function(x, **keywords, implementation=ReferencePooling))


@pytest.mark.parametrize("last", [False, True])
def test_positions_may_come_in_any_order(isa, last):
    rng = np.random.default_rng(0)
    x = guarded(in_layout(small_integers(rng, (2, 5, 9, 300)), last), True)
    positions = [rng.integers(0, 33, 20) / 4, rng.integers(0, 1197, 70) / 4]
    problem = {"src": pdkit.MemoryDesc.of(x), "positions": positions, "mode": "linear"}
    assert_same(SeparableResampling(**problem)(src=x), ReferenceResampling(**problem)(src=x))


@pytest.mark.parametrize("last", [False, True])
def test_the_bits_do_not_depend_on_the_threads(last):
    x = in_layout(np.random.default_rng(0).standard_normal((1, 24, 90, 110), np.float32), last)
    results = []
    for threads in (1, 2, 7):
        with using_threads(threads):
            averages = [pdkit.avg_pool(x, kernel, stride=1) for kernel in (3, 70, (90, 110))]
            results.append([each.tobytes() for each in (*averages, pdkit.resize(x, (131, 77), mode="linear"))])
    assert results[0] == results[1] == results[2]


def test_long_overlapping_windows_are_not_done_tap_by_tap():
    src = pdkit.MemoryDesc((1, 1, 2000, 2000), "f4")
    passes = pdkit.Pooling.create(src=src, mode="max", kernel=1000, stride=1).layout.passes
    assert [each.form for each in passes] == [Form.DOUBLING] * 2


@pytest.mark.parametrize("shape", [(1, 64, 100, 100), (1, 1, 100_000), (1000, 3, 8, 8)])
def test_scratch_memory_does_not_grow_with_the_source(shape):
    for scaled in (shape, (*shape[:-1], 10 * shape[-1]), (10 * shape[0], *shape[1:])):
        pooling = pdkit.Pooling.create(src=pdkit.MemoryDesc(scaled, "f2"), mode="avg", kernel=3, stride=2)
        assert pooling.scratchpad.nbytes < 2**18 * pooling.layout.workers


def test_boxes_keep_long_lines_when_every_axis_grows():
    positions = [np.arange(63) / 2] * 3
    src = pdkit.MemoryDesc.of(channels_last(np.empty((1, 16, 32, 32, 32), "f4")))
    resampling = pdkit.Resampling.create(src=src, positions=positions, mode="linear")
    assert resampling.layout.box[3:] == [63, 16]
    assert resampling.scratchpad.nbytes < 2**19 * resampling.layout.workers
