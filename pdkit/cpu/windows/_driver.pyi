from typing import Any, final

from pdkit._native.entry import Arguments, Entry

# Added by Cython.
__test__: dict[str, str]

TABLE_SLACK: int

@final
class WindowsEntry(Entry):
    def __init__(self, layout: Any, arguments: Arguments, epilogue: Any, constants: Any, region: Any) -> None: ...
