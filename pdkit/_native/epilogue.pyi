from typing_extensions import disjoint_base

from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit._framework.scratchpad import Scratchpad
from pdkit.attributes import Attributes
from pdkit.memory import MemoryDesc

# Added by Cython.
__test__: dict[str, str]
__pyx_capi__: dict[str, object]

@disjoint_base
class Epilogue:
    linear: bool
    fits_registers: bool
    def __init__(
        self,
        sums: MemoryDesc,
        result: MemoryDesc,
        bias: MemoryDesc | None,
        attr: Attributes,
        exact: bool,
        scratchpad: Scratchpad,
    ) -> None: ...
    def apply(self, sums: Array, layout: MemoryDesc, result: Array, ctx: Context, bias_added: bool) -> None: ...
