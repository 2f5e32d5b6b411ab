"""What a primitive does beyond its plain arithmetic. Attributes describe; the values arrive with each call."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pdkit._arguments import entries_of
from pdkit._arrays.dtypes import FLOAT32, FLOATS, DType, as_dtype, name_of
from pdkit._native.keys import add_plain_types
from pdkit._runtime.pickles import unversioned
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, as_dims, dense
from pdkit.post_ops import PostOp, Stage, Sum, as_chain, operands_of

QUANTIZED_ARGUMENTS = ("src", "weights", "dst")
RESERVED_NAMES = frozenset({"scales", "zero_points", "post_ops", "depthwise", "winograd"})
# Users may have extras of these names already, so they are not reserved. Built-in implementations decline such extras.
LATER_FEATURES = frozenset({"fft", "padding_mode", "pre_ops", "channel_slices", "strided_views", "grouped_scales"})
STATE_VERSION = 2


@dataclass(frozen=True, init=False)
class Scale:
    """The description of a scale, in ``Attributes``. Its values arrive with each call.

    Parameters
    ----------
    per_channel : bool
        Whether each channel has its own value.
    dtype : dtype
        A floating-point type.
    groups : tuple of int
        The first is how many input channels share a value. Convolutions take none.

    Examples
    --------
    >>> pdkit.Attributes(scales={"weights": pdkit.Scale(per_channel=True)}).scales["weights"].per_channel
    True
    """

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
    """The description of a zero point, in ``Attributes``. Its values arrive with each call.

    Parameters
    ----------
    per_channel : bool
        Whether each channel has its own value.

    Examples
    --------
    >>> pdkit.Attributes(zero_points={"src": pdkit.ZeroPoint()})
    Attributes(zero_points={'src': ZeroPoint(per_channel=False)})
    """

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


def checked_descriptions(values: Any, name: str, kind: type) -> Mapping[str, Any]:
    """A read-only dictionary of ``Scale``s or of ``ZeroPoint``s."""
    checked = keyed_by_argument(values, name)
    for key, value in checked.items():
        if not isinstance(value, kind):
            raise InvalidArgument(f"{name}[{key!r}] must be a pdkit.{kind.__name__}; its values arrive with the call")
    return MappingProxyType(checked)


def check_described(arrays: Iterable[Any], entry: str) -> None:
    if not all(isinstance(array, MemoryDesc) for array in arrays):
        raise InvalidArgument(f"in Attributes, {entry} takes a MemoryDesc; arrays arrive with the call")


def _described_chain(entries: Iterable[PostOp], name: str) -> tuple[PostOp, ...]:
    chain = as_chain(entries, name)
    for position, entry in enumerate(chain):
        check_described(operands_of([entry]), f"{name}[{position}]")
        if isinstance(entry, Stage):
            entry.check_described(position)
    return chain


class Attributes:
    """What a descriptor does beyond its plain arithmetic. It describes arrays, and their values arrive with each call.

    Parameters
    ----------
    scales : dict of Scale, optional
        Keyed by "src", "weights" and "dst".
    zero_points : dict of ZeroPoint, optional
        With the same keys.
    pre_ops, post_ops : list, optional
        The entries applied to the source and to the result. An operand is a ``MemoryDesc`` of their rank.
    extras : dict, optional
        Your own attributes, with hashable values. Only a class that names one in ``supports`` is offered it.

    Examples
    --------
    >>> pdkit.Attributes(post_ops=[pdkit.Eltwise("relu")], extras={"gain": 2}).extras["gain"]
    2
    """

    scales: Mapping[str, Scale]
    zero_points: Mapping[str, ZeroPoint]
    pre_ops: tuple[PostOp, ...]
    post_ops: tuple[PostOp, ...]
    extras: Mapping[str, Hashable]
    # What an implementation's ``supports`` must name.
    features: frozenset[str]
    # The operands of the pre-ops and then the post-ops, with no gaps, as implementations get them.
    operands: tuple[MemoryDesc, ...]
    reads_result: bool
    _key: Hashable
    _hash: int

    def __init__(
        self,
        *,
        scales: Mapping[str, Scale] | None = None,
        zero_points: Mapping[str, ZeroPoint] | None = None,
        pre_ops: Iterable[PostOp] = (),
        post_ops: Iterable[PostOp] = (),
        extras: Mapping[str, Hashable] | None = None,
    ) -> None:
        scales = checked_descriptions(scales, "scales", Scale)
        zero_points = checked_descriptions(zero_points, "zero_points", ZeroPoint)
        pre_ops, post_ops = _described_chain(pre_ops, "pre_ops"), _described_chain(post_ops, "post_ops")
        extras = checked_extras(extras)

        features = {entry.feature if isinstance(entry, Stage) else "post_ops" for entry in post_ops}
        used = {"scales": scales, "zero_points": zero_points, "pre_ops": pre_ops}
        features.update(extras, (name for name in used if used[name]))
        key = frozenset(scales.items()), frozenset(zero_points.items()), pre_ops, post_ops, frozenset(extras.items())
        vars(self).update(
            used,
            post_ops=post_ops,
            extras=extras,
            features=frozenset(features),
            operands=tuple(map(dense, operands_of(pre_ops + post_ops))),
            reads_result=any(isinstance(entry, Sum) for entry in post_ops),
            _key=key,
            _hash=hash(key),
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Attributes are immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attributes) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, Any]:
        return {"version": STATE_VERSION, **_arguments(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Attributes.__init__(self, **unversioned({"version": 1} | state, "these attributes were", STATE_VERSION))

    def __repr__(self) -> str:
        return f"Attributes({', '.join(f'{name}={value}' for name, value in _arguments(self).items() if value)})"


def _arguments(attr: Attributes) -> dict[str, Any]:
    tables = {name: dict(getattr(attr, name)) for name in ("scales", "zero_points", "extras")}
    return {**tables, "pre_ops": attr.pre_ops, "post_ops": attr.post_ops}


def changed_attributes(attr: Attributes, **changes: Any) -> Attributes:
    return Attributes(**_arguments(attr) | changes)


def checked_extras(extras: Any) -> Mapping[str, Hashable]:
    try:
        if extras and not hasattr(extras, "keys"):
            extras = [entries_of(pair, "a pair") for pair in entries_of(extras, "it") or [None]]
        checked = MappingProxyType(dict(extras or {}))
        hash(frozenset(checked.items()))
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"extras must be a dict of hashable values: {error}") from None
    for name in checked:
        if not isinstance(name, str) or name in RESERVED_NAMES:
            raise InvalidArgument(f"extras cannot use the name {name!r}")
    return checked


def checked_attributes(attr: object) -> Attributes:
    if attr is not None and not isinstance(attr, Attributes):
        raise InvalidArgument(f"attr must be a pdkit.Attributes, not a {type(attr).__name__}")
    return attr or NO_ATTRIBUTES


NO_ATTRIBUTES = Attributes()
add_plain_types(Attributes)
