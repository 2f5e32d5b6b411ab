"""Everything that follows a primitive's own arithmetic: scales, bias, post-ops, saturation and the store."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdkit._arrays.devices import to_host
from pdkit._arrays.dtypes import FLOAT64, INT32, STORED, DType, is_integer, name_of, real_for
from pdkit._arrays.intake import Array, as_array, check_one_device
from pdkit._arrays.parameters import LARGEST_FLOAT32, checked_zero_points
from pdkit._framework.axes import fold_axes
from pdkit._framework.constants import NO_CONSTANTS, Constants
from pdkit._framework.layouts import copy_as
from pdkit._native import table
from pdkit._native.entry import Argument, Arguments, Leeway
from pdkit._native.epilogue import BoundEpilogue
from pdkit._native.finishing import Finishing
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, checked_desc, dense, dense_of
from pdkit.post_ops import BINARY, ELTWISE, Binary, Eltwise, PostOp, PRelu, Stage, Sum, operand_desc

# The order of ``pd_operation`` in the native API.
_OPERATIONS = {name: code for code, name in enumerate((*ELTWISE, *BINARY, "prelu"))}


class Step(NamedTuple):
    """A post-op as the kernels take it."""

    operation: int
    alpha: float
    beta: float
    operand: MemoryDesc | None = None
    reads_result: bool = False


class Program(NamedTuple):
    """A chain of post-ops, whose final clamp is kept apart because kernels can do that on their registers."""

    steps: tuple[Step, ...]
    low: float
    high: float


def _step(entry: PostOp) -> Step:
    if isinstance(entry, Eltwise):
        if entry.name == "relu" and entry.alpha == 0:
            return Step(_OPERATIONS["clip"], entry.alpha, math.inf)
        return Step(_OPERATIONS[entry.name.removesuffix("_v2")], entry.alpha, entry.beta)
    if isinstance(entry, Sum):
        return Step(_OPERATIONS["add"], entry.scale, entry.zero_point, reads_result=True)
    if isinstance(entry, Binary):
        return Step(_OPERATIONS[entry.name], entry.scale, entry.zero_point, dense(entry.operand))
    assert isinstance(entry, PRelu)
    return Step(_OPERATIONS["prelu"], 1, 0, dense(entry.operand))


@functools.lru_cache(256)
def _program(attr: Attributes) -> Program:
    steps = tuple(map(_step, attr.post_ops))
    if steps and steps[-1].operation == _OPERATIONS["clip"]:
        return Program(steps[:-1], steps[-1].alpha, steps[-1].beta)
    return Program(steps, -math.inf, math.inf)


class Epilogue:
    """The epilogue of one problem, checked. ``sums`` are float32, float64 or int32, in the shape of ``result``.

    The bias, and scales and zero points that are per channel, follow ``channel_axis``. ``bias`` comes from
    ``described_bias``. ``chain_name`` is what messages call the post-ops.
    """

    def __init__(
        self,
        sums: MemoryDesc,
        result: MemoryDesc,
        attr: Attributes,
        bias: MemoryDesc | None = None,
        result_name: str = "dst",
        channel_axis: int = 1,
        chain_name: str = "post_ops",
    ) -> None:
        if name_of(result.dtype) not in STORED:
            raise InvalidArgument(f"the result cannot be {result.dtype}; choose from {', '.join(STORED)}")
        self.sums, self.result, self.attr, self.bias, self.result_name = sums, result, attr, bias, result_name
        self.channel_axis = channel_axis % result.ndim if -result.ndim <= channel_axis < result.ndim else None
        self.channels = 1 if self.channel_axis is None else result.shape[self.channel_axis]
        self.real = real_for(sums.dtype)
        self.is_integer = sums.dtype == INT32
        self.is_scaled = bool(attr.scales or attr.zero_points)
        # Whether the result is the integer sum itself, which never passes through a float.
        self.is_exact = self.is_integer and result.dtype == INT32 and not (attr.scales or attr.post_ops)
        self.is_exact &= bias is None or bias.dtype == INT32
        # Whether a run of pixels may go on past the end of a line, as every operand's next line follows on.
        self.lines_follow_on = True
        for position, entry in enumerate(attr.post_ops):
            self._check_entry(entry, f"{chain_name}[{position}]")
        self.program = _program(attr)
        self.operands = [step.operand for step in self.program.steps if step.operand is not None]
        # Whether it is simple enough for a kernel to apply on its registers.
        self.fits_registers = not self.program.steps
        if self.is_scaled:
            varies = any(kind["dst"].per_channel for kind in (attr.scales, attr.zero_points) if "dst" in kind)
            self.fits_registers &= self.is_integer and not varies

    def _check_entry(self, entry: PostOp, name: str) -> None:
        result = self.result
        if isinstance(entry, Stage):
            raise misplaced(entry)
        if isinstance(entry, Sum) and entry.zero_point:
            if not is_integer(result.dtype):
                raise InvalidArgument(f"Sum has zero_point={entry.zero_point}, and the result is {result.dtype}")
            checked_zero_points(entry.zero_point, f"the zero_point of {name}", 1, result.dtype)
        if isinstance(entry, Binary | PRelu):
            operand = operand_desc(entry, result)
            check_broadcast(operand.shape, result.shape, name)
            check_one_device({self.result_name: result, f"the operand of {name}": operand})
            if name_of(operand.dtype) not in STORED:
                raise InvalidArgument(f"{name} cannot read {operand.dtype}; convert it to a float")
            if isinstance(entry, Binary) and entry.zero_point:
                checked_zero_points(entry.zero_point, f"the zero_point of {name}", 1, operand.dtype)
            space = operand.shape[2:]
            self.lines_follow_on &= space == result.shape[2:] or math.prod(space) == 1

    def quantized(self, argument: str) -> tuple[int, DType]:
        """How many per-channel values "weights" or "dst" takes, and the range of the result's zero points."""
        return self.channels, self.result.dtype if argument == "dst" and is_integer(self.result.dtype) else INT32

    def multipliers(self, scales: Mapping[str, Array]) -> tuple[Array | None, Array | None]:
        """The factors before and after the post-ops, where there are any, as reals."""
        before = after = None
        for key in ("src", "weights"):
            if key in scales:
                factor = scales[key].astype(self.real, copy=False)
                before = factor if before is None else before * factor
        if "dst" in scales:
            after = np.reciprocal(scales["dst"], dtype=self.real)
        return before, after

    def apply(
        self,
        sums: Array,
        result: Array,
        operands: Sequence[Array] = (),
        constants: Constants = NO_CONSTANTS,
        bias_added: bool = False,
    ) -> None:
        """Write ``result`` from a whole array of sums, in any layout. ``operands`` are those of the post-ops."""
        sums = self.checked_sums(sums)
        if sums.dtype != self.sums.dtype or not sums.flags.aligned:
            sums = copy_as(sums, dense_of(sums, self.sums.dtype, "cpu"))
        if np.may_share_memory(sums, result):
            sums = sums.copy("K")
        epilogue = self
        if bias_added and self.bias is not None:
            epilogue = Epilogue(self.sums, self.result, self.attr, None, self.result_name, self.channel_axis or 0)
            epilogue.is_exact = self.is_exact

        arguments = Arguments({"sums": sums, self.result_name: result}, operands)
        source = arguments.read("sums", self.sums, Leeway.STRIDED_VIEWS)
        arguments.run(epilogue.pass_over(source, result, operands, arguments, constants), None)

    def pass_over(
        self, source: Argument, result: Array, operands: Sequence[Array], arguments: Arguments, constants: Any
    ) -> Finishing:
        """The entry that takes a whole array through the epilogue. It converts ``source`` to the sums' type."""
        has_values = self.bias is not None or self.is_scaled
        folded = fold_axes(result, source, operands, self.channel_axis if has_values else None)
        bound = BoundEpilogue(self, arguments, constants, folded.axes, leeway=Leeway.STRIDED_VIEWS)
        only_stores = not (has_values or self.attr.post_ops)
        return Finishing(real_kernels(self.real), bound, source, folded, only_stores)

    def checked_sums(self, sums: Array) -> Array:
        sums = as_array(sums, "sums")
        if sums.shape != self.sums.shape:
            raise InvalidArgument(f"ctx.finish takes sums of shape {self.sums.shape}, not {sums.shape}")
        if self.is_integer and not is_integer(sums.dtype):
            raise InvalidArgument(f"ctx.finish takes integer sums for 8-bit inputs, not {sums.dtype}")
        return sums


def real_kernels(accumulator: DType) -> table.Kernels:
    """The build whose reals suit sums of this type."""
    kernels = table.kernels("f64" if accumulator == FLOAT64 else "f32")
    assert kernels is not None  # every instruction set has both
    return kernels


def misplaced(entry: Stage) -> InvalidArgument:
    return InvalidArgument(f"a {type(entry).__name__} entry can only follow {entry.follows}")


def check_broadcast(shape: Dims, result: Dims, name: str) -> None:
    """Refuse an operand that does not broadcast to the result's shape."""
    aligned = zip(shape[::-1], result[::-1], strict=False)
    if len(shape) > len(result) or any(size not in (1, full) for size, full in aligned):
        per_channel = len(shape) == 1 and shape[0] in result[:2]
        hint = "; one value per channel needs a size-1 axis for each later axis, as in (C, 1, 1)" * per_channel
        raise InvalidArgument(f"the operand of {name} has shape {shape}, which does not broadcast to {result}{hint}")


def described_bias(bias: MemoryDesc | None, channels: int, accumulator: DType) -> MemoryDesc | None:
    """A bias in the type in which it is added: int32 to an integer sum, or else the epilogue's type."""
    if bias is None:
        return None
    if checked_desc(bias, "bias").shape != (channels,):
        raise InvalidArgument(f"bias has shape {bias.shape}, and the result has {channels} channels")
    exact = accumulator == INT32 and is_integer(bias.dtype)
    return dense(bias, dtype=INT32 if exact else real_for(accumulator))


def converted_bias(bias: Array, dtype: DType, accumulator: DType) -> Array:
    """A bias in the type that ``described_bias`` chose. A float one stays so, since it is in other units than int32."""
    if bias.dtype == dtype or (dtype == INT32 and not is_integer(bias.dtype)):
        return bias
    if dtype == INT32:
        values = to_host(bias)
        if max(int(values.max(initial=0)), -int(values.min(initial=0))) >= 2**31:
            raise InvalidArgument(f"the integer bias spans {values.min()} to {values.max()}, beyond int32")
    elif is_integer(bias.dtype) and accumulator == INT32:
        raise InvalidArgument("bias is an integer, and the descriptor is for a float bias in real units")
    return bias.astype(dtype)


def check_multipliers(scales: Mapping[str, Array]) -> None:
    """The epilogue multiplies in float32, where an infinity would turn every zero into NaN."""
    if "dst" in scales and 1 / float(scales["dst"].min(initial=1)) > LARGEST_FLOAT32:
        raise InvalidArgument(f"scales['dst'] has {scales['dst'].min()}, whose reciprocal is infinite in float32")
    if "src" in scales and "weights" in scales:
        product = float(scales["src"].max()) * float(scales["weights"].max(initial=0))
        if product > LARGEST_FLOAT32:
            raise InvalidArgument(f"scales['src'] times scales['weights'] reaches {product:g}, infinite in float32")
