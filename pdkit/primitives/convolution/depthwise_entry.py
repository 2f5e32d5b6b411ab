"""The post-op that only convolution has: a second, depthwise convolution."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import DTypeLike

from pdkit._arguments import as_integer, entries_of
from pdkit._arrays.dtypes import as_dtype
from pdkit._framework.options import Convert, as_arrays, describe_quantization, quantization_key
from pdkit.attributes import Scale, ZeroPoint, check_described, checked_descriptions, keyed_by_argument
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc
from pdkit.post_ops import Stage, frozen
from pdkit.primitives.convolution.geometry import make_window


@dataclasses.dataclass(frozen=True)
class Depthwise(Stage):
    """A post-op of forward convolution: a second convolution, with one group per channel.

    Parameters
    ----------
    weights : array_like
        (channels, 1, *kernel).
    bias : array_like, optional
    stride, padding : optional
        As in ``conv``.
    scales, zero_points : dict, optional
        "src" describes the intermediate result, and "weights" these weights. The outer "dst" is the final result's.
    src_dtype : dtype, optional
        The type of the intermediate result.

    Examples
    --------
    >>> x, w = np.ones((1, 2, 5)), np.ones((4, 2, 1))
    >>> pdkit.conv(x, w, post_ops=[pdkit.Depthwise(np.ones((4, 1, 3)))])[0, 0].tolist()
    [6.0, 6.0, 6.0]
    """

    feature = "depthwise"
    follows = "a forward convolution"

    weights: Any
    bias: Any = None
    _: dataclasses.KW_ONLY
    stride: Any = 1
    padding: Any = 0
    scales: Mapping[str, Any] | None = None
    zero_points: Mapping[str, Any] | None = None
    src_dtype: DTypeLike | None = None

    def __post_init__(self) -> None:
        for name in ("stride", "padding"):
            vars(self)[name] = _as_integers(getattr(self, name), f"Depthwise's {name}")
        for name in ("scales", "zero_points"):
            if isinstance(getattr(self, name), Mapping):
                vars(self)[name] = dict(getattr(self, name))
        if self.src_dtype is not None:
            as_dtype(self.src_dtype, "Depthwise's src_dtype")

    def __hash__(self) -> int:
        return hash(frozen(tuple(getattr(self, field.name) for field in dataclasses.fields(self)), "Depthwise"))

    def arrays(self) -> dict[str, Any]:
        return {"Depthwise's weights": self.weights} | ({} if self.bias is None else {"Depthwise's bias": self.bias})

    def map_arrays(self, convert: Convert) -> Self:
        return dataclasses.replace(
            self,
            weights=convert(self.weights, "Depthwise's weights"),
            bias=None if self.bias is None else convert(self.bias, "Depthwise's bias"),
            scales=as_arrays(self.scales, "Depthwise's scales", convert),
            zero_points=as_arrays(self.zero_points, "Depthwise's zero_points", convert),
        )

    def described(self) -> Self:
        bias = None if self.bias is None else MemoryDesc.of(self.bias)
        tables = describe_quantization(quantization_key(self.scales or {}), quantization_key(self.zero_points or {}))
        return dataclasses.replace(self, weights=MemoryDesc.of(self.weights), bias=bias, **tables)

    def check_described(self, position: int) -> None:
        checked_descriptions(self.scales, "Depthwise's scales", Scale)
        checked_descriptions(self.zero_points, "Depthwise's zero_points", ZeroPoint)
        check_described(self.arrays().values(), f"post_ops[{position}]")

    def result_shape(self, shape: Dims) -> Dims:
        weights = self.weights.shape
        if len(weights) != len(shape) or weights[1] != 1 or weights[0] % shape[1]:
            raise InvalidArgument(
                f"Depthwise's weights must be (channels, 1, *kernel) with {len(shape)} axes, "
                f"for {shape[1]} channels, not {weights}"
            )
        window = make_window(weights, self.stride, self.padding, 1, shape[1])
        return (shape[0], weights[0], *window.output_sizes(shape[2:]))

    def log_fields(self) -> tuple[object, ...]:
        geometry = _joined(self.weights.shape), _joined(self.stride), _joined(self.padding)
        bias = "" if self.bias is None else self.bias.dtype.name
        stored = "" if self.src_dtype is None else MemoryDesc((), self.src_dtype).dtype.name
        return "depthwise", *geometry, self.weights.dtype.name, bias, stored


def split_quantization(outer: Mapping[str, Any], inner: Any, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each convolution's scales or zero points, from the outer ones and the Depthwise entry's."""
    first, second = dict(outer), keyed_by_argument(inner, f"Depthwise's {name}", ("src", "weights"))
    if "dst" in first:
        second["dst"] = first.pop("dst")
    if "src" in second:
        first["dst"] = second["src"]
    return first, second


def _as_integers(value: Any, name: str, depth: int = 2) -> Any:
    """A word, or integers in tuples. 1.0 equals 1, so it would find 1's cached plan and meet no later check."""
    if isinstance(value, str):
        return value
    entries = entries_of(value, name) if depth else None
    if entries is None:
        return as_integer(value, name)
    return tuple([_as_integers(entry, name, depth - 1) for entry in entries])


def _joined(value: Any, separators: str = "x/") -> str:
    """``((1, 2), 3)`` as ``1/2x3``."""
    if not isinstance(value, tuple):
        return str(value)
    return separators[0].join(_joined(item, separators[1:]) for item in value)
