"""RNN, GRU and LSTM. Their usual forms become the graph's kinds, and the others run in NumPy."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdkit._arrays.intake import Array
from pdkit._graph.kinds.arithmetic import unary, widened
from pdkit.errors import InvalidArgument
from pdkit.interop.onnx.builder import Builder, Ints, Value
from pdkit.interop.onnx.operators.indexing import ReverseSequence, check_lengths
from pdkit.interop.onnx.operators.table import chosen, operator


def _eltwise(name: str, x: Array, alpha: float | None = None, beta: float | None = None) -> Array:
    return unary(x, name=name, alpha=alpha, beta=beta)


# Each activation, as a function of x, alpha and beta, with the defaults of those that it uses.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "relu": (functools.partial(_eltwise, "relu"), ()),
    "tanh": (functools.partial(_eltwise, "tanh"), ()),
    "sigmoid": (functools.partial(_eltwise, "logistic"), ()),
    "affine": (functools.partial(_eltwise, "linear"), (1, 0)),
    "leakyrelu": (functools.partial(_eltwise, "relu"), (0.01,)),
    "hardsigmoid": (functools.partial(_eltwise, "hardsigmoid"), (0.2, 0.5)),
    "elu": (functools.partial(_eltwise, "elu"), (1,)),
    "softplus": (functools.partial(_eltwise, "soft_relu"), ()),
    "thresholdedrelu": (lambda x, alpha: np.where(x > alpha, x, 0), (1,)),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1, 1)),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
}
_USUAL_ACTIVATIONS = {"rnn": ("tanh",), "gru": ("sigmoid", "tanh"), "lstm": ("sigmoid", "tanh", "tanh")}
# Where the graph's gates are among ONNX's, which are z, r, h and i, o, f, c.
_GATE_ORDER = {"gru": (1, 0, 2), "lstm": (0, 2, 3, 1)}
_IS_REVERSED = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


@operator
def RNN(
    g: Builder, x: Value, w: Value, r: Value, b: Value = "", lengths: Value = "", h: Value = "", **cell: Any
) -> Any:
    return _layer(g, _Cell("rnn", **cell), x, (w, r, b, ""), lengths, [h])


@operator
def GRU(
    g: Builder, x: Value, w: Value, r: Value, b: Value = "", lengths: Value = "", h: Value = "", **cell: Any
) -> Any:
    return _layer(g, _Cell("gru", **cell), x, (w, r, b, ""), lengths, [h])


@operator
def LSTM(
    g: Builder,
    x: Value,
    w: Value,
    r: Value,
    b: Value = "",
    lengths: Value = "",
    h: Value = "",
    c: Value = "",
    peepholes: Value = "",
    **cell: Any,
) -> Any:
    return _layer(g, _Cell("lstm", **cell), x, (w, r, b, peepholes), lengths, [h, c])


@dataclass(frozen=True)
class _Cell:
    """The attributes of the three operators."""

    kind: str
    activation_alpha: tuple[float, ...] = ()
    activation_beta: tuple[float, ...] = ()
    activations: tuple[str, ...] = ()
    clip: float = np.inf
    direction: str = "forward"
    hidden_size: int = 0
    input_forget: int = 0
    layout: int = 0
    linear_before_reset: int = 0

    def is_usual(self) -> bool:
        usual = _USUAL_ACTIVATIONS[self.kind]
        plain = tuple(name.lower() for name in self.activations) in ((), usual, usual * 2) and self.clip == np.inf
        return plain and {"rnn": False, "gru": bool(self.linear_before_reset), "lstm": not self.input_forget}[self.kind]

    def run(self, x: Array, *inputs: Any, index: int, reverse: bool) -> tuple[Array, ...]:
        """Direction ``index`` over (T, N, in). Gives (T, N, hidden), then the last states."""
        wide: list[Any] = [None if each is None else widened(each) for each in inputs]
        w, r, b, peepholes, lengths, *initial = wide
        b_input, b_state = (0, np.zeros(len(r), r.dtype)) if b is None else np.split(b, 2)
        from_input = widened(x) @ w.T + b_input
        y = np.zeros((*x.shape[:2], r.shape[1]), from_input.dtype)
        states = [np.zeros(y.shape[1:], y.dtype) if state is None else state for state in initial]
        step = functools.partial(getattr(self, f"_{self.kind}"), self._functions(index), r, b_state, peepholes)
        for time in range(len(x))[:: -1 if reverse else 1]:
            active = True if lengths is None else (time < lengths)[:, None]
            states = [np.where(active, *pair) for pair in zip(step(from_input[time], *states), states, strict=True)]
            y[time] = np.where(active, states[0], 0)
        return tuple(result.astype(x.dtype) for result in (y, *states))

    def _functions(self, index: int) -> list[Callable[[Array], Any]]:
        """One direction's activations. Each takes the next alpha and beta if it has a use for them."""
        usual, functions = _USUAL_ACTIVATIONS[self.kind], []
        given = iter(self.activation_alpha), iter(self.activation_beta)
        for name in self.activations or usual * 2:
            function, defaults = chosen("an activation", name.lower(), _ACTIVATIONS)
            parameters = [next(values, default) for values, default in zip(given, defaults, strict=False)]
            functions.append(functools.partial(self._activated, function, parameters))
        if len(functions) < (index + 1) * len(usual):
            raise InvalidArgument(f"each direction needs {len(usual)} activations, and there are {self.activations}")
        return list(functions[index * len(usual) :][: len(usual)])

    def _activated(self, function: Callable[..., Any], parameters: list[float], x: Array, clips: bool = True) -> Any:
        return function(x.clip(-self.clip, self.clip) if clips and self.clip < np.inf else x, *parameters)

    def _rnn(self, functions: Any, r: Array, b: Array, peepholes: None, x: Array, h: Array) -> list[Array]:
        return [functions[0](x + h @ r.T + b)]

    def _gru(self, functions: Any, r: Array, b: Array, peepholes: None, x: Array, h: Array) -> list[Array]:
        gate, candidate = functions
        gates, last = slice(2 * h.shape[1]), slice(2 * h.shape[1], None)
        keep, reset = np.split(gate(x[:, gates] + h @ r[gates].T + b[gates]), 2, -1)
        if self.linear_before_reset:
            new = candidate(x[:, last] + reset * (h @ r[last].T + b[last]))
        else:
            new = candidate(x[:, last] + (reset * h) @ r[last].T + b[last])
        return [(1 - keep) * new + keep * h]

    def _lstm(self, functions: Any, r: Array, b: Array, peepholes: Any, x: Array, h: Array, c: Array) -> list[Array]:
        gate, candidate, squash = functions
        to_input, to_output, to_forget, to_cell = np.split(x + h @ r.T + b, 4, -1)
        peek_input, peek_output, peek_forget = (0, 0, 0) if peepholes is None else np.split(peepholes, 3)
        admit = gate(to_input + peek_input * c)
        keep = 1 - admit if self.input_forget else gate(to_forget + peek_forget * c)
        c = keep * c + admit * candidate(to_cell)
        return [gate(to_output + peek_output * c) * squash(c, clips=False), c]


def _layer(
    g: Builder, cell: _Cell, x: Value, weights: Sequence[Value], lengths: Value, states: Sequence[Value]
) -> tuple[Value, ...]:
    """``weights`` are W, R, B and P. They, the states and the results have an axis for the directions."""
    if cell.layout:  # the batch comes first
        x, *states = (value and g.add("transpose", value, axes=(1, 0, 2)) for value in (x, *states))
    directions = []
    for index, reverse in enumerate(chosen("direction", cell.direction, _IS_REVERSED)):
        w, r, b, peepholes, *initial = (value and _item(g, value, index) for value in (*weights, *states))
        usual: Sequence[Value] = ()
        if cell.is_usual() and not peepholes:
            biases = [b and _item(g, g.add("reshape", b, shape=(2, -1)), half) for half in range(2)]
            order = _GATE_ORDER[cell.kind]
            ordered = [value and g.numpy(_reordered, value, order=order) for value in (w, r, *biases)]
            usual = _usual(g, cell.kind, x, ordered, initial, lengths, reverse)
        # The rewrites drop this step if nothing reads its results.
        others: Sequence[Value] = ()
        if len(usual) <= len(states):
            step = {"function": cell.run, "keywords": {"index": index, "reverse": reverse}, "sized_by": ()}
            others = g.add_many(1 + len(states), "numpy", x, w, r, b, peepholes, lengths, *initial, **step)
        directions.append((*usual, *others[len(usual) :]))

    sequences, *finals = zip(*directions, strict=True)
    y, last = _stacked(g, sequences, axis=1), [_stacked(g, values, axis=0) for values in finals]
    if cell.layout:
        return g.add("transpose", y, axes=(2, 0, 1, 3)), *(g.add("transpose", each, axes=(1, 0, 2)) for each in last)
    return y, *last


def _usual(
    g: Builder, kind: str, x: Value, weights: Sequence[Value], states: Sequence[Value], lengths: Value, reverse: bool
) -> Sequence[Value]:
    """One direction on the graph's kind. With ``lengths`` it runs on past each one's end, so the last c is lost."""
    if not lengths:
        return g.add_many(1 + len(states), kind, x, *weights, *states, reverse=reverse)
    x = g.numpy(ReverseSequence, x, lengths) if reverse else x
    y = g.add_many(1 + len(states), kind, x, *weights, *states, reverse=False)[0]
    y, h = g.add_many(2, "numpy", y, lengths, states[0], function=_cut_at, sized_by=())
    return g.numpy(ReverseSequence, y, lengths) if reverse else y, h


def _cut_at(y: Array, lengths: Array, initial: Array | None) -> tuple[Array, Array]:
    """Each sequence with zeros past its end, and its last state."""
    check_lengths(lengths, y.shape)
    zero = np.zeros((), y.dtype)
    history = np.concatenate([np.broadcast_to(zero if initial is None else initial, (1, *y.shape[1:])), y])
    return np.where((np.arange(len(y))[:, None] < lengths)[..., None], y, zero), history[lengths, range(len(lengths))]


def _item(g: Builder, x: Value, index: int) -> Value:
    return g.add("squeeze", g.add("slice", x, slices=((0, slice(index, index + 1)),)), axes=(0,))


def _stacked(g: Builder, values: Sequence[Value], axis: int) -> Value:
    parts = [g.add("unsqueeze", value, axes=(axis,)) for value in values]
    return g.add("concat", *parts, axis=axis) if len(parts) > 1 else parts[0]


def _reordered(gates: Array, *, order: Ints) -> Array:
    parts = np.split(gates, len(order))
    return np.concatenate([parts[index] for index in order])
