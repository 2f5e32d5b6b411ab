"""Implementations whose whole call runs in native code."""

from typing import Any

from pdkit._framework.constants import Constants
from pdkit._framework.context import Context
from pdkit._framework.description import Description
from pdkit._native.entry import Arguments, Entry


class NativeImplementation(Description):
    """Comes before a kind of primitive in the bases of a class that defines ``make_entry`` and not ``execute``.

    A plan keeps the entry of its first call, and from then on runs it with no Python. A subclass that overrides
    ``execute`` is called like any other implementation, and may call this one.
    """

    # Whether the entry asks for the weights and the bias like any other array, and nothing checks their values.
    # Then even a function's plan can keep it.
    reads_weights_afresh = False
    # Whether a call that brings plain weights packs them first. If not, the entry must take either form.
    packs_in_each_call = True

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        """Bind a driver to this call's constants, and to the arrays that it asks ``arguments`` for."""
        raise NotImplementedError(f"{self.name} does not define make_entry()")

    def execute(self, ctx: Context) -> None:
        arguments = Arguments(ctx.arrays, ctx.operands)
        arguments.run(self.make_entry(ctx, arguments), ctx.scratchpad.buffer)

    def _pack(self, constants: Constants) -> Any:
        return super()._pack(constants) if self.packs_in_each_call else None
