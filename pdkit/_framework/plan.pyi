from collections.abc import Callable, Hashable, Iterable
from typing import Any, final

from pdkit._arrays.intake import Array
from pdkit._framework.axes import Axes
from pdkit._framework.constants import Constants, Values
from pdkit.memory import MemoryDesc

# Added by Cython.
__test__: dict[str, str]

CONSTANT_INPUTS: tuple[str, ...]

@final
class Port:
    def __init__(
        self, key: str | int, label: str, desc: MemoryDesc | None, axes: Axes | None = ..., held: Array | None = ...
    ) -> None: ...

@final
class Plan:
    descriptor: Any
    def __init__(
        self,
        descriptor: Any,
        ports: Iterable[Port | None],
        arrays: tuple[Array | None, ...],
        constants: Constants | None = ...,
        prepare: Callable[[dict[str, Array], tuple[Array, ...]], tuple[Array, ...]] | None = ...,
    ) -> None: ...
    def with_constants(self, constants: Constants | None) -> Plan: ...
    def __call__(self, *arrays: Array | None, values: Values | None = ..., scratch: Array | None = ...) -> Any: ...

@final
class Plans:
    def __init__(self, capacity: int) -> None: ...
    def find(self, key: Hashable, arrays: tuple[Array | None, ...]) -> Plan | None: ...
    def add(self, key: Hashable, plan: Plan, generation: int) -> None: ...
    def run(self, key: Hashable, arrays: tuple[Any, ...]) -> Any: ...
