"""The attributes that convolutions and poolings share, as the graph's kinds take them."""

from dataclasses import dataclass
from typing import Any

from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.builder import Builder, Ints, Value

Pairs = tuple[Ints, ...]
_SAME = ("SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class Window:
    auto_pad: str = "NOTSET"
    dilations: Ints = ()
    kernel_shape: Ints = ()
    pads: Ints = ()
    strides: Ints = ()

    def __post_init__(self) -> None:
        if self.auto_pad not in ("", "NOTSET", "VALID", *_SAME):
            raise InvalidArgument(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not {self.auto_pad!r}")
        if min(self.dilations + self.kernel_shape + self.strides, default=1) < 1 or min(self.pads, default=0) < 0:
            raise InvalidArgument(f"sizes must be positive, and pads at least 0, in {self}")
        ranks = {len(self.dilations), len(self.kernel_shape), len(self.pads) / 2, len(self.strides)}
        if len(ranks - {0}) > 1 or len(self.pads) % 2:
            raise InvalidArgument(f"the attributes are for different numbers of axes in {self}")

    def of_convolution(self, g: Builder, x: Value, w: Value) -> dict[str, Any]:
        self._check_kernel(g, w)
        kernel = g.constants[w].shape[2:] if w in g.constants else self.kernel_shape
        if self.auto_pad in _SAME and not kernel:
            return self._geometry(g.late(self.padding_for, shapes=[x, w]))
        return self._geometry(self._padding(g, x, kernel))

    def of_pooling(self, g: Builder, x: Value, ceil_mode: int) -> dict[str, Any]:
        # With auto_pad, the specification's sizes are the same in both modes.
        rounds_up = bool(ceil_mode) and self.auto_pad in ("", "NOTSET")
        geometry = self._geometry(self._padding(g, x, self.kernel_shape))
        return {**geometry, "kernel": self.kernel_shape, "ceil_mode": rounds_up}

    def of_transposed(self, g: Builder, x: Value, w: Value, output_padding: Ints, output_shape: Ints) -> dict[str, Any]:
        self._check_kernel(g, w)
        padding: Any = self._explicit_padding() or 0
        if output_shape or self.auto_pad in _SAME:
            padding = g.late(self._cropping, shapes=[x, w], output_padding=output_padding, output_shape=output_shape)
        return {**self._geometry(padding), "output_padding": output_padding or 0}

    def steps(self, rank: int) -> tuple[Ints, Ints]:
        """The strides and the dilations."""
        return self.strides or (1,) * rank, self.dilations or (1,) * rank

    def padding_for(self, shape: Ints, weights: Ints = ()) -> Pairs:
        """The (before, after) pairs for an input's shape. ``weights`` is the shape that has the kernel, if any."""
        sizes, kernel = shape[2:], weights[2:] or self.kernel_shape
        if len(sizes) != len(kernel):
            raise InvalidArgument(f"a kernel of {kernel} does not suit an input of shape {shape}")
        if self.auto_pad not in _SAME:
            return self._explicit_padding() or ((0, 0),) * len(sizes)
        pairs = []
        for size, length, stride, dilation in zip(sizes, kernel, *self.steps(len(sizes)), strict=True):
            count = -(-size // stride)
            pairs.append(self._halves(max((count - 1) * stride + (length - 1) * dilation + 1 - size, 0)))
        return tuple(pairs)

    def _geometry(self, padding: Any) -> dict[str, Any]:
        return {"stride": self.strides or 1, "dilation": self.dilations or 1, "padding": padding}

    def _padding(self, g: Builder, x: Value, kernel: Ints) -> Any:
        if self.auto_pad not in _SAME:
            return self._explicit_padding() or 0
        if max(self.strides, default=1) == 1:  # then any size gives the same, and the rewrites get to see it
            return self.padding_for((1,) * (2 + len(kernel)), (1, 1, *kernel))
        return g.late(self.padding_for, shapes=[x], weights=(1, 1, *kernel))

    def _explicit_padding(self) -> Pairs:
        rank = 0 if self.auto_pad == "VALID" else len(self.pads) // 2
        return tuple((self.pads[axis], self.pads[rank + axis]) for axis in range(rank))

    def _halves(self, total: int) -> Ints:
        smaller = total // 2
        return (smaller, total - smaller) if self.auto_pad == "SAME_UPPER" else (total - smaller, smaller)

    def _cropping(self, shape: Ints, weights: Ints, *, output_padding: Ints, output_shape: Ints) -> Pairs:
        """A transposed convolution's padding, which leaves the size that is asked for."""
        rank = len(shape) - 2
        strides, dilations = self.steps(rank)
        wanted = output_shape[-rank:] or [size * stride for size, stride in zip(shape[2:], strides, strict=True)]
        pairs = []
        for axis, extra in enumerate(output_padding or (0,) * rank):
            full = strides[axis] * (shape[2 + axis] - 1) + extra + (weights[2 + axis] - 1) * dilations[axis] + 1
            excess = full - wanted[axis]
            pairs.append(self._halves(excess) if excess >= 0 else (0, excess))
        return tuple(pairs)

    def _check_kernel(self, g: Builder, w: Value) -> None:
        if self.kernel_shape and w in g.constants and g.constants[w].shape[2:] != self.kernel_shape:
            raise InvalidArgument(f"kernel_shape is {self.kernel_shape}, and the weights are {g.constants[w].shape}")
