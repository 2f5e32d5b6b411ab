"""What pooling and resampling share: an (N, C, *spatial) source, of floats or of 8-bit integers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pdkit._arrays.dtypes import BYTES, FLOAT64, FLOATS, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.axes import axes_for
from pdkit._framework.descriptor import PrimitiveDescriptor
from pdkit._framework.operation import Arrays, Operation, Route
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, checked_desc
from pdkit.primitives.wide_integers import watching_source


def check_rank(shape: Dims, name: str) -> None:
    if not 3 <= len(shape) <= 5:
        raise InvalidArgument(
            f"{name} has shape {shape}, and needs a batch axis, a channel axis and 1 to 3 spatial axes; "
            f"for a bare image, use {name}[None, None]"
        )


def checked_image(src: object) -> MemoryDesc:
    desc = checked_desc(src, "src")
    check_rank(desc.shape, "src")
    if name_of(desc.dtype) not in (*FLOATS, *BYTES):
        raise InvalidArgument(f"src must be one of {', '.join((*FLOATS, *BYTES))}, not {desc.dtype}")
    return desc


class ImageOperation(Operation):
    """Its settings have a ``channel_axis``."""

    kind: ClassVar[type[PrimitiveDescriptor]]
    settings: Any

    def problem_for(self, sizes: Dims) -> tuple[dict[str, Any], Dims]:
        """For a source with these spatial sizes: the kind's own keywords, and the result's spatial sizes."""
        raise NotImplementedError

    def route(self, inputs: Arrays, operands: Sequence[Array], outs: Arrays, reuses_weights: bool) -> Route:
        (x,), (out,) = inputs, outs
        check_rank(x.shape, "x")
        axes = axes_for(x.ndim, True, self.settings.channel_axis == -1)
        dtype = x.dtype.newbyteorder("=") if name_of(x.dtype) in (*FLOATS, *BYTES) else FLOAT64
        src = axes.describe(x, dtype, x.device)
        problem, sizes = self.problem_for(src.shape[2:])
        dst = self.describe_result(out, src, (*src.shape[:2], *sizes), dtype, axes)
        problem.update(src=src, dst=dst, attr=self.attributes(operands, dst.shape, src, axes))
        descriptor = self.kind.create(**problem, implementation=self.options.implementation)
        return watching_source(Route(descriptor, axes), x)
