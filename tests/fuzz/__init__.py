"""Random problems, each run by every built-in implementation that accepts it and compared with the reference.

    python -m tests.fuzz FIRST_SEED COUNT [PRIMITIVE ...]

Arrays lie against unreadable pages, and outputs and scratch memory start full of NaN.
"""

from tests.fuzz import convolution, primitives

# Each takes a seed and perhaps some instruction sets, and returns the names of the implementations that ran.
CHECKS = {"convolution": convolution.check} | {kind.name: kind.check for kind in primitives.KINDS}
