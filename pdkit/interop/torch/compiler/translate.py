"""Translates each node that pdkit can run exactly as PyTorch means it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from pdkit.interop.torch.compiler.builder import Builder, Unsupported, require
from pdkit.interop.torch.compiler.examples import example_of, is_strided, name_of, storages_of, tensors_of
from pdkit.interop.torch.compiler.sizes import Symbols
from pdkit.interop.torch.compiler.translations import find_call
from pdkit.interop.torch.tensors import TYPES


class Translation(NamedTuple):
    """``is_view`` if in PyTorch the node's result shares an argument's memory."""

    builder: Builder
    is_view: bool


def translate(graph: fx.Graph, symbols: Symbols) -> dict[fx.Node, Translation]:
    """An in-place operator is translated as its plain twin, and later nodes then read its result."""
    translations: dict[fx.Node, Translation] = {}
    positions = {node: position for position, node in enumerate(graph.nodes)}
    # Memory that translated nodes made and no other has seen, with the nodes whose results lie in it.
    private: dict[int, list[fx.Node]] = defaultdict(list)
    # The example of an idle dropout is a copy, where the real result is the argument itself.
    originals: dict[int, int] = {}
    for node, records_gradients in _with_gradient_modes(graph):
        read = {originals.get(storage, storage) for storage in storages_of(*node.all_input_nodes)}
        made = {originals.get(storage, storage) for storage in storages_of(node)}
        try:
            call = find_call(node)
            _check_tensors(node, symbols, records_gradients, call.converts)
            builder = Builder(node, tensors_of(node)[0], symbols)
            builder.finish(call.run(builder))
            if "dropout" in name_of(node):
                originals[min(made)], made = min(read), read
            is_in_place = call.is_in_place and made <= read  # `0 += x` is not
            if is_in_place:
                require(made <= private.keys())
                _take_over(node, private[min(made)], positions)
        except Unsupported:
            for storage in read:
                private.pop(storage, None)
            continue
        translations[node] = Translation(builder, is_view=not is_in_place and made <= read)
        for storage in made:
            if storage in private or storage not in read:
                private[storage].append(node)
    return translations


def _with_gradient_modes(graph: fx.Graph) -> Iterator[tuple[fx.Node, bool]]:
    """Each node, and whether gradients are being recorded when it runs."""
    modes = [torch.is_grad_enabled()]
    for node in graph.nodes:
        if node.target is torch._C._set_grad_enabled:
            modes[-1] = bool(node.args[0])
        elif name_of(node) == "_enter_inference_mode":
            modes.append(not node.args[0])
        elif name_of(node) == "_exit_inference_mode":
            modes.pop()
        yield node, modes[-1]


def _check_tensors(node: fx.Node, symbols: Symbols, records_gradients: bool, converts: bool) -> None:
    """Only plain floats of one type, which also leaves to PyTorch whatever autocast or promotion would convert."""
    results = tensors_of(node)
    require(results)
    for tensor in results + tensors_of(*node.all_input_nodes):
        require(tensor.device.type == "cpu" and is_strided(tensor) and not tensor.is_neg())
        require(tensor.dtype in TYPES and (converts or tensor.dtype == results[0].dtype))
        require(not (records_gradients and tensor.requires_grad))
        require(symbols.explain((*tensor.shape, *tensor.stride())))
        require(not any(statically_known_true(size == 0) for size in tensor.shape))


def _take_over(node: fx.Node, sharers: list[fx.Node], positions: dict[fx.Node, int]) -> None:
    """Let an in-place node stand for its target from here on, if the write can be seen in no other way."""
    target = node.all_input_nodes[0]

    def is_later(user: fx.Node) -> bool:
        return positions[user] > positions[node]

    require(statically_known_true(example_of(target).numel() == example_of(sharers[0]).numel()))
    require(not any(is_later(user) for sharer in sharers if sharer is not target for user in sharer.users))
    target.replace_all_uses_with(node, is_later)
    sharers.clear()
