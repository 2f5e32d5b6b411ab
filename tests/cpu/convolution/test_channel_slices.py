"""Channel slices of channels-last arrays are read and written where they lie."""

import numpy as np
import pytest

import pdkit
from tests.support import assert_same, by_each_implementation, small_integers, tracing_memory

# Channels in and out, groups, kernel and stride: something for each implementation.
LAYERS = [(32, 24, 1, 3, 1), (20, 24, 1, 1, 1), (32, 32, 32, 3, 2), (2, 1, 1, 3, 1), (3, 20, 1, 5, 2)]


def slice_like(array, first, fill):
    """The values of an (N, H, W, C) array amid other channels, and the whole that it is a slice of."""
    whole = np.full((*array.shape[:-1], array.shape[-1] + 7), fill, array.dtype)
    part = whole[..., first : first + array.shape[-1]]
    part[...] = array
    return part, whole


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("dtype", "weights_type", "fill"), [("f4", "f4", np.nan), ("u1", "i1", 201)])
@pytest.mark.parametrize("kind", [pdkit.Conv, pdkit.ConvTranspose])
@pytest.mark.parametrize(("inputs", "outputs", "groups", "taps", "stride"), LAYERS)
def test_neighbours_are_left_alone(inputs, outputs, groups, taps, stride, kind, dtype, weights_type, fill):
    rng = np.random.default_rng(0)
    channels = (outputs, inputs // groups) if kind is pdkit.Conv else (inputs, outputs // groups)
    x, w = small_integers(rng, (2, 7, 19, inputs), dtype), small_integers(rng, (*channels, taps, taps), weights_type)
    keywords = {"stride": stride, "padding": taps // 2, "groups": groups, "channel_axis": -1, "dtype": "f4"}
    residual = small_integers(rng, kind(w, **keywords)(x).shape)

    def check(implementation):
        layer = kind(w, post_ops=[pdkit.Binary("add")], implementation=implementation, **keywords)
        wanted = layer(x, residual)
        for _ in range(2):  # the second call runs the entry that the first one kept
            out, whole = slice_like(np.full_like(wanted, np.nan), 3, 77)
            layer(slice_like(x, 5, fill)[0], slice_like(residual, 1, np.nan)[0], out=out)
            assert_same(whole, slice_like(wanted, 3, 77)[1], implementation.__name__)

    by_each_implementation(pdkit.ConvolutionForward if kind is pdkit.Conv else pdkit.ConvolutionBackwardData, check)


@pytest.mark.parametrize(("inputs", "outputs", "groups", "taps", "stride"), LAYERS)
def test_no_temporary(inputs, outputs, groups, taps, stride):
    w = np.ones((outputs, inputs // groups, taps, taps), "f4")
    layer, x = pdkit.Conv(w, stride=stride, groups=groups, channel_axis=-1), np.ones((1, 200, 200, inputs), "f4")
    source, out = slice_like(x, 2, 0)[0], slice_like(layer(x), 4, 0)[0]
    layer(source, out=out)
    with tracing_memory() as traced:
        layer(source, out=out)
        assert traced()[1] < min(source.nbytes, out.nbytes) // 10


def test_one_half_of_an_array_may_be_written_from_the_other():
    rng = np.random.default_rng(1)
    both, w = small_integers(rng, (1, 6, 6, 32)), small_integers(rng, (16, 16, 3, 3))
    layer = pdkit.Conv(w, padding=1, channel_axis=-1)
    wanted = np.concatenate([both[..., :16], layer(both[..., :16].copy())], -1)
    layer(both[..., :16], out=both[..., 16:])
    assert_same(both, wanted)
    with pytest.raises(pdkit.InvalidArgument, match="overlap"):
        layer(both[..., :16], out=both[..., 15:31])
