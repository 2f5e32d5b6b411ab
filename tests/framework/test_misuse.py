"""Whatever a subclass or a caller hands over, the worst outcome is an exception."""

import contextlib
import copy
import itertools
import pickle

import numpy as np
import pytest

import pdkit
from pdkit import Binary, Depthwise, MemoryDesc, Scale, ZeroPoint
from pdkit._framework.context import Context
from pdkit._framework.packed import PackedWeights
from pdkit.primitives.convolution.data_directions import DATA_NAMES
from tests.guarded import guarded
from tests.support import TUNED, assert_same, channels_last, small_integers, using_isa

# Spoiled scales may be zeros.
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")

ORDINARY = (pdkit.Error, TypeError, ValueError, LookupError, AttributeError)


def ones(shape, dtype=np.float32):
    return guarded(np.ones(shape, dtype), at_end=True)


def call_for(implementation, dtype, scale=1):
    """A descriptor of this class and its arguments, or None if it declines each geometry tried."""
    rng, integer = np.random.default_rng(0), dtype == np.uint8
    wide = 32 * scale
    geometries = [(wide, wide, 1, 3, 1), (wide, wide, wide, 3, 1), (scale, scale, 1, 3, 1), (scale, wide, 1, 4, 4)]
    lopsided = [(wide, 1, 1, 8, 1), (wide, 2, 1, 8, 30), (scale, scale, 1, 1, 30), (scale, scale, 1, 8, 1)]
    for inputs, outputs, groups, taps, stride in [*geometries, (wide, wide, 1, 1, 1), *lopsided]:
        x = channels_last(small_integers(rng, (1, inputs, 8, 36), dtype))
        w = small_integers(rng, (outputs, inputs // groups, taps, taps), np.int8 if integer else dtype)
        y = channels_last(small_integers(rng, (1, outputs, (8 - taps) // stride + 1, (36 - taps) // stride + 1), dtype))
        problem, call, attr = {"stride": stride, "groups": groups}, {}, {}
        if implementation.direction == "backward_weights":
            arrays = {"src": x, "diff_dst": y, "diff_weights": w, "diff_bias": ones(outputs)}
        else:
            names = DATA_NAMES[implementation.direction]
            source, result = (x, y) if implementation.direction == "forward" else (y, x)
            channels = result.shape[1]
            arrays = {names[0]: source, "weights": w, "bias": ones(channels), names[1]: result}
            call["operands"] = [ones(result.shape)]
            attr["post_ops"] = [Binary("add", MemoryDesc.of(call["operands"][0]))]
            if integer:
                attr["scales"] = {"src": Scale(), "weights": Scale(per_channel=True), "dst": Scale(per_channel=True)}
                attr["zero_points"] = {"src": ZeroPoint(), "dst": ZeroPoint(per_channel=True)}
                call["scales"] = {"src": 0.01, "weights": ones(channels) / 64, "dst": ones(channels)}
                call["zero_points"] = {"src": 3, "dst": ones(channels, np.int32)}
            if "depthwise" in implementation.supports:
                call["depthwise"] = Depthwise(ones((channels, 1, 3, 3), w.dtype))
                filters = MemoryDesc.of(call["depthwise"].weights)
                attr["post_ops"].append(Depthwise(filters, padding="same", src_dtype=dtype))
        problem |= {name: MemoryDesc.of(array) for name, array in arrays.items()}
        for algorithm in "direct", "winograd", "fft":
            with contextlib.suppress(pdkit.Unimplemented):
                descriptor = implementation(**problem, algorithm=algorithm, attr=pdkit.Attributes(**attr))
                return descriptor, call | {name: guarded(arrays[name], True) for name in descriptor.inputs}
    return None


CASES = [
    pytest.param(implementation, dtype, id=f"{implementation.__name__}-{dtype.__name__}")
    for implementation in TUNED
    for dtype in (np.float32, np.uint8)
    if dtype is np.float32 or "uint8" in implementation.dtypes
]
WITH_WEIGHTS = [case for case in CASES if case.values[0].direction != "backward_weights"]


def spoiled(value):
    """Things that might be put in the place of ``value``: junk, and copies with one part spoiled in turn."""
    yield from (None, 0, "junk", (), [], {}, ones(1), ones(0, np.uint8))
    if isinstance(value, np.ndarray):
        yield from (guarded(value[..., :-1].copy(), True), ones(value.shape, np.uint8), ones(value.shape, np.float64))
        yield from (guarded(value, False)[..., ::-1], np.broadcast_to(ones(1, value.dtype), value.shape))
        yield from (ones(value.shape[::-1], value.dtype), value[None], np.ma.array(value))
        if value.size < 10_000:
            yield value.astype(object)
    elif isinstance(value, dict):
        for key in value:
            yield {other: entry for other, entry in value.items() if other != key}
            yield from ({**value, key: entry} for entry in spoiled(value[key]))
    elif isinstance(value, tuple | list):
        rebuild = getattr(value, "_make", type(value))
        for index in range(len(value)):
            yield from (rebuild([*value[:index], entry, *value[index + 1 :]]) for entry in spoiled(value[index]))
    elif isinstance(value, PackedWeights):
        yield from (PackedWeights(key, value.data) for key in spoiled(value.key))
        yield from (PackedWeights(value.key, data) for data in spoiled(value.data))
    elif hasattr(value, "buffer"):
        for entry in spoiled(value.buffer):
            grantor = copy.copy(value)
            grantor.buffer = entry
            yield grantor


def outcome(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except ORDINARY:
        return "refused"
    return "ran"


def result_of(descriptor, call):
    results = descriptor(**call)
    return results[0] if isinstance(results, tuple) else results


@pytest.mark.parametrize(("implementation", "dtype"), CASES)
def test_a_subclass_of_a_built_in_may_tamper_with_the_context(implementation, dtype):
    outcomes = []

    class Tampering(implementation):
        def execute(self, ctx):
            for field in Context.__slots__:
                for value in spoiled(getattr(ctx, field)):
                    tampered = copy.copy(ctx)
                    setattr(tampered, field, value)
                    outcomes.append(outcome(super().execute, tampered))
            super().execute(ctx)

    assert_same(result_of(*call_for(Tampering, dtype)), result_of(*call_for(implementation, dtype)))
    assert outcomes.count("refused") > 20


@pytest.mark.parametrize(("implementation", "dtype"), WITH_WEIGHTS)
def test_packed_weights_of_another_descriptor_are_refused(implementation, dtype):
    descriptor, call = call_for(implementation, dtype)
    own = descriptor.pack(call.pop("weights"), None)
    others = [call_for(other.values[0], other.values[1], scale=2) for other in WITH_WEIGHTS]
    others.append(call_for(implementation, np.float64))
    for other, its_call in others:
        with pytest.raises(pdkit.InvalidArgument):
            descriptor(**call, packed=other.pack(its_call["weights"], None))
    for junk in (0, "junk", (), (None, None), [None], ones(4096)):
        with pytest.raises(pdkit.InvalidArgument):
            descriptor(**call, packed=junk)
    assert outcome(descriptor, **call, packed=own) == "ran"


@pytest.mark.parametrize(("implementation", "dtype"), WITH_WEIGHTS)
def test_weights_packed_for_another_instruction_set_are_refused_or_right(implementation, dtype):
    descriptor, call = call_for(implementation, dtype)
    with using_isa("generic"):
        found = call_for(implementation, dtype)
    if found is None:
        pytest.skip("with the generic kernels, this class leaves each of the geometries to a cheaper one")
    other, its_call = found
    wanted, packed = descriptor(**call), other.pack(its_call["weights"], None)
    del call["weights"]
    with contextlib.suppress(pdkit.InvalidArgument):
        np.testing.assert_allclose(descriptor(**call, packed=packed), wanted, atol=1e-2)


@pytest.mark.parametrize(("implementation", "dtype"), WITH_WEIGHTS)
def test_pack_takes_only_the_described_weights(implementation, dtype):
    descriptor, call = call_for(implementation, dtype)
    assert "refused" in {outcome(descriptor.pack, weights, None) for weights in spoiled(call["weights"])}
    with pytest.raises(pdkit.InvalidArgument, match="weights"):
        descriptor.pack(call["weights"][:-1], None)


@pytest.mark.parametrize(("implementation", "dtype"), CASES)
def test_a_descriptor_may_be_copied_or_configured_again(implementation, dtype):
    descriptor, call = call_for(implementation, dtype)
    wanted = result_of(descriptor, call)
    for clone in copy.copy, copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original)):
        assert type(clone(descriptor)) is implementation
        assert_same(result_of(clone(descriptor), call), wanted)
    assert outcome(descriptor.configure) == "refused"
    with contextlib.suppress(*ORDINARY):
        assert_same(result_of(descriptor, call), wanted)


@pytest.mark.parametrize(("implementation", "dtype"), CASES)
def test_a_subclass_may_skip_or_mislead_the_configuration_of_a_built_in(implementation, dtype):
    class Unconfigured(implementation):
        def configure(self):
            pass

    assert outcome(lambda: result_of(*call_for(Unconfigured, dtype))) == "refused"

    class Greedy(implementation):
        supports = frozenset({"scales", "zero_points", "post_ops", "winograd"}) | implementation.supports
        dtypes = ("float32", "float64", "uint8", "int8")

        def configure(self):
            self.scratchpad.book("mine", 1001, alignment=4096)
            super().configure()

    assert_same(result_of(*call_for(Greedy, dtype)), result_of(*call_for(implementation, dtype)))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("base", [pdkit.ConvolutionForward, pdkit.ConvolutionBackwardData])
def test_finish_takes_any_array_and_any_context(base, dtype):
    outcomes = []

    class Careless(base):
        supports = frozenset({"scales", "zero_points", "post_ops"})
        dtypes = ("float32", "uint8", "int8")

        def execute(self, ctx):
            sums = ones(self.sums.shape, self.accumulator_dtype)
            for wrong in sums[..., :-1], sums[0], None, "junk":
                with pytest.raises(pdkit.InvalidArgument, match="sums"):
                    ctx.finish(wrong)
            outcomes.extend(outcome(ctx.finish, wrong) for wrong in itertools.chain(spoiled(sums), ctx.arrays.values()))
            for field in Context.__slots__:
                for value in spoiled(getattr(ctx, field)):
                    tampered = copy.copy(ctx)
                    setattr(tampered, field, value)
                    outcomes.append(outcome(tampered.finish, sums))

    result_of(*call_for(Careless, dtype))
    assert outcomes.count("refused") > 20
    assert "ran" in outcomes
