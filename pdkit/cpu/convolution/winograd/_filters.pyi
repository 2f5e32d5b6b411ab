from collections.abc import Sequence
from typing import Any, final

from pdkit._arrays.intake import Array
from pdkit._native.table import Kernels

# Added by Cython.
__test__: dict[str, str]

def listed_transforms(is_exact: bool) -> list[tuple[int, list[float], list[float]]]: ...

@final
class Filters:
    transformed_planes: int
    planes: int
    def __init__(self, axes: Sequence[Sequence[Any]], kernel: Sequence[int]) -> None: ...
    def transform(
        self, kernels: Kernels, packed: Array, panels: int, plane_bytes: int, vectors: int, safe_peak: float
    ) -> bool: ...
