import pytest

import pdkit
from pdkit._framework import dispatch
from pdkit.testing.kinds import KINDS, kind_of
from tests import fuzz
from tests.fuzz import primitives
from tests.support import registered

BASES = {"convolution": pdkit.Convolution} | {kind.name: kind.base for kind in primitives.KINDS}


@pytest.mark.parametrize("kind", fuzz.CHECKS)
def test_a_slice_of_the_fuzzer_passes_and_reaches_every_implementation(kind):
    runs = [fuzz.CHECKS[kind](seed) for seed in range(400 if kind == "convolution" else 80)]
    assert sum(map(bool, runs)) > 0.95 * len(runs), "too many are left to the reference"
    tuned = set(dispatch.candidates(BASES[kind])) - {each.reference for each in KINDS}
    assert set().union(*runs) == {implementation.__name__ for implementation in tuned}


def test_no_primitive_is_left_out():
    built_in = filter(dispatch.is_built_in, dispatch.candidates(pdkit.PrimitiveDescriptor))
    assert [cls for cls in built_in if not issubclass(cls, tuple(BASES.values()))] == []


@pytest.mark.parametrize("kind", primitives.KINDS, ids=lambda kind: kind.name)
def test_one_wrong_element_is_noticed(kind):
    class Spoiling(kind_of(kind.base).reference):
        def execute(self, ctx):
            super().execute(ctx)
            ctx["dst"].flat[-1:] = 99

    with registered(Spoiling), pytest.raises(AssertionError, match="Spoiling on"):
        kind.check(1)
