"""The gradients of convolution and of transposed convolution."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from pdkit._arrays.dtypes import FLOAT64, is_integer, name_of, promote, real_for
from pdkit._arrays.intake import Array, as_data, as_output, check_one_device, returned
from pdkit._arrays.overlap import check_disjoint
from pdkit._framework.context import Values
from pdkit._framework.layouts import allocate, conformed, layouts
from pdkit._runtime import caches
from pdkit.attributes import Attributes
from pdkit.errors import InvalidArgument
from pdkit.memory import Dims, MemoryDesc, as_dims, dense
from pdkit.post_ops import PostOp
from pdkit.primitives.convolution.axes import Axes
from pdkit.primitives.convolution.backward import ConvolutionBackwardWeights
from pdkit.primitives.convolution.functions import run_once
from pdkit.primitives.convolution.geometry import check_shape
from pdkit.primitives.convolution.padding_modes import Border
from pdkit.primitives.convolution.request import Request, Settings, make_request, make_settings

_NO_VALUES = Values({}, {}, {})
_weight_routes: caches.Cache[tuple[ConvolutionBackwardWeights, Axes, Border | None]] = caches.Cache(512)


def conv_backward_data(
    diff_dst: ArrayLike,
    w: ArrayLike,
    src_shape: Iterable[int],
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
    """The gradient of ``conv(x, w, ...)`` with respect to ``x``, whose shape is ``src_shape``.

    The "src" scale and zero point belong to ``diff_dst``, and the "dst" ones to the result.
    """
    diff_dst, w = as_data(diff_dst, "diff_dst"), as_data(w, "w")
    choices = padding_mode, channel_axis, dtype, algorithm, implementation, extras
    settings = make_settings(w.shape, stride, padding, dilation, groups, *choices)
    request = make_request(settings, w, None, scales, zero_points, post_ops, as_dims(src_shape, "src_shape"))
    return run_once(request, diff_dst, out) if padding_mode == "zeros" else _through_border(request, diff_dst, out)


def _through_border(request: Request, diff_dst: Array, out: Any) -> Any:
    """Backward data onto the padded source, whose border then adds to the places that it was copied from."""
    settings, w, src_shape = request.settings, request.weights, request.src_shape or ()
    common = promote(diff_dst.dtype, w.dtype)[0]
    target = None if out is None else as_output(out, "out")
    dtype = settings.dtype or (common if target is None else target.dtype)
    if request.post_ops or is_integer(common) or is_integer(dtype):
        raise InvalidArgument(f"the gradient of padding_mode={settings.padding_mode!r} takes floats, and no post_ops")
    axes = Axes("diff_dst", diff_dst.shape, w.shape, settings.channel_axis)
    shape = axes.source_of_gradient("src_shape", src_shape, axes.inward_shape(diff_dst.shape), w.shape, settings.window)
    if target is not None:
        check_shape("out", target.shape, src_shape)
        check_one_device({"diff_dst": diff_dst, "out": target})
        check_disjoint(target, "out", {"diff_dst": diff_dst, "w": w})
        if name_of(dtype) != name_of(target.dtype):
            raise InvalidArgument(f"out is {target.dtype}, and dtype asks for {dtype}")

    border = Border(settings.padding_mode, shape, settings.window.padding_for(shape[2:]))
    window = settings.window._replace(padding=border.rest)
    settings = settings._replace(window=window, padding_mode="zeros", dtype=real_for(common))
    padded = run_once(
        request._replace(settings=settings, src_shape=axes.outward_shape(border.padded_shape)), diff_dst, None
    )
    folded = axes.outward(border.fold(axes.inward(as_data(padded, "the gradient"))))
    if target is not None:
        target[...] = folded
    result = returned(folded.astype(dtype, copy=False) if target is None else target, diff_dst)
    return result if out is None else out


def conv_backward_weights(
    x: ArrayLike,
    diff_dst: ArrayLike,
    weights_shape: Iterable[int],
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
) -> tuple[Any, Any]:
    """The gradients of ``conv(x, w, bias, ...)`` with respect to ``w`` and ``bias``."""
    shape = as_dims(weights_shape, "weights_shape")
    choices = padding_mode, channel_axis, dtype, algorithm, implementation, extras
    settings = make_settings(shape, stride, padding, dilation, groups, *choices)
    x = as_data(x, "x")
    diff_weights, diff_bias = _weight_gradient(settings, x, as_data(diff_dst, "diff_dst"), shape)
    return returned(diff_weights, x), returned(diff_bias, x)


def _weight_gradient(settings: Settings, x: Array, diff_dst: Array, shape: Dims) -> tuple[Array, Array]:
    key = settings, shape, layouts(x, diff_dst)
    route = _weight_routes.get(key)
    if route is None:
        generation = caches.generation
        route = _weight_routes.put(key, _weight_route(settings, x, diff_dst, shape), generation)
    descriptor, axes, border = route
    if axes.moved:
        x, diff_dst = axes.inward(x), axes.inward(diff_dst)
    arrays = {name: allocate(desc) for name, desc in descriptor.outputs.items()}
    arrays["src"] = conformed(x, descriptor.src) if border is None else border.pad(x, descriptor.src)
    arrays["diff_dst"] = conformed(diff_dst, descriptor.diff_dst)
    descriptor._run(_NO_VALUES, None, arrays, ())
    return arrays["diff_weights"], arrays["diff_bias"]


def _weight_route(
    settings: Settings, x: Array, diff_dst: Array, shape: Dims
) -> tuple[ConvolutionBackwardWeights, Axes, Border | None]:
    check_one_device({"x": x, "diff_dst": diff_dst})
    axes = Axes("diff_dst", diff_dst.shape, shape, settings.channel_axis)
    axes.source_of_gradient("x", x.shape, axes.inward_shape(diff_dst.shape), shape, settings.window)
    common = promote(x.dtype, diff_dst.dtype)[0].newbyteorder("=")
    common = FLOAT64 if is_integer(common) else common
    problem, border = settings.problem(), None
    src = axes.describe(x, common, x.device)
    if settings.padding_mode != "zeros":
        border = Border(settings.padding_mode, src.shape, settings.window.padding_for(src.shape[2:]))
        src, problem["padding"] = dense(src, border.padded_shape), border.rest
    descriptor = ConvolutionBackwardWeights.create(
        src=src,
        diff_dst=axes.describe(diff_dst, common, x.device),
        diff_weights=MemoryDesc(shape, settings.dtype or common, device=src.device),
        diff_bias=MemoryDesc(shape[:1], settings.dtype or common, device=src.device),
        attr=Attributes(extras=dict(settings.extras)),
        **problem,
    )
    return descriptor, axes, border


def _untransposed(
    settings: Settings, x_shape: Dims, diff_dst: Array, weights_shape: Dims, output_padding: Any
) -> Settings:
    """The settings of the convolution from a transposed convolution's result to its input."""
    if settings.padding_mode != "zeros":
        raise InvalidArgument(f"a transposed convolution has no padding_mode={settings.padding_mode!r}")
    axes, groups = Axes("the input", x_shape, weights_shape, settings.channel_axis), settings.window.groups
    axes.check_channels("the input", x_shape, weights_shape[0], weights_shape, groups)
    batch, _, *sizes = axes.inward_shape(x_shape)
    window, result = settings.window.transposed(tuple(sizes), output_padding)
    check_shape("diff_dst", diff_dst.shape, axes.outward_shape((batch, weights_shape[1] * groups, *result)))
    return settings._replace(window=window)


def conv_transpose_backward_data(
    diff_dst: ArrayLike,
    w: ArrayLike,
    src_shape: Iterable[int],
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
    """The gradient of ``conv_transpose(x, w, ...)`` with respect to ``x``, whose shape is ``src_shape``."""
    diff_dst, w = as_data(diff_dst, "diff_dst"), as_data(w, "w")
    choices = padding_mode, channel_axis, dtype, algorithm, implementation, extras
    settings = make_settings(w.shape, stride, padding, dilation, groups, *choices)
    settings = _untransposed(settings, as_dims(src_shape, "src_shape"), diff_dst, w.shape, output_padding)
    return run_once(make_request(settings, w, None, scales, zero_points, post_ops), diff_dst, out)


def conv_transpose_backward_weights(
    x: ArrayLike,
    diff_dst: ArrayLike,
    weights_shape: Iterable[int],
    *,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    channel_axis: int = 1,
    dtype: DTypeLike | None = None,
    algorithm: str = "auto",
    implementation: type | None = None,
    extras: Mapping[str, Hashable] | None = None,
) -> tuple[Any, Any]:
    """The gradients of ``conv_transpose(x, w, bias, ...)`` with respect to ``w`` and ``bias``."""
    x, diff_dst, shape = as_data(x, "x"), as_data(diff_dst, "diff_dst"), as_dims(weights_shape, "weights_shape")
    choices = padding_mode, channel_axis, dtype, algorithm, implementation, extras
    settings = make_settings(shape, stride, padding, dilation, groups, *choices)
    diff_weights, _ = _weight_gradient(
        _untransposed(settings, x.shape, diff_dst, shape, output_padding), diff_dst, x, shape
    )
    inward = Axes("diff_dst", diff_dst.shape, shape, channel_axis).inward(diff_dst)
    diff_bias = inward.sum((0, *range(2, inward.ndim)), FLOAT64)
    return returned(diff_weights, x), returned(diff_bias.astype(diff_weights.dtype), x)
