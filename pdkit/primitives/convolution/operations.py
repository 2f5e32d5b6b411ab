"""From the keywords and arrays of convolution's functions and layers to its descriptors."""

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from pdkit._arguments import is_one_of
from pdkit._arrays.dtypes import BYTES, FLOAT64, INT32, STORED, DType, is_integer, name_of, promote
from pdkit._arrays.intake import Array
from pdkit._arrays.parameters import checked_scales, checked_zero_points
from pdkit._framework.axes import Axes, check_channel_axis
from pdkit._framework.epilogue import Epilogue
from pdkit._framework.layouts import conformed
from pdkit._framework.operation import Arrays, Operation, Route
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, as_dims, dense, dense_desc
from pdkit.primitives import wide_integers
from pdkit.primitives.convolution import integer_bounds
from pdkit.primitives.convolution.axes import axes_of, check_channels, source_of_gradient
from pdkit.primitives.convolution.backward import ConvolutionBackwardData, ConvolutionBackwardWeights
from pdkit.primitives.convolution.base import ALGORITHMS, convolutions_of
from pdkit.primitives.convolution.data_directions import DATA_NAMES, default_result_type
from pdkit.primitives.convolution.forward import ConvolutionForward
from pdkit.primitives.convolution.geometry import Window, make_window, per_axis
from pdkit.primitives.convolution.padding_modes import Border, check_mode, with_staged_border
from pdkit.primitives.convolution.pre_ops import applied, create_with_or_without, pre_ops_epilogue


class Settings(NamedTuple):
    """The keywords that only convolution has. ``shape`` is that of the tensor whose gradient is asked for."""

    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: Any = 1
    padding_mode: Any = "zeros"
    channel_axis: Any = 1
    algorithm: Any = "auto"
    output_padding: Any = None
    shape: Any = None

    def checked(self, weights_shape: Dims) -> "Settings":
        """With the shorthand spelt out, for each spatial axis."""
        _, stride, dilation, padding, groups = self.window(weights_shape)
        check_mode(self.padding_mode)
        check_channel_axis(self.channel_axis)
        if not is_one_of(self.algorithm, ALGORITHMS):
            raise InvalidArgument(f"algorithm must be 'auto', 'direct', 'winograd' or 'fft', not {self.algorithm!r}")
        return self._replace(stride=stride, padding=padding, dilation=dilation, groups=groups)

    def transposed(self, weights_shape: Dims) -> "Settings":
        """The same for a transposed convolution."""
        checked = self.checked(weights_shape)
        if self.padding_mode != "zeros":
            raise InvalidArgument(f"a transposed convolution has no padding_mode={self.padding_mode!r}")
        extents = per_axis(self.output_padding, "output_padding", len(weights_shape) - 2, lowest=0)
        return checked._replace(output_padding=extents)

    def window(self, weights_shape: Dims) -> Window:
        return make_window(weights_shape, self.stride, self.padding, self.dilation, self.groups)


class _ConvolutionOperation(Operation):
    settings: Settings
    window: Window

    def geometry(self, padding: Any, first: DType, second: DType, common: DType) -> dict[str, Any]:
        """The arguments of ``create`` that come from the keywords, for two types that are multiplied in ``common``."""
        settings = self.settings
        # Integers that are summed as floats stay exact only in the direct algorithm.
        must_be_direct = settings.algorithm == "auto" and common == FLOAT64 and is_integer(first) and is_integer(second)
        return {
            "stride": settings.stride,
            "dilation": settings.dilation,
            "padding": padding,
            "groups": settings.groups,
            "algorithm": "direct" if must_be_direct else settings.algorithm,
            "implementation": self.options.implementation,
        }

    def border_of(self, source: MemoryDesc) -> Border | None:
        """What a padding mode adds to the source. Descriptors know only zeros."""
        mode = self.settings.padding_mode
        return None if mode == "zeros" else Border(mode, source.shape, self.window.padding_for(source.shape[2:]))


def _prepare_source(
    name: str,
    desc: MemoryDesc,
    border: Border | None,
    pre_ops: Epilogue | None,
    arrays: dict[str, Array],
    operands: tuple[Array, ...],
) -> tuple[Array, ...]:
    """Pad the source, and apply the pre-ops that the descriptor does not take."""
    if border is not None:
        arrays[name] = border.pad(arrays[name], desc)
    if pre_ops is None:
        return operands
    count = len(pre_ops.operands)
    arrays[name] = conformed(applied(pre_ops, arrays[name], operands[:count]), desc)
    return operands[count:]


class _DataOperation(_ConvolutionOperation):
    """Applies weights to data, in the direction of ``kind``."""

    kind: ClassVar[Any]
    parameter_names: ClassVar[Mapping[str, str]] = {"weights": "w", "bias": "bias"}

    def checked_settings(self, settings: Settings) -> Hashable:
        self.window = settings.window(self.parameters["weights"].shape)
        return settings.checked(self.parameters["weights"].shape)

    def channels(self) -> tuple[int, int]:
        """Those of the source and of the sums."""
        shape = self.parameters["weights"].shape
        forward = shape[1] * self.window.groups, shape[0]
        return forward if self.kind is ConvolutionForward else forward[::-1]

    def padding_and_sums(self, source: Dims, axes: Axes) -> tuple[Any, Dims]:
        """The descriptor's padding, and the shape of its sums."""
        raise NotImplementedError

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x,), (out,), options = inputs, outs, self.options
        weights, bias = self.parameters["weights"], self.parameters["bias"]
        source_name, result_name = DATA_NAMES[self.kind.direction]
        label, device = self.input_names[source_name], x.device
        axes = axes_of(label, x.shape, weights.shape, self.settings.channel_axis)
        check_channels(axes, label, x.shape, self.channels()[0], weights.shape, self.window.groups)

        source_type, weights_type = promote(x.dtype, weights.dtype)
        source = axes.describe(x, source_type, device)
        padding, shape = self.padding_and_sums(source.shape, axes)
        remaining = iter(operands)
        pre_ops, _ = self.describe_chain("pre_ops", remaining, source.shape, source, axes)
        post_ops, shape = self.describe_chain("post_ops", remaining, shape, source, axes)
        if pre_ops:
            pre_ops_epilogue(source, pre_ops)  # a message should give the caller's shape, not the padded one
        unpadded = source
        if border := self.border_of(source):
            source, padding = dense(source, border.padded_shape), border.rest

        problem = self.geometry(padding, x.dtype, weights.dtype, source_type)
        attr = options.attributes(pre_ops, post_ops)
        problem["attr"], problem["reuses_weights"], problem[source_name] = attr, reuses_weights, source
        problem["weights"] = dense_desc(weights.shape, weights_type, device)
        problem["bias"] = None if bias is None else dense_desc(bias.shape, bias.dtype, device)
        if out is not None or options.dtype is not None or "depthwise" not in attr.features:  # or that entry decides
            default_type = default_result_type(source_type, options.scales)
            problem[result_name] = self.describe_result(out, source, shape, default_type, axes)

        descriptor = create_with_or_without(self.kind, problem) if pre_ops else self.kind.create(**problem)
        first = pre_ops_epilogue(source, pre_ops) if pre_ops and not descriptor.attr.pre_ops else None
        if border is not None and first is None and (twin := with_staged_border(descriptor, unpadded, border)):
            descriptor, border = twin, None
        route = Route(descriptor, axes)
        if border is not None or first is not None:
            prepare = functools.partial(_prepare_source, source_name, source, border, first)
            route = Route(descriptor, axes, prepare, attr)
        return self._watching_integers(route, source_name, x)

    def _watching_integers(self, route: Route, name: str, x: Array) -> Route:
        weights, bias = self.parameters["weights"], self.parameters["bias"]
        has_integer_bias = bias is not None and is_integer(bias.dtype)
        if not wide_integers.could_round(x.dtype, weights.dtype, math.prod(weights.shape), has_integer_bias):
            return route
        is_forward = self.kind is ConvolutionForward
        check = functools.partial(integer_bounds.check_filters, name, self.window.groups, is_forward, has_integer_bias)
        return wide_integers.with_check(route, name, check)

    def packing_key(self, descriptor: Any) -> Hashable:
        return super().packing_key(descriptor), convolutions_of(descriptor)[-1].weights.dtype

    def check_parameters(self) -> None:
        """Refuse early what no input could make right."""
        weights, bias, options = self.parameters["weights"], self.parameters["bias"], self.options
        inputs, outputs = self.channels()
        if bias is not None and bias.shape != (outputs,):
            raise InvalidArgument(f"bias has shape {bias.shape}, and the result has {outputs} channels")
        if options.dtype is not None and name_of(options.dtype) not in STORED:
            raise InvalidArgument(f"the result cannot be {options.dtype}; choose from {', '.join(STORED)}")
        if (options.scales or options.zero_points) and name_of(weights.dtype) not in BYTES:
            kind = "zero_points" if options.zero_points else "scales"
            raise InvalidArgument(f"{kind} are for 8-bit data and weights, and w is {weights.dtype}")
        counts = {"src": inputs, "weights": outputs, "dst": None if options.stage else outputs}
        for key, values in options.scales.items():
            checked_scales(values, f"scales[{key!r}]", 1 if key == "src" else counts[key])
        for key, values in options.zero_points.items():
            dtype = weights.dtype if key == "weights" else INT32
            checked_zero_points(values, f"zero_points[{key!r}]", counts[key], dtype)


class ForwardOperation(_DataOperation):
    kind = ConvolutionForward
    takes_stage = True

    def padding_and_sums(self, source: Dims, axes: Axes) -> tuple[Any, Dims]:
        return self.window.padding, (source[0], self.channels()[1], *self.window.output_sizes(source[2:]))


class TransposedOperation(_DataOperation):
    kind = ConvolutionBackwardData
    input_names: ClassVar[Mapping[str, str]] = {"diff_dst": "x"}

    def checked_settings(self, settings: Settings) -> Hashable:
        self.window = settings.window(self.parameters["weights"].shape)
        return settings.transposed(self.parameters["weights"].shape)

    def padding_and_sums(self, source: Dims, axes: Axes) -> tuple[Any, Dims]:
        window, sizes = self.window.transposed(source[2:], self.settings.output_padding)
        return window.padding, (source[0], self.channels()[1], *sizes)


class DataGradientOperation(_DataOperation):
    """With zero padding only."""

    kind = ConvolutionBackwardData
    input_names: ClassVar[Mapping[str, str]] = {"diff_dst": "diff_dst"}

    def checked_settings(self, settings: Settings) -> Hashable:
        return super().checked_settings(settings._replace(shape=as_dims(settings.shape, "src_shape")))

    def padding_and_sums(self, source: Dims, axes: Axes) -> tuple[Any, Dims]:
        weights_shape, window = self.parameters["weights"].shape, self.window
        return window.padding, source_of_gradient(axes, "src_shape", self.settings.shape, source, weights_shape, window)


class WeightGradientOperation(_ConvolutionOperation):
    input_names: ClassVar[Mapping[str, str]] = {"src": "x", "diff_dst": "diff_dst"}
    output_labels = ("diff_weights", "diff_bias")
    outputs_follow_axes = False

    def checked_settings(self, settings: Settings) -> Hashable:
        shape = as_dims(settings.shape, "weights_shape")
        self.window = settings.window(shape)
        return settings.checked(shape)._replace(shape=shape)

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x, diff_dst), shape = inputs, self.settings.shape
        axes = axes_of("diff_dst", diff_dst.shape, shape, self.settings.channel_axis)
        source_of_gradient(axes, "x", x.shape, axes.inward_shape(diff_dst.shape), shape, self.window)
        common = promote(x.dtype, diff_dst.dtype)[0].newbyteorder("=")
        common = FLOAT64 if is_integer(common) else common
        src, padding = axes.describe(x, common, x.device), self.window.padding
        if border := self.border_of(src):
            src, padding = dense(src, border.padded_shape), border.rest
        dtype = common if self.options.dtype is None else self.options.dtype
        descriptor = ConvolutionBackwardWeights.create(
            src=src,
            diff_dst=axes.describe(diff_dst, common, x.device),
            diff_weights=MemoryDesc(shape, dtype, device=x.device),
            diff_bias=MemoryDesc(shape[:1], dtype, device=x.device),
            attr=self.options.attributes((), ()),
            **self.geometry(padding, x.dtype, diff_dst.dtype, common),
        )
        prepare = None if border is None else functools.partial(_prepare_source, "src", src, border, None)
        route = Route(descriptor, axes, prepare)
        if not wide_integers.could_round(x.dtype, diff_dst.dtype, math.prod(diff_dst.shape)):
            return route
        return wide_integers.with_check(route, "src", integer_bounds.check_gradients)
