import pickle

import numpy as np
import pytest

from pdkit.attributes import Attributes, Scale, ZeroPoint
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc
from pdkit.post_ops import Binary, Eltwise, Sum
from pdkit.primitives.convolution.depthwise_entry import Depthwise

WEIGHTS = MemoryDesc((4, 1, 3, 3), np.float32)
DISTINCT = [
    {},
    {"scales": {"src": Scale()}},
    {"scales": {"weights": Scale()}},
    {"scales": {"weights": Scale(per_channel=True)}},
    {"scales": {"weights": Scale(dtype=np.float16)}},
    {"scales": {"weights": Scale(groups=[2, 1])}},
    {"zero_points": {"src": ZeroPoint()}},
    {"post_ops": [Sum(), Eltwise("relu")]},
    {"post_ops": [Eltwise("relu"), Sum()]},
    {"post_ops": [Depthwise(WEIGHTS, scales={"src": Scale()})]},
    {"extras": {"mode": 1}},
]


def test_attributes_are_values():
    made = [Attributes(**options) for options in DISTINCT]
    copies = pickle.loads(pickle.dumps(made))
    assert copies == made
    assert len({*made, *copies}) == len(DISTINCT)


def test_key_order_does_not_matter():
    scales = {"src": Scale(), "dst": Scale(True)}
    assert Attributes(scales=scales) == Attributes(scales=dict(reversed(scales.items())))


def test_attributes_cannot_change():
    scales, chain = {"src": Scale()}, [Sum()]
    attr = Attributes(scales=scales, post_ops=chain)
    scales.clear()
    chain.clear()
    assert (dict(attr.scales), attr.post_ops) == ({"src": Scale()}, (Sum(),))
    with pytest.raises(AttributeError):
        attr.post_ops = ()
    with pytest.raises(TypeError):
        attr.scales["dst"] = Scale()


def test_repr_shows_what_is_set():
    assert repr(Attributes(extras={"mode": 1})) == "Attributes(extras={'mode': 1})"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Attributes(scales={"wei": Scale()}), "the key 'wei'"),
        (lambda: Attributes(scales={"src": 0.5}), "must be a pdkit.Scale"),
        (lambda: Attributes(scales=[Scale()]), "must be a dict"),
        (lambda: Attributes(zero_points={"src": Scale()}), "must be a pdkit.ZeroPoint"),
        (lambda: Attributes(post_ops=[Sum(), Binary("add", np.ones(3))]), r"post_ops\[1\] takes a MemoryDesc"),
        (lambda: Attributes(post_ops=[Depthwise(WEIGHTS, np.ones(4))]), "takes a MemoryDesc"),
        (lambda: Attributes(extras={"mode": []}), "hashable"),
        (lambda: Attributes(extras={"scales": 1}), "the name 'scales'"),
        (lambda: Scale(dtype=np.int8), "floating point, not int8"),
        (lambda: Scale(groups=(0, 1)), "positive"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call()
