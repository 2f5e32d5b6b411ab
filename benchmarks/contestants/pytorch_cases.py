"""PyTorch's functions on a case, with the data in the case's layout."""

from functools import partial

import numpy as np
import torch

import pdkit

torch.set_num_threads(pdkit.get_num_threads())


def ways(case):
    first, second = map(torch.from_numpy, case.arrays())
    rank = len(case.src_shape) - 2
    stride, padding, dilation = (
        np.broadcast_to(value, rank).tolist() for value in (case.stride, case.padding, case.dilation)
    )
    window = [stride, padding, dilation]
    if case.direction == "forward":
        return {"conv": partial(torch.convolution, first, second, None, *window, False, [0] * rank, case.groups)}
    if case.direction == "data":
        reach = (np.array(case.weights_shape[2:]) - 1) * dilation + 1
        unread = ((np.array(case.src_shape[2:]) + 2 * np.array(padding) - reach) % stride).tolist()
        return {"transposed": partial(torch.convolution, first, second, None, *window, True, unread, case.groups)}
    # Like pdkit's, it also takes the gradient of the bias.
    arrays = second, first, torch.empty(case.weights_shape), case.weights_shape[:1]
    wanted = [False, True, True]
    both = partial(torch.ops.aten.convolution_backward, *arrays, *window, False, [0] * rank, case.groups, wanted)
    return {"backward": lambda: both()[1]}
