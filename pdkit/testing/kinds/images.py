"""The kit's cases for pooling and resampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pdkit.memory import Dims
from pdkit.primitives.pooling.descriptor import Pooling
from pdkit.primitives.pooling.reference import ReferencePooling
from pdkit.primitives.resampling.descriptor import Resampling
from pdkit.primitives.resampling.reference import ReferenceResampling
from pdkit.testing.case import AnyCase
from pdkit.testing.kinds.kind import LAYOUTS, Arguments, Kind


def _window(src: Dims, kernel: Any, **window: Any) -> Arguments:
    return {"src": src, "kernel": kernel, **window}


_TYPICAL_WINDOWS = [
    _window((2, 19, 9, 11), 3, stride=2, padding=1),
    _window((1, 5, 8, 38), 2),
    _window((2, 3, 7, 21), 3, stride=1, padding=1),
    _window((2, 5, 40), 2),
]
_EDGE_WINDOWS = [
    # Small, empty and global.
    *[_window((1, 1, 1), 1), _window((0, 3, 4, 4), 2), _window((2, 0, 4), 2), _window((2, 35, 7, 7), 7)],
    # Padding that is uneven, and that does not count.
    _window((1, 3, 6, 19), (3, 4), stride=1, padding=((0, 1), (2, 0))),
    _window((1, 17, 7, 9), 3, stride=2, padding=1, count_include_pad=False),
    _window((2, 3, 37), 5, stride=1, padding=2, count_include_pad=False),
    _window((1, 2, 2, 3), 5, stride=1, padding=2),
    # A last window that hangs over the padding, and one that would start beyond the data.
    _window((1, 5, 8, 20), 3, stride=2, ceil_mode=True),
    _window((1, 18, 6, 8), 3, stride=2, padding=1, ceil_mode=True),
    _window((1, 3, 36), 3, stride=2, padding=1, ceil_mode=True, count_include_pad=False),
    _window((1, 3, 37), 4, stride=3, padding=1, ceil_mode=True),
    _window((1, 2, 5, 5), 2, stride=2, padding=1, ceil_mode=True),
    # Strides that leave input unread, and dilation.
    _window((1, 3, 11, 83), 2, stride=(3, 4)),
    _window((1, 4, 5, 55), 1, stride=3),
    _window((1, 17, 11, 23), 3, stride=(1, 2), dilation=(2, 3), padding=1),
    _window((2, 3, 41), 4, stride=1, dilation=5, padding=2, count_include_pad=False),
    # Three axes, a long window, and enough work for several threads.
    _window((1, 5, 4, 6, 18), 2),
    _window((2, 17, 5, 6, 7), (3, 2, 3), stride=(2, 1, 2), padding=(1, 0, 1), ceil_mode=True),
    _window((1, 3, 700), 300, stride=100),
    _window((1, 64, 37, 39), 3, stride=2, padding=1),
]


class PoolingKind(Kind):
    base, reference = Pooling, ReferencePooling

    def geometries(self) -> Sequence[AnyCase]:
        variants = [{"mode": mode, **layout} for layout in LAYOUTS for mode in ("max", "avg")]
        return self.crossed(_TYPICAL_WINDOWS, _EDGE_WINDOWS, variants)

    def only_selects(self, problem: Any) -> bool:
        return bool(problem.mode == "max")


# The source's shape, and the result's spatial sizes. None leaves an axis as it is.
_TYPICAL_SIZES: list[tuple[Dims, tuple[int | None, ...]]] = [
    ((2, 19, 5, 6), (10, 12)),
    ((1, 3, 9, 23), (7, 37)),
    ((2, 5, 20), (40,)),
]
_EDGE_SIZES: list[tuple[Dims, tuple[int | None, ...]]] = [
    *[((1, 1, 1), (1,)), ((1, 2, 1, 1), (3, 19)), ((0, 3, 2, 2), (4, 4)), ((2, 3, 4, 5), (1, 1))],
    *[((1, 17, 4, 21), (None, None)), ((1, 4, 5, 18), (9, None)), ((1, 4, 5, 18), (None, 54))],
    *[((1, 3, 12, 301), (5, 19)), ((1, 2, 3, 5), (24, 40)), ((2, 17, 3, 4, 5), (5, 3, 11))],
    *[((1, 2, 2, 3, 9), (4, 6, 18)), ((1, 64, 13, 17), (26, 34)), ((1, 2, 700), (1501,))],
]


def _positions(old: int, new: int, mode: str) -> list[float]:
    """PyTorch's, with corners that are not aligned."""
    steps = np.arange(new)
    found = steps * old // new if mode == "nearest" else np.clip((steps + 0.5) * old / new - 0.5, 0, old - 1)
    return list(found.round(4).tolist())


def _resizing(src: Dims, sizes: tuple[int | None, ...], mode: str) -> Arguments:
    tables = tuple(new and _positions(old, new, mode) for old, new in zip(src[2:], sizes, strict=True))
    return {"src": src, "positions": tables, "mode": mode}


def _shuffled(geometry: Arguments) -> Arguments:
    rng = np.random.default_rng(0)
    return geometry | {"positions": tuple(rng.permutation(table).tolist() for table in geometry["positions"])}


class ResamplingKind(Kind):
    base, reference = Resampling, ReferenceResampling

    def geometries(self) -> Sequence[AnyCase]:
        typical, edges = (
            [_resizing(src, sizes, mode) for mode in ("nearest", "linear") for src, sizes in part]
            for part in (_TYPICAL_SIZES, _EDGE_SIZES)
        )
        return self.crossed(typical, edges + list(map(_shuffled, typical)), LAYOUTS)

    def only_selects(self, problem: Any) -> bool:
        return bool(problem.mode == "nearest")

    def has_exact_sums(self, problem: Any) -> bool:
        return self.only_selects(problem) and super().has_exact_sums(problem)
