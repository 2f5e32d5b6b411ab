"""The kit's cases for the primitives that work along some axes: reductions, softmax and normalisation."""

import math
from collections.abc import Sequence
from typing import Any

from pdkit._arrays.dtypes import FLOATS
from pdkit.memory import Dims
from pdkit.primitives.normalization.descriptor import Normalization
from pdkit.primitives.normalization.reference import ReferenceNormalization
from pdkit.primitives.reduction.descriptor import ALGORITHMS, Reduction
from pdkit.primitives.reduction.reference import ReferenceReduction
from pdkit.primitives.softmax.descriptor import Softmax
from pdkit.primitives.softmax.reference import ReferenceSoftmax
from pdkit.testing.case import AnyCase
from pdkit.testing.kinds.kind import FLOAT_RESULTS, LAYOUTS, Arguments, Kind

_TYPICAL = [((3, 5, 19), (2,)), ((2, 21, 5, 7), (1,)), ((2, 19, 3, 6), (2, 3))]
_EDGES = [
    # Small, and with nothing to do.
    *[((1,), (0,)), ((5, 1), (1,)), ((1, 1, 1), (1,)), ((0, 7), (1,)), ((2, 7, 0), (1,))],
    # Whole vectors and their remainders, along the axes and across them.
    *[((41, length), (1,)) for length in (3, 16, 37, 64, 131)],
    *[((length, 41), (0,)) for length in (3, 16, 37)],
    *[((2, 9, width), (1,)) for width in (2, 16, 131)],
    # Axes that lie apart, and all of them.
    *[((3, 4, 5, 6), axes) for axes in [(0, 2), (1, 3), (0, 3), (1, 2), (1, 2, 3), (0, 1, 2, 3)]],
    ((2, 3, 2, 3, 2, 5), (1, 3, 5)),
    # Long enough to be cut into pieces, and enough work for several threads.
    *[((20011,), (0,)), ((2, 5003), (1,)), ((1201, 19), (0,)), ((301, 199), (1,))],
]


def _along(geometries: list[tuple[Dims, Dims]]) -> list[Arguments]:
    return [{"src": shape, "axis": axes} for shape, axes in geometries]


class ReductionKind(Kind):
    base, reference = Reduction, ReferenceReduction
    families = (FLOATS,)
    enough = 8

    def geometries(self) -> Sequence[AnyCase]:
        variants = [{"algorithm": name, **layout} for layout in LAYOUTS for name in ALGORITHMS]
        typical, edges = (
            [{**each, "keepdims": at % 2 == 0} for at, each in enumerate(_along(part))] for part in (_TYPICAL, _EDGES)
        )
        of_nothing = [{"src": (3, 0), "axis": (1,), "algorithm": name} for name in ("sum", "mean")]
        return self.crossed(typical, edges, variants) + self.crossed([], of_nothing)

    def spread(self, problem: Any, name: str) -> float:
        count = max(math.prod(problem.src.shape[axis] for axis in problem.axes), 1)
        return float(super().spread(problem, name) * count ** {"sum": -0.5, "mean": 0.5}.get(problem.algorithm, 0))

    def only_selects(self, problem: Any) -> bool:
        return problem.algorithm in ("max", "min")


class SoftmaxKind(Kind):
    base, reference = Softmax, ReferenceSoftmax
    families = (FLOATS,)
    result_types = FLOAT_RESULTS
    special_values = ("nan", "infinity", "offset")

    def geometries(self) -> Sequence[AnyCase]:
        variants = [{"log": log, **layout} for layout in LAYOUTS for log in (False, True)]
        return self.crossed(_along(_TYPICAL), _along(_EDGES), variants)

    def spread(self, problem: Any, name: str) -> float:
        """Wide enough that some results are near 1."""
        return 2


def _with_parameters(geometry: Arguments, *names: str) -> Arguments:
    axes = (1,) if "groups" in geometry else geometry["axis"]
    return geometry | dict.fromkeys(names, tuple(geometry["src"][axis] for axis in axes))


_GROUPED = [((2, 12, 5, 7), 3), ((2, 19, 6, 5), 19), ((3, 6), 2), ((1, 40, 33), 1), ((2, 70, 3, 4, 5), 2)]
_GROUPED += [((0, 4, 3), 2), ((2, 4, 0), 2), ((2, 64, 4, 4), 32), ((1, 8, 70, 71), 4)]


class NormalizationKind(Kind):
    base, reference = Normalization, ReferenceNormalization
    families = (FLOATS,)
    special_values = ("nan", "offset")
    enough = 8

    def geometries(self) -> Sequence[AnyCase]:
        first_grouped, *grouped = ({"src": shape, "groups": groups} for shape, groups in _GROUPED)
        typical = [_with_parameters(each, "scale", "shift") for each in (*_along(_TYPICAL), first_grouped)]
        choices = [("scale", "shift"), (), ("scale",), ("scale", "shift"), ("shift",)]
        edges = [_with_parameters(each, *choices[at % 5]) for at, each in enumerate(_along(_EDGES) + grouped)]
        edges += [{**each, "eps": 0.5} for each in typical]
        return self.crossed(typical, edges, [{"rms": rms, **layout} for layout in LAYOUTS for rms in (False, True)])
