"""pdkit beside fork, Python threads, other OpenMP users and signals."""

import ctypes.util
import multiprocessing
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pdkit
from pdkit import MemoryDesc
from pdkit._native import parallel
from pdkit.cpu.convolution.direct import DirectForward
from tests.support import assert_same, reference_conv, registered, small_integers, succeeds, using_threads

# Large enough for two threads. Each inner result of `check` is 32 * 3 * 3.
PRELUDE = """
import os, numpy as np, pdkit
pdkit.set_num_threads(2)
def check():
    x, w = np.ones((4, 32, 40, 40), "f4"), np.ones((32, 32, 3, 3), "f4")
    y = pdkit.conv(x, w, algorithm="direct")
    gradient, _ = pdkit.conv_backward_weights(x, y, w.shape, algorithm="direct")
    assert (y == 288).all() and (gradient == 288 * 4 * 38 * 38).all()
    assert pdkit.quantize(np.ones(1 << 21, "f4"), 0.5).all()
"""


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    weights = small_integers(rng, (32, 16, 3, 3))
    inputs = [small_integers(rng, (2, 16, size, size)) for size in (5, 19, 30, 41)]
    return weights, inputs, [reference_conv(x, weights) for x in inputs]


FORK = """
def in_child(work):
    if not (child := os.fork()):
        import signal
        signal.alarm(60)  # a hung child would outlive the test
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_child_and_a_grandchild_convolve_after_their_parents_did():
    succeeds(PRELUDE + FORK + "check(); in_child(lambda: (check(), in_child(check), check())); check()")


@pytest.mark.skipif(not parallel.OPENMP, reason="this is a serial build")
@pytest.mark.parametrize("runtime", ["gomp", "omp"])
def test_every_child_keeps_its_threads_on_either_runtime(runtime):
    library = ctypes.util.find_library(runtime)
    if library is None:
        pytest.skip(f"lib{runtime} is not installed")
    program = """
def count():
    check()
    print(pdkit.get_num_threads(), len(os.listdir("/proc/self/task")), flush=True)
check()
in_child(count), in_child(count), in_child(lambda: in_child(count))
"""
    assert succeeds(PRELUDE + FORK + program, LD_PRELOAD=library, OPENBLAS_NUM_THREADS="1").split() == ["2"] * 6


def test_a_child_convolves_when_another_thread_was_convolving_at_the_fork():
    succeeds(
        PRELUDE
        + FORK
        + """
import threading
done = threading.Event()
def keep_busy():
    while not done.is_set():
        check()
thread = threading.Thread(target=keep_busy)
thread.start()
try:
    for _ in range(5):
        check(), in_child(check)
finally:
    done.set()
"""
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_layer_runs_in_a_pool_of_processes(problem, method):
    weights, inputs, wanted = problem
    layer = pdkit.Conv(weights, algorithm="direct")
    with using_threads(2):
        layer(inputs[-1])
        with multiprocessing.get_context(method).Pool(2) as pool:
            results = pool.map_async(layer, inputs).get(timeout=120)
    for got, expected in zip(results, wanted, strict=True):
        assert_same(got, expected)


def test_threads_share_a_layer_and_a_descriptor_while_another_registers(problem):
    weights, inputs, wanted = problem
    layer, done = pdkit.Conv(weights, algorithm="direct"), threading.Event()
    descriptor = DirectForward(src=MemoryDesc.of(inputs[1]), weights=MemoryDesc.of(weights))

    class Newcomer(DirectForward):
        ran = False

        def execute(self, ctx):
            Newcomer.ran = True
            super().execute(ctx)

    def register():
        while not done.is_set():
            with registered(Newcomer):
                time.sleep(0.002)

    def convolve(first):
        for index in (turn % len(inputs) for turn in range(first, first + 40)):
            assert_same(layer(inputs[index]), wanted[index])
            assert_same(pdkit.conv(inputs[index], weights, algorithm="direct"), wanted[index])
            assert_same(descriptor(src=first * inputs[1], weights=weights), first * wanted[1])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(9) as pool:
        registering = pool.submit(register)
        try:
            list(pool.map(convolve, range(8)))
        finally:
            done.set()
            sys.setswitchinterval(interval)
    registering.result()
    assert Newcomer.ran


# Each call would take far longer than the limit below.
LONG_CALLS = {
    "forward": "pdkit.conv(x, w, padding='same', out=y)",
    "backward data": "pdkit.conv_backward_data(x, w, x.shape, padding='same', out=y)",
    "backward weights": "pdkit.conv_backward_weights(x, x, w.shape, padding='same')",
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("channels", "size", "taps"), [(32, 512, 101), (1, 4000, 1001)], ids=["wide", "planar"])
@pytest.mark.parametrize("direction", LONG_CALLS)
def test_ctrl_c_ends_a_long_call(direction, channels, size, taps, threads):
    # Processor time does not depend on how busy the machine is. The limit kills a call that runs on.
    succeeds(f"""
import resource, signal, time, numpy as np, pdkit
pdkit.set_num_threads({threads})
x, w = np.ones((1, {channels}, {size}, {size}), "f4"), np.ones(({channels}, {channels}, {taps}, {taps}), "f4")
y = np.ones_like(x)
signal.signal(signal.SIGVTALRM, signal.default_int_handler)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 5,) * 2)
signal.setitimer(signal.ITIMER_VIRTUAL, 0.25)
try:
    {LONG_CALLS[direction]}
except KeyboardInterrupt:
    assert pdkit.conv(np.ones((1, 1, 5)), np.ones((1, 1, 3))).tolist() == [[[3, 3, 3]]]
else:
    raise SystemExit("the call ran to its end")
""")


def test_python_runs_during_a_call():
    """Another thread sees the result half written, which it could not if the call held the GIL."""
    x, weights = np.ones((1, 64, 256, 256), np.float32), np.ones((64, 64, 5, 5), np.float32)
    layer, out = pdkit.Conv(weights, padding=2), np.zeros_like(x)
    seen = set()
    with using_threads(1), ThreadPoolExecutor(1) as pool:
        for _ in range(20):
            out[...] = 0
            call = pool.submit(layer, x, out=out)
            while not call.done():
                seen.add(tuple(map(bool, out[0, 0, ::8, 0].tolist())))
            # A call that held the GIL between its checks for signals would show only a few states.
            if len(seen) > 8:
                return
    pytest.fail(f"only {len(seen)} states of the result were seen")


OTHERS = {
    "torch": "import torch\n"
    "def other(): assert torch.conv2d(torch.ones(4, 32, 40, 40), torch.ones(32, 32, 3, 3)).eq(288).all()\n"
    "def setting(): return torch.get_num_threads()\n",
    "scikit-learn": "import numpy as np, threadpoolctl\nfrom sklearn.cluster import KMeans\n"
    "def other(): assert KMeans(2, random_state=0).fit(np.arange(4000.0)[:, None] % 2).inertia_ < 1e-6\n"
    "def setting(): return [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]\n",
}


@pytest.mark.peers
@pytest.mark.parametrize("pdkit_first", [True, False])
@pytest.mark.parametrize("library", OTHERS)
def test_other_openmp_users_coexist_in_either_import_order(library, pdkit_first):
    imports = [PRELUDE, OTHERS[library]]
    succeeds(
        "".join(imports if pdkit_first else imports[::-1])
        + FORK
        + """
other()
before = setting()
for count in 2, 1, 3:
    pdkit.set_num_threads(count)
    check(), other()
    assert setting() == before
in_child(check)
other(), check()
"""
    )
