"""Files as people have them, and bad ones."""

import os
import pickle
import shutil

import numpy as np
import pytest

import pdkit
from tests.interop.onnx.models import assert_results, helper, ints, normal, one_node, onnx, parsed, runtime
from tests.support import tracing_memory

pytestmark = pytest.mark.peers
W, FEED = normal(128, 64), {"x": normal(2, 128)}
WANTED = [FEED["x"] @ W]
HUGE = 2**40


def product():
    return parsed("(float[N,128] x) => (float[N,64] y) { y = MatMul(x, weights) }", weights=W)


def refused(model, pattern, feed=None):
    """At load, or else in a run if there is a feed."""
    with pytest.raises(pdkit.Error, match=pattern) as caught:
        runtime.InferenceSession(model).run(None, feed) if feed is not None else runtime.InferenceSession(model)
    assert all(line.isprintable() for line in str(caught.value).split("\n"))


@pytest.fixture
def external(tmp_path):
    """The path of a model whose weights are in a file beside it."""
    (tmp_path / "folder").mkdir()
    onnx.save(product(), tmp_path / "folder/model.onnx", save_as_external_data=True, location="weights.bin")
    return tmp_path / "folder/model.onnx"


def relocate(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes(), onnx.load])
def test_a_model_is_a_path_or_bytes_or_a_message(tmp_path, form):
    onnx.save(product(), tmp_path / "mödel 1.onnx")
    assert_results(runtime.InferenceSession(form(tmp_path / "mödel 1.onnx")).run(None, FEED), WANTED)


def test_the_callers_message_is_neither_changed_nor_watched():
    model = product()
    session = runtime.InferenceSession(model)
    assert model == product()
    model.Clear()
    assert_results(pickle.loads(pickle.dumps(session)).run(None, FEED), WANTED)


def test_loading_holds_one_copy_of_the_weights(tmp_path):
    table = normal(2000, 1000)
    onnx.save(parsed("(int64[N] x) => (y) { y = Gather(table, x) }", table=table), tmp_path / "model.onnx")
    with tracing_memory() as traced:
        session = runtime.InferenceSession(tmp_path / "model.onnx")
        assert traced()[1] < 1.1 * table.nbytes
    assert_results(session.run(None, {"x": ints(1999, 0)}), [table[[1999, 0]]])


@pytest.mark.parametrize("name", ["INT4", "FLOAT8E4M3FN", "BFLOAT16", "BOOL"])
def test_large_tensors_of_small_types(name):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name))
    values = (np.arange(40_001) % 7 - 3).astype(dtype)
    (y,) = runtime.InferenceSession(parsed("() => (y) { y = Cast<to=1>(w) }", 21, w=values)).run(None, {})
    np.testing.assert_array_equal(y, values.astype(np.float32))


def test_stale_entries_of_external_data_are_not_followed():
    model = parsed("() => (y) { y = Neg(w) }", w=normal(3))
    model.graph.initializer[0].external_data.add(key="offset", value="4")
    assert_results(runtime.InferenceSession(model).run(None, {}), [-normal(3)])


def test_external_data_is_found_beside_the_model(external, monkeypatch):
    monkeypatch.chdir(external.parents[1])
    (external.parents[1] / "weights.bin").write_bytes(bytes(W.nbytes))
    session = runtime.InferenceSession("folder/model.onnx")
    monkeypatch.chdir("/")
    assert_results(session.run(None, FEED), WANTED)
    pickled = pickle.dumps(session)
    os.remove(external.with_name("weights.bin"))
    assert_results(pickle.loads(pickled).run(None, FEED), WANTED)


def test_a_session_outlives_the_temporary_folder_that_it_was_exported_to(external):
    session = runtime.InferenceSession(external)
    assert_results(session.run(None, FEED), WANTED)
    shutil.rmtree(external.parent)
    assert_results(pickle.loads(pickle.dumps(session)).run(None, FEED), WANTED)


def test_a_model_and_its_data_may_both_be_links_as_in_hugging_faces_cache(external, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for index, name in enumerate(["model.onnx", "weights.bin"]):
        (tmp_path / "snapshot" / name).symlink_to(external.with_name(name).rename(external.with_name(f"blob{index}")))
    assert_results(runtime.InferenceSession(tmp_path / "snapshot/model.onnx").run(None, FEED), WANTED)


@pytest.mark.parametrize("way", ["relative", "absolute", "link", "sibling"])
def test_a_path_that_leaves_the_folder_is_refused(external, tmp_path, way):
    (tmp_path / "folder2").mkdir()
    outside = external.with_name("weights.bin").rename(tmp_path / "folder2/weights.bin")
    external.with_name("link").symlink_to(outside)
    locations = {"relative": "a/../../folder2/weights.bin", "absolute": str(outside), "link": "link"}
    relocate(external, location=locations.get(way, "../folder2/weights.bin"))
    refused(external, "initializer 'weights'.*outside the model's folder")


def test_a_model_in_memory_reads_external_data_only_from_a_folder_that_is_named(external, monkeypatch):
    monkeypatch.chdir(external.parent)
    refused(external.read_bytes(), "'weights.bin', and a model in memory has no folder")
    options = runtime.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(external.parent))
    assert_results(runtime.InferenceSession(external.read_bytes(), options).run(None, FEED), WANTED)


@pytest.mark.parametrize(
    ("entries", "pattern"),
    [
        ({"location": "absent.bin"}, "absent.bin: No such file"),
        ({"location": "."}, "not a plain file"),
        ({"location": ""}, "no location"),
        ({"offset": "4"}, "too few"),
        ({"offset": "-4"}, "offset -4"),
        ({"offset": "many"}, "many"),
        ({"length": str(HUGE)}, "needs 32768 bytes"),
    ],
)
def test_bad_external_data_is_refused(external, entries, pattern):
    relocate(external, **entries)
    refused(external, f"initializer 'weights'.*{pattern}")


def test_what_is_no_model_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    refused(tmp_path / "absent.onnx", "absent.onnx: No such file")
    refused(tmp_path, "not a plain file")
    refused(tmp_path / "pipe", "not a plain file")
    refused(tmp_path / "empty.onnx", "empty.onnx is cut short, or is not an ONNX model")
    refused(tmp_path / "pointer.onnx", "pointer.onnx .* not an ONNX model: it is text, .*git-lfs")
    refused(pickle.dumps(W), "not an ONNX model")
    refused(bytes(1 << 24), "not an ONNX model")
    refused(product().graph, "path, bytes or a ModelProto, not GraphProto")


def test_a_file_that_is_cut_anywhere_is_refused():
    model = product()
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in *range(100), *range(100, len(whole) - 100, 999), *range(len(whole) - 100, len(whole)):
        refused(whole[:length], "cut short")


@pytest.mark.filterwarnings("ignore:.*onnx.reference")
def test_a_damaged_file_runs_or_is_refused():
    text = """(float[1,2,6] x) => (float[1,3] y) {
        c = Conv<pads=[1,1], strides=[2]>(x, w)  p = MaxPool<kernel_shape=[3]>(c)
        r = Reshape(p, shape)  y = Softmax(r) }"""
    whole = parsed(text, w=normal(3, 2, 3), shape=ints(1, -1)).SerializeToString()
    rng, outcomes = np.random.default_rng(0), []
    for place in range(len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        try:
            outcomes.append(bool(runtime.InferenceSession(damaged).run(None, {"x": normal(1, 2, 6)})))
        except pdkit.Error:
            outcomes.append(False)
    assert 0.1 < np.mean(outcomes) < 0.9


@pytest.mark.parametrize(
    ("nodes", "pattern"),
    [
        ("[first] a = Add(x, y)  [second] y = Neg(a)", "cycle: node '(first|second)'.*through node '(first|second)'"),
        ("[itself] y = Neg(y)", r"cycle: node 'itself' \(Neg\)"),
        ("[reader] y = Add(x, ghost)", r"'reader' \(Add\): nothing gives 'ghost' a value"),
        ("a = Neg(x)", "nothing gives the output 'y' a value"),
        ("y = Neg(x)  [again] y = Abs(x)", "'again'.*'y', which already has a value"),
        ("[odd] y = Frobnicate(x)", r"'odd' \(Frobnicate\): there is no such operator"),
        ("[odd] y = local.Relu(x)", r"'odd' \(Relu\): there is no such operator.*'local'"),
        ("[early] y = Gelu(x)", r"'early' \(Gelu\): there is no such operator in opset 17"),
        ("[few] y = Conv(x)", "'few'.*has 1 inputs, and must have at least 2"),
        ("[many] y, z = Relu(x)", "'many'.*has 2 outputs, and must have at most 1"),
        ('[gap] y = Add("", x)', "'gap'.*input A is missing"),
        ("[bare] y = Concat(x, x)", "'bare'.*attribute axis is missing"),
        ("[extra] y = Relu<alpha=0.5>(x)", "'extra'.*no attribute 'alpha'"),
        ('[typed] y = Softmax<axis="last">(x)', "'typed'.*axis must be of type INT"),
        ("[mixed] y = Add(x, huge)", "'mixed'.*float32 and int64"),
        ("[still] y = MaxPool<kernel_shape=[2], strides=[0]>(x)", "'still'.*must be positive"),
        ('[mode] y = Pad<mode="mirror">(x, huge)', "'mode'.*not 'mirror'"),
    ],
)
def test_a_bad_graph_is_refused_at_load(nodes, pattern):
    refused(parsed(f"(float[2] x) => (y) {{ {nodes} }}", huge=ints(HUGE, HUGE)), pattern)


def test_opsets_that_are_too_old_or_too_new_are_refused():
    refused(one_node("Add", W, W, opset=6)[0], r"\(Add\): opset 6 is too old")
    refused(one_node("Add", W, W, opset=1000)[0], "does not know opset 1000")


def test_declared_sizes_must_fit_in_memory_and_match_the_data():
    refused(parsed(f"(float[N,{HUGE}] x) => (y) {{ y = Neg(x) }}"), "input 'x'.*memory")
    for dims, pattern in ([HUGE, HUGE], "memory"), ([-128, -64], "negative"), ([128, 65], "needs 33280 bytes"):
        model = product()
        model.graph.initializer[0].dims[:] = dims
        refused(model, f"initializer 'weights'.*{pattern}")
    small = parsed("() => (y) { y = Neg(w) }", w=normal(3))
    small.graph.initializer[0].dims[:] = [4]
    refused(small, "initializer 'w'")


IMAGE = normal(1, 1, 4, 4)


@pytest.mark.parametrize("fed", [0, 1, 4])
@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("ConstantOfShape", [ints(HUGE)], {}),
        ("Expand", [IMAGE, ints(HUGE, 1, 1, 1)], {}),
        ("Tile", [IMAGE, ints(HUGE, 1, 1, 1)], {}),
        ("Range", list(ints(0, HUGE, 1)), {}),
        ("Pad", [IMAGE, ints(0, 0, 0, 0, 0, 0, 2**20, 2**20)], {}),
        ("Resize", [IMAGE, None, np.float32([1, 1, 1e6, 1e6])], {}),
        ("Resize", [IMAGE, None, None, ints(1, 1, 1, HUGE)], {"mode": "cubic"}),
        ("OneHot", [ints(1), np.int64(HUGE), np.float32([0, 1])], {}),
        ("RandomNormal", [], {"shape": [HUGE]}),
        ("Conv", [IMAGE, IMAGE], {"pads": [2**20] * 4}),
        ("ConvTranspose", [IMAGE, IMAGE], {"strides": [2**20] * 2}),
        ("MaxPool", [IMAGE], {"kernel_shape": [2**20] * 2, "pads": [2**20 - 1] * 4}),
        ("Add", [np.zeros((2**20, 1), np.float32), np.zeros(2**20, np.float32)], {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_result_that_no_memory_holds_is_refused(op_type, inputs, attributes, fed):
    model, feed = one_node(op_type, *inputs, fed=fed, **attributes)
    refused(model, rf"'tested' \({op_type}\)", feed)


def test_control_characters_in_names_are_escaped():
    model, feed = one_node("Relu", W)
    model.graph.node[0].name = "red\x1b[31m\n\u202e\x9b"
    (step,) = runtime.InferenceSession(model).explain(feed)
    assert step.nodes == (r"red\x1b[31m\n\u202e\x9b",)
    model.graph.node[0].op_type = "Bell\a"
    refused(model, r"red.*\(Bell\\x07\)")
    refused(model.SerializeToString().replace(b"Bell", b"\xff\xfe\x1bl"), r"\(\\xff\\xfe\\x1bl")
