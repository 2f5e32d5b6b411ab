"""The kit's reports, cases and arguments."""

import subprocess
import sys

import pytest

import pdkit
from pdkit.primitives.convolution.reference import ReferenceForward
from pdkit.testing import Case, check_implementation, parametrize_with_checks
from pdkit.testing.catalogue import topics
from pdkit.testing.reproducers import program
from tests.testing.faulty import DeclinesAll, LosesNan, PreOps, Quantized, RoundsToHalf, SkipsAnElement, Slices, Windows


@parametrize_with_checks([Windows])
def test_correct_implementation(check):
    check()


@pytest.mark.parametrize("implementation", [Windows, Quantized, PreOps, Slices])
def test_report_counts_and_gives_reasons(implementation):
    report = check_implementation(implementation)
    assert report.ok
    assert all(len(outcome.case.src) == 3 for outcome in report.passed)
    assert f"{len(report.passed)} passed, {len(report.declined)} declined, 0 failed" in str(report)
    assert "is not 1-D" in str(report)


def test_a_case_takes_lists_and_names_a_misshapen_field():
    assert check_implementation(Windows, [Case("forward", [1, 2, 5], [3, 2, 2])]).ok
    for name, value in ("dtypes", "float32"), ("channels_last", True):
        with pytest.raises(pdkit.InvalidArgument, match=f"{name} must be a tuple"):
            Case("forward", (1, 2, 5), (3, 2, 2), **{name: value})


def test_unwritten_integer_is_found():
    case = Case("forward", (1, 2, 5), (3, 2, 2), dtypes=("int8", "int8", "int8"))
    with pytest.raises(AssertionError, match="dst was not written"):
        check_implementation(SkipsAnElement, [case])


def test_declining_everything_does_not_pass():
    with pytest.raises(AssertionError, match=r"(?s)accepted no case.*not today"):
        check_implementation(DeclinesAll)


def test_tolerance_admits_a_less_precise_algorithm():
    assert check_implementation(RoundsToHalf, tolerance=2e-3).passed


def test_parametrised_checks_fail_where_they_should():
    def outcomes(implementation):
        mark = parametrize_with_checks([implementation]).mark
        for name, check in zip(mark.kwargs["ids"], mark.args[1], strict=True):
            try:
                check()
            except (AssertionError, pytest.fail.Exception):
                yield name
            except pytest.skip.Exception:
                continue

    assert list(outcomes(LosesNan)) == ["LosesNan-float32_nan_in_a_large_image", "LosesNan-float32_nan"]
    assert list(outcomes(DeclinesAll)) == ["DeclinesAll-accepts_a_case"]


def test_extras_go_to_the_implementation_alone():
    class Tuned(Windows):
        supports = frozenset({"gap"})

        def gap(self):
            return self.attr.extras["gap"]

    cases = [
        Case("forward", (1, 1, 9), (1, 1, 2), dilation=2, attr=pdkit.Attributes(extras={"gap": n})) for n in (2, 1)
    ]
    report = check_implementation(Tuned, cases, raise_on_failure=False)
    assert ([each.case for each in report.passed], [each.case for each in report.failed]) == (cases[:1], cases[1:])


def test_every_kind_of_case_prints_as_itself():
    reference = ReferenceForward
    for topic in topics(reference):
        case, names = next(topic.cases()), {}
        exec(program(reference, case, None).rpartition("\n")[0], names)
        assert names["case"] == case


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((int,), "expected a subclass"),
        ((pdkit.ConvolutionForward,), "does not define execute"),
        (
            (Windows, [Case("backward_data", (1, 1, 3), (1, 1, 1))]),
            "Windows is a ConvolutionForward, and the case is for ConvolutionBackwardData",
        ),
        ((Windows, [Case("forward", (1, 1, 3), (1, 1, 5))]), "does not fit"),
    ],
)
def test_misuse_is_not_blamed_on_the_implementation(arguments, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        check_implementation(*arguments)


def test_needs_numpy_alone():
    script = """
import sys
sys.modules.update(pytest=None, ml_dtypes=None)
import pdkit.testing
from pdkit.primitives.convolution.reference import ReferenceBackwardWeights
report = pdkit.testing.check_implementation(ReferenceBackwardWeights)
print(*sorted({outcome.case.dtypes[0] for outcome in report.passed}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "float16 float32 float64\n"
