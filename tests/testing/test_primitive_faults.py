"""For each primitive but convolution, the kit passes a plain NumPy implementation and fails its usual mistakes."""

import numpy as np
import pytest

import pdkit
from pdkit.primitives.pooling.reference import ReferencePooling
from pdkit.testing import PrimitiveCase, check_implementation
from pdkit.testing.catalogue import topics
from pdkit.testing.checks import check_topics
from pdkit.testing.kinds import KINDS, kind_of
from pdkit.testing.reproducers import program
from pdkit.testing.verify import reference_for
from tests.testing import faulty_primitives as faulty

OTHER_KINDS = [kind for kind in KINDS if not issubclass(kind.base, pdkit.Convolution)]


@pytest.mark.parametrize(
    "implementation",
    [faulty.Lstm, faulty.Product, faulty.Pool, faulty.Resize, faulty.Norm, faulty.Soft, faulty.Reduce, faulty.Chain],
)
def test_a_plain_implementation_passes(implementation):
    assert len(check_implementation(implementation).passed) >= 50


FAULTS = [
    (faulty.UsesOneZeroPoint, "dst is wrong", "'weights': pdkit.ZeroPoint(per_channel=True)"),
    (faulty.InterleavesGroups, "dst is wrong", "groups="),
    (faulty.UsesTheFirstMatrix, "dst is wrong", "pdkit.MatMul"),
    (faulty.PadsWithZeros, "dst is wrong", "'padding'"),
    (faulty.MaximumLosesNan, "not nan", "call='nan'"),
    (faulty.CountsTheOverhang, "dst is wrong", "'ceil_mode': True"),
    (faulty.RoundsTiesUp, "dst is wrong", "'uint8'"),
    (faulty.AssumesSortedPositions, "dst is wrong", "pdkit.Resampling"),
    (faulty.SwapsShares, "dst is wrong", "'linear'"),
    (faulty.SubtractsSquares, "dst is wrong", "pdkit.Normalization"),
    (faulty.IgnoresEps, "dst is wrong", "'eps': 0.5"),
    (faulty.Overflows, "dst is wrong", "call='offset'"),
    (faulty.MakesNanOfAMask, "nan, not", "call='infinity'"),
    (faulty.StartsFromZero, "dst is wrong", "'algorithm': 'm"),
    (faulty.ReadsChannelsLastAsFirst, "dst is wrong", "pdkit.Reduction"),
    (faulty.CopiesThroughFloats, "dst is wrong", "'int64'"),
    (faulty.FollowsMemoryOrder, "dst is wrong", "call='transposed'"),
    (faulty.FillsTheGaps, "dst was overrun", "call='views'"),
    (faulty.NeverReverses, "dst is wrong", "'reverse': True"),
    (faulty.TruncatesStates, "dst is wrong", "'uint8'"),
    (faulty.KeepsItsMemory, "last_memory was not written", "pdkit.Recurrent"),
]


@pytest.mark.parametrize(("implementation", "reason", "cause"), FAULTS, ids=[fault[0].__name__ for fault in FAULTS])
def test_fault_is_found_and_reproduced(implementation, reason, cause):
    reports = (check_topics(implementation, [topic]) for topic in topics(implementation))
    failure = next(report for report in reports if report.failed).failed[0].smallest
    assert reason in failure.reason
    assert cause in failure.reproducer
    assert failure.case.arguments["src"].size <= 60
    lines = [line for line in failure.reproducer.splitlines() if not line.startswith("from ")]
    with pytest.raises(AssertionError, match="0 passed, 0 declined, 1 failed"):
        exec("\n".join(lines), {implementation.__name__: implementation})


def test_every_primitive_has_a_planted_fault():
    assert {kind_of(fault[0]) for fault in FAULTS} == set(OTHER_KINDS)


@pytest.mark.parametrize("kind", OTHER_KINDS, ids=lambda kind: kind.base.__name__)
def test_each_topic_prints_as_itself_and_expects_several_values(kind):
    for topic in topics(kind.reference):
        case, names = next(topic.cases()), {}
        exec(program(kind.reference, case, None).rpartition("\n")[0], names)
        assert names["case"] == case
        problem = reference_for(case)
        arguments = kind.arguments(problem, 0)
        with np.errstate(all="ignore"):
            problem(**arguments)
        result = arguments["dst"].astype(np.float64)
        assert len(np.unique(result[np.isfinite(result)])) > 1, topic.name


SRC = {"src": pdkit.MemoryDesc((1, 1, 4), "f4")}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PrimitiveCase(pdkit.ConvolutionForward, SRC), "a convolution takes a Case"),
        (lambda: PrimitiveCase(pdkit.Pooling, {"src": (1, 1, 4)}), "a MemoryDesc as 'src'"),
        (lambda: PrimitiveCase(pdkit.Softmax, SRC, call="packed"), "no weights to pack"),
        (lambda: PrimitiveCase(pdkit.Pooling, SRC), "kernel|mode"),
        (lambda: PrimitiveCase(pdkit.Softmax, SRC), "is a Pooling, and the case is for Softmax"),
        (lambda: PrimitiveCase(pdkit.Pooling, {**SRC, "mode": "max", "kernel": 5}), "5"),
    ],
)
def test_a_wrong_case_is_not_blamed_on_the_implementation(make, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        check_implementation(ReferencePooling, [make()])
