import pickle

import numpy as np
import pytest

import pdkit
from pdkit.primitives.resampling.reference import ReferenceResampling
from pdkit.primitives.resampling.tables import Table
from tests.support import BYTES, FLOATS, assert_same, in_layout, registered, small_integers

BOTH = pytest.mark.parametrize("implementation", [None, ReferenceResampling])


def line(*values):
    return np.float32([[values]])


@BOTH
@pytest.mark.parametrize(
    ("keywords", "wanted"),
    [
        ({"size": 5}, (0, 0, 4, 4, 8)),
        ({"size": 2}, (0, 4)),
        ({"scale_factor": 1.5}, (0, 0, 4, 8)),
        ({"size": 4}, (0, 0, 4, 8)),
        ({"scale_factor": 1.9}, (0, 0, 4, 4, 8)),
        ({"scale_factor": 2, "mode": "linear"}, (0, 1, 3, 5, 7, 8)),
        ({"scale_factor": 0.5, "mode": "linear"}, (2,)),
        ({"size": 1, "mode": "linear"}, (4,)),
        ({"size": 5, "mode": "linear", "align_corners": True}, (0, 2, 4, 6, 8)),
        ({"size": 1, "mode": "linear", "align_corners": True}, (0,)),
    ],
)
def test_positions(implementation, keywords, wanted):
    assert_same(pdkit.resize(line(0, 4, 8), **keywords, implementation=implementation), line(*wanted))


@pytest.mark.parametrize("dtype", [*FLOATS, *BYTES])
@pytest.mark.parametrize("last", [False, True])
def test_nearest_only_moves_values(isa, dtype, last):
    x = small_integers(np.random.default_rng(0), (2, 70, 3, 5), dtype)
    if dtype in FLOATS:
        x[0, :4, 1, 2] = np.nan, np.inf, -np.inf, -0.0
    got, wanted = pdkit.resize(in_layout(x, last), scale_factor=(2, 3)), x.repeat(2, 2).repeat(3, 3)
    assert_same(got, wanted)
    assert np.signbit(got[0, 3, 2, 6].astype(float)) == np.signbit(wanted[0, 3, 2, 6].astype(float))
    moved = pdkit.resize(np.moveaxis(x, 1, -1), (6, 15), channel_axis=-1)
    assert_same(moved, np.moveaxis(wanted, 1, -1))


@BOTH
def test_a_neighbour_with_no_share_is_not_read(implementation):
    got = pdkit.resize(line(1, np.inf, 3, np.nan), 7, mode="linear", align_corners=True, implementation=implementation)
    assert_same(got, line(1, np.inf, np.inf, np.inf, 3, np.nan, np.nan))


def test_linear_8_bit_results_round_to_even():
    got = pdkit.resize(np.uint8([[[0, 1, 2, 255]]]), 7, mode="linear", align_corners=True)
    assert_same(got, np.uint8([[[0, 0, 1, 2, 2, 128, 255]]]))


@BOTH
def test_empty_arrays(implementation):
    for shape, size in [((0, 3, 4), 8), ((2, 0, 4), 8), ((2, 3, 4), 0), ((2, 3, 0), 0)]:
        got = pdkit.resize(np.ones(shape), size, mode="linear", implementation=implementation)
        assert got.shape == (*shape[:2], size)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "either size or scale_factor"),
        ({"size": 2, "scale_factor": 2}, "either size or scale_factor"),
        ({"size": -1}, "cannot be negative"),
        ({"size": 2.5}, "size must be an integer"),
        ({"size": (2, 2, 2)}, r"3 entries for the spatial axes \(4, 4\)"),
        ({"size": 10**12}, "over the limit"),
        ({"scale_factor": 0}, "must be a positive number"),
        ({"scale_factor": np.nan}, "must be a positive number"),
        ({"scale_factor": 10**400}, "must be a positive number"),
        ({"scale_factor": "2"}, "must be a positive number"),
        ({"size": 2, "mode": "bilinear"}, "'nearest' or 'linear'"),
        ({"size": 2, "align_corners": True}, "only for mode='linear'"),
        ({"size": 2, "x": np.ones((1, 1, 0, 4))}, "no values to resize"),
        ({"size": 2, "x": np.ones((4, 4))}, r"x\[None, None\]"),
    ],
)
def test_bad_input_is_refused_with_nothing_written(keywords, message):
    out = np.full((1, 1, 2, 2), 7.0)
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.resize(**{"x": np.ones((1, 1, 4, 4)), "out": out} | keywords)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        ([[3]], r"positions\[0\] has 3, outside the source's 0 to 2"),
        ([[-1]], "has -1, outside"),
        ([[np.nan]], "has nan, outside"),
        ([[0.5]], "whole numbers"),
        ([[[0]]], r"has shape \(1, 1\)"),
        ([[0], [0]], "each of the spatial axes"),
    ],
)
def test_bad_tables_are_refused(positions, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        pdkit.Resampling.create(src=pdkit.MemoryDesc((1, 1, 3), "f4"), positions=positions)


def test_a_descriptor_keeps_its_own_table_and_pickles():
    src, table = pdkit.MemoryDesc((1, 1, 3), "f4"), np.array([2.0, 0.0])
    made = [pdkit.Resampling.create(src=src, positions=(each,)) for each in (table, Table(table))]
    table[0] = 1
    assert b"tables" not in pickle.dumps(made[1])
    for resampling in (*made, *pickle.loads(pickle.dumps(made))):
        assert_same(resampling(src=line(5, 6, 7)), line(7, 5))


def test_a_registered_subclass_is_chosen_and_ends_in_the_epilogue():
    class Taking(pdkit.Resampling):
        supports = frozenset({"post_ops"})

        def execute(self, ctx):
            ctx.finish(ctx["src"].take(self.positions[0], 2) + 100)

    with registered(Taking):
        assert_same(pdkit.resize(line(1, 2), 4, post_ops=[pdkit.Eltwise("linear", 2, 0)]), line(202, 202, 204, 204))
