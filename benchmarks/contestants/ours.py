"""pdkit, through its public calls."""

import itertools
from functools import partial

import numpy as np

import pdkit
from benchmarks import graphs


def _channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def _build(step):
    return pdkit.Conv(step.weights, step.bias, post_ops=[pdkit.Eltwise("relu")] * step.relu, **step.geometry)


def layer(problem, dtype):
    """Like its peers here, it allocates its result."""
    x, step = graphs.layer(problem, dtype)
    return {"first": partial(_build(step), x), "last": partial(_build(step), _channels_last(x))}


def layer_on(threads, problem):
    pdkit.set_num_threads(threads)
    return {"last": layer(problem, "float32")["last"]}


layer_on_one, layer_on_two = partial(layer_on, 1), partial(layer_on, 2)


def kept_call(x, w):
    return {"layer": partial(pdkit.Conv(w, padding=1), x)}


def kept_call_last(x, w):
    call = partial(pdkit.Conv(w, padding=1, channel_axis=-1), np.moveaxis(x, 1, -1).copy())
    return {"layer": (call, lambda y: np.moveaxis(y, -1, 1))}


def plain_call(x, w):
    return {"function": partial(pdkit.conv, x, w, padding=1)}


def plain_call_anew(x, w):
    """The weights differ from the last call's, in their lowest bits."""
    weights = itertools.cycle([w, np.nextafter(w, 0)])
    return {"function": lambda: pdkit.conv(x, next(weights), padding=1)}


def inverse_stft(spectrum, basis, hop):
    inverse = pdkit.ConvTranspose(basis[:, None], stride=hop)
    return {"first": partial(inverse, spectrum), "last": partial(inverse, np.asfortranarray(spectrum))}
