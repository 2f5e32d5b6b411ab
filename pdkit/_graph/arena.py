"""The memory that one run works in. Values whose lifetimes do not meet share it."""

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit._native.buffers import empty

ALIGNMENT = 64
# Pages cost nothing until they are touched, so a block may be generous.
FIRST_BLOCK = 64 << 20

# For each block, the ranges in use, in order: start, stop, and the last position at which the range is read.
Occupancy = list[list[tuple[int, int, int]]]


class Arena:
    """Blocks that never move, so the arrays of every recording stay valid as it grows. They all use the same blocks."""

    def __init__(self) -> None:
        self._blocks: list[Array] = []
        self._addresses: list[int] = []
        self.largest_value = 0

    def take(self, occupancy: Occupancy, nbytes: int, now: int, until: int) -> tuple[Array, int]:
        """A block and the lowest offset in it that is free at position ``now``, which is then held ``until`` another.

        The lowest is the likeliest to be in cache. Lists inside ``occupancy`` are replaced, never changed.
        """
        nbytes += -nbytes % ALIGNMENT
        if nbytes > self.largest_value:
            self.largest_value = nbytes
        for index, block in enumerate(self._blocks):
            if index == len(occupancy):
                occupancy.append([])
            ranges = [each for each in occupancy[index] if each[2] >= now]
            start = place = 0
            for first, stop, _ in ranges:
                if first - start >= nbytes:
                    break
                start, place = stop, place + 1
            if start + nbytes <= len(block):
                ranges.insert(place, (start, start + nbytes, until))
                occupancy[index] = ranges
                return block, start
        check_room((nbytes,), 1)
        self._blocks.append(empty((max(nbytes, FIRST_BLOCK, sum(map(len, self._blocks))),), np.dtype(np.uint8)))
        self._addresses.append(self._blocks[-1].ctypes.data)
        return self.take(occupancy, nbytes, now, until)

    def prolong(self, occupancy: Occupancy, array: Array, now: int, until: int) -> bool:
        """Hold an array's memory ``until`` a later position, if it has a range to itself which would end ``now``."""
        address, nbytes = array.ctypes.data, array.nbytes + -array.nbytes % ALIGNMENT
        for index, (ranges, first) in enumerate(zip(occupancy, self._addresses, strict=False)):
            own = address - first, address - first + nbytes, now
            if own in ranges:
                occupancy[index] = [(*own[:2], until) if each == own else each for each in ranges]
                return True
        return False
