"""What forward and backward data share: types, quantisation, pre-ops and the epilogue."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from pdkit._arguments import as_flag
from pdkit._arrays.devices import to_host
from pdkit._arrays.dtypes import BYTES, FLOAT32, FLOATS, INT32, STORED, DType, is_integer, name_of, real_for
from pdkit._arrays.intake import Array
from pdkit._framework import packed as packing
from pdkit._framework.constants import Constants, Values
from pdkit._framework.epilogue import Epilogue, converted_bias
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.pre_ops import pre_ops_epilogue
from pdkit.primitives.convolution.weights import by_result_channel, centered, magnitudes

# Each direction's names for what it reads and what it writes.
DATA_NAMES = {"forward": ("src", "dst"), "backward_data": ("diff_dst", "diff_src")}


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

    def zero_points_ok(self) -> bool:
        """Whether the zero points are those that every back end should take: one for the weights, forward only."""
        weights = self.attr.zero_points.get("weights")
        return weights is None or (self.direction == "forward" and not weights.per_channel)

    def _record_types(self, source: MemoryDesc, weights: MemoryDesc, attr: Attributes) -> None:
        source_type, weights_type = name_of(source.dtype), name_of(weights.dtype)
        integer = source_type in BYTES and weights_type in BYTES
        if not integer and not (source_type == weights_type and source_type in FLOATS):
            raise InvalidArgument(
                f"{DATA_NAMES[self.direction][0]} ({source_type}) and weights ({weights_type}) must both be "
                f"8-bit integers, or have the same floating-point type"
            )
        if not integer and (attr.scales or attr.zero_points):
            kind = "zero_points" if attr.zero_points else "scales"
            raise InvalidArgument(f"{kind} are for 8-bit data and weights, and this convolution is {source_type}")
        for key, scale in attr.scales.items():
            if scale.groups or (key == "src" and scale.per_channel):
                allowed = "one number" if key == "src" else "one number or one per channel"
                raise InvalidArgument(f"scales[{key!r}] of a convolution must be {allowed}")
        vars(self)["accumulator_dtype"] = INT32 if integer else real_for(source.dtype)

    def _record_flow(self, sums_shape: Dims, reuses_weights: bool) -> None:
        """Check the pre-ops, the result's type and the post-ops. Where there are stages, each has checked its own."""
        source_name, result_name = DATA_NAMES[self.direction]
        source, result = self.inputs[source_name], self.outputs[result_name]
        sums = dense(result, sums_shape, self.accumulator_dtype)
        fields = vars(self)
        fields.update(source=source, result=result, sums=sums, reuses_weights=as_flag(reuses_weights, "reuses_weights"))
        if self._described_stages:
            return
        stored = STORED if self.accumulator_dtype == INT32 else STORED[:-1]
        if name_of(result.dtype) not in stored:
            raise InvalidArgument(f"the result cannot be {result.dtype}; choose from {', '.join(stored)}")
        if self.attr.pre_ops:
            pre_ops_epilogue(source, self.attr.pre_ops)
        fields["_described_epilogue"] = Epilogue(sums, result, self.attr, self.bias, result_name)

    def _complete_attributes(self) -> None:
        self._record_flow(self.sums.shape, self.reuses_weights)

    def _converted_input(self, name: str | int, array: Array) -> Array:
        if name == "bias" and self.bias is not None:
            return converted_bias(array, self.bias.dtype, self.accumulator_dtype)
        return array

    def _quantized(self, argument: str) -> tuple[int | None, DType]:
        if argument == "weights":
            return self.sums.shape[1], self.weights.dtype
        desc = self.source if argument == "src" else self.result
        return desc.shape[1], desc.dtype if is_integer(desc.dtype) else INT32

    def _bind(self, arrays: Mapping[str, Array], values: Values, packed: Any) -> Constants:
        constants = super()._bind(arrays, values, packed)
        if self.accumulator_dtype == INT32 and not self._described_stages:
            self._check_overflow(constants)
        return constants

    def _check_overflow(self, constants: Constants) -> None:
        """Refuse a call whose sums could leave int32. A user's packed weights tell nothing, and go unchecked."""
        weights, zero_points, packed = constants.arrays.get("weights"), constants.zero_points, constants.packed
        offsets = packing.sum_offsets(self, constants.arrays.get("bias"), zero_points)
        if not packing.could_overflow(math.prod(self.weights.shape) // self.sums.shape[1], offsets):
            return
        sizes = packed.magnitudes if isinstance(packed, packing.PackedWeights) else None
        if sizes is None and weights is not None:
            grouped = by_result_channel(to_host(weights), self.groups, self.direction != "forward")
            sizes = magnitudes(centered(grouped, zero_points.get("weights")))
        # Weights that were packed for other channels are refused when they are run.
        if sizes is not None and len(sizes) == self.sums.shape[1]:
            packing.check_overflow(sizes, packing.source_reach(self.source.dtype, zero_points.get("src")), offsets)


def default_result_type(source: DType, scales: Collection[str]) -> DType:
    """The result's type when the caller names none, given the keys of the scales."""
    if name_of(source) not in BYTES or "dst" in scales:
        return source
    return FLOAT32 if scales else INT32
