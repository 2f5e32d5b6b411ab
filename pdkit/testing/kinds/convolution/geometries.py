"""The shapes on which convolutions go wrong.

Each family that an implementation might specialise in (1x1, 3x3, depthwise, one axis) has several members.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from pdkit.testing.case import Case, smaller_counts, window_of

_RANDOM_GEOMETRIES = 16


def _case(src: tuple[int, ...], outputs: int, kernel: tuple[int, ...], groups: int = 1, **window: Any) -> Case:
    return Case("forward", src, (outputs, src[1] // groups, *kernel), groups=groups, **window)


# These come first, and so also try the types and attributes. Most have padding, several channels and a batch.
_TYPICAL = (
    _case((2, 3, 7, 9), 5, (3, 3), padding=1),
    _case((1, 17, 13, 10), 19, (3, 3), padding=1),
    _case((2, 16, 6, 7), 16, (3, 3), groups=16, padding=1),
    _case((1, 35, 9, 11), 35, (5, 5), groups=35, stride=2, padding=2),
    _case((2, 5, 4, 7), 3, (1, 1)),
    _case((2, 9, 6, 5), 67, (1, 1)),
    _case((1, 33, 3, 19), 130, (1, 1)),
    _case((2, 3, 50), 4, (5,), padding=2),
    _case((2, 2, 83), 5, (9,), stride=4, padding=3),
    _case((1, 3, 4, 5, 6), 4, (3, 3, 3), padding=1),
    _case((2, 6, 8, 7), 9, (3, 2), groups=3, stride=(2, 1), padding=(1, 0)),
    _case((1, 4, 11, 12), 3, (3, 3), dilation=(2, 3), padding=2),
)
_EDGES = (
    # Small, empty and exactly fitting.
    _case((1, 1, 1), 1, (1,)),
    _case((1, 1, 1, 1), 1, (1, 1)),
    _case((1, 2, 3, 3), 2, (3, 3)),
    _case((3, 2, 1, 1), 2, (3, 3), padding=1),
    _case((1, 1, 12, 37), 1, (3, 3)),
    _case((0, 3, 5, 5), 2, (3, 3)),
    _case((0, 3, 2, 2), 2, (1, 1)),
    _case((1, 2, 0, 4), 3, (3, 3), padding=2),
    # Padding that is uneven, negative, or wider than the kernel.
    _case((1, 2, 16), 3, (4,), padding="same"),
    _case((1, 3, 6, 8), 4, (3, 3), padding=((0, 2), (1, 0))),
    _case((1, 3, 9, 10), 4, (3, 3), padding=((-2, 1), (0, -3))),
    _case((1, 8, 5, 6), 8, (1, 1), padding=(0, (-5, 1))),
    _case((1, 2, 4, 3), 3, (2, 2), padding=4),
    _case((1, 4, 3, 4), 5, (1, 1), padding=1),
    # Strides that leave input unread, and dilation beyond the input.
    _case((1, 3, 16, 14), 4, (5, 5), stride=3, padding=1),
    _case((2, 7, 8, 9), 6, (1, 1), stride=2),
    _case((1, 2, 11, 13), 3, (2, 2), stride=(3, 5)),
    _case((1, 3, 15, 15), 18, (7, 7), stride=2, padding=3),
    _case((1, 3, 8, 12), 8, (4, 4), stride=4),
    _case((1, 2, 5), 2, (3,), dilation=9, padding=9),
    _case((1, 3, 41), 2, (3,), stride=2, dilation=4, padding=((8, 0),)),
    _case((1, 4, 5, 6, 7), 6, (2, 1, 3), groups=2, stride=(2, 1, 3), dilation=(1, 1, 2), padding=(1, 0, 2)),
    # Groups.
    _case((1, 5, 6, 6), 10, (3, 3), groups=5, padding=1),
    _case((1, 16, 9, 8), 16, (3, 3), groups=16, dilation=2, padding=2),
    _case((1, 18, 70), 18, (15,), groups=18, padding=7),
    _case((1, 17, 3, 4, 5), 17, (3, 3, 3), groups=17, padding=1),
    _case((1, 34, 5, 6), 36, (3, 3), groups=2, padding=1),
    _case((1, 6, 3, 5), 4, (1, 1), groups=2),
    # Whole vectors and their remainders, and enough work for several threads.
    _case((1, 64, 4, 4), 64, (1, 1)),
    _case((1, 521, 2), 2, (1,)),
    _case((1, 5, 2, 3, 4), 7, (1, 1, 1)),
    _case((2, 16, 33), 31, (3,), padding=1),
    _case((1, 32, 22, 23), 48, (3, 3), padding=1),
    _case((1, 1, 300), 3, (32,), stride=8),
)


def _random_cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def pick(*options: int, count: int = 1) -> tuple[int, ...]:
        return tuple(rng.choice(options, count).tolist())

    for index in range(_RANDOM_GEOMETRIES):
        axes = (2, 1, 2, 3)[index % 4]
        (groups, batch), (inputs, outputs) = pick(1, 1, 2, 3, count=2), pick(1, 2, 3, 7, 9, count=2)
        kernel, stride, dilation = pick(1, 2, 3, 4, count=axes), *(pick(1, 1, 2, 3, count=axes) for _ in range(2))
        padding = tuple(pick(0, 0, 1, 3, count=2) for _ in range(axes))
        sizes = [(taps - 1) * gap + pick(1, 2, 3, 6)[0] for taps, gap in zip(kernel, dilation, strict=True)]
        window = {"stride": stride, "padding": padding, "dilation": dilation}
        yield _case((batch, groups * inputs, *sizes), groups * outputs, kernel, groups, **window)


GEOMETRIES = tuple(
    dataclasses.replace(case, channels_last=(last, last))
    for case in (*_TYPICAL, *_EDGES, *_random_cases())
    for last in (False, True)
)
TYPICAL = 2 * len(_TYPICAL)


def smaller_geometries(case: Case) -> Iterator[dict[str, Any]]:
    """Changes to a case's fields that each lower one number, or drop an axis."""
    (batch, _, *sizes), (outputs, inputs, *kernel), groups = case.src, case.weights, case.groups
    counts = [groups, outputs // groups, inputs, batch, *sizes, *kernel]
    for at, count in enumerate(counts):
        for smaller in smaller_counts(count, 1):
            new_counts = [*counts[:at], smaller, *counts[at + 1 :]]
            groups, outputs, inputs, batch, *rest = new_counts
            src, weights = (
                (batch, groups * inputs, *rest[: len(sizes)]),
                (groups * outputs, inputs, *rest[len(sizes) :]),
            )
            yield {"src": src, "weights": weights, "groups": groups}
    window = window_of(case)
    axes: dict[str, Any] = {"stride": window.stride, "dilation": window.dilation}
    axes["padding"] = window.padding_for(case.src[2:])
    for name, values in axes.items():
        for at, value in enumerate(values):
            if isinstance(value, int):
                options: list[Any] = smaller_counts(value, 1)
            else:
                options = [(low, value[1]) for low in smaller_counts(value[0], 0)]
                options += [(value[0], high) for high in smaller_counts(value[1], 0)]
            yield from ({name: (*values[:at], option, *values[at + 1 :])} for option in options)
    if len(sizes) > 1:
        for at in range(len(sizes)):
            tables = {"src": case.src, "weights": case.weights}
            yield {name: shape[: at + 2] + shape[at + 3 :] for name, shape in tables.items()} | {
                name: values[:at] + values[at + 1 :] for name, values in axes.items()
            }
