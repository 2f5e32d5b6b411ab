"""The descriptor of layer, RMS and group normalisation."""

import numbers
from typing import Any

from pdkit._arguments import as_flag, as_integer
from pdkit._arrays.intake import check_one_device
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc
from pdkit.primitives.one_source import OneSource, axes_field, axes_in, checked_floats


def checked_eps(eps: Any) -> float:
    eps = eps.item() if getattr(eps, "shape", None) == () and hasattr(eps, "item") and not hasattr(eps, "mask") else eps
    if not (isinstance(eps, numbers.Real) and eps <= 1e300 and not eps < 0):
        raise InvalidArgument(f"eps must be a finite number that is not negative, not {eps!r}")
    return float(eps)


def normalized_axes(shape: Dims, axis: Any, groups: int | None) -> Dims:
    if groups is None:
        return axes_in(shape, -1 if axis is None else axis)
    if axis is not None:
        raise InvalidArgument("a normalisation takes axis or groups, not both")
    if len(shape) < 2:
        raise InvalidArgument(f"group normalisation needs axes for the batch and the channels, not shape {shape}")
    if groups < 1 or shape[1] % groups:
        raise InvalidArgument(f"{shape[1]} channels cannot be split into {groups} groups")
    return tuple(range(1, len(shape)))


def check_parameter(name: str, given: Dims, shape: Dims, axes: Dims, groups: int | None) -> None:
    wanted = tuple([shape[axis] for axis in (axes if groups is None else [1])])
    if given != wanted:
        owner = f"axes {axes} of shape {shape}" if groups is None else f"{shape[1]} channels"
        raise InvalidArgument(f"{name} has shape {given}, and {owner} need {wanted}")


class Normalization(OneSource):
    """(``src`` − mean) / √(variance + ``eps``) × ``scale`` + ``shift``, with statistics along some axes or in groups.

    Parameters
    ----------
    src : MemoryDesc
        Floating point. With ``groups``, it is (N, C, *spatial).
    scale, shift : MemoryDesc, optional
        Floating point, with the sizes of the normalised axes. With ``groups``, they are (C,).
    axis : int or tuple of ints, optional
        By default the last.
    groups : int, optional
        In place of ``axis``: each sample has statistics for this many sets of adjacent channels.
    eps : float
    rms : bool
        Take the mean to be 0, so that the variance is the mean square.
    dst : MemoryDesc, optional
        Of the same shape as ``src``. By default it is like that.
    attr : Attributes, optional

    Attributes
    ----------
    src, dst, scale, shift, groups, eps, rms
        As above.
    axes : tuple of ints
        Counted from the front, in order. With ``groups``, all but the first.
    accumulator_dtype : dtype
        float64 if ``src`` or ``dst`` is, and else float32.

    Examples
    --------
    >>> pdkit.Normalization.create(src=pdkit.MemoryDesc((2,), "f4"), eps=0)(src=np.float32([3, 7])).tolist()
    [-1.0, 1.0]
    """

    scale: MemoryDesc | None
    shift: MemoryDesc | None
    axes: Dims
    groups: int | None
    eps: float
    rms: bool

    def describe(  # type: ignore[override]
        self,
        *,
        src: MemoryDesc,
        scale: MemoryDesc | None = None,
        shift: MemoryDesc | None = None,
        axis: int | Dims | None = None,
        groups: int | None = None,
        eps: float = 1e-5,
        rms: bool = False,
        dst: MemoryDesc | None = None,
        attr: Attributes | None = None,
    ) -> None:
        """Check the problem and record it."""
        groups = None if groups is None else as_integer(groups, "groups")
        axes, inputs = normalized_axes(checked_floats(src).shape, axis, groups), {"src": src}
        for name, desc in ("scale", scale), ("shift", shift):
            if desc is not None:
                inputs[name] = checked_floats(desc, name)
                check_parameter(name, desc.shape, src.shape, axes, groups)
        check_one_device(inputs)
        self._record_arrays(inputs, dst, src.shape, attr)
        self._record_float_epilogue()
        vars(self).update(scale=self.inputs.get("scale"), shift=self.inputs.get("shift"))
        vars(self).update(axes=axes, groups=groups, eps=checked_eps(eps), rms=as_flag(rms, "rms"))

    def _summary(self) -> list[str]:
        over = axes_field(self.axes) if self.groups is None else f"groups:{self.groups}"
        return [*super()._summary(), over, f"eps:{self.eps:g}", "rms" * self.rms]
