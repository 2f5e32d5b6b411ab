"""Device arrays through the functions and layers."""

import contextlib
import pickle
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import pdkit
from pdkit import InvalidArgument
from tests.gpu.helpers import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, check, host
from tests.support import assert_same, channels_last, small_integers

pytestmark = pytest.mark.peers


@pytest.fixture
def x(rng):
    return small_integers(rng, (2, 3, 5, 6))


@pytest.fixture
def w(rng):
    return small_integers(rng, (3, 3, 3, 3))


class Foreign:
    """An array of some library other than PyTorch."""

    def __init__(self, tensor, device=(2, 0)):
        self.tensor, self.device = tensor, device

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=Foreign)


class Reversed(Foreign):
    strides = (-4,)

    def copy(self):
        return Foreign(self.tensor.flip(0))


@pytest.fixture
def foreign(gpu, cuda, torch, monkeypatch):
    if gpu.descriptors.INTERPRETED:  # PyTorch would ask for a CUDA stream
        monkeypatch.setattr(torch.utils.dlpack, "from_dlpack", lambda array: array.tensor)
    return lambda array: Foreign(cuda(array))


def test_the_result_is_a_tensor_in_the_order_of_the_input(cuda, torch, x, w):
    assert check(cuda, pdkit.conv, FORWARD, x, w).is_contiguous()
    assert check(cuda, pdkit.conv, FORWARD, channels_last(x), w).is_contiguous(memory_format=torch.channels_last)
    assert check(cuda, pdkit.conv, FORWARD, np.moveaxis(x[0], 0, -1).copy(), w, channel_axis=-1).is_contiguous()


def test_another_library_gets_its_own_kind_back(foreign, x, w):
    calls = [
        lambda on: pdkit.conv(on(x), on(w)),
        lambda on: pdkit.ConvTranspose(on(w))(on(x)),
        lambda on: pdkit.conv_backward_data(on(x), on(w), x.shape, padding=1, padding_mode="reflect"),
        lambda on: pdkit.conv_backward_weights(on(x), on(x), w.shape, padding=1)[0],
        lambda on: pdkit.conv_transpose_backward_weights(on(x), on(x), w.shape, padding=1)[1],
    ]
    for call in calls:
        result = call(foreign)
        assert type(result) is Foreign
        assert_same(host(result.tensor), call(np.asarray))
    out = foreign(np.zeros_like(x))
    assert pdkit.conv(foreign(x), foreign(w), padding=1, out=out) is out
    assert_same(host(out.tensor), pdkit.conv(x, w, padding=1))


def test_a_reversed_view_is_read_through_a_copy(foreign, cuda, x, w):
    assert_same(host(pdkit.conv(Reversed(cuda(x)), foreign(w)).tensor), pdkit.conv(x[::-1], w))
    with pytest.raises(InvalidArgument, match="out is read-only"):
        pdkit.conv(foreign(x), foreign(w), padding=1, out=Reversed(cuda(x)))


class Described:
    """An array with only the CUDA array interface, as Numba's and PyCUDA's are."""

    def __init__(self, tensor, read_only=False, **more):
        self.tensor, strides = tensor, tuple(4 * step for step in tensor.stride())
        layout = {"shape": tuple(tensor.shape), "strides": strides, "typestr": "<f4", "version": 3}
        self.__cuda_array_interface__ = {**layout, "data": (tensor.data_ptr(), read_only), **more}


class Managed(Described):
    def __dlpack__(self, **options):
        raise AssertionError("PyTorch refuses this kind of device")

    def __dlpack_device__(self):
        return 13, 0


@pytest.fixture
def described(gpu, cuda, torch, monkeypatch):
    def as_tensor(array, device):
        assert array.__cuda_array_interface__["data"][1] is False, "PyTorch refuses read-only arrays"
        return torch.from_numpy(np.asarray(SimpleNamespace(__array_interface__=array.__cuda_array_interface__)))

    if gpu.descriptors.INTERPRETED:
        monkeypatch.setattr(torch, "as_tensor", as_tensor)
    monkeypatch.setattr(torch.cuda, "synchronize", mock.Mock())
    return lambda array, **more: Described(cuda(array), **more)


def test_the_cuda_array_interface_is_enough(described, cuda, torch, x, w):
    wanted = pdkit.conv(x, w, padding=1)
    assert_same(host(pdkit.conv(described(x, read_only=True), cuda(w), padding=1)), wanted)
    assert torch.cuda.synchronize.call_count == 0
    for out in described(np.zeros_like(x)), Managed(cuda(np.zeros_like(x))):
        assert pdkit.Conv(Managed(cuda(w)), padding=1)(described(x, stream=1), out=out) is out
        assert_same(host(out.tensor), wanted)
    assert torch.cuda.synchronize.call_count == 2


def test_what_cannot_be_borrowed_is_refused_by_name(interpreted, described, foreign, cuda, torch, monkeypatch, x, w):
    frozen = np.zeros_like(x)
    frozen.flags.writeable = False
    flagged, immutable = foreign(frozen), foreign(frozen)
    flagged.__dlpack__ = frozen.__dlpack__
    immutable.__cuda_array_interface__ = described(x, read_only=True).__cuda_array_interface__
    for out in flagged, immutable, described(frozen, read_only=True):
        with pytest.raises(InvalidArgument, match="out is read-only"):
            pdkit.conv(cuda(x), cuda(w), padding=1, out=out)
        assert not out.tensor.any()
    sources = {
        "x is in CUDA managed memory": Foreign(cuda(x), (13, 0)),
        "x has a mask": described(x, mask=described(x)),
        "x has negative strides": described(x, strides=(0, 0, 0, -4)),
    }
    for message, source in sources.items():
        with pytest.raises(InvalidArgument, match=message):
            pdkit.conv(source, cuda(w))
    monkeypatch.setattr(torch, "as_tensor", lambda array, device: array.owner.tensor.clone())
    with pytest.raises(InvalidArgument, match="x is on another GPU"):
        pdkit.conv(described(x), cuda(w))
    monkeypatch.setattr(torch.utils.dlpack, "from_dlpack", mock.Mock(side_effect=BufferError("no export")))
    with pytest.raises(InvalidArgument, match="x is not an array: no export"):
        pdkit.conv(foreign(x), cuda(w))


def test_views_and_mixed_types(cuda, x, w):
    out = cuda(np.ones((2, 3, 3, 4), np.float32))
    post_ops = [pdkit.Sum(), pdkit.Binary("mul", 2)]
    weights = cuda(w[:1].astype(np.int16)).expand(3, -1, -1, -1)
    pdkit.conv(cuda(x)[..., 2:], weights, cuda(np.arange(3)), post_ops=post_ops, out=out[..., ::2])
    wanted = np.ones(out.shape, np.float32)
    pdkit.conv(x[..., 2:], w[[0, 0, 0]], np.arange(3), post_ops=post_ops, out=wanted[..., ::2])
    assert_same(host(out), wanted)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular", "symmetric"])
def test_padding_modes(cuda, x, w, mode):
    keywords = {"padding": 2, "dilation": 2, "padding_mode": mode}
    check(cuda, pdkit.conv, FORWARD, x, w, **keywords)
    check(cuda, pdkit.conv_backward_data, BACKWARD_DATA, x, w, x.shape, out=np.zeros_like(x), **keywords)
    check(cuda, pdkit.conv_backward_weights, BACKWARD_WEIGHTS, x, x, w.shape, **keywords)


def test_gradients_of_a_transposed_convolution(cuda, rng, x, w):
    diff_dst = small_integers(rng, (2, 3, 11, 13))
    check(cuda, pdkit.conv_transpose_backward_data, FORWARD, diff_dst, w, x.shape, stride=2)
    check(cuda, pdkit.conv_transpose_backward_weights, BACKWARD_WEIGHTS, x, diff_dst, w.shape, stride=2)


def test_a_layer_owns_its_weights_and_takes_any_size(cuda, rng):
    w, bias = small_integers(rng, (4, 3, 3), np.int8), np.arange(4.0)
    keywords = {"scales": {"src": 0.1, "weights": 0.01}, "post_ops": [pdkit.Binary("add")], "padding": "same"}
    weights = cuda(w)
    layer, wanted = pdkit.Conv(weights, cuda(bias), **keywords), pdkit.Conv(w, bias, **keywords)
    weights.zero_()
    for size, zero_points in (5, None), (9, {"src": 3}), (9, {"src": 200}), (5, None):
        x, residual = small_integers(rng, (1, 3, size), np.uint8), small_integers(rng, size)
        got = layer(cuda(x), cuda(residual), zero_points=zero_points)
        assert_same(host(got), wanted(x, residual, zero_points=zero_points))
    assert_same(host(pickle.loads(pickle.dumps(layer))(cuda(x), cuda(residual))), wanted(x, residual))


@pytest.fixture
def stream(interpreted, gpu, torch, monkeypatch):
    """Stands in for the current stream, and records what is asked of it."""
    stream = mock.Mock()
    for module in gpu.data_directions, gpu.descriptors:
        monkeypatch.setattr(module, "entered", lambda _: contextlib.nullcontext(stream))
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, used: used.holds(tensor))
    return stream


def test_what_a_layer_keeps_is_safe_on_other_streams(cuda, stream, x, w):
    x, w = cuda(x.astype(np.int8)), cuda(w.astype(np.int8))
    pdkit.conv(x, w, zero_points={"src": 3})
    assert stream.synchronize.call_count == 0
    layer = pdkit.Conv(w, zero_points={"src": 3})
    # Once for the weights, and once for the offsets of each new zero point.
    for zero_point, waits in (3, 2), (3, 0), (4, 1):
        stream.reset_mock()
        layer(x, zero_points={"src": zero_point})
        assert stream.synchronize.call_count == waits
        held = {tuple(call.args[0].shape) for call in stream.holds.call_args_list}
        assert held >= {(1, 3, 9, 3), (1, 3), (3,)}  # weights, offsets and zero points


def test_a_result_is_exported_with_its_device_current(interpreted, gpu, torch, monkeypatch):
    current = []

    @contextlib.contextmanager
    def device(place):
        current.append(place.index)
        yield
        current.pop()

    monkeypatch.setattr(gpu.arrays, "torch_device", torch.device)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "current_stream", mock.Mock())
    array = gpu.arrays.CudaArray(torch.ones(1), "cuda:1", lambda _: current.copy())
    assert array.export(array) == [1]


def test_arrays_on_different_devices_are_named(foreign, cuda, x, w):
    calls = {
        "x on cuda:0, w on cpu": lambda: pdkit.conv(cuda(x), w),
        "x on cpu, w on cuda:0": lambda: pdkit.Conv(cuda(w))(x),
        "x on cuda:0, w on cuda:1": lambda: pdkit.conv(cuda(x), Foreign(cuda(w), (2, 1))),
        "bias on cpu": lambda: pdkit.conv(cuda(x), cuda(w), np.ones(3)),
        "out on cpu": lambda: pdkit.conv(cuda(x), cuda(w), padding=1, out=x),
        "out on cuda:0": lambda: pdkit.conv(x, w, padding=1, out=cuda(x)),
        "operand 0 on cpu": lambda: pdkit.conv(cuda(x), cuda(w), padding=1, post_ops=[pdkit.Binary("add", x)]),
        "x on cpu, diff_dst on cuda:0": lambda: pdkit.conv_backward_weights(x, cuda(x), w.shape, padding=1),
    }
    for message, call in calls.items():
        with pytest.raises(InvalidArgument, match=f"different devices: .*{message}"):
            call()


def test_bad_device_arrays(cuda, x, w):
    tensor, weights = cuda(x), cuda(w)
    calls = {
        "out overlaps the input": lambda: pdkit.conv(tensor, weights, out=tensor[..., 2:, 2:]),
        "out overlaps itself": lambda: pdkit.conv(tensor, weights, padding=1, out=cuda(x[:1]).expand(x.shape)),
        "x is torch.complex64": lambda: pdkit.conv(tensor * 1j, weights),
        "w requires grad": lambda: pdkit.conv(tensor, cuda(w).requires_grad_()),
        "'src'. is on cuda:0, and must be on the CPU": lambda: pdkit.conv(tensor, weights, scales={"src": cuda(1.0)}),
        "x is on rocm:0, for which pdkit has no back end": lambda: pdkit.conv(Foreign(tensor, (10, 0)), weights),
    }
    for message, call in calls.items():
        with pytest.raises(InvalidArgument, match=message):
            call()
    assert_same(host(tensor), x)


def test_a_missing_gpu_is_reported(gpu, torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(pdkit.Unimplemented, match=r"on cuda:7, and PyTorch .* finds no GPU"):
        pdkit.Conv(Foreign(None, (2, 7)))
