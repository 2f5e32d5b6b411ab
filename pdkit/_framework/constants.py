"""What stays the same from one call of a layer to the next."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pdkit._arrays.intake import Array
from pdkit.post_ops import Stage


class Values(NamedTuple):
    """The values that ``Attributes`` describe, as the caller gave them. ``stage`` is that entry with its arrays."""

    scales: Any = None
    zero_points: Any = None
    stage: Stage | None = None


class Constants(NamedTuple):
    """The same once they are checked, with the weights and the bias. A ``Stage`` entry makes two ``stages``."""

    arrays: Mapping[str, Array]
    scales: Mapping[str, Array]
    zero_points: Mapping[str, Array]
    packed: Any = None
    stages: "tuple[Constants, ...]" = ()


NO_VALUES = Values()
NO_CONSTANTS = Constants({}, {}, {})
# The inputs that a layer keeps, and that ``pack`` or the epilogue read before a call's arithmetic begins.
CONSTANT_INPUTS = ("weights", "bias")
