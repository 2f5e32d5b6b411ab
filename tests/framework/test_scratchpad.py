import numpy as np
import pytest

from pdkit._framework.scratchpad import Scratchpad
from pdkit.errors import InvalidArgument


@pytest.fixture
def booked():
    bookings = Scratchpad()
    bookings.book("sums", 16, np.float32)
    return bookings


def test_each_booking_costs_its_size_and_alignment(booked):
    assert booked.nbytes == 192
    booked.book("empty", (0, 3), np.float64)
    assert booked.nbytes == 192
    booked.book("page", 10, alignment=4096)
    assert booked.nbytes == 192 + 10 + 4096
    assert booked.grant(np.empty(booked.nbytes, np.uint8))["empty"].shape == (0, 3)


@pytest.mark.parametrize("shift", [0, 1, 63, 127])
def test_regions_are_aligned_and_apart_in_any_buffer(booked, shift):
    booked.book("rows", (3, 5), np.int16, alignment=512)
    booked.child("inner").book("sums", 7)
    buffer = np.zeros(booked.nbytes + shift, np.uint8)[shift:]
    granted = booked.grant(buffer)
    regions = granted["sums"], granted["rows"], granted.child("inner")["sums"]
    assert [(region.shape, region.dtype) for region in regions] == [((16,), "f4"), ((3, 5), "i2"), ((7,), "u1")]
    for region, alignment in zip(regions, (128, 512, 128), strict=True):
        assert region.ctypes.data % alignment == 0
        region.view(np.uint8)[:] += 1
    assert np.count_nonzero(buffer == 1) == 64 + 30 + 7


def test_unbooked_names(booked):
    granted = booked.grant(np.empty(192, np.uint8))
    assert granted.get("other") is granted.child("inner").get("sums") is None
    with pytest.raises(InvalidArgument, match="'other' was not booked"):
        granted["other"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pad: pad.book("sums", 1), "booked twice"),
        (lambda pad: pad.book("a", (2, -1)), r"shape \(2, -1\)"),
        (lambda pad: pad.book("a", 1.5), "integers"),
        (lambda pad: pad.book("a", 1, object), "type object"),
        (lambda pad: pad.book("a", 1, alignment=48), "power of two, not 48"),
        (lambda pad: pad.grant(np.empty(191, np.uint8)), "191 bytes, and 192"),
        (lambda pad: pad.grant(np.empty(192, np.float32)), "uint8"),
        (lambda pad: pad.grant(np.empty(400, np.uint8)[::2]), "contiguous"),
        (lambda pad: pad.grant(np.frombuffer(bytes(192), np.uint8)), "writable"),
    ],
)
def test_bad_arguments_book_nothing(booked, call, message):
    with pytest.raises(InvalidArgument, match=message):
        call(booked)
    assert booked.nbytes == 192
