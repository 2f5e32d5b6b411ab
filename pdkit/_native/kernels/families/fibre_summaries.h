/* One value for each fibre of a piece. `kind` is a constant where these are inlined. */
#pragma once
#include "../copy.h"
#include "../functions.h"
#include "fibres.h"

/* Independent sums, enough to hide the latency of an addition. */
enum { CHAINS = 4 };

typedef struct {
    vreal total, square;
} summary;

INLINE vreal load_reals(const char *from, ptrdiff_t lanes) { return (vreal)load_lanes(from, lanes, sizeof(real)); }
INLINE void store_reals(char *to, vreal v, ptrdiff_t lanes) { store_lanes(to, (vi32)v, lanes, sizeof(real)); }
INLINE vreal splat_at(const char *values, ptrdiff_t index) { return splat(((const real *)values)[index]); }

/* exp(x) for x <= 0, and 0 where that is subnormal: masked scores are common, and subnormals are very slow. */
INLINE vreal fraction_of_one(vreal x) {
    enum { DEGREE = IS(f64) ? 13 : 6 };
    x = at_least(x, splat(-EXPONENT_BIAS / LOG2_E));
    const vreal rounder = splat(ROUNDER + EXPONENT_BIAS), biased = multiply_add(x, splat(LOG2_E), rounder);
    const vreal n = biased - rounder, r = multiply_add(n, splat(-LN2_LOW), multiply_add(n, splat(-LN2_HIGH), x));
    vreal series = splat(inverse_factorials[DEGREE]);
    UNROLLED(i, DEGREE) series = multiply_add(series, r, splat(inverse_factorials[DEGREE - 1 - i]));
    return series * (vreal)((vbits)biased << MANTISSA_BITS);
}

INLINE int is_extreme(pd_summary kind) { return kind == PD_LARGEST || kind == PD_SMALLEST || kind == PD_PEAK; }
INLINE int is_centred(pd_summary kind) { return kind == PD_MOMENTS || kind == PD_POWERS; }
INLINE vreal neutral(pd_summary kind) {
    return splat(kind == PD_SMALLEST ? INFINITE : is_extreme(kind) ? -INFINITE : 0);
}
INLINE summary empty_summary(pd_summary kind) { return (summary){neutral(kind), splat(0)}; }

INLINE vreal combined(pd_summary kind, vreal a, vreal b) {
    if (!is_extreme(kind)) return a + b;
    const vreal extreme = kind == PD_SMALLEST ? at_most(a, b) : at_least(a, b);
    return kind == PD_PEAK ? extreme : (vreal)((vbits)extreme | (b != b));
}

INLINE summary joined(pd_summary kind, summary a, summary b) {
    return (summary){combined(kind, a.total, b.total), a.square + b.square};
}

/* Take in some lanes of a row, from `at` bytes on. */
INLINE summary take(pd_summary kind, summary s, const pd_piece *row, ptrdiff_t at, vreal centre, ptrdiff_t lanes) {
#define LANE_NUMBER(size, lane) (lane)
    vreal v = load_reals(row->src + at, lanes);
    __builtin_prefetch(row->src + at + row->ahead);
    if (is_centred(kind)) v -= centre;
    if (kind == PD_POWERS) v = fraction_of_one(v);
    if (kind == PD_POWERS && row->dst) store_reals(row->dst + at, v, lanes);
    if (lanes < LANES) v = where((vbits){EACH_LANE(LANE_NUMBER, 0)} < (int)lanes, v, neutral(kind));
    return (summary){combined(kind, s.total, v), multiply_add(v, v, s.square)};
}

INLINE void next_row(pd_piece *row) {
    row->src += row->src_step;
    if (row->dst) row->dst += row->dst_step;
}

/* Inlined with a constant count, this loop becomes vector code. */
INLINE void add_lanes(pd_summary kind, double *restrict totals, vreal v, ptrdiff_t lanes) {
    for (ptrdiff_t i = 0; i < lanes; i++) {
        const int replaces = (kind == PD_SMALLEST ? v[i] < totals[i] : v[i] > totals[i]) | (v[i] != v[i]);
        totals[i] = !is_extreme(kind) ? totals[i] + v[i] : replaces ? v[i] : totals[i];
    }
}

INLINE void add_to_totals(pd_summary kind, pd_totals to, ptrdiff_t fibre, summary s, ptrdiff_t lanes) {
    lanes >= LANES ? add_lanes(kind, to.totals + fibre, s.total, LANES)
                   : add_lanes(kind, to.totals + fibre, s.total, lanes);
    if (kind != PD_MOMENTS) return;
    lanes >= LANES ? add_lanes(kind, to.squares + fibre, s.square, LANES)
                   : add_lanes(kind, to.squares + fibre, s.square, lanes);
}

/* Lane i of the result combines all the lanes of v[i], for i < count. Each round halves the vectors and their widths,
   which takes a third of the steps that doing each vector alone would. */
INLINE vreal folded(pd_summary kind, vreal *v, int count) {
#define FOLD(size)                                                                                                     \
    UNROLLED(i, size < LANES ? size : 0)                                                                               \
        if (i < count) {                                                                                               \
            const vreal upper = v[i], lower = i + size < count ? v[(i + size) % LANES] : upper;                        \
            v[i] = combined(kind, __builtin_shufflevector(upper, lower, EACH_LANE(UPPER_ROW, size)),                   \
                            __builtin_shufflevector(upper, lower, EACH_LANE(LOWER_ROW, size)));                        \
        }
    FOLD(8) FOLD(4) FOLD(2) FOLD(1);
    return v[0];
}

INLINE summary summary_of_row(pd_summary kind, const pd_piece *row, vreal centre) {
    summary s[CHAINS];
    ptrdiff_t left = row->positions, at = 0;
    UNROLLED(c, CHAINS) s[c] = empty_summary(kind);
    if (left >= CHAINS * LANES) {
        for (; left >= CHAINS * LANES; left -= CHAINS * LANES, at += CHAINS * VECTOR_BYTES)
            UNROLLED(c, CHAINS) s[c] = take(kind, s[c], row, at + c * VECTOR_BYTES, centre, LANES);
        s[0] = joined(kind, joined(kind, s[0], s[1]), joined(kind, s[2], s[3]));
    }
    for (; left >= LANES; left -= LANES, at += VECTOR_BYTES) s[0] = take(kind, s[0], row, at, centre, LANES);
    return left ? take(kind, s[0], row, at, centre, left) : s[0];
}

INLINE void summarize_along(pd_summary kind, pd_piece row, pd_totals to) {
    for (ptrdiff_t fibre = 0; fibre < row.fibres; fibre += LANES) {
        const int count = smaller(row.fibres - fibre, LANES);
        vreal totals[LANES], squares[LANES];
        for (int i = 0; i < count; i++, next_row(&row)) {
            const summary s =
                summary_of_row(kind, &row, is_centred(kind) ? splat_at(row.terms.centres, fibre + i) : splat(0));
            totals[i] = s.total, squares[i] = s.square;
        }
        const summary all = {folded(kind, totals, count), kind == PD_MOMENTS ? folded(kind, squares, count) : splat(0)};
        add_to_totals(kind, to, fibre, all, count);
    }
}

/* Go down some vectors of fibres, each with this many lanes. */
INLINE void summarize_columns(pd_summary kind, pd_piece row, pd_totals to, ptrdiff_t fibre, const int vectors,
                              ptrdiff_t lanes) {
    const ptrdiff_t at = fibre * sizeof(real);
    summary s[CHAINS];
    vreal centres[CHAINS];
    UNROLLED(c, vectors) s[c] = empty_summary(kind);
    UNROLLED(c, vectors)
        centres[c] = is_centred(kind) ? load_reals(row.terms.centres + at + c * VECTOR_BYTES, lanes) : splat(0);
    for (ptrdiff_t position = 0; position < row.positions; position++, next_row(&row))
        UNROLLED(c, vectors) s[c] = take(kind, s[c], &row, at + c * VECTOR_BYTES, centres[c], lanes);
    UNROLLED(c, vectors) add_to_totals(kind, to, fibre + c * LANES, s[c], lanes);
}

INLINE void summarize(pd_summary kind, const pd_piece *piece, pd_totals to) {
    if (!piece->across) return summarize_along(kind, *piece, to);
    ptrdiff_t fibre = 0;
    for (; fibre + CHAINS * LANES <= piece->fibres; fibre += CHAINS * LANES)
        summarize_columns(kind, *piece, to, fibre, CHAINS, LANES);
    for (; fibre < piece->fibres; fibre += LANES) summarize_columns(kind, *piece, to, fibre, 1, piece->fibres - fibre);
}
