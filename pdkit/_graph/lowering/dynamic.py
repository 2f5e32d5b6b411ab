"""Quantising with a scale and zero point that each run takes from its own data."""

import math
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import FLOAT32
from pdkit._arrays.intake import Array
from pdkit._graph.kinds.integers import covering
from pdkit._graph.lowering import elementwise
from pdkit._graph.lowering.chains import Link
from pdkit._graph.recorder import Recorder

_STEPS = np.float32(255)


def _cover(x: Array, scale: Array, zero: Array) -> None:
    """As ``covering``, which is many times slower, and is left with the ranges that are empty or not finite."""
    lowest, highest = np.minimum.reduce(x, None, initial=0), np.maximum.reduce(x, None, initial=0)
    step = (highest - lowest) / _STEPS
    if 0 < step < math.inf:
        scale[()], zero[()] = step, min(round(-lowest / step), 255)
    else:
        scale[()], zero[()] = covering(lowest, highest)


def dynamic_quantize(recorder: Recorder, x: Array) -> Any:
    if x.dtype != FLOAT32:
        return None
    scale, zero = np.empty((), np.float32), np.empty((), np.uint8)
    recorder.call(_cover, x, scale, zero)
    link = Link("quantize", {}, recorder.task.node.outputs[1:], (scale, zero))
    return elementwise.apply(recorder, x, [link]), scale, zero
