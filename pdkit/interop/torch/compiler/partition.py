"""Gathers translated nodes into stretches, and builds the graph that PyTorch runs around them."""

import operator
from collections.abc import Mapping

import torch
from torch import fx

from pdkit.interop.torch.compiler.examples import Symbolic, example_of, storages_of, tensors_of
from pdkit.interop.torch.compiler.stretch import Stretch, is_constant
from pdkit.interop.torch.compiler.translate import Translation
from pdkit.interop.torch.compiler.translations import only_reads

# A stretch copies its inputs and results, which only these kinds repay.
_HEAVY = frozenset(("conv", "conv_transpose", "matmul"))


def partition(graph: fx.Graph, translations: Mapping[fx.Node, Translation], algorithm: str) -> fx.Graph:
    """A stretch grows until a node of PyTorch's needs it. Nodes that have nothing to do with it run first."""
    outer = _Outer(translations, algorithm)
    members: dict[fx.Node, None] = {}
    for node in graph.nodes:
        translation = translations.get(node)
        reads_member = any(each in members for each in node.all_input_nodes)
        if translation is None:
            if reads_member or not _may_run_early(node):
                outer.add_stretch(members)
                members = {}
            outer.add(node)
        elif translation.is_view and not reads_member and not is_constant(node.all_input_nodes[0]):
            outer.add(node)  # so that only the viewed part is copied in
        else:
            members[node] = None
    return outer.graph


def _may_run_early(node: fx.Node) -> bool:
    """Whether a node neither writes to a tensor nor changes a mode, such as autocast."""
    if node.op in ("placeholder", "get_attr"):
        return True
    gives_value = tensors_of(node) or isinstance(example_of(node), Symbolic | torch.Size | int | float)
    return bool(gives_value) and (not storages_of(*node.all_input_nodes) or only_reads(node))


class _Outer:
    def __init__(self, translations: Mapping[fx.Node, Translation], algorithm: str) -> None:
        self.graph = fx.Graph()
        self._translations, self._algorithm = translations, algorithm
        self._copies: dict[fx.Node, fx.Node] = {}

    def add(self, node: fx.Node) -> None:
        self._copies[node] = self.graph.node_copy(node, self._copies.__getitem__)

    def add_stretch(self, members: Mapping[fx.Node, None]) -> None:
        """A stretch gives only whole tensors. PyTorch takes the views of them, which then alias as in eager mode."""
        builders = {node: self._translations[node].builder for node in members}
        if not any(each.kind in _HEAVY for builder in builders.values() for each in builder.nodes):
            for node in members:
                self.add(node)
            return

        views: set[fx.Node] = set()
        results: list[fx.Node] = []
        for node in reversed(builders):
            is_needed = any(user not in members or user in views for user in node.users)
            if is_needed and self._translations[node].is_view:
                views.add(node)
            elif is_needed:
                results.append(node)
        stretch = Stretch(builders, results, self._algorithm)
        call = self.graph.call_function(stretch.run, tuple(self._copies[node] for node in stretch.arguments))
        for index, node in enumerate(results):
            self._copies[node] = self.graph.call_function(operator.getitem, (call, index))
        for node in members:
            if node in views:
                self.add(node)
