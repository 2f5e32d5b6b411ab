"""From a node and its arrays to recorded calls of primitives.

Each function here has the signature of its kind's in ``kinds/``, after the recorder. It gives the node's results with
its links applied, or None if the primitives do not take these arrays, and then the kind's plain function runs.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from pdkit._graph.kinds import MEANINGS, as_results
from pdkit._graph.lowering import along_axes, convolution, dynamic, elementwise, matmul, movement, recurrent, windows
from pdkit._graph.lowering.chains import Link
from pdkit._graph.nodes import Node
from pdkit._graph.recorder import Recorder
from pdkit._graph.rewrites.fusion import ELEMENTWISE

_LOWERINGS: dict[str, Callable[..., Any]] = {
    "conv": convolution.conv,
    "conv_transpose": convolution.conv_transpose,
    "integer_conv": convolution.integer_conv,
    "matmul": matmul.matmul,
    "integer_matmul": matmul.integer_matmul,
    "dynamic_quantize": dynamic.dynamic_quantize,
    "layer_norm": along_axes.layer_norm,
    "group_norm": along_axes.group_norm,
    "softmax": along_axes.softmax,
    "reduce": along_axes.reduce,
    "pool": windows.pool,
    "resize": windows.resize,
    "lstm": recurrent.lstm,
    "gru": recurrent.gru,
    "reshape": movement.reshape,
    "concat": movement.concat,
    "pad": movement.pad,
}
_FREE = frozenset(("identity", "squeeze", "unsqueeze", "transpose", "slice", "split", "expand"))


def record(recorder: Recorder, inputs: list[Any], attributes: dict[str, Any]) -> Sequence[Any]:
    """Run the recorder's task on data, and give its results."""
    node = recorder.task.node
    kind = node.kind
    if kind in _FREE:
        return as_results(MEANINGS[kind](*inputs, **attributes))
    if kind in ELEMENTWISE:
        first = Link(kind, attributes, node.inputs[1:], inputs[1:])
        return (elementwise.apply(recorder, inputs[0], [first, *elementwise.links(recorder, node.after)]),)
    if kind in _LOWERINGS and (results := _LOWERINGS[kind](recorder, *inputs, **attributes)) is not None:
        return as_results(results)

    if node.before:
        inputs[0] = elementwise.apply(recorder, inputs[0], elementwise.links(recorder, node.before), is_final=False)
    if node.input(1) in recorder.schedule.weights:
        inputs[1] = recorder.schedule.weights.read(node.inputs[1])
    plain = functools.partial(MEANINGS[kind], **attributes)
    if not node.after:
        return recorder.compute(plain, inputs, node.outputs)
    (result,) = recorder.compute(plain, inputs, ("",))
    return (elementwise.apply(recorder, result, elementwise.links(recorder, node.after)),)


def evaluate(node: Node, inputs: list[Any], attributes: dict[str, Any], values: Mapping[Hashable, Any]) -> Any:
    """A node's results, by the plain functions alone."""
    if node.before:
        inputs[0] = _through(node.before, inputs[0], values)
    results = as_results(MEANINGS[node.kind](*inputs, **attributes))
    return (_through(node.after, results[0], values),) if node.after else results


def _through(links: Sequence[Node], x: Any, values: Mapping[Hashable, Any]) -> Any:
    for link in links:
        x = MEANINGS[link.kind](x, *[values[name] for name in link.inputs[1:]], **link.attributes)
    return x
