from typing import Any, final

from pdkit._arrays.intake import Array
from pdkit._framework.epilogue import Epilogue
from pdkit._native.entry import Arguments, Entry
from pdkit._native.epilogue import BoundEpilogue
from pdkit._native.table import Kernels
from pdkit.cpu.convolution.contraction._sides import Side
from pdkit.cpu.convolution.contraction._terms import Terms
from pdkit.cpu.convolution.contraction.layout import Layout
from pdkit.memory import MemoryDesc

# Added by Cython.
__test__: dict[str, str]

@final
class ContractionDriver:
    workspace_bytes: int
    def __init__(
        self, terms: Terms, reals: Kernels, finishing: Kernels, epilogue: Epilogue, layout: Layout, order: list[int]
    ) -> None: ...

@final
class ContractionEntry(Entry):
    def __init__(
        self,
        driver: ContractionDriver,
        arguments: Arguments,
        epilogue: BoundEpilogue,
        region: Any,
        sides: list[tuple[str, MemoryDesc, Side, Any]],
        packed_side: Side | None = None,
        packed: Array | None = None,
        zero_points: Array | None = None,
        zero_point_count: int = 1,
        diff_bias: MemoryDesc | None = None,
    ) -> None: ...
