"""The hooks of a subclass, and what the base class does around them."""

import numpy as np
import pytest

import pdkit
from pdkit import Attributes, Binary, Depthwise, Eltwise, MemoryDesc, Scale, Sum, ZeroPoint
from pdkit.cpu.convolution.direct import DirectForward
from tests.pointwise import GeneralPointwise, Pointwise
from tests.support import assert_same, channels_last, in_layout, poisoned, reference_conv, registered, small_integers

RNG = np.random.default_rng(0)
X, W, BIAS, OPERAND = (small_integers(RNG, shape) for shape in ((2, 3, 4, 5), (6, 3, 1, 1), 6, (2, 6, 4, 5)))
PROBLEM = {"src": MemoryDesc.of(X), "weights": MemoryDesc.of(W)}
INTEGERS = {"src": MemoryDesc(X.shape, np.uint8), "weights": MemoryDesc(W.shape, np.int8)}


@pytest.mark.parametrize("last", [False, True])
def test_finish_applies_bias_and_post_ops(isa, last):
    options = {"post_ops": [Binary("add", OPERAND), Eltwise("relu"), Sum(2)]}
    got = pdkit.conv(in_layout(X, last), W, BIAS, implementation=Pointwise, out=in_layout(-OPERAND, last), **options)
    assert_same(got, reference_conv(X, W, BIAS, out=-OPERAND, **options))


@pytest.mark.parametrize("bias_type", [np.int32, np.float32])
@pytest.mark.parametrize("scales", [None, {"src": 0.02, "weights": np.linspace(0.001, 0.01, 6), "dst": 0.05}])
def test_finish_quantises(isa, bias_type, scales):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, X.shape, np.uint8), small_integers(rng, W.shape, np.int8)
    options = {"bias": BIAS.astype(bias_type), "scales": scales}
    options["zero_points"] = {"src": [120, 128, 140], "weights": np.arange(6), "dst": 100}
    assert_same(pdkit.conv(x, w, implementation=GeneralPointwise, **options), reference_conv(x, w, **options))


def finishing(make_sums, **keywords):
    class Finishing(pdkit.ConvolutionForward):
        supports = frozenset({"post_ops"})

        def execute(self, ctx):
            ctx.finish(make_sums(ctx), **keywords)

    return Finishing


def test_finish_can_skip_the_bias():
    assert_same(pdkit.conv(X, W, BIAS, implementation=finishing(lambda _: OPERAND, bias_added=True)), OPERAND)


def test_finish_takes_sums_in_any_form_and_leaves_them_alone():
    def written_to_dst(ctx):
        ctx["dst"][...] = OPERAND
        return ctx["dst"]

    sums = OPERAND.copy()
    forms = sums, channels_last(sums), sums.copy("F"), sums.astype(np.float64), sums.astype(">f4")
    for make_sums in [written_to_dst, *(lambda _, form=form: form for form in forms)]:
        got = pdkit.conv(X, W, BIAS, post_ops=[Eltwise("square")], implementation=finishing(make_sums))
        assert_same(got, (OPERAND + BIAS[:, None, None]) ** 2)
    assert_same(sums, OPERAND)


def test_finish_refuses_misshapen_sums():
    with pytest.raises(pdkit.InvalidArgument, match=r"\(2, 6, 4, 5\), not \(6, 4, 5\)"):
        pdkit.conv(X, W, implementation=finishing(lambda _: OPERAND[0]))


class Bare(pdkit.ConvolutionForward):
    def execute(self, ctx):
        ctx["dst"][...] = self.attr.extras.get("fill", 0)


@pytest.mark.parametrize(
    ("feature", "problem"),
    [
        ("post_ops", {"attr": Attributes(post_ops=[Eltwise("relu")])}),
        ("scales", {**INTEGERS, "attr": Attributes(scales={"src": Scale()})}),
        ("zero_points", {**INTEGERS, "attr": Attributes(zero_points={"src": ZeroPoint()})}),
        ("depthwise", {"attr": Attributes(post_ops=[Depthwise(MemoryDesc((6, 1, 1, 1), np.float32))])}),
        ("winograd", {"algorithm": "winograd"}),
        ("fill", {"attr": Attributes(extras={"fill": 1})}),
    ],
)
def test_a_subclass_gets_only_the_features_that_it_declares(feature, problem):
    class Declaring(Bare):
        supports = frozenset({feature})
        dtypes = ("float32", "uint8", "int8")

    with pytest.raises(pdkit.Unimplemented, match=feature):
        Bare(**PROBLEM | problem)
    assert Declaring(**PROBLEM | problem).name == "Declaring"


def test_a_subclass_gets_only_float32_unless_it_says_otherwise():
    with pytest.raises(pdkit.Unimplemented, match="float64, not float32"):
        pdkit.conv(X.astype(np.float64), W, implementation=Pointwise)
    assert pdkit.conv(X.astype(np.float64), W, implementation=GeneralPointwise).dtype == np.float64


def test_extras_reach_their_subclass_and_are_never_dropped():
    class Filling(Bare):
        supports = frozenset({"fill"})

    with registered(Filling):
        for value in (3, 4):
            assert (pdkit.conv(X, W, extras={"fill": value}) == value).all()
            assert (pdkit.Conv(W, extras={"fill": value})(X) == value).all()
    for run in (
        lambda **extras: pdkit.conv(X, W, **extras),
        lambda **extras: pdkit.conv_transpose(OPERAND, W, **extras),
        lambda **extras: pdkit.conv_backward_data(OPERAND, W, X.shape, **extras),
        lambda **extras: pdkit.conv_backward_weights(X, OPERAND, W.shape, **extras),
    ):
        with pytest.raises(pdkit.Unimplemented, match="fill"):
            run(extras={"fill": 3})


def counting(key=lambda pd: None):
    """A Pointwise with this ``pack_key``, and the list of its hooks that ran."""
    calls = []

    class Counting(Pointwise):
        def configure(self):
            super().configure()
            self.pack_key = key(self)
            calls.append("configure")

        def pack(self, weights, zero_points):
            calls.append("pack")
            return super().pack(weights, zero_points)

    return Counting, calls


def test_a_plain_call_configures_once_and_packs_each_time():
    cls, calls = counting()
    for _ in range(2):
        pdkit.conv(X, W, implementation=cls)
    assert calls == ["configure", "pack", "pack"]


def test_a_layer_shares_packed_weights_while_the_key_is_equal():
    cls, calls = counting(lambda pd: pd.src.shape[-1] > 2)
    layer = pdkit.Conv(W, implementation=cls)
    for width, packings in ((5, 1), (4, 1), (5, 1), (2, 2), (1, 2), (3, 2)):
        assert_same(layer(X[..., :width]), reference_conv(X[..., :width], W))
        assert calls.count("pack") == packings


def test_weights_packed_by_hand():
    cls, calls = counting()
    pd = cls(**PROBLEM)
    packed = pd.pack(W, None)
    assert_same(pd(src=X, packed=packed), reference_conv(X, W))
    assert calls.count("pack") == 1


def test_a_built_in_refuses_weights_packed_for_another_problem():
    pd, other = DirectForward(**PROBLEM), DirectForward(**PROBLEM | {"weights": MemoryDesc((2, 3, 1, 1), np.float32)})
    assert_same(pd(src=X, packed=pd.pack(W, None)), reference_conv(X, W))
    for packed in (W, other.pack(W[:2], None)):
        with pytest.raises(pdkit.InvalidArgument, match="packed"):
            pd(src=X, packed=packed)


def test_a_built_in_can_be_subclassed():
    class Doubling(DirectForward):
        def pack(self, weights, zero_points):
            return super().pack(2 * weights, zero_points)

        def execute(self, ctx):
            super().execute(ctx)
            ctx["dst"][...] += 1

    with registered(Doubling):
        assert_same(pdkit.conv(X, W), 2 * reference_conv(X, W) + 1)


def test_a_descriptor_is_immutable_once_configured():
    pd = Pointwise(**PROBLEM)
    for change in (lambda: setattr(pd, "stride", (2, 2)), lambda: setattr(pd, "new", 1), lambda: delattr(pd, "stride")):
        with pytest.raises(AttributeError, match="immutable"):
            change()
    with pytest.raises(pdkit.InvalidArgument, match="configure"):
        pd.scratchpad.book("late", 1)


def test_a_class_without_execute_cannot_be_built():
    with pytest.raises(pdkit.InvalidArgument, match=r"execute.*create"):
        pdkit.ConvolutionForward(**PROBLEM)


@pytest.mark.parametrize("offset", [0, 1])
def test_the_caller_s_scratchpad_is_the_one_used(offset):
    pd = Pointwise(**PROBLEM)
    memory = np.full(pd.scratchpad.nbytes + offset, 0xFF, np.uint8)[offset:]
    got = pd(src=X, weights=W, scratchpad=memory)
    assert_same(got, reference_conv(X, W))
    assert got.tobytes() in memory.tobytes()


def test_a_nested_call_has_its_own_scratch_memory():
    class Nesting(Pointwise):
        def execute(self, ctx):
            ctx.scratchpad["sums"][...] = OPERAND
            pdkit.conv(X, W, implementation=Pointwise)
            ctx.finish(ctx.scratchpad["sums"])

    assert_same(pdkit.conv(X, W, implementation=Nesting), OPERAND)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"src": None}, "src is missing"),
        ({"weights": None}, "weights is missing"),
        ({"wieghts": W}, "no argument 'wieghts'.*weights"),
        ({"bias": BIAS}, "no argument 'bias'"),
        ({"src": X[:1]}, r"src has shape \(1, 3, 4, 5\).*\(2, 3, 4, 5\)"),
        ({"src": X.astype(np.float64)}, "src has type float64.*float32"),
        ({"operands": []}, "operands must be a list of 1"),
        ({"operands": [X]}, r"operands\[0\] has shape"),
        ({"scales": {"src": 1}}, r"scales has the keys \['src'\]"),
        ({"scratchpad": np.empty(10, np.uint8)}, "scratchpad has 10 bytes"),
        ({"scratchpad": np.empty(10_000)}, "scratchpad must be.*uint8"),
    ],
)
def test_bad_calls_write_nothing(changes, message):
    pd = Pointwise(**PROBLEM, attr=Attributes(post_ops=[Binary("add", MemoryDesc.of(OPERAND))]))
    dst = poisoned(OPERAND.shape, np.float32)
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pd(**{"src": X, "weights": W, "dst": dst, "operands": [OPERAND], **changes})
    assert np.isnan(dst).all()


def test_outputs_and_scratch_memory_may_overlap_nothing():
    pd, memory = Pointwise(**PROBLEM), np.ones(1000, np.float32)
    src, dst = memory[: X.size].reshape(X.shape), memory[: OPERAND.size].reshape(OPERAND.shape)
    for arguments, message in [
        ({"src": src, "dst": dst}, "dst overlaps src"),
        ({"src": src, "scratchpad": memory.view(np.uint8)}, "scratchpad overlaps src"),
        ({"src": X, "dst": dst, "scratchpad": memory.view(np.uint8)}, "scratchpad overlaps dst"),
    ]:
        with pytest.raises(pdkit.InvalidArgument, match=message):
            pd(weights=W, **arguments)
    assert (memory == 1).all()


class Moments(pdkit.PrimitiveDescriptor):
    """A new kind of primitive, with two outputs."""

    def describe(self, *, src, attr=None):
        each_row = MemoryDesc(src.shape[:1], src.dtype)
        super().describe(inputs={"src": src}, outputs={"mean": each_row, "power": each_row}, attr=attr)


class NumpyMoments(Moments):
    def configure(self):
        self.require(self.inputs["src"].ndim == 2, "needs a matrix")
        self.scratchpad.book("squares", self.inputs["src"].shape, np.float32)

    def execute(self, ctx):
        ctx["src"].mean(1, out=ctx["mean"])
        np.square(ctx["src"], out=ctx.scratchpad["squares"]).mean(1, out=ctx["power"])


def test_a_new_kind_of_primitive_gets_dispatch_checks_and_scratch_memory():
    rows = np.float32([[1, 3], [2, -2]])
    with pytest.raises(pdkit.Unimplemented, match="Moments"):
        Moments.create(src=MemoryDesc.of(rows))
    with registered(NumpyMoments):
        pd = Moments.create(src=MemoryDesc.of(rows))
        assert np.array(pd(src=rows)).tolist() == [[2, 0], [5, 4]]
        assert [verdict.reason for verdict in Moments.explain(src=MemoryDesc.of(X))] == ["needs a matrix"]
        assert NumpyMoments not in [verdict.implementation for verdict in pdkit.ConvolutionForward.explain(**PROBLEM)]
        with pytest.raises(pdkit.Unimplemented, match="post_ops"):
            Moments.create(src=MemoryDesc.of(rows), attr=Attributes(post_ops=[Eltwise("relu")]))
        with pytest.raises(pdkit.InvalidArgument, match="src has shape"):
            pd(src=rows[:1])


def test_a_subclass_may_precompute_scales_and_still_finish():
    seen = []

    class Precomputing(GeneralPointwise):
        def configure(self):
            super().configure()
            pdkit.scales.book_precomputed_scales(self.scratchpad, self.attr, 6)

        def execute(self, ctx):
            scales = ctx.scales["src"], ctx.scales["weights"]
            seen.extend(pdkit.scales.precompute_scales(ctx.scratchpad, *scales, 6, self.attr))
            super().execute(ctx)

    x, w, scales = X.astype(np.int8), W.astype(np.int8), {"src": 0.5, "weights": [2, 4, 6, 8, 10, 12]}
    assert_same(pdkit.conv(x, w, scales=scales, implementation=Precomputing), reference_conv(x, w, scales=scales))
    assert seen == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("name", "value"), [("dtypes", "float32"), ("dtypes", np.float32), ("pack_key", [1])])
def test_a_slip_in_a_declaration_is_named(name, value):
    with pytest.raises(pdkit.InvalidArgument, match=f"Slip.{name} must be"):
        type("Slip", (Pointwise,), {name: value})(**PROBLEM)


@pytest.mark.parametrize("base", [pdkit.PrimitiveDescriptor, pdkit.Convolution])
def test_a_base_with_no_direction_points_to_one(base):
    with pytest.raises(pdkit.InvalidArgument, match="ConvolutionForward"):
        base.create(**PROBLEM)
