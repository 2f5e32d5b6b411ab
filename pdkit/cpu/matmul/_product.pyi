from typing import final

from pdkit._framework.context import Context
from pdkit._native.entry import Arguments, Entry
from pdkit.cpu.matmul._panels import Panels
from pdkit.cpu.matmul.blocking import Blocking, Stack
from pdkit.cpu.matmul.forms import Form

# Added by Cython.
__test__: dict[str, str]

FEW_ROWS: int

@final
class Product(Entry):
    def __init__(
        self,
        ctx: Context,
        arguments: Arguments,
        form: Form,
        panels: Panels,
        stack: Stack,
        blocking: Blocking,
        packed: object,
    ) -> None: ...
