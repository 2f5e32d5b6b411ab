"""The forward descriptor, and how a Depthwise entry splits it in two."""

from collections.abc import Mapping
from typing import Any

from pdkit._arrays.dtypes import BYTES, FLOATS, as_dtype, promote
from pdkit._arrays.intake import Array, as_data
from pdkit._framework.constants import Constants, Values
from pdkit._framework.context import Context
from pdkit._framework.description import Description, converted_input
from pdkit._framework.descriptor import described
from pdkit._framework.epilogue import described_bias
from pdkit._framework.layouts import conformed, described_as
from pdkit._framework.packed import PackedWeights
from pdkit._runtime.lazy import Lazy
from pdkit.attributes import Attributes, checked_attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, checked_desc, dense
from pdkit.post_ops import Sum
from pdkit.primitives.convolution.data_directions import DataConvolution, default_result_type
from pdkit.primitives.convolution.depthwise_entry import Depthwise, split_quantization
from pdkit.primitives.convolution.geometry import check_shape, make_window


class ConvolutionForward(DataConvolution):
    """dst = post-ops(src correlated with weights, plus bias). ``create`` finds an implementation.

    Parameters
    ----------
    src, weights : MemoryDesc
        (N, C, *spatial) and (out channels, C / groups, *kernel).
    bias, dst : MemoryDesc, optional
        Left out, dst follows the memory order of src.
    stride, padding, dilation, groups, algorithm
        As in ``conv``.
    reuses_weights : bool
        Whether you will pack the weights once, for many calls.
    attr : Attributes, optional

    Examples
    --------
    >>> x, w = np.float32([[[1, 2, 3]]]), np.float32([[[1, 1]]])
    >>> pd = pdkit.ConvolutionForward.create(src=pdkit.MemoryDesc.of(x), weights=pdkit.MemoryDesc.of(w))
    >>> pd(src=x, weights=w).tolist()
    [[[3.0, 5.0]]]
    """

    direction = "forward"
    _names = ("src", "weights", "bias", "dst")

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
        bias = described_bias(bias, sums_shape[1], self.accumulator_dtype)
        dst = None if dst is None else checked_desc(dst, "dst")

        if "depthwise" in attr.features:
            first = {"src": src, "weights": weights, "bias": bias, "algorithm": algorithm, "groups": groups}
            steps = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation}
            dst = self._record_stages({**first, **steps}, sums_shape, dst, attr, reuses_weights)
        elif dst is None:
            dst = dense(src, sums_shape, default_result_type(src.dtype, attr.scales))
        else:
            check_shape("dst", dst.shape, sums_shape)
        self._record_tensors((src, weights, bias, dst), ("dst",), attr)
        self._record_flow(sums_shape, reuses_weights)

    def stage_arguments(self, ctx: Context) -> tuple[dict[str, Any], ...]:
        """With a Depthwise entry: each convolution's arguments for this call, less its src and dst."""
        first_count = len(self.stages[0]["attr"].operands) if self.stages else 0
        operands = list(ctx.operands[:first_count]), list(ctx.operands[first_count:])
        return tuple(
            {**constants.arrays, "scales": constants.scales, "zero_points": constants.zero_points, "operands": own}
            for constants, own in zip(ctx.stages, operands, strict=True)
        )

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
            "weights": dense(entry.weights, dtype=weights_type),
            "bias": entry.bias,
            "dst": dst,
            "stride": entry.stride,
            "padding": entry.padding,
            "groups": shape[1],
        }
        first["attr"] = Attributes(scales=scales[0], zero_points=zero_points[0], pre_ops=attr.pre_ops, post_ops=before)
        second["attr"] = Attributes(scales=scales[1], zero_points=zero_points[1], post_ops=after)
        first["reuses_weights"] = second["reuses_weights"] = reuses_weights
        convolutions = described(ConvolutionForward, first), described(ConvolutionForward, second)
        vars(self).update(stages=(first, second), _described_stages=convolutions)
        return convolutions[1].dst

    def _taken_stage(self, arrays: dict[str, Any]) -> Any:
        depthwise = arrays.pop("depthwise", None)
        if depthwise is not None and not self.stages:
            raise InvalidArgument("depthwise was passed, and the post-ops have no Depthwise entry")
        return depthwise

    def _bind(self, arrays: Mapping[str, Array], values: Values, packed: Any) -> Constants:
        outer = super()._bind(arrays, values, packed)
        if not self.stages:
            return outer
        entry, (first, second) = values.stage, self._described_stages
        if not isinstance(entry, Depthwise):
            raise InvalidArgument("pass the Depthwise entry's values as depthwise=pdkit.Depthwise(weights, bias, ...)")
        scales = split_quantization(outer.scales, entry.scales, "scales")
        zero_points = split_quantization(outer.zero_points, entry.zero_points, "zero_points")
        # A built-in's packed weights have the magnitudes of the first convolution's.
        first_packed = packed if isinstance(packed, PackedWeights) else None
        stages = (
            first._bind(arrays, Values(scales[0], zero_points[0]), first_packed),
            second._bind(_inputs_of(second, entry), Values(scales[1], zero_points[1]), None),
        )
        return outer._replace(stages=stages)

    def _pack(self, constants: Constants) -> Any:
        if not constants.stages or type(self).pack is Description.pack:
            return super()._pack(constants)
        first, second = ((stage.arrays["weights"], stage.zero_points.get("weights")) for stage in constants.stages)
        pack: Any = self.pack
        return pack(*first, *second)

    @Lazy
    def _after_sums(self) -> tuple["ConvolutionForward", "ConvolutionForward"]:
        return _from_sums(self.stages[0]), ConvolutionForward.create(**self.stages[1])

    def _finish(self, ctx: Context, sums: Array, bias_added: bool) -> None:
        if self.stages:
            run_stages(self, ctx, self._after_sums, ((sums, bias_added), None))
        else:
            super()._finish(ctx, sums, bias_added)


def _inputs_of(second: ConvolutionForward, entry: Depthwise) -> dict[str, Array]:
    """The weights and bias of a Depthwise entry, as its convolution was described."""
    if (entry.bias is None) != (second.bias is None):
        raise InvalidArgument("Depthwise's bias must be passed if, and only if, it was described")
    weights = as_data(entry.weights, "Depthwise's weights")
    arrays = {"weights": weights.astype(promote(second.src.dtype, weights.dtype)[1], copy=False)}
    if entry.bias is not None:
        arrays["bias"] = converted_input(second, "bias", as_data(entry.bias, "bias"))
    descs = second.inputs
    return {name: conformed(described_as(array, descs[name], name), descs[name]) for name, array in arrays.items()}


class _FromSums(ConvolutionForward):
    """A convolution whose sums are already known, and arrive in place of packed weights."""

    supports = frozenset({"scales", "zero_points", "pre_ops", "post_ops"})
    dtypes = FLOATS + BYTES

    problem: dict[str, Any]

    def execute(self, ctx: Context) -> None:
        sums, bias_added = ctx.packed
        ctx.finish(sums, bias_added=bias_added)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """Unlike the other built-in implementations, it must never give way to another when it is loaded."""
        return _from_sums, (self.problem,)


def _from_sums(problem: dict[str, Any]) -> _FromSums:
    descriptor = _FromSums(**{**problem, "algorithm": "auto"})
    vars(descriptor)["problem"] = problem
    return descriptor


def run_stages(
    fused: ConvolutionForward, ctx: Context, stages: tuple[ConvolutionForward, ...], packed: tuple[Any, Any]
) -> None:
    """Run a problem with a Depthwise entry as two whole convolutions."""
    first, second = fused.stage_arguments(ctx)
    intermediate = stages[0](src=ctx["src"], packed=packed[0], **first).astype(stages[1].src.dtype, copy=False)
    stages[1](src=intermediate, dst=ctx["dst"], packed=packed[1], **second)
