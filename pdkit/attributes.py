"""What a primitive does beyond its plain arithmetic. Attributes describe; the values arrive with each call."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pdkit._arrays.dtypes import FLOAT32, FLOATS, DType, as_dtype, name_of
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, as_dims
from pdkit.post_ops import Binary, Depthwise, PostOp, PRelu, as_chain

QUANTIZED_ARGUMENTS = ("src", "weights", "dst")
BUILT_IN_FEATURES = frozenset({"scales", "zero_points", "post_ops", "depthwise", "winograd"})


@dataclass(frozen=True, init=False)
class Scale:
    """A scale: one value or one per channel, its type, and how many input channels share a value."""

    per_channel: bool
    dtype: DType
    groups: Dims

    def __init__(self, per_channel: bool = False, dtype: DTypeLike = FLOAT32, groups: Iterable[int] = ()) -> None:
        dtype, groups = as_dtype(dtype, "Scale's dtype"), as_dims(groups, "Scale's groups")
        if name_of(dtype) not in FLOATS:
            raise InvalidArgument(f"Scale's dtype must be floating point, not {dtype}")
        if groups and min(groups) < 1:
            raise InvalidArgument(f"Scale's groups must be positive, not {groups}")
        vars(self).update(per_channel=_flag(per_channel, "Scale"), dtype=dtype, groups=groups)


@dataclass(frozen=True)
class ZeroPoint:
    """A zero point: one value or one per channel."""

    per_channel: bool = False

    def __post_init__(self) -> None:
        vars(self)["per_channel"] = _flag(self.per_channel, "ZeroPoint")


def _flag(per_channel: object, kind: str) -> bool:
    if not isinstance(per_channel, bool | np.bool_):
        raise InvalidArgument(
            f"{kind} takes per_channel=True or False, not {per_channel!r}; values arrive with the call"
        )
    return bool(per_channel)


def keyed_by_argument(values: Any, name: str, allowed: tuple[str, ...] = QUANTIZED_ARGUMENTS) -> dict[str, Any]:
    """A copy of a ``scales`` or ``zero_points`` dictionary, with its keys checked."""
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise InvalidArgument(f"{name} must be a dict with keys among {allowed}, not {type(values).__name__}")
    for key in values:
        if key not in allowed:
            raise InvalidArgument(f"{name} has the key {key!r}; the keys here are {allowed}")
    return dict(values)


def _described(values: Any, name: str, kind: type) -> Mapping[str, Any]:
    checked = keyed_by_argument(values, name)
    for key, value in checked.items():
        if not isinstance(value, kind):
            raise InvalidArgument(f"{name}[{key!r}] must be a pdkit.{kind.__name__}; its values arrive with the call")
    return MappingProxyType(checked)


def _check_described(entry: PostOp, position: int) -> None:
    arrays = [entry.operand] if isinstance(entry, Binary | PRelu) else []
    if isinstance(entry, Depthwise):
        arrays = [entry.weights] if entry.bias is None else [entry.weights, entry.bias]
        _described(entry.scales, "Depthwise's scales", Scale)
        _described(entry.zero_points, "Depthwise's zero_points", ZeroPoint)
    if not all(isinstance(array, MemoryDesc) for array in arrays):
        raise InvalidArgument(f"in Attributes, post_ops[{position}] takes a MemoryDesc; arrays arrive with the call")


class Attributes:
    """Scales, zero points, post-ops, and ``extras``: a user's own hashable attributes, by name."""

    scales: Mapping[str, Scale]
    zero_points: Mapping[str, ZeroPoint]
    post_ops: tuple[PostOp, ...]
    extras: Mapping[str, Hashable]
    _key: Hashable
    _hash: int
    _features: frozenset[str]

    def __init__(
        self,
        *,
        scales: Mapping[str, Scale] | None = None,
        zero_points: Mapping[str, ZeroPoint] | None = None,
        post_ops: Iterable[PostOp] = (),
        extras: Mapping[str, Hashable] | None = None,
    ) -> None:
        scales, zero_points = _described(scales, "scales", Scale), _described(zero_points, "zero_points", ZeroPoint)
        chain = as_chain(post_ops)
        for position, entry in enumerate(chain):
            _check_described(entry, position)
        try:
            extras = MappingProxyType(dict(extras or {}))
            extras_key = frozenset(extras.items())
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"extras must be a dict of hashable values: {error}") from None
        for name in extras:
            if not isinstance(name, str) or name in BUILT_IN_FEATURES:
                raise InvalidArgument(f"extras cannot use the name {name!r}")

        features = {"depthwise" if isinstance(entry, Depthwise) else "post_ops" for entry in chain}
        features.update(extras, (name for name, used in (("scales", scales), ("zero_points", zero_points)) if used))
        key = frozenset(scales.items()), frozenset(zero_points.items()), chain, extras_key
        vars(self).update(scales=scales, zero_points=zero_points, post_ops=chain, extras=extras)
        vars(self).update(_key=key, _hash=hash(key), _features=frozenset(features))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Attributes are immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attributes) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, Any]:
        tables = {name: dict(getattr(self, name)) for name in ("scales", "zero_points", "extras")}
        return {**tables, "post_ops": self.post_ops}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Attributes.__init__(self, **state)

    def __repr__(self) -> str:
        return f"Attributes({', '.join(f'{name}={value}' for name, value in self.__getstate__().items() if value)})"


NO_ATTRIBUTES = Attributes()
