"""From the arguments of ``matmul`` and ``Linear`` to the descriptor."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

from pdkit._arrays.dtypes import BYTES, INT32, STORED, DType, is_integer, name_of, promote
from pdkit._arrays.intake import Array
from pdkit._arrays.parameters import checked_scales, checked_zero_points
from pdkit._framework.axes import Axes
from pdkit._framework.operation import Arrays, Operation, Route
from pdkit._framework.options import Options
from pdkit._framework.plan import Port
from pdkit.attributes import Scale, changed_attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, dense_desc
from pdkit.primitives import wide_integers
from pdkit.primitives.convolution.data_directions import default_result_type
from pdkit.primitives.matmul.descriptor import MatMul, product_shape


class MatrixAxes(Axes):
    """A descriptor's (..., rows, columns), for a caller that has no rows or no columns where it multiplies a vector."""

    def __init__(self, rank: int, has_rows: bool = True, has_columns: bool = True) -> None:
        super().__init__(rank, batched=True, channels_last=False)
        self._has_axis = (True,) * (rank - 2) + (has_rows, has_columns)

    def inward(self, array: Array) -> Array:
        missing = (None,) * (sum(self._has_axis) - array.ndim)
        return array[(*missing, ...)][tuple([slice(None) if has else None for has in self._has_axis])]

    def outward(self, array: Array) -> Array:
        return array[(*[slice(None) if has else 0 for has in self._has_axis], ...)]

    def outward_shape(self, shape: Dims) -> Dims:
        return tuple([size for size, has in zip(shape, self._has_axis, strict=True) if has])

    def describe(self, array: Array, dtype: DType, device: str) -> MemoryDesc:
        return dense_desc(self.inward(array).shape, dtype, device)


class _Product(Operation):
    """There are no settings to pass. ``settings`` becomes the number of groups that the weights' scales have."""

    settings: int

    def __init__(self, settings: Any, options: Options, parameters: Arrays = ()) -> None:
        super().__init__(settings, options, parameters)
        scales = self.options.scales.get("weights")
        self.settings = scales.shape[1] if scales is not None and scales.ndim == 2 else 1

    def checked_settings(self, settings: Any) -> Hashable:
        return None

    def product_route(
        self, a: Array, b: Array, bias: Array | None, operands: Sequence[Array], out: Array | None, reuses: bool
    ) -> Route:
        shape = _stack_shape(a.shape, b.shape)
        src_type, weights_type = promote(a.dtype, b.dtype)
        src = _left_axes(a).describe(a, src_type, a.device)
        weights = _right_axes(b).describe(b, b.dtype if name_of(b.dtype) in BYTES else weights_type, a.device)
        axes = MatrixAxes(len(shape), a.ndim > 1, b.ndim > 1)
        attr = self.attributes(operands, shape, src, axes)
        if group := self.group_size(weights.shape):
            attr = changed_attributes(attr, scales={**attr.scales, "weights": Scale(True, groups=(group,))})
        result_type = default_result_type(src_type, self.options.scales)
        descriptor = MatMul.create(
            src=src,
            weights=weights,
            bias=None if bias is None else dense_desc(bias.shape, bias.dtype, a.device),
            dst=self.describe_result(out, src, shape, result_type, axes),
            reuses_weights=reuses,
            attr=attr,
            implementation=self.options.implementation,
        )
        route, has_integer_bias = Route(descriptor, axes), bias is not None and is_integer(bias.dtype)
        if not wide_integers.could_round(a.dtype, b.dtype, a.shape[-1], has_integer_bias):
            return route
        return wide_integers.with_check(route, "src", functools.partial(_check_sums, has_integer_bias))

    def group_size(self, weights_shape: Dims) -> int | None:
        """How much of the depth shares a scale, unless all of it does."""
        if self.settings == 1:
            return None
        (depth, columns), shape = weights_shape[-2:], self.options.scales["weights"].shape
        if shape[0] != columns or not 0 < shape[1] <= depth or depth % shape[1]:
            raise InvalidArgument(
                f"scales['weights'] has shape {shape}; for {columns} outputs it must be ({columns},), "
                f"or ({columns}, groups) with groups that divide the {depth} inputs evenly"
            )
        return depth // self.settings

    def _input_ports(self, route: Route, inputs: Arrays) -> list[Port | None]:
        ports: list[Port | None] = []
        for (name, label), array in zip(self.input_names.items(), inputs, strict=True):
            if array is None:
                ports.append(None)
                continue
            axes = None if name == "bias" else _left_axes(array) if name == "src" else _right_axes(array)
            ports.append(Port(name, label, route.descriptor.inputs[name], axes))
        return ports


def _check_sums(has_integer_bias: bool, arrays: dict[str, Array]) -> None:
    columns = wide_integers.largest_sum(arrays["weights"], (-2,))
    added = wide_integers.largest_sum(arrays["bias"], ()) if has_integer_bias else 0
    wide_integers.warn_if_over(wide_integers.largest_sum(arrays["src"], ()) * columns + added)


def _stack_shape(a: Dims, b: Dims) -> Dims:
    """The shape of ``a @ b``, with a row or a column for each that is a vector."""
    if not (a and b):
        raise InvalidArgument(f"a {a} and b {b} must have at least 1 axis each")
    return product_shape(a if len(a) > 1 else (1, *a), b if len(b) > 1 else (*b, 1), "a", "b")


def result_shape(a: Dims, b: Dims) -> Dims:
    shape = _stack_shape(a, b)
    return MatrixAxes(len(shape), len(a) > 1, len(b) > 1).outward_shape(shape)


def _left_axes(a: Array) -> Axes:
    return MatrixAxes(max(a.ndim, 2), has_rows=a.ndim > 1)


def _right_axes(b: Array) -> Axes:
    return MatrixAxes(max(b.ndim, 2), has_columns=b.ndim > 1)


class MatMulOperation(_Product):
    """Both factors and the bias come with each call."""

    input_names: ClassVar[Mapping[str, str]] = {"src": "a", "weights": "b", "bias": "bias"}

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        a, b, bias = inputs
        return self.product_route(a, b, bias, operands, outs[0], reuses=False)


class LinearOperation(_Product):
    """The weights are a parameter of shape (in, out), with any strides. So ``Linear`` passes ``w.T``."""

    parameter_names: ClassVar[Mapping[str, str]] = {"weights": "w", "bias": "bias"}

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x,), weights = inputs, self.parameters["weights"]
        if x.shape[-1:] != weights.shape[:1]:
            raise InvalidArgument(f"x has shape {x.shape}, and its last axis must be the layer's {len(weights)} inputs")
        return self.product_route(x, weights, self.parameters["bias"], operands, outs[0], reuses_weights)

    def check_parameters(self) -> None:
        """Refuse early what no input could make right."""
        weights, bias, options = self.parameters["weights"], self.parameters["bias"], self.options
        inputs, outputs = weights.shape
        if bias is not None and bias.shape != (outputs,):
            raise InvalidArgument(f"bias has shape {bias.shape}, and w has {outputs} outputs")
        if options.dtype is not None and name_of(options.dtype) not in STORED:
            raise InvalidArgument(f"the result cannot be {options.dtype}; choose from {', '.join(STORED)}")
        if (options.scales or options.zero_points) and name_of(weights.dtype) not in BYTES:
            kind = "zero_points" if options.zero_points else "scales"
            raise InvalidArgument(f"{kind} are for 8-bit weights, and w is {weights.dtype}")
        for key, values in options.scales.items():
            if key == "weights" and self.group_size(weights.shape):
                checked_scales(values.ravel(), "scales['weights']", values.size)
            else:
                checked_scales(values, f"scales[{key!r}]", 1 if key == "src" else outputs)
        for key, values in options.zero_points.items():
            dtype = weights.dtype if key == "weights" else INT32
            checked_zero_points(values, f"zero_points[{key!r}]", inputs if key == "src" else outputs, dtype)


class CallerBiasOperation(_Product):
    """As ``LinearOperation``, with a bias that comes with each call. The caller rules out integer overflow."""

    input_names: ClassVar[Mapping[str, str]] = {"src": "x", "bias": "bias"}
    parameter_names: ClassVar[Mapping[str, str]] = {"weights": "w"}

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        x, bias = inputs
        return self.product_route(x, self.parameters["weights"], bias, operands, outs[0], reuses_weights)
