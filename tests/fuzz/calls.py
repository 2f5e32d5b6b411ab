"""One random call of a public function or layer, on views of every kind, and how it is checked."""

import contextlib
import functools

import numpy as np

import pdkit
from pdkit import Binary, Eltwise, PRelu, Sum
from pdkit._framework import dispatch
from pdkit._native import table
from pdkit.post_ops import BINARY
from pdkit.testing.compare import mismatch
from pdkit.testing.kinds import kind_of
from tests.fuzz.draws import EXACT_ELTWISE, Draws
from tests.support import BYTES, FLOATS, assert_same, poisoned, small_integers, using_isa, using_threads

SMOOTH_ELTWISE = [Eltwise("relu", 0.25), Eltwise("linear", 0.3, 1), Eltwise("abs"), Eltwise("swish")]
STORED = [*FLOATS, *BYTES, np.dtype(np.int16), np.dtype(np.uint16)]


@functools.cache
def recording(reference):
    """The reference, which also keeps the problem and the context of its latest call."""

    class Recording(reference):
        def execute(self, ctx):
            super().execute(ctx)
            Recording.latest = self._constructor_arguments[1], ctx

    return Recording


class Call(Draws):
    """A subclass names its primitive, and ``draw`` returns a function that lacks only the keywords that all share."""

    name, base = None, None
    # Whether small integers give results that any order of operations agrees on.
    exact = True
    # Otherwise the error allowed, as a fraction of the largest value, unless the data is float64.
    tolerance = 3e-5
    # For the descriptor's own call.
    scales, zero_points = None, None

    def draw(self):
        raise NotImplementedError

    def floats_or_bytes(self, share_of_bytes=0.25):
        return self.pick(BYTES if self.chance(share_of_bytes) else [FLOATS[0], FLOATS[0], *FLOATS])

    def values(self, shape, dtype, may_hold_nan=False):
        array = np.array(small_integers(self.rng, tuple(shape), dtype))
        if may_hold_nan and array.size and dtype in FLOATS and self.chance(0.1):
            array.flat[self.rng.integers(array.size)] = np.nan
        return self.placed(array)

    def post_op(self, shape):
        """If the values are not exact, one that keeps a small error small."""
        kind = self.pick(["eltwise", "eltwise", "binary", "prelu", "sum"])
        if kind == "eltwise":
            return self.pick(EXACT_ELTWISE if self.exact else SMOOTH_ELTWISE)
        if kind == "sum":
            return Sum(self.pick([1, 0.5]))
        keep, dtype = self.pick([0, 0.5, 0.5, 1]), self.pick([FLOATS[0], *(STORED if self.exact else FLOATS)])
        operand = self.values([size if self.chance(keep) else 1 for size in shape][self.pick([0, 0, 1]) :], dtype)
        names = BINARY if self.exact else ["add", "sub", "mul", "max", "min"]
        return PRelu(operand) if kind == "prelu" else Binary(self.pick(names), operand, scale=self.pick([1, 0.3]))

    def prepare(self, function, reference):
        """A function that takes an implementation, and gives another that runs it and returns its results."""
        plain = as_tuple(function(implementation=reference)())[0]
        chain = [self.post_op(plain.shape) for _ in range(self.pick([0, 0, 0, 1, 1, 3]))]
        dtype = self.pick([plain.dtype] * 12 + STORED)
        if any(isinstance(entry, Sum) for entry in chain):
            self.old = np.array(small_integers(self.rng, plain.shape, dtype))
        else:
            self.old = poisoned(plain.shape, dtype).reshape(plain.shape)
            if self.chance(0.3):
                return lambda cls: function(implementation=cls, post_ops=chain, dtype=dtype)
        layout_seed = self.rng.integers(2**32)

        def with_out(cls):
            run = function(implementation=cls, post_ops=chain)
            return lambda: run(out=Draws(layout_seed).placed(self.old))

        return with_out

    def compare(self, got, wanted, ctx):
        if self.exact:
            assert_same(got, wanted)
        else:
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            assert not (fault := mismatch(got, wanted, 1e-12 if ctx["src"].dtype == FLOATS[1] else self.tolerance)), (
                fault
            )

    def check_scratch(self, cls, problem, ctx):
        """Only a descriptor's own call takes scratch memory, and so can have that guarded too."""
        descriptor = cls(**problem)
        if descriptor.attr.reads_result:
            return
        arrays = {name: ctx[name] for name in descriptor.inputs}
        scratchpad = self.guarded(np.full(descriptor.scratchpad.nbytes, 0xFF, np.uint8), self.chance(0.7))
        tables = {"scales": self.scales, "zero_points": self.zero_points}
        results = descriptor(**arrays, **tables, operands=ctx.operands, scratchpad=scratchpad)
        for name, got in zip(descriptor.outputs, as_tuple(results), strict=True):
            self.compare(got, ctx[name], ctx)

    @classmethod
    def check(cls, seed, isas=table.SUPPORTED):
        """Run one call on a random instruction set, and return the names of the implementations that took it."""
        call, ran, reference = cls(seed), [], kind_of(cls.base).reference
        runner, isa = call.prepare(call.draw(), reference), call.pick([*isas, isas[-1]])
        wanted = as_tuple(runner(recording(reference))())
        problem, ctx = recording(reference).latest
        with using_isa(isa):
            for each in dispatch.candidates(cls.base):
                if each is not reference:
                    with contextlib.suppress(pdkit.Unimplemented), noting(cls.name, seed, each, isa, problem):
                        call.check_implementation(runner(each), wanted, ctx)
                        call.check_scratch(each, problem, ctx)
                        ran.append(each.__name__)
        return ran

    def check_implementation(self, run, wanted, ctx):
        """A second call takes the plan's short path, and other threads must give the same bits."""
        with using_threads(1):
            first = as_tuple(run())
        with using_threads(self.pick([2, 3])):
            later = [as_tuple(run()) for _ in range(2)]
        for got, expected, *others in zip(first, wanted, *later, strict=True):
            self.compare(got, expected, ctx)
            for other in others:
                assert_same(other, got)


def as_tuple(results):
    return results if type(results) is tuple else (results,)


@contextlib.contextmanager
def noting(name, seed, implementation, isa, problem):
    try:
        yield
    except Exception as error:
        error.add_note(f"python -m tests.fuzz {seed} 1 {name}: {implementation.__name__} on {isa}, {problem}")
        raise


def calling(function, *arguments, **keywords):
    """A function in the two steps of a layer: the shared keywords, and then ``out``."""
    return lambda **shared: functools.partial(function, *arguments, **keywords, **shared)
