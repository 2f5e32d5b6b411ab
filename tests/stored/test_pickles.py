"""What release 0.1.0 pickled still loads, and gives the results that it gave."""

import pickle
from pathlib import Path

import pytest

import pdkit
from tests.stored import objects
from tests.support import assert_same, succeeds

FOLDER = Path(__file__).parent


def stored(name):
    return pickle.loads((FOLDER / f"{name}_v1.pickle").read_bytes())


def test_post_ops_and_attributes():
    post_ops, attributes = stored("attributes")
    assert (post_ops, attributes) == (objects.post_ops(), objects.attributes())
    assert hash(attributes) == hash(objects.attributes())


def test_layers_that_name_a_built_in_implementation():
    for (layer, start), (fresh, x) in zip(
        stored("implementations"), objects.layers_with_an_implementation(), strict=True
    ):
        assert layer.__getstate__()["implementation"] == fresh.__getstate__()["implementation"]
        assert_same(layer(x), fresh(x))
        assert layer(x)[..., :4] == pytest.approx(start, abs=1e-3)


def test_descriptors():
    for (descriptor, wanted), (fresh, arguments) in zip(stored("descriptors"), objects.descriptors(), strict=True):
        assert_same(fresh(**arguments), wanted)
        for _ in range(2):
            assert type(descriptor) is type(fresh)
            assert_same(descriptor(**arguments), wanted)
            descriptor = pickle.loads(pickle.dumps(descriptor))


def test_every_public_class_and_function_and_a_verdict():
    named, verdict = stored("names")
    assert len(named) == 34
    assert named == {name: getattr(pdkit, name) for name in named}
    assert (verdict.name, verdict.accepted) == ("ReferenceForward", True)


def test_a_pickle_loads_before_pdkit_is_imported():
    code = f"import pickle; print(len(pickle.load(open({str(FOLDER / 'implementations_v1.pickle')!r}, 'rb'))))"
    assert succeeds(code) == "9\n"


def test_the_old_modules_of_the_implementations_have_their_dotted_names():
    assert pdkit.cpu.direct.DirectForward is objects.built_in(pdkit.ConvolutionForward, "DirectForward")
    assert issubclass(pdkit.convolution.reference.ReferenceBackwardData, pdkit.ConvolutionBackwardData)


@pytest.mark.peers
def test_converted_torch_modules():
    (model, wanted), (plain, x) = stored("torch"), objects.torch_model()
    assert [(type(each).__name__, each.pdkit_algorithm) for each in model] == [
        ("PdkitConv2d", "direct"),
        ("PdkitConvTranspose2d", "direct"),
    ]
    assert model(x).equal(wanted)
    assert plain(x).equal(wanted)
