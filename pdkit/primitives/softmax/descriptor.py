"""The descriptor of a softmax."""

from pdkit._arguments import as_flag
from pdkit.attributes import Attributes
from pdkit.memory import Dims, MemoryDesc
from pdkit.primitives.one_source import OneSource, axes_field, axes_in, checked_floats


class Softmax(OneSource):
    """exp(``src``) over its sum along some axes, or the logarithm of that.

    Parameters
    ----------
    src : MemoryDesc
        Floating point, of any rank.
    axis : int or tuple of ints
    log : bool
    dst : MemoryDesc, optional
        Of the same shape. By default it is like ``src``.
    attr : Attributes, optional

    Attributes
    ----------
    src, dst : MemoryDesc
    axes : tuple of ints
        Counted from the front, in order.
    log : bool
    accumulator_dtype : dtype
        float64 if ``src`` or ``dst`` is, and else float32.

    Examples
    --------
    >>> pdkit.Softmax.create(src=pdkit.MemoryDesc((2,), "f4"))(src=np.float32([3, 3])).tolist()
    [0.5, 0.5]
    """

    axes: Dims
    log: bool

    def describe(  # type: ignore[override]
        self,
        *,
        src: MemoryDesc,
        axis: int | Dims = -1,
        log: bool = False,
        dst: MemoryDesc | None = None,
        attr: Attributes | None = None,
    ) -> None:
        """Check the problem and record it."""
        self._record_arrays({"src": checked_floats(src)}, dst, src.shape, attr)
        self._record_float_epilogue()
        vars(self).update(axes=axes_in(src.shape, axis), log=as_flag(log, "log"))

    def _summary(self) -> list[str]:
        return [*super()._summary(), axes_field(self.axes), "log" * self.log]
