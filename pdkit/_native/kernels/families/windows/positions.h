/* PD_POSITIONS: each lane has a window of its own, whose taps it gets by shuffles. */
#pragma once
#include "combine.h"

typedef int32_t lanes_of_int __attribute__((vector_size(LANES * sizeof(int32_t)), aligned(sizeof(int32_t))));
typedef double lanes_of_double __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

/* One vector of positions. Each lane's first tap is `index` after `base`, and all lie within `span` of it. */
typedef struct {
    vbits index, taps;
    vreal weights;
    ptrdiff_t lanes, base, span, fewest, most;
} positions;

/* How to gather a tap: by shuffling this many vectors, or lane by lane. */
enum { ONE_VECTOR = 1, TWO_VECTORS, MANY_VECTORS, SINGLY };

INLINE positions positions_at(const pd_pass *p, ptrdiff_t i) {
    const ptrdiff_t lanes = smaller(p->count - i, LANES);
    int32_t low = INT32_MAX, high = 0, fewest = INT32_MAX, most = 0;
    lanes_of_int first = *(const lanes_of_int *)(p->first + i), taps = *(const lanes_of_int *)(p->taps + i);
    for (ptrdiff_t lane = lanes; lane < LANES; lane++) first[lane] = first[0], taps[lane] = taps[0];
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) {
        low = first[lane] < low ? first[lane] : low, high = first[lane] > high ? first[lane] : high;
        fewest = taps[lane] < fewest ? taps[lane] : fewest, most = taps[lane] > most ? taps[lane] : most;
    }
    const vreal weights = __builtin_convertvector(*(const lanes_of_double *)(p->weights + i), vreal);
    const vbits index = __builtin_convertvector(first - low, vbits);
    return (positions){index, __builtin_convertvector(taps, vbits), weights, lanes, low, high - low + 1, fewest, most};
}

/* Lanes that have no tap number `tap` get any value. */
INLINE vreal gathered(const int way, const positions *at, const real *from, ptrdiff_t tap) {
    vreal v = {0};
#if __has_builtin(__builtin_shuffle)
    if (way == ONE_VECTOR) return __builtin_shuffle(load(from), at->index);
    if (way != SINGLY) {
        v = __builtin_shuffle(load(from), load(from + LANES), at->index);
        for (int32_t start = 2 * LANES; way == MANY_VECTORS && start < at->span; start += 2 * LANES)
            v = where(at->index >= start, __builtin_shuffle(load(from + start), load(from + start + LANES), at->index),
                      v);
        return v;
    }
#endif
    UNROLLED(lane, LANES) v[lane] = from[tap < at->taps[lane] ? at->index[lane] : 0];
    return v;
}

INLINE void positions_of_rows(const pd_combination how, const int way, const pd_pass *p, const positions *at,
                              ptrdiff_t i, ptrdiff_t row, ptrdiff_t end) {
    const vreal empty = empty_window(p, how);
    for (; row < end; row++) {
        const real *from = (const real *)(p->from + row * p->from_steps.row) + at->base;
        vreal v = at->most ? gathered(way, at, from, 0) : empty;
        for (int32_t tap = 1; tap < at->most; tap++) {
            const vreal next = gathered(way, at, from += p->dilation, tap);
            const vreal with_it = how == PD_BLEND ? blended(v, next, at->weights) : combined(how, v, next);
            v = tap < at->fewest ? with_it : where(at->taps > tap, with_it, v);
        }
        if (!at->fewest) v = where(at->taps > 0, v, empty);
        if (how == PD_SUM && p->row_weights) v /= at->weights * (real)p->row_weights[row];
        store_lanes((real *)(p->to + row * p->to_steps.row) + i, (vi32)v, at->lanes, sizeof(real));
    }
}

INLINE void positions_of(const pd_pass *pass, const pd_combination how) {
    const pd_pass p = *pass;
    for (ptrdiff_t i = 0; i < p.count; i += LANES) {
        const positions at = positions_at(&p, i);
        /* Shuffles read whole vectors, which the last rows of an array may not have. */
        const ptrdiff_t vectors = at.span <= LANES ? 1 : (at.span + 2 * LANES - 1) / (2 * LANES) * 2;
        const ptrdiff_t reach = (at.base + (at.most - 1) * p.dilation + vectors * LANES) * sizeof(real);
        ptrdiff_t rows = vectors <= LANES / 2 ? p.rows : 0;
        while (rows && (rows - 1) * p.from_steps.row + reach > p.from_end - p.from) rows--;
        if (vectors == 1)
            positions_of_rows(how, ONE_VECTOR, &p, &at, i, 0, rows);
        else if (vectors == 2)
            positions_of_rows(how, TWO_VECTORS, &p, &at, i, 0, rows);
        else
            positions_of_rows(how, MANY_VECTORS, &p, &at, i, 0, rows);
        positions_of_rows(how, SINGLY, &p, &at, i, rows, p.rows);
    }
}

static void along_positions(const pd_pass *p) {
    FOR_COMBINATION(PD_MAXIMUM, positions_of);
    FOR_COMBINATION(PD_SUM, positions_of);
    FOR_COMBINATION(PD_BLEND, positions_of);
}
