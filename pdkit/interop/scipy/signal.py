"""The convolutions of ``scipy.signal``."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pdkit._arguments import is_one_of
from pdkit._arrays.dtypes import FLOAT32, FLOAT64, DType
from pdkit._arrays.intake import Array
from pdkit.errors import InvalidArgument
from pdkit.interop.scipy import _resampling
from pdkit.interop.scipy._convolution import MODES, Stretches, convolved, stretches_for

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "oaconvolve", "upfirdn"]

# "fft" leaves the choice open, since an output is as accurate either way, and a short kernel is quicker directly.
_ALGORITHMS = {"auto": "auto", "fft": "auto", "direct": "direct"}
_BOUNDARIES = {
    "fill": "zeros",
    "pad": "zeros",
    "wrap": "circular",
    "circular": "circular",
    "symm": "symmetric",
    "symmetric": "symmetric",
}


def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Any:
    """Convolve two arrays of the same rank.

    Parameters
    ----------
    in1, in2 : array_like
        One of them may be longer than 1 along at most three axes.
    mode : {"full", "same", "valid"}
        Every output, the middle ones in the shape of ``in1``, or those in which the arrays overlap wholly.
    method : {"auto", "fft", "direct"}
        "direct" rules out the FFT. The other two use it where it costs less.

    Returns
    -------
    ndarray
        A new array.

    Examples
    --------
    >>> from pdkit.interop.scipy import signal
    >>> signal.convolve([1, 2, 3], [1, 10]).tolist()
    [1, 12, 23, 30]
    """
    a, b = _same_rank(in1, in2)
    if a.ndim == 0:
        return a * b
    _check_choice(mode, "mode", MODES)
    _check_choice(method, "method", _ALGORITHMS)
    stretches, dtype = stretches_for(mode, a.shape, b.shape, range(a.ndim)), np.result_type(a, b)
    if not (a.size and b.size):
        if method == "fft":
            return np.empty(0, dtype)
        raise InvalidArgument(f"in1 and in2 have {a.size} and {b.size} values, and need at least one each")
    if a.ndim > 1 and ((dtype.kind == "b" and method != "fft") or (dtype == np.float16 and method == "direct")):
        raise InvalidArgument(f"{dtype} arrays of {a.ndim} axes need method='fft', or another type")
    return convolved(a, b, stretches, dtype, _ALGORITHMS[method])


def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Any:
    """Correlate two arrays: convolve the first with the second's reversed conjugate.

    Parameters
    ----------
    in1, in2, mode, method
        As in ``convolve``.

    Returns
    -------
    ndarray
        A new array.

    Examples
    --------
    >>> from pdkit.interop.scipy import signal
    >>> signal.correlate([1, 2, 3], [1, 10]).tolist()
    [10, 21, 32, 3]
    """
    a, b = _same_rank(in1, in2)
    return convolve(a, _mirrored(b), mode, method)


def convolve2d(in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    """Convolve two images, with a choice of what lies around the first.

    Parameters
    ----------
    in1, in2 : array_like
        With two axes.
    mode : {"full", "same", "valid"}
        As in ``convolve``.
    boundary : {"fill", "wrap", "symm"}
    fillvalue : number
        The value around ``in1``, for "fill".

    Returns
    -------
    ndarray
        A new array.

    Examples
    --------
    >>> from pdkit.interop.scipy import signal
    >>> signal.convolve2d([[1, 2, 3]], [[1, 10]], boundary="wrap").tolist()
    [[31, 12, 23, 31]]
    """
    a, b = _images(in1, in2, mode)
    return _with_boundary(a, b, stretches_for(mode, a.shape, b.shape, (0, 1)), mode, boundary, fillvalue)


def correlate2d(in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    """Correlate two images, with a choice of what lies around the first.

    Parameters
    ----------
    in1, in2, mode, boundary, fillvalue
        As in ``convolve2d``.

    Returns
    -------
    ndarray
        A new array.

    Examples
    --------
    >>> from pdkit.interop.scipy import signal
    >>> signal.correlate2d([[1, 2, 3]], [[1, 10]], "same").tolist()
    [[21, 32, 3]]
    """
    a, b = _images(in1, in2, mode)
    stretches = stretches_for(mode, a.shape, b.shape, (0, 1))
    if mode == "same":  # an even kernel's middle is rounded the other way here
        stretches = {axis: (b.shape[axis] // 2, a.shape[axis]) for axis in stretches}
    result = _with_boundary(a, _mirrored(b), stretches, mode, boundary, fillvalue)
    # Where only the first image fits inside the second, SciPy conjugates that one instead.
    return result.conj() if mode == "valid" and a.size < b.size else result


def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Any = None) -> Any:
    """Convolve two arrays along some axes, and broadcast them along the others. Integers give floats.

    Parameters
    ----------
    in1, in2, mode
        As in ``convolve``.
    axes : int or several, optional
        By default, all.

    Returns
    -------
    ndarray
        A new array.

    Examples
    --------
    >>> from pdkit.interop.scipy import signal
    >>> signal.fftconvolve([[1, 2], [3, 4]], [[1, 10]], axes=1).tolist()
    [[1.0, 12.0, 20.0], [3.0, 34.0, 40.0]]
    """
    a, b = _same_rank(in1, in2)
    if a.ndim == 0:
        return a * b
    if not (a.size and b.size):
        return np.empty(0)
    axes = [axis for axis in _checked_axes(axes, a.ndim) if a.shape[axis] > 1 and b.shape[axis] > 1]
    others = [axis for axis in range(a.ndim) if axis not in axes]
    if any(a.shape[axis] != b.shape[axis] and 1 not in (a.shape[axis], b.shape[axis]) for axis in others):
        raise InvalidArgument(f"in1 {a.shape} and in2 {b.shape} do not broadcast along the axes {others}")
    _check_choice(mode, "mode", MODES)
    for axis in others if mode == "same" else ():
        if a.shape[axis] == 1:
            b = b.take([(b.shape[axis] - 1) // 2], axis)
    if not axes:
        return a * b
    dtype = np.result_type(*(FLOAT64 if each.dtype.kind in "biuO" else each.dtype for each in (a, b)), FLOAT32)
    return convolved(a, b, stretches_for(mode, a.shape, b.shape, axes), dtype)


def oaconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Any = None) -> Any:
    """The same as ``fftconvolve``, which already works in blocks.

    Parameters
    ----------
    in1, in2, mode, axes
        As in ``fftconvolve``.

    Returns
    -------
    ndarray
        A new array.

    Examples
    --------
    >>> from pdkit.interop.scipy import signal
    >>> signal.oaconvolve([1, 2, 3], [1, 10], "valid").tolist()
    [12.0, 23.0]
    """
    return fftconvolve(in1, in2, mode, axes)


def upfirdn(
    h: ArrayLike, x: ArrayLike, up: int = 1, down: int = 1, axis: int = -1, mode: str = "constant", cval: Any = 0
) -> Any:
    """Resample: put zeros between the samples, convolve in full, and keep some of the outputs.

    Parameters
    ----------
    h : array_like
        The filter, with one axis.
    x : array_like
    up, down : int
        How far apart the samples are put, and how far apart the outputs are taken.
    axis : int
    mode : str
        What lies beyond the ends: "constant", "edge", "wrap", "symmetric", "reflect", "antisymmetric", "antireflect",
        "smooth" or "line".
    cval : number
        The value there, for "constant".

    Returns
    -------
    ndarray
        A new array.

    Examples
    --------
    >>> from pdkit.interop.scipy import signal
    >>> signal.upfirdn([0.5, 1, 0.5], [2, 4], up=2).tolist()
    [1.0, 2.0, 3.0, 4.0, 2.0]
    """
    samples, taps = np.asarray(x), np.asarray(h)
    if taps.ndim != 1 or not taps.size:
        raise InvalidArgument(f"h must be a line of one or more taps, and has shape {taps.shape}")
    dtype, up, down = np.result_type(taps, samples, FLOAT32), int(up), int(down)
    if min(up, down) < 1:
        raise InvalidArgument(f"up and down must be 1 or more, not {up} and {down}")
    axis = np.lib.array_utils.normalize_axis_index(axis, samples.ndim)
    _check_choice(mode.lower(), "mode", _resampling.MODES)
    if dtype.char not in "fdFD":
        raise TypeError(f"upfirdn works in real or complex floats of 32 or 64 bits, not {dtype}")
    if isinstance(cval, str | bytes):
        raise TypeError(f"cval must be a number, not {cval!r}")
    fill = complex(cval) if dtype.kind == "c" else float(cval)
    return _resampling.resampled(taps, samples, dtype, _resampling.Rates(up, down), axis, mode.lower(), fill)


def _check_choice(value: Any, name: str, choices: Any) -> None:
    if not is_one_of(value, choices):
        raise InvalidArgument(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _same_rank(in1: ArrayLike, in2: ArrayLike) -> tuple[Array, Array]:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise InvalidArgument(f"in1 {a.shape} and in2 {b.shape} must have as many axes as each other")
    return a, b


def _mirrored(kernel: Array) -> Array:
    return np.flip(kernel.conj() if kernel.dtype.kind == "c" else kernel)


def _checked_axes(axes: Any, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    try:
        listed = [operator.index(axis) for axis in (axes if np.iterable(axes) else [axes])]
    except TypeError:
        raise InvalidArgument(f"axes must be None, an integer or several, not {axes!r}") from None
    if not listed or not all(-rank <= axis < rank for axis in listed):
        raise InvalidArgument(f"axes must name one or more of the {rank} axes, not {listed}")
    if len({axis % rank for axis in listed}) < len(listed):
        raise InvalidArgument(f"axes {listed} name an axis twice")
    return [axis % rank for axis in listed]


def _images(in1: ArrayLike, in2: ArrayLike, mode: str) -> tuple[Array, Array]:
    a, b = _same_rank(in1, in2)
    if a.ndim != 2:
        raise InvalidArgument(f"in1 {a.shape} and in2 {b.shape} must have two axes")
    _check_choice(mode, "mode", MODES)
    return a, b


def _with_boundary(a: Array, b: Array, stretches: Stretches, mode: str, boundary: str, fillvalue: Any) -> Array:
    _check_choice(boundary, "boundary", _BOUNDARIES)
    dtype = np.result_type(a, b)
    if dtype.kind not in "iufc" or dtype == np.float16:
        raise InvalidArgument(f"images cannot be {dtype} here")
    padding_mode = _BOUNDARIES[boundary]
    fill = _fill_value(fillvalue, dtype) if padding_mode == "zeros" else 0
    if mode == "valid":  # no output meets the boundary
        return convolved(a, b, stretches, dtype)
    return convolved(a, b, stretches, dtype, "auto", padding_mode, fill)


def _fill_value(fillvalue: Any, dtype: DType) -> Any:
    try:
        return np.asarray(fillvalue, dtype).reshape(())[()]
    except (TypeError, ValueError, OverflowError):
        raise InvalidArgument(f"fillvalue must be one number that {dtype} can hold, not {fillvalue!r}") from None
