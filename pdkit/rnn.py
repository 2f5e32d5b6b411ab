"""Moves and conversions for the states of a recurrent network, in place.

States are 2-D float32 views, even when they hold quantised values. A row is contiguous, and rows may lie apart.
"""

from __future__ import annotations

from typing import Literal

from pdkit import _core
from pdkit._arguments import as_flag
from pdkit._arrays.dtypes import FLOAT32
from pdkit._arrays.intake import Array, as_array, as_output
from pdkit._arrays.overlap import check_disjoint
from pdkit._arrays.parameters import checked_number
from pdkit.errors import InvalidArgument

__all__ = ["copy", "dequantize", "quantize"]

_ACTIONS = ("copy", "sum", "concat")


def _states(array: Array, name: str) -> Array:
    if array.dtype != FLOAT32 or array.ndim != 2:
        raise InvalidArgument(f"{name} must be a 2-D float32 array, not {array.dtype} of shape {array.shape}")
    if array.size and array.shape[1] > 1 and array.strides[1] != array.itemsize:
        raise InvalidArgument(
            f"{name}'s rows must be contiguous: its columns are {array.strides[1]} bytes apart, not 4"
        )
    if not array.flags.aligned:
        raise InvalidArgument(f"{name} is not aligned to 4 bytes")
    return array


def copy(
    src: Array, dst: Array, action: Literal["copy", "sum", "concat"] = "copy", saturate_to_u8: bool = False
) -> None:
    """Set ``dst`` to ``0 + src``, or to ``dst + src``.

    Parameters
    ----------
    src, dst : ndarray
        2-D float32, of one shape, with contiguous rows.
    action : {"copy", "sum", "concat"}
        "concat" is a copy, whose ``dst`` is a slice of the joined states.
    saturate_to_u8 : bool
        Then round to even and clamp to 0...255, with 0 for NaN.

    Examples
    --------
    >>> states = np.float32([[200, 1]])
    >>> pdkit.rnn.copy(np.float32([[100, 1.5]]), states, "sum", saturate_to_u8=True)
    >>> states.tolist()
    [[255.0, 2.0]]
    """
    if not isinstance(action, str) or action not in _ACTIONS:
        raise InvalidArgument(f"action must be one of {_ACTIONS}, not {action!r}")
    src, dst = _states(as_array(src, "src"), "src"), _states(as_output(dst, "dst"), "dst")
    if src.shape != dst.shape:
        raise InvalidArgument(f"src has shape {src.shape} and dst has shape {dst.shape}")
    check_disjoint(dst, "dst", {"src": src})
    _core.copy_states(src, dst, action == "sum", as_flag(saturate_to_u8, "saturate_to_u8"))


def _convert(data: Array, multiplier: float, shift: float, quantizing: bool) -> None:
    data, factor = _states(as_output(data, "data"), "data"), checked_number(multiplier, "multiplier")
    if factor == 0 and not quantizing:
        raise InvalidArgument(f"dequantize divides by multiplier, and {multiplier} is 0 in float32")
    _core.convert_states(data, factor, checked_number(shift, "shift"), quantizing)


def quantize(data: Array, multiplier: float, shift: float) -> None:
    """Set ``data`` to ``data * multiplier + shift``, rounded to even and clamped to 0...255, with 0 for NaN.

    The product is rounded to float32 before the shift is added.

    Parameters
    ----------
    data : ndarray
        2-D float32, with contiguous rows.
    multiplier, shift : float

    Examples
    --------
    >>> states = np.float32([[-1, 0.5, 9]])
    >>> pdkit.rnn.quantize(states, 64, 128)
    >>> states.tolist()
    [[64.0, 160.0, 255.0]]
    """
    _convert(data, multiplier, shift, True)


def dequantize(data: Array, multiplier: float, shift: float) -> None:
    """Set ``data`` to ``(data - shift) / multiplier``.

    Parameters
    ----------
    data : ndarray
        2-D float32, with contiguous rows.
    multiplier, shift : float

    Examples
    --------
    >>> states = np.float32([[64, 160]])
    >>> pdkit.rnn.dequantize(states, 64, 128)
    >>> states.tolist()
    [[-1.0, 0.5]]
    """
    _convert(data, multiplier, shift, False)
