from typing import Any, final

from pdkit._native.entry import Argument, Arguments
from pdkit._native.table import Kernels
from pdkit.cpu.fibres._sweeps import FibreEntry

# Added by Cython.
__test__: dict[str, str]

@final
class ReductionEntry(FibreEntry):
    def __init__(self, binding: Any, name: str) -> None: ...

@final
class SoftmaxEntry(FibreEntry):
    def __init__(self, binding: Any, is_log: bool) -> None: ...

@final
class Parameter:
    def __init__(self, arguments: Arguments, kernels: Kernels, array: Argument, folded: Any, region: Any) -> None: ...

@final
class NormalizationEntry(FibreEntry):
    def __init__(
        self, binding: Any, scale: Parameter | None, shift: Parameter | None, channels: int, eps: float, is_rms: bool
    ) -> None: ...
