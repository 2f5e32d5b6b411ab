"""Maximum and average pooling in one call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, DTypeLike

from pdkit._arguments import as_flag, as_integer, entries_of
from pdkit._framework.axes import check_channel_axis
from pdkit._framework.functions import call
from pdkit._framework.options import Options
from pdkit.memory import Dims
from pdkit.post_ops import PostOp
from pdkit.primitives.images import ImageOperation
from pdkit.primitives.pooling.descriptor import Pooling
from pdkit.primitives.pooling.geometry import pooled_sizes, pooling_window


class Settings(NamedTuple):
    mode: str
    kernel: Any
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    ceil_mode: Any = False
    count_include_pad: Any = True
    channel_axis: Any = 1


def _integers(value: Any, name: str, depth: int = 1) -> Any:
    """An int, or tuples of them that are nested this deep."""
    entries = entries_of(value, name) if depth else None
    return as_integer(value, name) if entries is None else tuple([_integers(each, name, depth - 1) for each in entries])


class PoolingOperation(ImageOperation):
    kind = Pooling

    def checked_settings(self, settings: Any) -> Hashable:
        mode, kernel, stride, padding, dilation, ceil_mode, count_include_pad, channel_axis = settings
        check_channel_axis(channel_axis)
        return Settings(
            mode,
            _integers(kernel, "kernel"),
            None if stride is None else _integers(stride, "stride"),
            padding if isinstance(padding, str) else _integers(padding, "padding", 2),
            _integers(dilation, "dilation"),
            as_flag(ceil_mode, "ceil_mode"),
            as_flag(count_include_pad, "count_include_pad"),
            int(channel_axis),
        )

    def problem_for(self, sizes: Dims) -> tuple[dict[str, Any], Dims]:
        problem = self.settings._asdict()
        del problem["channel_axis"]
        window = pooling_window(sizes, *self.settings[1:5])
        return problem, pooled_sizes(sizes, window, self.settings.ceil_mode)


def max_pool(
    x: ArrayLike,
    kernel: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    channel_axis: int = 1,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """The largest value in each window, or NaN if the window has one. The padding never wins.

    Parameters
    ----------
    x : array_like
        (N, C, *spatial), with 1 to 3 spatial axes.
    kernel, dilation : int or one for each axis
    stride : int or one for each axis, optional
        By default it is ``kernel``.
    padding : int, or an int or a (before, after) pair for each axis, or "valid" or "same"
    ceil_mode : bool
        Keep a last window that overhangs the end, unless it would start in the padding.
    channel_axis : {1, -1}
        -1 means that ``x`` and the result are (N, *spatial, C).
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied in order.
    dtype : dtype, optional
        The result's type. By default it is that of ``x``, or float64 for integers that are not 8-bit.
    implementation : type, optional
        Use this subclass of ``Pooling``, with no fallback.
    extras : dict, optional
        Attributes for an implementation of your own.
    out : array, optional
        Where to write the result.

    Returns
    -------
    ndarray
        ``out``, or a new array in the memory order of ``x``.

    Examples
    --------
    >>> pdkit.max_pool([[[1.0, 3.0, 2.0, 0.0, 5.0]]], 2, ceil_mode=True).tolist()
    [[[3.0, 2.0, 5.0]]]
    """
    settings = "max", kernel, stride, padding, dilation, ceil_mode, True, channel_axis
    return call(PoolingOperation, settings, Options(post_ops, dtype, implementation, extras), (x,), (), (out,))


def avg_pool(
    x: ArrayLike,
    kernel: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    channel_axis: int = 1,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """The average of each window. An 8-bit result is the exact average, rounded to even.

    Parameters
    ----------
    x, kernel, stride, padding, dilation, ceil_mode, channel_axis, post_ops, dtype, implementation, extras, out
        As in ``max_pool``.
    count_include_pad : bool
        Whether the padding counts, as zeros. What ``ceil_mode`` makes a window overhang beyond it never does.

    Returns
    -------
    ndarray
        ``out``, or a new array in the memory order of ``x``.

    Examples
    --------
    >>> pdkit.avg_pool([[[2.0, 4.0, 6.0]]], 2, padding=(1, 0), count_include_pad=False).tolist()
    [[[2.0, 5.0]]]
    """
    settings = "avg", kernel, stride, padding, dilation, ceil_mode, count_include_pad, channel_axis
    return call(PoolingOperation, settings, Options(post_ops, dtype, implementation, extras), (x,), (), (out,))
