"""pdkit, through its public calls."""

from functools import partial

import pdkit


def ways(workload):
    x, *others = workload.arrays()
    return {"last" if workload.channels_last else "first": partial(prepare(workload, others), x)}


def prepare(workload, others):
    """A function of the source alone."""
    return globals()[workload.call](*others, **workload.settings)


def linear(w, bias):
    return pdkit.Linear(w, bias)


def matmul(b, transposed):
    return partial(pdkit.matmul, b=b.swapaxes(-1, -2) if transposed else b)


def max_pool(**window):
    return partial(pdkit.max_pool, **window)


def avg_pool(**window):
    return partial(pdkit.avg_pool, **window)


def resize(size, mode):
    return partial(pdkit.resize, size=size, mode=mode)


def layer_norm(weight, bias):
    return partial(pdkit.layer_norm, weight=weight, bias=bias)


def rms_norm(weight):
    return partial(pdkit.rms_norm, weight=weight, eps=1e-5)


def group_norm(weight, bias, groups):
    return partial(pdkit.group_norm, groups=groups, weight=weight, bias=bias)


def softmax(axis, log):
    return partial(pdkit.softmax, axis=axis, log=log)


def reduce(how, axis):
    return partial(pdkit.reduce, name=how, axis=axis, keepdims=True)


def activation(function):
    entry = pdkit.Eltwise("relu", 0.1) if function == "leaky_relu" else pdkit.Eltwise(function)
    return partial(pdkit.elementwise, post_ops=[entry])


def add_relu(other):
    return partial(pdkit.elementwise, post_ops=[pdkit.Binary("add", other), pdkit.Eltwise("relu")])


def multiply(other):
    return partial(pdkit.elementwise, post_ops=[pdkit.Binary("mul", other)])


def lstm(w_ih, w_hh, b_ih, b_hh):
    layer = pdkit.LSTM(w_ih, w_hh, (b_ih, b_hh))
    return lambda x, **keywords: layer(x, **keywords)[0]


def gru(w_ih, w_hh, b_ih, b_hh):
    layer = pdkit.GRU(w_ih, w_hh, (b_ih, b_hh))
    return lambda x, **keywords: layer(x, **keywords)[0]
