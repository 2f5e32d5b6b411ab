"""Small problems never choose the large transforms, so tests force them."""

import pdkit
from pdkit.cpu.convolution.winograd import costs, schemes

# A volume has dozens. The last ones have the largest transforms.
MOST_SCHEMES = 15


def each_scheme(monkeypatch):
    """Yields once for each scheme of the problem that the loop's body runs, and makes that the only one."""
    found, index = [None], 0

    def only_one(problem, sweep):
        sweep, found[:] = schemes.fitting_schemes(problem, sweep)
        del found[:-MOST_SCHEMES]
        return sweep, (found[index],)

    monkeypatch.setattr(costs, "fitting_schemes", only_one)
    while index < len(found):
        forget_plans()
        yield
        assert found[0] is not None
        index += 1
    forget_plans()


def forget_plans():
    class Unused(pdkit.ConvolutionForward):
        def execute(self, ctx):
            raise AssertionError

    pdkit.unregister(pdkit.register(Unused))
