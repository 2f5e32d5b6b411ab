"""Builds small graphs for tests."""

import copy

import numpy as np

from pdkit._graph import Graph, Node, Program, Source, lowering

UNARY = ("relu", "logistic", "tanh", "erf", "sqrt", "hardsigmoid", "soft_relu", "clip", "abs", "neg", "reciprocal")
BINARY = ("add", "sub", "mul", "div", "max", "min", "pow", "prelu")


class Sketch:
    """``g.conv(x, w, padding=1)`` adds a node and names its result. An input that is not a name becomes a constant."""

    def __init__(self, seed=0, dtype=np.float32):
        self.rng, self.dtype = np.random.default_rng(seed), np.dtype(dtype)
        self.nodes, self.constants, self.feed = [], {}, {}

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(self.dtype)

    def positive(self, *shape):
        return self.rng.uniform(0.5, 1.5, shape).astype(self.dtype)

    def integers(self, dtype, *shape):
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def input(self, array):
        self.feed[f"input{len(self.feed)}"] = array
        return list(self.feed)[-1]

    def constant(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        name = f"constant{len(self.constants)}"
        self.constants[name] = np.asarray(value, getattr(value, "dtype", self.dtype))
        return name

    def node(self, kind, *inputs, results=1, **attributes):
        name = f"{attributes.get('name', kind)}{len(self.nodes)}"
        outputs = tuple(f"{name}:{index}" for index in range(results))
        self.nodes.append(Node(kind, tuple(map(self.constant, inputs)), outputs, attributes, (Source(name, kind),)))
        return outputs[0] if results == 1 else outputs

    def __getattr__(self, word):
        kind = "unary" if word in UNARY else "binary" if word in BINARY else word
        named = {} if kind == word else {"name": word}
        return lambda *inputs, **attributes: self.node(kind, *inputs, **named, **attributes)

    def graph(self, *outputs):
        """A new graph each time. Its constants are read-only, so that no rewrite can change one unnoticed."""
        for array in self.constants.values():
            array.flags.writeable = False
        return Graph(tuple(self.feed), outputs, [copy.copy(node) for node in self.nodes], dict(self.constants))

    def program(self, *outputs, **options):
        return Program(self.graph(*outputs), **options)

    def expected(self, *outputs, inputs=None):
        """By the kinds' plain functions alone, with no rewrite, arena or recording."""
        values = {"": None, **self.constants, **dict(zip(self.feed, inputs or self.feed.values(), strict=True))}
        for node in self.nodes:
            attributes = node.attributes | {key: late.resolve(values) for key, late in node.late()}
            with np.errstate(all="ignore"):
                results = lowering.evaluate(node, [values[name] for name in node.inputs], attributes, values)
            values.update(zip(node.outputs, results, strict=False))
        return [values[name] for name in outputs]

    def check(self, *outputs, steps=0):
        """Compare a rewritten program with the plain functions, as it records and as it replays.

        Integer results may be ``steps`` apart. Gives what each of the rewritten nodes does, such as "conv+add+relu".
        """
        program = self.program(*outputs)
        given = list(self.feed.values())
        reordered = [np.flip(array).copy() for array in given]
        for inputs in (given, reordered, given):
            assert_close(program.run(inputs), self.expected(*outputs, inputs=inputs), steps)
        return ["+".join(each.operation for each in (*node.before, node, *node.after)) for node in program.graph.nodes]


def assert_close(results, expected, steps=0):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype, result.flags.c_contiguous) == (wanted.shape, wanted.dtype, True)
        if wanted.dtype.kind in "biu":
            np.testing.assert_allclose(result.astype(np.int64), wanted.astype(np.int64), atol=steps)
        else:
            result, wanted = result.astype(np.float64), wanted.astype(np.float64)
            share = {"float64": 1e-11, "float32": 1e-4}.get(expected[0].dtype.name, 3e-2)
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(result, wanted, atol=share * max(largest, 0.1), rtol=0)
