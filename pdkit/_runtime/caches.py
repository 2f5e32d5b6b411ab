"""Bounded caches of choices, which a new implementation, thread count or instruction set outdates."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")

# Counts the changes that outdate earlier choices.
generation = 0


class Cache(Generic[Value]):
    """The most recent entries of the current generation. Each step is atomic, so threads and fork need no lock."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[int, Value]] = OrderedDict()

    def get(self, key: Hashable) -> Value | None:
        entry = self._entries.get(key)
        return entry[1] if entry is not None and entry[0] == generation else None

    def put(self, key: Hashable, value: Value, made_in: int) -> Value:
        """Keep ``value``, whose making began in generation ``made_in``."""
        self._entries[key] = made_in, value
        if len(self._entries) > self._capacity:
            self._entries.popitem(last=False)
        return value

    def __len__(self) -> int:
        return len(self._entries)


def invalidate() -> None:
    """Make descriptors and layers choose again."""
    global generation
    generation += 1
