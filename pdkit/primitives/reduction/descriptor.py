"""The descriptor of a reduction."""

from typing import Any

from pdkit._arguments import as_flag, is_one_of
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense_desc
from pdkit.primitives.one_source import OneSource, axes_field, axes_in, checked_floats

ALGORITHMS = ("sum", "mean", "max", "min")


def checked_algorithm(name: Any) -> str:
    if not is_one_of(name, ALGORITHMS):
        raise InvalidArgument(f"unknown reduction {name!r}; choose from {', '.join(ALGORITHMS)}")
    return str(name)


def reduced_axes(shape: Dims, axis: Any) -> Dims:
    return tuple(range(len(shape))) if axis is None else axes_in(shape, axis)


def usual_result(src: MemoryDesc, axes: Dims, keepdims: bool) -> MemoryDesc:
    """In the memory order of ``src`` if it has the same axes, and else in C order."""
    shape = [1 if axis in axes else size for axis, size in enumerate(src.shape) if keepdims or axis not in axes]
    return dense_desc(tuple(shape), src.dtype, src.device, keepdims and src.channels_last)


class Reduction(OneSource):
    """The sum, mean, maximum or minimum of ``src`` along some axes.

    Parameters
    ----------
    src : MemoryDesc
        Floating point, of any rank.
    algorithm : {"sum", "mean", "max", "min"}
    axis : int or tuple of ints, optional
        By default all of them.
    keepdims : bool
        Whether those axes stay in ``dst``, with a size of 1.
    dst : MemoryDesc, optional
        By default it has the type of ``src``.
    attr : Attributes, optional

    Attributes
    ----------
    src, dst : MemoryDesc
    algorithm : str
    axes : tuple of ints
        Counted from the front, in order.
    keepdims : bool
    accumulator_dtype : dtype
        float64 if ``src`` or ``dst`` is, and else float32.

    Examples
    --------
    >>> largest = pdkit.Reduction.create(src=pdkit.MemoryDesc((2, 2), "f4"), algorithm="max", axis=1)
    >>> largest(src=np.float32([[1, 2], [4, 3]])).tolist()
    [2.0, 4.0]
    """

    algorithm: str
    axes: Dims
    keepdims: bool

    def describe(  # type: ignore[override]
        self,
        *,
        src: MemoryDesc,
        algorithm: str,
        axis: int | Dims | None = None,
        keepdims: bool = False,
        dst: MemoryDesc | None = None,
        attr: Attributes | None = None,
    ) -> None:
        """Check the problem and record it."""
        algorithm, keepdims = checked_algorithm(algorithm), as_flag(keepdims, "keepdims")
        axes = reduced_axes(checked_floats(src).shape, axis)
        if algorithm in ("max", "min") and any(src.shape[each] == 0 for each in axes):
            raise InvalidArgument(f"axes {axes} of shape {src.shape} have no values to take the {algorithm} of")
        usual = usual_result(src, axes, keepdims)
        self._record_arrays({"src": src}, usual if dst is None else dst, usual.shape, attr)
        self._record_float_epilogue()
        vars(self).update(algorithm=algorithm, axes=axes, keepdims=keepdims)

    def _summary(self) -> list[str]:
        return [*super()._summary(), self.algorithm, axes_field(self.axes)]
