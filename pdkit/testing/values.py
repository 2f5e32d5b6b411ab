"""Seeded values, sized so that results use their type's range and seldom saturate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import DType, is_integer
from pdkit._arrays.intake import Array
from pdkit._framework.description import quantization_of
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit._framework.layouts import allocate, copy_as
from pdkit.attributes import Scale, ZeroPoint
from pdkit.memory import MemoryDesc
from pdkit.post_ops import Binary, PRelu
from pdkit.testing.compare import COMPARISONS

# The standard deviation of evenly spread bytes.
BYTE_SPREAD = 74


def values(rng: np.random.Generator, desc: MemoryDesc, spread: float = 1, *, small: bool = False) -> Array:
    """Floats with this standard deviation, or integers that fill a byte's range unless they are to be ``small``."""
    if not is_integer(desc.dtype):
        wide: Any = np.float64 if desc.dtype.itemsize == 8 else np.float32
        return copy_as(np.asarray(rng.standard_normal(desc.shape, wide)) * spread, desc)
    low, high = (0, 255) if desc.dtype.kind == "u" else (-128, 127)
    if small:
        low, high = max(low, -2), 2
    # Clipping makes the extremes common, and they are what saturates a 16-bit sum of products.
    margin = (high - low) // 16
    return copy_as(rng.integers(low - margin, high + margin + 1, desc.shape, np.int16).clip(low, high), desc)


def result_spread(result: MemoryDesc) -> float:
    """The standard deviation to aim for."""
    return 30 if is_integer(result.dtype) else 1


def outputs_and_operands(rng: np.random.Generator, problem: PrimitiveDescriptor) -> dict[str, Any]:
    """Outputs hold values only if a Sum reads them."""
    attr = problem.attr
    operands = [_operand(rng, entry) for entry in attr.pre_ops + attr.post_ops if isinstance(entry, Binary | PRelu)]
    outputs = {
        name: values(rng, desc) if attr.reads_result else allocate(desc) for name, desc in problem.outputs.items()
    }
    return {**outputs, "operands": operands}


def _operand(rng: np.random.Generator, entry: Binary | PRelu) -> Array:
    operand = values(rng, entry.operand)
    if isinstance(entry, Binary) and entry.name in COMPARISONS:  # whole numbers, which a rounded value can equal
        operand[...] = np.rint(operand.astype(np.float64))
    return operand


def product_parameters(rng: np.random.Generator, problem: Any, result: MemoryDesc, terms: float) -> dict[str, Any]:
    """The weights, bias, scales and zero points of a primitive whose sums have this many products."""
    root_terms, spread = max(terms, 1) ** 0.5, result_spread(result)
    parameters: dict[str, Any] = {"weights": values(rng, problem.weights, spread / root_terms)}
    if problem.bias is not None:
        parameters["bias"] = values(rng, problem.bias)
    typical = {"src": 1 / BYTE_SPREAD, "weights": 1 / (BYTE_SPREAD * root_terms), "dst": 1 / spread}
    # A scale that is missing leaves its share to another.
    if present := [key for key in ("weights", "src") if key in problem.attr.scales]:
        for key in typical.keys() - problem.attr.scales.keys():
            typical[present[0]] *= 1 / typical[key] if key == "dst" else typical[key]
    else:
        typical["dst"] /= typical["src"] * typical["weights"]
    return parameters | quantization(rng, problem, typical)


def quantization(
    rng: np.random.Generator, problem: PrimitiveDescriptor, typical: Mapping[str, float]
) -> dict[str, Any]:
    """Scales near the ``typical`` ones, and zero points near the middle of their range."""
    scales = {
        key: (typical[key] * rng.uniform(0.6, 1.4, count)).astype(np.float32)
        for key, count, _ in _counted(problem, problem.attr.scales)
    }
    zero_points = {
        key: (128 * (dtype.kind == "u") + rng.choice([-1, 1], count) * rng.integers(3, 30, count)).astype(np.int32)
        for key, count, dtype in _counted(problem, problem.attr.zero_points)
    }
    return {"scales": scales, "zero_points": zero_points}


def _counted(problem: PrimitiveDescriptor, described: Mapping[str, Scale | ZeroPoint]) -> list[tuple[str, int, DType]]:
    """For each key: how many values it takes, and the type of its tensor."""
    return [
        (key, (channels or 1) if described[key].per_channel else 1, dtype)
        for key in sorted(described)
        for channels, dtype in [quantization_of(problem, key)]
    ]


def would_saturate(problem: Any, source: MemoryDesc, result: MemoryDesc) -> bool:
    """Whether sums of full-range bytes would saturate a narrow result, with nothing to scale them down."""
    narrow = is_integer(result.dtype) and result.dtype.itemsize < 4
    return narrow and is_integer(source.dtype) and not (problem.attr.scales or problem.attr.zero_points)
