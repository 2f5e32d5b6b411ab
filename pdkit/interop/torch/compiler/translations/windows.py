"""Convolution, pooling and resampling."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pdkit.interop.torch.compiler.builder import Builder, Value, require
from pdkit.interop.torch.compiler.translations.table import translates
from pdkit.interop.torch.settings import Settings, forward_padding, per_axis, transposed_padding


def _on_batch(b: Builder, kind: str, rank: int, x: Value, *parameters: Value | None, **attributes: Any) -> str:
    """A node that wants a batch of images with ``rank`` spatial axes, on what may be just one."""
    if x.rank == rank + 2:
        return b.add(kind, x, *parameters, **attributes)
    return b.add("squeeze", b.add(kind, b.add("unsqueeze", x, axes=(0,)), *parameters, **attributes), axes=(0,))


@translates("pdkit.convolution")
def convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    transposed: bool,
    keep: bool,
    stride: Any,
    padding: Sequence[Any],
    dilation: Any,
    groups: int,
    algorithm: str,
) -> str:
    """The operator of a converted module. One that was asked to be direct stays as it is."""
    rank = weight.rank - 2
    keywords = Settings(per_axis(stride, rank), padding, per_axis(dilation, rank), groups, algorithm).keywords()
    require(keywords.pop("algorithm") == "auto")
    return _on_batch(b, "conv_transpose" if transposed else "conv", rank, x, weight, bias, **keywords)


@translates("conv1d conv2d conv3d")
def conv(
    b: Builder,
    input: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> str:
    sides = forward_padding(padding, weight.shape[2:], dilation)
    return convolution(b, input, weight, bias, False, True, stride, sides, dilation, groups, "auto")


@translates("conv_transpose1d conv_transpose2d conv_transpose3d")
def conv_transpose(
    b: Builder,
    input: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> str:
    sides = transposed_padding(padding, output_padding, weight.rank - 2)
    return convolution(b, input, weight, bias, True, True, stride, sides, dilation, groups, "auto")


def _pool(b: Builder, rank: int, x: Value, kernel: Any, stride: Any, padding: Any, **attributes: Any) -> str:
    stride = kernel if stride is None or (isinstance(stride, tuple | list) and not stride) else stride
    sides = tuple((each, each) for each in per_axis(padding, rank))
    window = {"kernel": per_axis(kernel, rank), "stride": per_axis(stride, rank), "padding": sides}
    return _on_batch(b, "pool", rank, x, **window, **attributes)


def _adaptive(b: Builder, name: str, rank: int, x: Value) -> str:
    """Only where the windows are all alike."""
    sizes, counts = x.shape[-rank:], b.shape[-rank:]
    if all(count == 1 for count in counts):
        axes = tuple(range(x.rank - rank, x.rank))
        return b.add("reduce", x, name="mean" if name == "avg" else name, axes=axes, keepdims=True)
    require(all(size % count == 0 for size, count in zip(sizes, counts, strict=True)))
    return _pool(b, rank, x, [size // count for size, count in zip(sizes, counts, strict=True)], None, 0, name=name)


def _pools(rank: int) -> None:
    @translates(f"max_pool{rank}d")
    def max_pool(
        b: Builder,
        input: Value,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> str:
        settings = {"name": "max", "dilation": per_axis(dilation, rank), "ceil_mode": ceil_mode}
        return _pool(b, rank, input, kernel_size, stride, padding, **settings)

    @translates(f"avg_pool{rank}d")
    def avg_pool(
        b: Builder,
        input: Value,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> str:
        require(divisor_override is None)
        settings = {"name": "avg", "ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
        return _pool(b, rank, input, kernel_size, stride, padding, **settings)

    @translates(f"adaptive_avg_pool{rank}d")
    def adaptive_avg_pool(b: Builder, input: Value, output_size: Any) -> str:
        return _adaptive(b, "avg", rank, input)

    @translates(f"adaptive_max_pool{rank}d")
    def adaptive_max_pool(b: Builder, input: Value, output_size: Any, return_indices: bool = False) -> str:
        return _adaptive(b, "max", rank, input)


for _rank in (1, 2, 3):
    _pools(_rank)


@translates("interpolate")
def interpolate(
    b: Builder,
    input: Value,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> str:
    rank = input.rank - 2
    if mode == "area":
        return _adaptive(b, "avg", rank, input)
    require(not antialias and mode.endswith(("nearest", "nearest-exact", "linear")))
    factors = per_axis(None if recompute_scale_factor else scale_factor, rank)
    axes = tuple(zip(input.shape[2:], b.shape[2:], factors, strict=True))
    # PyTorch's kernels disagree on an axis whose size stays although its factor is not 1.
    require(all(factor in (None, 1) or factor >= 2 or size != count for size, count, factor in axes))
    real = np.float64 if b.result.element_size() == 8 else np.float32
    along = functools.partial(source_positions, mode=mode, align_corners=bool(align_corners), real=real)
    positions = b.late(axes, lambda axes: (None, None, *[along(*axis) for axis in axes]))
    return b.add("resize", input, mode="nearest" if mode.startswith("nearest") else "linear", positions=positions)


def source_positions(size: int, count: int, factor: float | None, mode: str, align_corners: bool, real: Any) -> Any:
    """Where each of ``count`` results lies among ``size`` values. Ties depend on rounding in PyTorch's own type."""
    if size == count:
        return None
    places = np.arange(count, dtype=real)
    step = real(1 / factor) if factor else real(size) / real(count)
    if mode.startswith("nearest"):
        centred = places + real(0.5) if mode == "nearest-exact" else places
        return np.minimum((centred * step).astype(np.float32).astype(np.intp), size - 1)
    if align_corners:
        places = places * (real(size - 1) / real(max(count - 1, 1)))
    else:
        places = (places + real(0.5)) * step - real(0.5)
    return np.clip(places, 0, size - 1).astype(np.float64)
