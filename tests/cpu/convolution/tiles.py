"""Holds one implementation to the reference, exactly, on arrays that end at an unreadable page."""

import numpy as np

import pdkit
from tests.guarded import guarded
from tests.support import BFLOAT16, REFERENCES, assert_same, in_layout, poisoned, small_integers

# The types of data, weights and result that reach each arithmetic. Unsigned weights do not fit the byte products.
TYPES = {
    "f32": (np.float32, np.float32, np.float32),
    "f64": (np.float64, np.float64, np.float64),
    "bf16": (BFLOAT16, BFLOAT16, np.float32),
    "bytes": (np.uint8, np.int8, np.int32),
    "words": (np.uint8, np.uint8, np.int32),
}


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)} - {0})


def vector_ends(build):
    """The lanes in each number of vectors that a tile can have."""
    return [vectors * build.lanes for vectors in range(1, build.max_vectors + 1)]


def check(
    implementation, build, inputs, outputs, width, *, height=3, kernel=(3, 3), stride=1, groups=1, last=True, **options
):
    """The channels of one group, and the height and width of dst, go by the forward convolution in every direction.

    Raises Unimplemented if the implementation declines.
    """
    rng, (data_type, weights_type, result_type) = np.random.default_rng(width), TYPES[build.arithmetic]
    down, across = np.broadcast_to(stride, 2).tolist()
    shapes = (1, groups * inputs, height * down, width * across), (1, groups * outputs, height, width)
    src, diff_dst = (guarded(in_layout(small_integers(rng, shape, data_type), last), True) for shape in shapes)
    weights = small_integers(rng, (groups * outputs, inputs, *kernel), weights_type)
    bias = small_integers(rng, len(weights), result_type)
    options = {"padding": "same", "stride": stride, "groups": groups, "dtype": result_type, **options}
    if result_type == np.int32:
        options.setdefault("zero_points", {"src": 3})

    def run(cls):
        if cls.direction == "backward_weights":
            return np.append(*pdkit.conv_backward_weights(src, diff_dst, weights.shape, implementation=cls, **options))
        shape = diff_dst.shape if cls.direction == "forward" else src.shape
        out = guarded(poisoned(shape, result_type, last), True)
        if cls.direction == "forward":
            return pdkit.conv(src, weights, bias, implementation=cls, out=out, **options)
        return pdkit.conv_backward_data(diff_dst, weights, shape, implementation=cls, out=out, **options)

    got = run(implementation)
    wanted = run(next(cls for cls in REFERENCES.values() if cls.direction == implementation.direction))
    assert np.count_nonzero(wanted) > wanted.size // 4, "mostly zeros prove little"
    assert_same(got, wanted, f"{groups} groups of {inputs} to {outputs} channels, {height}x{width}, {options}")
