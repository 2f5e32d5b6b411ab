"""Operations fused after a primitive's own arithmetic, and utilities for the ones that read an operand."""

import abc
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, TypeVar, get_args

from pdkit._arguments import as_integer, entries_of, is_masked
from pdkit._native.keys import add_entry_type, add_plain_types
from pdkit.broadcast import Strategy, classify
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, checked_desc

__all__ = ["extract_strategies", "operand_desc", "prepare_binary_args", "strategies_present", "strategy_present"]

MAX_CHAIN = 32
_MAX_NESTING = 32

# Default (alpha, beta) of each algorithm. This order, then BINARY's, is that of `pd_operation` in the native API.
ELTWISE: Mapping[str, tuple[float, float]] = {
    "relu": (0, 0),
    "elu": (1, 0),
    "linear": (1, 0),
    "clip": (-math.inf, math.inf),
    "clip_v2": (-math.inf, math.inf),
    "pow": (1, 1),
    "hardsigmoid": (1 / 6, 0.5),
    "hardswish": (1 / 6, 0.5),
    "swish": (1, 0),
    "soft_relu": (1, 0),
    **dict.fromkeys(("abs", "square", "sqrt", "round", "exp", "log", "tanh", "logistic", "mish"), (0, 0)),
    **dict.fromkeys(("gelu_erf", "gelu_tanh", "erf", "sin", "cos"), (0, 0)),
}
BINARY = ("add", "sub", "mul", "div", "max", "min", "ge", "gt", "le", "lt", "eq", "ne")

T = TypeVar("T")


def _number(value: Any, name: str) -> float:
    if getattr(value, "size", None) == 1 and hasattr(value, "item") and not is_masked(value):
        value = value.item()
    if not isinstance(value, numbers.Real) or value != value or (isinstance(value, int) and value.bit_length() > 1023):
        raise InvalidArgument(f"{name} must be a number, not {value!r}")
    return float(value)


def _zero_point(value: Any, name: str) -> int:
    number = _number(value, name)
    if not (number.is_integer() and -(2**31) <= number < 2**31):
        raise InvalidArgument(f"{name} must be a whole number that fits int32, not {value!r}")
    return int(number)


def _scale(value: Any, name: str) -> float:
    number = _number(value, name)
    if abs(number) >= 2.0**128 - 2.0**103:  # from here on, float32 rounds to infinity
        raise InvalidArgument(f"{name} must be finite in float32, not {value!r}")
    return number


def _check_name(kind: str, name: object, known: Iterable[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise InvalidArgument(f"unknown {kind} algorithm {name!r}; choose from {', '.join(sorted(known))}")


@dataclass(frozen=True, init=False)
class Eltwise:
    """A post-op or pre-op that applies a function to each value.

    Parameters
    ----------
    name : str
        Such as "relu", "clip", "swish", "tanh" or "gelu_erf". The API page has them all, with their formulas.
    alpha, beta : float, optional
        The function's parameters, such as a leaky ReLU's slope or the bounds of "clip". They default to the usual ones.

    Examples
    --------
    >>> pdkit.conv([[-2.0, 3.0]], [[[1.0]]], post_ops=[pdkit.Eltwise("relu", 0.5)]).tolist()
    [[-1.0, 3.0]]
    """

    name: str
    alpha: float
    beta: float

    def __init__(self, name: str, alpha: float | None = None, beta: float | None = None) -> None:
        _check_name("Eltwise", name, ELTWISE)
        alpha = _number(ELTWISE[name][0] if alpha is None else alpha, f"{name}'s alpha")
        beta = _number(ELTWISE[name][1] if beta is None else beta, f"{name}'s beta")
        if name.startswith("clip") and beta < alpha:
            raise InvalidArgument(f"{name}'s upper bound beta={beta} is below its lower bound alpha={alpha}")
        if name == "soft_relu" and alpha == 0:
            raise InvalidArgument("soft_relu divides by alpha, which is 0")
        vars(self).update(name=name, alpha=alpha, beta=beta)


@dataclass(frozen=True)
class Sum:
    """A post-op that adds ``scale * (old - zero_point)``, where ``old`` is what ``out`` held before the call.

    Parameters
    ----------
    scale : float
    zero_point : int

    Examples
    --------
    >>> pdkit.conv([[1.0, 2.0]], [[[1.0]]], post_ops=[pdkit.Sum(10)], out=np.ones((1, 2))).tolist()
    [[11.0, 12.0]]
    """

    scale: float = 1
    zero_point: int = 0

    def __post_init__(self) -> None:
        vars(self)["scale"] = _scale(self.scale, "Sum's scale")
        vars(self)["zero_point"] = _zero_point(self.zero_point, "Sum's zero_point")


@dataclass(frozen=True)
class Binary:
    """A post-op or pre-op that combines each value with ``scale * (operand - zero_point)``.

    Parameters
    ----------
    name : {"add", "sub", "mul", "div", "max", "min", "ge", "gt", "le", "lt", "eq", "ne"}
        A comparison gives 1 or 0.
    operand : array_like, optional
        It broadcasts to the values. Left out, it comes with each call of a layer. ``Attributes`` take a ``MemoryDesc``.
    scale : float
    zero_point : int

    Examples
    --------
    >>> pdkit.conv([[1.0, 2.0]], [[[1.0]]], post_ops=[pdkit.Binary("mul", [10, 100])]).tolist()
    [[10.0, 200.0]]
    """

    name: str
    operand: Any = None
    _: KW_ONLY
    scale: float = 1
    zero_point: int = 0

    def __post_init__(self) -> None:
        _check_name("Binary", self.name, BINARY)
        vars(self)["scale"] = _scale(self.scale, "Binary's scale")
        vars(self)["zero_point"] = _zero_point(self.zero_point, "Binary's zero_point")


@dataclass(frozen=True)
class PRelu:
    """A post-op or pre-op that multiplies negative values by ``weights``.

    Parameters
    ----------
    weights : array_like, optional
        They broadcast to the values. Left out, they come with each call of a layer.

    Examples
    --------
    >>> pdkit.conv([[-4.0, 4.0]], [[[1.0]]], post_ops=[pdkit.PRelu([[0.25]])]).tolist()
    [[-1.0, 4.0]]
    """

    weights: Any = None

    @property
    def operand(self) -> Any:
        return self.weights


class Stage(abc.ABC):
    """An entry that one kind of primitive defines: a second primitive, run on the result so far."""

    # The name by which ``supports`` declares it, and the primitives that take it.
    feature: ClassVar[str]
    follows: ClassVar[str]

    @abc.abstractmethod
    def arrays(self) -> dict[str, Any]:
        """Its arrays, by the names that messages give them."""

    @abc.abstractmethod
    def map_arrays(self, convert: Callable[[Any, str], Any]) -> Self:
        """The entry with each array passed through ``convert(array, name)``."""

    @abc.abstractmethod
    def described(self) -> Self:
        """The entry as ``Attributes`` take it, with descriptions in place of its arrays."""

    @abc.abstractmethod
    def check_described(self, position: int) -> None:
        """Refuse the entry unless it is in that form."""

    @abc.abstractmethod
    def result_shape(self, shape: Dims) -> Dims:
        """What it makes of a result of this shape."""

    @abc.abstractmethod
    def log_fields(self) -> tuple[object, ...]: ...


PreOp = Eltwise | Binary | PRelu
PostOp = Eltwise | Sum | Binary | PRelu | Stage

add_plain_types(Eltwise, Sum)
add_entry_type(Eltwise, "name", "alpha", "beta")
add_entry_type(Binary, "name", "scale", "zero_point", has_operand=True)
add_entry_type(PRelu, has_operand=True)


def frozen(value: Any, name: str, depth: int = _MAX_NESTING) -> Any:
    """``value`` with its lists, arrays and dictionaries turned into tuples, so that it can be a key."""
    if hasattr(type(value), "tolist"):
        value = value.tolist()
    if not isinstance(value, list | tuple | dict):
        return value
    if depth == 0:
        raise InvalidArgument(f"{name} is nested over {_MAX_NESTING} deep")
    if isinstance(value, dict):
        return frozenset((key, frozen(item, name, depth - 1)) for key, item in value.items())
    return tuple([frozen(item, name, depth - 1) for item in value])


def as_chain(entries: Iterable[PostOp], name: str = "post_ops") -> tuple[PostOp, ...]:
    """A checked tuple of ``post_ops`` or of ``pre_ops``."""
    chain = entries_of(entries, name)
    if chain is None:
        raise InvalidArgument(f"{name} must be a list such as [pdkit.Eltwise('relu')], not {entries!r}")
    if len(chain) > MAX_CHAIN:
        raise InvalidArgument(f"{name} has {len(chain)} entries, over the limit of {MAX_CHAIN}")
    for position, entry in enumerate(chain):
        if not isinstance(entry, PreOp if name == "pre_ops" else PostOp):
            kinds = get_args(PreOp) if name == "pre_ops" else (*get_args(PostOp)[:-1], *Stage.__subclasses__())
            *others, last = (kind.__name__ for kind in kinds)
            raise InvalidArgument(f"{name}[{position}] is {entry!r}, not an {', '.join(others)} or {last}")
    return chain


def operands_of(chain: Iterable[PostOp]) -> list[Any]:
    """The operand of each Binary and PRelu entry."""
    return [entry.operand for entry in chain if isinstance(entry, Binary | PRelu)]


def with_operand(entry: Binary | PRelu, operand: Any) -> Binary | PRelu:
    if isinstance(entry, PRelu):
        return PRelu(operand)
    return Binary(entry.name, operand, scale=entry.scale, zero_point=entry.zero_point)


def prepare_binary_args(post_ops: Sequence[PostOp], arguments: Mapping[int, T], *, offset: int = 0) -> list[T | None]:
    """Pick out the operand of each Binary and PRelu entry.

    Parameters
    ----------
    post_ops : list
    arguments : dict
        The operands, keyed by position in the whole chain.
    offset : int
        For a later part of a chain, the position of its first entry.

    Returns
    -------
    list
        In chain order, with None where ``arguments`` has none.

    Examples
    --------
    >>> pdkit.post_ops.prepare_binary_args([pdkit.Eltwise("relu"), pdkit.Binary("add"), pdkit.PRelu()], {1: "skip"})
    ['skip', None]
    """
    if not hasattr(arguments, "get"):
        raise InvalidArgument(f"arguments must be a dict keyed by position, not {type(arguments).__name__}")
    entries = enumerate(as_chain(post_ops), as_integer(offset, "offset"))
    return [arguments.get(at) for at, entry in entries if isinstance(entry, Binary | PRelu)]


def operand_desc(entry: PostOp, dst: MemoryDesc) -> MemoryDesc:
    """Describe the operand of an entry.

    Parameters
    ----------
    entry : Binary or PRelu
    dst : MemoryDesc
        The result, whose rank the operand must have.

    Returns
    -------
    MemoryDesc

    Examples
    --------
    >>> pdkit.post_ops.operand_desc(pdkit.PRelu(np.ones((1, 3))), pdkit.MemoryDesc((2, 3), "f4")).shape
    (1, 3)
    """
    if not isinstance(entry, Binary | PRelu):
        raise InvalidArgument(f"{type(entry).__name__} has no operand; Binary and PRelu do")
    if entry.operand is None:
        raise InvalidArgument(f"{entry} does not say what its operand is")
    desc = entry.operand if isinstance(entry.operand, MemoryDesc) else MemoryDesc.of(entry.operand)
    if desc.ndim != checked_desc(dst, "dst").ndim:
        raise InvalidArgument(f"operand shape {desc.shape} must have the {dst.ndim} axes of the result {dst.shape}")
    return desc


def extract_strategies(post_ops: Sequence[PostOp], dst: MemoryDesc) -> list[Strategy]:
    """How each Binary and PRelu entry's operand broadcasts against the result.

    Parameters
    ----------
    post_ops : list
    dst : MemoryDesc

    Returns
    -------
    list of Strategy
        In chain order.

    Examples
    --------
    >>> pdkit.post_ops.extract_strategies([pdkit.PRelu(np.ones((1, 1)))], pdkit.MemoryDesc((2, 3), "f4"))
    [<Strategy.SCALAR: 0>]
    """
    chain = as_chain(post_ops)
    return [classify(operand_desc(entry, dst), dst) for entry in chain if isinstance(entry, Binary | PRelu)]


def strategy_present(strategies: Iterable[Strategy], strategy: Strategy) -> bool:
    """Whether a list of strategies has this one.

    Parameters
    ----------
    strategies : list of Strategy
        As ``extract_strategies`` returns.
    strategy : Strategy

    Returns
    -------
    bool

    Examples
    --------
    >>> from pdkit.broadcast import Strategy
    >>> pdkit.post_ops.strategy_present([Strategy.SCALAR], Strategy.PER_OC)
    False
    """
    found = entries_of(strategies, "strategies")
    if found is None:
        raise InvalidArgument(f"strategies must be a list of Strategy members, not {strategies!r}")
    return any(each is strategy for each in found)


def strategies_present(post_ops: Sequence[PostOp], dst: MemoryDesc, *strategies: Strategy) -> tuple[bool, ...]:
    """For each of some strategies, whether an operand of the chain broadcasts that way.

    Parameters
    ----------
    post_ops : list
    dst : MemoryDesc
    *strategies : Strategy

    Returns
    -------
    tuple of bool

    Examples
    --------
    >>> from pdkit.broadcast import Strategy
    >>> chain, dst = [pdkit.PRelu(np.ones((1, 1)))], pdkit.MemoryDesc((2, 3), "f4")
    >>> pdkit.post_ops.strategies_present(chain, dst, Strategy.SCALAR, Strategy.PER_OC)
    (True, False)
    """
    found = extract_strategies(post_ops, dst)
    return tuple(strategy_present(found, strategy) for strategy in strategies)
