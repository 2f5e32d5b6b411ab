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
enum { ROWS_AT_ONCE = 4 };

INLINE positions positions_at(const pd_pass *p, ptrdiff_t i) {
    const ptrdiff_t lanes = smaller(p->count - i, LANES);
    int32_t low = INT32_MAX, high = 0, fewest = INT32_MAX, most = 0;
    lanes_of_int first = *(const lanes_of_int *)(p->first + i), taps = *(const lanes_of_int *)(p->taps + i);
    const lanes_of_int idle = __builtin_convertvector(lane_numbers() >= (int32_t)lanes, lanes_of_int);
    first += (first[0] - first) & idle, taps += (taps[0] - taps) & idle;
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) {
        low = first[lane] < low ? first[lane] : low, high = first[lane] > high ? first[lane] : high;
        fewest = taps[lane] < fewest ? taps[lane] : fewest, most = taps[lane] > most ? taps[lane] : most;
    }
    vreal weights = __builtin_convertvector(*(const lanes_of_double *)(p->weights + i), vreal);
    weights = where(lane_numbers() < (int32_t)lanes, weights, splat(1)); /* a stale subnormal would be slow */
    const vbits index = __builtin_convertvector(first - low, vbits);
    return (positions){index, __builtin_convertvector(taps, vbits), weights, lanes, low, high - low + 1, fewest, most};
}

/* Lanes that have no tap number `tap` get any value. */
INLINE vreal gathered(const int way, const positions *at, const char *start, ptrdiff_t tap) {
    const real *from = (const real *)start;
    vreal v = {0};
#if __has_builtin(__builtin_shuffle)
    if (way == ONE_VECTOR) return __builtin_shuffle(load(from), at->index);
    if (way != SINGLY) {
        v = __builtin_shuffle(load(from), load(from + LANES), at->index);
        for (int32_t next = 2 * LANES; way == MANY_VECTORS && next < at->span; next += 2 * LANES)
            v = where(at->index >= next, __builtin_shuffle(load(from + next), load(from + next + LANES), at->index), v);
        return v;
    }
#endif
    UNROLLED(lane, LANES) v[lane] = from[tap < at->taps[lane] ? at->index[lane] : 0];
    return v;
}

/* `rows` rows from number `row`, side by side, since each one's taps wait for each other. */
INLINE void positions_of_rows(const pd_combination how, const int way, const pd_pass *p, const positions *at,
                              ptrdiff_t i, ptrdiff_t row, const int rows) {
    const vreal empty = empty_window(p, how);
    const char *from = p->from + row * p->from_steps.row + at->base * sizeof(real);
    vreal v[ROWS_AT_ONCE];
    UNROLLED(r, rows) v[r] = at->most ? gathered(way, at, from + r * p->from_steps.row, 0) : empty;
#pragma GCC unroll 1
    for (int32_t tap = 1; tap < at->most; tap++) {
        vreal with_it[ROWS_AT_ONCE];
        from += p->dilation * sizeof(real);
        UNROLLED(r, rows) {
            const vreal next = gathered(way, at, from + r * p->from_steps.row, tap);
            with_it[r] = how == PD_BLEND ? blended(v[r], next, at->weights) : combined(how, v[r], next);
        }
        if (tap >= at->fewest)
            UNROLLED(r, rows) with_it[r] = where(at->taps > tap, with_it[r], v[r]);
        UNROLLED(r, rows) v[r] = with_it[r];
    }
    if (!at->fewest)
        UNROLLED(r, rows) v[r] = where(at->taps > 0, v[r], empty);
    if (how == PD_SUM && p->row_weights)
        UNROLLED(r, rows) v[r] /= at->weights * (real)p->row_weights[row + r];
    char *to = p->to + row * p->to_steps.row + i * sizeof(real);
    UNROLLED(r, rows) store_lanes(to + r * p->to_steps.row, (vi32)v[r], at->lanes, sizeof(real));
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
        ptrdiff_t row = 0;
        for (; vectors == 1 && row + ROWS_AT_ONCE <= rows; row += ROWS_AT_ONCE)
            positions_of_rows(how, ONE_VECTOR, &p, &at, i, row, ROWS_AT_ONCE);
        for (; vectors == 2 && row + ROWS_AT_ONCE <= rows; row += ROWS_AT_ONCE)
            positions_of_rows(how, TWO_VECTORS, &p, &at, i, row, ROWS_AT_ONCE);
        for (; vectors == 1 && row < rows; row++) positions_of_rows(how, ONE_VECTOR, &p, &at, i, row, 1);
        for (; row < rows; row++) positions_of_rows(how, MANY_VECTORS, &p, &at, i, row, 1);
        for (; row < p.rows; row++) positions_of_rows(how, SINGLY, &p, &at, i, row, 1);
    }
}

static void along_positions(const pd_pass *p) {
    FOR_COMBINATION(PD_MAXIMUM, positions_of);
    FOR_COMBINATION(PD_SUM, positions_of);
    FOR_COMBINATION(PD_BLEND, positions_of);
}
