"""Convolutions that own their weights, pack them once, and take inputs of any size."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pdkit import post_ops
from pdkit._arrays.dtypes import INT32
from pdkit._arrays.intake import Array, as_data, as_output, returned
from pdkit._framework import verbose
from pdkit._framework.context import Values
from pdkit._framework.layouts import copy_as, layouts
from pdkit._native.buffers import signature
from pdkit._native.calls import Shortcuts
from pdkit._runtime import caches
from pdkit.attributes import keyed_by_argument
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc
from pdkit.post_ops import PostOp
from pdkit.primitives.convolution.request import (
    Request,
    as_arrays,
    make_request,
    make_settings,
    map_arrays,
    quantization_key,
)
from pdkit.primitives.convolution.route import Route

STATE_VERSION = 1
REMEMBERED_INPUTS = 64
REMEMBERED_PACKINGS = 8


def _owned(value: Any, name: str) -> Array:
    array = as_data(value, name)
    copy = copy_as(array, MemoryDesc(array.shape, array.dtype, device=array.device))
    if isinstance(copy, np.ndarray):
        copy.flags.writeable = False
    return copy


class _Layer:
    def _own(self, request: Request) -> None:
        request.check_parameters()
        self._request = request._replace(
            weights=_owned(request.weights, "w"),
            bias=None if request.bias is None else _owned(request.bias, "bias"),
            scales=as_arrays(request.scales, "scales", _owned),
            zero_points=as_arrays(request.zero_points, "zero_points", _owned),
            post_ops=tuple(map_arrays(entry, _owned) for entry in request.post_ops),
        )
        operands = self._request.operands()
        self._passed_operands = sum(operand is None for operand in operands)
        self._owns_operands = len(operands) > self._passed_operands
        self._ready: caches.Cache[tuple[Route, Values, Any]] = caches.Cache(REMEMBERED_INPUTS)
        self._shortcuts = Shortcuts(REMEMBERED_INPUTS)
        self._packings: caches.Cache[tuple[Values, Any]] = caches.Cache(REMEMBERED_PACKINGS)

    def __call__(
        self,
        x: Any,
        *operands: Any,
        scales: Mapping[str, ArrayLike] | None = None,
        zero_points: Mapping[str, ArrayLike] | None = None,
        out: Any = None,
    ) -> Any:
        """Convolve ``x``. ``operands`` go to the Binary and PRelu entries that have none, in chain order.

        ``scales`` and ``zero_points`` may replace the layer's "src" and "dst" values for this call.
        """
        if scales is None and zero_points is None:
            result = self._shortcuts.run(x, operands, out)
            if result is not None:
                return result
            if ready := self._ready.get(signature(x, out, *operands)):
                route, values, packed = ready
                operands = tuple(self._request.operands(operands)) if self._owns_operands else operands
                return route.run(values, packed, x, operands, out)
        return self._call_slowly(x, operands, scales, zero_points, out)

    def _call_slowly(self, x: Any, operands: tuple[Any, ...], scales: Any, zero_points: Any, out: Any) -> Any:
        if len(operands) != self._passed_operands:
            raise InvalidArgument(
                f"the post-ops take {self._passed_operands} operands with the call, not {len(operands)}"
            )
        x, target = as_data(x, "x"), None if out is None else as_output(out, "out")
        operands = tuple([as_data(operand, f"operand {index}") for index, operand in enumerate(operands)])
        key = layouts(x, target, *operands)
        request = self._request
        if scales is not None or zero_points is not None:
            request = self._overridden(scales, zero_points)
        if request is not self._request:
            key = key, quantization_key(request.scales, request.zero_points)
        if self._owns_operands:
            operands = tuple(request.operands(operands))

        generation = caches.generation
        ready = self._ready.get(key)
        if ready is None:
            route = Route(request, x, operands, target, reuses_weights=True)
            ready = self._ready.put(key, (route, *self._prepare(route, request, generation)), generation)
            if route.is_direct and type(key) is bytes and not (self._owns_operands or verbose.enabled):
                self._shortcuts.add(key, route.descriptor, *ready[1:], generation)
        route, values, packed = ready
        if request is not self._request:
            values = route.bind(request)
        result = returned(route.run(values, packed, x, operands, target), x)
        return result if out is None else out

    def _prepare(self, route: Route, request: Request, generation: int) -> tuple[Values, Any]:
        """The values and packed weights for a route, which input sizes share where they can."""
        descriptor = route.descriptor
        staged = [stage["weights"].dtype for stage in getattr(descriptor, "stages", ())]
        key = type(descriptor), descriptor.pack_key, descriptor.weights.dtype, *staged
        known = self._packings.get(key)
        if known is None:
            values = route.bind(request)
            return self._packings.put(key, (values, descriptor._pack(values)), generation)
        weights = known[0].arrays["weights"]
        return route.bind(request if weights is request.weights else request._replace(weights=weights)), known[1]

    def _overridden(self, scales: Any, zero_points: Any) -> Request:
        request = self._request
        scales = as_arrays(keyed_by_argument(scales, "a call's scales", ("src", "dst")), "scales")
        zero_points = as_arrays(keyed_by_argument(zero_points, "a call's zero_points", ("src", "dst")), "zero_points")
        if not (scales or zero_points):
            return request
        if "src" in scales and request.bias is not None and np.can_cast(request.bias.dtype, INT32, "same_kind"):
            raise InvalidArgument(
                "cannot override scales['src'] beside an integer bias, which is in units of the old scale; "
                "give the layer a float bias"
            )
        return request._replace(scales={**request.scales, **scales}, zero_points={**request.zero_points, **zero_points})

    def __getstate__(self) -> dict[str, Any]:
        """Plain weights and settings, which load on any CPU."""
        request = self._request
        state = request.settings.problem() | {"version": STATE_VERSION, "w": request.weights, "bias": request.bias}
        state.update({name: getattr(request.settings, name) for name in ("padding_mode", "channel_axis", "dtype")})
        state.update(scales=request.scales, zero_points=request.zero_points, extras=dict(request.settings.extras))
        state["post_ops"] = [
            (type(entry).__name__, {field.name: getattr(entry, field.name) for field in dataclasses.fields(entry)})
            for entry in request.post_ops
        ]
        if request.output_padding is not None:
            state["output_padding"] = request.output_padding
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        arguments = dict(state)
        version = arguments.pop("version")
        if version != STATE_VERSION:
            raise InvalidArgument(f"this layer was pickled in format {version}; this pdkit reads {STATE_VERSION}")
        arguments["post_ops"] = [getattr(post_ops, kind)(**fields) for kind, fields in state["post_ops"]]
        constructor: Any = (ConvTranspose if "output_padding" in arguments else Conv).__init__
        constructor(self, **arguments)

    def __repr__(self) -> str:
        weights, (_, stride, dilation, padding, groups) = self._request.weights, self._request.settings.window
        geometry = f"{stride=} {padding=} {dilation=} {groups=}"
        return f"<pdkit.{type(self).__name__} {weights.dtype} weights {weights.shape} {geometry}>"


class Conv(_Layer):
    """``conv`` with its own packed copy of the weights. It pickles, and threads may share it."""

    def __init__(
        self,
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
    ) -> None:
        w = as_data(w, "w")
        choices = padding_mode, channel_axis, dtype, algorithm, implementation, extras
        settings = make_settings(w.shape, stride, padding, dilation, groups, *choices)
        self._own(make_request(settings, w, bias, scales, zero_points, post_ops))


class ConvTranspose(_Layer):
    """``conv_transpose`` with its own packed copy of the weights. It pickles, and threads may share it."""

    def __init__(
        self,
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
    ) -> None:
        w = as_data(w, "w")
        choices = padding_mode, channel_axis, dtype, algorithm, implementation, extras
        settings = make_settings(w.shape, stride, padding, dilation, groups, *choices)
        self._own(make_request(settings, w, bias, scales, zero_points, post_ops).transposed(output_padding))
