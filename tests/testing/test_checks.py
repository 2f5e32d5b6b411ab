"""The kit, proved on a correct implementation and on subclasses of it that each have one fault."""

import subprocess
import sys
import time

import numpy as np
import pytest

import pdkit
from pdkit.primitives.convolution.reference import ReferenceBackwardWeights, ReferenceForward
from pdkit.testing import Case, check_implementation, parametrize_with_checks
from pdkit.testing.catalogue import topics
from pdkit.testing.reproducers import program


class Windows(pdkit.ConvolutionForward):
    """A correct convolution along one axis."""

    def configure(self):
        self.require(len(self.kernel) == 1, f"kernel {self.kernel} is not 1-D")
        self.require(self.groups == 1, "there are groups")
        self.scratchpad.book("sums", self.dst.shape, self.accumulator_dtype)

    def pack(self, weights, zero_points):
        return weights.astype(self.accumulator_dtype) - np.reshape(
            0 if zero_points is None else zero_points, (-1, 1, 1)
        )

    def padded(self, ctx):
        src = ctx["src"].astype(self.accumulator_dtype) - np.reshape(ctx.zero_points.get("src", 0), (-1, 1))
        return np.pad(src, ((0, 0), (0, 0), self.padding[0]))

    def gap(self):
        return self.dilation[0]

    def products(self, ctx):
        places = np.arange(self.dst.shape[2])[:, None] * self.stride[0] + np.arange(self.kernel[0]) * self.gap()
        ctx.scratchpad["sums"][...] = np.einsum("nixk,oik->nox", self.padded(ctx)[..., places], ctx.packed)
        return ctx.scratchpad["sums"]

    def execute(self, ctx):
        ctx.finish(self.products(ctx))


class Quantized(Windows):
    supports = frozenset({"zero_points"})
    dtypes = ("uint8", "int8")


class DropsZeroPointAtBorder(Quantized):
    def padded(self, ctx):
        src = np.pad(ctx["src"].astype(np.int32), ((0, 0), (0, 0), self.padding[0]))
        return src - np.reshape(ctx.zero_points.get("src", 0), (-1, 1))


class SaturatesAt16Bits(Quantized):
    def products(self, ctx):
        return super().products(ctx).clip(-(2**15), 2**15 - 1)


class IgnoresDilation(Windows):
    def gap(self):
        return 1


class SkipsAnElement(Windows):
    dtypes = ("float32", "int8")

    def execute(self, ctx):
        old = ctx["dst"][-1:, -1, -1].copy()
        super().execute(ctx)
        ctx["dst"][-1:, -1, -1] = old


class ModifiesSource(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        ctx["src"][..., :1] = 0


class WritesPastTheEnd(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        flat = ctx["dst"].ravel("K")
        if flat.size:
            np.lib.stride_tricks.as_strided(flat, (flat.size + 1,), (flat.itemsize,))[-1] = 0


class TrustsScratchToBeClear(Windows):
    def products(self, ctx):
        return ctx.scratchpad["sums"] * 0 + super().products(ctx)


class AssumesChannelsFirst(Windows):
    def padded(self, ctx):
        return np.pad(ctx["src"].ravel("K").reshape(self.src.shape), ((0, 0), (0, 0), self.padding[0]))


class LosesNan(Windows):
    def padded(self, ctx):
        return np.nan_to_num(super().padded(ctx))


class RoundsToHalf(Windows):
    def padded(self, ctx):
        return super().padded(ctx).astype(np.float16)


class SpoilsPackedWeights(Windows):
    def execute(self, ctx):
        super().execute(ctx)
        ctx.packed[...] = 0


class ForgetsPackKey(Windows):
    def pack(self, weights, zero_points):
        return super().pack(weights, zero_points) * self.src.shape[2]

    def products(self, ctx):
        return super().products(ctx) / self.src.shape[2]


class SharesABuffer(Windows):
    def configure(self):
        super().configure()
        self.buffer = np.empty(self.dst.shape, np.float32)

    def execute(self, ctx):
        self.buffer[...] = self.products(ctx)
        time.sleep(0.005)  # lets the other threads in
        ctx.finish(self.buffer)


class KeepsFirstWeights(Windows):
    def configure(self):
        super().configure()
        self.kept = {}

    def pack(self, weights, zero_points):
        return self.kept.setdefault("weights", super().pack(weights, zero_points))


class IgnoresPostOps(Windows):
    supports = frozenset({"post_ops"})

    def configure(self):
        super().configure()
        self.require(self.bias is None and self.dst.dtype == np.float32, "there is more to do")

    def execute(self, ctx):
        ctx["dst"][...] = self.products(ctx)


class Crashes(Windows):
    def configure(self):
        super().configure()
        self.share = 1 // (self.stride[0] == 1)


class DeclinesAll(Windows):
    def configure(self):
        self.require(False, "not today")


class ForgetsBiasGradient(ReferenceBackwardWeights):
    dtypes = ("float32",)

    def execute(self, ctx):
        ctx.arrays.pop("diff_bias", None)
        super().execute(ctx)


def failure_of(implementation):
    report = check_implementation(implementation, raise_on_failure=False)
    assert report.failed
    assert not report
    return report.failed[0].smallest


@parametrize_with_checks([Windows])
def test_correct_implementation(check):
    check()


@pytest.mark.parametrize("implementation", [Windows, Quantized])
def test_report_counts_and_gives_reasons(implementation):
    report = check_implementation(implementation)
    assert report.ok
    assert all(len(outcome.case.src) == 3 for outcome in report.passed)
    assert f"{len(report.passed)} passed, {len(report.declined)} declined, 0 failed" in str(report)
    assert "is not 1-D" in str(report)


@pytest.mark.parametrize(
    ("implementation", "reason", "cause"),
    [
        (DropsZeroPointAtBorder, "dst is wrong", "zero_points={'src': pdkit.ZeroPoint()}"),
        (SaturatesAt16Bits, "dst is wrong", "uint8"),
        (IgnoresDilation, "dst is wrong", "dilation=(2,)"),
        (SkipsAnElement, "dst was not written: 1 of 1 elements", "Case('forward', (1, 1, 1), (1, 1, 1))"),
        (ModifiesSource, "src was modified", "Case('forward', (1, 1, 1), (1, 1, 1))"),
        (WritesPastTheEnd, "dst was overrun", "(1, 1, 1)"),
        (TrustsScratchToBeClear, "nan, not", "(1, 1, 1)"),
        (AssumesChannelsFirst, "dst is wrong", "channels_last=(True, True)"),
        (LosesNan, "not nan", "call='nan'"),
        (RoundsToHalf, "dst is wrong", "Case('forward'"),
        (SpoilsPackedWeights, "dst is wrong", "call='packed'"),
        (ForgetsPackKey, "dst is wrong", "call='resized'"),
        (SharesABuffer, "dst is wrong", "call='threads'"),
        (IgnoresPostOps, "dst is wrong", "pdkit.Eltwise('relu')"),
        (Crashes, "ZeroDivisionError in configure() at test_checks.py", "stride=(2,)"),
        (ForgetsBiasGradient, "diff_bias was not written", "bias='float32'"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_fault_is_found_and_reproduced(implementation, reason, cause):
    failure = failure_of(implementation)
    assert reason in failure.reason
    assert cause in failure.reproducer
    assert np.prod(failure.case.src) <= 20
    lines = [line for line in failure.reproducer.splitlines() if not line.startswith("from ")]
    with pytest.raises(AssertionError, match="0 passed, 0 declined, 1 failed"):
        exec("\n".join(lines), {implementation.__name__: implementation})


def test_weights_kept_on_the_descriptor_are_found():
    assert {each.case.call for each in check_implementation(KeepsFirstWeights, raise_on_failure=False).failed} == {
        "threads"
    }


def test_a_case_takes_lists_and_names_a_misshapen_field():
    assert check_implementation(Windows, [Case("forward", [1, 2, 5], [3, 2, 2])]).ok
    for name, value in ("dtypes", "float32"), ("channels_last", True):
        with pytest.raises(pdkit.InvalidArgument, match=f"{name} must be a tuple"):
            Case("forward", (1, 2, 5), (3, 2, 2), **{name: value})


def test_unwritten_integer_is_found():
    case = Case("forward", (1, 2, 5), (3, 2, 2), dtypes=("int8", "int8", "int8"))
    with pytest.raises(AssertionError, match="dst was not written"):
        check_implementation(SkipsAnElement, [case])


def test_declining_everything_does_not_pass():
    with pytest.raises(AssertionError, match=r"(?s)accepted no case.*not today"):
        check_implementation(DeclinesAll)


def test_tolerance_admits_a_less_precise_algorithm():
    assert check_implementation(RoundsToHalf, tolerance=2e-3).passed


def test_parametrised_checks_fail_where_they_should():
    def outcomes(implementation):
        mark = parametrize_with_checks([implementation]).mark
        for name, check in zip(mark.kwargs["ids"], mark.args[1], strict=True):
            try:
                check()
            except (AssertionError, pytest.fail.Exception):
                yield name
            except pytest.skip.Exception:
                continue

    assert list(outcomes(LosesNan)) == ["LosesNan-float32_nan"]
    assert list(outcomes(DeclinesAll)) == ["DeclinesAll-accepts_a_case"]


def test_extras_go_to_the_implementation_alone():
    class Tuned(Windows):
        supports = frozenset({"gap"})

        def gap(self):
            return self.attr.extras["gap"]

    cases = [
        Case("forward", (1, 1, 9), (1, 1, 2), dilation=2, attr=pdkit.Attributes(extras={"gap": n})) for n in (2, 1)
    ]
    report = check_implementation(Tuned, cases, raise_on_failure=False)
    assert ([each.case for each in report.passed], [each.case for each in report.failed]) == (cases[:1], cases[1:])


def test_every_kind_of_case_prints_as_itself():
    reference = ReferenceForward
    for topic in topics(reference):
        case, names = next(topic.cases()), {}
        exec(program(reference, case, None).rpartition("\n")[0], names)
        assert names["case"] == case


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((int,), "expected a subclass"),
        ((pdkit.ConvolutionForward,), "does not define execute"),
        ((Windows, [Case("backward_data", (1, 1, 3), (1, 1, 1))]), "Windows is forward"),
        ((Windows, [Case("forward", (1, 1, 3), (1, 1, 5))]), "does not fit"),
    ],
)
def test_misuse_is_not_blamed_on_the_implementation(arguments, message):
    with pytest.raises(pdkit.InvalidArgument, match=message):
        check_implementation(*arguments)


def test_needs_numpy_alone():
    script = """
import sys
sys.modules.update(pytest=None, ml_dtypes=None)
import pdkit.testing
from pdkit.primitives.convolution.reference import ReferenceBackwardWeights
report = pdkit.testing.check_implementation(ReferenceBackwardWeights)
print(*sorted({outcome.case.dtypes[0] for outcome in report.passed}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "float16 float32 float64\n"
