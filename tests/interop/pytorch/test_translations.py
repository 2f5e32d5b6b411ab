"""Each operator that the back end takes, against eager mode. A family is compiled as one function, to save time."""

import pytest

from tests.interop.pytorch.compiling import Compiled, fresh_inference, torch  # noqa: F401

pytestmark = pytest.mark.peers
F = torch.nn.functional


def ramp(*shape, like):
    return torch.arange(torch.Size(shape).numel(), dtype=like.dtype).sin().reshape(shape)


def activations(x):
    positive = x.abs() + 0.5
    return [
        *(each(x) for each in (F.relu, F.relu6, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.gelu, F.elu, F.hardtanh)),
        *(each(x) for each in (torch.sigmoid, torch.tanh, torch.erf, torch.sin, torch.cos, torch.exp, torch.square)),
        *(each(positive) for each in (torch.log, torch.sqrt, torch.rsqrt, torch.reciprocal)),
        F.gelu(x, approximate="tanh"), F.elu(x, 0.3), F.leaky_relu(x), F.leaky_relu(x, negative_slope=2), -x,
        F.softplus(x, 2, 50), F.prelu(x, ramp(4, like=x)), F.prelu(x, ramp(1, like=x) + 2), F.glu(x, 1),
        x.clamp(-0.2), x.clip(max=0.4), x.clamp_min(0), torch.clamp_max(x, 1), F.hardtanh(x, -2, 0.1),
        F.dropout(x, 0.5, training=False) + 1, F.dropout2d(x, 0.0) + 2, x**2, x**3, positive**-0.5, positive.pow(1.7),
    ]  # fmt: skip


def arithmetic(x):
    row, other = ramp(x.shape[3], like=x) + 2, x.cos()
    return [
        x + other, x - row, row - x, x * row, x / row, row / (other + 2), x + 1, 2 + x, x - 3, 3 - x, x * 0.1, -2 * x,
        x / 7, 7 / (other + 2), x.add(other, alpha=0.5), torch.sub(x, other, alpha=2), x.maximum(row), x.minimum(other),
        x / x.shape[2] ** 0.5, x.shape[2] - x, x * 1e-3 * 1e3,
    ]  # fmt: skip


def products(x):
    w, columns = ramp(5, x.shape[3], like=x), x.transpose(2, 3) * 1
    return [
        F.linear(x, w), F.linear(x, w, w[:, 0]), F.linear(x[0, 0, 0], w, bias=w[:, 0]), x @ columns, x @ w[0],
        x[0, 0, 0] @ columns, torch.bmm(x[0], columns[1]), x[0, 0].mm(w.T), torch.addmm(w[:, 0], x[0, 0], w.t()),
        torch.baddbmm(x[0, :, :, :1], x[0], columns[0]), F.scaled_dot_product_attention(x, x.cos(), x[..., 1:]),
        F.scaled_dot_product_attention(x[:, :, 2:], x, x, scale=0.7),
    ]  # fmt: skip


def norms(x):
    weight, bias, width = ramp(4, like=x) + 2, ramp(4, like=x), x.shape[3]
    return [
        F.batch_norm(x, bias, weight), F.batch_norm(x, bias, weight, weight, bias, eps=0.1), F.instance_norm(x),
        F.instance_norm(x, weight=weight, bias=bias), F.instance_norm(x, bias, weight, use_input_stats=False),
        F.group_norm(x, 2), F.group_norm(x, 1, weight, bias, 0.1), F.layer_norm(x, x.shape[1:]),
        F.layer_norm(x, (width,), ramp(width, like=x), ramp(width, like=x)), F.rms_norm(x, (width,), eps=1e-3),
        x.softmax(1), F.softmax(x, dim=-1), F.log_softmax(x, 2), x.sum(), x.sum(1), x.mean((-1, 2), keepdim=True),
        x.amax(0), torch.amin(x, axis=[1, 3]), x.mean(dim=None),
    ]  # fmt: skip


def lengths(x):
    g = ramp(1, 4, 1, 1, like=x)
    return F.normalize(x), F.normalize(x, dim=(2, 3), eps=30), torch._weight_norm(x.contiguous(), g, 1)


def convolutions(x):
    w, bias = ramp(4, 2, 3, 2, like=x), ramp(4, like=x)
    return [
        F.conv2d(x, w, bias, (2, 1), (1, 2), (1, 2), 2), F.conv2d(x, w[..., :1], padding="same", dilation=2, groups=2),
        F.conv2d(input=x[0], weight=w, padding="valid", groups=2), F.conv1d(x[:, :, 0], w[..., 0], bias, [2], groups=2),
        F.conv3d(x[None], w[None, :2], padding=1), F.conv_transpose2d(x, w, bias, 2, 1, (1, 0), 2, (1, 2)),
        F.conv_transpose1d(x[0, :, 0], w[..., 0], stride=3), F.conv_transpose3d(x[None], w[:2, :, None], dilation=2),
    ]  # fmt: skip


def pools(x):
    return [
        F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.max_pool2d(x[0], (2, 3), [], dilation=2),
        F.max_pool1d(x[0].contiguous(), 2, 1), F.max_pool3d(x[None], 2), F.avg_pool1d(x[0, 0], 3), F.avg_pool3d(x, 2),
        F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 3, 2, 1, True, False), F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x[..., :6], (None, 3)), F.adaptive_max_pool2d(x, 1), F.adaptive_avg_pool1d(x[0], 1),
    ]  # fmt: skip


def resampling(x):
    return [
        *(F.interpolate(x, scale_factor=(2, 1.7), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear")),
        *(F.interpolate(x, (26, 3), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear")),
        F.interpolate(x, (1, 20), mode="bilinear", align_corners=True), F.interpolate(x[..., :6], (1, 2), mode="area"),
        F.interpolate(x, scale_factor=0.7, mode="bilinear", recompute_scale_factor=True),
        F.interpolate(x[0], scale_factor=3, mode="linear"), F.interpolate(x[None], 5, mode="trilinear"),
    ]  # fmt: skip


def movement(x):
    n, c, h, w = x.shape
    views = [
        x.reshape(n, -1), x.flatten(2), x.unflatten(1, (2, 2)), x.unsqueeze(4), x[:1].squeeze(0), x.permute(0, 2, 3, 1),
        torch.permute(x, (3, 0, -2, 1)), x.transpose(1, -1), x.mT, x.movedim(1, -1), x[:, :1].expand(-1, 3, -1, -1),
        x[1], x[..., -1], x[:, None, 1:, ::2, -3:], x[0, ..., None, w - 2], x.select(2, -2), x.narrow(3, -3, 2),
        *x.chunk(3, 2), *x.split([1, c - 1], dim=1), *torch.split(x, 3, 1), *x.unbind(1), x.contiguous().view(-1, h, w),
    ]  # fmt: skip
    return [
        *(view * 2 for view in views), x.clone(), x.to(x.dtype) * 1, torch.cat([x, x * 2], 1), torch.cat((x, x), -1),
        torch.stack([x, -x], -2), F.pad(x, (1, -2, 0, 3), value=2), F.pad(x, (0, 0, 0, 0, 1, 0)), F.pixel_shuffle(x, 2),
        *(F.pad(x, (2, 1, 0, 3), mode) for mode in ("reflect", "replicate", "circular")),
        F.pixel_unshuffle(x[..., :4, :6], 2),
    ]  # fmt: skip


FAMILIES = [activations, arithmetic, products, norms, lengths, convolutions, pools, resampling, movement]
# What makes the tests' own weights, and views of those.
MAKING = {"arange", "sin", "reshape", "add", "t", "T"}


def compiled(family, dtype, **keywords):
    layer = torch.nn.Conv2d(3, 4, 1, dtype=dtype)
    return Compiled(lambda x: family(layer(x)), fullgraph=True, **keywords)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=["first", "last"])
@pytest.mark.parametrize("family", FAMILIES)
def test_operators(family, memory_format):
    function = compiled(family, torch.float32)
    function.check(torch.randn(2, 3, 7, 9).contiguous(memory_format=memory_format))
    assert set(function.calls) - MAKING == {"run"}


def sizes(x):
    n, _, h, w = x.shape
    return [
        x / h**0.5, w - x, x.reshape(n, -1) * 2, x[:, 1:, -2, : w // 2] * 2, x.narrow(3, -3, 2) * 2,
        x.split([2, w - 2], 3)[1] * 2, F.pad(x, (0, w % 4, 1, 0)), F.pixel_shuffle(x, 2),
        F.interpolate(x, scale_factor=2), F.interpolate(x, (w, h), mode="bilinear"), F.layer_norm(x, (w,)),
    ]  # fmt: skip


def test_operators_with_sizes_that_change():
    function = compiled(sizes, torch.float64, dynamic=True)
    for shape in (2, 3, 7, 9), (3, 3, 8, 11):
        function.check(torch.randn(shape, dtype=torch.float64), tolerance=1e-12)
    assert function.calls == ["run"]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 5e-3), (torch.bfloat16, 4e-2)])
def test_sixteen_bits(dtype, tolerance):
    function = compiled(lambda x: (arithmetic(x), (x * 1e-3) * 1e5 / 1e4, x.float().softmax(1).to(x.dtype)), dtype)
    function.check(torch.randn(2, 3, 7, 9).to(dtype), tolerance=tolerance)
    assert set(function.calls) - MAKING == {"run"}


OTHER_FORMS = [
    lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
    lambda x: F.interpolate(x, 3, mode="bilinear", antialias=True),
    lambda x: F.interpolate(x, scale_factor=1.1),
    lambda x: F.adaptive_avg_pool2d(x, 4),
    lambda x: F.avg_pool2d(x, 2, divisor_override=3),
    lambda x: F.max_pool2d(x, 2, return_indices=True),
    lambda x: F.batch_norm(x, None, None, training=True),
    lambda x: F.softplus(x, threshold=0.5),
    lambda x: F.normalize(x, p=1),
    lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    lambda x: F.scaled_dot_product_attention(x, x, x, x[..., :7] - torch.inf),
    lambda x: F.pad(x, (-3, 7, 0, 0), "reflect"),
    lambda x: x.div(0.3, rounding_mode="floor"),
    lambda x: x.clamp(1, -1),
    lambda x: x.clamp(min=x.mean()),
    lambda x: x.round(decimals=-1),
    lambda x: F.elu_(x, 1.0, 2.0),
    lambda x: x * torch.add(2.0, 3.0) + torch.mul(2.0, 3),
    lambda x: 2**x,
    lambda x: 0 - x,
    lambda x: x / 0,
    lambda x: (x + 1j).real,
    lambda x: x + x.double(),
    lambda x: x.sum(1, dtype=torch.float64),
    lambda x: x.half().view(torch.bfloat16).isfinite(),
    lambda x: torch.add(x, 1, out=torch.empty_like(x)),
    lambda x: torch.addmm(x[0, 0], x[0, 0, :, :7], x[0, 1], beta=2),
    lambda x: x[:, [2, 0]],
    lambda x: x[:, True],
    lambda x: x[:0] + 1,
]


def test_forms_that_mean_something_else():
    """Each follows a layer of its own, so that it would join that stretch."""
    layer = torch.nn.Conv2d(3, 4, 1)
    function = Compiled(lambda x: [form(layer(x)) for form in OTHER_FORMS], fullgraph=True)
    function.check(torch.randn(2, 3, 7, 9))
