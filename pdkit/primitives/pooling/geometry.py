"""The shape rule of pooling, which is a convolution's with ``ceil_mode`` added."""

from typing import Any

from pdkit.errors import InvalidArgument
from pdkit.memory import Dims
from pdkit.primitives.convolution.geometry import Window, make_window, per_axis


def pooling_window(sizes: Dims, kernel: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    """The arguments, spelt out for a source with these spatial sizes."""
    kernel = per_axis(kernel, "kernel", len(sizes))
    window = make_window((1, 1, *kernel), kernel if stride is None else stride, padding, dilation, 1)
    pairs = window.padding_for(sizes)
    if min(map(min, pairs)) < 0:
        raise InvalidArgument(f"a pooling's padding cannot be negative, as in {pairs}")
    return window._replace(padding=pairs)


def pooled_sizes(sizes: Dims, window: Window, ceil_mode: bool) -> Dims:
    """``ceil_mode`` adds a window that overhangs the padding, and drops the last one if it starts past the source."""
    if not ceil_mode:
        return window.output_sizes(sizes)
    pairs, counts = window.padding_for(sizes), []
    for size, reach, stride, (before, after) in zip(sizes, window.reach, window.stride, pairs, strict=True):
        count = -(-(before + size + after - reach) // stride) + 1
        counts.append(count - ((count - 1) * stride >= before + size))
    if min(counts) < 1:
        raise InvalidArgument(
            f"kernel {window.kernel} with dilation {window.dilation} spans {window.reach}, "
            f"which leaves no window in the input {sizes} with padding {pairs}"
        )
    return tuple(counts)
