"""One short function for each operator. It takes a ``Builder``, and then the operator's own arguments."""

from pdkit.interop.torch.compiler.translations import elementwise, layers, shapes, windows  # noqa: F401
from pdkit.interop.torch.compiler.translations.table import find_call, only_reads

__all__ = ["find_call", "only_reads"]
