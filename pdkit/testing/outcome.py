"""What came of one case."""

import dataclasses
import traceback
from pathlib import Path
from typing import Any, Literal

from pdkit._runtime.lazy import Lazy
from pdkit.errors import InvalidArgument, Unimplemented
from pdkit.testing import reproducers
from pdkit.testing.case import AnyCase
from pdkit.testing.fences import Fault
from pdkit.testing.kinds import kind_of
from pdkit.testing.verify import reference_for, verify


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What came of one case. Its ``reproducer`` is a program that runs the smallest case found that fails alike.

    Attributes
    ----------
    implementation : type
    case : Case
    status : {"passed", "declined", "failed"}
    reason : str
        Why the implementation declined or failed.

    Examples
    --------
    >>> class Zeros(pdkit.ConvolutionForward):
    ...     def execute(self, ctx):
    ...         ctx["dst"][...] = 0
    >>> case = pdkit.testing.Case("forward", (1, 2, 5), (3, 2, 2))
    >>> report = pdkit.testing.check_implementation(Zeros, [case], raise_on_failure=False)
    >>> report.failed[0].reason.partition(":")[0]
    'dst is wrong'
    """

    implementation: type
    case: AnyCase
    status: Literal["passed", "declined", "failed"]
    reason: str = ""
    _kind: str = dataclasses.field(default="", repr=False)
    _tolerance: float | None = dataclasses.field(default=None, repr=False)

    @Lazy
    def smallest(self) -> "Outcome":
        """The outcome of the smallest case found that fails in the same way."""
        best = self
        while best.status == "failed" and (smaller := best._shrunk()):
            best = smaller
        return best

    @property
    def reproducer(self) -> str:
        """A program that runs the smallest case."""
        return reproducers.program(self.implementation, self.smallest.case, self._tolerance)

    def _shrunk(self) -> "Outcome | None":
        for case in reproducers.simpler_cases(self.case):
            try:
                outcome = attempt(self.implementation, case, self._tolerance)
            except InvalidArgument:  # the simpler case is itself wrong
                continue
            if outcome._kind == self._kind:
                return outcome
        return None


def declines(implementation: type, case: AnyCase) -> bool:
    try:
        implementation(**case.problem())
    except Exception as error:  # any other is a failure, for ``attempt`` to report
        return isinstance(error, Unimplemented)
    return False


def origin(error: Exception) -> str:
    """An error's type, and the line of the hook that it came from."""
    frames = traceback.extract_tb(error.__traceback__)
    hook = next((frame for frame in reversed(frames) if frame.name in ("configure", "pack", "execute")), frames[-1])
    return f"{type(error).__name__} in {hook.name}() at {Path(hook.filename).name}:{hook.lineno}"


def attempt(implementation: Any, case: AnyCase, tolerance: float | None = None) -> Outcome:
    """Run one case. Only a case that is itself wrong raises."""
    if not issubclass(implementation, case.base):
        own = kind_of(implementation).base.__name__
        raise InvalidArgument(f"{implementation.__name__} is a {own}, and the case is for {case.base.__name__}")
    reference = reference_for(case)
    try:
        try:
            descriptor = implementation(**case.problem())
        except Unimplemented as refusal:
            return Outcome(implementation, case, "declined", str(refusal))
        verify(descriptor, reference, case, tolerance)
    except Fault as fault:
        return Outcome(implementation, case, "failed", str(fault), fault.kind, tolerance)
    except Exception as error:
        kind = origin(error)
        return Outcome(implementation, case, "failed", f"{kind}: {error}", kind, tolerance)
    return Outcome(implementation, case, "passed")
