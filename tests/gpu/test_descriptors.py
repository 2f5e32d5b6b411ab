import subprocess
import sys

import numpy as np
import pytest

import pdkit
from pdkit import Attributes, Binary, Eltwise, MemoryDesc, Sum, ZeroPoint
from tests.gpu.helpers import host
from tests.support import assert_same, small_integers

pytestmark = pytest.mark.peers


def on_gpu(*shape, dtype=np.int8):
    return MemoryDesc(shape, dtype, device="cuda:0")


X, W, Y = on_gpu(1, 2, 5), on_gpu(4, 2, 3), on_gpu(1, 4, 3)


@pytest.mark.usefixtures("interpreted")
def test_the_interpreter_takes_cpu_tensors(gpu, torch, rng):
    x, w, dy = (small_integers(rng, desc.shape) for desc in (X, W, Y))
    tensors = {"x": torch.tensor(x), "w": torch.tensor(w), "dy": torch.tensor(dy)}
    src, weights, dst = map(MemoryDesc.of, tensors.values())
    forward = gpu.GpuConvolutionForward.create(src=src, weights=weights)
    data = gpu.GpuConvolutionBackwardData.create(diff_src=src, weights=weights, diff_dst=dst)
    gradient = gpu.GpuConvolutionBackwardWeights.create(src=src, diff_weights=weights, diff_dst=dst)
    assert [pd.name[:7] for pd in (forward, data, gradient)] == ["GpuGemm"] * 3
    assert_same(forward(src=tensors["x"], weights=tensors["w"]), pdkit.conv(x, w))
    assert_same(data(diff_dst=tensors["dy"], weights=tensors["w"]), pdkit.conv_backward_data(dy, w, x.shape))
    assert_same(gradient(src=tensors["x"], diff_dst=tensors["dy"]), pdkit.conv_backward_weights(x, dy, w.shape)[0])


@pytest.mark.parametrize(
    ("problem", "name"),
    [({"weights": W}, "GpuGemmForward"), ({"weights": on_gpu(4, 1, 3), "groups": 2}, "GpuDepthwiseForward")],
)
def test_dispatch_follows_the_device(gpu, problem, name):
    chosen = pdkit.ConvolutionForward.create(src=X, **problem)
    assert (chosen.name, chosen.dst.device) == (name, "cuda:0")
    assert isinstance(chosen, gpu.GpuConvolutionForward)
    on_cpu = {"src": MemoryDesc(X.shape, X.dtype), "weights": MemoryDesc(W.shape, W.dtype)}
    assert not any(verdict.name.startswith("Gpu") for verdict in pdkit.ConvolutionForward.explain(**on_cpu))


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        ({"attr": Attributes(zero_points={"weights": ZeroPoint(per_channel=True)})}, "not one per channel"),
        ({"attr": Attributes(post_ops=[pdkit.Depthwise(on_gpu(4, 1, 1))])}, "does not support depthwise"),
        ({"algorithm": "winograd"}, "does not support winograd"),
        ({"src": on_gpu(1, 2, 5, dtype="f8"), "weights": on_gpu(4, 2, 3, dtype="f8")}, "src is float64"),
        ({"src": on_gpu(1, 2, 2**30)}, "elements are over the limit"),
        ({"src": on_gpu(1, 2**17, 1), "weights": on_gpu(1, 2**17, 1)}, "products in an integer sum"),
    ],
)
def test_forward_declines_with_a_reason(gpu, problem, reason):
    with pytest.raises(pdkit.Unimplemented, match=f"GpuGemmForward: .*{reason}"):
        pdkit.ConvolutionForward.create(**{"src": X, "weights": W, **problem})


@pytest.mark.parametrize(
    ("attr", "accepted"),
    [
        (Attributes(post_ops=[Sum(2), Eltwise("tanh")], zero_points={"src": ZeroPoint(per_channel=True)}), True),
        (Attributes(zero_points={"weights": ZeroPoint()}), False),
        (Attributes(post_ops=[Sum(1, 3)]), False),
        (Attributes(post_ops=[Eltwise("relu"), Sum()]), False),
        (Attributes(post_ops=[Eltwise("relu")] * 2), False),
        (Attributes(post_ops=[Binary("add", X)]), False),
    ],
)
def test_backward_data_attributes(gpu, attr, accepted):
    *_, verdict = gpu.GpuConvolutionBackwardData.explain(diff_src=X, weights=W, diff_dst=Y, attr=attr)
    assert verdict.accepted == accepted
    assert accepted or verdict.reason.startswith("backward data takes")


def test_a_descriptor_on_device_arrays(cuda, rng):
    x, w = small_integers(rng, X.shape, np.int8), small_integers(rng, W.shape, np.int8)
    pd = pdkit.ConvolutionForward.create(src=MemoryDesc.of(cuda(x)), weights=W, bias=on_gpu(4, dtype=np.int32))
    packed, bias = pd.pack(cuda(w), None), np.arange(4, dtype=np.int32)
    assert_same(host(pd(src=cuda(x), packed=packed, bias=cuda(bias))), pdkit.conv(x, w, bias))
    for weights in {"packed": packed}, {"weights": cuda(w)}:
        with pytest.raises(pdkit.InvalidArgument, match="could overflow int32"):
            pd(src=cuda(x), bias=cuda(bias + (2**31 - 5)), **weights)
    with pytest.raises(pdkit.InvalidArgument, match="src is on cpu, and the descriptor is for cuda:0"):
        pd(src=x, packed=packed, bias=cuda(bias))
    with pytest.raises(pdkit.InvalidArgument, match="packed must come from pack"):
        pd(src=cuda(x), packed=cuda(w), bias=cuda(bias))
    with pytest.raises(pdkit.InvalidArgument, match="weights has shape"):
        pd.pack(cuda(w[1:]), None)
    with pytest.raises(pdkit.InvalidArgument, match="weights is on cpu"):
        pd.pack(w, None)


def test_a_registered_subclass_comes_first(gpu, cuda):
    class Sevens(gpu.GpuConvolutionForward):
        def execute(self, ctx):
            gpu.as_tensor(ctx["dst"]).fill_(7)

    pdkit.register(Sevens)
    try:
        result = pdkit.conv(cuda(np.ones(X.shape, "f4")), cuda(np.ones(W.shape, "f4")))
    finally:
        pdkit.unregister(Sevens)
    assert_same(host(result), np.full(Y.shape, 7, "f4"))


def test_the_back_end_loads_on_first_use_and_names_its_extra():
    program = """
import sys, pdkit
pdkit.conv([[1.0]], [[[1.0]]])
assert not {"pdkit.gpu", "torch", "triton"} & sys.modules.keys()
sys.modules["torch"] = None
class OnDevice:
    __dlpack_device__ = lambda self: (2, 0)
pdkit.conv(OnDevice(), OnDevice())
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert errors.endswith("ImportError: GPU arrays need torch: pip install torch triton ml_dtypes\n")
