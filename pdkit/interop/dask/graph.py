"""The task graph: cut pieces from chunks where they lie, join each block with its halo, and convolve it."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import threadpoolctl  # type: ignore[import-untyped]
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.tokenize import tokenize

from pdkit._arrays.intake import Array, as_array
from pdkit._framework.layer import arguments_of
from pdkit.errors import InvalidArgument
from pdkit.interop.dask.blocks import Blocks, block_layer
from pdkit.interop.dask.halos import Span, pieces
from pdkit.primitives.convolution.layers import Conv, ConvTranspose

Graph = dict[Any, Any]


def apply(layer: Conv | ConvTranspose, x: da.Array, *operands: Any) -> da.Array:
    """``layer(x, *operands)``, block by block. Each task runs on one thread, since Dask has the others.

    Parameters
    ----------
    layer : Conv or ConvTranspose
    x : dask.array.Array
    *operands : Dask or NumPy arrays
        Chunked in any way.

    Returns
    -------
    dask.array.Array
        Lazy. Its chunks follow those of ``x``, with all channels in one.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.arange(6.0, chunks=2).reshape(1, 6)
    >>> pdkit.interop.dask.apply(pdkit.Conv([[[1.0, 1.0]]]), x).compute().tolist()
    [[1.0, 3.0, 5.0, 7.0, 9.0]]
    """
    if not isinstance(layer, Conv | ConvTranspose):
        raise InvalidArgument(f"layer must be a pdkit.Conv or ConvTranspose, not {type(layer).__name__}")
    if type(layer).__call__ is not Conv.__call__:  # blocks run plain layers, which would drop what it adds
        raise InvalidArgument(f"{type(layer).__name__} overrides __call__, so what a block needs is unknown")
    if hasattr(da.Array, "expr"):  # such arrays have no public way to take a graph of tasks
        raise InvalidArgument(
            "apply cannot work with Dask's experimental setting array.query-planning; "
            "switch it off before dask.array is imported"
        )
    if not isinstance(x, da.Array):
        raise InvalidArgument(f"x must be a Dask array, not {type(x).__name__}; see da.from_array and da.from_zarr")
    passed = [_lazy(operand, f"operand {index}") for index, operand in enumerate(operands)]
    blocks = Blocks(layer, _lazy(x, "x").shape, passed)
    # Each input, with the number of its region in Blocks.block.
    inputs = [(x, 0), *((_lazy(operand, "operand"), region) for operand, region in blocks.operands)]
    name = "pdkit-" + tokenize(arguments_of(blocks.layer), type(blocks.layer), inputs)
    sources = [_Source(array, blocks, region, f"piece-{name}", at > 0) for at, (array, region) in enumerate(inputs)]
    dtype = _result_type(blocks, sources)

    batch, _, *spatial = blocks.axes.inward_shape(tuple(range(x.ndim)))
    cuts = [_edges(x.chunks[batch]) if blocks.axes.batched else [0, 1], [0, blocks.stages[-1].shape[1]]]
    cuts += [blocks.boundaries(axis, _edges(x.chunks[position])) for axis, position in enumerate(spatial)]
    spans = [list(itertools.pairwise(edges)) for edges in cuts]

    settings = DataNode(f"settings-{name}", blocks.layer)
    graph: Graph = {settings.key: settings}
    layers: dict[Any, TaskRef] = {}
    for index in itertools.product(*(range(len(axis)) for axis in spans)):
        samples, _, *block = (axis[at] for axis, at in zip(spans, index, strict=True))
        regions, paddings = blocks.block(samples, block)
        if paddings not in layers:  # inner blocks share one layer, and so one packing of the weights in each worker
            key = f"layer-{name}", len(layers)
            graph[key], layers[paddings] = Task(key, block_layer, TaskRef(settings.key), paddings), TaskRef(key)
        result = (name, *blocks.axes.outward_shape(index))
        graph[result] = Task(result, _convolve, layers[paddings], *(each.gather(regions, graph) for each in sources))

    order = blocks.axes.outward_shape(tuple(range(len(spans))))
    chunks = tuple(tuple(stop - start for start, stop in spans[axis]) for axis in order)
    dependencies: list[Any] = [array for array, _ in inputs]
    whole = HighLevelGraph.from_collections(name, graph, dependencies)
    return da.Array(whole, name, chunks, meta=np.empty((0,) * x.ndim, dtype))  # type: ignore[no-untyped-call]


def _lazy(value: Any, name: str) -> da.Array:
    if not isinstance(value, da.Array):
        value = da.from_array(as_array(value, name))  # type: ignore[no-untyped-call]
    array: da.Array = value
    if any(map(math.isnan, array.shape)):
        raise InvalidArgument(f"{name} has chunks of unknown size; call its compute_chunk_sizes() first")
    return array


def _edges(chunks: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(chunks)]


class _Source:
    """The input or an operand, which may broadcast."""

    def __init__(self, array: da.Array, blocks: Blocks, region: int, prefix: str, is_operand: bool) -> None:
        self._is_operand, mode = is_operand, blocks.layer.padding_mode
        self.dtype, self._name, self._region, self._prefix = array.dtype, array.name, region, prefix
        self._edges = [_edges(chunks) for chunks in array.chunks]
        order = blocks.axes.outward_shape(tuple(range(len(blocks.source))))
        self._order = order[len(order) - array.ndim :]
        self._pieces = functools.cache(lambda axis, span: pieces(self._edges[axis], span, mode))

    def spans(self, regions: Sequence[Sequence[Span]]) -> list[Span]:
        return [
            (0, 1) if self._is_operand and edges[-1] == 1 else regions[self._region][axis]
            for axis, edges in zip(self._order, self._edges, strict=True)
        ]

    def gather(self, regions: Sequence[Sequence[Span]], graph: Graph) -> Any:
        """Nested lists of the pieces of a block, for ``np.block``. The tasks that cut them go into ``graph``."""
        axes = list(itertools.starmap(self._pieces, enumerate(self.spans(regions))))

        def nested(chunk: tuple[int, ...], positions: tuple[Any, ...]) -> Any:
            if len(chunk) < len(axes):
                return List(*(nested((*chunk, at), (*positions, part)) for at, part in axes[len(chunk)]))
            key = self._prefix, len(graph)
            graph[key] = Task(key, _cut, TaskRef((self._name, *chunk)), positions)
            return TaskRef(key)

        return nested((), ())


def _cut(chunk: Any, positions: tuple[range | tuple[int, ...], ...]) -> Array:
    """Part of a chunk. A small part is a copy, so that a waiting halo does not keep its whole chunk in memory."""
    whole = as_array(chunk, "a chunk")
    part = whole[(*(slice(at.start, at.stop) if isinstance(at, range) else slice(None) for at in positions), ...)]
    for axis, at in enumerate(positions):
        if not isinstance(at, range):
            part = part.take(at, axis)
    return part.copy() if 2 * part.size < whole.size else part


def _result_type(blocks: Blocks, sources: Sequence[_Source]) -> Any:
    """Convolve one output's worth of ones, which also raises now what every task would raise later."""
    regions, paddings = blocks.block((0, 1), [(0, 1)] * (len(blocks.source) - 2))
    arrays = [np.ones([stop - start for start, stop in each.spans(regions)], each.dtype) for each in sources]
    return block_layer(blocks.layer, paddings)(*arrays).dtype


@functools.cache
def _openmp() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="openmp")


def _convolve(layer: Conv | ConvTranspose, *nested: Any) -> Array:
    with _openmp().limit(limits=1):  # OpenMP keeps this limit for the calling thread alone
        result: Array = layer(*map(np.block, nested))
    return result
