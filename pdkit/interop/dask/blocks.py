"""A layer's work on a whole array, restated as the same layer with other padding on each block."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pdkit._framework.epilogue import check_broadcast
from pdkit._framework.layer import arguments_of, public_class
from pdkit.errors import InvalidArgument
from pdkit.interop.dask.halos import Span, Step
from pdkit.memory import Dims
from pdkit.post_ops import Binary, PostOp, PRelu, Sum, operands_of, with_operand
from pdkit.primitives.convolution.axes import axes_of, check_channels
from pdkit.primitives.convolution.depthwise_entry import Depthwise
from pdkit.primitives.convolution.geometry import Pairs, Window, make_window
from pdkit.primitives.convolution.layers import Conv, ConvTranspose
from pdkit.primitives.convolution.pre_ops import check_operand


class Stage(NamedTuple):
    """The convolution, or a fused depthwise one after it. ``shape`` is its result's, as (N, C, *spatial)."""

    steps: list[Step]
    shape: Dims


class Blocks:
    """``layer`` is the caller's with every operand taken out: ``operands`` has each, beside its region in ``block``."""

    def __init__(self, layer: Conv | ConvTranspose, shape: Dims, passed: Sequence[Any]) -> None:
        kind, arguments = public_class(layer), arguments_of(layer)
        own = operands_of(arguments["pre_ops"] + arguments["post_ops"])
        if (wanted := sum(operand is None for operand in own)) != len(passed):
            chains = "pre-ops and post-ops" if arguments["pre_ops"] else "post-ops"
            raise InvalidArgument(f"the {chains} take {wanted} operands with the call, not {len(passed)}")
        for name in ("pre_ops", "post_ops"):
            arguments[name] = [_without_operand(entry) for entry in arguments[name]]
        self.layer = layer = kind(**arguments)

        weights, groups = layer.weights.shape, layer.groups
        inputs, outputs = weights[1] * groups, weights[0]
        if kind is ConvTranspose:
            inputs, outputs = outputs, inputs
        self.axes = axes_of("x", shape, weights, layer.channel_axis)
        check_channels(self.axes, "x", shape, inputs, weights, groups)
        self.source = self.axes.inward_shape(shape)
        if 0 in self.source[2:]:
            raise InvalidArgument(f"x {shape} has an empty spatial axis")
        window = make_window(weights, layer.stride, layer.padding, layer.dilation, groups)
        extents = layer.output_padding if kind is ConvTranspose else None
        self.stages = [_stage(self.source, outputs, window, layer.padding_mode, extents)]

        remaining = iter(passed)
        operands = (next(remaining) if operand is None else operand for operand in own)
        self.operands: list[tuple[Any, int]] = []
        self._follow_chain("pre_ops", operands)
        self._follow_chain("post_ops", operands)

    def _follow_chain(self, name: str, operands: Iterator[Any]) -> None:
        for position, entry in enumerate(getattr(self.layer, name)):
            region, shape = (0, self.source) if name == "pre_ops" else (len(self.stages), self.stages[-1].shape)
            if isinstance(entry, Sum):
                raise InvalidArgument("the Sum post-op reads out, and a Dask result has none; use Binary('add')")
            if isinstance(entry, Depthwise):
                weights = entry.weights.shape
                if len(weights) != len(shape):
                    raise InvalidArgument(f"Depthwise's weights {weights} must have {len(shape)} axes")
                window = make_window(weights, entry.stride, entry.padding, 1, shape[1])
                self.stages.append(_stage(shape, weights[0], window, "zeros", None))
            elif isinstance(entry, Binary | PRelu):
                operand = next(operands)
                whole = self.axes.outward_shape(shape)
                check_broadcast(operand.shape, whole, f"{name}[{position}]")
                if name == "pre_ops":  # a block may be too small to show this
                    check_operand(self.axes.inward_shape((1,) * (len(whole) - operand.ndim) + operand.shape), position)
                self.operands.append((operand, region))

    def boundaries(self, axis: int, edges: Sequence[int]) -> list[int]:
        """The cuts of the result along a spatial axis, given those of the input."""
        for stage in self.stages:
            edges = [stage.steps[axis].boundary(edge) for edge in edges]
        return sorted(set(edges))

    def block(self, batch: Span, spans: Sequence[Span]) -> tuple[list[tuple[Span, ...]], tuple[Pairs, ...]]:
        """For a block of the result: its region of the input and of each stage's result, and each stage's padding."""
        regions: list[tuple[Span, ...]] = []
        paddings: list[Pairs] = []
        for stage in reversed(self.stages):
            regions.insert(0, (batch, (0, stage.shape[1]), *spans))
            spans, padding = zip(*map(Step.needs, stage.steps, spans), strict=True)
            paddings.insert(0, padding)
        return [(batch, (0, self.source[1]), *spans), *regions], tuple(paddings)


def _without_operand(entry: PostOp) -> PostOp:
    return with_operand(entry, None) if isinstance(entry, Binary | PRelu) else entry


def _stage(source: Dims, channels: int, window: Window, mode: str, output_padding: Dims | None) -> Stage:
    """``output_padding`` is None unless the convolution is transposed."""
    sizes, transposed = source[2:], output_padding is not None
    if transposed:
        window, outputs = window.transposed(sizes, output_padding)
    else:
        outputs = window.output_sizes(sizes)
    axes = zip(sizes, outputs, window.reach, window.stride, window.padding_for(sizes), strict=True)
    steps = [Step(size, count, reach, stride, pair[0], transposed, mode) for size, count, reach, stride, pair in axes]
    return Stage(steps, (source[0], channels, *outputs))


def block_layer(layer: Conv | ConvTranspose, paddings: tuple[Pairs, ...]) -> Conv | ConvTranspose:
    """The layer of some ``Blocks``, with one block's padding for each stage."""
    remaining = iter(paddings)
    changes: dict[str, Any] = {"padding": next(remaining), "padding_mode": "zeros"}
    changes["post_ops"] = [
        dataclasses.replace(entry, padding=next(remaining)) if isinstance(entry, Depthwise) else entry
        for entry in layer.post_ops
    ]
    if isinstance(layer, ConvTranspose):
        changes["output_padding"] = 0
    return type(layer)(**arguments_of(layer) | changes)
