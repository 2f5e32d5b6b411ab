"""Eager PyTorch in inference mode, on tensors with the strides that pdkit gets."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional

import benchmarks.contestants.pytorch  # noqa: F401 - sets the threads and the mode


def ways(workload):
    tensors = [torch.from_numpy(array) for array in workload.arrays()]
    found = globals()[workload.call](*tensors, **workload.settings)
    return found if type(found) is dict else {"eager": found}


def linear(x, w, bias):
    """Eager, and the two operators that torch.compile chooses from for frozen weights, which are packed once."""
    found = {"eager": partial(functional.linear, x, w, bias)}
    if torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(w, len(x))
        found["oneDNN"] = partial(torch.ops.mkldnn._linear_pointwise, x, packed, bias, "none", [], "")
    if torch.backends.mkl.is_available():
        packed = torch.ops.mkl._mkl_reorder_linear_weight(w, len(x))
        found["MKL"] = partial(torch.ops.mkl._mkl_linear, x, packed, w, bias, len(x))
    return found


def matmul(a, b, transposed):
    return partial(torch.matmul, a, b.mT if transposed else b)


def max_pool(x, kernel, stride, padding):
    return partial(getattr(functional, f"max_pool{x.ndim - 2}d"), x, kernel, stride, padding)


def avg_pool(x, kernel, stride, padding):
    return partial(getattr(functional, f"avg_pool{x.ndim - 2}d"), x, kernel, stride, padding)


def resize(x, size, mode):
    return partial(functional.interpolate, x, size, mode="bilinear" if mode == "linear" else mode)


def layer_norm(x, weight, bias):
    return partial(functional.layer_norm, x, weight.shape, weight, bias)


def rms_norm(x, weight):
    return partial(functional.rms_norm, x, weight.shape, weight, 1e-5)


def group_norm(x, weight, bias, groups):
    return partial(functional.group_norm, x, groups, weight, bias)


def softmax(x, axis, log):
    return partial(torch.log_softmax if log else torch.softmax, x, axis)


def reduce(x, how, axis):
    return partial({"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[how], x, axis, keepdim=True)


def activation(x, function):
    leaky_relu = partial(functional.leaky_relu, negative_slope=0.1)
    known = {"gelu_erf": functional.gelu, "swish": functional.silu, "leaky_relu": leaky_relu, "tanh": torch.tanh}
    return partial(known[function], x)


def add_relu(x, other):
    return lambda: (x + other).relu_()


def multiply(x, other):
    return partial(torch.mul, x, other)


def _recurrent(kind, x, *parameters):
    w_ih, w_hh = parameters[:2]
    module = kind(w_ih.shape[1], w_hh.shape[1]).eval()
    for own, given in zip(module.parameters(), parameters, strict=True):
        own.copy_(given)
    return lambda: module(x)[0]


lstm, gru = partial(_recurrent, nn.LSTM), partial(_recurrent, nn.GRU)
