"""LSTM and GRU against PyTorch in float64."""

import numpy as np
import pytest

import pdkit
from tests.support import assert_close

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_both_directions(isa, name):
    import torch

    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    for _ in range(8):
        steps, samples, features, units = rng.integers(1, (30, 12, 70, 150)).tolist()
        module = getattr(torch.nn, name)(features, units, bidirectional=True, dtype=torch.float64).requires_grad_(False)
        x, states = rng.standard_normal((steps, samples, features)), rng.standard_normal((2, 2, samples, units))
        h, c = torch.from_numpy(states)
        wanted, last = module(torch.from_numpy(x), (h, c) if name == "LSTM" else h)
        last = torch.stack(last, 1) if name == "LSTM" else last
        for reverse, parameters in enumerate(module.all_weights):
            for dtype, tolerance in ("f8", 1e-13), ("f4", 5e-6):
                w_ih, w_hh, *bias = [each.numpy().astype(dtype) for each in parameters]
                layer = getattr(pdkit, name)(w_ih, w_hh, bias, reverse=reverse)
                y, state = layer(x.astype(dtype), states[:, reverse] if name == "LSTM" else states[0, reverse])
                assert_close(y, wanted.chunk(2, -1)[reverse].numpy(), tolerance)
                assert_close(state, last[reverse].numpy(), tolerance)
