"""The descriptor of maximum and average pooling."""

import math
from typing import Any

from pdkit._arguments import as_flag, is_one_of
from pdkit._arrays.dtypes import FLOAT32, FLOAT64, is_integer
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc
from pdkit.primitives.convolution.geometry import Pairs
from pdkit.primitives.images import checked_image
from pdkit.primitives.one_source import OneSource
from pdkit.primitives.pooling.geometry import pooled_sizes, pooling_window

# With fewer taps than this, float32 holds a sum of 8-bit values, and its quotient rounds as the exact one would.
EXACT_TAPS = 2**16


class Pooling(OneSource):
    """The maximum or the average of each window of ``src``, through the post-ops into ``dst``.

    Parameters
    ----------
    src : MemoryDesc
        (N, C, *spatial), with 1 to 3 spatial axes.
    mode : {"max", "avg"}
    kernel, stride, padding, dilation, ceil_mode, count_include_pad
        As in ``max_pool`` and ``avg_pool``.
    dst : MemoryDesc, optional
        By default it has the type and the memory order of ``src``.
    attr : Attributes, optional

    Attributes
    ----------
    src, dst : MemoryDesc
    mode : str
    kernel, stride, dilation : tuple
        An int for each spatial axis.
    padding : tuple
        A (before, after) pair for each. With ``ceil_mode``, the last window may reach beyond it.
    ceil_mode, count_include_pad : bool
    accumulator_dtype : dtype
        That of the values that ``ctx.finish`` takes: the maxima, or the averages once they are divided.

    Examples
    --------
    >>> pooling = pdkit.Pooling.create(src=pdkit.MemoryDesc((1, 1, 4), "f4"), mode="max", kernel=2)
    >>> pooling(src=np.float32([[[1, 3, 2, 0]]])).tolist()
    [[[3.0, 2.0]]]
    """

    mode: str
    kernel: Dims
    stride: Dims
    dilation: Dims
    padding: Pairs
    ceil_mode: bool
    count_include_pad: bool

    def describe(  # type: ignore[override]
        self,
        *,
        src: MemoryDesc,
        mode: str,
        kernel: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        dst: MemoryDesc | None = None,
        attr: Attributes | None = None,
    ) -> None:
        """Check the problem and record it."""
        sizes = checked_image(src).shape[2:]
        if not is_one_of(mode, ("max", "avg")):
            raise InvalidArgument(f"mode must be 'max' or 'avg', not {mode!r}")
        window, ceil_mode = pooling_window(sizes, kernel, stride, padding, dilation), as_flag(ceil_mode, "ceil_mode")
        self._record_arrays({"src": src}, dst, (*src.shape[:2], *pooled_sizes(sizes, window, ceil_mode)), attr)
        vars(self).update(
            mode=mode,
            kernel=window.kernel,
            stride=window.stride,
            dilation=window.dilation,
            padding=window.padding,
            ceil_mode=ceil_mode,
            count_include_pad=as_flag(count_include_pad, "count_include_pad"),
        )
        has_long_sums = mode == "avg" and is_integer(src.dtype) and math.prod(window.kernel) >= EXACT_TAPS
        self._record_epilogue(FLOAT64 if has_long_sums or FLOAT64 in (src.dtype, self.dst.dtype) else FLOAT32)

    def _summary(self) -> list[str]:
        geometry = f"kernel:{self.kernel} stride:{self.stride} padding:{self.padding} dilation:{self.dilation}"
        return [*super()._summary(), self.mode, geometry.replace(", ", "x").replace(",", "")]
