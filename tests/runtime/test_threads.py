import math
import os

import pytest
import threadpoolctl

import pdkit
from pdkit._native import parallel
from pdkit._runtime.threads import cpu_quota
from tests.support import succeeds, using_threads

threaded = pytest.mark.skipif(not parallel.OPENMP, reason="this is a serial build")


@pytest.fixture(autouse=True)
def _no_count_in_the_environment(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def default_count(before="", **environment):
    return int(succeeds(f"import os\n{before}\nimport pdkit\nprint(pdkit.get_num_threads())", **environment))


@threaded
def test_the_default_follows_affinity():
    assert default_count() == math.ceil(min(len(os.sched_getaffinity(0)), cpu_quota()))
    assert default_count("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == 1


@threaded
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_binding_threads_to_cpus_keeps_their_number(binding):
    assert default_count(**binding) == default_count()


@threaded
def test_the_default_follows_a_quota():
    assert (
        default_count("from pdkit._runtime import threads; threads.cpu_quota = lambda: 0.5; threads._find_default()")
        == 1
    )


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/slice/job", {"slice/cpu.max": "200000 100000\n", "slice/job/cpu.max": "400000 100000\n"}, 2),
        ("0::/slice/job", {"slice/other/cpu.max": "100000 100000\n", "slice/job/cpu.max": "400000 100000\n"}, 4),
        ("2:cpuset:/\n1:cpu,cpuacct:/seen/from/the/host", version_1("cpu,cpuacct", 300000), 3),
        ("1:cpu:/job\n0::/", version_1("cpu", -1) | version_1("cpu/job", 50000), 0.5),
        ("4:cpuacct,cpu:/docker/1f", version_1("cpu,cpuacct", 300000), 3),
        ("4:cpu,cpuacct:/job", version_1("cpu/job", 200000), 2),
        ("4:cpuset,cpu,io:/", version_1("cpuset,cpu,io", 200000), 2),
        ("0::/caf\udce9:1", {"caf\udce9:1/cpu.max": "50000 100000\n"}, 0.5),
        ("garbled\n0::/a\x1cb", {"a\x1cb/cpu.max": "50000 100000\n", "cpu.max": "1 0"}, 0.5),
        ("1:cpu:/", version_1("cpu", -1), math.inf),
        (None, {}, math.inf),
    ],
)
def test_the_tightest_quota_of_either_cgroup_version_counts(tmp_path, membership, files, cpus):
    for name, text in (files | ({"membership": membership + "\n"} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(os.fsencode(text))
    assert cpu_quota(tmp_path, tmp_path / "membership") == cpus


@threaded
@pytest.mark.parametrize(("value", "count"), [("1", 1), ("5", 5), ("3,2", 3), ("1000", parallel.MAX_THREADS)])
def test_omp_num_threads_is_obeyed(value, count):
    assert default_count(OMP_NUM_THREADS=value) == count


@pytest.mark.parametrize("value", ["0", "-2", "many"])
def test_a_bad_omp_num_threads_is_ignored(value):
    # LLVM's runtime aborts on these values, so it starts before they are set.
    started = "from pdkit._runtime import threads; threads.get_num_threads()"
    assert (
        default_count(f"{started}; os.environ['OMP_NUM_THREADS'] = {value!r}; threads._find_default()")
        == default_count()
    )


@threaded
def test_threadpoolctl_limits_the_default_and_not_a_chosen_count():
    before = pdkit.get_num_threads()
    with threadpoolctl.threadpool_limits(1):
        assert pdkit.get_num_threads() == 1
        with using_threads(3):
            assert pdkit.get_num_threads() == 3
    assert pdkit.get_num_threads() == before


@pytest.mark.parametrize("limit", [{"OMP_THREAD_LIMIT": "1"}, {"OMP_THREAD_LIMIT": "2"}, {"OMP_DYNAMIC": "true"}])
def test_getting_fewer_threads_than_asked_for_changes_no_bit(limit):
    code = """
import numpy as np, pdkit
rng = np.random.default_rng(0)
x, w = rng.random((4, 32, 40, 40), "f4"), rng.random((32, 32, 3, 3), "f4")
def results(threads):
    pdkit.set_num_threads(threads)
    y = pdkit.conv(x, w)
    gradients = pdkit.conv_backward_data(y, w, x.shape), *pdkit.conv_backward_weights(x, y, w.shape)
    return [array.tobytes() for array in (y, *gradients, pdkit.quantize(np.resize(x, 1 << 21), 0.01))]
assert results(7) == results(1)
"""
    succeeds(code, **limit)


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", parallel.MAX_THREADS + 1])
def test_a_bad_count_is_refused(count):
    before = pdkit.get_num_threads()
    with pytest.raises(pdkit.InvalidArgument, match="thread count"):
        pdkit.set_num_threads(count)
    assert pdkit.get_num_threads() == before


@threaded
def test_a_small_problem_starts_no_thread_and_a_large_one_does():
    program = """
import os, numpy as np, pdkit
pdkit.set_num_threads(2)
for size in (4, 200):
    before = len(os.listdir("/proc/self/task"))
    pdkit.conv(np.ones((1, 4, size, size), "f4"), np.ones((16, 4, 3, 3), "f4"))
    print(len(os.listdir("/proc/self/task")) - before)
"""
    assert succeeds(program).split() == ["0", "1"]
