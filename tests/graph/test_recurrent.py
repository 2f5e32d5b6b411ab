"""LSTM and GRU inside a graph."""

import pytest

from pdkit.cpu.recurrent.implementation import TiledRecurrent
from tests.graph.sketch import Sketch


@pytest.mark.parametrize(("kind", "gates"), [("lstm", 4), ("gru", 3)])
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("given", [2, 3, 5])
def test_constant_weights_are_packed_once(monkeypatch, kind, gates, is_constant, given):
    packings, pack = [], TiledRecurrent.pack
    monkeypatch.setattr(TiledRecurrent, "pack", lambda *arguments: packings.append(1) or pack(*arguments))
    g = Sketch()
    x, w_ih = g.transpose(g.input(g.normal(2, 6, 3)), axes=(1, 0, 2)), g.normal(gates * 20, 3)
    inputs = [w_ih if is_constant else g.input(w_ih), g.normal(gates * 20, 20) / 5, *g.normal(2, gates * 20)]
    inputs += [g.input(g.normal(2, 20))] * (gates - 2)
    g.check(*g.node(kind, x, *inputs[: given if given < 5 else None], results=gates - 1, reverse=given == 3))
    assert len(packings) == (1 if is_constant else 3)
