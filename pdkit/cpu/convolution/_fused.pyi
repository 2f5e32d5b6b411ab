from collections.abc import Sequence
from typing import final

from pdkit._arrays.intake import Array
from pdkit._framework.constants import Constants
from pdkit._framework.scratchpad import Scratchpad
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.engine._driver import Driver

# Added by Cython.
__test__: dict[str, str]

@final
class FusedDriver:
    def __init__(self, first: Driver, second: Driver, panel_channels: int, scratchpad: Scratchpad) -> None: ...

@final
class FusedEntry(Entry):
    def __init__(
        self,
        driver: FusedDriver,
        arguments: Arguments,
        stages: Sequence[Constants],
        first_weights: Array,
        second_weights: Array,
    ) -> None: ...
