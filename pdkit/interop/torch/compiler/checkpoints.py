"""Gives ``torch.utils.checkpoint`` its eager meaning back.

Dynamo records it as an operator that is meant to be traced again. If that is run as it is, the backward pass draws new
random numbers, so dropout gets wrong gradients, and it refuses buffers that have changed, as a batch norm's have.
"""

from typing import Any

from torch import Tensor, fx
from torch.utils.checkpoint import checkpoint, noop_context_fn

from pdkit.interop.torch.compiler.examples import name_of


def restore_checkpoints(module: fx.GraphModule) -> list[fx.GraphModule]:
    """Change the module and those inside it, and return the bodies of the checkpoints."""
    bodies = []
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            for node in each.graph.nodes:
                if name_of(node) == "tag_activation_checkpoint":
                    node.target = _checkpointed
                    bodies.append(getattr(each, node.args[0].target))
                    each.recompile()
    return bodies


def _checkpointed(body: fx.GraphModule, *arguments: Any, preserve_rng_state: bool = True, **_: Any) -> Any:
    # It refuses changes to the tensors that it is given, and keeps the random state of their devices.
    watched = [each for each in arguments if isinstance(each, Tensor) and each.requires_grad]
    context = body.meta.get("_checkpoint_context_fn", noop_context_fn)
    return checkpoint(
        lambda *_: body(*arguments),
        *watched,
        use_reentrant=False,
        preserve_rng_state=preserve_rng_state,
        context_fn=context,
    )
