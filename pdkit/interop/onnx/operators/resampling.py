"""Resize and Upsample. Every coordinate mode is only a table of where each result lies in the source."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdkit._arrays.dtypes import is_integer
from pdkit._arrays.intake import Array
from pdkit._graph.room import check_room
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.builder import Builder, Ints, Value
from pdkit.interop.onnx.operators.shapes import from_front
from pdkit.interop.onnx.operators.table import chosen, operator

# float32 holds every half up to here.
_EXACT_IN_FLOAT32 = 1 << 22


@dataclass(frozen=True)
class _Axis:
    """``size`` becomes ``count``, at a scale of ``over / under``. ``start`` and ``end`` bound the region to crop."""

    size: int
    count: int
    over: float
    under: float = 1
    start: float = 0
    end: float = 1

    def shrunk(self, places: Array) -> Any:
        """Places in the result, divided by the scale. One division keeps exact ties exact."""
        exact = places * self.under / self.over
        # A scale such as 1/3 was rounded to float32, and rounding the quotient likewise brings its ties back.
        rounded = exact.astype(np.float32)
        is_tie = (rounded * 2 % 1 == 0) & (exact < _EXACT_IN_FLOAT32)
        return np.where(is_tie, rounded, exact) if self.under == 1 else exact


def _half_pixel(at: Array, axis: _Axis) -> Any:
    return axis.shrunk(at + 0.5) - 0.5


def _half_pixel_symmetric(at: Array, axis: _Axis) -> Any:
    adjustment = axis.count * axis.under / (axis.size * axis.over)
    return axis.size / 2 * (1 - adjustment) + _half_pixel(at, axis)


def _cropped(at: Array, axis: _Axis) -> Any:
    if axis.count == 1:
        return at + (axis.start + axis.end) / 2 * (axis.size - 1)
    return axis.start * (axis.size - 1) + at * (axis.end - axis.start) * (axis.size - 1) / (axis.count - 1)


_COORDINATES: dict[str, Callable[[Array, _Axis], Any]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _half_pixel_symmetric,
    "pytorch_half_pixel": lambda at, axis: _half_pixel(at, axis) if axis.count > 1 else at,
    "align_corners": lambda at, axis: at * (axis.size - 1) / max(axis.count - 1, 1),
    "asymmetric": lambda at, axis: axis.shrunk(at),
    "tf_half_pixel_for_nn": lambda at, axis: axis.shrunk(at + 0.5),
    "tf_crop_and_resize": _cropped,
}
_ROUNDINGS: dict[str, Callable[[Array, _Axis], Any]] = {
    "round_prefer_floor": lambda places, axis: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places, axis: np.floor(places + 0.5),
    "floor": lambda places, axis: np.floor(places),
    "ceil": lambda places, axis: np.ceil(places),
    # Before opset 11 the specification does not say, and this is what its examples and ONNX Runtime do.
    "opset 10": lambda places, axis: np.ceil(places) if axis.over < axis.under else np.floor(places),
}


def _triangle(distances: Array) -> Any:
    return np.maximum(1 - distances, 0)


def cubic(distances: Array, a: float) -> Any:
    """Keys' kernel."""
    near = ((a + 2) * distances - (a + 3)) * distances**2 + 1
    far = a * (((distances - 5) * distances + 8) * distances - 4)
    return np.where(distances <= 1, near, np.where(distances < 2, far, 0))


@dataclass(frozen=True)
class _Resize:
    """The operator's attributes."""

    antialias: int = 0
    axes: Ints = ()
    coordinate_transformation_mode: str = "half_pixel"
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    extrapolation_value: float = 0
    keep_aspect_ratio_policy: str = "stretch"
    mode: str = "nearest"
    nearest_mode: str = "round_prefer_floor"

    def __post_init__(self) -> None:
        chosen("mode", self.mode, dict.fromkeys(["nearest", "linear", "cubic"]))
        chosen("coordinate_transformation_mode", self.coordinate_transformation_mode, _COORDINATES)
        chosen("nearest_mode", self.nearest_mode, _ROUNDINGS)

    @property
    def crops(self) -> bool:
        return self.coordinate_transformation_mode == "tf_crop_and_resize"

    def positions(self, shape: Ints, scales: Array | None, sizes: Array | None) -> tuple[Array | None, ...]:
        """The tables of the graph's ``resize``."""
        tables: list[Array | None] = [None] * len(shape)
        for index, axis in self._changed_axes(shape, None, scales, sizes).items():
            tables[index] = self._inside(self._places(axis), axis)
        return tuple(tables)

    def filtered(self, x: Array, roi: Array | None, scales: Array | None, sizes: Array | None) -> Array:
        """The forms that the graph lacks: cubic, antialiased and cropped. One axis is done at a time."""
        y = x if self.mode == "nearest" else x.astype(np.float64 if x.itemsize > 4 else np.float32)
        outside = np.False_
        for index, axis in self._changed_axes(x.shape, roi, scales, sizes).items():
            places, trailing = self._places(axis), (1,) * (x.ndim - index - 1)
            if self.mode == "nearest":
                y = y.take(self._inside(places, axis), index)
            else:
                taps, weights = self._filter(places, axis)
                terms = zip(taps, weights.astype(y.dtype).reshape(*weights.shape, *trailing), strict=True)
                y = functools.reduce(np.add, (y.take(tap, index) * weight for tap, weight in terms))
            if self.crops:
                outside = outside | ((places < 0) | (places > axis.size - 1)).reshape(-1, *trailing)
        y = np.where(outside, self.extrapolation_value, y) if self.crops else y
        if is_integer(x.dtype) and self.mode != "nearest":
            y = np.clip(np.rint(y), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return y.astype(x.dtype, copy=False)

    def _places(self, axis: _Axis) -> Any:
        return _COORDINATES[self.coordinate_transformation_mode](np.arange(axis.count, dtype=np.float64), axis)

    def _inside(self, places: Array, axis: _Axis) -> Any:
        if self.mode == "nearest":
            places = _ROUNDINGS[self.nearest_mode](places, axis).astype(np.int64)
        return places.clip(0, axis.size - 1)

    def _filter(self, places: Array, axis: _Axis) -> tuple[Array, Array]:
        """The source's indices and their weights, both (taps, count)."""
        stretch = max(axis.under / axis.over, 1) if self.antialias and axis.count else 1
        reach = math.ceil((2 if self.mode == "cubic" else 1) * stretch)
        taps = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
        distances = np.abs(taps - places) / stretch
        weights = cubic(distances, self.cubic_coeff_a) if self.mode == "cubic" else _triangle(distances)
        if self.exclude_outside:
            weights = weights * ((taps >= 0) & (taps < axis.size))
        return taps.clip(0, axis.size - 1), weights / weights.sum(0)

    def _changed_axes(
        self, shape: Ints, roi: Array | None, scales: Array | None, sizes: Array | None
    ) -> dict[int, _Axis]:
        indices = [from_front(axis, len(shape)) for axis in self.axes or range(len(shape))]
        given = [values for values in (scales, sizes) if values is not None and values.size]
        if len(given) != 1 or given[0].shape != (len(indices),):
            raise InvalidArgument(f"it needs either scales or sizes, with {len(indices)} entries")
        lengths = [shape[index] for index in indices]
        regions = roi.reshape(2, -1).T.tolist() if self.crops and roi is not None else [(0, 1)] * len(indices)
        axes = (
            self._scaled(lengths, given[0], regions) if given[0] is scales else self._sized(lengths, given[0], regions)
        )
        counts = {index: axis.count for index, axis in zip(indices, axes, strict=True)}
        check_room([counts.get(index, size) for index, size in enumerate(shape)], 1)
        check_room([max(counts.values())], 64)  # for the tables
        unchanged = [axis.over == axis.under and (axis.start, axis.end) == (0, 1) for axis in axes]
        return {index: axis for index, axis, skip in zip(indices, axes, unchanged, strict=True) if not skip}

    def _scaled(self, lengths: list[int], scales: Array, regions: Any) -> list[_Axis]:
        if not (np.isfinite(scales) & (scales > 0)).all():
            raise InvalidArgument(f"scales must be positive, not {scales.tolist()}")
        axes = []
        for size, scale, (start, end) in zip(lengths, scales.tolist(), regions, strict=True):
            # 10 × 0.7 is 7 in the scale's own type, and just under it in float64.
            length = size * (end - start) * scale
            count = math.floor(np.float32(length) if length < _EXACT_IN_FLOAT32 else length)
            axes.append(_Axis(size, count, scale, 1, start, end))
        return axes

    def _sized(self, lengths: list[int], sizes: Array, regions: Any) -> list[_Axis]:
        ratios = list(zip(sizes.tolist(), lengths, strict=True))
        policies = {"stretch": None, "not_larger": min, "not_smaller": max}
        if pick := chosen("keep_aspect_ratio_policy", self.keep_aspect_ratio_policy, policies):
            ratios = [pick(ratios, key=lambda ratio: ratio[0] / ratio[1])] * len(ratios)
        axes = []
        for size, (over, under), (start, end) in zip(lengths, ratios, regions, strict=True):
            count = over if size == under else (2 * size * over + under) // (2 * under)  # halves round up
            axes.append(_Axis(size, count, over, under, start, end))
        return axes


@operator
def Resize_11(g: Builder, x: Value, roi: Value = "", scales: Value = "", sizes: Value = "", **attributes: Any) -> Value:
    resize = _Resize(**attributes)
    if resize.mode == "cubic" or resize.crops or (resize.antialias and resize.mode != "nearest"):
        sized_by = tuple(index for index, value in enumerate((roi, scales, sizes), 1) if value)
        return g.add("numpy", x, roi, scales, sizes, function=resize.filtered, sized_by=sized_by)
    return g.add("resize", x, mode=resize.mode, positions=g.late(resize.positions, shapes=[x], values=[scales, sizes]))


@operator
def Resize(g: Builder, x: Value, scales: Value, *, mode: str = "nearest") -> Value:
    mode = "linear" if mode in ("bilinear", "trilinear") else mode  # as early exporters wrote it
    return Resize_11(g, x, "", scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="opset 10")


@operator
def Upsample(g: Builder, x: Value, scales: Value | tuple[float, ...], *, mode: str = "nearest") -> Value:
    return Resize(g, x, scales if isinstance(scales, str) else g.constant(np.array(scales, np.float32)), mode=mode)
