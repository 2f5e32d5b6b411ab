import pytest

from pdkit.cpu.implementations import IN_ORDER
from pdkit.testing import check_implementation
from pdkit.testing.catalogue import topics
from pdkit.testing.kinds import KINDS

REFERENCES = [kind.reference for kind in KINDS]


@pytest.mark.parametrize("implementation", [cls for cls in IN_ORDER if cls not in REFERENCES], ids=lambda c: c.__name__)
def test_passes_the_kit(implementation):
    assert len(check_implementation(implementation).passed) >= 30


@pytest.mark.parametrize("reference", REFERENCES, ids=lambda cls: cls.__name__)
def test_a_reference_passes_each_topic(reference):
    """One case of each will do, since only the fences can fail it."""
    report = check_implementation(reference, [next(topic.cases()) for topic in topics(reference)])
    assert not report.declined
