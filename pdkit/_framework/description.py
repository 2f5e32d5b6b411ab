"""A problem: its arrays, its attributes, and what a call must bring. ``PrimitiveDescriptor`` adds dispatch to it."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from pdkit._arrays.dtypes import FLOAT32, FLOAT64, INT32, DType, is_integer
from pdkit._arrays.intake import Array, as_array
from pdkit._arrays.parameters import checked_scales, checked_zero_points
from pdkit._framework import verbose
from pdkit._framework.constants import CONSTANT_INPUTS, NO_VALUES, Constants, Values
from pdkit._framework.context import Context
from pdkit._framework.epilogue import Epilogue, check_multipliers, converted_bias, described_bias
from pdkit._framework.scratchpad import Scratchpad
from pdkit.attributes import Attributes, checked_attributes, keyed_by_argument
from pdkit.errors import InvalidArgument, Unimplemented
from pdkit.memory import MemoryDesc, checked_desc, dense


class Description:
    """The hooks of an implementation, and below them those of a kind of primitive.

    Users' subclasses may have taken any public name that the manual does not list, so the framework adds none.
    """

    supports: ClassVar[Collection[str]] = frozenset()
    dtypes: ClassVar[Collection[Any]] = ("float32",)
    devices: ClassVar[Collection[str]] = ("cpu",)

    inputs: Mapping[str, MemoryDesc]
    outputs: Mapping[str, MemoryDesc]
    attr: Attributes
    scratchpad: Scratchpad
    # Layers share packed weights among descriptors of one class whose keys are equal.
    pack_key: Hashable = None
    # A built-in kind sets this in ``describe``. A user's kind gets one when it calls ``ctx.finish``.
    _described_epilogue: Epilogue | None = None
    # The positional and keyword arguments, whatever a subclass's __init__ takes, for pickling. They are None in a
    # descriptor that release 0.1.0 pickled.
    _constructor_arguments: Any

    def __new__(cls, *positional: Any, **keywords: Any) -> Self:
        descriptor = object.__new__(cls)
        vars(descriptor)["_constructor_arguments"] = positional, keywords
        return descriptor

    def describe(self, **problem: Any) -> None:
        """Check a problem and record it. A new kind of primitive overrides this, and ends by calling it.

        Parameters
        ----------
        inputs, outputs : dict of MemoryDesc
            The arrays, by the names that a call and ``ctx`` give them.
        attr : Attributes, optional
        """
        if not {"inputs", "outputs"} <= problem.keys() <= {"inputs", "outputs", "attr"}:
            raise InvalidArgument(
                f"{self.name} takes inputs, outputs and attr, not {sorted(problem)}; "
                f"use a kind of primitive that overrides describe(), such as ConvolutionForward"
            )
        for name in problem["inputs"].keys() & problem["outputs"].keys():
            raise InvalidArgument(f"{name!r} names both an input and an output")
        # Implementations see two layouts only. Plans copy any other view.
        for side in ("inputs", "outputs"):
            vars(self)[side] = {name: dense(checked_desc(desc, name)) for name, desc in problem[side].items()}
        vars(self)["attr"] = checked_attributes(problem.get("attr"))

    def configure(self) -> None:
        """Accept or decline (with ``require``), make choices and book scratch memory. Runs once."""

    def pack(self, weights: Array, zero_points: Array | None) -> Any:
        """The weights in the form that ``execute`` wants, which finds it as ``ctx.packed``.

        Parameters
        ----------
        weights : ndarray
            As they were described.
        zero_points : ndarray or None
            The weights' own.
        """
        return weights

    def execute(self, ctx: Context) -> None:
        """Write the outputs. Many threads may call this at once.

        Parameters
        ----------
        ctx : Context
            The call's arrays and scratch memory.
        """
        raise NotImplementedError(f"{self.name} does not define execute()")

    def require(self, condition: object, reason: str) -> None:
        """Decline the problem unless a condition holds.

        Parameters
        ----------
        condition : bool
        reason : str
            What ``explain`` and errors then show.
        """
        if not condition:
            raise Unimplemented(reason)

    @property
    def name(self) -> str:
        """The name of the implementation's class."""
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<{self.name} {' '.join(filter(None, self._summary()))}>"

    # The hooks of a kind of primitive

    def _features(self) -> frozenset[str]:
        """What ``supports`` must name."""
        return self.attr.features

    def _typed_inputs(self) -> Mapping[str, MemoryDesc]:
        """The inputs whose types ``dtypes`` must list."""
        return self.inputs

    def _summary(self) -> list[str]:
        """The problem, as fields of a log line."""
        return [f"{name}:{desc.dtype}:{'x'.join(map(str, desc.shape))}" for name, desc in self.inputs.items()]

    def _converted_input(self, name: str | int, array: Array) -> Array:
        """An input in its described type, if it may come in another."""
        epilogue = self._described_epilogue
        if name == "bias" and epilogue is not None and epilogue.bias is not None:
            return converted_bias(array, epilogue.bias.dtype, epilogue.sums.dtype)
        return array

    def _quantized(self, argument: str) -> tuple[int | None, DType]:
        """How many per-channel values an argument takes, if that is known, and the range of its zero points."""
        return (None, INT32) if self._described_epilogue is None else self._described_epilogue.quantized(argument)

    def _bind(self, arrays: Mapping[str, Array], values: Values, packed: Any) -> Constants:
        """Check a call's values against the attributes. ``packed`` is None if the weights are still to be packed."""
        constants = {name: arrays[name] for name in CONSTANT_INPUTS if name in arrays}
        attr = self.attr
        if not (attr.scales or attr.zero_points) and values.scales is None and values.zero_points is None:
            return Constants(constants, {}, {}, packed)
        scales = _with_described_keys(values.scales, attr.scales, "scales")
        zero_points = _with_described_keys(values.zero_points, attr.zero_points, "zero_points")
        for key, scale in attr.scales.items():
            name = f"scales[{key!r}]"
            value = scales[key] if scale.dtype == FLOAT32 else as_array(scales[key], name).astype(scale.dtype)
            scales[key] = self._checked_scales(key, value, name)
        for key, zero_point in attr.zero_points.items():
            name, (channels, dtype) = f"zero_points[{key!r}]", self._quantized(key)
            count = channels if zero_point.per_channel else 1
            zero_points[key] = _filled(checked_zero_points(zero_points[key], name, count, dtype), count)
        if self._described_epilogue is not None:
            check_multipliers(scales)
        return Constants(constants, scales, zero_points, packed)

    def _checked_scales(self, argument: str, value: Any, name: str) -> Array:
        """An argument's scales as ``ctx.scales`` has them."""
        count = self._quantized(argument)[0] if self.attr.scales[argument].per_channel else 1
        return _filled(checked_scales(value, name, count), count)

    def _pack(self, constants: Constants) -> Any:
        weights = constants.arrays.get("weights")
        return None if weights is None else self.pack(weights, constants.zero_points.get("weights"))

    def _finish(self, ctx: Context, sums: Array, bias_added: bool) -> None:
        epilogue, arrays = self._described_epilogue, ctx.arrays
        if epilogue is None:
            epilogue, arrays = _epilogue_for(self, ctx, as_array(sums, "sums"), bias_added)
        operands = ctx.operands[len(self.attr.operands) - len(epilogue.operands) :]
        constants = Constants(arrays, ctx.scales, ctx.zero_points)
        epilogue.apply(sums, ctx[epilogue.result_name], operands, constants, bias_added)


def _epilogue_for(
    problem: Description, ctx: Context, sums: Array, bias_added: bool
) -> tuple[Epilogue, dict[str, Array]]:
    """The epilogue of a user's kind of primitive, in the type of its sums, and the bias that it adds."""
    if len(problem.outputs) != 1 and "dst" not in problem.outputs:
        raise InvalidArgument(
            f"ctx.finish writes the only output or else 'dst'; these are {', '.join(problem.outputs)}"
        )
    name = "dst" if "dst" in problem.outputs else next(iter(problem.outputs))
    result = problem.outputs[name]
    accumulator: DType
    if is_integer(sums.dtype):
        fits = np.can_cast(sums.dtype, INT32) or -(2**31) <= sums.min(initial=0) <= sums.max(initial=0) < 2**31
        accumulator = INT32 if fits else FLOAT64
    else:
        accumulator = FLOAT64 if FLOAT64 in (sums.dtype, result.dtype) else FLOAT32
    channels = result.shape[1] if result.ndim > 1 else 1
    bias = described_bias(None if bias_added else problem.inputs.get("bias"), channels, accumulator)
    arrays = {} if bias is None else {"bias": converted_bias(ctx["bias"], bias.dtype, accumulator)}
    check_multipliers(ctx.scales)
    return Epilogue(dense(result, dtype=accumulator), result, problem.attr, bias, name), arrays


def _with_described_keys(values: Any, described: Mapping[str, Any], name: str) -> dict[str, Any]:
    table = keyed_by_argument(values, name)
    if table.keys() != described.keys():
        raise InvalidArgument(f"{name} has the keys {sorted(table)}, and the attributes {sorted(described)}")
    return table


def _filled(values: Array, count: int | None) -> Array:
    """``count`` values, read-only, from either that many or one."""
    values = values if count in (None, values.size) else np.repeat(values, count or 0)
    values.flags.writeable = False
    return values


# What the rest of the library may ask of a problem


def bind_constants(
    problem: Description, arrays: Mapping[str, Array], values: Values | None, packed: Any = None
) -> Constants:
    """The checked constants of a call whose ``arrays`` are as described, with the weights packed unless they are."""
    constants = problem._bind(arrays, NO_VALUES if values is None else values, packed)
    if packed is not None:
        return constants
    arrays, scales, zero_points, _, stages = constants
    return Constants(arrays, scales, zero_points, problem._pack(constants), stages)


def converted_input(problem: Description, name: str | int, array: Array) -> Array:
    return problem._converted_input(name, array)


def epilogue_of(problem: Description) -> Epilogue:
    """The epilogue of a built-in kind of primitive."""
    assert problem._described_epilogue is not None
    return problem._described_epilogue


def quantization_of(problem: Description, argument: str) -> tuple[int | None, DType]:
    return problem._quantized(argument)


def log_choice(problem: Description) -> None:
    verbose.log("create", problem.name, *problem._summary())


def log_run(problem: Description, seconds: float) -> None:
    verbose.log("exec", problem.name, *problem._summary(), f"{seconds * 1e3:g}")
