"""What a graph is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pdkit._arrays.intake import Array


class Source(NamedTuple):
    """An operator of the user's model. Both fields are printed as they are, so a front makes them printable."""

    name: str
    op_type: str


@dataclass(frozen=True)
class Late:
    """An attribute that depends on the shapes of some values, or on the contents of small ones.

    It is ``function(*shapes, *arrays)``: a tuple of sizes for each name in ``shapes``, then an array for each name in
    ``values``, or None for "". It is worked out at load if it reads only constants, and else when the node is planned.
    """

    function: Callable[..., Any]
    shapes: tuple[str, ...] = ()
    values: tuple[str, ...] = ()

    def resolve(self, arrays: Mapping[Any, Any]) -> Any:
        if not self.shapes and len(self.values) == 1:
            return self.function(arrays[self.values[0]])
        return self.function(*[arrays[name].shape for name in self.shapes], *[arrays[name] for name in self.values])


@dataclass(eq=False)
class Node:
    """One operation. Its kind's function in ``kinds/`` takes the inputs by position and the attributes by keyword.

    "" stands for an input or output that is left out, and those at the end need not be listed. Any attribute may be
    ``Late``. ``sources`` are the operators that the node came from, for errors and ``explain``.

    Rewrites fill in ``before`` and ``after`` with *links*: element-wise nodes that the first input, or the result, goes
    through. A link's own first input is "", which stands for the running value.
    """

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    sources: tuple[Source, ...] = ()
    before: tuple["Node", ...] = ()
    after: tuple["Node", ...] = ()

    def late(self) -> list[tuple[str, Late]]:
        return [item for item in self.attributes.items() if type(item[1]) is Late]

    def names(self) -> tuple[str, ...]:
        """The inputs, then what the late attributes and the links name. Some may be ""."""
        names = self.inputs
        for value in self.attributes.values():
            if type(value) is Late:
                names += value.shapes + value.values
        for link in self.before + self.after:
            names += link.inputs
        return names

    def reads(self) -> list[str]:
        """Every value that must exist before this node runs."""
        return list(filter(None, self.names()))

    def input(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    @property
    def operation(self) -> str:
        """The ``name`` of a kind that has one, such as "add" or "relu", and else the kind."""
        return str(self.attributes.get("name", self.kind))

    @property
    def is_pure(self) -> bool:
        """Whether equal inputs always give equal results."""
        bodies = self.attributes.get("bodies") or {}
        return self.attributes.get("pure", True) and all(body.is_pure for body in bodies.values())

    def describe(self) -> str:
        named = [f"{source.name!r} ({source.op_type})" for source in self.sources]
        return "node " + (", ".join(named) or f"of kind {self.kind}")


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run. Each value has one origin: an input, a constant or a node.

    An output may be any value, even an input or a constant, and may be listed twice. Constants are never written.
    ``rereaders`` can give some constants again, so that weights need not be kept beside their packed form.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[Node]
    constants: dict[str, Array] = field(default_factory=dict)
    rereaders: dict[str, Callable[[], Array]] = field(default_factory=dict)

    @property
    def is_pure(self) -> bool:
        return all(node.is_pure for node in self.nodes)
