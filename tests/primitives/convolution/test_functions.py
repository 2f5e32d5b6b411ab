"""What the keywords of ``conv`` mean."""

import itertools

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Eltwise, PRelu, Sum
from tests.support import BFLOAT16, BYTES, FLOATS, assert_same, channels_last, poisoned, reference_conv, small_integers

NUMPY_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
NUMPY_MODES["symmetric"] = "symmetric"


def integers(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [small_integers(rng, shape, dtype) for shape in shapes]


def test_the_kernel_is_not_flipped():
    assert pdkit.conv([[1.0, 2, 3, 4]], [[[1.0, 10, 100]]]).tolist() == [[321, 432]]


def test_a_bare_image_goes_through_as_the_error_suggests():
    image, kernel = integers((5, 6), (2, 3))
    wanted = (np.lib.stride_tricks.sliding_window_view(image, (2, 3)) * kernel).sum((2, 3))
    assert_same(pdkit.conv(image[None], kernel[None, None])[0], wanted)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("channel_axis", [1, -1])
@pytest.mark.parametrize("mode", ["zeros", "reflect"])
def test_axis_conventions_hold_for_data_operands_out_and_gradients(rank, batched, channel_axis, mode):
    batch, sizes = 1 + batched, (6, 5, 7)[:rank]
    x, w, g, slope = integers((batch, 3, *sizes), (4, 3, *[3] * rank), (batch, 4, *sizes), (4, *[1] * rank))

    def theirs(array):
        array = np.moveaxis(array, 1, channel_axis)
        return (array if batched else array[0]).copy()

    plain = {"padding": 1, "padding_mode": mode}
    moved = {**plain, "channel_axis": channel_axis}
    wanted = theirs(pdkit.conv(x, w, post_ops=[PRelu(slope), Binary("add", g)], **plain))
    chain = [PRelu(slope if channel_axis == 1 else slope.ravel()), Binary("add", theirs(g))]
    got = pdkit.conv(theirs(x), w, post_ops=chain, **moved)
    assert_same(got, wanted)
    assert got.flags.c_contiguous
    assert_same(pdkit.Conv(w, post_ops=[chain[0], Sum()], **moved)(theirs(x), out=theirs(g)), wanted)

    diff_src = pdkit.conv_backward_data(theirs(g), w, theirs(x).shape, **moved)
    assert_same(diff_src, theirs(pdkit.conv_backward_data(g, w, x.shape, **plain)))
    gradients = pdkit.conv_backward_weights(theirs(x), theirs(g), w.shape, **moved)
    for got, wanted in zip(gradients, pdkit.conv_backward_weights(x, g, w.shape, **plain), strict=True):
        assert_same(got, wanted)
    assert_same(pdkit.conv_transpose(theirs(g), w, channel_axis=channel_axis), theirs(pdkit.conv_transpose(g, w)))


@pytest.mark.parametrize("mode", ["zeros", "circular"])
def test_the_result_has_the_memory_order_of_the_input(mode):
    x, w = integers((2, 4, 5, 6), (4, 4, 3, 3))
    options = {"padding": 1, "padding_mode": mode}
    for run in (lambda a: pdkit.conv(a, w, **options), lambda a: pdkit.conv_backward_data(a, w, x.shape, **options)):
        assert run(x).flags.c_contiguous
        assert np.moveaxis(run(channels_last(x)), 1, -1).flags.c_contiguous


@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        ({"padding": 2}, ((2, 2), (2, 2))),
        ({"padding": np.int64(1)}, ((1, 1), (1, 1))),
        ({"padding": (1, 2)}, ((1, 1), (2, 2))),
        ({"padding": [[0, 3], 1]}, ((0, 3), (1, 1))),
        ({"padding": np.array([[1, 0], [2, 5]])}, ((1, 0), (2, 5))),
        ({"padding": "valid"}, ((0, 0), (0, 0))),
        ({"padding": "same"}, ((1, 1), (1, 2))),
        ({"padding": "same", "dilation": 3}, ((3, 3), (4, 5))),
        ({"padding": "same", "stride": 2}, ((0, 1), (1, 2))),
        ({"padding": "same", "stride": 5}, ((0, 0), (0, 0))),
    ],
)
def test_forms_of_padding(options, pairs):
    x, w = integers((1, 2, 8, 9), (3, 2, 3, 4))
    wanted = reference_conv(np.pad(x, ((0, 0), (0, 0), *pairs)), w, **{**options, "padding": 0})
    assert_same(pdkit.conv(x, w, **options), wanted)


@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize("padding", [((2, 1), (0, 3)), ((-1, 2), (2, -2)), ((9, 9), (1, 12))])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_padding_modes_equal_padding_first_and_then_cropping(mode, padding, dtype):
    x, w = integers((2, 4, 5, 6), (6, 2, 3, 2), dtype=dtype)
    padded = np.pad(x, ((0, 0), (0, 0), *np.maximum(padding, 0)), NUMPY_MODES[mode])
    padded = padded[(..., *(slice(max(-before, 0), min(after, 0) or None) for before, after in padding))]
    wanted, options = reference_conv(padded, w, stride=(2, 1), groups=2), {"stride": (2, 1), "groups": 2}
    assert_same(pdkit.conv(x, w, padding=padding, padding_mode=mode, **options), wanted)
    assert_same(pdkit.Conv(w, padding=padding, padding_mode=mode, **options)(channels_last(x)), wanted)


def test_an_empty_input_with_padding_gives_the_bias_and_post_ops(isa):
    w, bias = np.ones((2, 3, 3), np.float32), np.float32([-1, 2])
    got = pdkit.conv(np.ones((1, 3, 0), np.float32), w, bias, padding=2, post_ops=[Eltwise("abs")])
    assert got.tolist() == [[[1, 1], [2, 2]]]


@pytest.mark.parametrize(
    ("x_type", "w_type", "wanted"),
    [
        *((dtype, dtype, dtype) for dtype in FLOATS),
        *((*pair, np.int32) for pair in itertools.product(BYTES, BYTES)),
        (np.uint16, np.float32, np.float32),
        (np.uint8, np.float16, np.float16),
        (np.uint8, BFLOAT16, BFLOAT16),
        (np.bool_, np.float32, np.float32),
        (np.float32, np.int8, np.float32),
        (np.float32, np.float64, np.float64),
        (np.float16, np.float32, np.float32),
        (BFLOAT16, np.float32, np.float32),
        (np.int32, np.float32, np.float64),
        (np.uint8, np.int64, np.float64),
        (np.int16, np.int16, np.float64),
        (np.bool_, np.bool_, np.float64),
    ],
    ids=lambda dtype: np.dtype(dtype).name,
)
def test_types_promote_and_the_bias_never_widens(x_type, w_type, wanted):
    x, w, bias = map(np.abs, integers((1, 2, 7), (3, 2, 2), 3, dtype=np.float64))
    x, w = x.astype(x_type), w.astype(w_type)
    exact = reference_conv(x.astype(np.float64), w.astype(np.float64), bias).astype(wanted)
    for bias_type in (np.float64, np.int64):
        assert_same(pdkit.conv(x, w, bias.astype(bias_type)), exact)
        assert_same(pdkit.Conv(w, bias.astype(bias_type))(x), exact)


@pytest.mark.parametrize("src_type", BYTES, ids=str)
def test_the_result_type_of_integers_follows_the_scales(src_type):
    x, w = np.ones((1, 1, 3), src_type), np.ones((1, 1, 1), np.int8)
    assert pdkit.conv(x, w, zero_points={"src": 1}).dtype == np.int32
    assert pdkit.conv(x, w, scales={"src": 0.5}).dtype == np.float32
    assert pdkit.conv(x, w, scales={"weights": 0.5}).dtype == np.float32
    assert pdkit.conv(x, w, scales={"dst": 0.5}).dtype == src_type
    assert pdkit.conv(x, w, scales={"dst": 0.5}, dtype=BFLOAT16).dtype == BFLOAT16
    assert pdkit.conv(x, w, scales={"dst": 0.5}, out=poisoned((1, 1, 3), np.float32)).tolist() == [[[2, 2, 2]]]


def test_float64_accumulates_and_finishes_in_float64(isa):
    x, w = np.full((1, 2, 40), 1 + 2.0**-40), np.ones((20, 2, 1))
    got = pdkit.conv(x, w, np.full(20, 2.0**-42), post_ops=[Eltwise("linear", 1, 0.1), Binary("sub", 0.3, scale=0.7)])
    assert (got == 2 + 2.0**-39 + 2.0**-42 + 0.1 - 0.7 * 0.3).all()


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_half_types_accumulate_in_float32(isa, dtype):
    x, w = np.ones((1, 4099, 3), dtype), np.ones((20, 4099, 1), dtype)
    assert (pdkit.conv(x, w, dtype=np.float32) == 4099).all()
    assert (pdkit.conv(x, w, np.full(20, -4096.5, np.float32)) == 2.5).all()


def test_conv_sees_arrays_changed_in_place():
    x, w, bias, operand = integers((1, 8, 6, 6), (8, 8, 3, 3), 8, (8, 1, 1))
    for _ in range(3):
        got = pdkit.conv(x, w, bias, post_ops=[Binary("mul", operand)], algorithm="direct")
        assert_same(got, reference_conv(x.copy(), w.copy(), bias.copy()) * operand)
        for array in (x, w, bias, operand):
            array += 1


def test_a_chain_may_have_32_entries(isa):
    x, w, *operands = integers((1, 3, 9), (17, 3, 1), *[(17, 9)] * 32)
    got = pdkit.conv(x, w, post_ops=[Binary("add", operand) for operand in operands])
    assert_same(got, reference_conv(x, w) + sum(operands))


def test_every_sum_reads_the_same_old_value(isa):
    x, w, old = integers((1, 3, 9), (17, 3, 1), (1, 17, 9))
    got = pdkit.conv(x, w, post_ops=[Sum(2), Eltwise("abs"), Sum(-0.5)], out=old.copy())
    assert_same(got, abs(reference_conv(x, w) + 2 * old) - old / 2)


def test_every_change_of_small_weights_and_bias_is_seen():
    x, w, bias = np.ones((1, 2, 3), "f4"), np.ones((1, 2, 3), "f4"), np.zeros(1, "f4")
    assert [pdkit.conv(x, w, bias).item() for _ in range(3)] == [6, 6, 6]
    w[-1, -1, -1] = 3
    assert pdkit.conv(x, w, bias).item() == 8
    bias[0] = 10
    assert pdkit.conv(x, w, bias).item() == 18
    same_bias, bias[0] = bias.copy(), np.nan
    assert pdkit.conv(x, w.copy(), same_bias).item() == 18
