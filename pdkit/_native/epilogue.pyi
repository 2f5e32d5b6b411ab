from typing import Any, final

from pdkit._native.entry import Argument, Arguments, Leeway

# Added by Cython.
__test__: dict[str, str]
__pyx_capi__: dict[str, object]

@final
class BoundEpilogue:
    tensors: list[Argument]
    def __init__(
        self,
        epilogue: Any,
        arguments: Arguments,
        constants: Any,
        axes: tuple[int | None, ...],
        first_operand: int = ...,
        stores: bool = ...,
        leeway: Leeway = ...,
    ) -> None: ...
