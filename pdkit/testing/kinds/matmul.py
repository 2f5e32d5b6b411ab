"""The kit's cases for the matrix product."""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS, is_integer
from pdkit.attributes import Scale
from pdkit.primitives.matmul.descriptor import MatMul
from pdkit.primitives.matmul.reference import ReferenceMatMul
from pdkit.testing import changes
from pdkit.testing.case import AnyCase, changed, dense_desc, with_attributes
from pdkit.testing.changes import Change, Variations, in_turn, quantized
from pdkit.testing.kinds.kind import Arguments, Kind
from pdkit.testing.primitive_case import PrimitiveCase, with_arguments
from pdkit.testing.values import BYTE_SPREAD, outputs_and_operands, product_parameters, values, would_saturate

_TYPICAL = [((13, 18), (18, 35)), ((1, 48), (48, 67)), ((2, 3, 7, 10), (2, 3, 10, 19)), ((2, 5, 12), (12, 3))]
_EDGES = [
    # Small and empty. With no depth, the sums are 0.
    *[((1, 1), (1, 1)), ((0, 4), (4, 3)), ((3, 4), (4, 0)), ((3, 0), (0, 5)), ((0, 2, 4), (0, 4, 3))],
    # Leading axes that broadcast.
    *[((5, 6), (3, 6, 7)), ((2, 1, 3, 6), (3, 6, 17)), ((1, 3, 6), (2, 1, 6, 5)), ((3, 1, 9), (3, 9, 33))],
    # Whole tiles and their remainders, each way.
    *[((rows, 16), (16, 64)) for rows in (2, 6, 8, 16, 29)],
    *[((7, depth), (depth, 17)) for depth in (1, 3, 4, 33, 256)],
    *[((9, 21), (21, columns)) for columns in (1, 16, 48, 65, 130)],
    # Deep enough to be cut into blocks, and enough work for several threads.
    *[((5, 2310), (2310, 19)), ((1, 1536), (1536, 150)), ((150, 70), (70, 90))],
]


def _with_bias(dtype: str) -> Change:
    return lambda case: with_arguments(case, bias=dense_desc(case.arguments["weights"].shape[-1:], dtype))


def _with_data_in(dtype: str, case: PrimitiveCase) -> PrimitiveCase:
    return case._typed(dtype, case.arguments["weights"].dtype.name)


def _grouped(choose: int) -> Change:
    """Scales in groups, whose size is that divisor of the depth."""

    def change(case: PrimitiveCase) -> PrimitiveCase | None:
        depth = case.arguments["src"].shape[-1]
        sizes = [size for size in range(1, depth + 1) if depth % size == 0]
        if len(sizes) < 2:
            return None
        return with_attributes(case, scales={"weights": Scale(per_channel=True, groups=(sizes[choose],))})

    return change


class MatMulKind(Kind):
    base, reference = MatMul, ReferenceMatMul
    special_values = ("nan",)
    has_layouts, packs = False, True
    enough = 4

    def geometries(self) -> Sequence[AnyCase]:
        return self.crossed([], [{"src": src, "weights": weights} for src, weights in _TYPICAL + _EDGES])

    def modes(self, types: list[str], declared: list[str], supports: Collection[str]) -> Variations:
        yield "", in_turn()
        if types[0] in BYTES and {"scales", "zero_points"}.intersection(supports):
            yield "quantized", in_turn(changes.usually_quantized(types[0], supports), _with_bias("float32"))
        narrow = [name for name in ("int8", "uint8") if name in declared]
        if types[0] in FLOATS and narrow:
            scaled = [quantized("scales", weights=True)] * ("scales" in supports)
            yield "8-bit weights", in_turn(self.typed(types[0], narrow[0]), *scaled)
            if scaled and "grouped_scales" in supports:
                yield "grouped scales", in_turn(self.typed(types[0], narrow[0]), _grouped(-2))

    def own_variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        yield "bias", _with_bias("int32" if types[0] in BYTES else types[0])
        if mode == "quantized":
            yield from changes.quantization_variations(supports)
        elif mode and "zero_points" in supports:
            yield "zero_points of weights", quantized("zero_points", weights=False)
            yield "zero_points of weights per channel", quantized("zero_points", weights=True)
        if mode == "grouped scales":
            yield from (("small groups", _grouped(1)), ("one group", _grouped(-1)))

    def type_variations(self, types: list[str], mode: str) -> Variations:
        if types[0] in BYTES or not mode:
            yield from super().type_variations(types, mode)
            return
        for name in types[1:]:
            yield f"as {name}", functools.partial(_with_data_in, name)
        yield "unsigned weights", self.typed(types[0], "uint8")

    def resized(self, case: PrimitiveCase) -> Iterator[AnyCase]:
        src = case.arguments["src"]
        for more in 150, 5, 1:
            taller = dense_desc((*src.shape[:-2], src.shape[-2] + more, src.shape[-1]), src.dtype.name)
            yield changed(with_arguments(case, src=taller))

    def arguments(self, problem: Any, seed: int) -> Arguments:
        rng, small = np.random.default_rng(seed), would_saturate(problem, problem.src, problem.dst)
        arguments = outputs_and_operands(rng, problem) | product_parameters(rng, problem, problem.dst, problem.depth)
        arguments["src"] = values(rng, problem.src, small=small)
        if small:
            arguments["weights"] = values(rng, problem.weights, small=True)
        if not is_integer(problem.src.dtype) and problem.attr.scales:
            scales = arguments["scales"]["weights"] * BYTE_SPREAD  # they were sized for 8-bit data
            if problem.group is not None:
                scales = scales[:, None] * rng.uniform(0.5, 1.5, (problem.columns, problem.depth // problem.group))
            arguments["scales"]["weights"] = scales.astype(np.float32)
        return arguments
