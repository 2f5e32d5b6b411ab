import pytest

from pdkit._native import table
from tests.cpu.convolution.tiles import TYPES
from tests.support import using_isa


def builds_of(*arithmetics):
    """A fixture that runs a test on each build of these arithmetics that this CPU can run."""
    builds = []
    for isa in table.SUPPORTED:
        with using_isa(isa):
            builds += [build for build in map(table.kernels, arithmetics) if build and build.isa == isa]

    @pytest.fixture(params=builds, ids=lambda build: f"{build.arithmetic}_{build.isa}")
    def fixture(request):
        with using_isa(request.param.isa):
            yield request.param

    return fixture


build = builds_of(*TYPES)
float_build = builds_of("f32", "f64")
