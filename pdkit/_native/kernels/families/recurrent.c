#include "recurrent.h"

#include "../build.h"

#include "../affine.h"
#include "../functions.h"

enum { LSTM_GATES = 4, GRU_GATES = 3, BIASES = 4 };

INLINE char *vector_in(pd_matrix m, ptrdiff_t row, ptrdiff_t vector) {
    return m.data + row * m.row_step + vector * VECTOR_BYTES;
}

/* A gate's value before its activation. Integer sums arrive as the bits of a vreal. */
INLINE vreal biased(const pd_gates *g, vreal sums, ptrdiff_t vector, ptrdiff_t bias) {
    if (!IS(f64) && g->scales) sums = to_real((vi32)sums) * load(g->scales + vector * VECTOR_BYTES);
    return sums + load(g->bias + bias * VECTOR_BYTES);
}

INLINE vreal gate_of(const pd_gates *g, const int gates, ptrdiff_t row, ptrdiff_t block, const int gate) {
    const ptrdiff_t vector = block * gates + gate;
    const vreal a = load(vector_in(g->from_input, row, vector)), b = load(vector_in(g->from_state, row, vector));
    return biased(g, !IS(f64) && g->scales ? (vreal)((vi32)a + (vi32)b) : a + b, vector, block * BIASES + gate);
}

INLINE void store_state(const pd_gates *g, ptrdiff_t row, ptrdiff_t block, vreal state) {
    if (!IS(f64) && g->scales) {
        const vreal scaled = state * g->multiplier + g->shift;
        const vreal code = round_to_even(clamp(where(scaled == scaled, scaled, splat(0)), splat(0), splat(255)));
        char *codes = g->codes.data + row * g->codes.row_step;
        if (g->codes.type == PD_U8)
            store_in_range(PD_U8, codes + block * LANES, code, LANES);
        else
            store_in_range(PD_S16, codes + block * LANES * sizeof(int16_t), code - g->shift, LANES);
        state = (code - g->shift) / g->multiplier;
    }
    store(vector_in(g->hidden, row, block), state);
}

/* Each loop's turns are short and independent, so that the processor overlaps their long chains of dependencies. */
static void lstm(const pd_gates *gates) {
    const pd_gates g = *gates;
    for (ptrdiff_t row = 0; row < g.rows; row++) {
        for (ptrdiff_t block = g.first; block < g.end; block++) {
            char *memory = vector_in(g.memory, row, block);
            const vreal admit = logistic(gate_of(&g, LSTM_GATES, row, block, 0));
            const vreal keep = logistic(gate_of(&g, LSTM_GATES, row, block, 1));
            store(memory, keep * load(memory) + admit * hyperbolic_tangent(gate_of(&g, LSTM_GATES, row, block, 2)));
        }
        for (ptrdiff_t block = g.first; block < g.end; block++) {
            const vreal emit = logistic(gate_of(&g, LSTM_GATES, row, block, 3));
            store_state(&g, row, block, emit * hyperbolic_tangent(load(vector_in(g.memory, row, block))));
        }
    }
}

/* The first loop leaves the candidate, before its activation, in `memory`. */
static void gru(const pd_gates *gates) {
    const pd_gates g = *gates;
    for (ptrdiff_t row = 0; row < g.rows; row++) {
        for (ptrdiff_t block = g.first; block < g.end; block++) {
            const ptrdiff_t last = block * GRU_GATES + 2;
            const vreal reset = logistic(gate_of(&g, GRU_GATES, row, block, 0));
            const vreal from_input = biased(&g, load(vector_in(g.from_input, row, last)), last, block * BIASES + 2);
            const vreal from_state = biased(&g, load(vector_in(g.from_state, row, last)), last, block * BIASES + 3);
            store(vector_in(g.memory, row, block), from_input + reset * from_state);
        }
        for (ptrdiff_t block = g.first; block < g.end; block++) {
            const vreal keep = logistic(gate_of(&g, GRU_GATES, row, block, 1));
            const vreal candidate = hyperbolic_tangent(load(vector_in(g.memory, row, block)));
            store_state(&g, row, block, (1 - keep) * candidate + keep * load(vector_in(g.previous, row, block)));
        }
    }
}

const pd_recurrent_kernels BUILD_OF(recurrent) = {lstm, gru};
