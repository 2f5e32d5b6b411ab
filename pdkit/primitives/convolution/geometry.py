"""The one shape rule of all three directions."""

import functools
from typing import Any, NamedTuple

from pdkit._arguments import as_integer, entries_of
from pdkit._native.keys import is_plain
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims

Pairs = tuple[tuple[int, int], ...]

# The largest stride, dilation or padding.
MAX_STEP = 2**31 - 1


class Window(NamedTuple):
    """How a kernel moves, with one entry for each spatial axis. ``padding`` may still be "same"."""

    kernel: Dims
    stride: Dims
    dilation: Dims
    padding: Pairs | str
    groups: int

    @property
    def reach(self) -> Dims:
        """The span of the dilated kernel."""
        return tuple([(size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilation, strict=True)])

    def padding_for(self, sizes: Dims) -> Pairs:
        """The (before, after) padding of a source with these spatial sizes."""
        if not isinstance(self.padding, str):
            return self.padding
        axes = zip(sizes, self.stride, self.reach, strict=True)
        totals = (max(reach - (size % stride or stride), 0) for size, stride, reach in axes)
        return tuple((total // 2, total - total // 2) for total in totals)

    def output_sizes(self, sizes: Dims) -> Dims:
        return _output_sizes(self, sizes)

    def transposed(self, sizes: Dims, output_padding: Any) -> "tuple[Window, Dims]":
        """The window and source sizes of the convolution whose backward data is this transposed convolution."""
        extras = per_axis(output_padding, "output_padding", len(sizes), lowest=0)
        if any(extra >= max(steps) for extra, *steps in zip(extras, self.stride, self.dilation, strict=True)):
            raise InvalidArgument(
                f"output_padding {extras} must be below stride {self.stride} or dilation {self.dilation}"
            )
        padding = self.padding
        if isinstance(padding, str):  # the result is stride times the input
            totals = [reach - stride for reach, stride in zip(self.reach, self.stride, strict=True)]
            padding = tuple((max(total, 0) // 2, total - max(total, 0) // 2) for total in totals)
        padding = tuple((before, after - extra) for (before, after), extra in zip(padding, extras, strict=True))
        axes = zip(sizes, self.stride, self.reach, padding, strict=True)
        result = tuple((size - 1) * stride + reach - sum(pair) for size, stride, reach, pair in axes)
        if min(*result, *sizes) < 1:
            raise InvalidArgument(f"input {sizes} with padding {self.padding} leaves no transposed result: {result}")
        return self._replace(padding=padding), result


def output_sizes_for(window: Window, sizes: Dims) -> Dims:
    """With no cache, so the sizes may be symbols that cannot be hashed."""
    kernel, stride, dilation, _, _ = window
    padding, result = window.padding_for(sizes), []
    for axis, (before, after) in enumerate(padding):
        room = sizes[axis] + before + after - (kernel[axis] - 1) * dilation[axis] - 1
        if room < 0:
            raise InvalidArgument(
                f"kernel {kernel} with dilation {dilation} spans {window.reach}, "
                f"which does not fit the input {sizes} with padding {padding}"
            )
        result.append(room // stride[axis] + 1)
    return tuple(result)


_output_sizes = functools.lru_cache(16)(output_sizes_for)  # an operation asks, and then its descriptor does


def _integer(value: Any, name: str, lowest: int) -> int:
    number = as_integer(value, name)
    if not lowest <= number <= MAX_STEP:
        raise InvalidArgument(f"{name} must be from {lowest} to {MAX_STEP}, not {number}")
    return number


def per_axis(value: Any, name: str, axes: int, lowest: int = 1) -> Dims:
    entries = entries_of(value, name)
    if entries is None:
        return (_integer(value, name, lowest),) * axes
    if len(entries) != axes:
        raise InvalidArgument(f"{name} {entries} has {len(entries)} entries for {axes} spatial axes")
    return tuple([_integer(entry, name, lowest) for entry in entries])


def _padding(padding: Any, axes: int) -> Pairs | str:
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise InvalidArgument(f"padding must be 'same', 'valid' or numbers, not {padding!r}")
        return padding if padding == "same" else ((0, 0),) * axes
    entries = entries_of(padding, "padding")
    if entries is None:
        entries = (padding,) * axes
    elif axes == 1 and len(entries) == 2:
        entries = (entries,)
    pairs = [entries_of(entry, "padding") or (entry, entry) for entry in entries]
    if len(pairs) != axes or any(len(pair) != 2 for pair in pairs):
        raise InvalidArgument(f"padding {padding} must be an int or a (before, after) pair for each of {axes} axes")
    return tuple([(_integer(low, "padding", -MAX_STEP), _integer(high, "padding", -MAX_STEP)) for low, high in pairs])


def make_window(weights_shape: Dims, stride: Any, padding: Any, dilation: Any, groups: Any) -> Window:
    """Check the weights' shape and spell out the shorthand of the other arguments."""
    arguments = weights_shape, stride, padding, dilation, groups
    return _window(*arguments) if is_plain(arguments[1:]) else _window.__wrapped__(*arguments)


@functools.lru_cache(256)
def _window(weights_shape: Dims, stride: Any, padding: Any, dilation: Any, groups: Any) -> Window:
    axes = len(weights_shape) - 2
    if not 1 <= axes <= 3:
        raise InvalidArgument(
            f"weights must be (out channels, in channels / groups, *kernel) with 1 to 3 spatial axes, not "
            f"{weights_shape}; for a bare image and kernel, use conv(a[None], k[None, None])[0]"
        )
    if 0 in weights_shape:
        raise InvalidArgument(f"weights of shape {weights_shape} are empty")
    groups = _integer(groups, "groups", 1)
    if weights_shape[0] % groups:
        raise InvalidArgument(f"groups={groups} does not divide the first axis of weights {weights_shape}")
    stride, dilation = per_axis(stride, "stride", axes), per_axis(dilation, "dilation", axes)
    return Window(weights_shape[2:], stride, dilation, _padding(padding, axes), groups)


def check_shape(name: str, shape: Dims, expected: Dims) -> None:
    if shape != expected:
        raise InvalidArgument(f"{name} has shape {shape}, and this convolution gives {expected}")
