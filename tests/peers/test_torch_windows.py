"""Pooling and resizing against PyTorch in float64."""

import numpy as np
import pytest

import pdkit
from tests.support import assert_close, assert_same, in_layout

pytestmark = pytest.mark.peers


def random_images(rng, count):
    import torch

    for _ in range(count):
        rank = int(rng.integers(1, 4))
        x = rng.standard_normal(
            (rng.integers(1, 3), rng.integers(1, 40), *rng.integers(9, (90, 40, 14)[rank - 1], rank))
        )
        yield rank, in_layout(x, rng.random() < 0.5), torch.from_numpy(x)


def test_pooling(isa):
    from torch.nn import functional

    rng = np.random.default_rng(0)
    for rank, x, tensor in random_images(rng, 30):
        kernel = rng.integers(1, 6, rank)
        window = {"stride": rng.integers(1, 4, rank).tolist(), "padding": rng.integers(0, kernel // 2 + 1).tolist()}
        window["ceil_mode"] = bool(rng.integers(2))
        own = {"max": {"dilation": rng.integers(1, 3, rank).tolist()}, "avg": {"count_include_pad": rng.random() < 0.5}}
        for mode, keywords in own.items():
            wanted = getattr(functional, f"{mode}_pool{rank}d")(tensor, kernel.tolist(), **window, **keywords).numpy()
            for dtype, tolerance in ("f8", 1e-14), ("f4", 1e-6):
                got = getattr(pdkit, f"{mode}_pool")(x.astype(dtype), kernel, **window, **keywords)
                assert_close(got, wanted, tolerance)


def test_resizing(isa):
    from torch.nn.functional import interpolate

    rng = np.random.default_rng(0)
    for rank, x, tensor in random_images(rng, 30):
        factors = rng.choice([0.3, 0.5, 1, 1.5, 1.7, 2, 3], rank).tolist()
        for target in {"size": rng.integers(1, 30, rank).tolist()}, {"scale_factor": factors}:
            assert_same(pdkit.resize(x, **target), interpolate(tensor, **target).numpy(), f"{x.shape} {target}")
            for align_corners in False, True:
                mode = ("linear", "bilinear", "trilinear")[rank - 1]
                wanted = interpolate(tensor, **target, mode=mode, align_corners=align_corners).numpy()
                for dtype, tolerance in ("f8", 1e-13), ("f4", 1e-6):
                    got = pdkit.resize(x.astype(dtype), **target, mode="linear", align_corners=align_corners)
                    assert_close(got, wanted, tolerance)
