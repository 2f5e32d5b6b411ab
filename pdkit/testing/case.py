"""One problem to try an implementation on, as plain values."""

import abc
import contextlib
import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from pdkit._arguments import is_one_of
from pdkit._arrays.dtypes import BYTES, DType, as_dtype
from pdkit.attributes import NO_ATTRIBUTES, Attributes, changed_attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense_strides
from pdkit.post_ops import Binary, PostOp, PRelu, with_operand
from pdkit.primitives.convolution.backward import ConvolutionBackwardData, ConvolutionBackwardWeights
from pdkit.primitives.convolution.base import Convolution
from pdkit.primitives.convolution.depthwise_entry import Depthwise
from pdkit.primitives.convolution.forward import ConvolutionForward
from pdkit.primitives.convolution.geometry import Window, make_window

with contextlib.suppress(ImportError):
    import ml_dtypes  # noqa: F401  # it teaches NumPy the name "bfloat16"

BASES: dict[str, type[Convolution]] = {
    base.direction: base for base in (ConvolutionForward, ConvolutionBackwardData, ConvolutionBackwardWeights)
}
PACKING_CALLS = ("packed", "resized")
SPECIAL_VALUE_CALLS = ("nan", "infinity", "offset")
UNEVEN_CALLS = ("sparse", "spiky", "wide")
CALLS = ("plain", "views", "transposed", "slices", *SPECIAL_VALUE_CALLS, "threads", *PACKING_CALLS)
_CONVOLUTION_CALLS = tuple(call for call in CALLS if call not in ("infinity", "offset")) + UNEVEN_CALLS
_LENGTHS = {"src": None, "weights": None, "dtypes": 3, "channels_last": 2}
HAS_BFLOAT16 = "bfloat16" in np.sctypeDict


@dataclasses.dataclass(frozen=True)
class AnyCase(abc.ABC):
    """What the kit asks of a case, whatever its primitive."""

    if TYPE_CHECKING:  # each subclass has these fields, in an order of its own
        attr: Attributes = dataclasses.field(kw_only=True, default=NO_ATTRIBUTES)
        call: str = dataclasses.field(kw_only=True, default="plain")

    @property
    @abc.abstractmethod
    def base(self) -> Any:
        """The descriptor that its implementations derive from."""

    @abc.abstractmethod
    def problem(self) -> dict[str, Any]:
        """The arguments of a descriptor."""

    @abc.abstractmethod
    def _sums_shape(self) -> Dims:
        """The shape that the post-ops start from."""

    @abc.abstractmethod
    def _has_channels_last(self) -> bool:
        """Whether the result has."""

    @abc.abstractmethod
    def _with_mixed_layouts(self) -> Self: ...

    @abc.abstractmethod
    def _typed(self, source: str, weights: str) -> Self: ...

    @abc.abstractmethod
    def _stored_as(self, result: str) -> Self: ...


SomeCase = TypeVar("SomeCase", bound=AnyCase)


@dataclasses.dataclass(frozen=True)
class Case(AnyCase):
    """A convolution and a way to call it. Tensors go by their part in the forward convolution, in every direction.

    Parameters
    ----------
    direction : {"forward", "backward_data", "backward_weights"}
    src, weights : tuple of int
        Their shapes.
    stride, padding, dilation, groups, attr, algorithm
        As a descriptor takes them.
    dtypes : tuple of str
        For src, weights and dst.
    bias : str, optional
        Its type.
    channels_last : tuple of bool
        For src and dst.
    call : {"plain", "views", "transposed", "slices", "nan", "threads", "packed", "resized", "sparse", "spiky", "wide"}

    Examples
    --------
    >>> pdkit.testing.Case("forward", (1, 2, 5), (3, 2, 2), stride=3).problem()["dst"].shape
    (1, 3, 2)
    """

    direction: str
    src: Dims
    weights: Dims
    _: dataclasses.KW_ONLY
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1
    dtypes: tuple[str, str, str] = ("float32", "float32", "float32")
    bias: str | None = None
    channels_last: tuple[bool, bool] = (False, False)
    attr: Attributes = NO_ATTRIBUTES
    algorithm: str = "auto"
    call: str = "plain"

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("direction", self.direction, tuple(BASES)),
            ("call", self.call, _CONVOLUTION_CALLS),
        ):
            if not is_one_of(value, allowed):
                raise InvalidArgument(f"a Case's {name} must be one of {allowed}, not {value!r}")
        for name, length in _LENGTHS.items():
            values = getattr(self, name)
            if not isinstance(values, tuple | list) or length not in (None, len(values)):
                raise InvalidArgument(f"a Case's {name} must be a tuple of {length or 'sizes'}, not {values!r}")
            object.__setattr__(self, name, tuple(values))
        if self.call in PACKING_CALLS and self.direction == "backward_weights":
            raise InvalidArgument(f"a weight gradient has no weights to pack, so call cannot be {self.call!r}")
        if self.call in UNEVEN_CALLS and not self._has_plain_wide_floats():
            raise InvalidArgument(f"call={self.call!r} is for float32 or float64, with no pre-ops or post-ops")

    def _has_plain_wide_floats(self) -> bool:
        has_chains = isinstance(self.attr, Attributes) and (self.attr.pre_ops or self.attr.post_ops)
        return not has_chains and all(is_one_of(name, ("float32", "float64")) for name in self.dtypes)

    @property
    def base(self) -> type[Convolution]:
        return BASES[self.direction]

    def problem(self) -> dict[str, Any]:
        """The arguments of a descriptor."""
        sums, result = _shapes(self)
        dst = result if self.direction == "forward" else window_shape(self)
        src_name, weights_name, bias_name, dst_name = self.base._names
        problem: dict[str, Any] = {
            src_name: dense_desc(self.src, self.dtypes[0], self.channels_last[0]),
            weights_name: dense_desc(self.weights, self.dtypes[1]),
            dst_name: dense_desc(dst, self.dtypes[2], self.channels_last[1]),
        }
        if self.bias is not None:
            problem[bias_name] = dense_desc(sums[1:2], self.bias)
        if self.call in PACKING_CALLS:
            problem["reuses_weights"] = True
        geometry = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation, "groups": self.groups}
        return {**problem, **geometry, "attr": self.attr, "algorithm": self.algorithm}

    def _sums_shape(self) -> Dims:
        return self.src if self.direction == "backward_data" else window_shape(self)

    def _has_channels_last(self) -> bool:
        return self.channels_last[1]

    def _with_mixed_layouts(self) -> Self:
        return changed(self, channels_last=(self.channels_last[0], not self.channels_last[0]))

    def _typed(self, source: str, weights: str) -> Self:
        result = self.dtypes[0 if self.direction == "backward_data" else 2] if self.attr.scales else "int32"
        typed = dataclasses.replace(self, dtypes=(source, weights, source))
        return typed._stored_as(result if source in BYTES else source)

    def _stored_as(self, result: str) -> Self:
        types = list(self.dtypes)
        types[("backward_data", "backward_weights", "forward").index(self.direction)] = result
        return dataclasses.replace(self, dtypes=(types[0], types[1], types[2]))


def dtype_named(name: str) -> DType:
    if name == "bfloat16" and not HAS_BFLOAT16:
        raise InvalidArgument("bfloat16 needs ml_dtypes: pip install ml_dtypes")
    return as_dtype(name)


def dense_desc(shape: Dims, dtype: str, channels_last: bool = False) -> MemoryDesc:
    return MemoryDesc(shape, dtype_named(dtype), dense_strides(shape, dtype_named(dtype).itemsize, channels_last))


def window_of(case: Case) -> Window:
    return make_window(case.weights, case.stride, case.padding, case.dilation, case.groups)


def window_shape(case: Case) -> Dims:
    """The shape of dst, before any Depthwise entry."""
    if len(case.src) != len(case.weights):
        raise InvalidArgument(f"src {case.src} must have the {len(case.weights)} axes of weights {case.weights}")
    return (case.src[0], case.weights[0], *window_of(case).output_sizes(case.src[2:]))


def _after(entry: Depthwise, shape: Dims) -> Dims:
    window = make_window(entry.weights.shape, entry.stride, entry.padding, 1, shape[1])
    if len(window.kernel) != len(shape) - 2:
        raise InvalidArgument(f"Depthwise's weights {entry.weights.shape} must have the axes of the result {shape}")
    return (shape[0], entry.weights.shape[0], *window.output_sizes(shape[2:]))


def _shapes(case: Case) -> tuple[Dims, Dims]:
    """The shapes that the post-ops start from and end with."""
    sums = result = case._sums_shape()
    for entry in case.attr.post_ops:
        result = _after(entry, result) if isinstance(entry, Depthwise) else result
    return sums, result


def _fitted(entries: Iterable[PostOp], shape: Dims) -> list[PostOp]:
    """The entries for values of this shape, with each operand resized along the axes where its size is not 1."""
    chain = []
    for entry in entries:
        if isinstance(entry, Binary | PRelu):
            old = entry.operand
            sizes = tuple(1 if have == 1 else size for have, size in zip(old.shape, shape, strict=False))
            entry = with_operand(entry, dense_desc(sizes, old.dtype.name, old.channels_last))
        elif isinstance(entry, Depthwise):
            channels = shape[1] if entry.weights.shape[0] % shape[1] else entry.weights.shape[0]
            weights = MemoryDesc((channels, *entry.weights.shape[1:]), entry.weights.dtype)
            bias = None if entry.bias is None else MemoryDesc((channels,), entry.bias.dtype)
            entry = dataclasses.replace(entry, weights=weights, bias=bias)
            shape = _after(entry, shape)
        chain.append(entry)
    return chain


def with_post_ops(case: SomeCase, post_ops: Iterable[PostOp]) -> SomeCase:
    """The case with these post-ops, whose operands are made to fit."""
    return with_attributes(case, post_ops=_fitted(post_ops, case._sums_shape()))


def with_attributes(case: SomeCase, **changes: Any) -> SomeCase:
    return dataclasses.replace(case, attr=changed_attributes(case.attr, **changes))


def changed(case: SomeCase, **changes: Any) -> SomeCase:
    """``dataclasses.replace``, after which the operands still fit."""
    case = dataclasses.replace(case, **changes)
    if isinstance(case, Case) and case.attr.pre_ops:
        source = window_shape(case) if case.direction == "backward_data" else case.src
        return with_post_ops(with_attributes(case, pre_ops=_fitted(case.attr.pre_ops, source)), case.attr.post_ops)
    return with_post_ops(case, case.attr.post_ops)


def smaller_counts(count: int, lowest: int) -> list[int]:
    """Those that are worth trying in place of a count."""
    return [value for value in sorted({lowest, count // 2, count - 1}) if lowest <= value < count]
