"""What keeps a bad file from doing harm: its names stay text, its sizes are bounded, and its faults get a place."""

import math
import os
from collections.abc import Sequence

from pdkit.errors import Error, InvalidArgument

_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def printable(name: str | bytes) -> str:
    """A name with its control characters escaped. Protobuf gives bytes for one that is not UTF-8."""
    text = name.decode(errors="backslashreplace") if isinstance(name, bytes) else name
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def check_room(shape: Sequence[int], itemsize: int) -> None:
    """Refuse an array that this machine could never hold, since the system may grant it and then end the process."""
    if min(shape, default=0) < 0:
        raise InvalidArgument(f"the shape {tuple(shape)} has a negative size")
    if math.prod(shape) * itemsize > _MEMORY:
        raise InvalidArgument(
            f"the shape {tuple(shape)} needs more than this machine's {_MEMORY / 1e9:.3g} GB of memory"
        )


def placed(error: Exception, place: str) -> Error:
    """``error`` as one of pdkit's, with a message that begins with where it happened."""
    kind = type(error) if isinstance(error, Error) else InvalidArgument
    return kind(f"{place}: {printable(str(error) or type(error).__name__)}")
