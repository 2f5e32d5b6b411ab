"""What the files beside this one hold, as release 0.1.0 pickled it. Never write them again: users have such files."""

import numpy as np

import pdkit
from pdkit import Attributes, Binary, Depthwise, Eltwise, MemoryDesc, PRelu, Scale, Sum, ZeroPoint


def ramp(shape, dtype="f4"):
    return (np.arange(np.prod(shape)) * 7 % 5).reshape(shape).astype(dtype)


def post_ops():
    fused = Depthwise(MemoryDesc((4, 1, 3), "i1"), stride=2, padding=[(0, 1)], scales={"src": Scale()}, src_dtype="u1")
    operand = MemoryDesc((1, 4, 3), "f4", (48, 4, 16))
    return [Eltwise("elu", 0.5), Binary("sub", operand, scale=2, zero_point=1), PRelu(operand), fused, Sum(0.5, 3)]


def attributes():
    scales, zero_points = {"weights": Scale(True, "f2", (2,))}, {"src": ZeroPoint(True)}
    return Attributes(scales=scales, zero_points=zero_points, post_ops=post_ops(), extras={"gain": 2})


def built_in(base, name):
    """A built-in implementation, found as a user would find it."""
    data, weights = MemoryDesc((1, 1, 1), "f4"), MemoryDesc((1, 1, 1), "f4")
    tensors = {"src": data} if base is pdkit.ConvolutionForward else {"diff_src": data, "diff_dst": data}
    return next(each.implementation for each in base.explain(weights=weights, **tensors) if each.name == name)


def layers_with_an_implementation():
    """Layers that insist on a built-in class, each with an input."""
    forward, backward = pdkit.ConvolutionForward, pdkit.ConvolutionBackwardData
    fused = {"post_ops": [Depthwise(ramp((64, 1, 3)))]}
    choices = [
        (forward, "DirectForward", (4, 3, 3), {}),
        (forward, "PlanarForward", (1, 1, 9), {}),
        (forward, "DepthwiseForward", (16, 1, 3), {"groups": 16}),
        (forward, "WinogradForward", (4, 3, 3), {"algorithm": "winograd"}),
        (forward, "FusedDepthwiseForward", (64, 3, 1), fused),
        (forward, "TwoStepForward", (64, 3, 3), fused),
        (forward, "ReferenceForward", (4, 3, 3), {}),
        (backward, "DirectBackwardData", (3, 4, 3), {}),
        (backward, "SubpixelBackwardData", (3, 1, 8), {"stride": 4}),
    ]
    for base, name, shape, options in choices:
        kind = pdkit.Conv if base is forward else pdkit.ConvTranspose
        channels = shape[1] * options.get("groups", 1) if base is forward else shape[0]
        yield kind(ramp(shape), implementation=built_in(base, name), **options), ramp((1, channels, 32))


class Pointwise(pdkit.ConvolutionForward):
    supports = frozenset({"post_ops", "depthwise"})

    def configure(self):
        self.gain = 2
        self.scratchpad.child("own").book("sums", self.sums.shape, "f4")

    def execute(self, ctx):
        sums = np.einsum("niw,oi->now", ctx["src"], ctx["weights"][..., 0], out=ctx.scratchpad.child("own")["sums"])
        ctx.finish(self.gain * sums)


class Shifting(pdkit.PrimitiveDescriptor):
    def __init__(self, shift):
        self.shift, desc = shift, MemoryDesc((3,), "f4")
        super().__init__(inputs={"src": desc}, outputs={"dst": desc})

    def execute(self, ctx):
        ctx["dst"][...] = ctx["src"] + self.shift


def descriptors():
    """Those of Python classes, which the release could pickle until their first call, each with a call's arguments."""
    arrays = {"src": ramp((1, 2, 4)), "weights": ramp((2, 2, 1)) - 2, "bias": ramp((2,))}
    problem = {name: MemoryDesc.of(array) for name, array in arrays.items()}
    relu, fused = Attributes(post_ops=[Eltwise("relu")]), Attributes(post_ops=[Depthwise(MemoryDesc((2, 1, 3), "f4"))])
    return [
        (Pointwise(**problem, attr=relu), arrays),
        (Pointwise(**problem, attr=fused), arrays | {"depthwise": Depthwise(ramp((2, 1, 3)))}),
        (built_in(pdkit.ConvolutionForward, "ReferenceForward")(**problem, attr=relu), arrays),
        (Shifting(5), {"src": ramp((3,))}),
    ]


def torch_model():
    """A model for ``convert``, and an input."""
    import torch

    layers = torch.nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"), torch.nn.ConvTranspose2d(3, 2, 2, 2)
    model = torch.nn.Sequential(*layers)
    for parameter in model.parameters():
        parameter.data = torch.from_numpy(ramp(parameter.shape) - 2)
    return model, torch.from_numpy(ramp((1, 2, 4, 5)))
