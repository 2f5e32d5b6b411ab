"""pdkit against another way to the same result, where that needs no other thread pool."""

from functools import partial

import numpy as np

import pdkit
from benchmarks.measure import Row, check, random, seconds
from benchmarks.problems import geometry, select
from benchmarks.race import quantization
from pdkit import _core
from pdkit._arrays import dtypes

# MobileNetV2's first expansions: input channels, image side, and the depthwise convolution's stride.
EARLY_BLOCKS = [(16, 112, 2), (24, 56, 1), (24, 56, 2), (32, 28, 1)]


def _duel(name, runs, quick, tolerance=1e-4):
    check(name, *(run() for run in runs.values()), tolerance)
    return Row(name, seconds(runs, quick))


def bfloat16(options):
    """A suite's layers in bfloat16 against float32."""
    rng, types = np.random.default_rng(0), (dtypes.bfloat16(), dtypes.FLOAT32)
    for problem in select(options):
        x, w = random(rng, problem.src_shape, types[0], True), random(rng, problem.weights_shape, types[0])
        runs = {}
        for dtype in types:
            layer = pdkit.Conv(w.astype(dtype), post_ops=[pdkit.Eltwise("relu")], **geometry(problem))
            source, out = random(rng, x.shape, dtype, True), random(rng, problem.dst_shape, dtype, True)
            source[...] = x
            runs[dtype.name] = partial(layer, source, out=out)
        yield _duel(problem.name, runs, options.quick, 2e-2)._replace(repeats=problem.repeats)


def _expansion(rng, channels, size, stride, integers):
    """The calls of a 1x1 convolution and the depthwise one after it, each with ReLU6."""
    data, weights = (np.uint8, np.int8) if integers else (np.float32, np.float32)
    x, wide = random(rng, (1, channels, size, size), data, True), 6 * channels
    first = random(rng, (wide, channels, 1, 1), weights), random(rng, (wide,))
    second = random(rng, (wide, 1, 3, 3), weights), random(rng, (wide,))
    relu6, window = pdkit.Eltwise("clip", 0, 6), {"stride": stride, "padding": 1}
    outer = inner = fused = {}
    if integers:
        outer, inner = quantization(rng, first[0]), quantization(rng, second[0])
        inner["zero_points"]["src"] = outer["zero_points"]["dst"]
        fused = {kind: {key: value for key, value in inner[kind].items() if key != "dst"} for kind in inner}
    expand = pdkit.Conv(*first, post_ops=[relu6], **outer)
    depthwise = pdkit.Conv(*second, groups=wide, post_ops=[relu6], **window, **inner)
    both = pdkit.Conv(*first, post_ops=[relu6, pdkit.Depthwise(*second, **window, **fused), relu6], **outer)
    middle = expand(x)
    out = depthwise(middle)
    return {"fused": partial(both, x, out=both(x)), "two calls": lambda: depthwise(expand(x, out=middle), out=out)}


def fused(options):
    """The fused depthwise pair beside two calls, on MobileNetV2's early blocks."""
    rng = np.random.default_rng(0)
    for kind in ("float32", "int8"):
        for channels, size, stride in EARLY_BLOCKS[-1:] if options.quick else EARLY_BLOCKS:
            runs = _expansion(rng, channels, size, stride, kind == "int8")
            yield _duel(f"{kind} {channels}@{size} stride {stride}", runs, options.quick)


def _loops(rng, shape):
    """Each loop and its NumPy form, which works in place too. Each changes or reads its own copy of an array."""
    other, codes = random(rng, shape), random(rng, shape, np.uint8)
    rows, columns = shape

    def saturated(data):
        np.rint(data, out=data).clip(0, 255, out=data)

    def quantized(data):
        steps = data / np.float32(0.5)
        np.rint(steps, out=steps)
        return np.add(steps, 128, out=steps).clip(0, 255, out=steps).astype(np.uint8)

    def products(data):
        _core.fill_products(data.ravel(), 0.5, other.ravel(), rows, columns, 1, 1, False)

    return {
        "scale products": (products, lambda data: np.multiply(other, np.float32(0.5), out=data)),
        "rnn.copy": (partial(pdkit.rnn.copy, other), lambda data: np.add(other, 0, out=data)),
        "rnn.copy, saturated sum": (
            lambda data: pdkit.rnn.copy(other, data, "sum", True),
            lambda data: saturated(np.add(data, other, out=data)),
        ),
        "rnn.quantize": (
            lambda data: pdkit.rnn.quantize(data, 0.5, 64),
            lambda data: saturated(np.add(np.multiply(data, 0.5, out=data), 64, out=data)),
        ),
        "rnn.dequantize": (  # it converges on -64, so repeating it meets no infinity or subnormal number
            lambda data: pdkit.rnn.dequantize(data, 3, 128),
            lambda data: np.divide(np.subtract(data, 128, out=data), 3, out=data),
        ),
        "quantize": (lambda data: pdkit.quantize(data, 0.5, 128), quantized),
        "dequantize": (
            lambda _: pdkit.dequantize(codes, 0.5, 60),
            lambda _: np.subtract(codes, 60, dtype=np.float32) * np.float32(0.5),
        ),
    }


def _result(loop, data):
    result = loop(data)
    return data if result is None else result


def core(options):
    """The loops for scales, recurrent states and quantisation, beside NumPy."""
    rng = np.random.default_rng(0)
    for shape in [(16, 256), (2048, 2048)][: 1 if options.quick else None]:
        data = 50 * random(rng, shape)
        for name, (ours, theirs) in _loops(rng, shape).items():
            runs = {"pdkit": partial(_result, ours, data.copy()), "NumPy": partial(_result, theirs, data.copy())}
            yield _duel(f"{name} {shape[0]}x{shape[1]}", runs, options.quick, 1e-6)
