"""Pooling and resizing. Their results have the memory order of their source."""

from typing import Any

from pdkit._arrays.dtypes import BYTES, FLOATS, is_integer, name_of
from pdkit._arrays.intake import Array
from pdkit._graph.lowering import chains, elementwise
from pdkit._graph.lowering.calls import Primitive
from pdkit._graph.orders import is_in_order
from pdkit._graph.recorder import Recorder
from pdkit.memory import Dims
from pdkit.primitives.pooling.functions import PoolingOperation, Settings
from pdkit.primitives.pooling.geometry import pooled_sizes, pooling_window
from pdkit.primitives.resampling.functions import Tables, TablesOperation
from pdkit.primitives.resampling.tables import Table


def _is_image(x: Array) -> bool:
    return name_of(x.dtype) in (*FLOATS, *BYTES) and 3 <= x.ndim <= 5 and x.size > 0


def _run(recorder: Recorder, primitive: Primitive, x: Array, sizes: Dims, is_rounded: bool) -> Array | None:
    """If the kind's result ``is_rounded`` to integers, its links must see those, and so cannot be post-ops."""
    node = recorder.task.node
    shape, channels_last = (*x.shape[:2], *sizes), not is_in_order(x, False) or is_in_order(x, True)
    if node.before:  # the dequantisation of an average or an interpolation, which may as well follow it
        # The averages are no integers, so the dequantisation must not be paired with what follows it.
        first = chains.fit(recorder, elementwise.links(recorder, node.before), shape, x.dtype)
        if first.rest:
            return None
        chain = chains.fit(recorder, elementwise.links(recorder, node.after), shape, first.dtype, is_estimate=True)
        chain = chain._replace(post_ops=first.post_ops + chain.post_ops, operands=first.operands + chain.operands)
    elif is_rounded:
        chain = chains.Chain((), [], x.dtype, elementwise.links(recorder, node.after))
    else:
        chain = elementwise.fit_after(recorder, shape, x.dtype)
    source = elementwise.in_order(recorder, x, channels_last)
    return elementwise.run(recorder, primitive, (source,), chain, shape, channels_last)


def pool(
    recorder: Recorder,
    x: Array,
    *,
    name: str,
    kernel: Dims,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Any:
    if not _is_image(x):
        return None
    window = pooling_window(x.shape[2:], kernel, stride, padding, dilation)
    geometry = window.kernel, window.stride, window.padding, window.dilation
    primitive = Primitive(PoolingOperation, Settings(name, *geometry, ceil_mode, count_include_pad))
    sizes = pooled_sizes(x.shape[2:], window, ceil_mode)
    return _run(recorder, primitive, x, sizes, name == "avg" and is_integer(x.dtype))


def resize(recorder: Recorder, x: Array, *, mode: str, positions: tuple[Array | None, ...]) -> Any:
    if not _is_image(x) or any(places is not None for places in positions[:2]):
        return None
    tables = tuple([None if places is None else Table(places) for places in positions[2:]])
    sizes = tuple([size if table is None else len(table) for size, table in zip(x.shape[2:], tables, strict=True)])
    primitive = Primitive(TablesOperation, Tables(tables, mode))
    return _run(recorder, primitive, x, sizes, mode == "linear" and is_integer(x.dtype))
