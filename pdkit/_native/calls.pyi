from typing import Any, final

from pdkit._framework.context import Values
from pdkit._framework.descriptor import PrimitiveDescriptor

# Added by Cython.
__test__: dict[str, str]

@final
class Shortcut: ...

@final
class Shortcuts:
    def __new__(cls, capacity: int) -> Shortcuts: ...
    def add(
        self, key: object, descriptor: PrimitiveDescriptor, values: Values, packed: Any, generation: int
    ) -> None: ...
    def run(self, x: Any, operands: tuple[Any, ...], out: Any) -> Any: ...
