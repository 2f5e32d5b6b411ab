"""Bad input gets an error that names the cause and the numbers, and nothing is written."""

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Depthwise, Eltwise, PRelu, Sum
from tests.support import assert_same, poisoned


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


X, W, RESULT = ones(2, 4, 7, 9), ones(6, 4, 3, 3), (2, 6, 5, 7)
INTEGERS = {"x": X.astype(np.uint8), "w": W.astype(np.int8)}
FILTERS = ones(6, 1, 1, 1)

BAD_CALLS = [
    ({"x": ones(7, 9)}, r"\(7, 9\).*\(6, 4, 3, 3\).*conv\(a\[None\], k\[None, None\]\)\[0\]"),
    ({"x": ones(7, 9), "w": ones(3, 3)}, r"\(3, 3\).*conv\(a\[None\], k\[None, None\]\)\[0\]"),
    ({"x": ones(1, 2, 4, 7, 9)}, r"x has shape \(1, 2, 4, 7, 9\).*4 axes"),
    ({"w": ones(6, 4, 1, 1, 1, 1)}, r"1 to 3 spatial axes.*\(6, 4, 1, 1, 1, 1\)"),
    ({"w": ones(6, 4, 0, 3)}, r"\(6, 4, 0, 3\) are empty"),
    ({"x": ones(2, 5, 7, 9)}, r"5 channels.*need 4$"),
    ({"x": ones(2, 7, 9, 4)}, r"7 channels.*need 4.*channel_axis=-1"),
    ({"x": ones(7, 9, 4)}, r"7 channels.*need 4.*channel_axis=-1"),
    ({"channel_axis": -1}, r"9 channels.*need 4.*channel_axis=1"),
    ({"channel_axis": 2}, r"channel_axis.*not 2"),
    ({"groups": 4}, r"groups=4 does not divide.*\(6, 4, 3, 3\)"),
    ({"groups": 2}, r"4 channels.*groups=2 need 8"),
    ({"groups": 0}, r"groups.*not 0"),
    ({"stride": 0}, r"stride.*not 0"),
    ({"stride": (1, -1)}, r"stride.*not -1"),
    ({"stride": 1.0}, r"stride must be an integer, not 1\.0"),
    ({"stride": (1.0, 1.0)}, r"stride must be an integer, not 1\.0"),
    ({"stride": (1, 1, 1)}, r"stride.*3 entries for 2"),
    ({"stride": 2**64}, r"stride.*not 18446744073709551616"),
    ({"dilation": 0}, r"dilation.*not 0"),
    ({"dilation": 4}, r"\(9, 9\).*does not fit.*\(7, 9\)"),
    ({"padding": -3}, r"does not fit.*\(7, 9\).*-3"),
    ({"padding": "full"}, r"padding.*'full'"),
    ({"padding": (1, 1, 1, 1)}, r"padding \(1, 1, 1, 1\).*2 axes"),
    ({"padding": ((1, 2, 3), 0)}, r"padding.*\(before, after\)"),
    ({"padding_mode": "mirror"}, r"padding_mode.*'reflect'.*'mirror'"),
    ({"algorithm": "gemm"}, r"algorithm.*'gemm'"),
    ({"implementation": "fast"}, r"implementation.*'fast'"),
    ({"implementation": pdkit.ConvolutionBackwardData}, r"subclass of ConvolutionForward"),
    ({"x": X.astype(np.complex64)}, r"x has type complex64"),
    ({"w": W.astype(object)}, r"w has type object"),
    ({"bias": np.array(list("abcdef"))}, r"bias has type <U1"),
    ({"x": None}, r"x is missing"),
    ({"w": None}, r"w is missing"),
    ({"x": [[1, 2], [3]]}, r"x is not an array"),
    ({"x": np.ma.masked_equal(X, 1)}, r"x has masked elements"),
    ({"bias": ones(4)}, r"bias has shape \(4,\).*6 channels"),
    ({"bias": ones(6, 1, 1)}, r"bias has shape \(6, 1, 1\)"),
    ({"dtype": np.complex64}, r"dtype.*complex64"),
    ({"dtype": "floaty"}, r"dtype 'floaty'"),
    ({"dtype": np.float64}, r"out is float32.*float64"),
    ({"post_ops": Eltwise("relu")}, r"post_ops must be a list"),
    ({"post_ops": ["relu"]}, r"post_ops\[0\] is 'relu'"),
    ({"post_ops": [Eltwise("relu")] * 33}, r"33 entries.*32"),
    ({"post_ops": [Binary("add")]}, r"operand"),
    ({"post_ops": [Eltwise("abs"), PRelu(ones(6))]}, r"post_ops\[1\].*\(6,\).*\(2, 6, 5, 7\).*\(C, 1, 1\)"),
    ({"post_ops": [Binary("add", ones(3, *RESULT))]}, r"\(3, 2, 6, 5, 7\).*does not broadcast"),
    ({"post_ops": [Binary("add", ones(1, dtype=complex))]}, r"operand has type complex128"),
    ({"post_ops": [Binary("add", ones(3))]}, r"\(3,\), which does not broadcast to \(2, 6, 5, 7\)$"),
    ({"post_ops": [Binary("add", np.int8(1), zero_point=128)]}, r"zero_point of post_ops\[0\].*-128 to 127, not 128"),
    ({"post_ops": [Sum(zero_point=3)]}, r"zero_point=3.*float32"),
    ({"post_ops": [Sum(), Depthwise(FILTERS)]}, r"Sum cannot come before Depthwise"),
    ({"post_ops": [Depthwise(FILTERS)] * 2}, r"one Depthwise"),
    ({"post_ops": [Depthwise(ones(6, 2, 1, 1))]}, r"Depthwise's weights.*\(6, 2, 1, 1\)"),
    ({"post_ops": [Depthwise(ones(5, 1, 1, 1))]}, r"Depthwise's weights.*6 channels.*\(5, 1, 1, 1\)"),
    ({"post_ops": [Depthwise(FILTERS, ones(5))]}, r"bias has shape \(5,\)"),
    ({"zero_points": {"src": 1}}, r"zero_points are for 8-bit.*float32"),
    ({"scales": {"src": 0.5}}, r"scales are for 8-bit.*float32"),
    ({"w": INTEGERS["w"], "zero_points": {"weights": 1}}, r"zero_points are for 8-bit.*float32"),
    *(
        ({**INTEGERS, "scales": {key: value}}, rf"scales\['{key}'\].*positive and finite")
        for key in ("src", "weights", "dst")
        for value in (0, -1, np.inf, np.nan, 1e-60, 1e60)
    ),
    ({**INTEGERS, "scales": {"weights": [1, 1, 1, 0, 1, 1]}}, r"scales\['weights'\].*positive"),
    ({**INTEGERS, "scales": {"weights": [1] * 4}}, r"scales\['weights'\](?=.*4)(?=.*6)"),
    ({**INTEGERS, "scales": {"src": [1] * 4}}, r"scales\['src'\]"),
    ({**INTEGERS, "scales": {"wei": 1}}, r"scales has the key 'wei'"),
    ({**INTEGERS, "scales": 0.5}, r"scales must be a dict"),
    ({**INTEGERS, "zero_points": {"src": 1.5}}, r"zero_points\['src'\].*whole.*1\.5"),
    ({**INTEGERS, "zero_points": {"src": -1}}, r"zero_points\['src'\].*0 to 255.*-1"),
    ({**INTEGERS, "zero_points": {"weights": 128}}, r"zero_points\['weights'\].*-128 to 127.*128"),
    ({**INTEGERS, "zero_points": {"src": [0] * 6}}, r"zero_points\['src'\](?=.*4)(?=.*6)"),
    ({**INTEGERS, "zero_points": {"dst": [0] * 4}}, r"zero_points\['dst'\](?=.*4)(?=.*6)"),
    ({**INTEGERS, "zero_points": {"bias": 0}}, r"zero_points has the key 'bias'"),
    ({**INTEGERS, "bias": np.full(6, 2**31)}, r"bias.*2147483648"),
]


def through_layer(x, w, out, **options):
    return pdkit.Conv(w, **options)(x, out=out)


both_ways = pytest.mark.parametrize("run", [pdkit.conv, through_layer])


@both_ways
@pytest.mark.parametrize(
    ("changes", "message"), BAD_CALLS, ids=lambda value: "+".join(value) if type(value) is dict else ""
)
def test_bad_arguments(run, changes, message):
    for valid in ({}, {"stride": (1, 1)}):  # what is cached for a good call must not let a bad one through
        run(X, W, out=poisoned(RESULT, np.float32), **valid)
    out = poisoned(RESULT, np.float32)
    with pytest.raises(pdkit.InvalidArgument, match=message):
        run(**{"x": X, "w": W, "out": out, **changes})
    assert np.isnan(out).all()


def read_only(array):
    array.flags.writeable = False
    return array


@both_ways
@pytest.mark.parametrize(
    ("out", "message"),
    [
        (read_only(ones(*RESULT)), r"out is read-only"),
        (ones(2, 6, 7, 9), r"out has shape \(2, 6, 7, 9\).*\(2, 6, 5, 7\)"),
        (ones(*RESULT[1:]), r"out has shape \(6, 5, 7\)"),
        (ones(*RESULT).tolist(), r"out must be an array.*list"),
        (ones(*RESULT, dtype=np.complex64), r"out has type complex64"),
        (ones(*RESULT, dtype=np.int64), r"cannot be int64"),
        (np.lib.stride_tricks.as_strided(ones(*RESULT), strides=(0, 140, 28, 4)), r"out overlaps itself"),
    ],
)
def test_bad_out(run, out, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        run(X, W, out=out)
    assert np.all(np.equal(out, 1))


@both_ways
def test_sum_requires_out(run):
    with pytest.raises(pdkit.InvalidArgument, match=r"Sum.*out"):
        run(X, W, out=None, post_ops=[Sum()])


@both_ways
def test_a_dst_zero_point_must_fit_the_result(run):
    with pytest.raises(pdkit.InvalidArgument, match=r"zero_points\['dst'\].*-128 to 127.*200"):
        run(**INTEGERS, out=ones(*RESULT, dtype=np.int8), zero_points={"dst": 200})


@pytest.mark.parametrize("shared", ["x", "w", "bias", "operand"])
def test_out_may_not_overlap_an_input(shared):
    memory = np.arange(60, dtype=np.float32)
    arrays = {"x": ones(1, 3, 9), "w": ones(3, 3, 1), "bias": ones(3), "operand": ones(3, 1)}

    def run(x, w, bias, operand):
        pdkit.conv(x, w, bias, post_ops=[Binary("add", operand)], out=memory[:27].reshape(1, 3, 9))

    run(**arrays)
    before = memory.copy()
    arrays[shared] = memory[26:][: arrays[shared].size].reshape(arrays[shared].shape)
    with pytest.raises(pdkit.InvalidArgument, match="out overlaps " + {"x": "the input"}.get(shared, shared)):
        run(**arrays)
    assert_same(memory, before)


def test_a_warm_layer_still_checks_each_call():
    layer, x, operand = pdkit.Conv(ones(3, 3, 1), post_ops=[Binary("add")]), ones(1, 3, 9), ones(1, 3, 9)
    layer(x, operand, out=ones(1, 3, 9))
    for operands, out, message in [
        ([operand], x, "overlaps the input"),
        ([operand], operand, r"overlaps operand 0.*Sum"),
        ([operand], read_only(ones(1, 3, 9)), "read-only"),
        ([], None, "1 operands.*not 0"),
        ([operand] * 2, None, "1 operands.*not 2"),
        ([None], None, "operand 0 is missing"),
    ]:
        with pytest.raises(pdkit.InvalidArgument, match=message):
            layer(x, *operands, out=out)
    assert x.max() == operand.max() == 1


@pytest.mark.parametrize("mode", ["zeros", "reflect"])
def test_a_misshapen_gradient_is_told_the_expected_shape(mode):
    g, out = ones(2, 6, 5, 8), poisoned(X.shape, np.float32)
    message = r"diff_dst has shape \(2, 6, 5, 8\).*\(2, 6, 5, 7\)"
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.conv_backward_data(g, W, X.shape, padding_mode=mode, out=out)
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.conv_backward_weights(X, g, W.shape, padding_mode=mode)
    assert np.isnan(out).all()


def test_a_misshapen_transposed_gradient_is_told_the_expected_shape():
    g, message = ones(2, 4, 7, 8), r"diff_dst has shape \(2, 4, 7, 8\).*\(2, 4, 7, 9\)"
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.conv_transpose_backward_data(g, W, RESULT)
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.conv_transpose_backward_weights(ones(*RESULT), g, W.shape)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 2, "output_padding": 2}, r"output_padding \(2, 2\).*stride \(2, 2\)"),
        ({"output_padding": -1}, r"output_padding.*not -1"),
        ({"padding": 4}, r"padding.*no transposed result"),
        ({"padding_mode": "reflect"}, r"padding_mode='reflect'"),
        ({"bias": ones(6)}, r"bias has shape \(6,\).*4 channels"),
        ({"post_ops": [Depthwise(ones(4, 1, 1, 1))]}, r"Depthwise.*forward"),
    ],
)
def test_bad_transposed_arguments(options, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.conv_transpose(ones(*RESULT), W, **options)


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match="strides"):
        pdkit.conv(X, W, strides=2)


def test_errors_are_also_the_built_in_kinds():
    assert {pdkit.Error, ValueError} <= set(pdkit.InvalidArgument.__mro__)
    assert {pdkit.Error, NotImplementedError} <= set(pdkit.Unimplemented.__mro__)


def test_the_zero_point_of_a_sum_must_fit_the_result():
    out = ones(*RESULT, dtype=np.uint8)
    with pytest.raises(pdkit.InvalidArgument, match=r"zero_point of post_ops\[0\].*0 to 255, not -128"):
        pdkit.conv(**INTEGERS, post_ops=[Sum(1, -128)], out=out)
    assert (out == 1).all()


@pytest.mark.parametrize("name", ["scales", "zero_points"])
@pytest.mark.parametrize("value", [0, np.zeros(1), np.ones(4)])
def test_an_override_that_is_no_dict_is_not_ignored(name, value):
    layer = pdkit.Conv(INTEGERS["w"], zero_points={"src": 5})
    assert_same(layer(INTEGERS["x"]), layer(INTEGERS["x"], **{name: {}}))
    with pytest.raises(pdkit.InvalidArgument, match=f"{name} must be a dict"):
        layer(INTEGERS["x"], **{name: value})
