"""What a node of Dynamo's graph says about itself. Its *example* is a result with sizes and strides but no data."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_leaves

Symbolic = torch.SymInt | torch.SymFloat | torch.SymBool


def example_of(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def name_of(node: fx.Node) -> str:
    """The name of the function, method or attribute that a node calls or reads."""
    if node.target is getattr:
        return str(node.args[1])
    return str(node.target if node.op == "call_method" else getattr(node.target, "__name__", ""))


def tensors_of(*nodes: fx.Node) -> list[Tensor]:
    found = []
    for example in map(example_of, nodes):
        leaves = [example] if isinstance(example, Tensor) else tree_leaves(example)
        found += [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    return found


def storages_of(*nodes: fx.Node) -> set[int]:
    """A number for each piece of memory in the nodes' results. Examples share memory as the real tensors do."""
    return {tensor.untyped_storage()._cdata for tensor in tensors_of(*nodes) if is_strided(tensor)}


def is_strided(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def is_fixed(sizes: Iterable[Any]) -> bool:
    return all(isinstance(size, int) for size in sizes)


def is_parameter(node: fx.Node) -> bool:
    return is_model_state(node) and isinstance(example_of(node), nn.Parameter)


def is_model_state(node: fx.Node) -> bool:
    """Whether this is a tensor that a module holds, with one shape in every call."""
    example = example_of(node)
    if node.op != "placeholder" or not isinstance(example, Tensor) or not is_strided(example):
        return False
    is_held = isinstance(example, nn.Parameter) or node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    return bool(is_held) and is_fixed((*example.shape, *example.stride()))
