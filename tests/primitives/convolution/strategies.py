"""Hypothesis strategies for geometries, views and post-op chains."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from pdkit import Binary, Eltwise, PRelu, Sum
from pdkit._native import table
from tests.support import BYTES, FLOATS, channels_last, small_integers

BINARY_NAMES = ["add", "sub", "mul", "div", "max", "min", "ge", "gt", "le", "lt", "eq", "ne"]
# Those that the arithmetic defines to the bit.
STEPWISE_ELTWISE = [
    *map(Eltwise, ["relu", "hardsigmoid", "hardswish", "abs", "square", "sqrt", "round"]),
    Eltwise("relu", 0.1),
    Eltwise("linear", 0.3, -1.7),
    Eltwise("clip", -2, 6),
    Eltwise("clip_v2", 0.5, 90),
]

isas = st.sampled_from(table.SUPPORTED[::-1])
rngs = st.integers(0, 2**32).map(np.random.default_rng)


class Geometry(NamedTuple):
    src: tuple
    weights: tuple
    dst: tuple
    window: dict

    def arrays(self, rng, dtype=np.float32):
        """Values for src, the weights and the gradient of dst."""
        return [small_integers(rng, shape, dtype) for shape in self[:3]]


@st.composite
def geometries(draw, channels=(1, 2, 3, 5, 8, 16, 17, 33), groups=(1, 1, 2, 3, 17), sizes=(40, 14, 6)):
    """``sizes`` is the largest extent of the source with 1, 2 and 3 spatial axes."""
    rank, batch, count = draw(st.integers(1, 3)), draw(st.integers(1, 2)), draw(st.sampled_from(groups))
    inputs, outputs = (draw(st.sampled_from(channels if count < 4 else (1, 1, 2))) for _ in range(2))
    axes = []
    for _ in range(rank):
        size, taps = draw(st.integers(1, sizes[rank - 1])), draw(st.integers(1, 6 - rank))
        stride, dilation = draw(st.integers(1, 4)), draw(st.integers(1, 3))
        reach = (taps - 1) * dilation + 1
        before = draw(st.integers(-min(2, size - 1), reach))
        after = max(draw(st.integers(-2, reach)), reach - size - before)
        axes.append((size, taps, (size + before + after - reach) // stride + 1, stride, (before, after), dilation))
    src, kernel, dst, stride, padding, dilation = zip(*axes, strict=True)
    window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": count}
    return Geometry(
        (batch, count * inputs, *src), (count * outputs, inputs, *kernel), (batch, count * outputs, *dst), window
    )


def _filled(view, array):
    view[...] = array
    return view


def _read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


def _sliced(array):
    larger = np.full([size + 1 for size in array.shape[:-1]] + [2 * array.shape[-1] + 1], 99, array.dtype)
    return _filled(larger[(*[slice(1, None)] * (array.ndim - 1), slice(1, None, 2))], array)


def _unaligned(array):
    return _filled(np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1), array)


# Each makes a new array with the same values.
WRITABLE_VIEWS = {
    "contiguous": np.copy,
    "channels_last": lambda array: channels_last(array) if array.ndim > 1 else array.copy(),
    "fortran": lambda array: array.copy("F"),
    "sliced": _sliced,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "unaligned": _unaligned,
    "byte_swapped": lambda array: array.astype(array.dtype.newbyteorder()),
}
VIEWS = {
    **WRITABLE_VIEWS,
    "read_only": _read_only,
    # These two change the values.
    "broadcast_first": lambda array: np.broadcast_to(array[:1], array.shape),
    "broadcast_last": lambda array: np.broadcast_to(array[..., :1], array.shape),
}


@st.composite
def operands(draw, rng, shape):
    """An array that broadcasts to ``shape``."""
    sizes = [size if draw(st.booleans()) else 1 for size in shape][draw(st.integers(0, len(shape))) :]
    operand = np.asarray(small_integers(rng, sizes, draw(st.sampled_from([*FLOATS, *BYTES, np.int32]))))
    return channels_last(operand) if operand.ndim > 2 and draw(st.booleans()) else operand


@st.composite
def chains(draw, rng, shape, integer_result):
    chain, zero_points = [], st.sampled_from([0, 3])
    scales = st.sampled_from([1, 0.3, -2])
    for kind in draw(st.lists(st.sampled_from([Eltwise, Binary, Binary, PRelu, Sum]), min_size=1, max_size=6)):
        if kind is Eltwise:
            chain.append(draw(st.sampled_from(STEPWISE_ELTWISE)))
        elif kind is Sum:
            chain.append(Sum(draw(scales), draw(zero_points) * integer_result))
        elif kind is PRelu:
            chain.append(PRelu(draw(operands(rng, shape))))
        else:
            name, operand = draw(st.sampled_from(BINARY_NAMES)), draw(operands(rng, shape))
            chain.append(Binary(name, operand, scale=draw(scales), zero_point=draw(zero_points)))
    return chain
