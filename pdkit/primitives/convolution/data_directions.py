"""What forward and backward data share: types, quantisation and the epilogue."""

import math
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np

from pdkit._arrays.devices import to_host
from pdkit._arrays.dtypes import BYTES, FLOAT32, FLOATS, INT32, STORED, DType, is_integer, name_of, real_for
from pdkit._arrays.intake import Array, as_array, as_data, check_one_device
from pdkit._arrays.parameters import checked_zero_points
from pdkit._framework.context import Context, Values
from pdkit._framework.descriptor import checked_desc
from pdkit._framework.layouts import conformed
from pdkit._native.epilogue import Epilogue
from pdkit._runtime.lazy import Lazy
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense
from pdkit.post_ops import Binary, Depthwise, PostOp, PRelu, Sum, operand_desc
from pdkit.primitives.convolution import sum_range
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.geometry import check_broadcast

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class DataConvolution(Convolution):
    """A direction that turns data (``source``) and weights into data (``result``), and so has an epilogue.

    Scales and zero points follow the data: "src" belongs to the source and "dst" to the result.
    """

    weights: MemoryDesc
    bias: MemoryDesc | None
    source: MemoryDesc
    result: MemoryDesc
    # The sums that ``ctx.finish`` takes. They differ from the result's shape only before a Depthwise entry.
    sums: MemoryDesc
    # Whether the caller keeps packed weights for many calls, so that packing may take its time.
    reuses_weights: bool
    _source_name: ClassVar[str]
    _result_name: ClassVar[str]

    def zero_points_ok(self) -> bool:
        """Whether the zero points are those that every back end should take: one for the weights, forward only."""
        weights = self.attr.zero_points.get("weights")
        return weights is None or (self.direction == "forward" and not weights.per_channel)

    def _record_types(self, source: MemoryDesc, weights: MemoryDesc, attr: Attributes) -> None:
        names = name_of(source.dtype), name_of(weights.dtype)
        integer = names[0] in BYTES and names[1] in BYTES
        if not integer and not (names[0] == names[1] and names[0] in FLOATS):
            raise InvalidArgument(
                f"{self._source_name} ({names[0]}) and weights ({names[1]}) must both be 8-bit integers, "
                f"or have the same floating-point type"
            )
        if not integer and (attr.scales or attr.zero_points):
            kind = "zero_points" if attr.zero_points else "scales"
            raise InvalidArgument(f"{kind} are for 8-bit data and weights, and this convolution is {names[0]}")
        for key, scale in attr.scales.items():
            if scale.groups or (key == "src" and scale.per_channel):
                allowed = "one number" if key == "src" else "one number or one per channel"
                raise InvalidArgument(f"scales[{key!r}] of a convolution must be {allowed}")
        vars(self)["accumulator_dtype"] = INT32 if integer else real_for(source.dtype)

    def _checked_bias(self, bias: MemoryDesc | None, channels: int) -> MemoryDesc | None:
        """The bias in the type in which it is added: int32 to an integer sum, or else the epilogue's type."""
        if bias is None:
            return None
        if checked_desc(bias, "bias").shape != (channels,):
            raise InvalidArgument(f"bias has shape {bias.shape}, and the result has {channels} channels")
        exact = self.accumulator_dtype == INT32 and is_integer(bias.dtype)
        return dense(bias, dtype=INT32 if exact else real_for(self.accumulator_dtype))

    def _record_flow(self, sums_shape: Dims, post_ops: tuple[PostOp, ...], reuses_weights: bool) -> None:
        """Check the result's type, and the post-ops that follow the sums directly."""
        source, result = self.inputs[self._source_name], self.outputs[self._result_name]
        stored = STORED if self.accumulator_dtype == INT32 or post_ops != self.attr.post_ops else STORED[:-1]
        if name_of(result.dtype) not in stored:
            raise InvalidArgument(f"the result cannot be {result.dtype}; choose from {', '.join(stored)}")
        sums = dense(result, sums_shape, self.accumulator_dtype)
        for position, entry in enumerate(post_ops):
            if isinstance(entry, Depthwise):
                raise InvalidArgument("a Depthwise entry can only follow a forward convolution")
            if isinstance(entry, Sum) and entry.zero_point:
                if not is_integer(result.dtype):
                    raise InvalidArgument(f"Sum has zero_point={entry.zero_point}, and the result is {result.dtype}")
                checked_zero_points(entry.zero_point, f"the zero_point of post_ops[{position}]", 1, result.dtype)
            if isinstance(entry, Binary | PRelu):
                operand = operand_desc(entry, sums)
                check_broadcast(operand.shape, sums_shape, f"post_ops[{position}]")
                check_one_device({self._source_name: source, f"the operand of post_ops[{position}]": operand})
                if name_of(operand.dtype) not in STORED:
                    raise InvalidArgument(f"post_ops[{position}] cannot read {operand.dtype}; convert it to a float")
                if isinstance(entry, Binary) and entry.zero_point:
                    checked_zero_points(entry.zero_point, f"the zero_point of post_ops[{position}]", 1, operand.dtype)
        vars(self).update(source=source, result=result, sums=sums, reuses_weights=bool(reuses_weights))

    def _input(self, name: str, value: Any, desc: MemoryDesc) -> Array:
        if name == "bias" and value is not None:
            value = as_data(value, name)
            if value.dtype != desc.dtype and (is_integer(value.dtype) or desc.dtype != INT32):
                if desc.dtype == INT32:
                    _check_fits_int32(to_host(value))
                if is_integer(value.dtype) and desc.dtype != self.accumulator_dtype:
                    raise InvalidArgument("bias is an integer, and the descriptor is for a float bias in real units")
                value = value.astype(desc.dtype)
        return super()._input(name, value, desc)

    def _quantized(self, argument: str) -> tuple[int | None, DType]:
        if argument == "weights":
            return self.sums.shape[1], self.weights.dtype
        desc = self.source if argument == "src" else self.result
        return desc.shape[1], desc.dtype if is_integer(desc.dtype) else INT32

    def _bind(self, arrays: Mapping[str, Array], scales: Any, zero_points: Any, depthwise: Any) -> Values:
        values = super()._bind(arrays, scales, zero_points, depthwise)
        if values.scales:
            _check_derived_scales(values.scales)
        if self.accumulator_dtype == INT32 and "weights" in arrays and self._could_overflow(arrays, values.zero_points):
            grouped = sum_range.by_result_channel(to_host(arrays["weights"]), self.groups, self.direction != "forward")
            magnitudes = sum_range.magnitudes(sum_range.centered(grouped, values.zero_points.get("weights")))
            self._check_overflow(magnitudes, arrays, values.zero_points)
        return values

    def _checked_weights_zero_points(self, zero_points: Any) -> Array | None:
        """The argument of ``pack``, which a caller may have passed by hand."""
        if (zero_points is None) == ("weights" in self.attr.zero_points):
            raise InvalidArgument("pack takes zero points if, and only if, the attributes have some for the weights")
        return (
            None
            if zero_points is None
            else checked_zero_points(zero_points, "zero_points", *self._quantized("weights"))
        )

    def _sum_offsets(self, arrays: Mapping[str, Array], zero_points: Mapping[str, Array]) -> Array:
        """The size of what is added to each channel's integer sum before it becomes a float, if it ever does."""
        bias, offsets = arrays.get("bias"), np.zeros(1, np.int64)
        if bias is not None and bias.dtype == INT32:
            offsets = np.abs(to_host(bias).astype(np.int64))
        if self._is_exact and "dst" in zero_points:
            offsets = offsets + np.abs(zero_points["dst"].astype(np.int64))
        return offsets

    def _could_overflow(self, arrays: Mapping[str, Array], zero_points: Mapping[str, Array]) -> bool:
        """Whether there are enough products for ``_check_overflow`` to be needed."""
        products = math.prod(self.weights.shape) // self.sums.shape[1]
        return bool(
            products * sum_range.LARGEST_PRODUCT + self._sum_offsets(arrays, zero_points).max() >= sum_range.LIMIT
        )

    def _check_overflow(self, magnitudes: Array, arrays: Mapping[str, Array], zero_points: Mapping[str, Array]) -> None:
        """Refuse a call whose sums could leave int32, given each channel's sum of |weights - zero point|."""
        reach = sum_range.source_reach(self.source.dtype, zero_points.get("src"))
        sum_range.check(magnitudes, reach, self._sum_offsets(arrays, zero_points))

    @property
    def _is_exact(self) -> bool:
        """Whether the result is the integer sum itself, which never passes through a float."""
        plain = not (self.attr.scales or self.attr.post_ops) and (self.bias is None or self.bias.dtype == INT32)
        return plain and self.result.dtype == INT32

    @Lazy
    def _epilogue(self) -> Epilogue:
        """The native plan for everything that follows the sums."""
        return Epilogue(self.sums, self.result, self.bias, self.attr, self._is_exact, self.scratchpad)

    def _configure(self) -> None:
        super()._configure()
        if self.attr.scales and "depthwise" not in self.attr._features:
            _ = self._epilogue  # it books room for the products of scales

    def _checked_sums(self, sums: Array) -> Array:
        sums = as_array(sums, "sums")
        if sums.shape != self.sums.shape:
            raise InvalidArgument(f"ctx.finish takes sums of shape {self.sums.shape}, not {sums.shape}")
        if self.accumulator_dtype == INT32 and not is_integer(sums.dtype):
            raise InvalidArgument(f"ctx.finish takes integer sums for 8-bit inputs, not {sums.dtype}")
        return sums

    def _finish(self, ctx: Context, sums: Array, bias_added: bool) -> None:
        sums, result = self._checked_sums(sums), ctx[self._result_name]
        layout = dense(MemoryDesc.of(sums), dtype=self.accumulator_dtype)
        sums = conformed(sums, layout)
        if np.may_share_memory(sums, result):
            sums = sums.copy("K")
        self._epilogue.apply(sums, layout, result, ctx, bias_added)


def _check_fits_int32(bias: Array) -> None:
    if max(int(bias.max(initial=0)), -int(bias.min(initial=0))) >= 2**31:
        raise InvalidArgument(f"the integer bias spans {bias.min()} to {bias.max()}, beyond int32")


def _check_derived_scales(scales: Mapping[str, Array]) -> None:
    """The epilogue multiplies by these in float32, where an infinity would turn every zero into NaN."""
    if "dst" in scales and 1 / float(scales["dst"].min(initial=1)) > _LARGEST_FLOAT32:
        raise InvalidArgument(f"scales['dst'] has {scales['dst'].min()}, whose reciprocal is infinite in float32")
    if "src" in scales and "weights" in scales:
        product = float(scales["src"][0]) * float(scales["weights"].max())
        if product > _LARGEST_FLOAT32:
            raise InvalidArgument(f"scales['src'] times scales['weights'] reaches {product:g}, infinite in float32")


def default_result_type(source: DType, scales: Collection[str]) -> DType:
    """The result's type when the caller names none, given the keys of the scales."""
    if name_of(source) not in BYTES or "dst" in scales:
        return source
    return FLOAT32 if scales else INT32
