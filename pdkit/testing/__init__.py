"""Check an implementation against the reference."""

from pdkit.testing.case import Case
from pdkit.testing.checks import check_implementation, parametrize_with_checks
from pdkit.testing.outcome import Outcome
from pdkit.testing.primitive_case import PrimitiveCase
from pdkit.testing.report import Report

__all__ = ["Case", "Outcome", "PrimitiveCase", "Report", "check_implementation", "parametrize_with_checks"]
