"""The table of operators, by name and opset.

A function is named after its operator. A suffix, as in ``Softmax_13``, gives the opset from which it takes over.
"""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.builder import Builder, Value

Function = TypeVar("Function", bound=Callable[..., Any])
Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Operator:
    """``translate(builder, *inputs, **attributes)`` adds nodes, and gives their result or a tuple of results."""

    translate: Callable[..., Any]
    most_inputs: float
    attributes: Collection[str] | None = ()  # None for any

    def takes(self, input_count: int, attributes: Collection[str]) -> bool:
        """False if a later opset has added something that the function knows nothing of."""
        known = self.attributes is None or all(name in self.attributes for name in attributes)
        return known and input_count <= self.most_inputs


_TABLE: dict[tuple[str, str], dict[int, Operator]] = {}


def find(domain: str, op_type: str, opset: int) -> Operator | None:
    versions = _TABLE.get((domain, op_type), {})
    return versions.get(max([since for since in versions if since <= opset], default=-1))


def enter(name: str, entry: Operator, domain: str = "") -> None:
    op_type, _, since = name.partition("_")
    _TABLE.setdefault((domain, op_type), {})[int(since or 0)] = entry


def operator(function: Function, domain: str = "") -> Function:
    """Enters a function that takes a ``Builder``, then the operator's inputs and attributes."""
    most_inputs, attributes = _parameters(function, skipped=1)
    enter(function.__name__, Operator(function, most_inputs, attributes), domain)
    return function


def numpy_operator(sized_by: tuple[int, ...] | None = ()) -> Callable[[Function], Function]:
    """Enters a function of arrays, which runs as it is. An input that was left out is None.

    ``sized_by`` lists the inputs whose contents decide the shapes of the results. None is for results that need not be
    arrays at all.
    """

    def decorate(function: Function) -> Function:
        def translate(g: Builder, *inputs: Value, **attributes: Any) -> tuple[Value, ...]:
            given = sized_by and tuple(index for index in sized_by if index < len(inputs) and inputs[index])
            return g.add_many(len(g.wanted), "numpy", *inputs, function=function, keywords=attributes, sized_by=given)

        enter(function.__name__, Operator(translate, *_parameters(function, skipped=0)))
        return function

    return decorate


def _parameters(function: Callable[..., Any], skipped: int) -> tuple[float, Collection[str] | None]:
    """The most inputs that a function takes, and the attributes."""
    signature = inspect.getfullargspec(function)
    positional = signature.args[skipped:]
    names = None if signature.varkw else frozenset(positional + signature.kwonlyargs)
    return math.inf if signature.varargs else len(positional), names


def chosen(attribute: str, value: str, choices: Mapping[str, Choice]) -> Choice:
    """What an attribute's value stands for."""
    if value not in choices:
        raise InvalidArgument(f"{attribute} must be one of {', '.join(choices)}, not {value!r}")
    return choices[value]
