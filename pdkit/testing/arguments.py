"""Seeded arguments for a descriptor, sized so that results use their type's range and seldom saturate."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import INT32, DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._framework.description import quantization_of
from pdkit._framework.layouts import allocate, copy_as
from pdkit.attributes import Scale, ZeroPoint
from pdkit.memory import MemoryDesc
from pdkit.post_ops import Binary, PRelu, Sum
from pdkit.primitives.convolution.base import Convolution, convolutions_of
from pdkit.primitives.convolution.data_directions import DATA_NAMES, DataConvolution
from pdkit.primitives.convolution.depthwise_entry import Depthwise
from pdkit.testing.compare import COMPARISONS

# The standard deviations of evenly spread bytes, and of a result that is stored as one.
_BYTE_SPREAD = 74
_RESULT_SPREAD = 30


def make_arguments(problem: Convolution, seed: int) -> dict[str, Any]:
    """The arguments of one call, outputs included. Outputs hold values only if a Sum reads them."""
    rng = np.random.default_rng(seed)
    arguments: dict[str, Any] = {name: allocate(desc) for name, desc in problem.outputs.items()}
    if not isinstance(problem, DataConvolution):
        terms = max(problem.invariant_dst.size // problem.invariant_dst.shape[1], 1)
        return arguments | {name: _values(rng, desc, terms**-0.25) for name, desc in problem.inputs.items()}

    source_name, result_name = DATA_NAMES[problem.direction]
    chain, result = problem.attr.post_ops, problem.result
    first, *later = convolutions_of(problem)
    arguments |= _parameters(rng, first)
    # With nothing to scale them down, the sums of full-range bytes would saturate a narrow result.
    narrow = is_integer(first.result.dtype) and first.result.dtype.itemsize < 4
    small = narrow and first.accumulator_dtype == INT32 and not (first.attr.scales or first.attr.zero_points)
    arguments[source_name] = _values(rng, problem.source, small=small)
    if small:
        arguments["weights"] = _values(rng, problem.weights, small=True)
    if later:
        entry, own = next(entry for entry in chain if isinstance(entry, Depthwise)), _parameters(rng, later[0])
        tables: dict[str, Any] = {}
        for name in ("scales", "zero_points"):
            intermediate = arguments[name].pop("dst", None)
            if "dst" in own[name]:
                arguments[name]["dst"] = own[name].pop("dst")
            tables[name] = own[name] if intermediate is None else {**own[name], "src": intermediate}
        arguments["depthwise"] = Depthwise(own["weights"].astype(entry.weights.dtype), own.get("bias"), **tables)
    arguments["operands"] = [_operand(rng, entry) for entry in chain if isinstance(entry, Binary | PRelu)]
    if any(isinstance(entry, Sum) for entry in chain):
        arguments[result_name] = _values(rng, result)
    return arguments


def _values(rng: np.random.Generator, desc: MemoryDesc, spread: float = 1, *, small: bool = False) -> Array:
    if not is_integer(desc.dtype):
        wide: Any = np.float64 if desc.dtype.itemsize == 8 else np.float32
        return copy_as(np.asarray(rng.standard_normal(desc.shape, wide)) * spread, desc)
    low, high = (0, 255) if desc.dtype.kind == "u" else (-128, 127)
    if small:
        low, high = max(low, -2), 2
    # Clipping makes the extremes common, and they are what saturates a 16-bit sum of products.
    margin = (high - low) // 16
    return copy_as(rng.integers(low - margin, high + margin + 1, desc.shape, np.int16).clip(low, high), desc)


def _operand(rng: np.random.Generator, entry: Binary | PRelu) -> Array:
    values = _values(rng, entry.operand)
    if isinstance(entry, Binary) and entry.name in COMPARISONS:  # whole numbers, which a rounded value can equal
        values[...] = np.rint(values.astype(np.float64))
    return values


def _parameters(rng: np.random.Generator, problem: DataConvolution) -> dict[str, Any]:
    """The weights, bias, scales and zero points of one convolution."""
    root_terms = math.sqrt(problem.weights.size / problem.sums.shape[1])
    spread = _RESULT_SPREAD if is_integer(problem.result.dtype) else 1
    parameters: dict[str, Any] = {"weights": _values(rng, problem.weights, spread / root_terms)}
    if problem.bias is not None:
        parameters["bias"] = _values(rng, problem.bias)
    typical = {"src": 1 / _BYTE_SPREAD, "weights": 1 / (_BYTE_SPREAD * root_terms), "dst": 1 / spread}
    # A scale that is missing leaves its share to another.
    if present := [key for key in ("weights", "src") if key in problem.attr.scales]:
        for key in typical.keys() - problem.attr.scales.keys():
            typical[present[0]] *= 1 / typical[key] if key == "dst" else typical[key]
    else:
        typical["dst"] /= typical["src"] * typical["weights"]
    parameters["scales"] = {
        key: (typical[key] * rng.uniform(0.6, 1.4, count)).astype(np.float32)
        for key, count, _ in _counted(problem, problem.attr.scales)
    }
    parameters["zero_points"] = {
        key: (128 * (dtype.kind == "u") + rng.choice([-1, 1], count) * rng.integers(3, 30, count)).astype(np.int32)
        for key, count, dtype in _counted(problem, problem.attr.zero_points)
    }
    return parameters


def _counted(problem: DataConvolution, described: Mapping[str, Scale | ZeroPoint]) -> list[tuple[str, int, DType]]:
    """For each key: how many values it takes, and the type of its tensor."""
    return [
        (key, (channels or 1) if described[key].per_channel else 1, dtype)
        for key in sorted(described)
        for channels, dtype in [quantization_of(problem, key)]
    ]
