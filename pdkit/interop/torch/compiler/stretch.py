"""Runs some nodes of PyTorch's graph as one program."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from pdkit._arrays.intake import Array
from pdkit._graph import Graph, Node, Program
from pdkit.interop.torch.compiler.builder import Builder
from pdkit.interop.torch.compiler.examples import example_of, is_model_state, is_parameter, name_of
from pdkit.interop.torch.compiler.weights import Programs
from pdkit.interop.torch.tensors import borrowed, layout_for


def is_constant(node: fx.Node) -> bool:
    """Parameters are, and buffers that are vectors or a layer's weights. Others may be state that changes."""
    if is_parameter(node) or not is_model_state(node):
        return is_parameter(node)
    layers = [user for user in node.users if name_of(user).startswith(("conv", "linear"))]
    return example_of(node).dim() == 1 or any(node in layer.args[1:] for layer in layers)


class Stretch:
    """``run`` takes the results of the nodes in ``arguments``, and gives ``results`` with eager mode's strides.

    Dynamo shares a graph between modules of one class, so the weights come with each call too.
    """

    def __init__(self, members: Mapping[fx.Node, Builder], results: Sequence[fx.Node], algorithm: str) -> None:
        self._algorithm = algorithm
        self._nodes = [node for builder in members.values() for node in builder.nodes]
        self._numbers = {name: array for builder in members.values() for name, array in builder.constants.items()}
        inputs = {name: each for builder in members.values() for name, each in builder.inputs.items()}
        read = {name for node in self._nodes for name in node.reads()}
        inputs = {name: each for name, each in inputs.items() if name in read and each.node not in members}
        weights = [each.node for each in inputs.values() if is_constant(each.node)]
        data = {name: each for name, each in inputs.items() if not is_constant(each.node)}

        outside = [each for node in members for each in node.all_input_nodes if each not in members]
        self._results = [_Result(node, members[node]) for node in results]
        symbols = [symbol for result in self._results for symbol in result.symbols]
        self.arguments = list(dict.fromkeys([*weights, *(each.node for each in data.values()), *outside, *symbols]))
        places = {node: place for place, node in enumerate(self.arguments)}
        self._weights, self._inputs = [node.name for node in weights], tuple(data)
        self._readers = [(each.as_array, places[each.node]) for each in data.values()]
        self._symbol_places = [[places[symbol] for symbol in result.symbols] for result in self._results]
        self._original = _copy_of(self.arguments, list(members), results)
        self._programs = Programs()

    def run(self, *arguments: Any) -> Sequence[Tensor]:
        program = self._programs.find(arguments[: len(self._weights)], self._build)
        if program is None:
            return self._in_pytorch(*arguments)  # type: ignore[no-any-return]
        arrays = program.run([as_array(arguments[place]) for as_array, place in self._readers])
        return [
            result.tensor(array, [arguments[place] for place in places])
            for result, array, places in zip(self._results, arrays, self._symbol_places, strict=True)
        ]

    def _build(self, weights: Sequence[Tensor]) -> Program:
        """The program reads the weights where they lie. It runs only while they are there, so it need not hold them."""
        arrays = dict(zip(self._weights, map(borrowed, weights), strict=True))
        rereaders: dict[str, Callable[[], Array]] = {name: array.view for name, array in arrays.items()}
        nodes = [dataclasses.replace(node) for node in (*self._nodes, *(result.node for result in self._results))]
        outputs = tuple(result.node.outputs[0] for result in self._results)
        return Program(
            Graph(self._inputs, outputs, nodes, self._numbers | arrays, rereaders), algorithm=self._algorithm
        )

    @functools.cached_property
    def _in_pytorch(self) -> Callable[..., Any]:
        return fx.GraphModule(nn.Module(), self._original).forward


class _Result:
    """A program's outputs are in C order, so ``node`` first puts the axes in the order that they have in memory."""

    def __init__(self, node: fx.Node, builder: Builder) -> None:
        example = example_of(node)
        steps = [step if isinstance(step, int) else step.node.hint for step in example.stride()]
        axes = tuple(sorted(range(example.dim()), key=lambda axis: -steps[axis]))
        self.node = Node("transpose", (node.name,), (f"{node.name} in order",), {"axes": axes})
        self._layout, self.symbols = builder.symbols.formula((tuple(example.shape), example.stride()))
        self._dtype: torch.dtype = example.dtype

    def tensor(self, array: Array, sizes: Sequence[int]) -> Tensor:
        shape, strides = self._layout(*sizes)
        layout = layout_for(shape, strides, self._dtype)
        return layout.tensor_of(layout.array_over(array))


def _copy_of(arguments: Sequence[fx.Node], members: Sequence[fx.Node], results: Sequence[fx.Node]) -> fx.Graph:
    graph = fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in arguments}
    for node in members:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in results])
    return graph
