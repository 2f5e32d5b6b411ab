"""The arguments that the functions of ``ndimage`` share. Each is refused with the class of error that SciPy raises."""

import operator
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._native import buffers
from pdkit.errors import InvalidArgument

# SciPy's name for each padding mode.
MODES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "replicate",
    "wrap": "circular",
    "grid-wrap": "circular",
    "constant": "zeros",
    "grid-constant": "zeros",
}


def padding_mode(mode: Any) -> str:
    if not (isinstance(mode, str) and mode in MODES):
        raise RuntimeError(f"mode must be one of {', '.join(MODES)}, not {mode!r}")
    return MODES[mode]


def for_each_axis(value: Any, name: str, count: int) -> list[Any]:
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    entries = list(value)
    if len(entries) != count:
        raise RuntimeError(f"{name} has {len(entries)} entries for {count} axes")
    return entries


def spread(entries: list[Any], axes: tuple[int, ...], rank: int) -> list[Any]:
    """A value for each of an array's axes, with 0 for those left out. With none left out, SciPy ignores their order."""
    if len(axes) == rank:
        return entries
    given = dict(zip(axes, entries, strict=True))
    return [given.get(axis, 0) for axis in range(rank)]


def checked_axes(axes: Any, rank: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(rank))
    if not (np.isscalar(axes) or isinstance(axes, Iterable)):
        raise InvalidArgument(f"axes must be None, an integer or several, not {axes!r}")
    given: Any = axes
    listed = [operator.index(given)] if np.isscalar(axes) else [operator.index(axis) for axis in given]
    if not all(-rank <= axis < rank for axis in listed):
        raise np.exceptions.AxisError(f"axes {listed} are out of range for an input with {rank}")
    if len({axis % rank for axis in listed}) < len(listed):
        raise InvalidArgument(f"axes {listed} name an axis twice")
    return tuple([axis % rank for axis in listed])


def padding_before(taps: int, origin: Any, is_flipped: bool = False) -> int:
    """How far before an output its window starts. An origin counts in the kernel as the caller gave it."""
    if not -(taps // 2) <= origin <= (taps - 1) // 2:
        raise InvalidArgument(f"origin must be from {-(taps // 2)} to {(taps - 1) // 2} for {taps} taps, not {origin}")
    centre = taps // 2 + operator.index(origin)
    return taps - 1 - centre if is_flipped else centre


def checked_output(output: Any, x: Array, is_complex: bool = False) -> Array:
    """The array to write to, from the array, type or name of a type that the caller gave."""
    if output is None:
        dtype = np.promote_types(x.dtype, np.complex64) if is_complex else x.dtype.newbyteorder("=")
    elif isinstance(output, type | np.dtype):
        dtype = np.dtype(output)
        if is_complex and dtype.kind != "c":
            warnings.warn(f"the result is complex, so it cannot be {dtype}", stacklevel=4)
            dtype = np.promote_types(dtype, np.complex64)
    elif isinstance(output, str):
        dtype = np.dtype(output)
        if dtype.kind not in "iufc":
            raise RuntimeError(f"output must be a type of numbers, not {output!r}")
    else:
        output = np.asarray(output)
        dtype = output.dtype
        if output.shape != x.shape:
            raise RuntimeError(f"output has shape {output.shape}, and the input {x.shape}")
        if not output.flags.writeable:
            raise InvalidArgument("output is read-only")
    if is_complex and dtype.kind != "c":
        raise RuntimeError(f"the result is complex, and output is {dtype}")
    if isinstance(output, np.ndarray):
        return output
    return buffers.empty(x.shape, dtype) if dtype.kind in "biufc" else np.empty(x.shape, dtype)


def has_complex_result(x: Array, w: Array, cval: Any) -> bool:
    if w.dtype.kind == "c" and x.dtype.kind != "c" and np.iscomplexobj(cval):
        raise InvalidArgument(f"cval is the complex {cval}, and the input is real")
    return "c" in (x.dtype.kind, w.dtype.kind)


def check_real_types(x: Array, out: Array) -> None:
    for name, dtype in ("input", x.dtype), ("output", out.dtype):
        if dtype.kind not in "biu" and dtype.char not in "fd":
            raise RuntimeError(f"the {name} cannot be {dtype} here; it must be boolean, integer, float32 or float64")


def real_fill(cval: Any, mode: str) -> float:
    if isinstance(cval, str | bytes):
        raise TypeError(f"cval must be a number, not {cval!r}")
    fill = float(cval)
    return fill if mode == "zeros" else 0.0
