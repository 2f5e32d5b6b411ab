import array as stdlib_array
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
    with pytest.raises(ImportError, match=r"pdkit\[bfloat16\]"):
        as_array(torch.ones(2).bfloat16(), "x")
