import pytest
from hypothesis import HealthCheck, settings

from pdkit._framework import dispatch
from pdkit._native import table
from tests.support import using_isa, using_threads

# The fixtures that property tests use set process-wide state, which may stay set from one example to the next.
settings.register_profile(
    "pdkit",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("pdkit")


@pytest.fixture(params=table.SUPPORTED)
def isa(request):
    """Runs the test once on each instruction set that this CPU has."""
    with using_isa(request.param):
        yield request.param


@pytest.fixture
def own_process_state(monkeypatch):
    """Whatever an example registers, and any thread count that it sets, ends with it."""
    monkeypatch.setattr(dispatch, "_registered", dispatch._registered.copy())
    with using_threads(None):  # leaving also outdates the choices that it made
        yield


def pytest_report_header():
    missing = [name for name in table.ISAS if name not in table.SUPPORTED]
    return f"pdkit instruction sets: {', '.join(table.SUPPORTED)}; this CPU cannot run: {', '.join(missing) or 'none'}"
