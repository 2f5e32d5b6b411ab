import array as stdlib_array
import collections
import gc
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import pdkit
from pdkit._arrays.intake import as_array, as_output
from pdkit._arrays.overlap import check_disjoint
from pdkit._framework.layouts import allocate, conformed
from pdkit.errors import InvalidArgument
from pdkit.memory import MemoryDesc, dense_strides
from tests.support import BFLOAT16, assert_same, small_integers

SHAPE = (2, 3, 5)
LAST = MemoryDesc(SHAPE, np.float32, dense_strides(SHAPE, 4, channels_last=True))


def test_inputs_become_plain_arrays_over_the_same_memory():
    array = np.arange(4.0)
    assert as_array(array, "x") is array
    for wrapper in np.ma.array(array), memoryview(array):
        assert type(as_array(wrapper, "x")) is np.ndarray
        assert np.shares_memory(as_output(wrapper, "out"), array)
    assert as_array([[1, 2]], "x").shape == (1, 2)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "x is missing"),
        ([[1], [2, 3]], "x is not an array"),
        (np.ones(2, complex), "x has type complex128"),
        (np.ones(2, object), "x has type object"),
        ("text", "x has type .U4"),
        (np.ma.array([1, 2], mask=[0, 1]), "x has masked elements"),
    ],
)
def test_bad_inputs(value, message):
    with pytest.raises(InvalidArgument, match=message):
        as_array(value, "x")


def test_outputs_may_be_any_view_without_repeats():
    array = np.empty((4, 6))
    for view in array.T, array[::-1, ::2], array[:, None], array[:0]:
        assert as_output(view, "out") is view


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1.0], "not a list"),
        (np.frombuffer(bytes(8)), "read-only"),
        (as_strided(np.empty(4), (3, 2), (8, 8)), "overlaps itself"),
        (as_strided(np.empty(1), (3,), (0,)), "overlaps itself"),
    ],
)
def test_bad_outputs(value, message):
    with pytest.raises(InvalidArgument, match=message):
        as_output(value, "out")


class Holder:
    """Hands out what a function makes of its values, whatever ``copy`` asks for, as xarray does."""

    def __init__(self, values, hand_out=lambda values: values):
        self.values, self.hand_out = values, hand_out

    def __array__(self, dtype=None, copy=None):
        return self.hand_out(self.values)


def writers():
    """Each kind of call that fills an output, with a result of threes. The layer has met the plain array before."""
    x, w = np.ones((1, 1, 6), "f4"), np.ones((1, 1, 3), "f4")
    layer, descriptor = pdkit.Conv(w), pdkit.ConvolutionForward.create(src=MemoryDesc.of(x), weights=MemoryDesc.of(w))
    layer(x, out=np.empty((1, 1, 4), "f4"))
    return {
        "conv": lambda out: pdkit.conv(x, w, out=out),
        "conv_transpose": lambda out: pdkit.conv_transpose(x, w, padding=2, out=out),
        "conv_backward_data": lambda out: pdkit.conv_backward_data(x, w, (1, 1, 4), padding=2, out=out),
        "layer": lambda out: layer(x, out=out),
        "descriptor": lambda out: descriptor(src=x, weights=w, dst=out),
    }


@pytest.mark.parametrize("call", writers())
def test_a_result_is_written_through_or_refused(call):
    write = writers()[call]
    for hand_out in lambda values: values, lambda values: values[:]:
        out = Holder(np.zeros((1, 1, 4), "f4"), hand_out)
        write(out)
        assert_array_equal(out.values, 3)
    for hand_out in np.copy, lambda values: values.copy()[:], lambda values: values.flatten().reshape(1, 1, 4):
        with pytest.raises(InvalidArgument, match=r"(out|dst) must be .* in place, not a Holder"):
            write(Holder(np.zeros((1, 1, 4), "f4"), hand_out))


class Rows:
    """A sequence to NumPy, though not to ``collections.abc``."""

    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


CONTAINERS = {
    "list": lambda row: [row, row],
    "nested": lambda row: ([[0, 1]], [row]),
    "elements": list,
    "deque": lambda row: collections.deque([row]),
    "sequence": lambda row: Rows([row]),
    "holder": Holder,
    "list of holders": lambda row: [Holder(row)],
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_masks_inside_containers_are_refused(kind):
    contain = CONTAINERS[kind]
    with pytest.raises(InvalidArgument, match="x has masked elements"):
        as_array(contain(np.ma.array([1, 2], mask=[0, 1])), "x")
    got = as_array(contain(np.ma.array([1, 2], mask=[0, 0])), "x")
    assert type(got) is np.ndarray
    assert_same(got, np.asarray(contain(np.array([1, 2]))))


@pytest.mark.parametrize(
    "call",
    [
        lambda number: pdkit.Eltwise("relu", number),
        lambda number: pdkit.Sum(number),
        lambda number: pdkit.Binary("add", zero_point=number),
        lambda number: pdkit.quantize(np.ones((2, 2)), [1, 1], axis=number).tolist(),
    ],
)
def test_a_masked_number_is_refused(call):
    assert call(np.ma.array(1, mask=False)) == call(1)
    for masked in np.ma.masked, np.ma.array(1, mask=True):
        with pytest.raises(InvalidArgument, match="masked"):
            call(masked)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless += [endless, endless]
    with pytest.raises(InvalidArgument, match="nested more than 64 deep"):
        as_array(endless, "x")


@pytest.mark.peers
def test_dask_arrays_keep_their_masks_and_are_no_outputs():
    import dask.array as da

    plain = da.arange(6.0, chunks=2)
    undeclared = plain.map_blocks(np.ma.masked_equal, 5, meta=np.empty(0))
    for masked in da.ma.masked_equal(plain, 5), undeclared, [undeclared]:
        with pytest.raises(InvalidArgument, match="x has masked elements"):
            as_array(masked, "x")
    assert_array_equal(as_array(da.ma.masked_equal(plain, 9), "x"), range(6))
    with pytest.raises(InvalidArgument, match="out must be an array that can be written in place"):
        as_output(da.from_array(np.zeros(3)), "out")


def test_overlap_is_judged_by_element():
    array = np.empty(10)
    check_disjoint(array[:6:2], "out", {"odd": array[1::2], "rest": array[5:], "bias": None})
    with pytest.raises(InvalidArgument, match="out overlaps reversed"):
        check_disjoint(array[:5], "out", {"rest": array[5:], "reversed": array[:3:-1]})


def test_allocation_has_the_layout_and_starts_on_a_cache_line():
    array = allocate(LAST)
    assert MemoryDesc.of(array) == LAST
    assert array.ctypes.data % 64 == 0


def test_only_arrays_that_differ_are_copied():
    array = allocate(LAST)
    array[:] = np.arange(30).reshape(SHAPE)
    assert conformed(array, LAST) is array
    unaligned = np.ndarray(SHAPE, np.float32, bytearray(121), 1, LAST.strides)
    unaligned[:] = array
    for other in array.copy(), array.astype(">f4"), array.astype(np.int32), unaligned:
        copy = conformed(other, LAST)
        assert MemoryDesc.of(copy) == LAST
        assert not np.shares_memory(copy, other)
        assert_array_equal(copy, array)
    row = np.ones(3, np.float32)[None]
    assert conformed(row, MemoryDesc((1, 3), np.float32)) is row


class Exporter:
    """An array that speaks DLPack and nothing else."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class UnversionedExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_dlpack_and_buffers_share_memory():
    array = np.arange(24.0).reshape(4, 6)[::2, 1::2]
    for wrapper in Exporter(array), UnversionedExporter(array):
        view = as_array(wrapper, "x")
        assert (view.ctypes.data, view.strides) == (array.ctypes.data, array.strides)
    buffer = stdlib_array.array("f", [0, 0])
    as_output(buffer, "out")[:] = 3
    assert buffer.tolist() == [3, 3]


def test_a_result_goes_into_another_librarys_array():
    x, w, target = np.arange(5.0)[None], np.ones((1, 1, 2)), np.zeros((1, 4))
    out = Exporter(target)
    assert pdkit.conv(Exporter(x), Exporter(w), out=out) is out
    assert_array_equal(target, [[1, 3, 5, 7]])
    with pytest.raises(InvalidArgument, match="out is read-only"):
        pdkit.conv(x, w, out=UnversionedExporter(target))
    with pytest.raises(InvalidArgument, match="out overlaps"):
        pdkit.conv(x, w, out=Exporter(x[:, 1:]))


def test_what_is_read_on_the_cpu_is_never_fetched_from_a_device():
    with pytest.raises(InvalidArgument, match="x is on cuda:1"):
        as_array(Exporter(np.ones(1), (2, 1)), "x")


@pytest.mark.peers
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8"])
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Exporter, UnversionedExporter])
def test_tensors_share_memory_and_outlive_their_owner(torch, dtype, wrap):
    tensor = torch.arange(24).to(getattr(torch, dtype)).reshape(4, 6).T[1::2]
    view = as_array(wrap(tensor), "x")
    assert (view.ctypes.data, view.dtype.name) == (tensor.data_ptr(), dtype)
    del tensor
    gc.collect()
    assert_array_equal(view.astype(int), np.arange(24).reshape(4, 6).T[1::2])


@pytest.mark.peers
def test_bfloat16_tensors_through_a_layer(torch):
    rng = np.random.default_rng(0)
    x, w = small_integers(rng, (1, 3, 6, 6)), small_integers(rng, (4, 3, 3, 3))
    layer, out = pdkit.Conv(torch.tensor(w).bfloat16()), torch.empty(1, 4, 4, 4, dtype=torch.bfloat16)
    wanted = pdkit.conv(x, w)
    assert_same(layer(torch.tensor(x).bfloat16()), wanted.astype(BFLOAT16))
    if torch.__version__ < "2.9":
        pytest.skip("this PyTorch's DLPack cannot say that a tensor is writable")
    assert layer(torch.tensor(x).bfloat16(), out=out) is out
    assert_same(out.float().numpy(), wanted)


@pytest.mark.peers
def test_bad_tensors(torch, monkeypatch):
    with pytest.raises(InvalidArgument, match=r"w requires grad.*\.detach\(\)"):
        pdkit.Conv(torch.nn.Conv1d(1, 1, 1).weight)
    for tensor in torch.ones(2).to_sparse(), torch.ones(2, device="meta"), torch.ones(2).to(torch.float8_e5m2):
        with pytest.raises(InvalidArgument, match=r"^x "):
            as_array(tensor, "x")
    with pytest.raises(InvalidArgument, match="negative bit"):
        as_array(torch.tensor([1j]).conj().imag, "x")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match="pip install ml_dtypes"):
        as_array(torch.ones(2).bfloat16(), "x")
