"""From a caller's arrays to a descriptor and back, worked out once for each combination of layouts."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

from pdkit._arrays.dtypes import INT32, STORED, name_of, promote, real_for
from pdkit._arrays.intake import Array, check_one_device
from pdkit._arrays.overlap import check_disjoint
from pdkit._framework.context import Values
from pdkit._framework.layouts import allocate, conformed, conforms, copy_as
from pdkit._native.buffers import empty, may_overlap, signature
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense, dense_desc
from pdkit.post_ops import Binary, Depthwise, PostOp, PRelu, Sum
from pdkit.primitives.convolution.axes import Axes
from pdkit.primitives.convolution.backward import ConvolutionBackwardData
from pdkit.primitives.convolution.data_directions import DataConvolution, default_result_type
from pdkit.primitives.convolution.forward import ConvolutionForward
from pdkit.primitives.convolution.geometry import check_broadcast, check_shape, make_window
from pdkit.primitives.convolution.padding_modes import Border
from pdkit.primitives.convolution.request import (
    QuantizationKey,
    Request,
    describe_quantization,
    described,
    quantization_key,
)


@functools.lru_cache(256)
def _attributes(
    post_ops: tuple[PostOp, ...], quantization: QuantizationKey, extras: tuple[tuple[str, Hashable], ...]
) -> Attributes:
    return Attributes(post_ops=post_ops, extras=dict(extras), **describe_quantization(quantization))


class Route:
    """The descriptor for some arrays, and the views and copies that they need. It keeps none of the arrays."""

    def __init__(
        self, request: Request, x: Array, operands: Sequence[Array], out: Array | None, reuses_weights: bool
    ) -> None:
        settings, weights = request.settings, request.weights
        name, groups = "x" if request.src_shape is None else "diff_dst", settings.window.groups
        device = x.device
        self._on_cpu = device == "cpu"
        if signature(x, weights, request.bias, out, *operands) is None:  # some are not NumPy's
            # An operand with no axes is a number, which goes wherever it is needed.
            placed = {f"operand {index}": operand for index, operand in enumerate(operands) if operand.ndim}
            check_one_device({name: x, **request.constants(), **placed, "out": out})
        self._axes = axes = Axes(name, x.shape, weights.shape, settings.channel_axis)
        channels = weights.shape[1] * groups if request.is_forward else weights.shape[0]
        axes.check_channels(name, x.shape, channels, weights.shape, groups)

        source_type, weights_type = promote(x.dtype, weights.dtype)
        source = axes.describe(x, source_type, device)
        problem = settings.problem()
        shape = self._sums_shape(request, source.shape, problem)
        self._border = None
        if settings.padding_mode != "zeros":
            self._border = Border(settings.padding_mode, source.shape, settings.window.padding_for(source.shape[2:]))
            source, problem["padding"] = dense(source, self._border.padded_shape), self._border.rest
        post_ops, shape = self._describe_chain(request, operands, shape, source)
        quantization = quantization_key(request.scales, request.zero_points)
        problem["attr"] = _attributes(tuple(post_ops), quantization, settings.extras)
        problem["weights"], problem["reuses_weights"] = dense_desc(weights.shape, weights_type, device), reuses_weights
        problem["bias"] = None if request.bias is None else dense_desc(request.bias.shape, request.bias.dtype, device)

        result = self._describe_result(request, source, shape, out)
        self.descriptor: DataConvolution
        if request.is_forward:
            self.descriptor = ConvolutionForward.create(src=source, dst=result, **problem)
        else:
            self.descriptor = ConvolutionBackwardData.create(diff_dst=source, diff_src=result, **problem)

        descriptor = self.descriptor
        self._only_arrays = descriptor.accumulator_dtype != INT32 and "depthwise" not in descriptor.attr._features
        self._names = descriptor._source_name, descriptor._result_name
        self._allocation = descriptor.result.shape, descriptor.result.dtype, descriptor.result.strides
        inward = axes.inward(x) if axes.moved else x
        self._copies_x = self._border is not None or not conforms(inward, descriptor.source)
        self._copies_out = out is not None and not conforms(axes.inward(out), descriptor.result)
        self._operand_descs = descriptor._operand_descs() if operands else []
        self._plain_operands = not operands or all(
            not axes.moved and operand.ndim == desc.ndim and conforms(operand, desc)
            for operand, desc in zip(operands, self._operand_descs, strict=True)
        )
        # Whether the caller's arrays are the descriptor's as they stand.
        self.is_direct = self._plain_operands and not (axes.moved or self._copies_x or self._copies_out)

    def _sums_shape(self, request: Request, source: Dims, problem: dict[str, Any]) -> Dims:
        window, weights = request.settings.window, request.weights.shape
        if request.is_forward:
            return (source[0], weights[0], *window.output_sizes(source[2:]))
        if request.src_shape is None:
            window, sizes = window.transposed(source[2:], request.output_padding)
            problem["padding"] = window.padding
            return (source[0], weights[1] * window.groups, *sizes)
        return self._axes.source_of_gradient("src_shape", request.src_shape, source, weights, window)

    def _describe_chain(
        self, request: Request, operands: Sequence[Array], shape: Dims, source: MemoryDesc
    ) -> tuple[list[PostOp], Dims]:
        """The post-ops as a descriptor takes them, and the shape of the final result."""
        chain, remaining = [], iter(operands)
        for position, entry in enumerate(request.post_ops):
            desc = None
            if isinstance(entry, Binary | PRelu):
                operand = next(remaining)
                check_broadcast(operand.shape, self._axes.outward_shape(shape), f"post_ops[{position}]")
                dtype = operand.dtype if name_of(operand.dtype) in STORED else real_for(source.dtype)
                desc = self._axes.describe(operand, dtype, source.device)
            elif isinstance(entry, Depthwise):
                if not request.is_forward:
                    raise InvalidArgument("a Depthwise entry can only follow a forward convolution")
                if entry.weights.ndim != len(shape) or entry.weights.shape[1] != 1 or entry.weights.shape[0] % shape[1]:
                    raise InvalidArgument(
                        f"Depthwise's weights must be (channels, 1, *kernel) with {len(shape)} axes, "
                        f"for {shape[1]} channels, not {entry.weights.shape}"
                    )
                window = make_window(entry.weights.shape, entry.stride, entry.padding, 1, shape[1])
                shape = (shape[0], entry.weights.shape[0], *window.output_sizes(shape[2:]))
            chain.append(described(entry, desc))
        return chain, shape

    def _describe_result(self, request: Request, source: MemoryDesc, shape: Dims, out: Array | None) -> Any:
        dtype = request.settings.dtype
        if out is not None:
            check_shape("out", out.shape, self._axes.outward_shape(shape))
            if dtype is not None and name_of(dtype) != name_of(out.dtype):
                raise InvalidArgument(f"out is {out.dtype}, and dtype asks for {dtype}")
            return self._axes.describe(out, out.dtype, source.device)
        if request.post_ops and any(isinstance(entry, Sum) for entry in request.post_ops):
            raise InvalidArgument("the Sum post-op reads out, which is missing")
        if dtype is None and request.depthwise is not None:
            return None  # the second convolution decides
        return dense(source, shape, default_result_type(source.dtype, request.scales) if dtype is None else dtype)

    def bind(self, request: Request) -> Values:
        """The request's own arrays, checked and in the types that the descriptor wants."""
        descriptor = self.descriptor
        arrays, bias = {"weights": conformed(request.weights, descriptor.weights)}, request.bias
        if descriptor.bias is not None and bias is not None:
            arrays["bias"] = (
                bias if conforms(bias, descriptor.bias) else descriptor._input("bias", bias, descriptor.bias)
            )
        if self._only_arrays:
            return Values(arrays, {}, {})
        depthwise = request.depthwise if request.post_ops else None
        return descriptor._bind(arrays, request.scales, request.zero_points, depthwise)

    def run(self, values: Values, packed: Any, x: Array, operands: tuple[Array, ...], out: Array | None) -> Array:
        axes, descriptor = self._axes, self.descriptor
        if out is None:
            result = empty(*self._allocation) if self._on_cpu else allocate(descriptor.result)
        else:
            if not self._on_cpu or may_overlap(out, (x, *operands)):
                check_disjoint(out, "out", {"the input": x} | {f"operand {i}": a for i, a in enumerate(operands)})
            result = target = axes.inward(out) if axes.moved else out
            if self._copies_out:
                result = descriptor._writable(target, descriptor.result)
        if axes.moved:
            x = axes.inward(x)
        if self._copies_x:
            x = copy_as(x, descriptor.source) if self._border is None else self._border.pad(x, descriptor.source)
        if not self._plain_operands:
            operands = tuple(map(conformed, map(axes.inward, operands), self._operand_descs))

        source_name, result_name = self._names
        descriptor._run(values, packed, {source_name: x, result_name: result}, operands)
        if out is None:
            return axes.outward(result) if axes.moved else result
        if self._copies_out:
            target[...] = result
        return out
