"""Finds the translation of a node, whether it calls a function, a method, an operator or an in-place twin of one."""

import inspect
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import fx
from torch.nn import functional

from pdkit.interop.torch.compiler.builder import Builder, Unsupported, require
from pdkit.interop.torch.compiler.examples import name_of

Function = TypeVar("Function", bound=Callable[..., Any])

_HOMES = (torch, functional, operator)
_AUGMENTED = {f"i{name}": name for name in ("add", "sub", "mul", "truediv", "pow")}
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_table: dict[str, tuple[Callable[..., Any], inspect.Signature, bool]] = {}


def translates(names: str, *, converts: bool = False) -> Callable[[Function], Function]:
    """``names`` are set apart by spaces. Only an operator that ``converts`` may have tensors of several types."""

    def register(function: Function) -> Function:
        _table.update(dict.fromkeys(names.split(), (function, inspect.signature(function), converts)))
        return function

    return register


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: inspect.BoundArguments
    converts: bool
    is_in_place: bool

    def run(self, builder: Builder) -> Any:
        positional, keywords = fx.map_arg((self.arguments.args[1:], self.arguments.kwargs), builder.argument)
        return self.function(builder, *positional, **keywords)


def find_call(node: fx.Node) -> Call:
    """Arguments that the translation does not name, such as ``out``, leave the node to PyTorch."""
    name = _pytorch_name(node)
    plain = _AUGMENTED.get(name, name.removesuffix("_"))
    require(plain in _table)
    function, signature, converts = _table[plain]
    positional = node.args[:1] if node.target is getattr else node.args
    keywords = {_NUMPY_KEYWORDS.get(key, key): value for key, value in node.kwargs.items()}
    try:
        arguments = signature.bind(None, *positional, **keywords)
    except TypeError:
        raise Unsupported from None
    return Call(function, arguments, converts, plain != name or bool(arguments.arguments.get("inplace")))


def only_reads(node: fx.Node) -> bool:
    """Whether a node is sure to leave the tensors that it is given as they are."""
    name, values = _pytorch_name(node), (*node.args, *node.kwargs.values())
    if node.target is getattr or name in ("getitem", "item", "invert"):
        return True
    is_augmented = getattr(operator, name, None) is node.target and name.startswith("i")
    # True may be an `inplace` or a `training` that is passed by position, and max_norm rescales an embedding.
    may_write = "out" in node.kwargs or any(value is True for value in values) or name.startswith("embedding")
    return bool(name) and not (name.endswith("_") or name == "setitem" or is_augmented or may_write)


def _pytorch_name(node: fx.Node) -> str:
    """The node's name, or "" if it calls someone else's function, which may mean anything."""
    name = name_of(node)
    if node.op == "call_method" or node.target is getattr or node.target is torch._C._nn.pad:
        return name
    if node.target is torch.ops.pdkit.convolution.default:
        return "pdkit.convolution"
    return name if any(vars(home).get(name) is node.target for home in _HOMES) else ""
