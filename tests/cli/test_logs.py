"""logs/ has what oneDNN 3.13 printed when called directly, and what 3.12 printed under PyTorch."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Depthwise, Eltwise, MemoryDesc, Scale, Sum, ZeroPoint
from pdkit._framework import verbose
from pdkit.cli import main
from pdkit.cli.inputs import Overrides, layers_in, read_layers

LOGS = Path(__file__).parent / "logs"
LINE = (
    "onednn_verbose,v1,primitive,exec,cpu,convolution,ref:any,forward_inference,"
    "src:f32::blocked:abcd::f0 wei:f32::blocked:abcd::f0 bia:undef::undef::: dst:f32::blocked:acdb::f0,"
    "ATTRIBUTES,alg:convolution_direct,mb1_ic4oc6_ih8oh4kh3sh2dh0ph1_iw8ow4kw3sw2dw0pw1,0.07"
)


def logged(name, **overrides):
    return read_layers([str(LOGS / name)], Overrides(**overrides))


def layer_of(line, attributes=""):
    (layer,) = layers_in([line.replace("ATTRIBUTES", attributes)], "log", Overrides())
    return layer


def test_quantised_line():
    layer = logged("onednn.txt")[0]
    case = layer.case
    assert (case.direction, case.src, case.weights, case.groups) == ("forward", (1, 8, 8, 8), (12, 4, 3, 3), 2)
    assert (case.dtypes, case.bias, case.channels_last) == (("uint8", "int8", "int8"), "float32", (True, True))
    assert case.attr.scales == {"src": Scale(), "weights": Scale(per_channel=True), "dst": Scale()}
    assert case.attr.zero_points == {"src": ZeroPoint(), "dst": ZeroPoint()}
    assert case.attr.post_ops[:2] == (Sum(0.5, 2), Eltwise("relu"))
    assert (case.attr.post_ops[2].name, case.attr.post_ops[2].operand.shape) == ("add", (1, 12, 1, 1))
    assert (layer.notes, layer.logged_ms > 0) == ([], True)


def test_parameters_left_out_are_zero_and_operands_keep_their_layout():
    last, first = (layer.case.attr.post_ops for layer in logged("onednn.txt")[1:3])
    assert (last[0], last[4], last[5]) == (Eltwise("clip", 0, 6), Eltwise("elu", 0), Eltwise("linear", 2, 0))
    assert last[1].operand.channels_last
    assert first == (Eltwise("clip", 0, 0), Binary("add", MemoryDesc((2, 16, 8, 8), "float32")))


def test_gradients_and_fused_depthwise():
    data, weights, fused = (layer.case for layer in logged("onednn.txt")[4:])
    assert (data.direction, data.bias, data.padding) == ("backward_data", None, ((0, 1),))
    assert (weights.direction, weights.bias, weights.channels_last) == ("backward_weights", "float32", (False, False))
    assert fused.attr.post_ops[1].weights.shape == (32, 1, 3, 3)
    assert fused.problem()["dst"].shape == (1, 32, 4, 4)


def test_scales_around_a_fused_depthwise():
    line = LINE.replace("src:f32", "src:u8").replace("wei:f32", "wei:s8")
    line = line.replace("dst:", "src_fused:u8::blocked:acdb::f0 wei_fused:s8::blocked:abcde::f0 dst:")
    attr = layer_of(
        line, "attr-scales:dst:0+attr_post_op_dw_wei:3+attr_post_op_dw_dst:2 attr-post-ops:dw:k3s1p1"
    ).case.attr
    assert attr.scales == {"dst": Scale(per_channel=True)}
    assert isinstance(attr.post_ops[0], Depthwise)
    assert attr.post_ops[0].scales == {"src": Scale(), "weights": Scale(per_channel=True)}


def test_transposed_convolution_runs_in_the_other_direction():
    layers = logged("pytorch.txt")[2:5]
    assert [layer.case.direction for layer in layers] == ["backward_data", "forward", "backward_weights"]
    assert {(layer.case.src, layer.case.weights) for layer in layers} == {((2, 8, 32, 32), (16, 8, 3, 3))}
    assert [layer.count for layer in layers] == [2, 1, 1]
    assert layers[0].case.bias == "float32"
    assert "bias gradient" in layers[2].notes[-1]


def test_older_format_and_a_prefix_read_the_same():
    old = LINE.replace("onednn_verbose,v1,primitive", "[rank 0] dnnl_verbose").replace("::f0", ":f0")
    for name in ("src", "wei", "bia", "dst"):
        old = old.replace(name + ":", name + "_")
    assert layer_of(old) == layer_of(LINE) == layer_of(LINE.upper())


@pytest.mark.parametrize(
    ("old", "new", "note", "runs"),
    [
        ("ATTRIBUTES", "attr-fpmath:bf16", "left out attr-fpmath:bf16", True),
        ("ATTRIBUTES", "attr-post-ops:binary_select:f32:2", "left out the post-op binary_select", True),
        ("ATTRIBUTES", "attr-post-ops:sum:1:0:s32", "not as s32", True),
        ("ATTRIBUTES", "attr-scales:wei:3:f32:32x1", "left out the quantisation", True),
        ("ATTRIBUTES", "attr-scales:wei:0:f32", "scales are for 8-bit", False),
        ("ATTRIBUTES", "attr-post-ops:binary_add:f32:15:abcd:192x16x4x1", "view with gaps", True),
        ("acdb", "aBcd16b", "channels-last stands in", True),
        ("acdb:", "acdb:200x1x50x12", "view with gaps", True),
        ("cpu", "gpu:0", "ran it on gpu:0", True),
        ("src:f32", "src:f8_e4m3", "no type 'f8_e4m3'", False),
    ],
)
def test_says_what_it_cannot_express(old, new, note, runs):
    layer = layer_of(LINE.replace(old, new))
    assert [note in each for each in layer.notes] == [True]
    assert (layer.case is not None) == runs


def test_the_strides_of_an_operand_are_not_its_scale():
    dense, strided = (
        layer_of(LINE, f"attr-post-ops:binary_add:f32:15:acdb{strides}+eltwise_relu").case
        for strides in ("", ":2048x1x256x32")
    )
    assert strided == dense


def test_exponent_does_not_split_the_chain():
    chain = layer_of(LINE, "attr-post-ops:eltwise_clip_v2_use_dst_for_bwd:0:1e+06+sum").case.attr.post_ops
    assert chain == (Eltwise("clip_v2", 0, 1e6), Sum())


@pytest.mark.parametrize("function", [pdkit.conv, pdkit.conv_transpose])
def test_pdkits_own_log_keeps_pre_ops_and_skips_other_primitives(function, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(verbose, "enabled", True)
    x, w, gate = np.ones((2, 16, 9), np.float32), np.ones((16, 24, 3), np.float32), np.ones((2, 16, 1), np.float32)
    before = [pdkit.Binary("mul", gate), Eltwise("relu", 0.25)]
    y = function(x, w.swapaxes(0, 1) if function is pdkit.conv else w, pre_ops=before, post_ops=[Eltwise("tanh")])
    pdkit.matmul(pdkit.softmax(y), y[0].T)
    [layer] = [layer for layer in layers_in(caplog.messages, "log", Overrides()) if layer.count]
    scaling, rectifying = layer.case.attr.pre_ops
    assert (scaling.name, scaling.operand.shape, rectifying) == ("mul", (2, 16, 1), before[1])
    assert (layer.case.attr.post_ops, layer.notes) == ((Eltwise("tanh"),), [])
    (tmp_path / "log").write_text("\n".join(caplog.messages))
    assert main(["check", str(tmp_path / "log"), "--batch-size", "3"]) == 0


def test_options_override_a_log_and_void_its_times():
    before, after = logged("onednn.txt")[1], logged("onednn.txt", batch_size=5)[1]
    assert after.case.attr.post_ops[1].operand.shape == after.case.src == (5, 16, 8, 8)
    assert (after.problem, after.logged_ms) == (dataclasses.replace(before.problem, batch=5), None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE[:-10], "cut short"),
        (LINE.replace("kh3", "kq3"), "unknown key 'kq'"),
        (LINE.replace("wei:", "w:"), "expected the tensors"),
        (LINE.replace("ATTRIBUTES", "attr-post-ops:sum:x"), "'x' is not a number"),
    ],
    ids=range(4),
)
def test_damaged_line_is_reported_with_its_place_and_skipped(line, message, capsys):
    with pytest.raises(pdkit.InvalidArgument, match=f"log:2: .*{message}"):
        list(layers_in(["epoch 1", line], "log", Overrides()))
    good = LINE.replace("ATTRIBUTES", "")
    assert [layer.place for layer in layers_in([good, *[line] * 12, good], "log", Overrides())] == ["log:1", "log:14"]
    reports = capsys.readouterr().err.splitlines()
    assert reports[0].startswith("pdkit: skipped log:2: ")
    assert message in reports[0]
    assert reports[10:] == ["pdkit: skipped 2 more lines of log"]
