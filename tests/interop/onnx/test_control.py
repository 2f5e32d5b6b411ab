"""Branches, loops, functions and the fallback."""

import warnings

import numpy as np
import pytest

import pdkit
from tests.interop.onnx.models import assert_agrees, assert_results, ints, normal, one_node, parsed, runtime

pytestmark = pytest.mark.peers
LOCAL = '<domain: "local", opset_import: ["": 17, "local": 1]>'


@pytest.mark.parametrize("flag", [True, False])
def test_branches_see_outer_values_and_may_differ_in_shape(flag):
    text = """(float[1,2,N] x, bool flag) => (y) {
        r = Relu(x)
        picked = If(flag) <
            then_branch = yes () => (float[?,?,?] a) { a = Conv(r, w) },
            else_branch = no () => (float[?,?,?] b) { b = Concat<axis=2>(x, r) }>
        y = Neg(picked) }"""
    assert_agrees(parsed(text, w=normal(3, 2, 3)), {"x": normal(1, 2, 9), "flag": np.array(flag)})


GROWING = """(float[N] x, int64 count, float limit) => (last, sums) {
    start = Constant<value = bool {1}>()
    last, sums = Loop(count, start, x) <body = step (int64 index, bool going, float[?] state)
        => (bool more, float[?] longer, float total) {
        even = Mod(index, two)
        odd = Cast<to=9>(even)
        piece = If(odd) <then_branch = a () => (float[?] p) { p = Abs(x) },
                         else_branch = b () => (float[?] q) { q = Mul(state, state) }>
        longer = Concat<axis=0>(state, piece)
        total = ReduceSum<keepdims=0>(longer)
        more = Less(total, limit) }> }"""


@pytest.mark.parametrize(("count", "limit"), [(4, 1e9), (100, 20), (0, 1)])
def test_a_loop_whose_state_grows_ends_by_count_or_condition(count, limit):
    feed = {"x": normal(3), "count": np.array(count), "limit": np.array(limit, np.float32)}
    assert_agrees(parsed(GROWING, two=np.int64(2)), feed)


def test_a_loop_that_never_runs_gives_each_state_as_it_came():
    text = """(float[N] a, float[N] b, int64 count) => (y, z) {
        y, z = Loop(count, "", b, a) <body = step (int64 index, bool going, float[N] p, float[N] q)
            => (going, float[N] r, float[N] s) { r = Add(p, q)  s = Neg(q) }> }"""
    session = runtime.InferenceSession(parsed(text))
    for seed in range(2):
        a, b = normal(2, 4000, seed=seed)  # too large to keep memory of their own
        assert_results(session.run(None, {"a": a, "b": b, "count": np.array(0)}), [b, a], 0)


def test_an_old_files_branch_lists_its_initializers_as_inputs():
    text = """(bool flag, float[2] x) => (y) { y = If(flag) <
        then_branch = yes (float[2] k = {1, 2}) => (float[2] a) { a = Add(x, k) },
        else_branch = no () => (float[2] b) { b = Neg(x) }> }"""
    model = parsed(text, 8)
    model.ir_version = 3
    assert_agrees(model, {"flag": np.array(True), "x": normal(2)})


def test_a_loop_with_no_condition_ignores_the_bodys():
    text = """(int64 count) => (all) { all = Loop(count, "") <body = step (int64 index, bool going)
        => (bool more, int64 each) { more = Constant<value = bool {0}>()  each = Identity(index) }> }"""
    assert runtime.InferenceSession(parsed(text)).run(None, {"count": np.array(3)})[0].tolist() == [0, 1, 2]


def test_a_scan_follows_its_axes_and_directions():
    text = """(float[2] start, float[2,5] x) => (last, every) {
        last, every = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], scan_output_directions=[1],
            body = step (float[2] state, float[2] item) => (float[2] next, float[2] out) {
                mixed = MatMul(state, w)  next = Add(mixed, item)  out = Tanh(next) }> }"""
    assert_agrees(parsed(text, w=normal(2, 2)), {"start": normal(2), "x": normal(2, 5)})


def test_sizes_that_depend_on_data():
    text = """(float[N] x) => (y) {
        positive = Greater(x, zero)  places = NonZero(positive)  kept = Gather(x, places)
        batch = Unsqueeze(kept, first)  y = Conv<pads=[1,1]>(batch, w) }"""
    model = parsed(text, zero=np.float32(0), first=ints(0), w=np.ones((1, 1, 3), np.float32))
    session = runtime.InferenceSession(model)
    for x, wanted in ([1, -1, 2, 4], [3, 7, 6]), ([-1, 5, -2, -4], [5]), ([4, 2, -1, 1], [6, 7, 3]):
        assert session.run(None, {"x": np.float32(x)})[0].tolist() == [[wanted]]


def test_functions_take_attributes_defaults_and_missing_inputs():
    text = f"""(float[N] x) => (y) {{ a = local.Twice<slope=0.25>(x)  b = local.Limited(x, top)  y = Add(a, b) }}
        {LOCAL} Twice <slope> (x) => (y) {{ a = local.Limited<slope: float = @slope>(x)  y = Add(a, a) }}
        {LOCAL} Limited <slope: float = 0.5> (x, top) => (y) {{
            a = LeakyRelu<alpha: float = @slope>(x)  y = Clip(a, "", top) }}"""
    session = runtime.InferenceSession(parsed(text, top=np.float32(1)))
    assert session.run(None, {"x": np.float32([-4, 3])})[0].tolist() == [-2 - 2, 6 + 1]


def test_a_function_that_calls_itself_is_refused():
    text = f"""(float x) => (y) {{ y = local.Ping(x) }}
        {LOCAL} Ping (x) => (y) {{ y = local.Pong(x) }} {LOCAL} Pong (x) => (y) {{ [again] y = local.Ping(x) }}"""
    with pytest.raises(pdkit.InvalidArgument, match=r"'again' \(Ping\).*calls itself"):
        runtime.InferenceSession(parsed(text))


def test_functions_that_stand_for_too_many_nodes_are_refused():
    text = f"(float x) => (y) {{ y = local.F40(x) }} {LOCAL} F0 (x) => (y) {{ y = Neg(x) }}"
    for n in range(40):
        text += f"{LOCAL} F{n + 1} (x) => (y) {{ a = local.F{n}(x)  y = local.F{n}(a) }}"
    with pytest.raises(pdkit.InvalidArgument, match="over 1,000,000 nodes"):
        runtime.InferenceSession(parsed(text))


def test_nodes_may_come_in_any_order():
    text = """(float[2] x, bool flag) => (y) {
        y = If(flag) <then_branch = a () => (float[2] p) { p = Neg(b) },
                      else_branch = c () => (float[2] q) { q = Neg(x) }>
        b = Add(a, a)  a = Abs(x) }"""
    session = runtime.InferenceSession(parsed(text))
    assert session.run(None, {"x": np.float32([-1, 2]), "flag": np.array(True)})[0].tolist() == [-2, -4]


def test_the_fallback_is_marked_and_warns_once():
    x = normal(40, 60, 60)
    session = runtime.InferenceSession(parsed("(float[N,M,M] x) => (y) { [volume] d = Det(x)  y = Sign(d) }"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(30):
            assert_results(session.run(None, {"x": x / 5}), [np.sign(np.linalg.det(x / 5))])
        steps = session.explain({"x": x / 5})
    assert [(step.nodes, step.fallback) for step in steps] == [(("volume",), True), (("y",), False)]
    assert [(warning.filename, "Det" in str(warning.message)) for warning in caught] == [(__file__, True)]


@pytest.mark.filterwarnings("ignore:.*fallback")
def test_a_branch_that_holds_a_fallback_is_marked():
    text = """(float[2,2] x, bool flag) => (y) { y = If(flag) <
        then_branch = a () => (float p) { p = Det(x) }, else_branch = b () => (float q) { q = ReduceSum(x) }> }"""
    steps = runtime.InferenceSession(parsed(text)).explain({"x": normal(2, 2), "flag": np.array(True)})
    assert [(step.op_types, step.fallback) for step in steps] == [(("If",), True)]


def test_an_error_in_the_fallback_or_in_a_body_names_the_node():
    model, feed = one_node("Det", normal(2, 3))
    with pytest.raises(pdkit.Error, match=r"'tested' \(Det\)"):
        runtime.InferenceSession(model).run(None, feed)
    text = """(float[N] x, bool flag) => (y) { [choice] y = If(flag) <
        then_branch = a () => (float[?] p) { [inner] p = Reshape(x, five) },
        else_branch = b () => (float[?] q) { q = Neg(x) }> }"""
    with pytest.raises(pdkit.Error, match=r"'choice' \(If\).*'inner' \(Reshape\)"):
        runtime.InferenceSession(parsed(text, five=ints(5))).run(None, {"x": normal(3), "flag": np.array(True)})
