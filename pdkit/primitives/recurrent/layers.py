"""Recurrent layers that own their weights, pack them once, and take sequences of any length."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike, DTypeLike

from pdkit._arguments import entries_of
from pdkit._arrays.intake import as_data
from pdkit._framework.layer import Argument, Layer, option_keywords
from pdkit._framework.options import Options
from pdkit.errors import InvalidArgument
from pdkit.post_ops import PostOp
from pdkit.primitives.recurrent.descriptor import GATES
from pdkit.primitives.recurrent.operations import GruOperation, LstmOperation, RecurrentOperation, joined_parameters


def _pair(value: Any, name: str, meaning: str) -> tuple[Any, ...]:
    entries = (None, None) if value is None else entries_of(value, name)
    if entries is None or len(entries) != 2:
        raise InvalidArgument(f"{name} must be the pair {meaning}")
    return entries


def _without_layers_axis(state: Any, name: str) -> Any:
    """PyTorch's states have an axis for its layers."""
    state = None if state is None else as_data(state, name)
    return state[0] if state is not None and state.ndim == 3 and len(state) == 1 else state


class _RecurrentLayer(Layer):
    _kind: ClassVar[type[RecurrentOperation]]

    w_ih = Argument()
    w_hh = Argument()
    bias = Argument()
    reverse = Argument()
    scales = Argument()
    zero_points = Argument()
    post_ops = Argument()
    dtype = Argument()
    implementation = Argument()
    extras = Argument()

    def __init__(
        self,
        w_ih: ArrayLike,
        w_hh: ArrayLike,
        bias: Any = None,
        *,
        reverse: bool = False,
        scales: Mapping[str, ArrayLike] | None = None,
        zero_points: Mapping[str, ArrayLike] | None = None,
        post_ops: Iterable[PostOp] = (),
        dtype: DTypeLike | None = None,
        implementation: type | None = None,
        extras: Mapping[str, Hashable] | None = None,
    ) -> None:
        if getattr(bias, "ndim", None) == 1:
            raise InvalidArgument(f"bias has shape {bias.shape}, and must be the pair (b_ih, b_hh)")
        parameters = joined_parameters(self._kind.cell, w_ih, w_hh, *_pair(bias, "bias", "(b_ih, b_hh)"))
        options = Options(post_ops, dtype, implementation, extras, scales, zero_points)
        operation = self._kind(reverse, options, parameters)
        operation.check_parameters()
        self._own(operation)

    def _constructor_keywords(self) -> dict[str, Any]:
        operation = self._operation
        weights, bias = operation.parameters.values()
        units = len(weights) // GATES[self._kind.cell]
        keywords = {"w_ih": weights[:, :-units], "w_hh": weights[:, -units:], "reverse": operation.settings}
        keywords |= {"bias": None if bias is None else tuple(bias), **option_keywords(operation.options)}
        del keywords["pre_ops"]
        return keywords

    def _run(self, x: Any, states: tuple[Any, ...], operands: tuple[Any, ...], out: Any) -> Any:
        outs = (out, None, None)[: 1 + len(states)]
        results = self._plans.run(None, (x, *states, *operands, *outs))
        if results is None:
            inputs = x, *map(_without_layers_axis, states, "hc")
            results = self._plan_and_run(inputs, operands, outs, None, None)
        return results

    def __repr__(self) -> str:
        w_ih, w_hh, reverse = map(self._constructor_keywords().get, ("w_ih", "w_hh", "reverse"))
        sizes = f"features={w_ih.shape[1]} units={w_hh.shape[1]}"  # type: ignore[union-attr]
        return f"<pdkit.{type(self).__name__} {w_ih.dtype} {sizes} reverse={reverse}>"  # type: ignore[union-attr]


class LSTM(_RecurrentLayer):
    """One layer and direction of PyTorch's LSTM, with its own packed weights. It pickles, and threads may share it.

    Each argument below is also a read-only attribute.

    Parameters
    ----------
    w_ih, w_hh : array_like
        (4 × units, features) and (4 × units, units), with the gates in the order input, forget, cell, output.
    bias : pair of array_like, optional
        (b_ih, b_hh), each of 4 × units values or None.
    reverse : bool
        Whether to start at the last step. The result is in the order of ``x`` either way.
    scales, zero_points : dict, optional
        For uint8 data and int8 weights. Those of "src" serve the hidden state too. "weights" has one scale, or one for
        each row of both matrices, and no zero point. With those of "dst", the result is uint8.
    post_ops : list of Eltwise, Binary, PRelu and Sum
        Applied to the result, and not to the state.
    dtype : dtype, optional
        The result's type.
    implementation : type, optional
        Use this subclass of ``Recurrent``, with no fallback.
    extras : dict, optional
        Attributes for an implementation of your own.

    Examples
    --------
    >>> layer = pdkit.LSTM(np.ones((4 * 2, 3)), np.ones((4 * 2, 2)))
    >>> y, (h, c) = layer(np.ones((5, 1, 3)))
    >>> y.shape, h.shape
    ((5, 1, 2), (1, 2))
    """

    _kind = LstmOperation

    def __call__(self, x: Any, state: Any = None, *operands: Any, out: Any = None) -> Any:  # type: ignore[override]
        """Run over a sequence.

        Parameters
        ----------
        x : array_like
            (steps, samples, features).
        state : pair of array_like, optional
            (h, c), each (samples, units). By default both are zero.
        *operands : array_like
            For the Binary and PRelu entries that have none.
        out : array, optional
            Where to write ``y``.

        Returns
        -------
        y : ndarray
            (steps, samples, units).
        state : pair of ndarray
            (h, c) after the last step, with which the next call can go on.
        """
        if isinstance(getattr(state, "shape", None), tuple) and len(state.shape) < 3:
            raise InvalidArgument(f"an LSTM's state must be the pair (h, c), not one array of shape {state.shape}")
        y, h, c = self._run(x, _pair(state, "an LSTM's state", "(h, c)"), operands, out)
        return y, (h, c)


class GRU(_RecurrentLayer):
    """One layer and direction of PyTorch's GRU, with its own packed weights. It pickles, and threads may share it.

    Parameters
    ----------
    w_ih, w_hh : array_like
        (3 × units, features) and (3 × units, units), with the gates in the order reset, update, new.
    bias, reverse, scales, zero_points, post_ops, dtype, implementation, extras
        As in ``LSTM``.

    Examples
    --------
    >>> y, h = pdkit.GRU(np.zeros((3, 1)), np.zeros((3, 1)))(np.ones((2, 1, 1)), [[8.0]])
    >>> y.tolist(), h.tolist()
    ([[[4.0]], [[2.0]]], [[2.0]])
    """

    _kind = GruOperation

    def __call__(self, x: Any, state: Any = None, *operands: Any, out: Any = None) -> Any:  # type: ignore[override]
        """Run over a sequence.

        Parameters
        ----------
        x, *operands, out
            As for an ``LSTM``.
        state : array_like, optional
            h, of shape (samples, units). By default it is zero.

        Returns
        -------
        y : ndarray
            (steps, samples, units).
        state : ndarray
            h after the last step.
        """
        return self._run(x, (state,), operands, out)
