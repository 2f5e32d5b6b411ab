from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from pdkit.cpu.matmul._panels import Panels

# Added by Cython.
__test__: dict[str, str]

@final
class Staging:
    def __init__(
        self,
        panels: Panels,
        source_type: np.dtype[Any],
        staged_type: np.dtype[Any],
        zero_points: NDArray[np.int32] | None,
    ) -> None: ...
