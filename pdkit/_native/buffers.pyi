from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Added by Cython.
__test__: dict[str, str]
__pyx_capi__: dict[str, object]

def empty(shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...] | None = None) -> NDArray[Any]: ...
def may_overlap(output: NDArray[Any], inputs: Iterable[object]) -> bool: ...
def borrow(nbytes: int) -> NDArray[np.uint8]: ...
def give_back(buffer: NDArray[np.uint8]) -> None: ...
