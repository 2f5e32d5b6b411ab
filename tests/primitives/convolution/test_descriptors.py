"""What the three convolution descriptors tell a subclass."""

import numpy as np
import pytest

import pdkit
from pdkit import Attributes, Binary, Eltwise, MemoryDesc, PRelu, Scale, Sum, ZeroPoint
from tests.support import assert_same, channels_last, reference_conv, small_integers

SHAPES = (2, 4, 9, 8), (6, 2, 3, 2), (6,), (2, 6, 5, 8)
WINDOW = {"stride": (2, 1), "padding": "same", "dilation": [1, 3], "groups": 2}
NAMES = {
    pdkit.ConvolutionForward: ("src", "weights", "bias", "dst"),
    pdkit.ConvolutionBackwardData: ("diff_src", "weights", None, "diff_dst"),
    pdkit.ConvolutionBackwardWeights: ("src", "diff_weights", "diff_bias", "diff_dst"),
}
FORWARD, BACKWARD_DATA, BACKWARD_WEIGHTS = NAMES


def create(base, dtype=np.float32, **changes):
    tensors = {name: MemoryDesc(shape, dtype) for name, shape in zip(NAMES[base], SHAPES, strict=True) if name}
    return base.create(**{**tensors, **WINDOW, **changes})


@pytest.mark.parametrize("base", NAMES)
def test_every_direction_has_the_same_invariant_geometry(base):
    pd = create(base)
    assert isinstance(pd, base)
    invariants = pd.invariant_src, pd.invariant_weights, pd.invariant_bias, pd.invariant_dst
    for name, desc, shape in zip(NAMES[base], invariants, SHAPES, strict=True):
        assert desc == (name and MemoryDesc(shape, np.float32))
        assert name is None or getattr(pd, name) == desc
    assert (pd.kernel, pd.stride, pd.dilation, pd.groups) == ((3, 2), (2, 1), (1, 3), 2)
    assert pd.padding == ((1, 1), (1, 2))
    assert pd.algorithm == "direct"


@pytest.mark.parametrize(
    ("dtype", "wanted"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("bfloat16", "f4"), ("u1", "i4"), ("i1", "i4")]
)
def test_accumulator_type(dtype, wanted):
    assert create(FORWARD, dtype).accumulator_dtype == wanted


def test_descriptors_run_like_the_functions():
    rng = np.random.default_rng(0)
    x, w, bias, g = (small_integers(rng, shape) for shape in SHAPES)
    assert_same(create(FORWARD)(src=channels_last(x), weights=w, bias=bias), reference_conv(x, w, bias, **WINDOW))
    assert_same(create(BACKWARD_DATA)(diff_dst=g, weights=w), pdkit.conv_backward_data(g, w, x.shape, **WINDOW))
    diff_w, diff_bias = pdkit.conv_backward_weights(x, g, w.shape, **WINDOW)
    assert_same(create(BACKWARD_WEIGHTS)(src=x, diff_dst=g)[1], diff_bias)
    assert_same(create(BACKWARD_WEIGHTS, diff_bias=None)(src=x, diff_dst=g), diff_w)


def test_a_dst_left_out_follows_src():
    src = MemoryDesc.of(channels_last(np.empty(SHAPES[0], np.float32)))
    assert create(FORWARD, src=src, dst=None).dst == MemoryDesc.of(channels_last(np.empty(SHAPES[3], np.float32)))


ONE, EACH = ZeroPoint(), ZeroPoint(per_channel=True)


@pytest.mark.parametrize(
    ("zero_points", "forward", "backward"),
    [
        ({}, True, True),
        ({"src": ONE, "dst": EACH}, True, True),
        ({"src": EACH, "dst": ONE}, True, True),
        ({"weights": ONE}, True, False),
        ({"weights": EACH}, False, False),
    ],
)
def test_zero_points_ok(zero_points, forward, backward):
    attr = Attributes(zero_points=zero_points)
    assert create(FORWARD, np.int8, attr=attr).zero_points_ok() is forward
    assert create(BACKWARD_DATA, np.uint8, attr=attr).zero_points_ok() is backward


RELU, OPERAND = Eltwise("relu"), MemoryDesc((1, 4, 1, 1), np.float32)


@pytest.mark.parametrize(
    ("chain", "wanted"),
    [
        ([], True),
        ([Eltwise("gelu_erf")], True),
        ([Sum(0.5)], True),
        ([Sum(), RELU], True),
        ([Sum(zero_point=1)], False),
        ([Sum(zero_point=1), RELU], False),
        ([RELU, Sum()], False),
        ([RELU, RELU], False),
        ([Sum(), Sum()], False),
        ([Sum(), RELU, RELU], False),
        ([Binary("add", OPERAND)], False),
        ([Sum(), PRelu(OPERAND)], False),
    ],
)
def test_post_ops_ok(chain, wanted):
    assert create(BACKWARD_DATA, np.int8, attr=Attributes(post_ops=chain)).post_ops_ok() is wanted


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        (FORWARD, {"src": None}, "src is missing"),
        (FORWARD, {"wieghts": OPERAND}, "no argument 'wieghts'.*weights"),
        (FORWARD, {"src": np.ones(SHAPES[0], np.float32)}, r"src is a ndarray.*MemoryDesc\.of"),
        (FORWARD, {"src": MemoryDesc((4, 9, 8), "f4")}, r"src \(4, 9, 8\).*4 axes"),
        (FORWARD, {"src": MemoryDesc((2, 5, 9, 8), "f4")}, "5 channels.*need 4"),
        (FORWARD, {"dst": MemoryDesc((2, 6, 5, 9), "f4")}, r"dst has shape \(2, 6, 5, 9\).*\(2, 6, 5, 8\)"),
        (FORWARD, {"weights": MemoryDesc(SHAPES[1], "f8")}, r"float32.*float64"),
        (FORWARD, {"attr": {"post_ops": []}}, "attr must be"),
        (FORWARD, {"attr": Attributes(zero_points={"src": ONE})}, "zero_points.*float32"),
        (FORWARD, {"attr": Attributes(post_ops=[PRelu(OPERAND)])}, r"\(1, 4, 1, 1\).*broadcast"),
        (FORWARD, {"attr": Attributes(post_ops=[PRelu(MemoryDesc((8,), "f4"))])}, r"\(8,\).*4 axes"),
        (FORWARD, {"dtype": "i1", "attr": Attributes(scales={"src": Scale(per_channel=True)})}, "src.*one number"),
        (BACKWARD_DATA, {"src": OPERAND}, "no argument 'src'.*diff_src"),
        (BACKWARD_DATA, {"diff_dst": OPERAND}, r"diff_dst has shape.*\(2, 6, 5, 8\)"),
        (BACKWARD_WEIGHTS, {"diff_bias": MemoryDesc((4,), "f4")}, r"diff_bias has shape \(4,\).*\(6,\)"),
        (BACKWARD_WEIGHTS, {"dtype": "i1"}, "floating point.*int8"),
        (BACKWARD_WEIGHTS, {"attr": Attributes(post_ops=[RELU])}, "takes no post_ops"),
    ],
)
def test_bad_problems(base, changes, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        create(base, **changes)
