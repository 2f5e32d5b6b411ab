"""The descriptor of a chain of post-ops on an array."""

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, INT32, STORED, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit.attributes import Attributes
from pdkit.memory import MemoryDesc, checked_desc
from pdkit.primitives.one_source import OneSource


class Elementwise(OneSource):
    """Takes each value of ``src`` through the post-ops, into ``dst``. With none, it copies or converts.

    Parameters
    ----------
    src : MemoryDesc
        Of any rank.
    dst : MemoryDesc, optional
        Of the same shape. By default it is like ``src``.
    attr : Attributes, optional

    Attributes
    ----------
    src, dst : MemoryDesc
    accumulator_dtype : dtype
        That of the post-ops: float64 if ``dst`` has that type or float32 cannot hold ``src``, and else float32.
    is_copy : bool
        Whether the values are only moved, with no change of type. Only then may ``dst`` be of any type at all.

    Examples
    --------
    >>> attr = pdkit.Attributes(post_ops=[pdkit.Eltwise("square")])
    >>> pdkit.Elementwise.create(src=pdkit.MemoryDesc((2,), "f4"), attr=attr)(src=np.float32([2, 3])).tolist()
    [4.0, 9.0]
    """

    is_copy: bool

    def describe(  # type: ignore[override]
        self, *, src: MemoryDesc, dst: MemoryDesc | None = None, attr: Attributes | None = None
    ) -> None:
        """Check the problem and record it."""
        self._record_arrays({"src": checked_desc(src, "src")}, dst, src.shape, attr)
        changes_values = self.attr.post_ops or self.attr.scales or self.attr.zero_points
        vars(self)["is_copy"] = src.dtype == self.dst.dtype and not changes_values
        # A copy moves the bits of an int32 in a float's lane.
        fits_float32 = src.dtype == FLOAT32 or src.dtype.itemsize < 4 or (self.is_copy and src.dtype == INT32)
        accumulator = FLOAT32 if fits_float32 and self.dst.dtype != FLOAT64 else FLOAT64
        if self.is_copy and name_of(src.dtype) not in STORED:  # the epilogue cannot store it
            vars(self)["accumulator_dtype"] = accumulator
        else:
            self._record_epilogue(accumulator)

    def _finish(self, ctx: Context, sums: Array, bias_added: bool) -> None:
        if self.is_copy and getattr(sums, "dtype", None) == self.dst.dtype and sums.shape == self.dst.shape:
            ctx["dst"][...] = sums
        else:
            super()._finish(ctx, sums, bias_added)
