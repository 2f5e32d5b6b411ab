"""The kinds of node, each defined by a plain function of NumPy arrays.

A function's positional parameters are the node's inputs, and its keywords are the attributes. It gives an array, or a
tuple of them, in the type of its first input unless it says otherwise. These functions fold constants, and run
whatever the primitives do not take, such as int64.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdkit._graph.kinds import arithmetic, integers, layers, movement

MEANINGS: dict[str, Callable[..., Any]] = {
    "unary": arithmetic.unary,
    "binary": arithmetic.binary,
    "cast": arithmetic.cast,
    "reduce": arithmetic.reduce,
    "softmax": arithmetic.softmax,
    "layer_norm": arithmetic.layer_norm,
    "group_norm": arithmetic.group_norm,
    "batch_norm": arithmetic.batch_norm,
    "conv": layers.conv,
    "conv_transpose": layers.conv_transpose,
    "matmul": layers.matmul,
    "pool": layers.pool,
    "resize": layers.resize,
    "lstm": layers.lstm,
    "gru": layers.gru,
    "quantize": integers.quantize,
    "dequantize": integers.dequantize,
    "dynamic_quantize": integers.dynamic_quantize,
    "integer_conv": integers.integer_conv,
    "integer_matmul": integers.integer_matmul,
    "identity": movement.identity,
    "reshape": movement.reshape,
    "squeeze": movement.squeeze,
    "unsqueeze": movement.unsqueeze,
    "transpose": movement.transpose,
    "slice": movement.slice_,
    "split": movement.split,
    "expand": movement.expand,
    "concat": movement.concat,
    "pad": movement.pad,
    "shape": movement.shape,
    "numpy": movement.numpy_step,
}

# Kinds whose results may be views of their first input.
VIEWS = frozenset(("identity", "reshape", "squeeze", "unsqueeze", "transpose", "slice", "split", "expand"))


def as_results(returned: Any) -> Sequence[Any]:
    """What a kind's function returned, as a value for each output."""
    if type(returned) is np.ndarray:
        return (returned,)
    results = returned if isinstance(returned, tuple) else (returned,)
    return [np.asarray(result) if isinstance(result, np.generic) else result for result in results]
