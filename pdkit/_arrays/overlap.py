"""Whether arrays share memory."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from pdkit._arrays.devices import DeviceArray
from pdkit._arrays.intake import Array
from pdkit._native import buffers
from pdkit.errors import InvalidArgument

# Proving that two interleaved views are disjoint can take exponential time; past this they count as overlapping.
_OVERLAP_EFFORT: Any = 100_000


def check_disjoint(output: Array, name: str, inputs: Mapping[str, Any]) -> None:
    """Refuse an output that shares memory with one of ``inputs``."""
    if isinstance(output, np.ndarray) and not buffers.may_overlap(output, inputs.values()):
        return
    for other, array in inputs.items():
        if array is not None and array.device == output.device and _share_memory(output, array):
            hint = "; to add what the output holds, use pdkit.Sum()" * other.startswith("operand")
            raise InvalidArgument(f"{name} overlaps {other}{hint}")


def _share_memory(first: Array, second: Array) -> bool:
    try:
        return np.shares_memory(_addresses(first), _addresses(second), max_work=_OVERLAP_EFFORT)
    except np.exceptions.TooHardError:
        return True


def _addresses(array: Any) -> Any:
    """Something that NumPy can compare addresses with. For a device array, it must never be read."""
    if not isinstance(array, DeviceArray):
        return array
    layout = {"shape": array.shape, "strides": array.strides, "typestr": f"|V{array.itemsize}", "version": 3}
    return SimpleNamespace(__array_interface__={**layout, "data": (array.address or 1, True)})
