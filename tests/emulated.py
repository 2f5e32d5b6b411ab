"""A short run of the whole package, for an emulated CPU on which an instruction that it lacks would be fatal.

python -m tests.emulated EXPECTED_INSTRUCTION_SET
"""

import sys

import numpy as np

import pdkit
from pdkit._native import table
from tests import fuzz
from tests.fuzz.draws import Draws

if __name__ == "__main__":
    assert table.active_isa() == sys.argv[1], table.SUPPORTED
    # QEMU 7 reads the lanes that a masked load leaves out, so it would fault on the unreadable pages.
    Draws.guarded = staticmethod(lambda array, _at_end: array.copy("K"))
    reached = set()
    for kind, check in fuzz.CHECKS.items():
        for seed in range(40 if kind == "convolution" else 12):
            reached.update(check(seed, table.SUPPORTED[-1:]))
    values = np.arange(-100, 100, dtype=np.float32)
    np.testing.assert_array_equal(pdkit.dequantize(pdkit.quantize(values, 1, 0, dtype=np.int8), 1, 0), values)
    print(f"{sys.argv[1]} passed:", ", ".join(sorted(reached)))
