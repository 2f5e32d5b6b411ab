"""What an operator's translation writes its nodes with."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import DType
from pdkit._arrays.intake import Array
from pdkit._graph import Graph, Late, Node, Source
from pdkit.interop.onnx.declarations import Declared

# The name of a value in the graph. "" is an optional input that was left out.
Value = str
Ints = tuple[int, ...]


class NeedsFallback(Exception):
    """Raised by a translation, before it adds a node, for a form of its operator that it leaves to onnx.reference."""


@dataclass(frozen=True)
class Body:
    """A branch or a loop's body, translated. It may still read values from outside."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    nodes: list[Node]
    declared_outputs: tuple[Declared, ...]

    def free_values(self) -> list[Value]:
        """What it reads and does not make, constants included."""
        own = {*self.inputs, *(name for node in self.nodes for name in node.outputs)}
        used = [name for node in self.nodes for name in node.reads()] + list(self.outputs)
        return [name for name in dict.fromkeys(used) if name not in own]


class Builder:
    """Collects nodes and constants. Values are numbered across the whole model, so inner names never hide outer ones.

    ``source`` and ``wanted`` describe the operator in hand: its name, and which of its outputs the file names.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[Value, Array] = {}
        self.rereaders: dict[Value, Callable[[], Array]] = {}
        # Only those that are known, which is nearly all in an ordinary model.
        self.dtypes: dict[Value, DType] = {}
        self.source = Source("", "")
        self.wanted: Sequence[bool] = ()
        self._numbers = itertools.count()

    def new_value(self) -> Value:
        return f"%{next(self._numbers)}"

    def constant(self, array: Any) -> Value:
        value, array = self.new_value(), np.asarray(array)
        self.constants[value], self.dtypes[value] = array, array.dtype
        return value

    def add(self, kind: str, *inputs: Value, **attributes: Any) -> Value:
        """A node with one result. ``pdkit._graph.kinds`` defines each kind's inputs and attributes."""
        return self.add_many(1, kind, *inputs, **attributes)[0]

    def add_many(self, count: int, kind: str, *inputs: Value, **attributes: Any) -> tuple[Value, ...]:
        """A node with ``count`` results."""
        outputs = tuple([self.new_value() for _ in range(count)])
        self.nodes.append(Node(kind, inputs, outputs, attributes, (self.source,)))
        return outputs

    def unary(self, name: str, x: Value, **parameters: float) -> Value:
        return self.add("unary", x, name=name, **parameters)

    def binary(self, name: str, a: Value, b: Value) -> Value:
        return self.add("binary", a, b, name=name)

    def numpy(self, function: Callable[..., Any], *inputs: Value, **keywords: Any) -> Value:
        """A NumPy step whose one result has a shape that follows from the shapes of its inputs."""
        return self.add("numpy", *inputs, function=function, keywords=keywords, sized_by=())

    def late(
        self, function: Callable[..., Any], *, shapes: Iterable[Value] = (), values: Iterable[Any] = (), **keywords: Any
    ) -> Late:
        """The attribute ``function(*shapes, *values, **keywords)``, once those are known.

        Many operators' attributes became inputs in later opsets, so ``values`` may be either.
        """
        names = tuple([value if isinstance(value, str) else self.constant(value) for value in values])
        return Late(functools.partial(function, **keywords) if keywords else function, tuple(shapes), names)

    def graph(self, body: Body, outer: Sequence[Value] = ()) -> Graph:
        """``body`` with its constants. ``outer`` are the other values that it reads, which become its last inputs."""
        constants = {name: self.constants[name] for name in body.free_values() if name in self.constants}
        rereaders = {name: self.rereaders[name] for name in constants if name in self.rereaders}
        return Graph((*body.inputs, *outer), body.outputs, body.nodes, constants, rereaders)

    def add_control(
        self, function: Callable[..., Any], inputs: Sequence[Value], bodies: dict[str, Body], **keywords: Any
    ) -> tuple[Value, ...]:
        """A step that runs ``bodies``. ``function`` gets ``inputs``, then ``outer_count`` values to pass on to them."""
        free = dict.fromkeys(name for body in bodies.values() for name in body.free_values())
        outer = [name for name in free if name not in self.constants]
        graphs = {name: self.graph(body, outer) for name, body in bodies.items()}
        attributes = {"function": function, "bodies": graphs, "keywords": {**keywords, "outer_count": len(outer)}}
        fallback = any(node.attributes.get("fallback") for body in bodies.values() for node in body.nodes)
        return self.add_many(len(self.wanted), "numpy", *inputs, *outer, fallback=fallback, **attributes)
