"""From a recurrent layer's arrays to its descriptor."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from pdkit._arguments import as_flag
from pdkit._arrays.dtypes import BYTES, FLOAT32, FLOAT64, INT32, STORED, is_integer, name_of, promote, real_for
from pdkit._arrays.intake import Array, as_array
from pdkit._arrays.parameters import checked_scales, checked_zero_points
from pdkit._framework.axes import axes_for
from pdkit._framework.operation import Arrays, Operation, Route
from pdkit._framework.options import describe_quantization
from pdkit._framework.plan import Port
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import dense_desc
from pdkit.primitives.recurrent.descriptor import GATES, Recurrent, check_types, result_type

UINT8 = np.dtype(np.uint8)


def joined_parameters(cell: str, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> tuple[Array, Any]:
    """PyTorch's four parameters as the descriptor's two. The bias is None if there is neither half."""
    w_ih, w_hh, gates = as_array(w_ih, "w_ih"), as_array(w_hh, "w_hh"), GATES[cell]
    if not (w_ih.ndim == w_hh.ndim == 2 and len(w_ih) == len(w_hh) == gates * w_hh.shape[1] and w_ih.size):
        raise InvalidArgument(
            f"w_ih {w_ih.shape} and w_hh {w_hh.shape} must be ({gates} * units, features) and "
            f"({gates} * units, units), and not empty"
        )
    weights = np.concatenate([w_ih, w_hh], 1, dtype=np.result_type(*promote(w_ih.dtype, w_hh.dtype)), casting="unsafe")
    halves = {name: as_array(half, name) for name, half in (("b_ih", b_ih), ("b_hh", b_hh)) if half is not None}
    bias = np.zeros((2, len(weights)), FLOAT64 if any(half.itemsize > 4 for half in halves.values()) else FLOAT32)
    for name, half in halves.items():
        if half.shape != (len(weights),):
            raise InvalidArgument(f"{name} has shape {half.shape}, and the weights have {len(weights)} rows")
        if is_integer(half.dtype) and name_of(weights.dtype) in BYTES:
            raise InvalidArgument(f"{name} is {half.dtype}; an 8-bit recurrent layer takes a float bias, in real units")
        bias[int(name == "b_hh")] = half
    return weights, bias if halves else None


class RecurrentOperation(Operation):
    """Its setting is ``reverse``, and its parameters come from ``joined_parameters``."""

    cell: ClassVar[str]
    parameter_names: ClassVar = {"weights": "the weights", "bias": "bias"}
    optional_names = ("bias", "hidden", "memory")
    outputs_follow_axes = False

    def checked_settings(self, settings: Any) -> Hashable:
        return as_flag(settings, "reverse")

    def check_parameters(self) -> None:
        """Refuse early what no input could make right."""
        weights, options = self.parameters["weights"], self.options
        if options.dtype is not None and name_of(options.dtype) not in STORED:
            raise InvalidArgument(f"the result cannot be {options.dtype}; choose from {', '.join(STORED)}")
        if not (options.scales or options.zero_points):
            return
        attr = Attributes(**describe_quantization(*options.quantization_keys()))
        if name_of(weights.dtype) != "int8":
            raise InvalidArgument(f"scales and zero points are for int8 weights, and these are {weights.dtype}")
        check_types(dense_desc((), UINT8, "cpu"), dense_desc(weights.shape, weights.dtype, "cpu"), attr)
        counts = {"src": 1, "weights": len(weights), "dst": len(weights) // GATES[self.cell]}
        for key, values in options.scales.items():
            checked_scales(values, f"scales[{key!r}]", counts[key])
        for key, values in options.zero_points.items():
            checked_zero_points(values, f"zero_points[{key!r}]", counts[key], UINT8 if key == "src" else INT32)

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x, *states), (weights, bias), axes = inputs, self.parameters.values(), axes_for(3)
        units = len(weights) // GATES[self.cell]
        if x.ndim != 3 or x.shape[2] != weights.shape[1] - units:
            raise InvalidArgument(f"x has shape {x.shape}, and w_ih needs (steps, samples, {weights.shape[1] - units})")
        has_scales = self.options.scales or self.options.zero_points
        source_type, weights_type = (x.dtype, weights.dtype) if has_scales else promote(x.dtype, weights.dtype)
        src = dense_desc(x.shape, source_type, x.device)
        problem: dict[str, Any] = {"src": src, "weights": dense_desc(weights.shape, weights_type, x.device)}
        if bias is not None:
            problem["bias"] = dense_desc(bias.shape, real_for(src.dtype), x.device)
        for name, state in zip(("hidden", "memory"), states, strict=False):
            if state is not None:
                # Codes are never converted.
                dtype = src.dtype if not is_integer(src.dtype) else state.dtype if name == "hidden" else FLOAT32
                problem[name] = dense_desc(state.shape, dtype, x.device)
        shape = *x.shape[:2], units
        problem["dst"] = self.describe_result(outs[0], src, shape, result_type(src.dtype, self.options.scales), axes)
        problem.update(cell=self.cell, reverse=self.settings, attr=self.attributes(operands, shape, src, axes))
        return Route(Recurrent.create(**problem, implementation=self.options.implementation), axes)

    def _input_ports(self, route: Route, inputs: Arrays) -> list[Port | None]:
        """Unlike the operands, the states keep their two axes."""
        return super()._input_ports(route._replace(axes=axes_for(2)), inputs)


class LstmOperation(RecurrentOperation):
    cell = "lstm"
    input_names: ClassVar = {"src": "x", "hidden": "h", "memory": "c"}
    output_labels = ("out", "the last h", "the last c")


class GruOperation(RecurrentOperation):
    cell = "gru"
    input_names: ClassVar = {"src": "x", "hidden": "h"}
    output_labels = ("out", "the last h")
