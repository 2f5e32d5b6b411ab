"""The keywords that the functions and layers of every primitive share."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from pdkit._arrays.dtypes import as_dtype
from pdkit._arrays.intake import Array, as_array, as_data
from pdkit._framework.constants import Values
from pdkit.attributes import Attributes, Scale, ZeroPoint, checked_extras, keyed_by_argument
from pdkit.errors import InvalidArgument
from pdkit.post_ops import Binary, PostOp, PRelu, Stage, as_chain, operands_of, with_operand

# Takes an array and its name.
Convert = Callable[[Any, str], Any]
# For the scales or the zero points: each key, and whether it has a value for each channel.
QuantizationKey = tuple[tuple[str, bool], ...]


class Options(NamedTuple):
    """As the caller gave them. Once ``checked``, chains are tuples, and ``extras`` a tuple of pairs."""

    post_ops: Any = ()
    dtype: Any = None
    implementation: Any = None
    extras: Any = None
    scales: Any = None
    zero_points: Any = None
    pre_ops: Any = ()

    def checked(self) -> "Options":
        if not isinstance(self.implementation, type | None):
            raise InvalidArgument(f"implementation must be a descriptor class, not {self.implementation!r}")
        return self._replace(
            pre_ops=() if self.pre_ops is None else as_chain(self.pre_ops, "pre_ops"),
            post_ops=() if self.post_ops is None else as_chain(self.post_ops),
            dtype=None if self.dtype is None else as_dtype(self.dtype),
            extras=() if self.extras is None else tuple(checked_extras(self.extras).items()),
        ).map_arrays(as_data)

    def map_arrays(self, convert: Convert) -> "Options":
        """The options with each of their arrays passed through ``convert``."""
        return Options(
            post_ops=tuple([_map_entry(entry, convert) for entry in self.post_ops]),
            dtype=self.dtype,
            implementation=self.implementation,
            extras=self.extras,
            scales=as_arrays(self.scales, "scales", convert),
            zero_points=as_arrays(self.zero_points, "zero_points", convert),
            pre_ops=tuple([_map_entry(entry, convert) for entry in self.pre_ops]),
        )

    @property
    def stage(self) -> Stage | None:
        for entry in self.post_ops:
            if isinstance(entry, Stage):
                return entry
        return None

    def operands(self) -> list[Array | None]:
        """The operand of each Binary and PRelu entry, or None where it comes with the call."""
        return operands_of(self.pre_ops + self.post_ops)

    def values(self) -> Values | None:
        stage = self.stage
        return Values(self.scales, self.zero_points, stage) if self.scales or self.zero_points or stage else None

    def key(self) -> Hashable:
        """Equal for options that need the same descriptor, given that their operands have the same layouts."""
        chains = [tuple([described(entry, None) for entry in chain]) for chain in (self.pre_ops, self.post_ops)]
        return *chains, self.dtype, self.implementation, self.extras, self.quantization_keys()

    def quantization_keys(self) -> tuple[QuantizationKey, QuantizationKey]:
        return quantization_key(self.scales), quantization_key(self.zero_points)

    def attributes(self, pre_ops: tuple[PostOp, ...], post_ops: tuple[PostOp, ...]) -> Attributes:
        """The options as a descriptor takes them, given their chains in that form."""
        return _attributes(pre_ops, post_ops, self.quantization_keys(), self.extras)


@functools.lru_cache(256)
def _attributes(
    pre_ops: tuple[PostOp, ...],
    post_ops: tuple[PostOp, ...],
    quantization: tuple[QuantizationKey, QuantizationKey],
    extras: tuple[tuple[str, Hashable], ...],
) -> Attributes:
    return Attributes(pre_ops=pre_ops, post_ops=post_ops, extras=dict(extras), **describe_quantization(*quantization))


def as_arrays(values: Any, name: str, convert: Convert = as_array) -> dict[str, Array]:
    """Scales or zero points as arrays. A key whose value is None counts as left out."""
    if values is None:
        return {}
    items = keyed_by_argument(values, name).items()
    return {key: convert(as_array(value, f"{name}[{key!r}]"), name) for key, value in items if value is not None}


def _map_entry(entry: PostOp, convert: Convert) -> PostOp:
    if isinstance(entry, Binary | PRelu) and entry.operand is not None:
        return with_operand(entry, convert(entry.operand, f"{type(entry).__name__}'s operand"))
    return entry.map_arrays(convert) if isinstance(entry, Stage) else entry


def described(entry: PostOp, operand: Any) -> PostOp:
    """An entry with descriptions in place of its arrays."""
    if isinstance(entry, Binary | PRelu):
        return with_operand(entry, operand)
    return entry.described() if isinstance(entry, Stage) else entry


def quantization_key(table: Mapping[str, Array]) -> QuantizationKey:
    return tuple([(key, values.size != 1) for key, values in table.items()]) if table else ()


def describe_quantization(scales: QuantizationKey, zero_points: QuantizationKey) -> dict[str, Any]:
    return {
        "scales": {name: Scale(per_channel) for name, per_channel in scales},
        "zero_points": {name: ZeroPoint(per_channel) for name, per_channel in zero_points},
    }
