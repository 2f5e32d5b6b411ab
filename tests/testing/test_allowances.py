"""What the kit forgives has limits: Winograd's spread of a NaN, and outliers after a rough post-op."""

import numpy as np
import pytest

import pdkit
from pdkit.primitives.convolution.reference import ReferenceBackwardData, ReferenceBackwardWeights, ReferenceForward
from pdkit.testing import Case, check_implementation
from pdkit.testing.catalogue import topics
from pdkit.testing.kinds.convolution.arguments import make_arguments
from pdkit.testing.verify import reference_for
from tests.testing.faulty import LosesNan


def tampering(tamper, base=ReferenceForward, algorithm="winograd"):
    """The reference, with its result passed through ``tamper``."""

    class Tampering(base):
        supports = frozenset({"winograd", "post_ops"})
        dtypes = ("float32",)

        def configure(self):
            super().configure()
            self.algorithm = algorithm

        def execute(self, ctx):
            super().execute(ctx)
            tamper(ctx[next(iter(self.outputs))])

    return Tampering


def reason(implementation, case):
    report = check_implementation(implementation, [case], raise_on_failure=False)
    assert not report.declined
    return report.failed[0].reason if report.failed else None


def over_tiles(size):
    def spread(result):
        for image, channel, y, x in np.argwhere(np.isnan(result)):
            top, left = y - y % size, x - x % size
            result[image, channel, top : top + size, left : left + size] = np.nan

    return spread


def along(*axes):
    def spread(result):
        result[np.broadcast_to(np.isnan(result).any(axes, keepdims=True), result.shape)] = np.nan

    return spread


def with_nan(direction="forward", size=30):
    return Case(direction, (2, 4, size, size), (4, 2, 3, 3), groups=2, padding=1, call="nan")


@pytest.mark.parametrize("base", [ReferenceForward, ReferenceBackwardData])
@pytest.mark.parametrize("tile", [2, 4, 6])
def test_only_winograd_may_spread_a_nan_over_its_tiles(base, tile):
    for size in range(20, 32, 2):  # which puts the NaN at each place in a tile
        case = with_nan(base.direction, size)
        assert reason(tampering(over_tiles(tile), base), case) is None
        assert "nan, not" in reason(tampering(over_tiles(tile), base, "direct"), case)


@pytest.mark.parametrize("base", [ReferenceForward, ReferenceBackwardData])
@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (3,), (0, 1, 2, 3)], ids=["images", "groups", "y", "x", "all"])
def test_winograd_may_not_spread_a_nan_further(base, axes):
    assert "nan, not" in reason(tampering(along(*axes), base), with_nan(base.direction))


def test_winograd_weight_gradient_keeps_a_nan_to_its_channel():
    case = with_nan("backward_weights")
    assert reason(tampering(along(2, 3), ReferenceBackwardWeights), case) is None
    assert "nan, not" in reason(tampering(along(1), ReferenceBackwardWeights), case)


def test_winograd_may_not_lose_a_nan():
    assert "not nan" in reason(tampering(lambda result: np.nan_to_num(result, copy=False)), with_nan())


def test_a_result_that_is_all_nan_fails_even_within_one_tile():
    case = Case("forward", (1, 1, 4, 4), (1, 1, 3, 3), call="nan")
    assert "4 of 4 elements differ" in reason(tampering(lambda result: result.fill(np.nan)), case)


def test_the_catalogue_has_an_image_larger_than_the_tiles_around_a_nan():
    report = check_implementation(
        tampering(along(2, 3)), _cases("float32 nan in a large image"), raise_on_failure=False
    )
    assert report.failed
    assert not report.passed


def test_the_nan_is_planted_where_a_stride_reads_it():
    assert "not nan" in reason(LosesNan, Case("forward", (1, 1, 7), (1, 1, 1), stride=2, call="nan"))


def _cases(name):
    return list(next(topic for topic in topics(ReferenceForward) if topic.name == name).cases())[:4]


def rough(name):
    return Case("forward", (1, 4, 100, 100), (4, 4, 1, 1), attr=pdkit.Attributes(post_ops=[pdkit.Eltwise(name)]))


@pytest.mark.parametrize("name", ["round", "log", "sqrt"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e6, 7])
def test_one_wild_value_is_no_outlier(name, value):
    def spoil(result):
        result.flat[np.isfinite(result).argmax()] = value

    assert "1 of 40000 elements differ" in reason(tampering(spoil), rough(name))


@pytest.mark.parametrize("name", ["round", "log", "sqrt"])
def test_a_small_error_at_a_step_or_pole_is_forgiven(name):
    class SlightlyOff(pdkit.ConvolutionForward):
        supports = frozenset({"post_ops"})

        def execute(self, ctx):
            ctx.finish(np.einsum("nihw,oi->nohw", ctx["src"], ctx.packed[..., 0, 0]) + np.float32(1e-5))

    assert reason(SlightlyOff, rough(name)) is None


@pytest.mark.parametrize("reference", [ReferenceForward, ReferenceBackwardData, ReferenceBackwardWeights])
def test_no_topic_expects_one_value_throughout(reference):
    """Such a topic would pass an implementation that wrote that value and computed nothing."""

    def variety(case):
        problem = reference_for(case)
        arguments = make_arguments(problem, 0)
        with np.errstate(all="ignore"):
            problem(**arguments)
        result = arguments[next(iter(problem.outputs))].astype(np.float64)
        return len(np.unique(result[np.isfinite(result)]))

    assert [topic.name for topic in topics(reference) if variety(next(topic.cases())) < 2] == []
