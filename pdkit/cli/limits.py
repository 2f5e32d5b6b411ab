"""Refuse at once what would exhaust the memory or run for hours."""

import math
import os

from pdkit.errors import InvalidArgument
from pdkit.post_ops import Binary, PRelu
from pdkit.primitives.convolution.base import convolutions_of
from pdkit.testing.case import Case
from pdkit.testing.verify import reference_for

# For each command: the bytes that it needs for an element of the tensors, counting the reference's float64 copies,
# and the most operations that it takes on.
_BYTES = {"explain": 1, "check": 64, "bench": 16}
_OPERATIONS = {"explain": math.inf, "check": 1e12, "bench": 1e14}
# The reference loops over taps in Python, where each costs at least as much as this many operations.
_OPERATIONS_PER_TAP = 1e5


def check_size(case: Case, command: str) -> None:
    problem = reference_for(case)
    stages = convolutions_of(problem)
    elements = sum(desc.size for stage in stages for desc in (*stage.inputs.values(), *stage.outputs.values()))
    elements += sum(op.operand.size for op in case.attr.post_ops if isinstance(op, Binary | PRelu))
    needed, memory = elements * _BYTES[command], os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise InvalidArgument(
            f"too large to {command}: it needs about {needed / 1e9:.3g} GB, and this machine has {memory / 1e9:.3g}"
        )
    operations = sum(
        2 * stage.invariant_dst.size * math.prod(stage.invariant_weights.shape[1:])
        + (command == "check") * math.prod(stage.kernel) * _OPERATIONS_PER_TAP
        for stage in stages
    )
    if operations > _OPERATIONS[command]:
        raise InvalidArgument(
            f"too large to {command}: it takes {operations:.2g} operations, over the limit of {_OPERATIONS[command]:g}"
        )
