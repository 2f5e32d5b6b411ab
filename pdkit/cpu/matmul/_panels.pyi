from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from pdkit.cpu.matmul.forms import Form

# Added by Cython.
__test__: dict[str, str]

@final
class Panels:
    def __init__(
        self, form: Form, depth: int, columns: int, chunk_depth: int, zero_points: NDArray[Any] | None
    ) -> None: ...
    @property
    def nbytes(self) -> int: ...
    def pack(self, weights: NDArray[Any]) -> NDArray[np.uint8]: ...
