"""What the kit knows of one kind of primitive."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOAT64, FLOATS, is_integer
from pdkit._arrays.intake import Array
from pdkit._framework.constants import CONSTANT_INPUTS
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit.testing import changes
from pdkit.testing.case import HAS_BFLOAT16, PACKING_CALLS, AnyCase, dense_desc
from pdkit.testing.changes import Change, Variations, in_turn, only_if, setting, storing
from pdkit.testing.compare import FLOAT64_TOLERANCE, TOLERANCE, is_exact
from pdkit.testing.primitive_case import PrimitiveCase, smaller_arguments
from pdkit.testing.values import outputs_and_operands, result_spread, values

Arguments = dict[str, Any]
FLOAT_RESULTS = ("float32", "float16", *["bfloat16"] * HAS_BFLOAT16)
LAYOUTS = ({"channels_last": False}, {"channels_last": True})


class Kind:
    """A subclass names its descriptors and lists its ``geometries``. The rest suits most primitives as it is."""

    base: ClassVar[type[PrimitiveDescriptor]]
    reference: ClassVar[type[PrimitiveDescriptor]]
    # The arguments that describe arrays, and the one that holds the data.
    arrays: ClassVar[Collection[str]] = ("src", "weights", "scale", "shift")
    source: ClassVar[str] = "src"
    # Types that share their code in most implementations. Of each family, the first that is declared meets every case.
    families: ClassVar[Sequence[Sequence[str]]] = (FLOATS, BYTES)
    result_types: ClassVar[Sequence[str]] = (*FLOAT_RESULTS, "uint8", "int8", "int16")
    special_values: ClassVar[tuple[str, ...]] = ("nan", "infinity")
    # Whether data is (N, C, *spatial), in either memory order, and whether there are weights to pack.
    has_layouts: ClassVar[bool] = True
    packs: ClassVar[bool] = False
    # How many of the geometries are ordinary ones, and how many a variation meets.
    typical: ClassVar[int] = 12
    enough: ClassVar[int] = 6

    # Cases

    def geometries(self) -> Sequence[AnyCase]:
        """Cases in float32, with no attributes. The typical ones come first."""
        raise NotImplementedError

    def crossed(
        self, typical: Sequence[Arguments], edges: Sequence[Arguments], variants: Sequence[Arguments] = ({},)
    ) -> list[AnyCase]:
        """Each geometry in each variant, in an order in which neighbours differ in both. Arrays are given as shapes."""
        cases: list[AnyCase] = []
        for geometries in typical, edges:
            for turn, (at, geometry) in itertools.product(range(len(variants)), enumerate(geometries)):
                arguments = geometry | variants[(turn + at * 3) % len(variants)]
                last = arguments.pop("channels_last", False)
                if not last or len(arguments["src"]) > 2:
                    for name in arguments.keys() & self.arrays:
                        arguments[name] = dense_desc(arguments[name], "float32", last and name == "src")
                    cases.append(PrimitiveCase(self.base, arguments))
        return cases

    def modes(self, types: list[str], declared: list[str], supports: Collection[str]) -> Variations:
        """The settings under which an implementation may do quite different work, for one family of types."""
        yield "", in_turn()

    def own_variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        """Those that only this primitive has."""
        yield from ()

    def typed(self, source: str, weights: str) -> Change:
        return lambda case: case._typed(source, weights)

    def first_typed(self, types: list[str]) -> Change:
        return self.typed(types[0], types[-1] if types[0] in BYTES else types[0])

    def variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        yield from self.own_variations(types, supports, mode)
        yield from self.layout_variations(supports)
        for call in ("threads", *self.special_values * (types[0] in FLOATS), *PACKING_CALLS * self.packs):
            yield call, setting(call=call)
        yield from self.type_variations(types, mode)
        if "post_ops" in supports:
            yield from self.post_op_variations(types, supports, mode)

    def layout_variations(self, supports: Collection[str]) -> Variations:
        views = {"views": setting(call="views")}
        if self.has_layouts:
            yield "mixed layouts", lambda case: case._with_mixed_layouts()
        if "strided_views" in supports:
            views["transposed"] = setting(call="transposed")
        if self.has_layouts and {"channel_slices", "strided_views"}.intersection(supports):
            views["slices"] = in_turn(only_if(lambda case: case._has_channels_last()), setting(call="slices"))
        for name, change in views.items():
            yield name, change
            if "post_ops" in supports and len(views) > 1:
                yield f"{name} with a sum and a residual", in_turn(changes.with_sum, changes.with_residual, change)

    def type_variations(self, types: list[str], mode: str) -> Variations:
        if types[0] in BYTES and self.packs:
            yield from ((f"{a} by {b}", self.typed(a, b)) for a in types for b in types)
        else:
            yield from ((f"as {name}", self.typed(name, name)) for name in types[1:])
        for result in self.result_types:
            if result != types[0] or types[0] in BYTES:
                yield f"stored as {result}", storing(result)

    def post_op_variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        return changes.post_op_variations(thorough=not mode and types[0] in FLOATS)

    def smaller(self, case: Any) -> Iterator[dict[str, Any]]:
        """Changes to a case's fields that make its problem smaller. Some may be invalid."""
        return ({"arguments": arguments} for arguments in smaller_arguments(case))

    def resized(self, case: Any) -> Iterator[AnyCase]:
        """Cases with the same weights and other sizes of data, the most different first."""
        yield from ()

    # Values

    def reference_for(self, case: AnyCase) -> PrimitiveDescriptor:
        return self.reference(**case.problem())

    def arguments(self, problem: Any, seed: int) -> Arguments:
        """Those of one call, outputs included."""
        rng = np.random.default_rng(seed)
        inputs = {name: values(rng, desc, self.spread(problem, name)) for name, desc in problem.inputs.items()}
        return inputs | outputs_and_operands(rng, problem)

    def spread(self, problem: Any, name: str) -> float:
        """The standard deviation of an input."""
        return result_spread(problem.outputs["dst"])

    def with_new_data(self, problem: Any, arguments: Arguments, seed: int) -> Arguments:
        """What a layer's next call might bring. None of it may have gone into the packed weights."""
        fresh = self.arguments(problem, seed)
        result = fresh | {name: arguments[name] for name in arguments.keys() & {*CONSTANT_INPUTS, "depthwise"}}
        for name in fresh.keys() & {"scales", "zero_points"}:
            result[name] = fresh[name] | {key: value for key, value in arguments[name].items() if key == "weights"}
        return result

    def with_special_values(self, problem: Any, arguments: Arguments, call: str) -> Arguments:
        """The arguments with a source that has some NaNs or minus infinities, or that lies far from 0."""
        source = arguments[self.source].copy("K")
        if source.size and not is_integer(source.dtype):
            if call == "offset":  # enough to overflow exp, and for a sum of squares to lose the variance
                source += 1000 if source.dtype == FLOAT64 else 300
            else:  # three neighbours, since a stride may step over one, and the first, which starts a running value
                for index in 0, *range(source.size // 2, source.size)[:3]:
                    source.flat[index] = np.nan if call == "nan" else -np.inf
        return arguments | {self.source: source}

    def promised_errors(self, problem: Any, arguments: Arguments) -> dict[str, Array]:
        """For uneven data: the most by which each element of an output may be wrong."""
        raise NotImplementedError

    def with_widest_nan(self, descriptor: Any, arguments: Arguments) -> Arguments | None:
        """If an implementation may spread a NaN, arguments with which the reference spreads it as far."""
        return None

    def tolerance(self, problem: Any, asked: float | None) -> float:
        """The error allowed, as a fraction of the largest value."""
        if self.has_exact_sums(problem) and is_exact(problem.attr.post_ops):
            return 0
        if self.only_selects(problem) and not problem.attr.post_ops and problem.src.dtype == problem.dst.dtype:
            return 0
        if asked is None:
            return FLOAT64_TOLERANCE if problem.inputs[self.source].dtype == FLOAT64 else TOLERANCE
        return asked

    def has_exact_sums(self, problem: Any) -> bool:
        return is_integer(problem.inputs[self.source].dtype)

    def only_selects(self, problem: Any) -> bool:
        """Whether each result is one of the source's values."""
        return False
