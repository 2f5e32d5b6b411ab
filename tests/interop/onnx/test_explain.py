"""What runs each step of a network, and how the settings change that."""

import numpy as np
import pytest

import pdkit
from tests.interop.onnx.models import assert_identical, assert_results, feed, network, parsed, runtime
from tests.pointwise import Pointwise
from tests.support import registered, using_threads

pytestmark = pytest.mark.peers


@pytest.fixture
def session():
    return runtime.InferenceSession(network())


def implementations(session):
    return {name: step.implementation for step in session.explain(feed()) for name in step.nodes}


def test_a_registered_subclass_is_chosen_inside_a_network(session):
    calls = []

    class Counted(Pointwise):
        def execute(self, ctx):
            calls.append(self.weights.shape)
            super().execute(ctx)

    wanted = session.run(None, feed())
    with registered(Counted):
        assert_results(session.run(None, feed()), wanted)
        assert calls == [(16, 16, 1, 1)]
        assert implementations(session)["mix"] == "Counted" != implementations(session)["wide"]
    assert "Counted" not in implementations(session).values()


def test_explain_shows_what_was_fused_unless_the_rewrites_are_off(session):
    steps = session.explain(feed())
    assert (steps[0].nodes, steps[0].op_types) == (("wide", "rectify"), ("Conv", "Relu"))
    assert all(step.seconds > 0 and not step.fallback for step in steps)
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    steps = runtime.InferenceSession(network(), options).explain(feed())
    assert [step.nodes for step in steps if step.nodes] == [("wide",), ("rectify",), ("mix",), ("y",), ("mean",)]


def test_the_algorithm_reaches_the_convolutions():
    assert implementations(runtime.InferenceSession(network(), algorithm="direct"))["wide"] == "DirectForward"
    assert "Winograd" in implementations(runtime.InferenceSession(network(), algorithm="winograd"))["wide"]
    with pytest.raises(pdkit.InvalidArgument, match="algorithm must be one of"):
        runtime.InferenceSession(network(), algorithm="quick")


def test_the_thread_count_holds_for_one_session_alone():
    seen = []

    class Watching(Pointwise):
        def execute(self, ctx):
            seen.append(pdkit.get_num_threads())
            super().execute(ctx)

    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    limited, usual = runtime.InferenceSession(network(), options), runtime.InferenceSession(network())
    with registered(Watching), using_threads(2):
        allowed = pdkit.get_num_threads()
        assert_identical(limited.run(None, feed()), usual.run(None, feed()))
    assert seen == [1, allowed]
    options.intra_op_num_threads = -1
    with pytest.raises(pdkit.InvalidArgument, match="intra_op_num_threads"):
        runtime.InferenceSession(network(), options)


@pytest.mark.filterwarnings("error")
def test_a_fallback_on_constants_is_folded_away():
    session = runtime.InferenceSession(
        parsed("(float[8] x) => (y) { w = HannWindow(n)  y = Mul(x, w) }", n=np.int64(8))
    )
    feed = {"x": np.ones(8, np.float32)}
    np.testing.assert_allclose(session.run(None, feed)[0], np.hanning(9)[:-1], atol=1e-6)
    assert not any(step.fallback for step in session.explain(feed))
