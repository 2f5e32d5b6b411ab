"""Sizes that change from call to call. Each is a formula in *symbols*, which are integer inputs of the graph."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch import fx
from torch.fx.node import map_aggregate

from pdkit.interop.torch.compiler.examples import example_of, tensors_of


class Symbols:
    def __init__(self, graph: fx.Graph) -> None:
        self._inputs: dict[sympy.Symbol, fx.Node] = {}
        for node in graph.find_nodes(op="placeholder"):
            example = example_of(node)
            if isinstance(example, torch.SymInt) and example.node.expr.is_Symbol:
                self._inputs.setdefault(example.node.expr, node)

    def explain(self, sizes: Iterable[Any]) -> bool:
        """Whether all these follow from the symbols, and none from the contents of a tensor."""
        return all(isinstance(size, int) or size.node.expr.free_symbols <= self._inputs.keys() for size in sizes)

    def formula(self, value: Any) -> tuple[Callable[..., Any], tuple[fx.Node, ...]]:
        """A function that works out ``value``, and the inputs that it takes. Sizes may lie in tuples and slices."""
        symbols: dict[sympy.Symbol, None] = {}

        def expression(leaf: Any) -> Any:
            if not isinstance(leaf, torch.SymInt):
                return leaf
            symbols.update(dict.fromkeys(leaf.node.expr.free_symbols))
            return leaf.node.expr

        template = map_aggregate(value, expression)

        @functools.lru_cache(32)
        def evaluate(*numbers: int) -> Any:
            known = frozenset(zip(symbols, numbers, strict=True))
            return map_aggregate(template, lambda leaf: _number(leaf, known) if isinstance(leaf, sympy.Expr) else leaf)

        return evaluate, tuple(self._inputs[symbol] for symbol in symbols)


@functools.lru_cache(1024)
def _number(expression: sympy.Expr, known: frozenset[tuple[sympy.Symbol, int]]) -> int:
    return int(expression.xreplace({symbol: sympy.Integer(number) for symbol, number in known}))


def detach_sizes(graph: fx.Graph, symbols: Symbols) -> None:
    """Make nodes such as ``x.size()`` use formulas, so that asking for its size does not make PyTorch need ``x``."""
    for node in graph.nodes:
        example = example_of(node)
        sizes = tuple(example) if isinstance(example, torch.Size) else (example,)
        is_size = isinstance(example, torch.Size | torch.SymInt) and symbols.explain(sizes)
        if node.target is getattr and not node.users:  # such as is_cpu, which Dynamo has already answered
            graph.erase_node(node)
        elif is_size and tensors_of(*node.all_input_nodes):
            formula, inputs = symbols.formula(sizes)
            node.op, node.target, node.args, node.kwargs = "call_function", _reader(formula, type(example)), inputs, {}


def _reader(formula: Callable[..., Any], kind: type) -> Callable[..., Any]:
    def size(*numbers: int) -> Any:
        return torch.Size(formula(*numbers)) if kind is torch.Size else formula(*numbers)[0]

    return size
