"""Operators that read a shape, or move values without changing them."""

import math
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.builder import Builder, Ints, Value
from pdkit.interop.onnx.operators.table import chosen, numpy_operator, operator

_PAD_MODES = {mode: mode for mode in ("constant", "reflect", "edge", "wrap")}


def as_ints(values: Array | None) -> Ints | None:
    return None if values is None else tuple(values.reshape(-1).tolist())


def from_front(axis: int, rank: int) -> int:
    """An axis that may count from the back."""
    if not -rank <= axis < rank:
        raise InvalidArgument(f"there is no axis {axis} among {rank}")
    return axis % rank


@operator
def Shape(g: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return g.add("shape", x, start=start, stop=end)


@operator
def Size(g: Builder, x: Value) -> Value:
    return g.numpy(np.prod, g.add("shape", x))


@operator
def Reshape(g: Builder, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    return g.add("reshape", x, shape=g.late(as_ints if allowzero else _zeros_as_kept, values=[shape]))


def _zeros_as_kept(shape: Array) -> tuple[int | None, ...]:
    return tuple([size or None for size in shape.tolist()])


@operator
def Flatten(g: Builder, x: Value, *, axis: int = 1) -> Value:
    return g.add("reshape", x, shape=g.late(_flattened, shapes=[x], axis=axis))


def _flattened(shape: Ints, *, axis: int) -> Ints:
    axis = axis if axis == len(shape) else from_front(axis, len(shape))
    return math.prod(shape[:axis]), math.prod(shape[axis:])


@operator
def Squeeze(g: Builder, x: Value, axes: Value | Ints = "") -> Value:
    return g.add("squeeze", x, axes=g.late(as_ints, values=[axes]) if axes else None)


@operator
def Unsqueeze(g: Builder, x: Value, axes: Value | Ints) -> Value:
    return g.add("unsqueeze", x, axes=g.late(as_ints, values=[axes]) if isinstance(axes, str) else axes)


@operator
def Transpose(g: Builder, x: Value, *, perm: Ints | None = None) -> Value:
    return g.add("transpose", x, axes=perm)


@operator
def Concat(g: Builder, *inputs: Value, axis: int) -> Value:
    return g.add("concat", *inputs, axis=axis)


@operator
def Split(g: Builder, x: Value, split: Value | Ints = "", *, axis: int = 0, num_outputs: int = 0) -> tuple[Value, ...]:
    count = len(g.wanted)
    if num_outputs not in (0, count):
        raise InvalidArgument(f"num_outputs is {num_outputs}, and it has {count} outputs")
    if split:
        sizes = g.late(_given_parts, values=[split], count=count)
    else:
        sizes = g.late(_equal_parts, shapes=[x], axis=axis, count=count)
    return g.add_many(count, "split", x, axis=axis, sizes=sizes)


def _given_parts(split: Array, *, count: int) -> Ints:
    if split.shape != (count,):
        raise InvalidArgument(f"it has {count} outputs, and the sizes {split.tolist()}")
    return tuple(split.tolist())


def _equal_parts(shape: Ints, *, axis: int, count: int) -> Ints:
    """The last one is smaller if they cannot be equal."""
    size = shape[from_front(axis, len(shape))]
    part = -(-size // count)
    return tuple(min(part, max(size - index * part, 0)) for index in range(count))


@operator
def Slice(
    g: Builder, x: Value, starts: Value | Ints, ends: Value | Ints, axes: Value | Ints = "", steps: Value = ""
) -> Value:
    known_steps, known_starts = g.constants.get(steps), g.constants.get(str(starts))
    forward = not steps or (known_steps is not None and (known_steps > 0).all())
    if forward or (known_starts is not None and (known_starts >= -1).all()):
        return g.add("slice", x, slices=g.late(_slices, values=[starts, ends, axes, steps]))
    return g.add("slice", x, slices=g.late(_slices_within, shapes=[x], values=[starts, ends, axes, steps]))


def _slices(starts: Array, ends: Array, axes: Array | None, steps: Array | None) -> tuple[tuple[int, slice], ...]:
    every_step = [1] * len(starts) if steps is None else steps.tolist()
    parts = [slice(*bounds) for bounds in zip(starts.tolist(), ends.tolist(), every_step, strict=True)]
    return tuple(zip(range(len(parts)) if axes is None else axes.tolist(), parts, strict=True))


def _slices_within(shape: Ints, *bounds: Any) -> tuple[tuple[int, slice], ...]:
    """Going backward from before the first element, Python takes nothing and ONNX takes that element."""
    return tuple((axis, slice(max(part.start, -shape[axis]), part.stop, part.step)) for axis, part in _slices(*bounds))


@operator
def Expand(g: Builder, x: Value, shape: Value) -> Value:
    return g.add("expand", x, shape=g.late(_holdable_shape, values=[shape]))


def _holdable_shape(shape: Array) -> Ints:
    sizes = tuple(shape.reshape(-1).tolist())
    check_room(sizes, 1)
    return sizes


@numpy_operator(sized_by=(1,))
def Tile(x: Array, repeats: Array) -> Array:
    counts = repeats.tolist()
    if len(counts) != x.ndim:
        raise InvalidArgument(f"repeats is {counts}, and the input has {x.ndim} axes")
    check_room([size * count for size, count in zip(x.shape, counts, strict=True)], x.itemsize)
    return np.tile(x, counts)


@operator
def Pad(g: Builder, x: Value, *, pads: Ints, mode: str = "constant", value: float = 0) -> Value:
    return g.add("pad", x, widths=_widths(np.array(pads)), mode=chosen("mode", mode, _PAD_MODES), value=value)


@operator
def Pad_11(g: Builder, x: Value, pads: Value, value: Value = "", axes: Value = "", *, mode: str = "constant") -> Value:
    widths = g.late(_widths_of_axes, shapes=[x], values=[pads, axes]) if axes else g.late(_widths, values=[pads])
    filler = g.late(_filler, values=[value]) if value else 0
    return g.add("pad", x, widths=widths, mode=chosen("mode", mode, _PAD_MODES), value=filler)


def _widths(pads: Array) -> tuple[Ints, ...]:
    """ONNX lists all the beginnings, and then all the ends."""
    sizes = pads.tolist()
    if max(sizes, default=0) > 1 << 10:
        check_room([max(before + after, 0) + 1 for before, after in pads.reshape(2, -1).T.tolist()], 1)
    return tuple(zip(sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :], strict=True))


def _widths_of_axes(shape: Ints, pads: Array, axes: Array) -> tuple[Ints, ...]:
    given = {from_front(axis, len(shape)): pair for axis, pair in zip(axes.tolist(), _widths(pads), strict=True)}
    return tuple(given.get(axis, (0, 0)) for axis in range(len(shape)))


def _filler(value: Array) -> Any:
    return value.item() if value.size else 0


@operator
def DepthToSpace(g: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    order = chosen("mode", mode, {"DCR": (0, 3, 4, 1, 5, 2), "CRD": (0, 1, 4, 2, 5, 3)})
    blocks = g.add("reshape", x, shape=g.late(_blocks_in_depth, shapes=[x], block=blocksize, mode=mode))
    moved = g.add("transpose", blocks, axes=order)
    return g.add("reshape", moved, shape=g.late(_merged, shapes=[moved], counts=(1, 1, 2, 2)))


@operator
def SpaceToDepth(g: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    order = chosen("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    blocks = g.add("reshape", x, shape=g.late(_blocks_in_space, shapes=[x], block=blocksize))
    moved = g.add("transpose", blocks, axes=order)
    return g.add("reshape", moved, shape=g.late(_merged, shapes=[moved], counts=(1, 3, 1, 1)))


def _blocks_in_depth(shape: Ints, *, block: int, mode: str) -> Ints:
    batch, channels, height, width = shape
    depth = (block, block, channels // block**2) if mode == "DCR" else (channels // block**2, block, block)
    return batch, *depth, height, width


def _blocks_in_space(shape: Ints, *, block: int) -> Ints:
    batch, channels, height, width = shape
    return batch, channels, height // block, block, width // block, block


def _merged(shape: Ints, *, counts: Ints) -> Ints:
    """Each run of ``counts`` axes becomes one."""
    sizes = iter(shape)
    return tuple(math.prod(next(sizes) for _ in range(count)) for count in counts)
