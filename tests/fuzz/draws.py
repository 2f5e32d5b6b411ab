"""The random choices that every primitive's problems are made of."""

import numpy as np

from pdkit import Eltwise, Scale, ZeroPoint
from tests.guarded import guarded
from tests.support import BYTES, in_layout, small_integers

EXACT_ELTWISE = [
    Eltwise("relu"),
    Eltwise("relu", 0.25),
    Eltwise("clip", -3, 6),
    Eltwise("linear", 0.3, 1),
    Eltwise("abs"),
    Eltwise("hardswish"),
    Eltwise("round"),
]
CHANNELS = [1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 80, 130]


class Draws:
    guarded = staticmethod(guarded)

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def data(self, shape, dtype):
        return self.guarded(in_layout(small_integers(self.rng, shape, dtype), self.chance(0.6)), self.chance(0.7))

    def placed(self, array):
        """The same values against an unreadable page, in any order of axes, perhaps reversed and with gaps."""
        if array.ndim == 0 or array.size == 0:
            return array.copy()
        if self.chance(0.6):
            return self.guarded(in_layout(array, array.ndim > 2 and self.chance(0.5)), self.chance(0.7))
        usual = list(range(array.ndim))
        slowest_first = self.pick([usual, [0, *usual[2:], *usual[1:2]], self.rng.permutation(array.ndim)])
        strides, step = [0] * array.ndim, self.pick([1, 1, 1, 1, 2])
        for axis in reversed(slowest_first):
            strides[axis], step = step, step * array.shape[axis] + self.pick([0, 0, 3])
        span = 1 + int(np.dot(strides, np.subtract(array.shape, 1)))
        memory = self.guarded(np.full(span * array.itemsize, 0xFF, np.uint8), self.chance(0.7))
        view = np.ndarray(array.shape, array.dtype, memory, 0, [stride * array.itemsize for stride in strides])
        view = view[tuple(slice(None, None, self.pick([1] * 7 + [-1])) for _ in strides)]
        view[...] = array
        return view

    def quantization(self, channels, dtypes):
        """Descriptions and values of scales and zero points, for the keys of ``channels``."""
        described, values = {"scales": {}, "zero_points": {}}, {"scales": {}, "zero_points": {}}
        for key, count in channels.items():
            if self.chance(0.7):
                each = key != "src" and self.chance(0.5)
                described["scales"][key] = Scale(per_channel=each)
                values["scales"][key] = self.rng.uniform(0.01, 1 if key == "dst" else 0.05, count if each else 1)
            if self.chance(0.3 if key == "weights" else 0.6):
                each, dtype = self.chance(0.25), dtypes[key] if dtypes[key] in BYTES else BYTES[0]
                described["zero_points"][key] = ZeroPoint(per_channel=each)
                values["zero_points"][key] = small_integers(self.rng, count if each else 1, dtype) * self.chance(0.8)
        return described, values
