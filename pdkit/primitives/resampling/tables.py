"""Tables of where each result lies in the source, along one axis."""

from typing import Any

import numpy as np

from pdkit._arrays.intake import Array, as_array
from pdkit._native.keys import add_plain_types
from pdkit.errors import InvalidArgument


class Table:
    """Positions that can be a key, far more quickly than a tuple of them."""

    def __init__(self, positions: Array) -> None:
        self._bytes = np.asarray(positions, np.float64).tobytes()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(np.frombuffer(self._bytes), dtype, copy=copy)

    def __len__(self) -> int:
        return len(self._bytes) // 8

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self._bytes == other._bytes

    def __hash__(self) -> int:
        return hash(self._bytes)


add_plain_types(Table)


def checked_positions(table: Any, size: int, mode: str, name: str) -> Array:
    """A read-only copy: of integers for "nearest", and of float64 for "linear". None stands for every position."""
    given = np.arange(size) if table is None else as_array(table, name)
    if given.ndim != 1:
        raise InvalidArgument(f"{name} must be a list of positions or None, and has shape {given.shape}")
    positions: Array = given.astype(np.float64, copy=type(table) is not Table)
    inside = (positions >= 0) & (positions <= size - 1)
    if not inside.all():
        raise InvalidArgument(f"{name} has {given[inside.argmin()]}, outside the source's 0 to {size - 1}")
    if mode == "nearest":
        whole = positions.astype(np.intp)
        if (whole != positions).any():
            raise InvalidArgument(f"{name} has {given[(whole != positions).argmax()]}; 'nearest' takes whole numbers")
        positions = whole
    positions.flags.writeable = False
    return positions


def resize_table(size: int, count: int, factor: float | None, mode: str, align_corners: bool) -> Table | None:
    """PyTorch's positions. A ``factor`` decides them even if ``size`` times it is no whole number."""
    if count == size or not count:
        return None if count == size else Table(np.empty(0))
    at = np.arange(count, dtype=np.float64)
    over, under = (size, count) if factor is None else (1, factor)
    if align_corners:
        positions = at * (size - 1) / max(count - 1, 1)
    elif mode == "linear":
        positions = (at + 0.5) * over / under - 0.5
    else:
        # A factor such as 1.1 is slightly off in binary, which must not take 11 / 1.1 below 10.
        positions = np.floor(at * over / under * (1 if factor is None else 1 + 2**-50))
    return Table(positions.clip(0, size - 1))
