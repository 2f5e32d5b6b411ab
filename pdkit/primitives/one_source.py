"""What the primitives share that turn one array of any rank into another, with no weights to pack."""

from collections.abc import Mapping
from typing import Any

from pdkit._arguments import as_integer, entries_of
from pdkit._arrays.dtypes import FLOAT32, FLOAT64, FLOATS, DType, name_of
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit._framework.epilogue import Epilogue
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, checked_desc, dense


class OneSource(PrimitiveDescriptor):
    """Reads ``src``, and ends in an epilogue from ``sums`` to ``dst``."""

    src: MemoryDesc
    dst: MemoryDesc
    sums: MemoryDesc
    accumulator_dtype: DType

    def _record_arrays(
        self, inputs: Mapping[str, MemoryDesc], dst: MemoryDesc | None, shape: Dims, attr: Attributes | None
    ) -> None:
        """``shape`` is the result's. Without a ``dst``, that has the type and the memory order of ``src``."""
        dst = dense(inputs["src"], shape) if dst is None else checked_desc(dst, "dst")
        if dst.shape != shape:
            raise InvalidArgument(f"dst has shape {dst.shape}, and this problem gives {shape}")
        super().describe(inputs=inputs, outputs={"dst": dst}, attr=attr)
        if self.attr.pre_ops:
            raise InvalidArgument("only a convolution takes pre_ops")
        vars(self).update(src=self.inputs["src"], dst=self.outputs["dst"])

    def _record_epilogue(self, accumulator: DType) -> None:
        sums = dense(self.dst, dtype=accumulator)
        epilogue = Epilogue(sums, self.dst, self.attr)
        vars(self).update(sums=sums, accumulator_dtype=accumulator, _described_epilogue=epilogue)

    def _record_float_epilogue(self) -> None:
        self._record_epilogue(FLOAT64 if FLOAT64 in (self.src.dtype, self.dst.dtype) else FLOAT32)

    def _typed_inputs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src}


def checked_floats(desc: object, name: str = "src") -> MemoryDesc:
    desc = checked_desc(desc, name)
    if name_of(desc.dtype) not in FLOATS:
        raise InvalidArgument(f"{name} must be one of {', '.join(FLOATS)}, not {desc.dtype}")
    return desc


def float_type(dtype: DType) -> DType:
    """The type in which a function takes an array: its own, or float64 for an integer."""
    return dtype.newbyteorder("=") if name_of(dtype) in FLOATS else FLOAT64


def as_axes(axis: Any) -> Dims:
    """One axis or several, as a tuple of integers."""
    several = entries_of(axis, "axis")
    return tuple([as_integer(each, "axis") for each in ([axis] if several is None else several)])


def axes_in(shape: Dims, axis: Any) -> Dims:
    """The same counted from the front, in order."""
    given, rank = as_axes(axis), len(shape)
    for each in given:
        if not -rank <= each < rank:
            raise InvalidArgument(f"axis {each} is out of range for shape {shape}")
    axes = tuple(sorted({each % rank for each in given}))
    if len(axes) < len(given):
        raise InvalidArgument(f"axis {given} names an axis of shape {shape} twice")
    return axes


def axes_field(axes: Dims) -> str:
    """Some axes, as a field of a log line."""
    return f"axes:{'+'.join(map(str, axes))}"
