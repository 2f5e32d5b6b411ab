"""The back end of ``torch.compile(model, backend="pdkit")``.

It works on Dynamo's own graph, whose nodes carry example results, so nothing is traced a second time. ``translate``
turns what it can into nodes of ``_graph``, ``partition`` gathers those into stretches, and each ``Stretch`` is a call
in the graph that PyTorch runs. PyTorch also keeps all that involves identity: views, and writes that can be seen.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.autograd import forward_ad

from pdkit.errors import InvalidArgument
from pdkit.interop.torch.compiler.checkpoints import restore_checkpoints
from pdkit.interop.torch.compiler.examples import name_of
from pdkit.interop.torch.compiler.partition import partition
from pdkit.interop.torch.compiler.sizes import Symbols, detach_sizes
from pdkit.interop.torch.compiler.translate import translate
from pdkit.interop.torch.convolutions import stand_in_for
from pdkit.interop.torch.settings import checked_algorithm

# These change a tensor's shape, memory or history in place, and with it the example of the node that made it.
_REDEFINING = frozenset((
    "as_strided_", "detach_", "resize_", "resize_as_", "set_", "squeeze_", "swapaxes_", "swapdims_", "t_", "transpose_",
    "unsqueeze_",
))  # fmt: skip
_TRANSFORMS = ("torch._functorch", "torch._C._functorch", "torch.autograd.forward_ad")


def compile_graph(
    module: fx.GraphModule, inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """What the ``torch_dynamo_backends`` entry point names. ``mode`` is about Inductor's work, and changes nothing."""
    others = dict(options or {})
    algorithm = checked_algorithm(others.pop("algorithm", "auto"))
    if others:
        raise InvalidArgument(f"the only option of the pdkit back end is 'algorithm', not {next(iter(others))!r}")
    for body in restore_checkpoints(module):
        _replace_convolutions(body.graph, algorithm)
        body.recompile()
    if not _is_plain(module.graph, inputs):
        return module.forward

    symbols = Symbols(module.graph)
    detach_sizes(module.graph, symbols)
    graph = partition(module.graph, translate(module.graph, symbols), algorithm)
    _replace_convolutions(graph, algorithm)
    return fx.GraphModule(module, graph).forward


def _replace_convolutions(graph: fx.Graph, algorithm: str) -> None:
    """Those that no stretch took, mostly because they need gradients."""
    for node in graph.nodes:
        if node.op == "call_function":
            node.target = stand_in_for(node.target, algorithm)


def _is_plain(graph: fx.Graph, inputs: Sequence[Any]) -> bool:
    """Whether every tensor means just what its example says. PyTorch runs other graphs as they are."""
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return False
    if any(isinstance(each, Tensor) and type(each) not in (Tensor, nn.Parameter) for each in inputs):
        return False
    for node in graph.nodes:
        if name_of(node) in _REDEFINING or str(getattr(node.target, "__module__", "")).startswith(_TRANSFORMS):
            return False
    return True
