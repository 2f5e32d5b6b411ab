import enum
from collections.abc import Mapping, Sequence
from typing import Any, final

from numpy.typing import NDArray
from typing_extensions import disjoint_base

# Added by Cython.
__test__: dict[str, str]
__pyx_capi__: dict[str, object]

class Leeway(enum.IntFlag):
    DENSE = 0
    CHANNEL_SLICES = 1
    STRIDED_VIEWS = 2

@final
class Argument:
    slot: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

@disjoint_base
class Entry: ...

@final
class Arguments:
    def __init__(self, arrays: Mapping[str, NDArray[Any]], operands: Sequence[NDArray[Any]]) -> None: ...
    def read(self, key: str | int, desc: Any, leeway: Leeway = ...) -> Argument: ...
    def write(self, key: str | int, desc: Any, leeway: Leeway = ...) -> Argument: ...
    def run(self, entry: Entry, buffer: NDArray[Any] | None) -> None: ...
