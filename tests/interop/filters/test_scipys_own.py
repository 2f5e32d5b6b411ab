"""The tests that come with SciPy pass with pdkit's functions in place of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pdkit.interop.scipy import ndimage, signal

pytestmark = pytest.mark.peers

ROOT = Path(__file__).parents[3]
MODULES = ["scipy.ndimage.tests.test_filters", "scipy.signal.tests.test_signaltools", "scipy.signal.tests.test_upfirdn"]
# docs/scipy.md gives the reason for each.
CANNOT_PASS = {"test_fft_nan"}


def test_scipys_own_tests_pass(tmp_path):
    options = ["-q", "--tb=line", "--assert=plain", "-m", "not slow", "-p", "tests.interop.filters.patched_scipy"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(Path(ndimage.__file__).parents[3]), str(ROOT)])}
    command = [sys.executable, "-m", "pytest", *options, "--pyargs", *MODULES]
    report = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert set(re.findall(r"^(?:FAILED|ERROR) \S*?(\w+)(?:\[| |$)", report, re.MULTILINE)) == CANNOT_PASS, report[
        -5000:
    ]
    assert int(re.search(r"(\d+) passed", report)[1]) > 3000
    assert f"{len(ndimage.__all__ + signal.__all__)} of pdkit's functions were called" in report
    assert all(f"`{name}`" in (ROOT / "docs/scipy.md").read_text("utf-8") for name in CANNOT_PASS)
