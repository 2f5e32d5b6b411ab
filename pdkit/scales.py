"""Products of the source scale and the weights scales, worked out once per call in scratch memory."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdkit import _core
from pdkit._arguments import as_flag
from pdkit._arrays.dtypes import FLOAT32, as_dtype
from pdkit._arrays.intake import as_array
from pdkit._arrays.parameters import as_float32, checked_number
from pdkit._framework.scratchpad import Grantor, Scratchpad
from pdkit._native import buffers
from pdkit.attributes import Attributes, Scale
from pdkit.errors import InvalidArgument
from pdkit.memory import MAX_ELEMENTS

__all__ = ["PRODUCTS", "book_precomputed_scales", "needs_scale_copy", "precompute_scales"]

PRODUCTS = "precomputed_scales"
# A single product is repeated this often, so that a kernel can load the widest vector from it.
LANES = 16

Floats = NDArray[np.float32]
Scales = Attributes | Mapping[str, Scale]

_ONES = np.ones(LANES, FLOAT32)
_ONES.flags.writeable = False


def _described(attr: Scales) -> tuple[Scale | None, Scale | None]:
    scales = (attr if isinstance(attr, Attributes) else Attributes(scales=attr)).scales
    src = scales.get("src")
    if src and src.per_channel:
        raise InvalidArgument("the src scale must be one number, not per channel")
    return src, scales.get("weights")


def _needs_copy(src: Scale | None, weights: Scale | None, adjust: float, transpose: bool) -> bool:
    weights_need_it = weights and (src or weights.dtype != FLOAT32 or weights.groups)
    return bool(as_flag(transpose, "transpose") or adjust != 1 or weights_need_it)


def _count(value: Any, name: str) -> int:
    if not (isinstance(value, int | np.integer) and 0 <= value <= MAX_ELEMENTS):
        raise InvalidArgument(f"{name} must be an integer from 0 to 2**48, not {value!r}")
    return operator.index(value)


def _values(values: ArrayLike | None, scale: Scale | None, name: str, count: int) -> Floats:
    """At least ``count`` contiguous float32 values: the caller's own array where it is such a vector."""
    if scale is None:
        return _ONES
    array = as_array(values, name)
    allowed = scale.dtype, FLOAT32  # ``ctx.scales`` has float32, whatever the Scale's type
    if isinstance(values, np.ndarray) and array.dtype not in allowed and as_dtype(array.dtype) not in allowed:
        raise InvalidArgument(f"{name} has type {array.dtype}, and its Scale says {scale.dtype}")
    if array.size < count:
        raise InvalidArgument(f"{name} has {array.size} values, and needs {count}")
    array = as_float32(array)
    return array if array.ndim == 1 and array.flags.c_contiguous and array.flags.aligned else array.flatten()


def needs_scale_copy(attr: Scales, *, adjust: float = 1, transpose: bool = False) -> bool:
    """Whether ``precompute_scales`` has anything to work out, or can hand back one of its arguments.

    Parameters
    ----------
    attr : Attributes or dict of Scale
    adjust, transpose
        As ``precompute_scales`` will get them.

    Returns
    -------
    bool

    Examples
    --------
    >>> pdkit.scales.needs_scale_copy({"src": pdkit.Scale(), "weights": pdkit.Scale()})
    True
    """
    return _needs_copy(*_described(attr), checked_number(adjust, "adjust"), transpose)


def book_precomputed_scales(
    scratchpad: Scratchpad,
    scales: Scales,
    count: int,
    *,
    force: bool = False,
    adjust: float = 1,
    transpose: bool = False,
) -> None:
    """In ``configure``: book room for products of scales under the name ``PRODUCTS``, if a copy is needed.

    Room that is already booked is shared if it is enough: ``ctx.finish`` keeps its own products there.

    Parameters
    ----------
    scratchpad
        The descriptor's.
    scales : Attributes or dict of Scale
    count : int
        How many products there are, if the weights' scale is per channel.
    force : bool
        Book even if no copy is needed.
    adjust, transpose
        As ``precompute_scales`` will get them.

    Examples
    --------
    >>> class Booking(pdkit.PrimitiveDescriptor):
    ...     def configure(self):
    ...         pdkit.scales.book_precomputed_scales(self.scratchpad, {"weights": pdkit.Scale(True)}, 40, adjust=2)
    ...     def execute(self, ctx):
    ...         pass
    >>> Booking(inputs={}, outputs={}).scratchpad.region(pdkit.scales.PRODUCTS).shape
    (40,)
    """
    if not isinstance(scratchpad, Scratchpad):
        raise InvalidArgument(f"scratchpad must be a descriptor's Scratchpad, not {type(scratchpad).__name__}")
    count, (_, weights) = _count(count, "count"), _described(scales)
    if needs_scale_copy(scales, adjust=adjust, transpose=transpose) or as_flag(force, "force"):
        size, booked = max(count, LANES) if weights and weights.per_channel else LANES, scratchpad.region(PRODUCTS)
        if booked is None or booked.dtype != FLOAT32 or booked.nbytes < size * FLOAT32.itemsize:
            scratchpad.book(PRODUCTS, size, FLOAT32)


@overload
def precompute_scales(
    scratchpad: Grantor,
    src: ArrayLike | None,
    weights: ArrayLike | None,
    oc: int,
    attr: Scales,
    /,
    *,
    adjust: float = 1,
) -> Floats: ...
@overload
def precompute_scales(
    scratchpad: Grantor,
    src: ArrayLike | None,
    weights: ArrayLike | None,
    ic: int,
    oc: int,
    per_ic: bool,
    per_oc: bool,
    attr: Scales,
    /,
    *,
    adjust: float = 1,
    transpose: bool = False,
) -> Floats: ...
def precompute_scales(
    scratchpad: Grantor,
    src: ArrayLike | None,
    weights: ArrayLike | None,
    /,
    *form: Any,
    adjust: float = 1,
    transpose: bool = False,
) -> Floats:
    """In ``execute``: ``(src * weights) * adjust``. A scale that ``attr`` does not describe counts as 1.

    Parameters
    ----------
    scratchpad
        The call's ``ctx.scratchpad``.
    src, weights : array_like or None
        The values of the two scales. An array has its ``Scale``'s type, or float32 as in ``ctx.scales``.
    *form
        ``oc, attr``, or ``ic, oc, per_ic, per_oc, attr`` where scales may follow input channels too. Then ``weights``
        has a row for each group of input channels, and the result has a row for each input channel.
    adjust : float
    transpose : bool
        Give the result a row for each output channel instead.

    Returns
    -------
    ndarray
        A float32 vector. A single product comes 16 times over. If no copy is needed, it is the array of the one scale
        that is set.

    Examples
    --------
    >>> described = {"src": pdkit.Scale(), "weights": pdkit.Scale(per_channel=True)}
    >>> class Products(pdkit.PrimitiveDescriptor):
    ...     def configure(self):
    ...         pdkit.scales.book_precomputed_scales(self.scratchpad, described, 2)
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = pdkit.scales.precompute_scales(ctx.scratchpad, [0.5], [2, 8], 2, described)
    >>> Products(inputs={}, outputs={"dst": pdkit.MemoryDesc((2,), "f4")})().tolist()
    [1.0, 4.0]
    """
    if len(form) not in (2, 5):
        raise InvalidArgument(f"after weights come (oc, attr) or (ic, oc, per_ic, per_oc, attr), not {form}")
    if not isinstance(scratchpad, Grantor):
        raise InvalidArgument(f"scratchpad must be a call's ctx.scratchpad, not {type(scratchpad).__name__}")
    ic, oc, per_ic, per_oc, attr = form if len(form) == 5 else (1, form[0], False, True, form[1])
    per_ic, per_oc = as_flag(per_ic, "per_ic"), as_flag(per_oc, "per_oc")
    ic, oc, adjust = _count(ic, "ic"), _count(oc, "oc"), checked_number(adjust, "adjust")
    src_scale, weights_scale = _described(attr)
    rows = columns = group = 1
    if weights_scale and weights_scale.per_channel:
        rows, columns = ic if per_ic else 1, oc if per_oc else 1
        group = min(weights_scale.groups[0], rows or 1) if weights_scale.groups else 1
    count, given = rows * columns, -(-rows // group) * columns
    src, weights = (
        _values(src, src_scale, "the src scale", 1),
        _values(weights, weights_scale, "the weights scale", given),
    )
    if not _needs_copy(src_scale, weights_scale, adjust, transpose):
        return src if src_scale else weights

    region, needed = scratchpad.get(PRODUCTS), LANES if count == 1 else count
    if region is None or region.dtype != FLOAT32 or region.size < needed:
        found = "nothing" if region is None else f"room for {region.size} of {region.dtype}"
        raise InvalidArgument(
            f"{needed} float32 products need scratch memory, and {found} was booked: "
            "give book_precomputed_scales the same scales, count, adjust and transpose"
        )
    products: Floats = region.ravel()[:needed]
    weights = weights[:given].copy() if buffers.may_overlap(products, [weights]) else weights[:given]
    if count == 1:  # one group of 16 rows
        rows = group = LANES
    _core.fill_products(products, src.item(0), weights, rows, columns, group, adjust, transpose)
    return products
