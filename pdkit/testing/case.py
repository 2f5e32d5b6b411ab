"""One problem to try an implementation on, as plain values."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from pdkit._arguments import is_one_of
from pdkit._arrays.dtypes import DType, as_dtype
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
CALLS = ("plain", "views", "nan", "threads", *PACKING_CALLS)
_LENGTHS = {"src": None, "weights": None, "dtypes": 3, "channels_last": 2}
HAS_BFLOAT16 = "bfloat16" in np.sctypeDict


@dataclasses.dataclass(frozen=True)
class Case:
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
    call : {"plain", "views", "slices", "nan", "threads", "packed", "resized"}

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
        for name, value, allowed in ("direction", self.direction, tuple(BASES)), ("call", self.call, CALLS):
            if not is_one_of(value, allowed):
                raise InvalidArgument(f"a Case's {name} must be one of {allowed}, not {value!r}")
        for name, length in _LENGTHS.items():
            values = getattr(self, name)
            if not isinstance(values, tuple | list) or length not in (None, len(values)):
                raise InvalidArgument(f"a Case's {name} must be a tuple of {length or 'sizes'}, not {values!r}")
            object.__setattr__(self, name, tuple(values))
        if self.call in PACKING_CALLS and self.direction == "backward_weights":
            raise InvalidArgument(f"a weight gradient has no weights to pack, so call cannot be {self.call!r}")

    def problem(self) -> dict[str, Any]:
        """The arguments of a descriptor."""
        sums, result = _shapes(self)
        dst = result if self.direction == "forward" else window_shape(self)
        src_name, weights_name, bias_name, dst_name = BASES[self.direction]._names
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
    sums = result = case.src if case.direction == "backward_data" else window_shape(case)
    for entry in case.attr.post_ops:
        result = _after(entry, result) if isinstance(entry, Depthwise) else result
    return sums, result


def with_post_ops(case: Case, post_ops: Iterable[PostOp]) -> Case:
    """The case with these post-ops, each operand resized to fit along the axes where its size is not 1."""
    shape, chain = case.src if case.direction == "backward_data" else window_shape(case), []
    for entry in post_ops:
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
    return with_attributes(case, post_ops=chain)


def with_attributes(case: Case, **changes: Any) -> Case:
    return dataclasses.replace(case, attr=changed_attributes(case.attr, **changes))


def changed(case: Case, **changes: Any) -> Case:
    """``dataclasses.replace``, after which the operands still fit."""
    case = dataclasses.replace(case, **changes)
    return with_post_ops(case, case.attr.post_ops)
