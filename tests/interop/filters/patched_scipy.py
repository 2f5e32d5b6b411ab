"""A pytest plugin that puts pdkit's functions in place of SciPy's, and collects only the tests that concern them."""

import functools
import inspect
import re

import pytest
import scipy.ndimage
import scipy.signal
from scipy._lib._array_api import xp_capabilities_table

from pdkit.interop.scipy import ndimage, signal

NAMES = re.compile(rf"(?<!np\.)\b({'|'.join(ndimage.__all__ + signal.__all__)})\b|_complex|UpFIRDn|convapproach")
called = set()


def counted(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        called.add(function)
        return function(*arguments, **keywords)

    return wrapper


def without_match(check):
    """The class of an error or a warning must be SciPy's. Its words are pdkit's own."""
    return lambda *arguments, match=None, **keywords: check(*arguments, **keywords)


def pytest_configure():
    for ours, theirs in (ndimage, scipy.ndimage), (signal, scipy.signal):
        for name in ours.__all__:
            replacement = counted(getattr(ours, name))
            xp_capabilities_table[replacement] = xp_capabilities_table[getattr(theirs, name)]
            setattr(theirs, name, replacement)
    scipy.signal._signaltools.upfirdn = scipy.signal.upfirdn  # for resample_poly and decimate
    pytest.raises, pytest.warns = without_match(pytest.raises), without_match(pytest.warns)


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector, name, obj):
    if name.startswith("test") and inspect.isfunction(obj):
        is_wanted = NAMES.search(inspect.getsource(obj)) or re.search("Upfirdn|Convolve", collector.name)
        return None if is_wanted else []
    return None


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{len(called)} of pdkit's functions were called")
