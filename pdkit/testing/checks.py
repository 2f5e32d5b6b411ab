"""The two ways to run the cases: all at once, or as pytest tests."""

import functools
import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from pdkit._arguments import as_flag, entries_of
from pdkit.errors import InvalidArgument
from pdkit.testing.case import AnyCase
from pdkit.testing.catalogue import Topic, topics
from pdkit.testing.kinds import kind_of
from pdkit.testing.outcome import Outcome, attempt, declines
from pdkit.testing.report import Report


def check_implementation(
    implementation: type,
    cases: Iterable[AnyCase] | None = None,
    *,
    tolerance: float | None = None,
    raise_on_failure: bool = True,
) -> Report:
    """Run an implementation on seeded cases, against the reference.

    Parameters
    ----------
    implementation : type
        A subclass of one of pdkit's descriptors.
    cases : list of Case, optional
        In place of the kit's own, which follow what the class declares.
    tolerance : float, optional
        The error allowed in floating-point work, as a fraction of the largest value.
    raise_on_failure : bool
        Raise AssertionError, with the report as its message, if a case fails or none is accepted.

    Returns
    -------
    Report

    Examples
    --------
    >>> class Zeros(pdkit.ConvolutionForward):
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = 0
    >>> case = pdkit.testing.Case("forward", (1, 2, 5), (3, 2, 2))
    >>> pdkit.testing.check_implementation(Zeros, [case], raise_on_failure=False)
    <Report on Zeros: 0 passed, 0 declined, 1 failed>
    """
    check_class(implementation)
    _check_tolerance(tolerance)
    raise_on_failure = as_flag(raise_on_failure, "raise_on_failure")
    if cases is None:
        report = check_topics(implementation, topics(implementation), tolerance)
    else:
        report = _report(implementation, [attempt(implementation, case, tolerance) for case in _checked(cases)])
    if raise_on_failure and not report.ok:
        raise AssertionError(str(report))
    return report


def parametrize_with_checks(implementations: Iterable[type], *, tolerance: float | None = None) -> Any:
    """A pytest decorator that makes a test for each topic of each class.

    A topic that the class declines is skipped. One more test fails if it declines them all.

    Parameters
    ----------
    implementations : list of type
    tolerance : float, optional
        As in ``check_implementation``.

    Returns
    -------
    decorator
        For a test with the argument ``check``.

    Examples
    --------
    >>> class Zeros(pdkit.ConvolutionForward):
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = 0
    >>> @pdkit.testing.parametrize_with_checks([Zeros])
    ... def test_implementation(check):
    ...     check()
    """
    import pytest

    def check(implementation: type, topic: Topic) -> None:
        report = _report(implementation, _outcomes(implementation, topic, tolerance))
        if report.failed:
            pytest.fail(str(report), pytrace=False)
        if not report.passed:
            pytest.skip(f"declined: {report.declined[0].reason}" if report.declined else "it suits no accepted shape")

    checks: dict[str, Callable[[], None]] = {}
    _check_tolerance(tolerance)
    classes = entries_of(implementations, "implementations")
    if classes is None:
        raise InvalidArgument(f"implementations must be a list of classes, not {implementations!r}")
    for cls in classes:
        check_class(cls)
        checks[f"{cls.__name__}-accepts a case"] = functools.partial(_check_acceptance, cls)
        checks.update({f"{cls.__name__}-{topic.name}": functools.partial(check, cls, topic) for topic in topics(cls)})
    return pytest.mark.parametrize("check", list(checks.values()), ids=[name.replace(" ", "_") for name in checks])


def check_topics(implementation: type, chosen: Iterable[Topic], tolerance: float | None = None) -> Report:
    return _report(implementation, (each for topic in chosen for each in _outcomes(implementation, topic, tolerance)))


def check_class(implementation: Any) -> None:
    kind_of(implementation)
    if not implementation._is_implementation():
        raise InvalidArgument(f"{implementation.__name__} does not define execute()")


def _check_tolerance(tolerance: Any) -> None:
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 <= float(tolerance) < 1):
        raise InvalidArgument(f"tolerance must be at least 0 and below 1, not {tolerance!r}")


def _checked(cases: Any) -> Iterator[AnyCase]:
    for case in cases if np.iterable(cases) else [None]:
        if not isinstance(case, AnyCase):
            raise InvalidArgument(f"cases must be a list of pdkit.testing.Case, not {cases!r}")
        yield case


def _outcomes(implementation: type, topic: Topic, tolerance: float | None) -> Iterator[Outcome]:
    if topic.enough is None:
        yield from (attempt(implementation, case, tolerance) for case in topic.cases())
        return
    # Declined geometries are on record already, so a variation adds a refusal only if it finds nothing to run.
    accepted = (case for case in topic.cases() if not declines(implementation, case))
    for case in list(itertools.islice(accepted, topic.enough)) or itertools.islice(topic.cases(), 1):
        yield attempt(implementation, case, tolerance)


def _check_acceptance(implementation: type) -> None:
    cases = (case for topic in topics(implementation) for case in topic.cases())
    if all(declines(implementation, case) for case in cases):
        raise AssertionError(str(check_implementation(implementation, raise_on_failure=False)))


def _report(implementation: type, outcomes: Iterable[Outcome]) -> Report:
    outcomes = list(outcomes)
    statuses = "passed", "declined", "failed"
    return Report(implementation, *(tuple(each for each in outcomes if each.status == s) for s in statuses))
