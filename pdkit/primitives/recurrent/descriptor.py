"""The descriptor of an LSTM or a GRU."""

from collections.abc import Mapping

import numpy as np

from pdkit._arguments import as_flag, is_one_of
from pdkit._arrays.dtypes import FLOAT32, FLOATS, INT32, DType, name_of, real_for
from pdkit._arrays.intake import Array
from pdkit._arrays.parameters import LARGEST_FLOAT32
from pdkit._framework.context import Context
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit._framework.epilogue import Epilogue
from pdkit.attributes import Attributes, changed_attributes, checked_attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, checked_desc, dense_desc

GATES = {"lstm": 4, "gru": 3}
# More products of uint8 by int8 than this could overflow int32.
LONGEST_INTEGER_SUM = 2**31 // (255 * 128)


class _StatesEpilogue(Epilogue):
    """The states are real already, so only the result's scale is left."""

    def multipliers(self, scales: Mapping[str, Array]) -> tuple[Array | None, Array | None]:
        return None, super().multipliers(scales)[1]


class Recurrent(PrimitiveDescriptor):
    """An LSTM or a GRU over a sequence, in one direction, with PyTorch's gates.

    Its outputs are ``dst``, ``last_hidden`` and for an LSTM ``last_memory``. Post-ops change only ``dst``.

    Parameters
    ----------
    cell : {"lstm", "gru"}
    src : MemoryDesc
        (steps, samples, features).
    weights : MemoryDesc
        (gates × units, features + units): ``w_ih`` and ``w_hh`` side by side.
    bias : MemoryDesc, optional
        (2, gates × units), floating point: ``b_ih`` above ``b_hh``.
    hidden, memory : MemoryDesc, optional
        The states h and, for an LSTM, c at the start: (samples, units). They stand for zeros if they are left out.
        They have the type of ``src``, except that an 8-bit LSTM's ``memory`` is float32.
    reverse : bool
        Whether to start at the last step. ``dst`` is in the order of ``src`` either way.
    dst : MemoryDesc, optional
        (steps, samples, units).
    attr : Attributes, optional
        uint8 ``src`` needs int8 ``weights``, and scales for both.

    Attributes
    ----------
    cell : str
    src, weights, dst : MemoryDesc
    gates, units : int
    reverse, is_quantized : bool
    real_dtype : dtype
        That of the gates, and of the states that ``ctx.finish`` takes.

    Examples
    --------
    >>> src, weights = pdkit.MemoryDesc((5, 1, 3), "f4"), pdkit.MemoryDesc((3 * 2, 3 + 2), "f4")
    >>> gru = pdkit.Recurrent.create(cell="gru", src=src, weights=weights)
    >>> [output.shape for output in gru(src=np.ones((5, 1, 3), "f4"), weights=np.ones((6, 5), "f4"))]
    [(5, 1, 2), (1, 2)]
    """

    cell: str
    src: MemoryDesc
    weights: MemoryDesc
    dst: MemoryDesc
    gates: int
    units: int
    reverse: bool
    is_quantized: bool
    real_dtype: DType

    def describe(  # type: ignore[override]
        self,
        *,
        cell: str,
        src: MemoryDesc,
        weights: MemoryDesc,
        bias: MemoryDesc | None = None,
        hidden: MemoryDesc | None = None,
        memory: MemoryDesc | None = None,
        reverse: bool = False,
        dst: MemoryDesc | None = None,
        attr: Attributes | None = None,
    ) -> None:
        """Check the problem and record it."""
        if not is_one_of(cell, GATES):
            raise InvalidArgument(f"cell must be 'lstm' or 'gru', not {cell!r}")
        if cell == "gru" and memory is not None:
            raise InvalidArgument("a GRU has no memory beside its hidden state")
        attr, gates = checked_attributes(attr), GATES[cell]
        units = _units_of(checked_desc(src, "src").shape, checked_desc(weights, "weights").shape, gates)
        is_quantized = check_types(src, weights, attr)

        def in_c_order(shape: Dims, dtype: DType) -> MemoryDesc:
            return dense_desc(shape, dtype, src.device)

        types = {"hidden": src.dtype, "memory": FLOAT32 if is_quantized else src.dtype}
        states = {name: in_c_order((src.shape[1], units), types[name]) for name in list(types)[: gates - 2]}
        inputs = {"src": in_c_order(src.shape, src.dtype), "weights": weights}
        if bias is not None:
            inputs["bias"] = _checked_bias(bias, gates * units)
        for name, given in ("hidden", hidden), ("memory", memory):
            if given is not None:
                inputs[name] = _checked_like(given, states[name].shape, states[name].dtype, name)
        shape = *src.shape[:2], units
        dst_type = result_type(src.dtype, attr.scales) if dst is None else _checked_like(dst, shape, None, "dst").dtype
        outputs = {"dst": in_c_order(shape, dst_type)} | {f"last_{name}": desc for name, desc in states.items()}
        super().describe(inputs=inputs, outputs=outputs, attr=attr)

        real, fields = real_for(src.dtype), vars(self)
        fields.update(cell=cell, src=self.inputs["src"], weights=self.inputs["weights"], dst=self.outputs["dst"])
        fields.update(gates=gates, units=units, reverse=as_flag(reverse, "reverse"))
        fields.update(is_quantized=is_quantized, real_dtype=real)
        tables = {"scales": attr.scales, "zero_points": attr.zero_points}
        of_dst = {name: {key: table[key] for key in table.keys() & {"dst"}} for name, table in tables.items()}
        last = changed_attributes(attr, **of_dst) if is_quantized else attr
        fields["_described_epilogue"] = _StatesEpilogue(in_c_order(shape, real), self.dst, last, channel_axis=2)

    def state_quantization(self, ctx: Context) -> tuple[float, float]:
        """The ``multiplier`` and ``shift`` with which ``pdkit.rnn`` quantises an 8-bit problem's hidden states.

        Parameters
        ----------
        ctx : Context
            The call, whose source's scale and zero point the states share.
        """
        return float(np.float32(1) / ctx.scales["src"][0]), float(ctx.zero_points.get("src", [0])[0])

    def _typed_inputs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, "weights": self.weights}

    def _quantized(self, argument: str) -> tuple[int | None, DType]:
        if argument == "dst":
            return super()._quantized(argument)
        return (1, self.src.dtype) if argument == "src" else (self.weights.shape[0], INT32)

    def _checked_scales(self, argument: str, value: object, name: str) -> Array:
        scales = super()._checked_scales(argument, value, name)
        if argument == "src" and 1 / float(scales[0]) > LARGEST_FLOAT32:
            raise InvalidArgument(f"{name} is {scales[0]}, whose reciprocal is infinite in float32")
        return scales

    def _summary(self) -> list[str]:
        return [self.cell, *super()._summary(), "reverse" * self.reverse]


def result_type(source: DType, scales: Mapping[str, object]) -> DType:
    """That of ``dst`` when the caller names none."""
    return source if name_of(source) in FLOATS or "dst" in scales else FLOAT32


def _units_of(src: Dims, weights: Dims, gates: int) -> int:
    if len(src) != 3:
        raise InvalidArgument(f"src has shape {src}, and must be (steps, samples, features)")
    units = weights[0] // gates if len(weights) == 2 else 0
    if not (units and src[2] and weights == (gates * units, src[2] + units)):
        raise InvalidArgument(
            f"weights have shape {weights}, and for src {src} must be ({gates} * units, {src[2]} + units), "
            f"with at least one unit and one feature"
        )
    return units


def check_types(src: MemoryDesc, weights: MemoryDesc, attr: Attributes) -> bool:
    """Returns whether the problem is an 8-bit one."""
    if attr.pre_ops:
        raise InvalidArgument("only a convolution takes pre_ops")
    types = name_of(src.dtype), name_of(weights.dtype)
    if types[0] in FLOATS and types[0] == types[1] and not (attr.scales or attr.zero_points):
        return False
    if types != ("uint8", "int8") or not {"src", "weights"} <= attr.scales.keys():
        raise InvalidArgument(
            f"a recurrent layer takes floats with no scales or zero points, or uint8 data and int8 weights with scales "
            f"for 'src' and 'weights'; these are {types[0]} and {types[1]}, with scales for {sorted(attr.scales)}"
        )
    if "weights" in attr.zero_points:
        raise InvalidArgument("a recurrent layer's weights have no zero point; quantise them with symmetric=True")
    if any(table["src"].per_channel for table in (attr.scales, attr.zero_points) if "src" in table):
        raise InvalidArgument(
            "a recurrent layer's states share the scale and zero point of 'src', so each is one number"
        )
    if any(scale.groups for scale in attr.scales.values()):
        raise InvalidArgument("a recurrent layer's scales have no groups")
    if weights.shape[1] > LONGEST_INTEGER_SUM:
        raise InvalidArgument(f"{weights.shape[1]} features and units could overflow int32, past {LONGEST_INTEGER_SUM}")
    return True


def _checked_bias(bias: object, rows: int) -> MemoryDesc:
    desc = _checked_like(bias, (2, rows), None, "bias")
    if name_of(desc.dtype) not in FLOATS:
        raise InvalidArgument(f"a recurrent layer's bias is in real units, and cannot be {desc.dtype}")
    return desc


def _checked_like(given: object, shape: Dims, dtype: DType | None, name: str) -> MemoryDesc:
    desc = checked_desc(given, name)
    if desc.shape != shape:
        raise InvalidArgument(f"{name} has shape {desc.shape}, and this problem needs {shape}")
    if dtype is not None and desc.dtype != dtype:
        raise InvalidArgument(f"{name} is {desc.dtype}, and this problem needs {dtype}")
    return desc
