"""pdkit when things change around it: a new input size, a much larger input, and a busy machine."""

import ctypes
import multiprocessing
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import pdkit
from benchmarks.contestants.primitives import ours, plain_numpy
from benchmarks.measure import Row, check, megabytes, once, random, seconds
from benchmarks.problems import geometry, parse
from benchmarks.workloads import GROWING
from pdkit.primitives.convolution.reference import ReferenceForward

SMALL = ['ic64ih14oc64kh3ph1n"3x3"', 'ic64ih14oc256kh1n"1x1"', 'g96ic96ih14oc96kh3ph1n"depthwise"']
LARGE = ['ic32ih256oc32kh3ph1n"3x3"', 'ic32ih256oc64kh1n"1x1"', 'ic1ih1024oc1kh5ph2n"filter"']
# From about 0.1 to 1 ms on two AVX-512 cores: shorter than a scheduler slice, so losing a core hurts most.
BRIEF = ['ic64ih56oc64kh1n"1x1"', 'ic128ih28oc128kh3ph1n"3x3"', 'ic128ih64oc128kh3ph1n"larger 3x3"']


def _setting(text, height=None):
    """A problem's name, its layer, a channels-last input, and a check of the result's last rows."""
    rng, problem = np.random.default_rng(0), parse(text, 1)
    w, (batch, channels, rows, columns) = random(rng, problem.weights_shape), problem.src_shape
    x = random(rng, (batch, channels, height or rows, columns), channels_last=True)
    wanted = pdkit.conv(x[:, :, -8:], w, implementation=ReferenceForward, **geometry(problem))[:, :, -4:]
    return problem.name, pdkit.Conv(w, **geometry(problem)), x, lambda y: check(problem.name, y[:, :, -4:], wanted)


def new_size(options):
    """What a layer's first call on a new input size costs beyond a later one: medians over 50 heights."""
    for text in SMALL:
        name, layer, x, verify = _setting(text, 64)
        verify(layer(x))
        pairs = []
        for height in range(14, 17 if options.quick else 64):
            run = partial(layer, x[:, :, :height].copy("K"))
            pairs.append((once(run), min(once(run) for _ in range(5))))
        first, later = map(statistics.median, zip(*pairs, strict=True))
        extra = statistics.median(cold - warm for cold, warm in pairs)
        yield Row(name, {"later": later, "first": first}, f"{extra * 1e6:.0f} us more")


def _taller(text, factor, quick):
    """A convolution's layer, its input at a multiple of the height, and a check of the result."""
    return _setting(text, factor * (16 if quick else parse(text).in_size[0]))[1:]


def _longer(primitive, factor, quick):
    """The same for another primitive, whose input grows along the first axis."""
    workload = GROWING[primitive]
    (length, *rest), *shapes = workload.shapes
    workload = workload._replace(shapes=((factor * (2 if quick else length), *rest), *shapes))
    x, *others = workload.arrays()
    layer = ours.prepare(workload, others)
    layer(x[:1])  # so that packing the weights is not counted
    wanted = getattr(plain_numpy, workload.call)(x[:2], *others, **workload.settings)
    return layer, x, lambda y: check(primitive, y[:2], wanted)


def _time_and_memory(setting, quick):
    layer, x, verify = setting()
    ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed memory that is still resident
    Path("/proc/self/clear_refs").write_text("5")  # forget this process's peak so far, which making x set
    before = megabytes("VmRSS")
    y = layer(x)
    growth = megabytes("VmHWM") - before
    verify(y)
    note = f"peak +{growth:.1f} MB for a result of {y.nbytes / 1e6:.1f}"
    return seconds({"": partial(layer, x, out=y)}, quick)[""], note


def scaling(options):
    """Time, and the growth of resident memory during a call, at ten times the size. Each has a new process."""
    settings = {}
    if options.name in (None, "convolution"):
        settings = {parse(text).name: partial(_taller, text) for text in (LARGE[:1] if options.quick else LARGE)}
    settings |= {name: partial(_longer, name) for name in GROWING if options.name in (None, name)}
    for name, setting in settings.items():
        times, notes = {}, {}
        for label, factor in {"1x": 1, "10x": 10}.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                measured = pool.submit(_time_and_memory, partial(setting, factor, options.quick), options.quick)
                times[label], notes[label] = measured.result()
        yield Row(name, times, " | ".join(notes.values()))


def _mean(run, duration):
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < duration:
        run()
        calls += 1
    return elapsed / calls


def busy(options):
    """The mean time of brief calls beside one busy process, against an idle machine."""
    duration, runs = 0.02 if options.quick else 1.5, {}
    for name, layer, x, verify in map(_setting, BRIEF):
        runs[name] = partial(layer, x, out=layer(x))
        verify(runs[name]())
    idle = {name: _mean(run, duration) for name, run in runs.items()}
    with subprocess.Popen([sys.executable, "-uc", "print()\nwhile True: pass"], stdout=subprocess.PIPE) as spinner:
        try:
            spinner.stdout.readline()
            loaded = {name: _mean(run, duration) for name, run in runs.items()}
        finally:
            spinner.kill()
    return [Row(name, {"idle": idle[name], "busy": loaded[name]}) for name in runs]
