"""Each check of the kit fails on an implementation with that one fault, and says why."""

import numpy as np
import pytest

from pdkit.testing import check_implementation
from tests.testing import faulty


def failure_of(implementation):
    report = check_implementation(implementation, raise_on_failure=False)
    assert report.failed
    assert not report
    return report.failed[0].smallest


@pytest.mark.parametrize(
    ("implementation", "reason", "cause"),
    [
        (faulty.DropsZeroPointAtBorder, "dst is wrong", "zero_points={'src': pdkit.ZeroPoint()}"),
        (faulty.SaturatesAt16Bits, "dst is wrong", "uint8"),
        (faulty.IgnoresDilation, "dst is wrong", "dilation=(2,)"),
        (faulty.SkipsAnElement, "dst was not written: 1 of 1 elements", "Case('forward', (1, 1, 1), (1, 1, 1))"),
        (faulty.ModifiesSource, "src was modified", "Case('forward', (1, 1, 1), (1, 1, 1))"),
        (faulty.WritesPastTheEnd, "dst was overrun", "(1, 1, 1)"),
        (faulty.TrustsScratchToBeClear, "nan, not", "(1, 1, 1)"),
        (faulty.AssumesChannelsFirst, "dst is wrong", "channels_last=(True, True)"),
        (faulty.LosesNan, "not nan", "call='nan'"),
        (faulty.RoundsToHalf, "dst is wrong", "Case('forward'"),
        (faulty.MixesNeighbours, "dst has errors from outside its windows", "call='"),
        (faulty.SpoilsPackedWeights, "dst is wrong", "call='packed'"),
        (faulty.ForgetsPackKey, "dst is wrong", "call='resized'"),
        (faulty.SharesABuffer, "dst is wrong", "call='threads'"),
        (faulty.IgnoresPostOps, "dst is wrong", "pdkit.Eltwise('relu')"),
        (faulty.Crashes, "ZeroDivisionError in configure() at faulty.py", "stride=(2,)"),
        (faulty.ForgetsBiasGradient, "diff_bias was not written", "bias='float32'"),
        (faulty.WritesBeforeTheStart, "dst was overrun", "(1, 1, 1)"),
        (faulty.OverrunsScratch, "scratchpad was overrun", "(1, 1, 1)"),
        (faulty.ReadsPastTheEnd, "nan, not", "(1, 1, 1)"),
        (faulty.AddsToDestination, "dst is wrong", "(1, 1, 1)"),
        (faulty.ModifiesWeights, "weights was modified", "(1, 1, 1)"),
        (faulty.ModifiesBias, "bias was modified", "bias='float32'"),
        (faulty.ModifiesOperand, "operands[0] was modified", "pdkit.Binary('add'"),
        (faulty.IgnoresBias, "dst is wrong", "bias='float32'"),
        (faulty.IgnoresScales, "dst is wrong", "'weights': pdkit.Scale("),
        (faulty.Truncates, "dst is wrong", "'uint8'"),
        (faulty.NarrowsFloat64, "dst is wrong", "'float64'"),
        (faulty.IgnoresStrides, "dst is wrong", "call='views'"),
        (faulty.KeepsNan, "nan, not", "call='nan'"),
        (faulty.FailsInPack, "KeyError in pack() at faulty.py", "(1, 1, 1)"),
        (faulty.FailsOnEmptyInput, "ValueError in execute() at faulty.py", "'backward_weights', (0,"),
        (faulty.ForgetsToFlip, "diff_src is wrong", "'backward_data'"),
        (faulty.IgnoresPreOps, "dst is wrong", "pre_ops=(pdkit."),
        (faulty.PadsBeforePreOps, "dst is wrong", "padding="),
        (faulty.GivesAllSamplesOneOperand, "dst is wrong", "Case('forward', (2, 1, 1)"),
        (faulty.IgnoresPitch, "dst is wrong", "call='slices'"),
        (faulty.WritesBesideASlice, "dst was overrun", "call='slices'"),
        (faulty.ScalesInPlace, "scales['weights'] was modified", "'weights': pdkit.Scale("),
        (faulty.DropsAZeroPoint, "zero_points['src'] was modified", "'src': pdkit.ZeroPoint()"),
        (faulty.NegatesZeroPointsInPack, "zero_points['weights'] was modified", "'weights': pdkit.ZeroPoint()"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_fault_is_found_and_reproduced(implementation, reason, cause):
    failure = failure_of(implementation)
    assert reason in failure.reason
    assert cause in failure.reproducer
    assert np.prod(failure.case.src) <= 20
    lines = [line for line in failure.reproducer.splitlines() if not line.startswith("from ")]
    with pytest.raises(AssertionError, match="0 passed, 0 declined, 1 failed"):
        exec("\n".join(lines), {implementation.__name__: implementation})


def test_weights_kept_on_the_descriptor_are_found():
    assert {
        each.case.call for each in check_implementation(faulty.KeepsFirstWeights, raise_on_failure=False).failed
    } == {"threads"}
