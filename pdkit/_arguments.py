"""Looks at arguments that may be any object. Plain ``in``, ``if`` and ``tuple`` raise or never end for some."""

import itertools
import operator
from collections.abc import Container
from typing import Any

import numpy as np

from pdkit.errors import InvalidArgument

# More than any shape, chain or set of choices has, so an iterator that passes it need not be read to its end.
MAX_ENTRIES = 256


def is_one_of(value: object, names: Container[str]) -> bool:
    return isinstance(value, str) and value in names


def entries_of(value: Any, name: str) -> tuple[Any, ...] | None:
    """The entries of a short collection, or None for a single value, as a string and an array with no axes are."""
    if type(value) is tuple:
        return value
    try:
        entries = None if isinstance(value, int | str) else tuple(itertools.islice(value, MAX_ENTRIES + 1))
    except (TypeError, NotImplementedError):
        return None
    if entries is not None and len(entries) > MAX_ENTRIES:
        raise InvalidArgument(f"{name} has over {MAX_ENTRIES} entries")
    return entries


def as_flag(value: object, name: str) -> bool:
    try:
        return bool(value)
    except (TypeError, ValueError, RuntimeError):
        raise InvalidArgument(f"{name} must be True or False, not {value!r}") from None


def is_masked(value: object) -> bool:
    """Whether any of a value is masked. NumPy would give the number under the mask."""
    return hasattr(value, "mask") and bool(np.ma.is_masked(value))


def as_integer(value: Any, name: str) -> int:
    try:
        if not is_masked(value):
            return operator.index(value)
    except (TypeError, ValueError):
        pass
    raise InvalidArgument(f"{name} must be an integer, not {value!r}")
