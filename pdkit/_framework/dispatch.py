"""The ordered list of implementations."""

import functools
from collections.abc import Iterable
from typing import Any, TypeVar

from pdkit._arrays.devices import back_end
from pdkit._runtime import caches
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc

Class = TypeVar("Class", bound=type)

_PLAIN = frozenset({int, bool, str, type(None), type, MemoryDesc, Attributes})

_registered: list[type] = []


def is_plain(values: Iterable[Any]) -> bool:
    """Whether values serve as a key as they are. A float does not: 1.0 equals 1, and may be refused where 1 is not."""
    for value in values:  # noqa: SIM110 (a generator takes three times as long)
        if type(value) not in _PLAIN and not (type(value) is tuple and is_plain(value)):
            return False
    return True


def register(implementation: Class) -> Class:
    """Put an implementation first in line. Returns it, so this also serves as a class decorator."""
    if not (isinstance(implementation, type) and getattr(implementation, "_is_implementation", bool)()):
        raise InvalidArgument(f"register takes a descriptor subclass that defines execute(), not {implementation!r}")
    _registered.insert(0, implementation)
    caches.invalidate()
    return implementation


def unregister(implementation: type) -> None:
    """Undo the latest ``register`` of an implementation."""
    try:
        _registered.remove(implementation)
    except ValueError:
        raise InvalidArgument(f"{implementation!r} is not registered") from None
    caches.invalidate()


def candidates(base: type, devices: Iterable[str] = ()) -> list[Any]:
    """The implementations that derive from ``base``: the registered ones in order, then those of ``devices``."""
    return list(_candidates(base, frozenset(devices), caches.generation))


@functools.lru_cache(32)
def _candidates(base: type, devices: frozenset[str], _generation: int) -> tuple[type, ...]:
    found = _registered.copy()
    for served in filter(None, map(back_end, sorted(devices))):
        found += served.IMPLEMENTATIONS
    return tuple(cls for cls in dict.fromkeys(found) if issubclass(cls, base))
