"""How an operand's shape broadcasts against a result's, which decides how a kernel can read it."""

import enum
from collections.abc import Iterable

from pdkit import _core
from pdkit._arguments import entries_of
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc

__all__ = ["ALL_STRATEGIES", "DEFAULT_STRATEGIES", "Strategy", "classify", "output_dims"]

MAX_RANK = 12


class Strategy(enum.Enum):
    """The axes along which an operand varies. The API page gives each one's shape for an N×C×H×W result.

    Examples
    --------
    >>> pdkit.broadcast.Strategy.PER_OC in pdkit.broadcast.DEFAULT_STRATEGIES
    True
    """

    SCALAR = 0  # 1×1×1×1
    PER_OC = 1  # 1×C×1×1
    PER_OC_SPATIAL = 2  # 1×C×1×1, when the result is channels-first
    PER_MB = 3  # N×1×1×1
    PER_OC_D = 4  # 1×C×H×1
    PER_MB_SPATIAL = 5  # N×1×H×W
    PER_MB_W = 6  # N×1×1×W
    PER_W = 7  # 1×1×1×W
    SHARED_AXES = 8  # any shape that broadcasts
    BATCH = 9  # 1×C×H×W
    SPATIAL = 10  # N×C×1×1
    NO_BROADCAST = 11  # N×C×H×W
    UNSUPPORTED = 12


ALL_STRATEGIES = frozenset(Strategy) - {Strategy.UNSUPPORTED}
DEFAULT_STRATEGIES = frozenset({Strategy.SCALAR, Strategy.PER_OC, Strategy.NO_BROADCAST})


def _shape(desc: MemoryDesc, name: str) -> Dims:
    if not isinstance(desc, MemoryDesc):
        raise InvalidArgument(f"{name} must be a MemoryDesc such as MemoryDesc.of(array), not {type(desc).__name__}")
    if desc.ndim > MAX_RANK:
        raise InvalidArgument(f"{name} has {desc.ndim} axes, over the limit of {MAX_RANK}")
    return desc.shape


def _bits(supported: Iterable[Strategy]) -> int:
    strategies = entries_of(supported, "supported")
    if strategies is None or not all(isinstance(strategy, Strategy) for strategy in strategies):
        raise InvalidArgument(f"supported must be a collection of Strategy members, not {supported!r}")
    return sum({1 << strategy.value for strategy in strategies})


_ALL_BITS = _bits(ALL_STRATEGIES)


def _channels_first(dst: MemoryDesc) -> bool:
    if dst.ndim < 2:
        return True
    batch, channel, *spatial = map(abs, dst.strides)
    if batch == 0 and dst.shape[0] == 1:  # as in image[None]
        batch = channel
    return batch >= channel and (channel >= spatial[0] if spatial else channel != dst.dtype.itemsize)


def classify(rhs: MemoryDesc, dst: MemoryDesc, supported: Iterable[Strategy] = ALL_STRATEGIES) -> Strategy:
    """The most specific strategy that reads an operand against a result.

    Parameters
    ----------
    rhs : MemoryDesc
        The operand. Its type and strides do not matter.
    dst : MemoryDesc
        The result, of the same rank. Only ``rhs`` may stretch.
    supported : collection of Strategy

    Returns
    -------
    Strategy
        One of ``supported``, or ``UNSUPPORTED``.

    Examples
    --------
    >>> pdkit.broadcast.classify(pdkit.MemoryDesc((1, 1, 1, 5), "f4"), pdkit.MemoryDesc((2, 3, 4, 5), "f4"))
    <Strategy.PER_W: 7>
    """
    rhs_shape, dst_shape = _shape(rhs, "rhs"), _shape(dst, "dst")
    if len(rhs_shape) != len(dst_shape):
        raise InvalidArgument(f"rhs shape {rhs_shape} must have the {dst.ndim} axes of dst shape {dst_shape}")
    bits = _ALL_BITS if supported is ALL_STRATEGIES else _bits(supported)
    return Strategy(_core.classify(rhs_shape, dst_shape, _channels_first(dst), bits))


def output_dims(dst: MemoryDesc) -> Dims:
    """A result's shape, filled up with zeros to 12 entries.

    Parameters
    ----------
    dst : MemoryDesc

    Returns
    -------
    tuple of int

    Examples
    --------
    >>> pdkit.broadcast.output_dims(pdkit.MemoryDesc((2, 3), "f4"))
    (2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
    """
    return _shape(dst, "dst") + (0,) * (MAX_RANK - dst.ndim)
