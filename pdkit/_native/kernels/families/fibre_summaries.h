/* One value for each fibre of a piece. `kind` is a constant where these are inlined. */
#pragma once
#include "../functions.h"
#include "../shuffles.h"
#include "fibres.h"

/* Independent sums, enough to hide the latency of an addition. */
enum { CHAINS = 4 };

typedef struct {
    vreal total, square;
} summary;

INLINE vreal splat_at(const char *values, ptrdiff_t index) { return splat(((const real *)values)[index]); }

/* Some lanes of a row, from `at` bytes on. */
INLINE vreal read_lanes(const pd_piece *row, ptrdiff_t at, ptrdiff_t lanes) {
    __builtin_prefetch(row->src + at + row->src_ahead);
    return load_reals(row->src + at, lanes);
}

INLINE void write_lanes(const pd_piece *row, ptrdiff_t at, vreal v, ptrdiff_t lanes) {
    __builtin_prefetch(row->dst + at + row->dst_ahead, 1);
    store_reals(row->dst + at, v, lanes);
}

/* exp(x) for x <= 0, and 0 where that is subnormal: masked scores are common, and subnormals are very slow. */
INLINE vreal fraction_of_one(vreal x) {
    vreal biased;
    const vreal r = less_multiple_of_ln2(at_least(x, splat(-EXPONENT_BIAS / LOG2_E)), ROUNDER + EXPONENT_BIAS, &biased);
    return multiply_add(slope_of_exponential(r), r, splat(1)) * (vreal)((vbits)biased << MANTISSA_BITS);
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
    /* Prefetching pays only where there is arithmetic to hide it behind. */
    vreal v = kind == PD_POWERS ? read_lanes(row, at, lanes) : load_reals(row->src + at, lanes);
    if (is_centred(kind)) v -= centre;
    if (kind == PD_POWERS) v = fraction_of_one(v);
    if (kind == PD_POWERS && row->dst) write_lanes(row, at, v, lanes);
    if (lanes < LANES) v = where((vbits){EACH_LANE(LANE_NUMBER, 0)} < (int)lanes, v, neutral(kind));
    return (summary){combined(kind, s.total, v), multiply_add(v, v, s.square)};
}

INLINE void next_row(pd_piece *row) {
    row->src += row->src_step;
    if (row->dst) row->dst += row->dst_step;
}

/* A vector of reals is one or two of doubles. */
INLINE void add_lanes(pd_summary kind, double *totals, vreal v, ptrdiff_t lanes) {
    enum { DOUBLES = VECTOR_BYTES / sizeof(double) };
    typedef double all_lanes __attribute__((vector_size(LANES * sizeof(double))));
    const union {
        all_lanes all;
        vf64 parts[LANES / DOUBLES];
    } wide = {__builtin_convertvector(v, all_lanes)};
    UNROLLED(i, LANES / DOUBLES) {
        const ptrdiff_t left = lanes - i * DOUBLES;
        if (left <= 0) break;
        double *to = totals + i * DOUBLES;
        const vf64 a = (vf64)(left >= DOUBLES ? load_low(to, VECTOR_BYTES) : load_low(to, left * sizeof(double))),
                   b = wide.parts[i];
        const vi32 total = !is_extreme(kind)
                               ? (vi32)(a + b)
                               : (vi32)(kind == PD_SMALLEST ? min_f64(b, a) : max_f64(b, a)) | (vi32)(b != b);
        left >= DOUBLES ? store_low(to, total, VECTOR_BYTES) : store_low(to, total, left * sizeof(double));
    }
}

INLINE void add_to_totals(pd_summary kind, pd_totals to, ptrdiff_t fibre, summary s, ptrdiff_t lanes) {
    add_lanes(kind, to.totals + fibre, s.total, lanes);
    if (kind == PD_MOMENTS) add_lanes(kind, to.squares + fibre, s.square, lanes);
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

INLINE void add_folded(pd_summary kind, pd_totals to, ptrdiff_t fibre, vreal *totals, vreal *squares, int count) {
    const summary all = {folded(kind, totals, count), kind == PD_MOMENTS ? folded(kind, squares, count) : splat(0)};
    add_to_totals(kind, to, fibre, all, count);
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
        count == LANES ? add_folded(kind, to, fibre, totals, squares, LANES)
                       : add_folded(kind, to, fibre, totals, squares, count);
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
