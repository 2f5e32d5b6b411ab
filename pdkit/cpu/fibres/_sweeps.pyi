from typing import Any

from typing_extensions import disjoint_base

from pdkit._native.entry import Entry

# Added by Cython.
__test__: dict[str, str]
__pyx_capi__: dict[str, object]

FIBRE_ARRAYS: int

@disjoint_base
class FibreEntry(Entry):
    def __init__(self, binding: Any) -> None: ...
