from collections.abc import Sequence
from typing import Any, final

from pdkit._arrays.dtypes import DType
from pdkit._native.entry import Argument, Entry
from pdkit._native.table import Kernels

# Added by Cython.
__test__: dict[str, str]

PASS_OUTPUTS: int

@final
class SeparableEntry(Entry):
    def __init__(
        self,
        kernels: Kernels,
        real: DType,
        source: Argument,
        result: Argument,
        passes: Sequence[Any],
        wrapping: tuple[float, float],
        layout: Any,
    ) -> None: ...
