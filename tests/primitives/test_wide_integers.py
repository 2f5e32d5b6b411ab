import numpy as np
import pytest

import pdkit

pytestmark = pytest.mark.filterwarnings("error")

W = np.array([[[1, -1]]])
LAYERS = pdkit.Conv(W, padding=(0, 1)), pdkit.ConvTranspose(W, padding=(0, 1))
# Each adds two of the values in an array of shape (1, 1, 2).
CALLS = {
    "conv": lambda x: pdkit.conv(x, W),
    "as weights": lambda x: pdkit.conv(W, x),
    "as a layer's weights": lambda x: pdkit.Conv(x)(W),
    "channels last": lambda x: pdkit.conv(x.reshape(2, 1), W, channel_axis=-1),
    "reflect": lambda x: pdkit.conv(x, W, padding=1, padding_mode="reflect"),
    "bias": lambda x: pdkit.conv(W.astype("i2"), W.astype("i2"), 2 * x[0, 0, :1]),
    "conv_transpose": lambda x: pdkit.conv_transpose(x, W),
    "Conv": LAYERS[0],
    "ConvTranspose": LAYERS[1],
    "backward data": lambda x: pdkit.conv_backward_data(x, W, (1, 1, 3)),
    "folding": lambda x: pdkit.conv_backward_data(x, [[[1]]], (1, 1, 1), padding=(0, 1), padding_mode="replicate"),
    "backward weights": lambda x: pdkit.conv_backward_weights(x, W, (1, 1, 1)),
    "the bias's gradient": lambda x: pdkit.conv_backward_weights(0 * W, x, (1, 1, 1)),
    "transposed backward data": lambda x: pdkit.conv_transpose_backward_data(x, W, (1, 1, 1)),
    "transposed backward weights": lambda x: pdkit.conv_transpose_backward_weights(x, W, (1, 1, 1)),
    "the transposed bias's gradient": lambda x: pdkit.conv_transpose_backward_weights(0 * W, x, (1, 1, 1)),
    "matmul": lambda x: pdkit.matmul(x, W[0, 0]),
    "matmul by bytes": lambda x: pdkit.matmul(x, W[0].T.astype("i1")),
    "as the right factor": lambda x: pdkit.matmul(W, x[0].T),
    "a product's bias": lambda x: pdkit.matmul(W.astype("i2"), W[0].T.astype("i2"), 2 * x[0, 0, :1]),
    "Linear": pdkit.Linear(W[0]),
    "as Linear's weights": lambda x: pdkit.Linear(x[0])(W),
    "sum": lambda x: pdkit.reduce(x, "sum", -1),
}
# Each takes the values as they are.
ONE_SOURCE = {
    "max": lambda x: pdkit.reduce(x, "max"),
    "max_pool": lambda x: pdkit.max_pool(x, 2),
    "avg_pool": lambda x: pdkit.avg_pool(x.reshape(1, 2, 1), 2, channel_axis=-1),
    "resize": lambda x: pdkit.resize(x, 4),
    "elementwise": lambda x: pdkit.elementwise(x, [pdkit.Eltwise("abs")]),
    "softmax": pdkit.softmax,
    "layer_norm": pdkit.layer_norm,
}


@pytest.mark.parametrize("call", CALLS)
def test_each_call_warns_by_its_own_values(call):
    for value in 2**52 + 1, -(2**52) - 1, 2**52 + 1:
        CALLS[call](np.full((1, 1, 2), 2**52 - 2))
        with pytest.warns(RuntimeWarning, match=r"float64, which drops bits beyond 2\*\*53") as caught:
            CALLS[call](np.full((1, 1, 2), value))
        assert caught[0].filename == __file__


@pytest.mark.parametrize("call", ONE_SOURCE)
def test_a_value_that_float64_cannot_hold_warns(call):
    fitting = np.array([[[2**53, 2**53 - 2]]])
    for _ in range(2):
        assert ONE_SOURCE[call](fitting).tolist() == ONE_SOURCE[call](fitting.astype(float)).tolist()
        with pytest.warns(RuntimeWarning, match="float64") as caught:
            ONE_SOURCE[call](fitting + 1)
        assert caught[0].filename == __file__


def test_a_copy_or_a_conversion_needs_no_warning():
    assert pdkit.elementwise([2**62 + 1]).tolist() == [2**62 + 1]
    assert pdkit.elementwise([2**62 + 1], dtype="f8").tolist() == [2**62]
    assert pdkit.elementwise([2**62 + 1], [pdkit.Eltwise("abs")], dtype="u1").tolist() == [255]


@pytest.mark.parametrize(
    ("x", "w"),
    [
        ([2**62 + 1], [1]),
        ([1], [2**53 + 1]),
        ([-(2**63)], [True]),
        (np.uint64([2**64 - 1]), np.int8([1])),
        (np.int32([2**27 + 1]), np.int32([2**26 + 1])),
    ],
)
def test_every_wide_type_warns(x, w):
    with pytest.warns(RuntimeWarning, match="float64"):
        pdkit.conv([x], [[w]])


def test_what_fits_is_exact_and_floats_round_in_silence():
    assert pdkit.conv([[2**53]], [[[1]]]).tolist() == [[2**53]]
    assert pdkit.conv([[2**62 + 1]], [[[1.0]]]).tolist() == [[2**62]]
    assert pdkit.conv(np.zeros((0, 1, 1), int), [[[2**62]]]).size == 0


def test_only_the_weights_of_one_output_count():
    x, w = np.full((2, 1), 2**52), np.ones((2, 4, 1), int)
    assert pdkit.conv_transpose(x, w).tolist() == [[2**53]] * 4
    assert pdkit.conv(x, w.swapaxes(0, 1)).tolist() == [[2**53]] * 4
