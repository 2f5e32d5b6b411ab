import numpy as np
import pytest

import pdkit
from tests.support import assert_close, assert_same, run_python, small_integers

pytestmark = pytest.mark.peers
da = pytest.importorskip("dask.array")
apply = pytest.importorskip("pdkit.interop.dask").apply

MODES = ["zeros", "reflect", "replicate", "circular", "symmetric"]


def unevenly_chunked(rng, array):
    """Up to three chunks along each axis, some of them empty or thinner than a halo."""
    cuts = [np.sort(rng.integers(0, size + 1, rng.integers(3))) for size in array.shape]
    chunks = [tuple(np.diff([0, *cut, size]).tolist()) for cut, size in zip(cuts, array.shape, strict=True)]
    return da.from_array(array, chunks=tuple(chunks))


def check(rng, layer, x, *operands):
    wanted = layer(x, *operands)
    lazy = apply(layer, unevenly_chunked(rng, x), *(unevenly_chunked(rng, operand) for operand in operands))
    assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
    assert_same(lazy.compute(scheduler="synchronous"), wanted)
    last = lazy.blocks[(-1,) * lazy.ndim]
    assert last.compute(scheduler="synchronous").shape == last.shape


def random_case(rng, dtype=np.float32):
    """Data with 4 channels, a kernel's shape, and settings under which it fits."""
    axes = rng.integers(1, 4)
    x = small_integers(rng, (2, 4, *rng.integers(11, 15, axes)), dtype)
    settings = {
        "stride": rng.integers(1, 4, axes).tolist(),
        "dilation": rng.integers(1, 3, axes).tolist(),
        "padding": "same" if rng.random() < 0.25 else rng.integers(-2, 7, (axes, 2)).tolist(),
        "channel_axis": int(rng.choice([1, -1])),
        "algorithm": "direct",
    }
    x = np.moveaxis(x, 1, settings["channel_axis"])
    return x[0] if rng.random() < 0.3 else x, rng.integers(1, 5, axes).tolist(), settings


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(12))
def test_equals_the_result_in_memory(mode, seed):
    rng = np.random.default_rng([seed, MODES.index(mode)])
    x, kernel, settings = random_case(rng)
    w, bias = small_integers(rng, (6, 2, *kernel)), small_integers(rng, 6)
    check(rng, pdkit.Conv(w, bias, groups=2, padding_mode=mode, **settings), x)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [1, 3])
def test_padding_longer_than_the_axis(mode, size):
    rng = np.random.default_rng(0)
    layer = pdkit.Conv(small_integers(rng, (2, 1, 3)), padding=(7, 8), padding_mode=mode)
    check(rng, layer, np.arange(1, size + 1, dtype=np.float32)[None])


@pytest.mark.parametrize("seed", range(25))
def test_transposed(seed):
    rng = np.random.default_rng(seed)
    x, kernel, settings = random_case(rng)
    if settings["padding"] != "same":
        settings["padding"] = np.minimum(settings["padding"], 4)
    extra = [rng.integers(stride) for stride in settings["stride"]]
    w, bias = small_integers(rng, (4, 3, *kernel)), small_integers(rng, 6)
    check(rng, pdkit.ConvTranspose(w, bias, groups=2, output_padding=extra, **settings), x)


@pytest.mark.parametrize("seed", range(10))
def test_int8_is_equal_to_the_bit(seed):
    rng = np.random.default_rng(seed)
    x, kernel, settings = random_case(rng, np.uint8)
    scales = {"src": 0.02, "weights": rng.uniform(0.001, 0.002, 5), "dst": 0.05}
    w = small_integers(rng, (5, 4, *kernel), np.int8)
    check(rng, pdkit.Conv(w, scales=scales, zero_points={"src": [120, 3, 77, 200], "dst": 128}, **settings), x)


@pytest.mark.parametrize("mode", ["zeros", "circular"])
@pytest.mark.parametrize("seed", range(4))
def test_operands_on_both_sides_of_a_fused_depthwise(mode, seed):
    rng = np.random.default_rng(seed)
    chain = [
        pdkit.Binary("add"),
        pdkit.PRelu(small_integers(rng, (5, 1, 1))),
        pdkit.Depthwise(small_integers(rng, (5, 1, 3, 3)), small_integers(rng, 5), stride=2, padding=1),
        pdkit.Binary("mul", small_integers(rng, (7, 1))),
        pdkit.Binary("sub", np.float32(2)),
        pdkit.Binary("max"),
    ]
    w, bias = small_integers(rng, (5, 3, 3, 1)), small_integers(rng, 5)
    layer = pdkit.Conv(w, bias, padding="same", padding_mode=mode, post_ops=chain)
    check(rng, layer, *(small_integers(rng, shape) for shape in [(2, 3, 13, 10), (2, 5, 13, 10), (5, 1, 5)]))


@pytest.mark.parametrize("mode", MODES)
def test_pre_ops_leave_the_padding_alone(mode):
    rng = np.random.default_rng(0)
    x, w, shift = (small_integers(rng, shape) for shape in [(2, 4, 11, 12), (3, 4, 3, 3), (2, 4, 1, 1)])
    pre_ops = [pdkit.Eltwise("abs"), pdkit.Binary("add"), pdkit.Binary("add", np.float32(1))]
    check(rng, pdkit.Conv(w, padding=2, padding_mode=mode, pre_ops=pre_ops, algorithm="direct"), x, shift)


def test_a_pre_op_whose_operand_varies_along_the_image_is_refused_at_once():
    layer = pdkit.Conv(np.ones((1, 1, 1)), pre_ops=[pdkit.Binary("add")])
    with pytest.raises(pdkit.InvalidArgument, match="only with the sample and the channel"):
        apply(layer, da.ones((1, 6), chunks=3), np.ones(6))


def test_an_empty_batch():
    rng = np.random.default_rng(0)
    check(rng, pdkit.Conv(np.ones((2, 3, 3))), np.ones((0, 3, 9)))


def test_one_block_reads_only_its_neighbours():
    read = []

    def chunk(block_id=None):
        read.append(block_id[1])
        return np.ones((1, 100), np.float32)

    x = da.map_blocks(chunk, chunks=((1,), (100,) * 50), meta=np.empty((0, 0), np.float32))
    result = apply(pdkit.Conv(np.ones((1, 1, 5), np.float32), padding=2, padding_mode="circular"), x)
    assert result.chunks == x.chunks
    assert not read
    assert (result[:, :100].compute(scheduler="synchronous") == 5).all()
    assert sorted(read) == [0, 1, 49]


def test_different_layers_do_not_share_tasks():
    x = da.ones((1, 8), chunks=4)
    assert (apply(pdkit.Conv([[[3.0]]]), x) - apply(pdkit.Conv([[[1.0]]]), x)).sum().compute() == 16


@pytest.mark.parametrize(
    ("keywords", "arguments", "message"),
    [
        ({}, [np.ones((3, 8))], "must be a Dask array"),
        ({}, [da.ones((4, 8))], "has 4 channels"),
        ({}, [da.ones((3, 2))], "does not fit"),
        ({"padding": 2}, [da.ones((3, 0))], "empty spatial axis"),
        ({}, [da.ones((3, 8), dtype=complex)], "complex"),
        ({}, [da.ones((3, 8))[:, da.ones(8) > 0]], "unknown size"),
        ({}, [da.ones((3, 8)), 1.0], "take 0 operands"),
        ({"post_ops": [pdkit.Sum()]}, [da.ones((3, 8))], "Sum"),
        ({"post_ops": [pdkit.Binary("add")]}, [da.ones((3, 8)), da.ones((2, 8))], "does not broadcast"),
    ],
)
def test_bad_input_is_refused_before_computing(keywords, arguments, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        apply(pdkit.Conv(np.ones((2, 3, 3)), **keywords), *arguments)


@pytest.mark.parametrize("base", [pdkit.Conv, pdkit.ConvTranspose])
def test_a_subclass_is_refused_only_if_it_changes_the_call(base):
    class Doubling(base):
        def __init__(self):
            super().__init__([[[2.0]]])

    class Centring(Doubling):
        def __call__(self, x):
            return super().__call__(x - x.mean())

    x = da.ones((1, 8), chunks=4)
    assert (apply(Doubling(), x).compute() == 2).all()
    with pytest.raises(pdkit.InvalidArgument, match="Centring overrides __call__"):
        apply(Centring(), x)


def threads_in_tasks():
    """An array of the number of threads that each task may use."""

    class ThreadCount(pdkit.ConvolutionForward):
        def configure(self):
            pass

        def execute(self, ctx):
            ctx["dst"][...] = pdkit.get_num_threads()

    layer = pdkit.Conv(np.ones((1, 1, 1), np.float32), implementation=ThreadCount)
    return apply(layer, da.ones((1, 8), chunks=2, dtype=np.float32))


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_each_task_has_one_thread(scheduler):
    before = pdkit.get_num_threads()
    assert (threads_in_tasks().compute(scheduler=scheduler) == 1).all()
    assert pdkit.get_num_threads() == before


def test_zarr_to_zarr_on_a_cluster_of_processes(tmp_path):
    distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")
    rng = np.random.default_rng(0)
    volume = rng.integers(0, 4096, (1, 21, 40, 37), np.uint16)
    zarr.create_array(tmp_path / "in.zarr", data=volume, chunks=(1, 8, 16, 16))
    w = rng.standard_normal((4, 1, 3, 3, 3), np.float32)
    layer = pdkit.Conv(w, padding=1, padding_mode="reflect", post_ops=[pdkit.Eltwise("relu")])

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(processes=True, **options) as cluster, distributed.Client(cluster):
        apply(layer, da.from_zarr(tmp_path / "in.zarr")).to_zarr(tmp_path / "out.zarr")
        assert (threads_in_tasks().compute() == 1).all()
    assert_close(zarr.open_array(tmp_path / "out.zarr")[...], layer(volume), 1e-4)


def test_query_planning_is_named_as_the_cause():
    program = "import dask.array as da, pdkit.interop.dask as ours; ours.apply(Conv([[[1]]]), da.ones((1, 4)))"
    errors = run_python("from pdkit import Conv; " + program, DASK_ARRAY__QUERY_PLANNING="True").stderr
    if "Dask array requirements are not installed" in errors:
        pytest.skip("this release of Dask needs another package for the setting")
    assert "InvalidArgument: apply cannot work with Dask's experimental setting array.query-planning" in errors
