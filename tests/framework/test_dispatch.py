"""Which implementation runs, why the others did not, and what is remembered."""

import functools
import gc
import weakref

import numpy as np
import pytest

import pdkit
from pdkit import ConvolutionForward, MemoryDesc
from tests.pointwise import Pointwise
from tests.stored.objects import built_in
from tests.support import poisoned, registered, run_python

X, W = np.ones((1, 2, 4, 4), np.float32), np.ones((3, 2, 1, 1), np.float32)


def problem(taps=1, width=4):
    return {"src": MemoryDesc((1, 2, 4, width), np.float32), "weights": MemoryDesc((3, 2, taps, taps), np.float32)}


def filling(value, base=ConvolutionForward):
    class Filling(base):
        def execute(self, ctx):
            for name in self.outputs:
                ctx[name][...] = value

    return Filling


def test_a_registered_class_is_first_in_line_until_it_declines():
    built_in = [type(ConvolutionForward.create(**problem(taps))) for taps in (1, 3)]
    with registered(Pointwise):
        assert ConvolutionForward.create(**problem()).name == "Pointwise"
        assert type(ConvolutionForward.create(**problem(3))) is built_in[1]
    assert type(ConvolutionForward.create(**problem())) is built_in[0]


@pytest.mark.parametrize("hook", [None, "__init__", "describe"])
def test_a_class_has_rivals_unless_the_caller_names_it(hook):
    class Asking(filling(1)):
        def configure(self):
            self.had_rivals = self.has_rivals

    if hook:
        setattr(Asking, hook, lambda self, **problem: getattr(ConvolutionForward, hook)(self, **problem))
    with registered(Asking):
        chosen = ConvolutionForward.create(**problem())
    assert chosen.had_rivals
    assert chosen.__getstate__()["constructor_arguments"] == ((), problem())
    assert not ConvolutionForward.create(**problem(), implementation=Asking).had_rivals
    assert not Asking(**problem()).had_rivals


@pytest.mark.parametrize(
    ("base", "run"),
    [
        (ConvolutionForward, lambda: pdkit.conv(X, W)),
        (ConvolutionForward, functools.partial(pdkit.Conv(W), X)),
        (pdkit.ConvolutionBackwardData, functools.partial(pdkit.ConvTranspose(W[:2]), X)),
        (pdkit.ConvolutionBackwardData, lambda: pdkit.conv_backward_data(X, W[:2], X.shape)),
        (
            pdkit.ConvolutionBackwardWeights,
            lambda: pdkit.conv_backward_weights(X[..., :2, :1], X[..., :2, :1], (2, 2, 1, 1))[0],
        ),
    ],
)
def test_register_and_unregister_outdate_earlier_choices(base, run):
    assert run().max() == 2
    with registered(filling(10, base)):
        assert run().max() == 10
        with registered(filling(20, base)):
            assert run().max() == 20
        assert run().max() == 10
    assert run().max() == 2


def test_bad_registrations():
    for wrong in (int, ConvolutionForward, Pointwise(**problem())):
        with pytest.raises(pdkit.InvalidArgument, match="descriptor subclass"):
            pdkit.register(wrong)
    with pytest.raises(pdkit.InvalidArgument, match=r"Pointwise.*not registered"):
        pdkit.unregister(Pointwise)


def test_a_named_implementation_needs_no_registration_and_has_no_fallback():
    with registered(filling(10)):
        assert pdkit.conv(X, W, implementation=filling(20)).max() == 20
    out = poisoned((1, 3, 2, 2), np.float32)
    with pytest.raises(pdkit.Unimplemented, match=r"Pointwise: kernel \(3, 3\) is not 1x1"):
        pdkit.conv(X, np.ones((3, 2, 3, 3), np.float32), implementation=Pointwise, out=out)
    assert np.isnan(out).all()
    with pytest.raises(pdkit.Unimplemented, match="is not 1x1"):
        Pointwise(**problem(3))


def test_explain_gives_every_verdict_in_order():
    with registered(Pointwise):
        verdicts, chosen = ConvolutionForward.explain(**problem(3)), ConvolutionForward.create(**problem(3))
    assert verdicts[0] == (Pointwise, "Pointwise", False, "kernel (3, 3) is not 1x1")
    assert next(verdict.implementation for verdict in verdicts if verdict.accepted) is type(chosen)
    assert (verdicts[-1].name, verdicts[-1].accepted) == ("ReferenceForward", True)
    assert all(verdict.accepted != bool(verdict.reason) for verdict in verdicts)


def test_when_all_decline_the_error_lists_each_reason():
    impossible = {**problem(), "algorithm": "winograd"}
    with pytest.raises(pdkit.Unimplemented) as caught:
        ConvolutionForward.create(**impossible)
    verdicts = ConvolutionForward.explain(**impossible)
    assert len(verdicts) > 2
    for verdict in verdicts:
        assert f"{verdict.name}: {verdict.reason}" in str(caught.value)


def test_a_bug_in_configure_is_not_taken_for_a_refusal():
    class Broken(Pointwise):
        def configure(self):
            raise KeyError("oops")

    with registered(Broken), pytest.raises(KeyError, match="oops"):
        pdkit.conv(X, W)


def test_descriptors_are_cached_by_value():
    first = ConvolutionForward.create(**problem(), stride=[2, 2], attr=pdkit.Attributes())
    assert ConvolutionForward.create(**problem(), stride=[2, 2], attr=pdkit.Attributes()) is first
    assert ConvolutionForward.create(**problem(), stride=[2, 1], attr=pdkit.Attributes()).stride == (2, 1)


def test_the_caches_are_bounded():
    alive, count = weakref.WeakSet(), 2500

    class Tracked(filling(0)):
        def configure(self):
            alive.add(self)

    x, w = np.ones((1, 1, count), np.float32), np.ones((1, 1, 1), np.float32)
    for width in range(1, count):
        pdkit.conv(x[..., :width], w, implementation=Tracked)
    gc.collect()
    assert 0 < len(alive) < count // 2


@pytest.mark.parametrize(("setting", "events"), [("1", ["create", "exec", "exec"]), ("0", [])])
def test_verbose_logs_each_choice_and_run(setting, events):
    code = "import pdkit\nfor _ in range(2): pdkit.conv([[1., 2, 3]], [[[1., 1]]])"
    finished = run_python(code, PDKIT_VERBOSE=setting)
    lines = (finished.stdout + finished.stderr).splitlines()
    assert [line.split(",")[1] for line in lines] == events
    assert all("ic1oc1_iw3ow2kw2" in line for line in lines)


@pytest.mark.parametrize("name", ["DirectForward", "ReferenceForward"])
@pytest.mark.parametrize("restates_supports", [False, True])
def test_an_execute_that_replaces_a_built_in_one_gets_no_slices_and_no_pre_ops(name, restates_supports):
    base = built_in(ConvolutionForward, name)

    class Replacing(base):
        if restates_supports:
            supports = base.supports | {"gain"}

        def execute(self, ctx):
            assert ctx["src"].strides == self.src.strides
            ctx.finish(np.einsum("nihw,oi->nohw", ctx["src"], ctx["weights"][:, :, 0, 0]))

    x = np.full((2, 4, 4, 5), -1, np.float32)[..., :2]
    got = pdkit.conv(x, W, channel_axis=-1, pre_ops=[pdkit.Eltwise("abs")], implementation=Replacing)
    assert (got == 2).all()
    assert (pdkit.conv(x, W, channel_axis=-1, implementation=Replacing) == -2).all()
    assert type("Keeping", (base,), {}).supports == base.supports


@pytest.mark.parametrize("name", ["pre_ops", "channel_slices", "fft"])
def test_an_extra_with_the_name_of_a_later_feature_is_never_dropped(name):
    with pytest.raises(pdkit.Unimplemented, match=name):
        pdkit.conv(X, W, extras={name: 1})
    own = filling(7)
    own.supports = {name}
    with registered(own):
        assert (pdkit.conv(X, W, extras={name: 1}) == 7).all()
