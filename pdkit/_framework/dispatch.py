"""The ordered list of implementations."""

import functools
from collections.abc import Iterable
from typing import Any, TypeVar

from pdkit._arrays.devices import BACK_ENDS, back_end
from pdkit._runtime import caches
from pdkit.errors import InvalidArgument, Unimplemented

Class = TypeVar("Class", bound=type)


_registered: list[type] = []
_built_in: dict[str, type] = {}


def register(implementation: Class) -> Class:
    """Put an implementation first in line, for every call. What it declines goes to the next.

    Parameters
    ----------
    implementation : type
        A subclass of a descriptor that defines ``execute``.

    Returns
    -------
    type
        The same class, so this also serves as a decorator.

    Examples
    --------
    >>> @pdkit.register
    ... class Ones(pdkit.ConvolutionForward):
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = 1
    >>> pdkit.conv(np.zeros((1, 2), "f4"), np.zeros((1, 1, 1), "f4")).tolist()
    [[1.0, 1.0]]
    >>> pdkit.unregister(Ones)
    """
    if not (isinstance(implementation, type) and getattr(implementation, "_is_implementation", bool)()):
        raise InvalidArgument(f"register takes a descriptor subclass that defines execute(), not {implementation!r}")
    _registered.insert(0, implementation)
    caches.invalidate()
    return implementation


def unregister(implementation: type) -> None:
    """Undo the latest ``register`` of an implementation.

    Parameters
    ----------
    implementation : type

    Examples
    --------
    >>> class Ones(pdkit.ConvolutionForward):
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = 1
    >>> pdkit.unregister(pdkit.register(Ones))
    >>> pdkit.conv(np.zeros((1, 2), "f4"), np.zeros((1, 1, 1), "f4")).tolist()
    [[0.0, 0.0]]
    """
    if not (isinstance(implementation, type) and implementation in _registered):
        raise InvalidArgument(f"{implementation!r} is not registered")
    _registered.remove(implementation)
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


def add_built_in(*implementations: type) -> None:
    """Register pdkit's own implementations of a primitive, the preferred ones first."""
    _registered.extend(implementations)
    _built_in.update({implementation.__name__: implementation for implementation in implementations})
    caches.invalidate()


def is_built_in(implementation: type) -> bool:
    return implementation.__module__.startswith("pdkit.")


def built_in_named(name: str) -> Any:
    """Pickles name a built-in implementation so, since the path of its module is private."""
    if name in _built_in:
        return _built_in[name]
    missing = f"this pdkit has no implementation named {name!r}"
    try:
        others = [each for served in filter(None, map(back_end, BACK_ENDS)) for each in served.IMPLEMENTATIONS]
    except ImportError as error:
        raise Unimplemented(f"{missing} for the CPU, and {error}") from error
    for implementation in others:
        if implementation.__name__ == name:
            return implementation
    raise Unimplemented(missing)
