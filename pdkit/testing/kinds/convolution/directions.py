"""The modes and variations of convolution, in each direction."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar

from pdkit._arrays.dtypes import BYTES, FLOATS, INT32, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit.attributes import Scale, ZeroPoint
from pdkit.post_ops import Binary, Eltwise, PRelu
from pdkit.primitives.convolution.backward import ConvolutionBackwardData, ConvolutionBackwardWeights
from pdkit.primitives.convolution.base import Convolution, convolutions_of
from pdkit.primitives.convolution.depthwise_entry import Depthwise
from pdkit.primitives.convolution.forward import ConvolutionForward
from pdkit.primitives.convolution.reference import ReferenceBackwardData, ReferenceBackwardWeights, ReferenceForward
from pdkit.testing import changes
from pdkit.testing.case import UNEVEN_CALLS, AnyCase, Case, changed, dense_desc, with_attributes, with_post_ops
from pdkit.testing.changes import Change, Variations, in_turn, operand, setting
from pdkit.testing.compare import SPACING
from pdkit.testing.kinds.convolution.arguments import make_arguments
from pdkit.testing.kinds.convolution.geometries import GEOMETRIES, TYPICAL, smaller_geometries
from pdkit.testing.kinds.convolution.nans import with_nan
from pdkit.testing.kinds.convolution.uneven import promised_errors, with_uneven_source
from pdkit.testing.kinds.kind import FLOAT_RESULTS, Arguments, Kind

# Pixels added along each axis, so that most of an image lies outside the Winograd tiles that hold a NaN.
_ROOM_FOR_TILES = 16


class Direction(Kind):
    """What the three share."""

    base: ClassVar[type[Convolution]]
    special_values = ("nan",)
    typical, enough = TYPICAL, 4

    def geometries(self) -> Sequence[AnyCase]:
        return [dataclasses.replace(case, direction=self.base.direction) for case in GEOMETRIES]

    def modes(self, types: list[str], declared: list[str], supports: Collection[str]) -> Variations:
        yield "", in_turn()
        for algorithm in ("winograd", "fft"):
            if algorithm in supports and types[0] in FLOATS:
                yield algorithm, setting(algorithm=algorithm)

    def own_variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        yield "bias", setting(bias="int32" if types[0] in BYTES else types[0])
        if types[0] in FLOATS:
            yield "nan in a large image", _in_large_image("nan")
        if types[0] in ("float32", "float64") and not mode:
            yield from ((f"{call} data", _in_large_image(call)) for call in UNEVEN_CALLS)

    def smaller(self, case: Case) -> Iterator[dict[str, Any]]:
        return smaller_geometries(case)

    def resized(self, case: Case) -> Iterator[AnyCase]:
        return (_grown(case, samples, pixels) for samples, pixels in [(2, 37), (1, 5), (0, 1), (1, 0)])

    def reference_for(self, case: AnyCase) -> PrimitiveDescriptor:
        return self.reference(**case.problem() | {"algorithm": "auto"})

    def arguments(self, problem: Convolution, seed: int) -> Arguments:
        return make_arguments(problem, seed)

    def with_special_values(self, problem: Convolution, arguments: Arguments, call: str) -> Arguments:
        return with_nan(problem, arguments) if call == "nan" else with_uneven_source(problem, arguments, call)

    def promised_errors(self, problem: Convolution, arguments: Arguments) -> dict[str, Array]:
        return promised_errors(problem, arguments)

    def with_widest_nan(self, descriptor: Convolution, arguments: Arguments) -> Arguments | None:
        return with_nan(descriptor, arguments, over_tile=True) if descriptor.algorithm == "winograd" else None

    def has_exact_sums(self, problem: Convolution) -> bool:
        return all(stage.accumulator_dtype == INT32 for stage in convolutions_of(problem))

    def tolerance(self, problem: Convolution, asked: float | None) -> float:
        """An intermediate result may round the other way."""
        allowed, (first, *later) = super().tolerance(problem, asked), convolutions_of(problem)
        if allowed and later:
            allowed += SPACING.get(name_of(first.result.dtype), 1 / 64)
        return allowed + SPACING[name_of(first.source.dtype)] if problem.attr.pre_ops else allowed


class DataDirection(Direction):
    """Forward and backward data, which have weights to pack and an epilogue."""

    packs = True

    def modes(self, types: list[str], declared: list[str], supports: Collection[str]) -> Variations:
        yield from super().modes(types, declared, supports)
        usual = changes.usually_quantized(types[0], supports) if types[0] in BYTES else in_turn()
        if types[0] in BYTES and {"scales", "zero_points"}.intersection(supports):
            yield "quantized", in_turn(usual, setting(bias="float32"))
        if "depthwise" in supports and self.base is ConvolutionForward:
            yield "depthwise", in_turn(usual, _with_depthwise(3, 1, supports))
        if "pre_ops" in supports and types[0] in FLOATS:
            yield "pre_ops", _with_affine_pre_ops

    def variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        if mode != "pre_ops":
            yield from super().variations(types, supports, mode)
            return
        yield "prelu", lambda case: changed(with_attributes(case, pre_ops=[PRelu(operand(case, (1,)))]))
        yield "logistic", lambda case: with_attributes(case, pre_ops=[Eltwise("logistic")])
        yield from self.layout_variations(supports)
        yield from ((call, setting(call=call)) for call in ("nan", "packed"))
        yield from ((f"as {name}", self.typed(name, name)) for name in types[1:])
        if "post_ops" in supports:
            yield "residual", changes.with_residual
        if "winograd" in supports:
            yield "winograd", setting(algorithm="winograd")

    def own_variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        yield from super().own_variations(types, supports, mode)
        if mode == "depthwise":
            yield "5 taps at stride 2", _with_depthwise(5, 2, supports)
        if mode == "quantized":
            yield from changes.quantization_variations(supports)

    def post_op_variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        if mode or types[0] in FLOATS or not {"scales", "zero_points"}.intersection(supports):
            yield from changes.post_op_variations(thorough=mode in ("", "quantized"))


class Forward(DataDirection):
    base, reference = ConvolutionForward, ReferenceForward


class BackwardData(DataDirection):
    base, reference = ConvolutionBackwardData, ReferenceBackwardData
    source = "diff_dst"


class BackwardWeights(Direction):
    base, reference = ConvolutionBackwardWeights, ReferenceBackwardWeights
    families = (FLOATS,)
    result_types = FLOAT_RESULTS

    def variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        return super().variations(types, set(supports) - {"post_ops"}, mode)


def _grown(case: Case, samples: int, pixels: int) -> Case:
    return changed(case, src=(case.src[0] + samples, case.src[1], *(size + pixels for size in case.src[2:])))


def _in_large_image(call: str) -> Change:
    return in_turn(lambda case: _grown(case, 0, _ROOM_FOR_TILES), setting(call=call))


def _with_affine_pre_ops(case: Case) -> Case:
    """They do not keep 0 at 0, so applying them to the padding shows."""
    chain = [Binary("mul", operand(case, (0, 1))), Binary("add", operand(case, (1,))), Eltwise("relu", 0.1)]
    return changed(with_attributes(case, pre_ops=chain))


def _with_depthwise(taps: int, stride: int, supports: Collection[str]) -> Change:
    def change(case: Case) -> Case:
        source, chain = case.dtypes[0], [op for op in case.attr.post_ops if not isinstance(op, Depthwise)]
        quantized = source in BYTES and "scales" in supports
        entry = Depthwise(
            dense_desc((1, 1, *[taps] * (len(case.src) - 2)), "int8" if source in BYTES else source),
            dense_desc((1,), "float32"),
            stride=stride,
            padding="same",
            scales={"src": Scale(), "weights": Scale(per_channel=True)} if quantized else None,
            zero_points={"src": ZeroPoint()} if quantized and "zero_points" in supports else None,
            src_dtype=source if source in BYTES else None,
        )
        return with_post_ops(case, [*chain, entry])

    return change
