"""``pdkit run``, and ONNX files as lists of layers."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from pdkit.cli import main
from tests.interop.onnx.models import assert_results, feed, network, normal, onnx, parsed, second_opinion
from tests.interop.onnx.test_types import quantised
from tests.support import run_python

pytestmark = pytest.mark.peers
X = feed()["x"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder with model.onnx and x.npy, and gives what was printed."""
    monkeypatch.chdir(tmp_path)
    onnx.save(network(), "model.onnx")
    np.save("x.npy", X)

    def run(line, status=0):
        assert main(line.split()) == status
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run


def save_model(text, **constants):
    onnx.save(parsed(text, **constants), "other.onnx")


def test_results_are_saved_by_name(command):
    printed = command("run model.onnx x.npy --save out.npz")
    assert re.search(r"input +x +float32 +2x8x10x12 +x.npy\noutput +y +float32 +2x16x10x12\n", printed)
    with np.load("out.npz") as saved:
        assert_results([saved["y"], saved["mean"]], second_opinion(network(), feed()))
    assert sorted(os.listdir()) == ["model.onnx", "out.npz", "x.npy"]


@pytest.mark.parametrize("stored", [np.float64, ">f4", np.int64, np.float16, "fortran"])
def test_an_input_may_be_saved_in_any_type_that_keeps_its_values(command, stored):
    save_model("(float[N,M] a, float[N,M] b) => (y) { y = Sub(a, b) }")
    a = np.arange(6).reshape(2, 3)
    np.save("a.npy", np.asfortranarray(a) if stored == "fortran" else a.astype(stored))
    np.save("b=1.npy", np.ones((2, 3), np.float32))
    np.savez_compressed("a.npz", a=np.load("a.npy"))
    for inputs in "a.npy ./b=1.npy", "b=b=1.npy --threads 1 a.npy", "./b=1.npy a.npz":
        command(f"run other.onnx {inputs} --save y.npy")
        assert_results([np.load("y.npy")], [np.float32(a - 1)])


def test_inputs_are_made_up_and_share_their_named_sizes(command):
    save_model("(float[N,T,?] a, int64[N,T] b, uint8[3] c, float d) => (b) { e = Neg(a) }")
    for shapes, wanted in ("", [1, 64, 64]), ("--shape b=2x5", [2, 5, 64]), ("--shape 3,4,5", [3, 4, 5]):
        inputs = json.loads(command(f"run other.onnx --json {shapes}"))["inputs"]
        assert [each["shape"] for each in inputs] == [wanted, wanted[:2], [3], []]
        assert [each["from"] for each in inputs] == ["random", "ones", "random", "random"]


def test_the_profile_lists_the_steps_by_time(command):
    steps = json.loads(command("run model.onnx x.npy --profile --json --algorithm direct"))["steps"]
    assert [step["seconds"] for step in steps] == sorted((step["seconds"] for step in steps), reverse=True)
    assert {name for step in steps for name in step["nodes"]} == {"wide", "rectify", "mix", "y", "mean"}
    assert re.search(
        r"% +DirectForward +Conv\+Relu +wide, rectify\n", command("run model.onnx --profile --algorithm direct")
    )


def test_the_check_passes_and_fails(command, monkeypatch):
    assert "agrees with ONNX Runtime, at a tolerance of 0.001" in command("run model.onnx x.npy --check")
    Path("careless.py").write_text(
        "from tests.pointwise import Pointwise\n"
        "class Careless(Pointwise):\n"
        "    def pack(self, weights, *rest):\n"
        "        return super().pack(weights * 1.01, *rest)\n"
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    printed = command("run model.onnx x.npy --check --profile --impl careless:Careless", 1)
    assert re.search(r"(?s)Careless.*differs by 0.0.*DIFFERS from ONNX Runtime", printed)
    command("run model.onnx x.npy --check --impl careless:Careless --tolerance 0.1")
    assert "try real ones" not in printed
    assert "try real ones" in command("run model.onnx --check --impl careless:Careless", 1)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_quantised_model_is_checked_layer_by_layer(command, monkeypatch, tmp_path, form):
    from pdkit.interop.onnx.tensors import read_tensor

    # With 7-bit weights, ONNX Runtime's sums saturate on no CPU.
    model = onnx.load(quantised(tmp_path, form, "QUInt8", reduce_range=True))
    onnx.save(model, "other.onnx", save_as_external_data=True)
    np.save("x.npy", normal(2, 3, 20, 20))
    assert "agrees with ONNX Runtime, at a tolerance of 0.3 and of one level" in command("run other.onnx x.npy --check")

    def slightly_wrong(tensor, files):
        array = read_tensor(tensor, files)
        return array * np.float32(1.03) if tensor.name == "second_scale" else array

    monkeypatch.setattr("pdkit.interop.onnx.translate.read_tensor", slightly_wrong)
    report = json.loads(command("run other.onnx x.npy --check --json", 1))
    assert report["outputs"][0]["difference"] < 0.1
    assert re.match(r"node '[gm]\w*' .* (levels off|differs by)", report["layers"]["fault"])
    assert "given ONNX Runtime's inputs, node" in command("run other.onnx x.npy --check", 1)
    command("run other.onnx x.npy --check --tolerance 0.1")


def test_the_tolerance_follows_types_that_are_only_inside_a_model(command):
    text = "(float[4] x) => (y) { a = Cast<to=10>(x)  b = Mul(a, w)  y = Cast<to=1>(b) }"
    save_model(text, w=np.float16([1, 2, 3, 4]))
    assert "at a tolerance of 0.02" in command("run other.onnx --check")
    text = """(float[4] x, bool flag) => (y) { y = If(flag) <else_branch = no () => (float[4] c) { c = Neg(x) },
        then_branch = yes () => (float[4] b) { a = QuantizeLinear(x, scale)  b = DequantizeLinear(a, scale) }> }"""
    save_model(text, scale=np.float32(0.01))
    assert re.search("only a gross fault.*\n.*at a tolerance of 0.3\n", command("run other.onnx --check"))


def save_text(text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "own": 1]> {text}'), "other.onnx")


@pytest.mark.parametrize("element_type", ["INT4", "FLOAT8E4M3FN", "FLOAT8E5M2"])
def test_values_that_onnx_runtime_cannot_hand_over_get_only_the_first_check(command, element_type):
    save_text(f"""g (float[4,8] x) => (float[4,8] y) <float scale = {{0.1}}> {{
        q = QuantizeLinear<output_dtype={getattr(onnx.TensorProto, element_type)}>(x, scale)
        y = DequantizeLinear(q, scale) }}""")
    assert re.search("it quantises to .*only a gross fault.*\nagrees", command("run other.onnx --check"))


def test_a_model_that_quantises_in_a_function_counts_as_quantised(command):
    save_text("""g (float[4,8] x) => (float[4,8] y) { y = own.Coarse(x) }
        <domain: "own", opset_import: ["": 21]> Coarse (x) => (y) {
            q, scale, zero = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, scale, zero) }""")
    assert re.search("only a gross fault.*\n.*at a tolerance of 0.3\n", command("run other.onnx --check"))


def test_layers_are_checked_with_the_external_data_of_constant_nodes(command):
    model = parsed(
        "(float[4] x) => (y) { c = Constant<value=float[1]{1}>()  a = Add(x, c)  y = QuantizeLinear(a, s) }",
        s=np.float32(0.1),
    )
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(normal(4), "c"))
    os.mkdir("elsewhere")
    onnx.save(model, "elsewhere/a.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    assert len(os.listdir("elsewhere")) == 2
    assert "and of one level for each layer" in command("run elsewhere/a.onnx --check")


def test_a_check_that_cannot_be_made_does_not_pass(command, monkeypatch):
    save_model("(double[1,1,4] x) => (y) { y = Acosh(x) }")
    assert "ONNX Runtime cannot run this model" in command("run other.onnx --check", 3)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "pip install onnxruntime" in command("run model.onnx --check", 2)


def test_a_models_names_stay_text(command):
    model = parsed("(float[2] x) => (a, file) { a = Neg(x)  file = SplitToSequence(x) }")
    model.graph.node[0].name = "\x1b[2J"
    model.graph.node[0].output[0] = model.graph.output[0].name = "../up\n"
    onnx.save(model, "other.onnx")
    printed = command("run other.onnx --profile --save out.npz")
    assert all(line.isprintable() for line in printed.split("\n"))
    assert r"\x1b[2J" in printed
    with np.load("out.npz") as saved:
        assert saved.files == [r".._up_n", "file.0", "file.1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "absent.onnx: No such file"),
        ("x.npy", "x.npy is cut short, or is not an ONNX model"),
        ("other.onnx", "node 'y' (Frobnicate): there is no such operator"),
        ("model.onnx absent.npy", "absent.npy: No such file"),
        ("model.onnx model.onnx", "not a whole .npy file"),
        ("model.onnx cut.npy", "not a whole .npy file"),
        ("model.onnx objects.npy", "not a whole .npy file"),
        ("model.onnx objects.npz", "not a whole .npz file"),
        ("model.onnx unnamed.npz", "its array 'arr_0' names none of the inputs that are left, ['x']"),
        ("model.onnx large.npy", "large.npy: the model takes float32, which cannot hold 1e+300"),
        ("model.onnx image.npy", "input 'x': its shape is [8, 10, 12]"),
        ("model.onnx z=x.npy", "'z=x.npy' names none of the inputs"),
        ("model.onnx x.npy x.npy", "no input left"),
        ("model.onnx x=x.npy x=x.npy", "given twice"),
        ("model.onnx --shape 1x8xfewx12", "--shape takes sizes"),
        ("model.onnx --shape 99999999x8x99999999x12", "input 'x': the shape"),
        ("model.onnx x.npy --save x.npy", "would overwrite an input"),
        ("model.onnx --save x.npy", "2 results, which need a .npz file"),
        ("model.onnx --save model.onnx", "must name a .npy or .npz file"),
        ("model.onnx --save absent/y.npz", "there is no folder absent"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(command, arguments, message):
    save_model("(float[2] x) => (y) { y = Frobnicate(x) }")
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    np.save("objects.npy", np.array([{}]))
    np.savez("objects.npz", x=np.array([{}]))
    np.savez("unnamed.npz", X)
    np.save("large.npy", np.full(X.shape, 1e300))
    np.save("image.npy", X[0])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"run {arguments}", 2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["run", "explain"])
def test_the_extra_is_named_if_it_is_missing(name):
    code = f"import sys; sys.modules['onnx'] = None; from pdkit.cli import main; sys.exit(main([{name!r}, 'a.onnx']))"
    finished = run_python(code)
    assert (finished.returncode, finished.stderr.count("\n")) == (2, 1)
    assert "pip install onnx" in finished.stderr


def test_a_model_is_a_list_of_layers(command):
    text = """(float[N,4,W] x) => (y, z) {
        [first] a = Conv<pads=[1,1]>(x, w, bias)  [again] b = Conv<pads=[1,1]>(a, w, bias)
        [down] c = Conv<auto_pad="SAME_UPPER", strides=[2], group=4>(b, thin)
        yes = Constant<value = bool {1}>()
        y = If(yes) <
            then_branch = p () => (float[?,?,?] d) { [up] d = ConvTranspose<strides=[2], output_padding=[1]>(c, w) },
            else_branch = q () => (float[?,?,?] e) { [never] e = Conv(c, w) }>
        small = QuantizeLinear(x, scale)  real = DequantizeLinear(small, scale)  real_w = DequantizeLinear(q, scale)
        [bytes] z = Conv(real, real_w) }"""
    constants = {"w": normal(4, 4, 3), "thin": normal(4, 1, 3), "bias": normal(4), "q": np.ones((2, 4, 1), np.int8)}
    save_model(text, scale=np.float32(1), **constants)
    rows = json.loads(command("check other.onnx --shape 1x4x8 --json"))["layers"]
    assert {row["name"]: (row["problem"], row["count"], row["direction"], row["dtypes"][1]) for row in rows} == {
        "first": ("mb1ic4iw8oc4ow8kw3pw1", 2, "forward", "float32"),
        "down": ("g4mb1ic4iw8oc4ow4kw3sw2pw0", 1, "forward", "float32"),
        "up": ("mb1ic4iw10oc4ow4kw3sw2pw0", 1, "backward_data", "float32"),
        "bytes": ("mb1ic4iw8oc2ow8kw1pw0", 1, "forward", "int8"),
    }
    assert {row["status"] for row in rows} == {"passed"}
    assert "with x as 1x4x64" in command("explain other.onnx")
    assert "\nall: with x as 1x4x64" in command("check other.onnx")
    assert "mb3ic8" in command("bench model.onnx --batch-size 3 --dtype f16 --seconds 0")


def test_a_model_without_convolutions_is_no_list_of_layers(command):
    save_model("(float[2] x) => (y) { y = Neg(x) }")
    assert "other.onnx: there is no convolution in it" in command("explain other.onnx", 2)
    assert "--shape is for" in command("explain ic1iw3oc1kw1 --shape 1x2", 2)
