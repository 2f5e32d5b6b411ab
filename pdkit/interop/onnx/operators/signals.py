"""Fourier transforms and rotations. For a transform, a last axis of 2 holds a complex number, and of 1 a real one."""

from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import widened
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.operators.shapes import from_front
from pdkit.interop.onnx.operators.table import numpy_operator


def _numbers(x: Array) -> Any:
    if x.shape[-1] not in (1, 2):
        raise InvalidArgument(f"the last axis must have 1 or 2 elements, and the shape is {x.shape}")
    x = widened(x)
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _pairs(numbers: Array, like: Array) -> Array:
    parts = [numbers.real, numbers.imag] if np.iscomplexobj(numbers) else [numbers]
    return np.stack(parts, -1).astype(like.dtype, copy=False)


@numpy_operator(sized_by=(1,))
def DFT(x: Array, length: Array | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0) -> Array:
    transforms: Any = ((np.fft.fft, np.fft.rfft), (np.fft.ifft, np.fft.irfft))
    axis, count = from_front(axis, x.ndim), None if length is None else length.item()
    check_room((*x.shape[:axis], count or 1, *x.shape[axis + 1 :]), x.itemsize)
    return _pairs(transforms[bool(inverse)][bool(onesided)](_numbers(x), count, axis), x)


@numpy_operator(sized_by=(1, 2))
def DFT_20(
    x: Array, length: Array | None = None, axis: Array | None = None, *, inverse: int = 0, onesided: int = 0
) -> Array:
    return DFT(x, length, axis=-2 if axis is None else axis.item(), inverse=inverse, onesided=onesided)


@numpy_operator(sized_by=(1, 3))
def STFT(
    x: Array, step: Array, window: Array | None = None, length: Array | None = None, *, onesided: int = 1
) -> Array:
    signal = _numbers(x) if x.ndim == 3 else widened(x)  # PyTorch exports a real signal without the last axis
    default = signal.shape[1] if window is None else len(window)
    if step.item() < 1:
        raise InvalidArgument(f"frame_step must be positive, not {step.item()}")
    frames = np.lib.stride_tricks.sliding_window_view(signal, default if length is None else length.item(), 1)
    # In float32 a faint bin can round to exactly 0, and vocoders that divide its parts for the phase then give NaN.
    frames = frames[:, :: step.item()] * (np.float64(1) if window is None else window.astype(np.float64))
    return _pairs(np.fft.rfft(frames) if onesided else np.fft.fft(frames), x)


@numpy_operator()
def RotaryEmbedding(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    """Turns pairs of each head's features by angles that follow the token's position."""
    if x.ndim != 4 and (x.ndim != 3 or num_heads < 1):
        raise InvalidArgument(f"the input must have 4 axes, or 3 and num_heads, and its shape is {x.shape}")
    y = widened(x).copy()
    # Axes: sample, token, head and feature.
    heads = y.swapaxes(1, 2) if y.ndim == 4 else y.reshape(*y.shape[:2], num_heads, y.shape[2] // num_heads)
    cos, sin = (widened(table if positions is None else table[positions])[..., None, :] for table in (cos, sin))
    turned = heads[..., : rotary_embedding_dim or None]
    real, imaginary = (turned[..., ::2], turned[..., 1::2]) if interleaved else np.split(turned, 2, -1)
    real[...], imaginary[...] = cos * real - sin * imaginary, sin * real + cos * imaginary
    return y.astype(x.dtype, copy=False)
