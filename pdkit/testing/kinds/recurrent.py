"""The kit's cases for LSTM and GRU."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOATS
from pdkit.attributes import Attributes
from pdkit.memory import Dims
from pdkit.primitives.recurrent.descriptor import GATES, Recurrent
from pdkit.primitives.recurrent.reference import ReferenceRecurrent
from pdkit.testing.case import AnyCase, changed, dense_desc, smaller_counts, with_attributes
from pdkit.testing.changes import Change, Variations, in_turn, quantized, storing
from pdkit.testing.kinds.kind import FLOAT_RESULTS, Arguments, Kind
from pdkit.testing.primitive_case import PrimitiveCase, with_arguments
from pdkit.testing.values import BYTE_SPREAD, quantization

# Steps, samples, features and units.
_TYPICAL = [(5, 3, 7, 19), (4, 1, 18, 5), (1, 2, 3, 33)]
_EDGES = [(1, 1, 1, 1), (0, 2, 3, 4), (3, 0, 3, 4), (3, 9, 16, 16), (2, 17, 5, 64), (70, 1, 4, 6), (3, 2, 301, 3)]
_EDGES += [(3, 1, 9, 130), (6, 8, 40, 48)]
_OPTIONAL = [("bias", "hidden", "memory"), ("bias",), (), ("hidden",), ("bias", "memory")]
_STATE_SCALE = 1 / 32
# Some ten times the error of float32 gates, and how many seeds to try for states that it does not round otherwise.
_NUDGE, _SEEDS = 3e-6, 30


def _shapes(cell: str, steps: int, samples: int, features: int, units: int) -> dict[str, Dims]:
    rows = GATES[cell] * units
    shapes = {"src": (steps, samples, features), "weights": (rows, features + units), "bias": (2, rows)}
    return {**shapes, "hidden": (samples, units)} | ({"memory": (samples, units)} if cell == "lstm" else {})


def _sizes(case: PrimitiveCase) -> list[int]:
    return [*case.arguments["src"].shape, case.arguments["weights"].shape[0] // GATES[case.arguments["cell"]]]


def _with_sizes(case: PrimitiveCase, sizes: list[int]) -> PrimitiveCase:
    given, shapes = case.arguments, _shapes(case.arguments["cell"], *sizes)
    return with_arguments(
        case, **{key: dense_desc(shapes[key], given[key].dtype.name) for key in shapes.keys() & given}
    )


def _in_8_bits(case: PrimitiveCase) -> PrimitiveCase:
    case = case._typed("uint8", "int8")
    if "hidden" in case.arguments:
        case = with_arguments(case, hidden=dense_desc(case.arguments["hidden"].shape, "uint8"))
    return case if case.attr.scales else quantized("scales", src=False, weights=True)(case)


class RecurrentKind(Kind):
    base, reference = Recurrent, ReferenceRecurrent
    arrays = ("src", "weights", "bias", "hidden", "memory")
    families = (FLOATS, ("uint8",))
    result_types = FLOAT_RESULTS
    special_values = ("nan",)
    has_layouts, packs = False, True
    enough = 4

    def geometries(self) -> Sequence[AnyCase]:
        sized = [(_TYPICAL[at % 3], cell, _OPTIONAL[0]) for at, cell in enumerate(3 * list(GATES))]
        for at, sizes in enumerate(_TYPICAL + _EDGES):
            sized += [(sizes, cell, _OPTIONAL[(at + turn) % 5]) for cell in GATES for turn in (1, 3)]
        geometries = [
            {name: shape for name, shape in _shapes(cell, *sizes).items() if name in ("src", "weights", *optional)}
            | {"cell": cell, "reverse": at % 3 == 1}
            for at, (sizes, cell, optional) in enumerate(sized)
        ]
        return self.crossed([], geometries)

    def typed(self, source: str, weights: str) -> Change:
        return super().typed(source, weights) if source in FLOATS else _in_8_bits

    def modes(self, types: list[str], declared: list[str], supports: Collection[str]) -> Variations:
        if types[0] in FLOATS:
            yield "", in_turn()
        elif "int8" in declared and "scales" in supports:
            yield "", quantized("zero_points", src=False) if "zero_points" in supports else in_turn()

    def own_variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        if types[0] not in FLOATS:
            yield "one scale for the weights", quantized("scales", src=False, weights=False)
            yield "no zero point", lambda case: with_attributes(case, zero_points=None)
            to_bytes = [quantized("scales", src=False, weights=True, dst=False), storing("uint8")]
            to_bytes += [quantized("zero_points", src=False, dst=False)] * ("zero_points" in supports)
            yield "quantized result", in_turn(*to_bytes)

    def smaller(self, case: PrimitiveCase) -> Iterator[dict[str, Any]]:
        sizes = _sizes(case)
        for at, size in enumerate(sizes):
            for new in smaller_counts(size, 1):
                yield {"arguments": _with_sizes(case, [*sizes[:at], new, *sizes[at + 1 :]]).arguments}
        yield from super().smaller(case)

    def resized(self, case: PrimitiveCase) -> Iterator[AnyCase]:
        steps, samples, *fixed = _sizes(case)
        return (changed(_with_sizes(case, [steps + 3, samples + more, *fixed])) for more in (40, 1, 0))

    def spread(self, problem: Any, name: str) -> float:
        return float(problem.weights.shape[1] ** -0.5 if name == "weights" else 1 if name == "src" else 0.5)

    def arguments(self, problem: Any, seed: int) -> Arguments:
        return _clear_of_ties(problem, partial(self._drawn, problem), seed)

    def with_new_data(self, problem: Any, arguments: Arguments, seed: int) -> Arguments:
        return _clear_of_ties(problem, partial(super().with_new_data, problem, arguments), seed)

    def _drawn(self, problem: Any, seed: int) -> Arguments:
        # Without a zero point the data is all positive, so the weights are smaller, to keep the gates unsaturated.
        spread = BYTE_SPREAD * (2 if "src" in problem.attr.zero_points else 4) * problem.weights.shape[1] ** 0.5
        typical = {"src": _STATE_SCALE, "weights": 1 / spread, "dst": 1 / 80}
        return super().arguments(problem, seed) | quantization(np.random.default_rng(seed), problem, typical)

    def has_exact_sums(self, problem: Any) -> bool:
        return False


def _clear_of_ties(problem: Any, draw: Callable[[int], Arguments], seed: int) -> Arguments:
    """Arguments whose 8-bit states are not about to round the other way, which would change every later step."""
    for attempt in range(_SEEDS):
        arguments = draw(seed + 100 * attempt)
        if not problem.is_quantized or np.array_equal(*(_states(problem, arguments, sign) for sign in (-1, 1))):
            break
    return arguments


def _states(problem: Any, arguments: Arguments, sign: int) -> Any:
    """The codes of each step's hidden state, with their scale nudged up or down."""
    scale = arguments["scales"]["src"] * np.float32(1 + sign * _NUDGE)
    tables: dict[str, Any] = {"scales": {"src": scale, "weights": arguments["scales"]["weights"]}}
    tables["zero_points"] = {key: value for key, value in arguments["zero_points"].items() if key == "src"}
    described: Any = {name: {key: getattr(problem.attr, name)[key] for key in table} for name, table in tables.items()}
    plain = ReferenceRecurrent(
        **problem.inputs, cell=problem.cell, reverse=problem.reverse, attr=Attributes(**described)
    )
    return np.rint(plain(**{name: arguments[name] for name in problem.inputs}, **tables)[0] / scale)
