"""What a graph is made of. All of it pickles, so any function in it is a module's own, or a partial of one."""

from collections.abc import Callable, Iterator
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


@dataclass(eq=False)
class Node:
    """One operation. Its kind's function in ``kinds/`` takes the inputs by position and the attributes by keyword.

    "" stands for an input or output that is left out, and those at the end need not be listed. Any attribute may be
    ``Late``. ``sources`` are the operators that the node came from, for errors and ``explain``.
    """

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    sources: tuple[Source, ...] = ()

    def late(self) -> Iterator[tuple[str, Late]]:
        return ((name, value) for name, value in self.attributes.items() if isinstance(value, Late))

    def reads(self) -> list[str]:
        """Every value that must exist before this node runs."""
        names = list(self.inputs)
        for _, late in self.late():
            names += late.shapes + late.values
        return [name for name in names if name]

    def describe(self) -> str:
        named = [f"{source.name!r} ({source.op_type})" for source in self.sources]
        return "node " + (", ".join(named) or f"of kind {self.kind}")


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run. Each value has one origin: an input, a constant or a node.

    An output may be any value, even an input or a constant, and may be listed twice. Constants are never written.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[Node]
    constants: dict[str, Array] = field(default_factory=dict)
