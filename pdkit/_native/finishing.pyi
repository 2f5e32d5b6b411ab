from typing import Any, final

from pdkit._native.entry import Argument, Entry
from pdkit._native.epilogue import BoundEpilogue
from pdkit._native.table import Kernels

# Added by Cython.
__test__: dict[str, str]

@final
class Finishing(Entry):
    def __init__(
        self, kernels: Kernels, epilogue: BoundEpilogue, source: Argument, folded: Any, only_stores: bool
    ) -> None: ...
