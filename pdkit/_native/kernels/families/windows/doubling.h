/* PD_DOUBLING: long windows that overlap share their pieces. */
#pragma once
#include "combine.h"

/* `more` may lie further on in the same array. */
INLINE void combine_into(const pd_combination how, real *values, const real *more, ptrdiff_t count) {
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES) store(values + i, combined(how, load(values + i), load(more + i)));
    for (; i < count; i++) values[i] = combined(how, splat(values[i]), splat(more[i]))[0];
}

/* A window is made of a piece for each binary digit of its length. `table` has the pieces of one length. */
INLINE void doubled_row(const pd_combination how, const pd_pass *p, char *to, const char *from, ptrdiff_t row) {
    const ptrdiff_t run = p->run / sizeof(real);
    real *const table = (real *)p->spare;
    int32_t digits = 0;
    for (ptrdiff_t j = 0; j < p->extent; j++)
        for (ptrdiff_t c = 0; c < run; c++) table[j * run + c] = ((const real *)(from + j * p->from_steps.position))[c];
    for (ptrdiff_t i = 0; i < p->count; i++) {
        const real start = !p->taps[i] ? p->empty : how == PD_SUM ? -0.0 : -__builtin_inf();
        for (ptrdiff_t c = 0; c < run; c++) ((real *)(to + i * p->to_steps.position))[c] = start;
        digits |= p->taps[i];
    }
    for (ptrdiff_t length = 1; length <= digits; length *= 2) {
        const ptrdiff_t half = length / 2 * p->dilation;
        if (half) combine_into(how, table, table + half * run, (p->extent - (length - 1) * p->dilation) * run);
        for (ptrdiff_t i = 0; digits & length && i < p->count; i++) {
            const ptrdiff_t start = p->first[i] + (p->taps[i] & (length - 1)) * p->dilation;
            if (p->taps[i] & length)
                combine_into(how, (real *)(to + i * p->to_steps.position), table + start * run, run);
        }
    }
    for (ptrdiff_t i = 0; p->row_weights && i < p->count; i++) {
        const real divisor = divisor_of(p, row, i);
        for (ptrdiff_t c = 0; c < run; c++) ((real *)(to + i * p->to_steps.position))[c] /= divisor;
    }
}

INLINE void doubling_of(const pd_pass *pass, const pd_combination how) {
    const pd_pass p = *pass;
    for (ptrdiff_t row = 0; row < p.rows; row++)
        for (ptrdiff_t piece = 0; piece < p.pieces; piece++)
            doubled_row(how, &p, p.to + row * p.to_steps.row + piece * p.to_steps.piece,
                        p.from + row * p.from_steps.row + piece * p.from_steps.piece, row);
}

static void by_doubling(const pd_pass *p) {
    FOR_COMBINATION(PD_MAXIMUM, doubling_of);
    FOR_COMBINATION(PD_SUM, doubling_of);
}
