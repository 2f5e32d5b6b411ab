"""The kit's cases for Elementwise."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOATS
from pdkit.primitives.elementwise.descriptor import Elementwise
from pdkit.primitives.elementwise.reference import ReferenceElementwise
from pdkit.testing.case import AnyCase
from pdkit.testing.changes import Variations
from pdkit.testing.kinds.kind import LAYOUTS, Arguments, Kind

_TYPICAL = [(2, 19, 5, 7), (3, 5, 37), (1, 35, 3, 4, 5)]
_EDGES = [(), (1,), (67,), (0, 3), (2, 0, 4), (33, 3), (1, 64, 4, 4), (2, 3, 2, 3, 2, 3), (2, 3, 150, 150)]
_ONLY_COPIED = ("bool", "uint32", "int64", "uint64")


class ElementwiseKind(Kind):
    base, reference = Elementwise, ReferenceElementwise
    families = (FLOATS, BYTES, ("int16", "uint16", "int32"), _ONLY_COPIED)
    result_types = (*Kind.result_types, "float64", "uint16", "int32")

    def geometries(self) -> Sequence[AnyCase]:
        return self.crossed([{"src": shape} for shape in _TYPICAL], [{"src": shape} for shape in _EDGES], LAYOUTS)

    def variations(self, types: list[str], supports: Collection[str], mode: str) -> Variations:
        if types[0] in _ONLY_COPIED:
            yield from self.layout_variations(set(supports) - {"post_ops"})
            yield from ((f"as {name}", self.typed(name, name)) for name in types[1:])
        else:
            yield from super().variations(types, supports, mode)

    def arguments(self, problem: Any, seed: int) -> Arguments:
        arguments, dtype, rng = super().arguments(problem, seed), problem.src.dtype, np.random.default_rng(seed)
        if problem.is_copy and dtype.kind in "biu":  # every bit must arrive
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            arguments["src"][...] = rng.integers(low, high, problem.src.shape, dtype, endpoint=True)
        return arguments

    def only_selects(self, problem: Any) -> bool:
        return True
