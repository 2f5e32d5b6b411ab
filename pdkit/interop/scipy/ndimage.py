"""The linear filters of ``scipy.ndimage``."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from pdkit._arrays.intake import Array
from pdkit.interop.scipy import _image_arguments as arguments
from pdkit.interop.scipy import _image_filters as filters
from pdkit.interop.scipy._correlation import Sliding
from pdkit.interop.scipy._image_arguments import checked_axes, checked_output, for_each_axis
from pdkit.interop.scipy._numbers import store

__all__ = [
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "gaussian_filter",
    "gaussian_filter1d",
    "gaussian_laplace",
    "laplace",
    "sobel",
    "uniform_filter",
    "uniform_filter1d",
]

# A Gaussian no wider than this leaves its axis alone.
_NEGLIGIBLE_SIGMA = 1e-15


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """Correlate an array with a kernel, whose conjugate is used if it is complex.

    Parameters
    ----------
    input : array_like
    weights : array_like
        With an axis for each of ``axes``. At most three may be longer than 1.
    output : ndarray or dtype, optional
        Where to write the result, or its type. By default that is the input's.
    mode : {"reflect", "constant", "nearest", "mirror", "wrap"}
        What lies beyond the edges. "reflect" repeats the value at the edge, and "mirror" does not.
    cval : number
        The value there, for "constant".
    origin : int or one for each axis
        Moves the tap that lies over the output, which is number ``size // 2``.
    axes : int or several, optional
        Those to filter along. By default, all.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.correlate([[1, 2, 3]], [[1, 0, 10]]).tolist()
    [[21, 31, 32]]
    """
    return _with_kernel(np.asarray(input), np.asarray(weights), output, mode, cval, origin, axes, is_flipped=False)


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """Convolve an array with a kernel.

    Parameters
    ----------
    input, weights, output, mode, cval, origin, axes
        As in ``correlate``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.convolve([[1, 2, 3]], [[1, 0, 10]]).tolist()
    [[12, 13, 23]]
    """
    return _with_kernel(np.asarray(input), np.asarray(weights), output, mode, cval, origin, axes, is_flipped=True)


def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    """Correlate each line of an array with a kernel, whose conjugate is used if it is complex.

    Parameters
    ----------
    weights : array_like
        With one axis.
    axis : int
    input, output, mode, cval, origin
        As in ``correlate``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.correlate1d([1, 2, 3], [1, 10], mode="constant").tolist()
    [10, 21, 32]
    """
    return _with_line(np.asarray(input), np.asarray(weights), axis, output, mode, cval, origin, is_flipped=False)


def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    """Convolve each line of an array with a kernel.

    Parameters
    ----------
    weights : array_like
        With one axis.
    axis : int
    input, output, mode, cval, origin
        As in ``correlate``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.convolve1d([1, 2, 3], [1, 10], mode="constant").tolist()
    [12, 23, 30]
    """
    return _with_line(np.asarray(input), np.asarray(weights), axis, output, mode, cval, origin, is_flipped=True)


def gaussian_filter(
    input: ArrayLike,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    """Blur an array with a Gaussian, or take a derivative of the blurred array.

    Parameters
    ----------
    sigma : float or one for each axis
        The standard deviation, in pixels.
    order : int or one for each axis
        That of the derivative.
    mode : str or one for each axis
    truncate : float
        The kernel's radius, in standard deviations.
    radius : int or one for each axis, optional
        The same in pixels, which overrides ``truncate``.
    input, output, cval, axes
        As in ``correlate``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.gaussian_filter([0.0, 0.0, 1.0, 0.0, 0.0], 1).round(2).tolist()
    [0.06, 0.24, 0.4, 0.24, 0.06]
    """
    x = np.asarray(input)
    out = checked_output(output, x)
    return filters.filter_lines(x, out, _gaussians(x, sigma, order, mode, truncate, radius, axes), cval)


def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Any:
    """``gaussian_filter`` along one axis.

    Parameters
    ----------
    axis : int
    input, sigma, order, output, mode, cval, truncate, radius
        As in ``gaussian_filter``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.gaussian_filter1d(np.arange(20.0), 1, order=1)[10].round(3).item()
    1.0
    """
    line = filters.gaussian(axis, sigma, order, mode, truncate, radius)
    return _with_line(np.asarray(input), line.weights, axis, output, mode, cval, 0, is_flipped=False)


def gaussian_laplace(
    input: ArrayLike,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    truncate: float = 4.0,
    radius: Any = None,
) -> Any:
    """The sum of the second derivatives of an array that a Gaussian has blurred.

    Parameters
    ----------
    input, sigma, output, mode, cval, axes, truncate, radius
        As in ``gaussian_filter``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.gaussian_laplace(np.arange(20.0) ** 2, 1, truncate=8)[10].round(3).item()
    2.0
    """
    x = np.asarray(input)
    axes = checked_axes(axes, x.ndim)
    sigmas = arguments.spread(for_each_axis(sigma, "sigma", len(axes)), axes, x.ndim)
    out = checked_output(output, x)
    terms = [
        _gaussians(x, sigmas, [2 * (other == axis) for other in range(x.ndim)], its_mode, truncate, radius, None)
        for axis, its_mode in zip(axes, for_each_axis(mode, "mode", len(axes)), strict=True)
    ]
    return filters.sum_of_filters(x, out, terms, cval)


def laplace(input: ArrayLike, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None) -> Any:
    """The sum of an array's second differences.

    Parameters
    ----------
    mode : str or one for each axis
    input, output, cval, axes
        As in ``correlate``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.laplace([0, 1, 4, 9]).tolist()
    [1, 2, 2, -5]
    """
    x = np.asarray(input)
    out, axes = checked_output(output, x), checked_axes(axes, x.ndim)
    modes = zip(axes, for_each_axis(mode, "mode", len(axes)), strict=True)
    return filters.sum_of_filters(x, out, [[filters.centred(axis, [1, -2, 1], each)] for axis, each in modes], cval)


def sobel(input: ArrayLike, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    """A central difference along one axis, smoothed along all the others.

    Parameters
    ----------
    axis : int
    mode : str or one for each axis
    input, output, cval
        As in ``correlate``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.sobel([[0, 1, 4]]).tolist()
    [[4, 16, 12]]
    """
    x = np.asarray(input)
    axis = normalize_axis_index(axis, x.ndim)
    out, modes = checked_output(output, x), for_each_axis(mode, "mode", x.ndim)
    smoothing = [filters.centred(other, [1, 2, 1], modes[other]) for other in range(x.ndim) if other != axis]
    return filters.filter_lines(x, out, [filters.centred(axis, [-1, 0, 1], modes[axis]), *smoothing], cval)


def uniform_filter(
    input: ArrayLike,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    """The mean of a box around each value.

    Parameters
    ----------
    size : int or one for each axis
    mode : str or one for each axis
    input, output, cval, origin, axes
        As in ``correlate``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.uniform_filter([[0.0, 3.0, 9.0]]).tolist()
    [[1.0, 4.0, 7.0]]
    """
    x = np.asarray(input)
    out, axes = checked_output(output, x, x.dtype.kind == "c"), checked_axes(axes, x.ndim)
    named = {"size": size, "mode": mode, "origin": origin}
    settings = zip(axes, *(for_each_axis(value, name, len(axes)) for name, value in named.items()), strict=True)
    lines = [
        filters.uniform(axis, int(taps), its_mode, shift, x) for axis, taps, its_mode, shift in settings if taps > 1
    ]
    return filters.filter_lines(x, out, lines, cval)


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    """``uniform_filter`` along one axis.

    Parameters
    ----------
    size, axis : int
    input, output, mode, cval, origin
        As in ``correlate``.

    Returns
    -------
    ndarray
        The result, which is ``output`` if that is an array.

    Examples
    --------
    >>> from pdkit.interop.scipy import ndimage
    >>> ndimage.uniform_filter1d([0.0, 2.0, 8.0], 2).tolist()
    [0.0, 1.0, 5.0]
    """
    x = np.asarray(input)
    line = filters.uniform(normalize_axis_index(axis, x.ndim), size, mode, origin, x)
    return filters.filter_lines(x, checked_output(output, x, x.dtype.kind == "c"), [line], cval)


def _gaussians(
    x: Array, sigma: Any, order: Any, mode: Any, truncate: Any, radius: Any, axes: Any
) -> list[filters.Line]:
    axes, named = checked_axes(axes, x.ndim), {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    settings = zip(axes, *(for_each_axis(value, name, len(axes)) for name, value in named.items()), strict=True)
    return [
        filters.gaussian(axis, width, degree, its_mode, truncate, reach)
        for axis, width, degree, its_mode, reach in settings
        if width > _NEGLIGIBLE_SIGMA
    ]


def _with_line(
    x: Array, w: Array, axis: Any, output: Any, mode: Any, cval: Any, origin: Any, is_flipped: bool
) -> Array:
    w = w[::-1] if is_flipped else w.conj() if w.dtype.kind == "c" else w
    out = checked_output(output, x, arguments.has_complex_result(x, w, cval))
    if w.ndim != 1 or not w.size:
        raise RuntimeError(f"weights must be a line of one or more, and have shape {w.shape}")
    axis, before = normalize_axis_index(axis, x.ndim), arguments.padding_before(w.size, origin, is_flipped)

    def apply(data: Array, weights: Array, result: Array, fill: Any) -> Array:
        return filters.filter_lines(data, result, [filters.Line(axis, weights, before, mode)], fill)

    return filters.with_any_weights(apply, x, w, out, cval)


def _with_kernel(
    x: Array, w: Array, output: Any, mode: Any, cval: Any, origin: Any, axes: Any, is_flipped: bool
) -> Array:
    axes = checked_axes(axes, x.ndim)
    origins = arguments.spread(for_each_axis(origin, "origin", len(axes)), axes, x.ndim)
    if w.ndim != len(axes) or not w.size:
        raise RuntimeError(f"weights of shape {w.shape} are not a kernel for {len(axes)} axes")
    w = np.flip(w) if is_flipped else w.conj() if w.dtype.kind == "c" else w
    w = np.expand_dims(w, [axis for axis in range(x.ndim) if axis not in axes])
    starts = [arguments.padding_before(taps, shift, is_flipped) for taps, shift in zip(w.shape, origins, strict=True)]
    padding = {axis: (before, w.shape[axis] - 1 - before) for axis, before in enumerate(starts)}
    out, mode = checked_output(output, x, arguments.has_complex_result(x, w, cval)), arguments.padding_mode(mode)

    def apply(data: Array, weights: Array, result: Array, fill: Any) -> Array:
        sliding = Sliding(padding, mode, arguments.real_fill(fill, mode))
        if not data.size:
            return result
        arguments.check_real_types(data, result)
        sums = filters.kernel_sums(data, weights, result.dtype, sliding)
        if sums.dtype == result.dtype and (output is None or isinstance(output, type | np.dtype | str)):
            return sums  # which saves a copy, and `result` was never touched
        store(sums, result)
        return result

    return filters.with_any_weights(apply, x, w, out, cval)
