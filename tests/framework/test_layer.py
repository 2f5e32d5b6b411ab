import numpy as np
import pytest

import pdkit


def test_attributes_give_back_the_arguments_and_cannot_change():
    w = np.ones((4, 1, 3, 3), "i1")
    layer = pdkit.Conv(w, stride=2, padding=1, groups=2, scales={"src": 0.5}, post_ops=[pdkit.Eltwise("relu")])
    assert (layer.stride, layer.padding, layer.groups, layer.bias) == ((2, 2), ((1, 1), (1, 1)), 2, None)
    assert (layer.post_ops, layer.scales["src"]) == ((pdkit.Eltwise("relu"),), 0.5)
    np.testing.assert_array_equal(layer.weights, w)
    with pytest.raises(AttributeError, match="stride cannot change"):
        layer.stride = 1
    with pytest.raises(ValueError, match="read-only"):
        layer.weights[0] = 0
    with pytest.raises(TypeError):
        layer.scales["src"] = 1


def test_a_subclass_may_keep_its_own_values_under_those_names():
    class Remembering(pdkit.Conv):
        def __init__(self, w, stride):
            self.stride = "mine"
            super().__init__(w, stride=stride)
            self.bias = "mine too"

    layer = Remembering(np.ones((1, 1, 1), "f4"), 2)
    assert (layer.stride, layer.bias) == ("mine", "mine too")
    assert layer(np.float32([[[1, 2, 3]]])).tolist() == [[[1, 3]]]
