"""What today's pickles hold. tests/stored has those of earlier releases."""

import inspect
import pickle
import pickletools

import numpy as np
import pytest

import pdkit
from tests.stored import objects
from tests.support import assert_same, small_integers

RNG = np.random.default_rng(0)
ARRAYS = {
    name: small_integers(RNG, shape)
    for name, shape in {"src": (1, 8, 9, 9), "weights": (16, 8, 3, 3), "diff_dst": (1, 16, 7, 7)}.items()
}
RELU = pdkit.Attributes(post_ops=[pdkit.Eltwise("relu")])


def descriptors():
    src, weights, diff_dst = map(pdkit.MemoryDesc.of, ARRAYS.values())
    return [
        pdkit.ConvolutionForward.create(src=src, weights=weights, attr=RELU),
        pdkit.ConvolutionBackwardData.create(diff_src=src, weights=weights, diff_dst=diff_dst),
        pdkit.ConvolutionBackwardWeights.create(src=src, diff_weights=weights, diff_dst=diff_dst),
    ]


def layers():
    w, forced = ARRAYS["weights"], type(descriptors()[0])
    entries = [pdkit.PRelu(np.float32(0.5)), pdkit.Depthwise(np.ones((16, 1, 3, 3), "f4")), pdkit.Binary("add")]
    return [
        pdkit.Conv(w, pre_ops=[pdkit.Eltwise("abs")], post_ops=entries),
        pdkit.Conv(w, implementation=forced),
        pdkit.ConvTranspose(w, post_ops=[pdkit.Sum()]),
    ]


@pytest.mark.parametrize("descriptor", descriptors(), ids=lambda descriptor: descriptor.direction)
def test_descriptors_come_back_as_the_same_implementation(descriptor):
    loaded, arrays = pickle.loads(pickle.dumps(descriptor)), {name: ARRAYS[name] for name in descriptor.inputs}
    assert type(loaded) is type(descriptor)
    assert_same(loaded(**arrays), descriptor(**arrays))


def test_a_descriptor_whose_implementation_is_gone_gets_another():
    descriptor = descriptors()[0]
    loaded = object.__new__(pdkit.ConvolutionForward)
    loaded.__setstate__(descriptor.__getstate__() | {"built_in": "FromAnotherMachine"})
    assert type(loaded) is type(descriptor)


@pytest.mark.parametrize("value", [*descriptors(), *layers(), RELU], ids=lambda value: type(value).__name__)
def test_only_public_paths_are_named(value):
    words = [argument for _, argument, _ in pickletools.genops(pickle.dumps(value)) if isinstance(argument, str)]
    modules = {word for word in words if word.startswith("pdkit")}
    assert modules
    assert modules <= {"pdkit", "pdkit.attributes", "pdkit.memory", "pdkit.post_ops"}


@pytest.mark.parametrize("value", [descriptors()[0], layers()[0]], ids=["descriptor", "layer"])
def test_a_later_version_is_refused(value):
    with pytest.raises(pdkit.Error, match="99"):
        object.__new__(type(value)).__setstate__(value.__getstate__() | {"version": 99})


class Restoring(objects.Pointwise):
    def __setstate__(self, state):
        vars(self).update(state)


class Forgetting(objects.Pointwise):
    def configure(self):
        super().configure()
        self.hook = lambda: None

    def __getstate__(self):
        state = super().__getstate__()
        del state["hook"]
        return state


@pytest.mark.parametrize("cls", [Restoring, Forgetting])
def test_a_subclass_with_its_own_hooks_pickles_its_attributes(cls):
    for model, arguments in objects.descriptors()[:2]:
        descriptor = cls(**model.inputs, attr=model.attr)
        wanted = descriptor(**arguments)
        assert_same(pickle.loads(pickle.dumps(descriptor))(**arguments), wanted)


def test_keeping_the_arguments_does_not_hide_the_signature():
    assert list(inspect.signature(pdkit.ConvolutionForward).parameters) == ["problem"]
