"""What one call hands to an implementation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pdkit._arrays.intake import Array
from pdkit._framework.scratchpad import Grantor
from pdkit.errors import InvalidArgument

if TYPE_CHECKING:
    from pdkit._framework.descriptor import PrimitiveDescriptor


class Values(NamedTuple):
    """The checked arguments that stay the same from one call of a layer to the next."""

    arrays: Mapping[str, Array]  # weights and bias
    scales: Mapping[str, Array]
    zero_points: Mapping[str, Array]
    stages: "tuple[Values, ...]" = ()


class Context:
    """The arguments of one call. ``ctx[name]`` is an array with the described shape, type and strides.

    ``scales`` and ``zero_points`` hold a 1-D float32 or int32 array for each key that the attributes name.
    ``operands`` has one array for each Binary and PRelu entry. With a Depthwise entry, ``stages`` holds the
    ``arrays``, ``scales`` and ``zero_points`` of each of the two convolutions.
    """

    __slots__ = ("arrays", "descriptor", "operands", "packed", "scales", "scratchpad", "stages", "zero_points")

    def __init__(
        self,
        descriptor: "PrimitiveDescriptor",
        values: Values,
        packed: Any,
        arrays: dict[str, Array],
        operands: tuple[Array, ...],
        scratchpad: Grantor,
    ) -> None:
        self.descriptor = descriptor
        constants, self.scales, self.zero_points, self.stages = values
        arrays.update(constants)
        self.arrays = arrays
        self.packed = packed
        self.operands = operands
        self.scratchpad = scratchpad

    def __getitem__(self, name: str) -> Array:
        try:
            return self.arrays[name]
        except KeyError:
            raise InvalidArgument(f"this call has no {name!r}; it has {', '.join(self.arrays)}") from None

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def get(self, name: str) -> Array | None:
        return self.arrays.get(name)

    def finish(self, sums: Array, *, bias_added: bool = False) -> None:
        """Turn sums of products into the result: scales, bias, post-ops, saturation, and the store."""
        self.descriptor._finish(self, sums, bias_added)
