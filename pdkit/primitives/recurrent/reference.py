"""LSTM and GRU in plain NumPy, in float64. 8-bit states go through ``pdkit.rnn``."""

import numpy as np

from pdkit import rnn
from pdkit._arrays.dtypes import BYTES, FLOATS
from pdkit._arrays.intake import Array
from pdkit._framework.context import Context
from pdkit.primitives.recurrent.descriptor import Recurrent
from pdkit.primitives.reference_epilogue import finish


def _logistic(values: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -values)))


class ReferenceRecurrent(Recurrent):
    supports = frozenset({"scales", "zero_points", "post_ops", "strided_views"})
    dtypes = FLOATS + BYTES

    def execute(self, ctx: Context) -> None:
        length, samples, features = self.src.shape
        shift = self.state_quantization(ctx)[1] if self.is_quantized else 0
        scale = ctx.scales["src"].astype(np.float64) * ctx.scales["weights"] if self.is_quantized else 1
        w_input, w_state = np.split(ctx.packed.astype(np.float64).T, [features])
        b_input, b_state = ctx["bias"].astype(np.float64) if "bias" in ctx else (0, 0)
        # With 8 bits, ``fed_back`` has codes, and ``hidden`` what they stand for.
        fed_back, memory = np.full((samples, self.units), shift, np.float64), np.zeros((samples, self.units))
        for name, state in ("hidden", fed_back), ("memory", memory):
            if name in ctx:
                state[...] = ctx[name]
        hidden, states = self.real_values(ctx, fed_back), np.empty(self.dst.shape)

        with np.errstate(all="ignore"):
            for time in reversed(range(length)) if self.reverse else range(length):
                from_input = (ctx["src"][time].astype(np.float64) - shift) @ w_input * scale + b_input
                from_state = (fed_back - shift) @ w_state * scale + b_state
                if self.cell == "lstm":
                    admit, keep, candidate, emit = np.split(from_input + from_state, 4, 1)
                    memory = _logistic(keep) * memory + _logistic(admit) * np.tanh(candidate)
                    fed_back = _logistic(emit) * np.tanh(memory)
                else:
                    reset, keep, _ = np.split(_logistic(from_input + from_state), 3, 1)
                    candidate = np.tanh(from_input[:, -self.units :] + reset * from_state[:, -self.units :])
                    fed_back = (1 - keep) * candidate + keep * hidden
                if self.is_quantized:
                    fed_back = fed_back.astype(np.float32)
                    rnn.quantize(fed_back, *self.state_quantization(ctx))
                hidden = states[time] = self.real_values(ctx, fed_back)
            finish(ctx, states)
            ctx["last_hidden"][...] = fed_back
            if self.cell == "lstm":
                ctx["last_memory"][...] = memory

    def real_values(self, ctx: Context, fed_back: Array) -> Array:
        if not self.is_quantized:
            return fed_back
        values = fed_back.astype(np.float32)
        rnn.dequantize(values, *self.state_quantization(ctx))
        return values
