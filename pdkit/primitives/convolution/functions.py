"""Convolution and transposed convolution in one call."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from pdkit._arrays.intake import Array, as_data, as_output, returned
from pdkit._arrays.overlap import check_disjoint
from pdkit._framework.layouts import layouts
from pdkit._runtime import caches
from pdkit.errors import InvalidArgument
from pdkit.post_ops import PostOp
from pdkit.primitives.convolution.request import Request, make_request, make_settings
from pdkit.primitives.convolution.route import Route

_routes: caches.Cache[Route] = caches.Cache(512)


def conv(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    scales: Mapping[str, ArrayLike] | None = None,
    zero_points: Mapping[str, ArrayLike] | None = None,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """Cross-correlate ``x`` (N, C, *spatial) with ``w`` (out channels, C / groups, *kernel).

    N may be left out, and ``channel_axis=-1`` means (N, *spatial, C). ``padding`` is an int, an int or a
    (before, after) pair for each axis, "valid" or "same". The result has the memory order of ``x``. To apply the
    same weights many times, use ``Conv``, which packs them once.
    """
    w = as_data(w, "w")
    choices = padding_mode, channel_axis, dtype, algorithm, implementation, extras
    settings = make_settings(w.shape, stride, padding, dilation, groups, *choices)
    return run_once(make_request(settings, w, bias, scales, zero_points, post_ops), as_data(x, "x"), out)


def conv_transpose(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    scales: Mapping[str, ArrayLike] | None = None,
    zero_points: Mapping[str, ArrayLike] | None = None,
    post_ops: Iterable[PostOp] = (),
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
    out: Any = None,
) -> Any:
    """The transpose of ``conv``, with ``w`` (C, out channels / groups, *kernel) as in PyTorch.

    ``padding`` crops the result, ``output_padding`` extends its far edge, and "same" gives ``stride`` times the input.
    """
    w = as_data(w, "w")
    choices = padding_mode, channel_axis, dtype, algorithm, implementation, extras
    settings = make_settings(w.shape, stride, padding, dilation, groups, *choices)
    request = make_request(settings, w, bias, scales, zero_points, post_ops).transposed(output_padding)
    return run_once(request, as_data(x, "x"), out)


def run_once(request: Request, x: Array, out: Any) -> Any:
    """Pack the weights and run. Only the choice of descriptor is remembered."""
    operands = tuple(request.operands()) if request.post_ops else ()
    if operands and any(operand is None for operand in operands):
        raise InvalidArgument("a Binary or PRelu entry has no operand; only a layer takes one with the call")
    target = None if out is None else as_output(out, "out")
    if target is not None:
        check_disjoint(target, "out", request.constants())
    key = request.key(), layouts(x, request.weights, request.bias, target, *operands)
    route = _routes.get(key)
    if route is None:
        generation = caches.generation
        route = _routes.put(key, Route(request, x, operands, target, reuses_weights=False), generation)
    values = route.bind(request)
    result = returned(route.run(values, route.descriptor._pack(values), x, operands, target), x)
    return result if out is None else out
