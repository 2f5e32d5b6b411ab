"""A layer's work on a whole array, restated as the same layer with other padding on each block."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pdkit.errors import InvalidArgument
from pdkit.interop.dask.halos import Span, Step
from pdkit.memory import Dims
from pdkit.primitives.convolution.axes import Axes
from pdkit.primitives.convolution.geometry import Pairs, check_broadcast, make_window
from pdkit.primitives.convolution.layers import Conv, ConvTranspose

_OPERAND_FIELDS = {"Binary": "operand", "PRelu": "weights"}


class Stage(NamedTuple):
    """The convolution, or a fused depthwise one after it. ``shape`` is its result's, as (N, C, *spatial)."""

    steps: list[Step]
    shape: Dims


class Plan:
    """``state`` is the layer's, with every operand taken out into ``operands``, each beside its stage's number."""

    def __init__(self, layer: Conv | ConvTranspose, shape: Dims, passed: Sequence[Any]) -> None:
        self.state = state = layer.__getstate__()
        weights, groups = state["w"].shape, state["groups"]
        inputs, outputs = weights[1] * groups, weights[0]
        if "output_padding" in state:
            inputs, outputs = outputs, inputs
        self.axes = Axes("x", shape, weights, state["channel_axis"])
        self.axes.check_channels("x", shape, inputs, weights, groups)
        self.source = self.axes.inward_shape(shape)
        if 0 in self.source[2:]:
            raise InvalidArgument(f"x {shape} has an empty spatial axis")
        self.stages = [_stage(self.source, weights, outputs, state)]

        slots = [fields[_OPERAND_FIELDS[kind]] for kind, fields in state["post_ops"] if kind in _OPERAND_FIELDS]
        if (wanted := sum(slot is None for slot in slots)) != len(passed):
            raise InvalidArgument(f"the post-ops take {wanted} operands with the call, not {len(passed)}")
        self.operands: list[tuple[Any, int]] = []
        self._follow_chain(iter(passed))

    def _follow_chain(self, passed: Iterator[Any]) -> None:
        for position, (kind, fields) in enumerate(self.state["post_ops"]):
            shape = self.stages[-1].shape
            if kind == "Sum":
                raise InvalidArgument("the Sum post-op reads out, and a Dask result has none; use Binary('add')")
            if kind == "Depthwise":
                weights = fields["weights"].shape
                if len(weights) != len(shape):
                    raise InvalidArgument(f"Depthwise's weights {weights} must have {len(shape)} axes")
                self.stages.append(_stage(shape, weights, weights[0], {**fields, "groups": shape[1]}))
            elif field := _OPERAND_FIELDS.get(kind):
                operand, fields[field] = next(passed) if fields[field] is None else fields[field], None
                check_broadcast(operand.shape, self.axes.outward_shape(shape), f"post_ops[{position}]")
                self.operands.append((operand, len(self.stages) - 1))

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


def _stage(source: Dims, weights: Dims, channels: int, settings: dict[str, Any]) -> Stage:
    sizes, transposed = source[2:], "output_padding" in settings
    geometry = settings["stride"], settings["padding"], settings.get("dilation", 1), settings["groups"]
    window = make_window(weights, *geometry)
    if transposed:
        window, outputs = window.transposed(sizes, settings["output_padding"])
    else:
        outputs = window.output_sizes(sizes)
    rows = zip(sizes, outputs, window.reach, window.stride, window.padding_for(sizes), strict=True)
    mode = settings.get("padding_mode", "zeros")
    steps = [Step(size, count, reach, stride, pair[0], transposed, mode) for size, count, reach, stride, pair in rows]
    return Stage(steps, (source[0], channels, *outputs))


def block_layer(state: dict[str, Any], paddings: tuple[Pairs, ...]) -> Conv | ConvTranspose:
    """The layer of a plan's ``state``, with one block's padding for each stage."""
    remaining = iter(paddings)
    state = {**state, "padding": next(remaining), "padding_mode": "zeros"}
    state["post_ops"] = [
        (kind, {**fields, "padding": next(remaining)} if kind == "Depthwise" else fields)
        for kind, fields in state["post_ops"]
    ]
    layer: Conv | ConvTranspose = Conv.__new__(Conv)
    if "output_padding" in state:
        layer, state["output_padding"] = ConvTranspose.__new__(ConvTranspose), 0
    layer.__setstate__(state)
    return layer
