"""NumPy, in whole-array steps that work in place where they can. It sits out what it has no function for."""

import functools
import itertools

import numpy as np


def ways(workload):
    if workload.settings.get("function") == "gelu_erf":
        return {}
    return {"arrays": functools.partial(globals()[workload.call], *workload.arrays(), **workload.settings)}


def linear(x, w, bias):
    y = x @ w.T
    y += bias
    return y


def matmul(a, b, transposed):
    return a @ (b.swapaxes(-1, -2) if transposed else b)


def _pool(combine, fill, x, kernel, stride, padding):
    """One spatial axis after another, with a whole slice for each tap."""
    if padding:
        x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * (x.ndim - 2), constant_values=fill)
    for axis in range(2, x.ndim):
        reach = x.shape[axis] - kernel + 1
        taps = [x[(slice(None),) * axis + (slice(tap, tap + reach, stride),)] for tap in range(kernel)]
        x = combine(*taps[:2])
        for tap in taps[2:]:
            combine(x, tap, out=x)
    return x


def max_pool(x, **window):
    return _pool(np.maximum, -np.inf, x, **window)


def avg_pool(x, **window):
    y = _pool(np.add, 0, x, **window)
    y /= window["kernel"] ** (x.ndim - 2)
    return y


def resize(x, size, mode):
    for axis, new in zip(itertools.count(x.ndim - 1, -1), reversed(size)):
        old = x.shape[axis]
        if mode == "nearest":
            x = x.take(np.arange(new) * old // new, axis)
            continue
        positions = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        before = positions.astype(np.intp)
        low, x = x.take(before, axis), x.take(np.minimum(before + 1, old - 1), axis)
        x -= low
        x *= (positions - before).astype(x.dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
        x += low
    return x


def _inverse_rms(x):
    return 1 / np.sqrt(np.einsum("...i,...i", x, x)[..., None] / x.shape[-1] + 1e-5)


def _standardized(x):
    y = x - x.mean(-1, keepdims=True)
    y *= _inverse_rms(y)
    return y


def layer_norm(x, weight, bias):
    y = _standardized(x)
    y *= weight
    y += bias
    return y


def rms_norm(x, weight):
    y = x * _inverse_rms(x)
    y *= weight
    return y


def group_norm(x, weight, bias, groups):
    y = _standardized(x.reshape(len(x), groups, -1)).reshape(x.shape)
    y *= weight[:, None, None]
    y += bias[:, None, None]
    return y


def softmax(x, axis, log):
    y = x - x.max(axis, keepdims=True)
    if log:
        y -= np.log(np.exp(y).sum(axis, keepdims=True))
    else:
        np.exp(y, out=y)
        y /= y.sum(axis, keepdims=True)
    return y


def reduce(x, how, axis):
    return getattr(x, how)(axis, keepdims=True)


def _logistic(x):
    return 1 / (1 + np.exp(-x))


def activation(x, function):
    if function == "leaky_relu":
        y = x * 0.1
        return np.maximum(x, y, out=y)
    return np.tanh(x) if function == "tanh" else x / (1 + np.exp(-x))


def add_relu(x, other):
    y = x + other
    return np.maximum(y, 0, out=y)


def multiply(x, other):
    return x * other


def _start(x, w_ih, bias, units):
    """Every step's input gates from one product, room for the result, and a state of zeros."""
    steps, batch, inputs = x.shape
    gates = linear(x.reshape(-1, inputs), w_ih, bias).reshape(steps, batch, -1, units)
    return gates, np.empty((steps, batch, units), x.dtype), np.zeros((batch, units), x.dtype)


def lstm(x, w_ih, w_hh, b_ih, b_hh):
    inputs, y, hidden = _start(x, w_ih, b_ih + b_hh, w_hh.shape[1])
    cell = hidden
    for gates, result in zip(inputs, y, strict=True):
        gates += (hidden @ w_hh.T).reshape(gates.shape)
        opened = _logistic(gates)
        cell = opened[:, 1] * cell + opened[:, 0] * np.tanh(gates[:, 2])
        hidden = np.multiply(opened[:, 3], np.tanh(cell), out=result)
    return y


def gru(x, w_ih, w_hh, b_ih, b_hh):
    inputs, y, hidden = _start(x, w_ih, b_ih, w_hh.shape[1])
    for gates, result in zip(inputs, y, strict=True):
        recurrent = linear(hidden, w_hh, b_hh).reshape(gates.shape)
        opened = _logistic(gates[:, :2] + recurrent[:, :2])
        candidate = np.tanh(gates[:, 2] + opened[:, 0] * recurrent[:, 2])
        hidden = np.add(candidate, opened[:, 1] * (hidden - candidate), out=result)
    return y
