"""Seeded arguments for a convolution."""

from typing import Any

import numpy as np

from pdkit.primitives.convolution.base import Convolution, convolutions_of
from pdkit.primitives.convolution.data_directions import DATA_NAMES, DataConvolution
from pdkit.primitives.convolution.depthwise_entry import Depthwise
from pdkit.testing.values import outputs_and_operands, product_parameters, values, would_saturate


def make_arguments(problem: Convolution, seed: int) -> dict[str, Any]:
    """The arguments of one call, outputs included."""
    rng = np.random.default_rng(seed)
    arguments = outputs_and_operands(rng, problem)
    if not isinstance(problem, DataConvolution):
        terms = max(problem.invariant_dst.size // problem.invariant_dst.shape[1], 1)
        return arguments | {name: values(rng, desc, terms**-0.25) for name, desc in problem.inputs.items()}

    first, *later = convolutions_of(problem)
    arguments |= _parameters(rng, first)
    small = would_saturate(first, first.source, first.result)
    arguments[DATA_NAMES[problem.direction][0]] = values(rng, problem.source, small=small)
    if small:
        arguments["weights"] = values(rng, problem.weights, small=True)
    if later:
        entry = next(entry for entry in problem.attr.post_ops if isinstance(entry, Depthwise))
        own = _parameters(rng, later[0])
        tables: dict[str, Any] = {}
        for name in ("scales", "zero_points"):
            intermediate = arguments[name].pop("dst", None)
            if "dst" in own[name]:
                arguments[name]["dst"] = own[name].pop("dst")
            tables[name] = own[name] if intermediate is None else {**own[name], "src": intermediate}
        arguments["depthwise"] = Depthwise(own["weights"].astype(entry.weights.dtype), own.get("bias"), **tables)
    return arguments


def _parameters(rng: np.random.Generator, problem: DataConvolution) -> dict[str, Any]:
    return product_parameters(rng, problem, problem.result, problem.weights.size / problem.sums.shape[1])
