"""What an operator's translation writes its nodes with."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate

from pdkit._arrays.intake import Array
from pdkit._graph import Late, Node, Source
from pdkit.interop.torch.compiler.examples import Symbolic, example_of, name_of
from pdkit.interop.torch.compiler.sizes import Symbols
from pdkit.interop.torch.tensors import borrowed, numpy_type


class Unsupported(Exception):
    """Raised by a translation for a form of its operator that it leaves to PyTorch."""


def require(condition: Any) -> None:
    if not condition:
        raise Unsupported


@dataclass(frozen=True)
class Value:
    """A tensor that an operator takes. A translation's own values are just names."""

    name: str
    shape: tuple[Any, ...]
    dtype: torch.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)


class Input(NamedTuple):
    """A node of PyTorch's graph, and how its result becomes an array."""

    node: fx.Node
    as_array: Callable[[Any], Array]


class Builder:
    """Collects what one node of PyTorch's graph becomes. ``result`` is that node's example, or the first of them.

    Any attribute may hold symbolic sizes, and is then worked out for each set of shapes.
    """

    def __init__(self, node: fx.Node, result: Tensor, symbols: Symbols) -> None:
        self.result, self.example = result, example_of(node)
        self.nodes: list[Node] = []
        self.constants: dict[str, Array] = {}
        self.inputs: dict[str, Input] = {}
        self._node, self.symbols, self._count = node, symbols, 0

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self.result.shape)

    def argument(self, node: fx.Node) -> Any:
        """Another node's result, as a translation gets it."""
        example = example_of(node)
        if isinstance(example, Tensor):
            self.inputs[node.name] = Input(node, borrowed)
            return Value(node.name, tuple(example.shape), example.dtype)
        if isinstance(example, tuple | list) and not isinstance(example, torch.Size):
            require(all(isinstance(item, Tensor) for item in example))
            return [Value(f"{node.name}[{index}]", tuple(item.shape), item.dtype) for index, item in enumerate(example)]
        require(isinstance(example, torch.Size | Symbolic | int | float))
        return _simplest(example)

    def add(self, kind: str, *inputs: Value | str | None, **attributes: Any) -> str:
        """A node with one result. ``pdkit._graph.kinds`` defines each kind's inputs and attributes."""
        return self.add_many(1, kind, *inputs, **attributes)[0]

    def add_many(self, count: int, kind: str, *inputs: Value | str | None, **attributes: Any) -> list[str]:
        outputs = [self._new_name() for _ in range(count)]
        settled = {key: value if isinstance(value, Late) else self.late(value) for key, value in attributes.items()}
        source = Source(self._node.name, name_of(self._node))
        self.nodes.append(Node(kind, tuple(map(_name, inputs)), tuple(outputs), settled, (source,)))
        return outputs

    def finish(self, results: Any) -> None:
        """Give the results the names by which other nodes know them."""
        name = self._node.name
        many = isinstance(results, list)
        named = {f"{name}[{index}]": each for index, each in enumerate(results)} if many else {name: results}
        self.nodes += [Node("identity", (_name(each),), (output,)) for output, each in named.items()]

    def unary(self, name: str, x: Value | str, **parameters: Any) -> str:
        return self.add("unary", x, name=name, **{key: float(value) for key, value in parameters.items()})

    def binary(self, name: str, a: Value | str, b: Value | str) -> str:
        return self.add("binary", a, b, name=name)

    def reshaped(self, x: Value | str) -> str:
        """``x`` in the shape of the operator's result."""
        return self.add("reshape", x, shape=self.shape)

    def constant(self, values: Any) -> str:
        name = self._new_name()
        self.constants[name] = np.asarray(values, numpy_type(self.result.dtype))
        return name

    def operand(self, value: Any) -> Value | str:
        """A tensor, or a number as a tensor of the result's type. A symbolic one is read in every call."""
        if isinstance(value, Value):
            return value
        if not isinstance(value, Symbolic):
            return self.constant(value)
        node = next(each for each in self._node.all_input_nodes if example_of(each) is value)
        dtype = numpy_type(self.result.dtype)
        self.inputs[f"{node.name} as {dtype}"] = Input(node, functools.partial(np.array, dtype=dtype))
        return f"{node.name} as {dtype}"

    def late(self, value: Any, function: Callable[[Any], Any] = lambda value: value) -> Any:
        """The attribute ``function(value)``, once the sizes in ``value`` are known."""
        formula, nodes = self.symbols.formula(map_aggregate(_as_tuples(value), self._settled))
        if not nodes:
            return function(formula())
        self.inputs.update({node.name: Input(node, _as_shape) for node in nodes})
        names = tuple(node.name for node in nodes)
        return Late(lambda *shapes: function(formula(*[above - below for _, above, below in shapes])), names)

    def _settled(self, leaf: Any) -> Any:
        require(not isinstance(leaf, Value))
        if isinstance(leaf, torch.SymInt):
            require(self.symbols.explain([leaf]))
        # Reading a symbolic float or truth value makes Dynamo compile again for any other.
        return (
            float(leaf) if isinstance(leaf, torch.SymFloat) else bool(leaf) if isinstance(leaf, torch.SymBool) else leaf
        )

    def _new_name(self) -> str:
        self._count += 1
        return f"{self._node.name}.{self._count}"


def _name(value: Value | str | None) -> str:
    require(isinstance(value, Value | str | None))
    return value.name if isinstance(value, Value) else value or ""


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, tuple | list) else value


def _simplest(number: Any) -> Any:
    """A symbolic number that can have only one value, as that value."""
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return number
    require(number.node.has_hint())  # or else it comes from a tensor's contents
    return number.node.hint if number.node.expr.is_number else number


def _as_shape(number: int) -> Array:
    """An empty array whose shape tells an integer, since a program plans anew for each set of shapes."""
    return np.empty((0, max(number, 0), max(-number, 0)), np.uint8)
