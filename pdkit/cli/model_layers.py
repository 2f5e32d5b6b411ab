"""The convolutions of an ONNX model, as layers. Importing this needs the ``onnx`` extra."""

import dataclasses
from collections.abc import Iterator, Sequence

from pdkit._arrays.dtypes import BYTES
from pdkit.cli.layers import Layer, plain_case
from pdkit.cli.models import make_feed
from pdkit.cli.problems import Problem
from pdkit.interop.onnx.checks import printable
from pdkit.interop.onnx.convolutions import Found, find_convolutions
from pdkit.primitives.convolution.geometry import make_window


def layers_of_model(path: str, shapes: Sequence[str]) -> Iterator[Layer]:
    """Equal layers come as one, with the first one's name and a count."""
    feed, _ = make_feed(path, [], shapes)
    inputs = ", ".join(f"{printable(name)} as {'x'.join(map(str, x.shape)) or 'a scalar'}" for name, x in feed.items())
    merged: dict[object, Layer] = {}
    for found in find_convolutions(path, list(feed.values())):
        layer = dataclasses.replace(_layer(found), place=f"{path}: node {found.name!r}", notes=[f"with {inputs}"])
        first = merged.setdefault(layer.case, layer)
        first.count += first is not layer
    return iter(merged.values())


def _layer(found: Found) -> Layer:
    """A transposed convolution is the backward data of the one that it reverses."""
    geometry, groups = found.geometry, found.geometry["groups"]
    window = make_window(found.w, geometry["stride"], geometry["padding"], geometry["dilation"], groups)
    padding = geometry["padding"] or ((0, 0),) * len(window.kernel)
    if found.transposed:
        extra = geometry["output_padding"] or (0,) * len(window.kernel)
        padding = tuple((before, after - more) for (before, after), more in zip(padding, extra, strict=True))
        axes = zip(found.x[2:], window.kernel, window.stride, window.dilation, padding, strict=True)
        in_size = tuple((size - 1) * step + (taps - 1) * gap + 1 - sum(pair) for size, taps, step, gap, pair in axes)
    else:
        in_size = found.x[2:]
    problem = Problem(
        batch=found.x[0],
        groups=groups,
        in_channels=found.w[1] * groups,
        out_channels=found.w[0],
        in_size=in_size,
        out_size=found.x[2:] if found.transposed else window.output_sizes(in_size),
        kernel=window.kernel,
        stride=window.stride,
        dilation=window.dilation,
        padding=padding,
        name=found.name,
    )
    source, weights = found.dtypes
    result = "int32" if source in BYTES else source
    dtypes = (result, weights, source) if found.transposed else (source, weights, result)
    case = plain_case(problem, "backward_data" if found.transposed else "forward")
    bias = "float32" if found.has_bias else None
    return Layer(problem, dataclasses.replace(case, dtypes=dtypes, bias=bias))
