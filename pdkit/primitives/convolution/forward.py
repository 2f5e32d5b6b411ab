"""The forward descriptor, and how a Depthwise entry splits it in two."""

from collections.abc import Mapping
from typing import Any

from pdkit._arrays.dtypes import BYTES, FLOATS, as_dtype, promote
from pdkit._arrays.intake import Array, as_data
from pdkit._framework.context import Context, Values
from pdkit._framework.descriptor import PrimitiveDescriptor, checked_attributes, checked_desc
from pdkit._runtime.lazy import Lazy
from pdkit.attributes import Attributes, keyed_by_argument
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense
from pdkit.post_ops import Binary, Depthwise, PRelu, Sum, prepare_binary_args
from pdkit.primitives.convolution.data_directions import DataConvolution, default_result_type
from pdkit.primitives.convolution.geometry import check_shape, make_window


class ConvolutionForward(DataConvolution):
    """dst = post-ops(src correlated with weights, plus bias). Left out, dst follows src's memory order."""

    direction = "forward"
    _names = ("src", "weights", "bias", "dst")
    _source_name, _result_name = "src", "dst"

    src: MemoryDesc
    dst: MemoryDesc
    # With a Depthwise entry: the arguments of ``create`` for each of the two convolutions.
    stages: tuple[dict[str, Any], ...] = ()

    def describe(
        self,
        *,
        src: MemoryDesc | None = None,
        weights: MemoryDesc | None = None,
        bias: MemoryDesc | None = None,
        dst: MemoryDesc | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        algorithm: str = "auto",
        reuses_weights: bool = False,
        attr: Attributes | None = None,
        **unknown: Any,
    ) -> None:
        self._refuse_unknown(unknown)
        src, weights, attr = checked_desc(src, "src"), checked_desc(weights, "weights"), checked_attributes(attr)
        window = make_window(weights.shape, stride, padding, dilation, groups)
        sums_shape = self._record_geometry(window, src, weights, algorithm)
        self._record_types(src, weights, attr)
        bias, post_ops = self._checked_bias(bias, sums_shape[1]), attr.post_ops
        dst = None if dst is None else checked_desc(dst, "dst")

        if "depthwise" in attr._features:
            first = {"src": src, "weights": weights, "bias": bias, "algorithm": algorithm, "groups": groups}
            steps = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation}
            dst = self._record_stages({**first, **steps}, sums_shape, dst, attr, reuses_weights)
            post_ops = self.stages[0]["attr"].post_ops
        elif dst is None:
            dst = dense(src, sums_shape, default_result_type(src.dtype, attr.scales))
        else:
            check_shape("dst", dst.shape, sums_shape)
        self._record_tensors((src, weights, bias, dst), ("dst",), attr)
        self._record_flow(sums_shape, post_ops, reuses_weights)

    def stage_arguments(self, ctx: Context) -> tuple[dict[str, Any], ...]:
        """With a Depthwise entry: each convolution's arguments for this call, less its src and dst."""
        return tuple(
            {**values.arrays, "scales": values.scales, "zero_points": values.zero_points, "operands": operands}
            for values, operands in zip(ctx.stages, self._stage_operands(ctx.operands), strict=True)
        )

    def _stage_operands(self, operands: tuple[Array, ...]) -> tuple[list[Any], list[Any]]:
        positions = (at for at, entry in enumerate(self.attr.post_ops) if isinstance(entry, Binary | PRelu))
        by_position = dict(zip(positions, operands, strict=True))
        before, after = (stage["attr"].post_ops for stage in self.stages)
        return prepare_binary_args(before, by_position), prepare_binary_args(after, by_position, offset=len(before) + 1)

    def _record_stages(
        self, first: dict[str, Any], shape: Dims, dst: MemoryDesc | None, attr: Attributes, reuses_weights: bool
    ) -> MemoryDesc:
        """Describe the two convolutions, and return the final dst."""
        position, entry = next((i, op) for i, op in enumerate(attr.post_ops) if isinstance(op, Depthwise))
        before, after = attr.post_ops[:position], attr.post_ops[position + 1 :]
        if any(isinstance(op, Depthwise) for op in after):
            raise InvalidArgument("a chain takes one Depthwise entry, and this one has more")
        if any(isinstance(op, Sum) for op in before):
            raise InvalidArgument("Sum cannot come before Depthwise: the intermediate result holds nothing to add")
        scales = split_quantization(attr.scales, entry.scales, "scales")
        zero_points = split_quantization(attr.zero_points, entry.zero_points, "zero_points")
        src = first["src"]
        stored = default_result_type(src.dtype, scales[0]) if entry.src_dtype is None else as_dtype(entry.src_dtype)
        first["dst"] = dense(src, shape, stored)
        src_type, weights_type = promote(stored, entry.weights.dtype)
        second: dict[str, Any] = {
            "src": dense(src, shape, src_type),
            "dst": dst,
            "bias": entry.bias,
            "groups": shape[1],
        }
        second.update(weights=dense(entry.weights, dtype=weights_type), stride=entry.stride, padding=entry.padding)
        for index, (stage, post_ops) in enumerate(((first, before), (second, after))):
            stage["attr"] = Attributes(scales=scales[index], zero_points=zero_points[index], post_ops=post_ops)
            stage["reuses_weights"] = reuses_weights
        described = ConvolutionForward._described(**first), ConvolutionForward._described(**second)
        vars(self).update(stages=(first, second), _described_stages=described)
        return described[1].dst

    def _bind(self, arrays: Mapping[str, Array], scales: Any, zero_points: Any, depthwise: Any) -> Values:
        if not self.stages:
            return super()._bind(arrays, scales, zero_points, depthwise)
        if not isinstance(depthwise, Depthwise):
            raise InvalidArgument("pass the Depthwise entry's values as depthwise=pdkit.Depthwise(weights, bias, ...)")
        first, second = vars(self)["_described_stages"]
        if (depthwise.bias is None) != (second.bias is None):
            raise InvalidArgument("Depthwise's bias must be passed if, and only if, it was described")
        weights = as_data(depthwise.weights, "Depthwise's weights")
        own = {
            "weights": weights.astype(promote(second.src.dtype, weights.dtype)[1], copy=False),
            "bias": depthwise.bias,
        }
        own = {name: second._input(name, own[name], desc) for name, desc in second.inputs.items() if name != "src"}
        outer = PrimitiveDescriptor._bind(self, arrays, scales, zero_points, depthwise)
        scales = split_quantization(outer.scales, depthwise.scales, "scales")
        zero_points = split_quantization(outer.zero_points, depthwise.zero_points, "zero_points")
        constants = {name: array for name, array in arrays.items() if name != "src"}
        stages = (
            first._bind(constants, scales[0], zero_points[0], None),
            second._bind(own, scales[1], zero_points[1], None),
        )
        return outer._replace(stages=stages)

    def _pack(self, values: Values) -> Any:
        if not values.stages or type(self).pack is PrimitiveDescriptor.pack:
            return super()._pack(values)
        first, second = ((stage.arrays["weights"], stage.zero_points.get("weights")) for stage in values.stages)
        pack: Any = self.pack
        return pack(*first, *second)

    @Lazy
    def _after_sums(self) -> tuple["ConvolutionForward", "ConvolutionForward"]:
        return _FromSums(**{**self.stages[0], "algorithm": "auto"}), ConvolutionForward.create(**self.stages[1])

    def _finish(self, ctx: Context, sums: Array, bias_added: bool) -> None:
        if self.stages:
            run_stages(self, ctx, self._after_sums, ((sums, bias_added), None))
        else:
            super()._finish(ctx, sums, bias_added)


class _FromSums(ConvolutionForward):
    """A convolution whose sums are already known, and arrive in place of packed weights."""

    supports = frozenset({"scales", "zero_points", "post_ops"})
    dtypes = FLOATS + BYTES

    def execute(self, ctx: Context) -> None:
        sums, bias_added = ctx.packed
        ctx.finish(sums, bias_added=bias_added)


def run_stages(
    fused: ConvolutionForward, ctx: Context, stages: tuple[ConvolutionForward, ...], packed: tuple[Any, Any]
) -> None:
    """Run a problem with a Depthwise entry as two whole convolutions."""
    first, second = fused.stage_arguments(ctx)
    intermediate = stages[0](src=ctx["src"], packed=packed[0], **first).astype(stages[1].src.dtype, copy=False)
    stages[1](src=intermediate, dst=ctx["dst"], packed=packed[1], **second)


def split_quantization(outer: Mapping[str, Any], inner: Any, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each convolution's scales or zero points, from the outer ones and the Depthwise entry's."""
    first, second = dict(outer), keyed_by_argument(inner, f"Depthwise's {name}", ("src", "weights"))
    if "dst" in first:
        second["dst"] = first.pop("dst")
    if "src" in second:
        first["dst"] = second["src"]
    return first, second
