"""A model's convolutions, with the shapes that they meet in a run. The command line lists them as layers."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pdkit._arrays.dtypes import BYTES, DType
from pdkit._graph import Graph, Late, Node, Program
from pdkit.interop.onnx.builder import Ints
from pdkit.interop.onnx.fallback import Stopwatch
from pdkit.interop.onnx.files import ModelFiles
from pdkit.interop.onnx.translate import Translator

_KINDS = ("conv", "conv_transpose", "integer_conv")


@dataclass(frozen=True)
class Found:
    """``geometry`` has the keywords of ``pdkit.conv`` or ``conv_transpose``, and ``dtypes`` the operands' types."""

    name: str
    transposed: bool
    x: Ints
    w: Ints
    dtypes: tuple[str, str]
    has_bias: bool
    geometry: dict[str, Any]


def find_convolutions(path: str, inputs: list[Any]) -> list[Found]:
    """Sizes may depend on data and on branches, so this runs the model, and notes each convolution as it is planned."""
    files, found = ModelFiles(path), dict[Node, Found]()
    translator = Translator(files.outline(), files, Stopwatch())
    graph = translator.graph()
    nodes = list(_all_nodes(graph))
    dequantized_from = {node.outputs[0]: node.inputs[0] for node in nodes if node.kind == "dequantize"}
    for node in nodes:
        if node.kind in _KINDS:
            dtypes = _operand_types(node, translator.builder.dtypes, dequantized_from)
            note = functools.partial(_noted_padding, found, node, dict(node.attributes), dtypes)
            node.attributes["padding"] = Late(note, shapes=node.inputs[:2])
    Program(graph, rewrite=False).run(inputs)
    return list(found.values())


def _all_nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        for body in node.attributes.get("bodies", {}).values():
            yield from _all_nodes(body)


def _operand_types(node: Node, dtypes: Mapping[str, DType], dequantized_from: Mapping[str, str]) -> tuple[str, str]:
    x, w = (str(dtypes.get(dequantized_from.get(value, value))) for value in node.inputs[:2])
    if x in BYTES and w in BYTES:
        return x, w
    name = str(dtypes.get(node.inputs[1], "float32"))
    return ("uint8", name) if node.kind == "integer_conv" else (name, name)


def _noted_padding(
    found: dict[Node, Found], node: Node, geometry: dict[str, Any], dtypes: tuple[str, str], x: Ints, w: Ints
) -> Any:
    padding = geometry["padding"]
    if isinstance(padding, Late):  # it reads the shape of x, and perhaps that of w
        padding = padding.function(*(x, w)[: len(padding.shapes)])
    transposed, has_bias = node.kind == "conv_transpose", any(node.inputs[2:3])
    found[node] = Found(node.sources[0].name, transposed, x, w, dtypes, has_bias, {**geometry, "padding": padding})
    return padding
