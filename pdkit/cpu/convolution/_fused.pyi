from typing import Any, final

from pdkit._arrays.intake import Array
from pdkit._framework.scratchpad import Scratchpad
from pdkit.cpu.engine._driver import Driver

# Added by Cython.
__test__: dict[str, str]

@final
class FusedDriver:
    def __init__(self, first: Driver, second: Driver, panel_channels: int, scratchpad: Scratchpad) -> None: ...
    def run(
        self, source: Array, result: Array, buffer: Array, first: tuple[Any, ...], second: tuple[Any, ...]
    ) -> None: ...
