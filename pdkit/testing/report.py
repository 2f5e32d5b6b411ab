"""The outcomes of many cases, as data and as text."""

import dataclasses
import re
import textwrap

from pdkit.testing.outcome import Outcome

_SHOWN_REASONS, _SHOWN_FAILURES = 6, 3


@dataclasses.dataclass(frozen=True)
class Report:
    """What ``check_implementation`` found. It is ``ok``, and true, if nothing failed and something passed.

    Attributes
    ----------
    implementation : type
    passed, declined, failed : tuple of Outcome

    Examples
    --------
    >>> class Zeros(pdkit.ConvolutionForward):
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = 0
    >>> case = pdkit.testing.Case("forward", (1, 2, 5), (3, 2, 2))
    >>> report = pdkit.testing.check_implementation(Zeros, [case], raise_on_failure=False)
    >>> report.ok, len(report.failed)
    (False, 1)
    """

    implementation: type
    passed: tuple[Outcome, ...]
    declined: tuple[Outcome, ...]
    failed: tuple[Outcome, ...]

    @property
    def ok(self) -> bool:
        return bool(self.passed) and not self.failed

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Report on {self._headline()}>"

    def __str__(self) -> str:
        lines = [self._headline()]
        if not (self.passed or self.failed):
            lines.append("It accepted no case, so nothing was checked. Pass cases that it takes.")
        reasons = _grouped(self.declined)
        lines += [f"  declined {len(group):4}: {group[0].reason}" for group in reasons[:_SHOWN_REASONS]]
        if others := sum(map(len, reasons[_SHOWN_REASONS:])):
            lines.append(f"  declined {others:4}: for other reasons")
        faults = _grouped(self.failed)
        for group in faults[:_SHOWN_FAILURES]:
            lines += ["", f"  failed {len(group)}, such as: {group[0].smallest.reason}"]
            lines.append(textwrap.indent(group[0].reproducer, "    "))
        if others := sum(map(len, faults[_SHOWN_FAILURES:])):
            lines += ["", f"  failed {others} in other ways"]
        return "\n".join(lines)

    def _headline(self) -> str:
        counts = f"{len(self.passed)} passed, {len(self.declined)} declined, {len(self.failed)} failed"
        return f"{self.implementation.__name__}: {counts}"


def _grouped(outcomes: tuple[Outcome, ...]) -> list[list[Outcome]]:
    """Outcomes whose reasons differ only in their numbers, the commonest first."""
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome._kind or re.sub(r"[-\d(), ]+", " ", outcome.reason), []).append(outcome)
    return sorted(groups.values(), key=len, reverse=True)
