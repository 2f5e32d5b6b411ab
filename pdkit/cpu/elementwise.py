"""``Elementwise`` on the CPU: the pass that ``ctx.finish`` makes, kept as an entry."""

from pdkit._arrays.dtypes import STORED
from pdkit._framework.context import Context
from pdkit._framework.description import epilogue_of
from pdkit._framework.native import NativeImplementation
from pdkit._native.entry import Arguments, Entry, Leeway
from pdkit.primitives.elementwise.descriptor import Elementwise


class TiledElementwise(NativeImplementation, Elementwise):
    supports = frozenset({"post_ops", "strided_views"})
    dtypes = STORED

    def make_entry(self, ctx: Context, arguments: Arguments) -> Entry:
        source = arguments.read("src", self.src, Leeway.STRIDED_VIEWS)
        return epilogue_of(self).pass_over(source, ctx["dst"], ctx.operands, arguments, ctx)
