from typing import Any, final

from pdkit._native.entry import Arguments, Entry

# Added by Cython.
__test__: dict[str, str]

MOST_PARTS: int

@final
class RecurrentEntry(Entry):
    def __init__(
        self, problem: Any, arguments: Arguments, ctx: Any, epilogue: Any, weights: Any, bias: Any, scales: Any
    ) -> None: ...
