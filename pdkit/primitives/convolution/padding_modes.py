"""Padding with something other than zeros, and its adjoint.

Descriptors know only zeros, so they describe the padded source. The caller's array is copied into one, unless the
implementation can make the border while it stages.
"""

from typing import Any

import numpy as np

from pdkit._arguments import is_one_of
from pdkit._arrays.intake import Array
from pdkit._framework.descriptor import PrimitiveDescriptor, described
from pdkit._framework.dispatch import is_built_in
from pdkit._framework.layouts import allocate
from pdkit.errors import InvalidArgument, Unimplemented
from pdkit.memory import Dims, MemoryDesc, dense
from pdkit.primitives.convolution.geometry import Pairs

NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap", "symmetric": "symmetric"}
PADDING_MODES = ("zeros", *NUMPY_MODES)


def check_mode(mode: object) -> None:
    if not is_one_of(mode, PADDING_MODES):
        raise InvalidArgument(f"padding_mode must be one of {PADDING_MODES}, not {mode!r}")


class Border:
    """The part of some padding that a mode fills in. ``rest`` is what a descriptor still has to do: any cropping."""

    def __init__(self, mode: str, shape: Dims, padding: Pairs) -> None:
        if 0 in shape[2:]:
            raise InvalidArgument(f"padding_mode={mode!r} has nothing to repeat in an input of shape {shape}")
        self.mode, self._shape = mode, shape
        self.filled = tuple((max(before, 0), max(after, 0)) for before, after in padding)
        self.rest = tuple((min(before, 0), min(after, 0)) for before, after in padding)
        self.padded_shape = (
            *shape[:2],
            *(size + sum(pair) for size, pair in zip(shape[2:], self.filled, strict=True)),
        )

    def _edges(self, axis: int) -> tuple[Any, Any]:
        """The border's positions along a padded axis, and the inner positions whose values they hold."""
        (before, after), size = self.filled[axis - 2], self._shape[axis]
        border = np.r_[:before, before + size : before + size + after]
        return border, before + np.pad(np.arange(size), (before, after), NUMPY_MODES[self.mode])[border]

    def _inner(self) -> tuple[Any, ...]:
        return (..., *(slice(low, low + size) for (low, _), size in zip(self.filled, self._shape[2:], strict=True)))

    def pad(self, array: Array, padded: MemoryDesc) -> Array:
        result = allocate(padded)
        result[self._inner()] = array
        for axis in range(2, array.ndim):
            border, inner = self._edges(axis)
            along = result.swapaxes(0, axis)
            along[border] = along[inner]
        return result

    def fold(self, gradient: Array) -> Array:
        """The gradient with respect to the unpadded array. It overwrites ``gradient``."""
        for axis in range(2, gradient.ndim):
            border, inner = self._edges(axis)
            along = gradient.swapaxes(0, axis)
            for source, target in zip(border.tolist(), inner.tolist(), strict=True):
                along[target] += along[source]
            along[border] = 0
        result = allocate(dense(MemoryDesc.of(gradient), self._shape))
        result[...] = gradient[self._inner()]
        return result


def with_staged_border(padded: PrimitiveDescriptor, source: MemoryDesc, border: Border) -> PrimitiveDescriptor | None:
    """The twin of a forward descriptor that takes the source as it is, or None if its class has none.

    The twin's ``inputs`` have the caller's source, and all else still describes the padded one.
    """
    if not (is_built_in(type(padded)) and "padding_mode" in padded.supports):
        return None
    twin = described(type(padded), padded._constructor_arguments[1])
    vars(twin).update(inputs={**twin.inputs, "src": source}, _staged_border=border)
    try:
        twin._settle()
    except Unimplemented:
        return None
    return twin


def staged_border(descriptor: PrimitiveDescriptor) -> Border | None:
    return vars(descriptor).get("_staged_border")
