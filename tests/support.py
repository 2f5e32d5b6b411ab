"""What many tests need."""

import contextlib
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np

import pdkit
from pdkit._framework import dispatch
from pdkit._native import table
from pdkit._runtime import caches
from pdkit.primitives.convolution.reference import ReferenceBackwardData, ReferenceBackwardWeights, ReferenceForward

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.float16), BFLOAT16]
BYTES = [np.dtype(np.uint8), np.dtype(np.int8)]
REFERENCES = {
    pdkit.ConvolutionForward: ReferenceForward,
    pdkit.ConvolutionBackwardData: ReferenceBackwardData,
    pdkit.ConvolutionBackwardWeights: ReferenceBackwardWeights,
}
TUNED = [cls for cls in dispatch.candidates(pdkit.Convolution) if cls not in REFERENCES.values()]
PACKAGE = Path(pdkit.__file__).parent


@contextlib.contextmanager
def using_isa(name):
    before = table.active_isa()
    table.use_isa(name)
    caches.invalidate()
    try:
        yield
    finally:
        table.use_isa(before)
        caches.invalidate()


@contextlib.contextmanager
def using_threads(count):
    pdkit.set_num_threads(count)
    try:
        yield
    finally:
        pdkit.set_num_threads(None)


@contextlib.contextmanager
def registered(implementation):
    pdkit.register(implementation)
    try:
        yield
    finally:
        pdkit.unregister(implementation)


def run_python(code, folder=PACKAGE.parent, **environment):
    """The finished process of a fresh interpreter that imports from ``folder``."""
    environment = {**os.environ, "PYTHONPATH": str(folder), **environment}
    return subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)


def succeeds(code, **environment):
    """What a fresh interpreter prints, which must then exit normally."""
    process = run_python(f"import signal; signal.alarm(300)\n{code}", **environment)
    assert process.returncode == 0, f"exit status {process.returncode}\n{process.stdout[-2000:]}\n{process.stderr}"
    return process.stdout


@contextlib.contextmanager
def tracing_memory():
    """Gives a function that returns the bytes allocated since: (those still held, the peak)."""
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def in_layout(array, last):
    return channels_last(array) if last else np.ascontiguousarray(array)


def small_integers(rng, shape, dtype=np.float32):
    """Floats whose products add up exactly in any order, or 8-bit integers with their extremes well represented."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu" and dtype.itemsize == 1:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return rng.integers(low - 20, high + 21, shape).clip(low, high).astype(dtype)
    return rng.integers(0 if dtype.kind == "u" else -3, 4, shape).astype(dtype)


def poisoned(shape, dtype, last=False):
    return in_layout(np.full(shape, 77 if np.dtype(dtype).kind in "iu" else np.nan, dtype), last)


def reference_conv(*arguments, **keywords):
    return pdkit.conv(*arguments, implementation=ReferenceForward, **keywords)


def by_each_implementation(base, run):
    """``run(implementation)`` for each tuned implementation of a direction that accepts, by name."""
    results = {}
    for implementation in TUNED:
        if issubclass(implementation, base):
            with contextlib.suppress(pdkit.Unimplemented):
                results[implementation.__name__] = run(implementation)
    assert results, "no tuned implementation accepts the problem"
    return results


def assert_all_equal_reference(base, run):
    wanted = run(REFERENCES[base])
    assert np.count_nonzero(wanted) > wanted.size // 4, "mostly zeros prove little"
    for name, got in by_each_implementation(base, run).items():
        assert_same(got, wanted, name)


def assert_same(got, wanted, label=""):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_array_equal(got.astype(np.float64), wanted.astype(np.float64), label)


def assert_close(got, wanted, tolerance):
    """Within a fraction of the largest value, with NaN and infinity in the same places."""
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    assert got.shape == wanted.shape
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest)
