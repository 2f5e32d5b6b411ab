"""The three directions as nested loops over their defining sums, for tiny problems."""

import numpy as np


def _terms(src_shape, weights_shape, dst_shape, stride, padding, dilation, groups):
    """The indices into src, weights and dst of every product."""
    outputs, inputs = weights_shape[0] // groups, weights_shape[1]
    for n, channel, *position in np.ndindex(*dst_shape):
        for tap in np.ndindex(*weights_shape[2:]):
            axes = zip(position, stride, padding, tap, dilation, strict=True)
            at = [place * step - before + k * gap for place, step, (before, _), k, gap in axes]
            if all(0 <= place < size for place, size in zip(at, src_shape[2:], strict=True)):
                for m in range(inputs):
                    yield (n, channel // outputs * inputs + m, *at), (channel, m, *tap), (n, channel, *position)


def forward(x, w, dst_shape, **window):
    sums = np.zeros(dst_shape)
    for src, weights, dst in _terms(x.shape, w.shape, dst_shape, **window):
        sums[dst] += float(x[src]) * float(w[weights])
    return sums


def backward_data(diff_dst, w, src_shape, **window):
    sums = np.zeros(src_shape)
    for src, weights, dst in _terms(src_shape, w.shape, diff_dst.shape, **window):
        sums[src] += float(diff_dst[dst]) * float(w[weights])
    return sums


def backward_weights(x, diff_dst, weights_shape, **window):
    sums = np.zeros(weights_shape)
    for src, weights, dst in _terms(x.shape, weights_shape, diff_dst.shape, **window):
        sums[weights] += float(x[src]) * float(diff_dst[dst])
    return sums
