"""Normalisation, softmax, reductions and element-wise functions against PyTorch in float64, on seeded problems."""

import numpy as np
import pytest

import pdkit
from tests.support import assert_close, in_layout

pytestmark = pytest.mark.peers


def pairs(rng, x):
    """Our result and PyTorch's, for each function."""
    import torch
    import torch.nn.functional as F

    t, axis, groups = torch.from_numpy(x).double(), int(rng.integers(x.ndim)), int(rng.choice([1, 2, x.shape[1]]))
    axes, trailing = tuple({axis, int(rng.integers(x.ndim))}), tuple(range(axis, x.ndim))
    w, b = rng.standard_normal((2, *x.shape[axis:])).astype(x.dtype)
    tw, tb = (torch.from_numpy(np.array(each)).double() for each in (w, b))
    yield pdkit.layer_norm(x, w, b, axis=trailing), F.layer_norm(t, w.shape, tw, tb)
    yield pdkit.rms_norm(x, w, axis=trailing), F.rms_norm(t, w.shape, tw, 1e-5)
    w, b = rng.standard_normal((2, x.shape[1])).astype(x.dtype)
    yield pdkit.group_norm(x, groups, w, b), F.group_norm(t, groups, torch.tensor(w).double(), torch.tensor(b).double())
    yield pdkit.softmax(x, axis), t.softmax(axis)
    yield pdkit.softmax(x, axis, log=True), t.log_softmax(axis)
    for name, theirs in {"sum": t.sum, "mean": t.mean, "max": t.amax, "min": t.amin}.items():
        yield pdkit.reduce(x, name, axes), theirs(axes)
    for name, theirs in {"erf": torch.erf, "sin": torch.sin, "cos": torch.cos, "gelu_erf": F.gelu}.items():
        yield pdkit.elementwise(x, [pdkit.Eltwise(name)]), theirs(t)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-13), ("f4", 3e-6)])
def test_seeded_problems(isa, dtype, tolerance):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        shape = rng.integers(2, 4), 2 * rng.integers(2, 24), *rng.integers(4, 20, rng.integers(1, 3))
        x = in_layout(rng.normal(1, 2, shape).astype(dtype), seed % 2)
        for ours, theirs in pairs(rng, x):
            assert_close(ours, theirs.numpy(), tolerance)
