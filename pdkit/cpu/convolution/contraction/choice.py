"""What a contraction puts in its lanes, and whether it then costs less than the implementations after it."""

import math
from typing import NamedTuple

from pdkit._arrays.dtypes import FLOAT64, INT32
from pdkit._framework.epilogue import real_kernels
from pdkit._native import table
from pdkit.cpu.convolution import depthwise, direct, planar, subpixel, weight_gradient
from pdkit.cpu.convolution.contraction._costs import cycles_by_role
from pdkit.cpu.convolution.contraction._terms import Role, Terms
from pdkit.cpu.convolution.counts import Counts
from pdkit.cpu.convolution.winograd.costs import winograd_cycles
from pdkit.primitives.convolution.base import Convolution

# In the order in which they are offered a problem.
RIVALS = depthwise.depthwise_cycles, subpixel.subpixel_cycles, planar.planar_cycles, direct.direct_cycles
GRADIENT_RIVALS = (
    weight_gradient.depthwise_gradient_cycles,
    weight_gradient.planar_gradient_cycles,
    weight_gradient.direct_gradient_cycles,
)
# Costs are rough, so the contraction must promise to take less than this share of a rival's. On a layer like those of
# networks, for which the rivals are tuned, it must promise much more.
MARGIN, ORDINARY_MARGIN = 0.8, 0.65
# What a call of the contraction takes beyond a rival's.
CALL_CYCLES = 4000
# A problem that a rival runs in fewer cycles than this for each vector of products is not looked into.
NEAR_PEAK = 0.8


class Choice(NamedTuple):
    lanes: Role
    cycles: float


def reals_for(problem: Convolution) -> table.Kernels:
    """Doubles hold every sum of 8-bit products exactly."""
    return real_kernels(FLOAT64 if problem.accumulator_dtype == INT32 else problem.accumulator_dtype)


def _rivals_cycles(counts: Counts) -> float:
    """The cost of the first that accepts."""
    for cycles_of in GRADIENT_RIVALS if counts.problem.direction == "backward_weights" else RIVALS:
        if (cycles := cycles_of(counts)) < math.inf:
            break
    return cycles


def _is_ordinary(c: Counts) -> bool:
    """Whether channels fill the lanes, pixels fill tiles, and most products are not with padding."""
    channels = c.groups if c.inputs == c.outputs == 1 else c.outputs
    fills_tiles = c.line.outputs * c.column.outputs >= 48 and c.column.outputs >= 6
    return channels >= c.lanes and fills_tiles and c.pairs > 0.6 * c.products


def choose(counts: Counts) -> Choice | None:
    """None if a rival should run the problem."""
    limit = _rivals_cycles(counts) * (ORDINARY_MARGIN if _is_ordinary(counts) else MARGIN)
    limit -= CALL_CYCLES * (not counts.keeps_bits)
    if limit < MARGIN * NEAR_PEAK * counts.pairs * counts.groups * counts.inputs * counts.outputs / counts.lanes:
        return None
    choice = best_lanes(counts, limit)
    return None if choice is None or winograd_cycles(counts) < choice.cycles / MARGIN else choice


def best_lanes(counts: Counts, limit: float = math.inf) -> Choice | None:
    """None if every role costs ``limit`` or more."""
    problem = counts.problem
    terms, reals = Terms(problem), reals_for(problem)
    costs = cycles_by_role(terms, reals, counts, counts.batch)
    if min(costs) >= limit:
        return None
    roles, batch = [Role(costs.index(min(costs)))], problem.invariant_src.shape[0]
    if batch != counts.batch:  # only lanes of depth change the order of sums, so the real batch may pick among the rest
        costs = cycles_by_role(terms, reals, counts, batch)
        roles = roles if roles == [Role.DEPTH] else [role for role in Role if role != Role.DEPTH]
    return min((Choice(role, costs[role]) for role in roles), key=lambda choice: choice.cycles)


def least_cycles(problem: Convolution) -> float:
    """The cost of the contraction or of its rival, whichever would run, for implementations before both."""
    counts = Counts(problem)
    choice = choose(counts)
    return min(_rivals_cycles(counts), winograd_cycles(counts)) if choice is None else choice.cycles
