"""Random convolutions. Data is small integers, so every direct algorithm must match exactly."""

import contextlib

import numpy as np

import pdkit
from pdkit import Binary, Depthwise, Eltwise, MemoryDesc, PRelu, Sum
from pdkit._native import table
from pdkit.post_ops import BINARY
from tests.fuzz.draws import CHANNELS, EXACT_ELTWISE, Draws
from tests.support import (
    BFLOAT16,
    BYTES,
    FLOATS,
    REFERENCES,
    TUNED,
    assert_close,
    assert_same,
    poisoned,
    small_integers,
    using_isa,
    using_threads,
)


class Case(Draws):
    """One problem: the arguments of ``create``, and those of a call."""

    def __init__(self, seed):
        super().__init__(seed)
        self.base = self.pick([*REFERENCES, pdkit.ConvolutionForward])
        self.problem, self.call, self.outputs = {}, {}, {}
        src, weights, dst = self.choose_geometry()
        if self.base is pdkit.ConvolutionBackwardWeights:
            dtype = self.pick([FLOATS[0], *FLOATS])
            self.add("src", self.data(src, dtype))
            self.add("diff_dst", self.data(dst, dtype))
            self.add_output("diff_weights", poisoned(weights, self.pick([dtype, FLOATS[0]])))
            if self.chance(0.8):
                self.add_output("diff_bias", poisoned(weights[:1], dtype))
        elif self.base is pdkit.ConvolutionForward:
            self.choose_flow("src", src, weights, "dst", dst)
        else:
            self.choose_flow("diff_dst", dst, weights, "diff_src", src)

    def add(self, name, array):
        self.problem[name], self.call[name] = MemoryDesc.of(array), array

    def add_output(self, name, array):
        self.problem[name], self.outputs[name] = MemoryDesc.of(array), array

    def choose_geometry(self):
        style, rank = (
            self.pick(["any", "any", "any", "depthwise", "winograd", "pointwise", "long"]),
            self.pick([1, 2, 2, 2, 3]),
        )
        groups, inputs, outputs = self.pick([1, 1, 1, 2, 3]), self.pick(CHANNELS), self.pick(CHANNELS)
        if style == "depthwise":
            groups, inputs, outputs = self.pick(CHANNELS), self.pick([1, 1, 1, 1, 2, 4]), self.pick([1, 1, 1, 1, 2, 4])
        axes = []
        for axis in range(rank):
            taps, stride, dilation = (
                self.pick([1, 2, 3, 3, 4, 5, 7][: 10 - 2 * rank]),
                self.pick([1, 1, 1, 2, 2, 3, 5]),
                self.pick([1, 1, 1, 2, 3, 11]),
            )
            if style == "winograd":
                taps, stride = self.pick([3, taps]), self.pick([1, 1, stride])
            elif style == "pointwise":
                taps, stride, groups = 1, self.pick([1, 1, 1, 2]), 1
            elif style == "long" and axis == rank - 1:
                taps, stride, dilation, inputs = (
                    self.pick([8, 13, 16, 33]),
                    self.pick([1, 4, 5, 8]),
                    1,
                    self.pick([1, 1, 3]),
                )
            size = int(self.rng.integers(self.chance(0.98), [0, 400, 45, 11][rank]))
            reach = (taps - 1) * dilation + 1
            before, after = (self.pick([0, 0, reach // 2, reach // 2, -2, reach + 1]) for _ in range(2))
            before, after = (0, 0) if style == "pointwise" and self.chance(0.8) else (before, after)
            after = max(after, reach - size - before)
            axes.append((size, taps, stride, dilation, (before, after), (size + before + after - reach) // stride + 1))
        sizes, kernel, strides, dilations, padding, results = zip(*axes, strict=True)
        while groups * inputs * outputs * np.prod(kernel) * max(np.prod(results), np.prod(sizes) // 8) > 3e7:
            inputs, outputs = (inputs // 2, outputs) if inputs > outputs else (inputs, max(outputs // 2, 1))
        self.problem.update(stride=strides, dilation=dilations, padding=padding, groups=groups)
        self.style, batch = style, self.pick([1, 1, 1, 2, 3]) * self.chance(0.99)
        return (
            (batch, groups * inputs, *sizes),
            (groups * outputs, inputs, *kernel),
            (batch, groups * outputs, *results),
        )

    def chain(self, shape, dtype, may_sum):
        """Post-ops for a result of this shape, whose operands join the call's."""
        chain = []
        for _ in range(self.pick([0, 0, 1, 1, 2, 4])):
            kind = self.pick(["eltwise", "eltwise", "binary", "prelu", "sum" if may_sum else "binary"])
            if kind == "eltwise":
                chain.append(self.pick(EXACT_ELTWISE))
            elif kind == "sum":
                chain.append(Sum(self.pick([1, 0.5]), 3 * (dtype.kind in "iu")))
            else:
                keep = self.pick([0, 0.5, 0.5, 1])
                operand_shape = [size if self.chance(keep) else 1 for size in shape]
                operand = self.data(
                    operand_shape, self.pick([FLOATS[0], FLOATS[0], *FLOATS, *BYTES, np.int16, np.int32])
                )
                self.call["operands"].append(operand)
                desc = MemoryDesc.of(operand)
                scale, zero_point = self.pick([(1, 0), (0.3, 2)])
                chain.append(
                    PRelu(desc)
                    if kind == "prelu"
                    else Binary(self.pick(BINARY), desc, scale=scale, zero_point=zero_point)
                )
        return chain

    def pre_ops(self, shape):
        """They keep the data whole, and do not keep 0 at 0."""
        per_channel = (self.pick([1, shape[0]]), shape[1], *[1] * (len(shape) - 2))
        self.call["operands"].append(operand := self.data(per_channel, FLOATS[0]))
        entry = self.pick([Binary("add", MemoryDesc.of(operand)), PRelu(MemoryDesc.of(operand))])
        return [entry, self.pick([Eltwise("relu"), Eltwise("linear", -1, 1)])]

    def choose_flow(self, source_name, source, weights, result_name, result):
        integer = self.chance(0.4)
        dtype = self.pick(BYTES if integer else [FLOATS[0], FLOATS[0], *FLOATS])
        weights_type = self.pick([BYTES[1], *BYTES]) if integer else dtype
        stored = self.pick(
            [*BYTES, *BYTES, np.dtype(np.int32), FLOATS[0], BFLOAT16]
            if integer
            else [dtype] * 12 + [*FLOATS, *BYTES, np.dtype(np.int16), np.dtype(np.uint16)]
        )
        self.add(source_name, self.data(source, dtype))
        self.add("weights", self.guarded(small_integers(self.rng, weights, weights_type), self.chance(0.7)))
        if self.chance(0.7):
            self.add(
                "bias",
                self.guarded(
                    small_integers(self.rng, result[1], self.pick([np.float32, np.int32]) if integer else dtype), True
                ),
            )
        described, self.call["operands"] = {}, []
        if not integer and self.chance(0.2):
            described["pre_ops"] = self.pre_ops(source)
        if integer and self.chance(0.85):
            channels = {"src": source[1], "weights": result[1], "dst": result[1]}
            described, values = self.quantization(channels, {"src": dtype, "weights": weights_type, "dst": stored})
            self.call.update(values)
        chain = []
        if (
            result_name == "dst"
            and "pre_ops" not in described
            and self.chance(0.5 if self.style == "pointwise" else 0.03)
        ):
            chain = self.chain(result, dtype, False)
            result = self.add_depthwise(chain, result, dtype)
        chain += self.chain(result, stored, True)
        self.problem["attr"] = pdkit.Attributes(post_ops=chain, **described)
        reads = any(isinstance(entry, Sum) for entry in chain)
        self.add_output(result_name, self.data(result, stored) if reads else poisoned(result, stored, self.chance(0.6)))

    def add_depthwise(self, chain, shape, dtype):
        taps, stride, integer = self.pick([1, 3, 3, 5]), self.pick([1, 2]), dtype in BYTES
        weights = small_integers(self.rng, (shape[1], 1, *[taps] * (len(shape) - 2)), np.int8 if integer else dtype)
        bias = small_integers(self.rng, shape[1]) if self.chance(0.7) else None
        described, values = self.quantization(
            {"src": shape[1], "weights": shape[1]} if integer else {}, {"src": dtype, "weights": weights.dtype}
        )
        if not integer:  # keeps the second convolution's sums exact
            chain += [Eltwise("clip", -8, 8), Eltwise("round")]
        geometry = {"stride": stride, "padding": "same", "src_dtype": dtype}
        chain.append(
            Depthwise(MemoryDesc.of(weights), None if bias is None else MemoryDesc.of(bias), **geometry, **described)
        )
        self.call["depthwise"] = Depthwise(weights, bias, **values)
        return (*shape[:2], *[-(-size // stride) for size in shape[2:]])

    def run(self, descriptor):
        outputs = {name: self.guarded(array, self.chance(0.7)) for name, array in self.outputs.items()}
        scratchpad = self.guarded(np.full(descriptor.scratchpad.nbytes, 0xFF, np.uint8), self.chance(0.7))
        descriptor(**self.call, **outputs, scratchpad=scratchpad)
        return outputs

    def has_smooth_result(self):
        """Whether a rounding error in a sum stays small in the result."""
        chain = self.problem["attr"].post_ops if "attr" in self.problem else ()
        steps = any(not isinstance(entry, Eltwise | Sum) or entry == Eltwise("round") for entry in chain)
        return not steps and all(array.dtype in FLOATS[:2] for array in self.outputs.values())


def accepting(case, algorithm):
    """Each class is asked by name, so that it also meets the problems that it would decline for their cost."""
    for implementation in TUNED:
        if issubclass(implementation, case.base):
            with contextlib.suppress(pdkit.Unimplemented):
                yield implementation(**case.problem, algorithm=algorithm)


def check(seed, isas=table.SUPPORTED):
    """Run one case on a random instruction set, and return the names of the implementations that took it."""
    case, ran = Case(seed), []
    wanted, isa, threads = (
        case.run(REFERENCES[case.base](**case.problem)),
        case.pick([*isas, isas[-1]]),
        case.pick([1, 2, 3]),
    )
    with using_isa(isa), using_threads(threads):
        algorithms = ["direct"]
        is_exact = REFERENCES[case.base](**case.problem).accumulator_dtype == np.int32 and "depthwise" not in case.call
        if is_exact or (case.style == "winograd" and case.has_smooth_result()):
            algorithms += ["winograd"] if is_exact else ["winograd", "fft"]
        for algorithm in algorithms:
            for descriptor in accepting(case, algorithm):
                try:
                    got = case.run(descriptor)
                    for name in wanted:
                        if algorithm == "direct" or is_exact:
                            assert_same(got[name], wanted[name])
                        else:
                            assert_close(got[name] + 50, wanted[name] + 50, 5e-5)
                except Exception as error:
                    setting = f"{descriptor.name} on {isa}, {threads} threads"
                    error.add_note(f"python -m tests.fuzz {seed} 1 convolution: {setting}, {case.problem}")
                    raise
                ran.append(descriptor.name)
    assert ran or case.problem["attr"].pre_ops, f"seed {seed}: only the reference accepts {case.problem}"
    return ran
