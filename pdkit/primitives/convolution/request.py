"""The arguments of a function or layer other than its data, checked once."""

import dataclasses
import functools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from pdkit._arrays.dtypes import BYTES, INT32, STORED, DType, as_dtype, name_of
from pdkit._arrays.intake import Array, as_array, as_data
from pdkit._arrays.parameters import checked_scales, checked_zero_points
from pdkit._framework.dispatch import is_plain
from pdkit.attributes import Attributes, Scale, ZeroPoint, keyed_by_argument
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc
from pdkit.post_ops import Binary, Depthwise, PostOp, PRelu, as_chain, with_operand
from pdkit.primitives.convolution.axes import check_channel_axis
from pdkit.primitives.convolution.geometry import Window, make_window, per_axis
from pdkit.primitives.convolution.padding_modes import check_mode

# For the scales and for the zero points: each key, and whether it has a value for each channel.
QuantizationKey = tuple[tuple[tuple[str, bool], ...], ...]


class Settings(NamedTuple):
    """The arguments that are not arrays."""

    window: Window
    padding_mode: str
    channel_axis: int
    dtype: DType | None
    algorithm: str
    implementation: type | None
    extras: tuple[tuple[str, Hashable], ...]

    def problem(self) -> dict[str, Any]:
        """The arguments of ``create`` that come straight from here."""
        _, stride, dilation, padding, groups = self.window
        return {
            "stride": stride,
            "dilation": dilation,
            "padding": padding,
            "groups": groups,
            "algorithm": self.algorithm,
            "implementation": self.implementation,
        }


def make_settings(weights_shape: Dims, *arguments: Any) -> Settings:
    """From stride, padding, dilation, groups, padding_mode, channel_axis, dtype, algorithm, implementation, extras."""
    try:
        if is_plain(arguments[:3]):
            return _settings(weights_shape, *arguments)
    except TypeError:  # something cannot be hashed
        pass
    return _settings.__wrapped__(weights_shape, *arguments)


@functools.lru_cache(256, typed=True)
def _settings(weights_shape: Dims, *arguments: Any) -> Settings:
    *geometry, padding_mode, channel_axis, dtype, algorithm, implementation, extras = arguments
    window = make_window(weights_shape, *geometry)
    check_mode(padding_mode)
    check_channel_axis(channel_axis)
    if algorithm not in ("auto", "direct", "winograd"):
        raise InvalidArgument(f"algorithm must be 'auto', 'direct' or 'winograd', not {algorithm!r}")
    if not isinstance(implementation, type | None):
        raise InvalidArgument(f"implementation must be a descriptor class, not {implementation!r}")
    dtype = None if dtype is None else as_dtype(dtype)
    extras = tuple(Attributes(extras=extras).extras.items())
    return Settings(window, padding_mode, channel_axis, dtype, algorithm, implementation, extras)


class Request(NamedTuple):
    """Everything but the data. ``output_padding`` is set for a transposed convolution, ``src_shape`` for a gradient."""

    settings: Settings
    weights: Array
    bias: Array | None
    scales: Mapping[str, Array]
    zero_points: Mapping[str, Array]
    post_ops: tuple[PostOp, ...]
    output_padding: Dims | None = None
    src_shape: Dims | None = None

    @property
    def is_forward(self) -> bool:
        return self.output_padding is None and self.src_shape is None

    @property
    def depthwise(self) -> Depthwise | None:
        return next((entry for entry in self.post_ops if isinstance(entry, Depthwise)), None)

    def transposed(self, output_padding: Any) -> "Request":
        if self.settings.padding_mode != "zeros":
            raise InvalidArgument(f"a transposed convolution has no padding_mode={self.settings.padding_mode!r}")
        return self._replace(output_padding=per_axis(output_padding, "output_padding", self.weights.ndim - 2, lowest=0))

    def check_parameters(self) -> None:
        """Refuse early what no input could make right."""
        shape, groups = self.weights.shape, self.settings.window.groups
        inputs, outputs = (shape[1] * groups, shape[0]) if self.is_forward else (shape[0], shape[1] * groups)
        if self.bias is not None and self.bias.shape != (outputs,):
            raise InvalidArgument(f"bias has shape {self.bias.shape}, and the result has {outputs} channels")
        if self.settings.dtype is not None and name_of(self.settings.dtype) not in STORED:
            raise InvalidArgument(f"the result cannot be {self.settings.dtype}; choose from {', '.join(STORED)}")
        if (self.scales or self.zero_points) and name_of(self.weights.dtype) not in BYTES:
            kind = "zero_points" if self.zero_points else "scales"
            raise InvalidArgument(f"{kind} are for 8-bit data and weights, and w is {self.weights.dtype}")
        counts = {"src": inputs, "weights": outputs, "dst": None if self.depthwise else outputs}
        for key, values in self.scales.items():
            checked_scales(values, f"scales[{key!r}]", 1 if key == "src" else counts[key])
        for key, values in self.zero_points.items():
            dtype = self.weights.dtype if key == "weights" else INT32
            checked_zero_points(values, f"zero_points[{key!r}]", counts[key], dtype)

    def operands(self, passed: Iterable[Any] = ()) -> list[Any]:
        """The operand of each Binary and PRelu entry: its own, or else the next of ``passed``, or else None."""
        passed = iter(passed)
        own = [entry.operand for entry in self.post_ops if isinstance(entry, Binary | PRelu)]
        return [next(passed, None) if operand is None else operand for operand in own]

    def constants(self) -> dict[str, Any]:
        """The weights and biases, by name."""
        arrays = {"w": self.weights, "bias": self.bias}
        if self.post_ops and (entry := self.depthwise):
            arrays.update({"Depthwise's weights": entry.weights, "Depthwise's bias": entry.bias})
        return arrays

    def key(self) -> Hashable:
        """Equal for requests that need the same descriptor, given that their arrays have the same layouts."""
        if not (self.post_ops or self.scales or self.zero_points):
            return self.settings, self.output_padding, self.src_shape
        chain = tuple(described(entry, None) for entry in self.post_ops)
        return (
            self.settings,
            self.output_padding,
            self.src_shape,
            chain,
            quantization_key(self.scales, self.zero_points),
        )


def make_request(
    settings: Settings,
    weights: Array,
    bias: Any,
    scales: Any,
    zero_points: Any,
    post_ops: Any,
    src_shape: Dims | None = None,
) -> Request:
    chain = () if post_ops is None or (type(post_ops) is tuple and not post_ops) else as_chain(post_ops)
    return Request(
        settings,
        weights,
        None if bias is None else as_data(bias, "bias"),
        {} if scales is None else as_arrays(scales, "scales"),
        {} if zero_points is None else as_arrays(zero_points, "zero_points"),
        tuple([map_arrays(entry, as_data) for entry in chain]) if chain else (),
        None,
        src_shape,
    )


def as_arrays(values: Any, name: str, convert: Any = as_array) -> dict[str, Array]:
    """Scales or zero points as arrays. A key whose value is None counts as left out."""
    if values is None:
        return {}
    items = keyed_by_argument(values, name).items()
    return {key: convert(as_array(value, f"{name}[{key!r}]"), name) for key, value in items if value is not None}


def map_arrays(entry: PostOp, convert: Any) -> PostOp:
    """A post-op with each of its arrays passed through ``convert(array, name)``."""
    if isinstance(entry, Binary | PRelu) and entry.operand is not None:
        return with_operand(entry, convert(entry.operand, f"{type(entry).__name__}'s operand"))
    if isinstance(entry, Depthwise):
        return dataclasses.replace(
            entry,
            weights=convert(entry.weights, "Depthwise's weights"),
            bias=None if entry.bias is None else convert(entry.bias, "Depthwise's bias"),
            scales=as_arrays(entry.scales, "Depthwise's scales", convert),
            zero_points=as_arrays(entry.zero_points, "Depthwise's zero_points", convert),
        )
    return entry


def described(entry: PostOp, operand: MemoryDesc | None) -> PostOp:
    """A post-op with descriptions in place of its arrays."""
    if isinstance(entry, Depthwise):
        bias = None if entry.bias is None else MemoryDesc.of(entry.bias)
        quantization = describe_quantization(quantization_key(entry.scales or {}, entry.zero_points or {}))
        return dataclasses.replace(entry, weights=MemoryDesc.of(entry.weights), bias=bias, **quantization)
    return with_operand(entry, operand) if isinstance(entry, Binary | PRelu) else entry


def describe_quantization(key: QuantizationKey) -> dict[str, Any]:
    return {
        "scales": {name: Scale(per_channel) for name, per_channel in key[0]},
        "zero_points": {name: ZeroPoint(per_channel) for name, per_channel in key[1]},
    }


def quantization_key(scales: Mapping[str, Array], zero_points: Mapping[str, Array]) -> QuantizationKey:
    if not (scales or zero_points):
        return (), ()
    return tuple([tuple([(key, values.size != 1) for key, values in table.items()]) for table in (scales, zero_points)])
