import enum
from typing import final

from pdkit.primitives.convolution.base import Convolution

# Added by Cython.
__test__: dict[str, str]

class Role(enum.IntFlag):
    GROUP = 0
    FIRST = 1
    SECOND = 2
    DEPTH = 3
    POSITION = 4

@final
class Terms:
    is_gradient: bool
    run_axis: int
    positions: float
    pairs: float
    def __init__(self, problem: Convolution) -> None: ...
    def first_is_line(self, firsts: float) -> bool: ...
    def has_planar_sums(self, role: Role, firsts: float, lanes: float, channels_last: bool) -> bool: ...
    @property
    def result_sizes(self) -> list[int]: ...
    @property
    def loop_lengths(self) -> list[float]: ...
