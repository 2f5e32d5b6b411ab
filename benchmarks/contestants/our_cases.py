"""pdkit's functions on a case. Like PyTorch's, each call packs its weights and allocates its result."""

from functools import partial

import pdkit


def call(case, arrays, **options):
    if case.direction == "forward":
        return partial(pdkit.conv, *arrays, **case.geometry, **options)
    if case.direction == "data":
        return partial(pdkit.conv_backward_data, *arrays, case.src_shape, **case.geometry, **options)
    both = partial(pdkit.conv_backward_weights, *arrays, case.weights_shape, **case.geometry, **options)
    return lambda: both()[0]


def ways(case):
    return {"function": call(case, case.arrays())}
