"""The session's interface, and sessions beside threads, processes and subclasses."""

import copy
import gc
import multiprocessing
import os
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pdkit
from tests.interop.onnx.models import (
    assert_identical,
    assert_results,
    feed,
    ints,
    network,
    normal,
    onnx,
    parsed,
    runtime,
    second_opinion,
)
from tests.support import assert_same, succeeds

pytestmark = pytest.mark.peers


@pytest.fixture
def session():
    return runtime.InferenceSession(network())


def test_the_model_is_described_as_onnx_runtime_describes_it():
    import onnxruntime

    model = network()
    model.producer_name, model.doc_string, model.model_version = "maker", "about", 3
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}"})
    ours, theirs = (module.InferenceSession(model.SerializeToString()) for module in (runtime, onnxruntime))
    for method in "get_inputs", "get_outputs":
        described = [[(arg.name, arg.type, arg.shape) for arg in getattr(each, method)()] for each in (ours, theirs)]
        assert described[0] == described[1]
    metadata = vars(ours.get_modelmeta())
    assert metadata == {name: getattr(theirs.get_modelmeta(), name) for name in metadata}
    assert ours.get_providers() == runtime.get_available_providers() == ["CPUExecutionProvider"]
    assert runtime.get_device() == "CPU"


def test_outputs_come_by_name(session):
    y, mean = second_opinion(network(), feed())
    assert_results(session.run(["mean", "y", "mean"], feed(), runtime.RunOptions()), [mean, y, mean])
    assert_results(session.run([], feed()), [y, mean])
    with pytest.raises(pdkit.InvalidArgument, match=r"no output 'z'.*\['y', 'mean'\]"):
        session.run(["z"], feed())
    with pytest.raises(pdkit.InvalidArgument, match=r"a list, such as \['y'\]"):
        session.run("y", feed())


@pytest.mark.parametrize(
    ("given", "pattern"),
    [
        ({}, r"input 'x': it is missing.*\['batch', 8, None, 12\]"),
        ({"x": None}, "input 'x': it is missing"),
        ({"X": normal(1, 8, 3, 12)}, r"no input 'X'; its inputs are \['x'\]"),
        (
            {"x": normal(8, 3, 12)},
            r"input 'x': its shape is \[8, 3, 12\], and the model takes \['batch', 8, None, 12\]",
        ),
        ({"x": normal(1, 3, 12, 8)}, "input 'x': its shape"),
        ({"x": np.zeros((1, 8, 3, 12))}, "input 'x': it is float64, and the model takes float32"),
        ({"x": "photo.jpg"}, "input 'x': it is <U9"),
        ({"x": [[1], [2, 3]]}, "input 'x'"),
        ({"x": np.ma.masked_less(normal(1, 8, 3, 12), 0)}, "input 'x'.*mask"),
        ([normal(1, 8, 3, 12)], "must be a dict"),
    ],
)
def test_a_bad_feed_is_refused_by_name(session, given, pattern):
    with pytest.raises(pdkit.InvalidArgument, match=pattern):
        session.run(None, given)


@pytest.mark.parametrize("shape", [(), (1,), (2, 3)])
def test_an_input_that_is_declared_with_no_axes_takes_any_shape(shape):
    model, given = parsed("(float x) => (y) { y = Neg(x) }"), {"x": np.ones(shape, np.float32)}
    assert_results(runtime.InferenceSession(model).run(None, given), second_opinion(model, given))


def test_a_size_that_suits_no_layer_names_the_node_and_spoils_nothing():
    session = runtime.InferenceSession(parsed("(float[N,C,W] x) => (y) { [blur] y = Conv(x, w) }", w=normal(2, 3, 5)))
    for shape in (1, 4, 9), (1, 3, 2):
        with pytest.raises(pdkit.InvalidArgument, match=r"'blur' \(Conv\)"):
            session.run(None, {"x": normal(*shape)})
    assert session.run(None, {"x": normal(1, 3, 9)})[0].shape == (1, 2, 5)


def test_any_array_of_the_right_type_gives_the_same(session):
    import torch

    x = feed()["x"]
    wanted, read_only = session.run(None, {"x": x}), x.copy()
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    views = np.asfortranarray(x), x[..., ::-1].copy()[..., ::-1], x.repeat(2, 1)[:, ::2]
    for given in *views, read_only, unaligned, x.astype(">f4"), x.tolist(), torch.tensor(x):
        assert_results(session.run(None, {"x": given}), wanted)


def test_python_numbers_must_suit_an_integer_input():
    session = runtime.InferenceSession(parsed("(uint8[N] x) => (y) { y = Identity(x) }"))
    assert_results(session.run(None, {"x": [1, 255]}), [np.uint8([1, 255])])
    for given in [1.5], [256]:
        with pytest.raises(pdkit.InvalidArgument, match="input 'x'"):
            session.run(None, {"x": given})


def test_an_initializer_that_is_also_an_input_may_be_replaced():
    model = parsed("(float[1,1,3] x, float[1,1,1] w) => (y) { y = Conv(x, w) }", w=np.float32([[[2]]]))
    session, x = runtime.InferenceSession(model), np.float32([[[1, 2, 3]]])
    assert [value.name for value in session.get_inputs()] == ["x"]
    assert [value.name for value in session.get_overridable_initializers()] == ["w"]
    for extra, factor in ({}, 2), ({"w": x[..., 2:]}, 3), ({"w": x[..., :1]}, 1), ({}, 2):
        assert_results(session.run(None, {"x": x, **extra}), [x * factor])


def test_results_belong_to_the_caller(session):
    given = feed()
    kept = session.run(None, given)
    copies = copy.deepcopy(kept)
    for seed in range(1, 4):
        session.run(None, feed(seed=seed))[0].fill(np.nan)
    assert_identical(kept, copies)
    assert_identical(session.run(None, given), copies)
    assert_same(given["x"], feed()["x"])
    assert all(result.flags.c_contiguous and result.flags.writeable for result in kept)


def test_a_result_is_never_an_input_or_a_constant_or_another_result():
    text = (
        "(float[2,3] x) => (x, w, a, b, c, d) { a = Neg(x)  b = Identity(a)  c = Reshape(x, flat)  d = Transpose(w) }"
    )
    session, x = runtime.InferenceSession(parsed(text, w=normal(3, 1), flat=ints(-1))), normal(2, 3)
    arrays = [x, *session.run(None, {"x": x}), *session.run(None, {"x": x})]
    assert sum(np.shares_memory(first, second) for first in arrays for second in arrays) == len(arrays)


def test_one_session_serves_many_threads(session):
    feeds = [feed(height=5 + index % 3, seed=index) for index in range(12)]
    alone = runtime.InferenceSession(network())
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda given: session.run(None, given), feeds * 8))
    for given, got in zip(feeds * 8, results, strict=True):
        assert_identical(got, alone.run(None, given))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_session_survives_a_fork(session):
    wanted = session.run(None, feed(200)) + runtime.InferenceSession(network()).run(None, feed(7))
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(session.run(None, feed(200)) + session.run(None, feed(7))))
    child.start()
    try:
        assert receiver.poll(300)
        assert_identical(receiver.recv(), wanted)
    finally:
        child.kill()
        child.join()


def test_a_pickle_holds_the_weights_and_names_only_public_paths(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx", algorithm="direct")
    wanted = session.run(None, feed())
    os.remove(tmp_path / "model.onnx")
    pickled = pickle.dumps(session)
    assert_identical(pickle.loads(pickled).run(None, feed()), wanted)
    assert_identical(copy.deepcopy(pickle.loads(pickled)).run(None, feed()), wanted)
    texts = [argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)]
    assert {text for text in texts if text.startswith("pdkit")} == {"pdkit.interop.onnx"}


@pytest.mark.parametrize(
    "make", [runtime.SessionOptions, runtime.RunOptions, lambda: runtime.InferenceSession(network())]
)
def test_a_later_releases_pickle_is_refused(make):
    made = make()
    with pytest.raises(pdkit.InvalidArgument, match="later release"):
        copy.copy(made).__setstate__(made.__getstate__() | {"version": 2})


def test_a_file_that_is_overwritten_changes_no_result_and_is_not_pickled(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"other")
    assert_results(session.run(None, feed()), second_opinion(network(), feed()))
    with pytest.raises(pdkit.Error, match="has changed since"):
        pickle.dumps(session)


def test_a_session_that_is_dropped_closes_its_file(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")
    gc.collect()
    before = os.listdir("/proc/self/fd")
    runtime.InferenceSession(tmp_path / "model.onnx").run(None, feed())
    gc.collect()
    assert os.listdir("/proc/self/fd") == before


def test_dask_workers_run_a_pickled_session(session):
    import dask.array
    import distributed

    x = normal(6, 8, 10, 12)
    blocks = dask.array.from_array(x, (2, -1, -1, -1))
    lazy = blocks.map_blocks(lambda x: session.run(["y"], {"x": x})[0], chunks=(2, 16, 10, 12), meta=x)
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(processes=True, **options) as cluster, distributed.Client(cluster):
        assert_results([lazy.compute()], session.run(["y"], {"x": x}))


def print_growth_over_lengths():
    from tests.test_size import resident_bytes

    text = """(float[1,32,N] x) => (y) { a = Conv<auto_pad="SAME_UPPER", strides=[2]>(x, w)  b = Relu(a)
        c = ConvTranspose<strides=[2]>(b, w)  y = Softmax(c) }"""
    session, x = runtime.InferenceSession(parsed(text, w=normal(32, 32, 3))), normal(1, 32, 3000)
    lengths, sizes = np.random.default_rng(0).permutation(np.arange(2400, 3000)), []
    for part in lengths[:100], lengths[100:]:
        for length in part:
            session.run(None, {"x": x[..., :length]})
        sizes.append(resident_bytes())
    print(sizes[1] - sizes[0])


def test_memory_stays_flat_over_five_hundred_lengths():
    assert int(succeeds(f"import {__name__} as tests; tests.print_growth_over_lengths()")) < 16 << 20


@pytest.mark.filterwarnings("error")
def test_other_settings_are_accepted_and_only_a_missing_cpu_warns():
    options = runtime.SessionOptions()
    options.execution_mode, options.enable_mem_pattern = runtime.ExecutionMode.ORT_PARALLEL, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
    runtime.InferenceSession(network(), sess_options=options, providers=providers, provider_options=[{}, {}])
    with pytest.warns(UserWarning, match="on the CPU"):
        runtime.InferenceSession(network(), providers=providers[:1])
