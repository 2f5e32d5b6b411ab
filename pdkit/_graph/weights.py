"""Lets go of weights once they are packed, if the front can read them again."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.nodes import Graph, Node

# Smaller weights than this many bytes are not worth a second reading.
WORTH_LETTING_GO = 16 << 10
_PACKING_KINDS = frozenset(("conv", "conv_transpose", "matmul", "integer_conv", "integer_matmul"))


def note_derived(graph: Graph, name: str, function: Callable[..., Any], inputs: Iterable[str]) -> None:
    """A new constant is ``function`` of others, so it can be made again if they can. Small ones are simply kept."""
    readers: list[Callable[[], Any]] = []
    for each in inputs:
        array = graph.constants.get(each)
        if each not in graph.rereaders and array is not None and array.nbytes >= WORTH_LETTING_GO:
            return
        readers.append(graph.rereaders.get(each) or functools.partial(_given, array))
    if graph.constants[name].nbytes >= WORTH_LETTING_GO:
        graph.rereaders[name] = functools.partial(_derived, function, readers)


def _given(array: Array | None) -> Array | None:
    return array


def _derived(function: Callable[..., Any], readers: list[Callable[[], Any]]) -> Any:
    return function(*[read() for read in readers])


class Weights:
    """The constants that are read only to be packed. The graph is left with stand-ins, which take no memory."""

    def __init__(self, graph: Graph, packers: Iterable[Node], reads: Mapping[str, int]) -> None:
        unpacked_reads = dict(reads)
        for node in packers:
            if node.kind in _PACKING_KINDS:
                unpacked_reads[node.inputs[1]] -= 1
        self._unused: dict[str, Array] = {}
        self._rereaders: dict[str, Callable[[], Array]] = {}
        for name, array in graph.constants.items():
            if name in graph.rereaders and not unpacked_reads.get(name) and array.nbytes >= WORTH_LETTING_GO:
                self._unused[name], self._rereaders[name] = array, graph.rereaders[name]
                graph.constants[name] = np.broadcast_to(np.zeros((), array.dtype), array.shape)
        graph.rereaders.clear()

    def __contains__(self, name: str) -> bool:
        return name in self._rereaders

    def read(self, name: str) -> Array:
        """The real array behind a stand-in. Only the first reading is free."""
        array = self._unused.pop(name, None)
        return self._rereaders[name]() if array is None else array
