"""The bound on the size of any one value."""

import math
import os
from collections.abc import Sequence

from pdkit.errors import InvalidArgument

_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_room(shape: Sequence[int], itemsize: int) -> None:
    """Refuse an array that this machine could never hold, since the system may grant it and then end the process."""
    if min(shape, default=0) < 0:
        raise InvalidArgument(f"the shape {tuple(shape)} has a negative size")
    if math.prod(shape) * itemsize > _MEMORY:
        raise InvalidArgument(
            f"the shape {tuple(shape)} needs more than this machine's {_MEMORY / 1e9:.3g} GB of memory"
        )
