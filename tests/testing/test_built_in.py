import pytest

from pdkit.cpu.implementations import IN_ORDER
from pdkit.testing import check_implementation


@pytest.mark.parametrize("implementation", IN_ORDER, ids=lambda cls: cls.__name__)
def test_passes_the_kit(implementation):
    assert len(check_implementation(implementation).passed) >= 30
