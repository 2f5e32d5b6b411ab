from typing import Any, final

from typing_extensions import disjoint_base

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._framework.constants import Constants
from pdkit._framework.context import Context
from pdkit._framework.scratchpad import Scratchpad
from pdkit._native.entry import Arguments, Entry
from pdkit._native.table import Kernels
from pdkit.cpu.engine.blocking import Blocking
from pdkit.cpu.engine.sweep import Sweep

# Added by Cython.
__test__: dict[str, str]

@disjoint_base
class Driver:
    weights_bytes: int
    def __init__(
        self, problem: Any, sweep: Sweep, kernels: Kernels, staged_type: DType, blocking: Blocking
    ) -> None: ...
    def book(self, scratchpad: Scratchpad, name: str) -> None: ...

@final
class DriverEntry(Entry):
    def __init__(
        self,
        driver: Driver,
        arguments: Arguments,
        constants: Context | Constants,
        weights: Array,
        first_operand: int = ...,
        reads: bool = ...,
        stores: bool = ...,
    ) -> None: ...
