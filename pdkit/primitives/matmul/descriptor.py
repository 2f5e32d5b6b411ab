"""The descriptor of a matrix product."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from pdkit._arguments import as_flag
from pdkit._arrays.devices import to_host
from pdkit._arrays.dtypes import BYTES, FLOATS, INT32, STORED, DType, is_integer, name_of, real_for
from pdkit._arrays.intake import Array, as_array, check_one_device
from pdkit._arrays.parameters import checked_scales
from pdkit._framework import packed as packing
from pdkit._framework import verbose
from pdkit._framework.constants import Constants, Values
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit._framework.epilogue import Epilogue, described_bias
from pdkit._framework.scratchpad import Scratchpad
from pdkit.attributes import Attributes, Scale, changed_attributes, checked_attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, checked_desc, dense_desc
from pdkit.primitives.convolution.data_directions import default_result_type
from pdkit.scales import book_precomputed_scales, precompute_scales


class MatMul(PrimitiveDescriptor):
    """dst = post-ops(src @ weights + bias). The bias and other per-channel values follow the columns.

    The two have one floating-point type, or the weights are 8-bit and the source is 8-bit or floating point.
    ``execute`` takes off the zero points and hands the sums to ``ctx.finish``, which does the rest.

    Scales with ``groups`` are the exception. Only a class whose ``supports`` names "grouped_scales" is offered them,
    and it multiplies the weights by them itself. A call passes them as (columns, depth / group), and ``ctx.scales`` has
    them group by group, as ``pdkit.scales.precompute_scales`` takes them.

    Parameters
    ----------
    src : MemoryDesc
        (..., rows, depth).
    weights : MemoryDesc
        (..., depth, columns). The leading axes of the two broadcast.
    bias : MemoryDesc, optional
        (columns,).
    dst : MemoryDesc, optional
        (..., rows, columns), to choose the result's type.
    reuses_weights : bool
        Whether the caller keeps packed weights for many calls, so that packing may take its time.
    attr : Attributes, optional

    Attributes
    ----------
    src, weights, bias, dst : MemoryDesc
        In C order. ``bias`` may be None.
    batch : tuple of int
        The leading axes of ``dst``.
    rows, depth, columns : int
    accumulator_dtype : dtype
        That of the sums: int32, float32 or float64.
    group : int or None
        With grouped scales, how much of the depth shares each.
    reuses_weights : bool

    Examples
    --------
    >>> class Plain(pdkit.MatMul):
    ...     supports = {"post_ops"}
    ...     def execute(self, ctx):
    ...         ctx.finish(ctx["src"] @ ctx["weights"])
    >>> pdkit.matmul(np.float32([[1, 2]]), np.float32([[3], [4]]), [0.5], implementation=Plain).tolist()
    [[11.5]]
    """

    src: MemoryDesc
    weights: MemoryDesc
    bias: MemoryDesc | None
    dst: MemoryDesc
    batch: Dims
    rows: int
    depth: int
    columns: int
    accumulator_dtype: DType
    group: int | None
    reuses_weights: bool

    def describe(
        self,
        *,
        src: MemoryDesc | None = None,
        weights: MemoryDesc | None = None,
        bias: MemoryDesc | None = None,
        dst: MemoryDesc | None = None,
        reuses_weights: bool = False,
        attr: Attributes | None = None,
        **unknown: Any,
    ) -> None:
        for name in unknown:
            raise InvalidArgument(f"{self.name} has no argument {name!r}; its tensors are src, weights, bias, dst")
        src, weights, attr = _in_c_order(src, "src"), _in_c_order(weights, "weights"), checked_attributes(attr)
        if attr.pre_ops:
            raise InvalidArgument("only a convolution takes pre_ops")
        shape = product_shape(src.shape, weights.shape, "src", "weights")
        accumulator = _accumulator_for(src.dtype, weights.dtype)
        group = _checked_group(attr, src, weights)
        bias = described_bias(bias, shape[-1], accumulator)
        if dst is None:
            dst = dense_desc(shape, default_result_type(src.dtype, attr.scales), src.device)
        dst = _in_c_order(dst, "dst")
        if dst.shape != shape:
            raise InvalidArgument(f"dst has shape {dst.shape}, and the product has {shape}")
        stored = STORED if accumulator == INT32 else STORED[:-1]
        if name_of(dst.dtype) not in stored:
            raise InvalidArgument(f"the result cannot be {dst.dtype}; choose from {', '.join(stored)}")
        inputs = {"src": src, "weights": weights} | ({} if bias is None else {"bias": bias})
        check_one_device(inputs | {"dst": dst})

        fields = vars(self)
        fields.update(src=src, weights=weights, bias=bias, dst=dst, inputs=inputs, outputs={"dst": dst}, attr=attr)
        fields.update(batch=shape[:-2], rows=shape[-2], depth=src.shape[-1], columns=shape[-1])
        fields.update(accumulator_dtype=accumulator, group=group)
        fields["reuses_weights"] = as_flag(reuses_weights, "reuses_weights")
        after_sums = attr if group is None else changed_attributes(attr, scales=None, zero_points=None)
        sums = dense_desc(shape, accumulator, dst.device)
        fields["_described_epilogue"] = Epilogue(sums, dst, after_sums, bias, channel_axis=-1)

    def _features(self) -> frozenset[str]:
        return self.attr.features if self.group is None else self.attr.features | {"grouped_scales"}

    def _typed_inputs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, "weights": self.weights}

    def _summary(self) -> list[str]:
        types = ":".join(name_of(desc.dtype) for desc in (self.src, self.weights, self.dst))
        shapes = ":".join("x".join(map(str, desc.shape)) for desc in (self.src, self.weights))
        return ["matmul", types, verbose.attributes_field(self.attr, self.bias), shapes]

    def _quantized(self, argument: str) -> tuple[int | None, DType]:
        if argument == "dst":
            return super()._quantized(argument)
        return (self.depth, self.src.dtype) if argument == "src" else (self.columns, self.weights.dtype)

    def _checked_scales(self, argument: str, value: Any, name: str) -> Array:
        if self.group is None:
            return super()._checked_scales(argument, value, name)
        table, shape = as_array(value, name), (self.columns, self.depth // self.group)
        if table.shape != shape:
            raise InvalidArgument(f"{name} has shape {table.shape}, and groups of {self.group} need {shape}")
        return _group_by_group(checked_scales(table.ravel(), name, table.size), *shape)

    def _bind(self, arrays: Mapping[str, Array], values: Values, packed: Any) -> Constants:
        constants = super()._bind(arrays, values, packed)
        if self.accumulator_dtype == INT32 and self.columns:
            self._check_overflow(constants)
        return constants

    def _check_overflow(self, constants: Constants) -> None:
        """Refuse a call whose sums could leave int32. A user's packed weights tell nothing, and go unchecked."""
        zero_points = constants.zero_points
        offsets = packing.sum_offsets(self, constants.arrays.get("bias"), zero_points)
        if not packing.could_overflow(self.depth, offsets):
            return
        sizes = constants.packed.magnitudes if isinstance(constants.packed, packing.PackedWeights) else None
        if sizes is None and "weights" in constants.arrays:
            sizes = column_magnitudes(to_host(constants.arrays["weights"]), zero_points.get("weights"))
        if sizes is not None and len(sizes) == self.columns:
            packing.check_overflow(sizes, packing.source_reach(self.src.dtype, zero_points.get("src")), offsets)


def product_shape(left: Dims, right: Dims, left_name: str, right_name: str) -> Dims:
    """The shape of the product of two stacks of matrices."""
    both = f"{left_name} {left} and {right_name} {right}"
    if len(left) < 2 or len(right) < 2:
        raise InvalidArgument(f"{both} must have at least 2 axes each")
    if left[-1] != right[-2]:
        raise InvalidArgument(f"{both} cannot be multiplied: {left[-1]} columns meet {right[-2]} rows")
    # np.broadcast_shapes stops at 32 axes, and arrays may have 64.
    pairs = list(itertools.zip_longest(left[-3::-1], right[-3::-1], fillvalue=1))[::-1]
    if any(1 not in pair and pair[0] != pair[1] for pair in pairs):
        raise InvalidArgument(f"{both} have leading axes that do not broadcast")
    return (*[second if first == 1 else first for first, second in pairs], left[-2], right[-1])


def column_magnitudes(weights: Array, zero_points: Array | None) -> Array:
    """Each column's sum of |weights - zero point|: the largest, if there are several matrices."""
    centered = np.subtract(weights, 0 if zero_points is None else zero_points, dtype=np.int16)
    sums = np.abs(centered, out=centered).sum(-2, np.int64)
    return np.asarray(sums.max(tuple(range(sums.ndim - 1)), initial=0))


def _group_by_group(scales: Array, columns: int, groups: int) -> Array:
    """The table that kernels read. It has a row for each group, since one for each input would dwarf the weights."""
    described, scratchpad = {"weights": Scale(per_channel=True)}, Scratchpad()
    book_precomputed_scales(scratchpad, described, scales.size, transpose=True)
    room = scratchpad.grant(np.empty(scratchpad.nbytes, np.uint8))
    table = precompute_scales(room, None, scales, columns, groups, True, True, described, transpose=True)[: scales.size]
    table.flags.writeable = False
    return table


def _in_c_order(desc: object, name: str) -> MemoryDesc:
    checked = checked_desc(desc, name)
    return dense_desc(checked.shape, checked.dtype, checked.device)


def _accumulator_for(src: DType, weights: DType) -> DType:
    if name_of(src) in BYTES and name_of(weights) in BYTES:
        return INT32
    if name_of(src) in FLOATS and name_of(weights) in (name_of(src), *BYTES):
        return real_for(src)
    raise InvalidArgument(
        f"src ({src}) and weights ({weights}) must have the same floating-point type, "
        f"or the weights must be 8-bit and src 8-bit or floating point"
    )


def _checked_group(attr: Attributes, src: MemoryDesc, weights: MemoryDesc) -> int | None:
    """Check the scales and zero points against the types, and return the size of the scales' groups."""
    for kind, keys in ("zero_points", attr.zero_points), ("scales", attr.scales):
        if keys and not is_integer(weights.dtype):
            raise InvalidArgument(f"{kind} are for 8-bit weights, and this product is {src.dtype}")
        if keys.keys() - {"weights"} and not is_integer(src.dtype):
            raise InvalidArgument(f"{kind} has the keys {sorted(keys)}, and {src.dtype} data takes only 'weights'")
    if "src" in attr.scales and attr.scales["src"].per_channel:
        raise InvalidArgument("scales['src'] of a matrix product must be one number")
    for key, scale in attr.scales.items():
        if not scale.groups:
            continue
        if is_integer(src.dtype):
            raise InvalidArgument(f"scales[{key!r}] has groups, which need floating-point data, not {src.dtype}")
        if not scale.per_channel or scale.groups[1:] not in ((), (1,)) or src.shape[-1] % scale.groups[0]:
            raise InvalidArgument(
                f"grouped scales must be per channel, with one group size that divides the depth of {src.shape[-1]}, "
                f"not {scale}"
            )
        return scale.groups[0]
    return None
