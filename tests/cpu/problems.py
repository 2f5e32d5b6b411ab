"""One problem of each kind that the implementations tell apart."""

import pytest

# Large enough to be shared among threads: the shapes of x and w, and the keywords.
PROBLEMS = {
    "dilated past a box": ((1, 2, 16000), (2, 2, 3), {"dilation": 4096, "padding": "same"}),
    "dense": ((2, 48, 37, 41), (80, 48, 3, 3), {"padding": 1}),
    "deep": ((1, 520, 7, 7), (260, 520, 3, 3), {"padding": 1}),
    "pointwise": ((3, 130, 29, 31), (200, 130, 1, 1), {}),
    "stem": ((1, 3, 150, 151), (40, 3, 7, 7), {"padding": 3, "stride": 2}),
    "depthwise": ((2, 100, 60, 61), (100, 1, 3, 3), {"padding": 1, "groups": 100}),
    "narrow_groups": ((1, 64, 50, 51), (64, 4, 3, 3), {"groups": 16}),
    "filter": ((1, 1, 500, 501), (1, 1, 5, 5), {}),
    "frames": ((1, 1, 40_000), (130, 1, 256), {"stride": 64}),
    "volume": ((1, 16, 10, 20, 21), (24, 16, 3, 3, 3), {"padding": 1}),
}
problems = pytest.mark.parametrize(("x_shape", "w_shape", "options"), PROBLEMS.values(), ids=PROBLEMS)
