/* The kernels of fibres.h. */
#include "../build.h"

#include "fibre_summaries.h"

/* The square of a centre's distance from the mean may be this many variances. It magnifies rounding as much. */
#define LARGEST_DISTANCE 8

#define SUMMARY(kind)                                                                                                  \
    static void summarize_##kind(const pd_piece *piece, pd_totals totals) { summarize(PD_##kind, piece, totals); }
// clang-format off
SUMMARY(TOTAL) SUMMARY(LARGEST) SUMMARY(SMALLEST) SUMMARY(PEAK) SUMMARY(MOMENTS) SUMMARY(POWERS)
    // clang-format on

    /* Some lanes of a row, from `at` bytes on. The values of the row itself, a fibre or a position, fill every lane. */
    INLINE
    void transform_lanes(const int across, const pd_piece *row, const vreal *of_row, ptrdiff_t at, ptrdiff_t lanes) {
    const pd_terms terms = row->terms;
    vreal v = read_lanes(row, at, lanes);
    if (across) {
        v = v - load_reals(terms.centres + at, lanes) - load_reals(terms.offsets + at, lanes);
        v = multiply_add(v, load_reals(terms.factors + at, lanes), load_reals(terms.shifts + at, lanes));
        v = multiply_add(v, of_row[0], of_row[1]);
    } else {
        v = multiply_add(v - of_row[0] - of_row[1], of_row[2], of_row[3]);
        if (row->weights) v *= load_reals(row->weights + at, lanes);
        if (row->biases) v += load_reals(row->biases + at, lanes);
    }
    write_lanes(row, at, v, lanes);
}

INLINE void transform_row(const int across, const pd_piece *row, const vreal *of_row, ptrdiff_t left) {
    ptrdiff_t at = 0;
    for (; left >= LANES; left -= LANES, at += VECTOR_BYTES) transform_lanes(across, row, of_row, at, LANES);
    if (left) transform_lanes(across, row, of_row, at, left);
}

static void transform(const pd_piece *piece) {
    pd_piece row = *piece;
    const pd_terms terms = row.terms;
    for (ptrdiff_t i = 0; row.across && i < row.positions; i++, next_row(&row)) {
        const vreal of_position[] = {row.weights ? splat_at(row.weights, i) : splat(1),
                                     row.biases ? splat_at(row.biases, i) : splat(0)};
        transform_row(1, &row, of_position, row.fibres);
    }
    for (ptrdiff_t i = 0; !row.across && i < row.fibres; i++, next_row(&row)) {
        const vreal of_fibre[] = {splat_at(terms.centres, i), splat_at(terms.offsets, i), splat_at(terms.factors, i),
                                  splat_at(terms.shifts, i)};
        transform_row(0, &row, of_fibre, row.positions);
    }
}

/* The compiler turns the plain loops below into vector code. */

static void divide(char *to, const double *totals, double divisor, ptrdiff_t fibres) {
    for (ptrdiff_t i = 0; divisor == 1 && i < fibres; i++) ((real *)to)[i] = totals[i];
    for (ptrdiff_t i = 0; divisor != 1 && i < fibres; i++) ((real *)to)[i] = totals[i] / divisor;
}

static void multiply(char *factors, const char *scales, ptrdiff_t fibres) {
    for (ptrdiff_t i = 0; i < fibres; i++) ((real *)factors)[i] *= ((const real *)scales)[i];
}

static void softmax_terms(pd_terms terms, const double *totals, ptrdiff_t fibres, int is_log) {
    divide(terms.factors, totals, 1, fibres);
    for (ptrdiff_t i = 0; i < fibres; i += LANES) {
        const ptrdiff_t at = i * sizeof(real);
        const vreal total = load_reals(terms.factors + at, fibres - i);
        store_reals(terms.offsets + at, is_log ? logarithm(total) : splat(0), fibres - i);
        store_reals(terms.factors + at, is_log ? splat(1) : 1 / total, fibres - i);
    }
}

static void standard_terms(pd_terms terms, pd_totals moments, ptrdiff_t fibres, double count, double eps, int is_rms) {
    real *restrict offsets = (real *)terms.offsets, *restrict factors = (real *)terms.factors;
    const double share = 1 / count;
    for (ptrdiff_t i = 0; i < fibres; i++) {
        const double mean = moments.totals[i] / count, offset = is_rms ? 0 : mean;
        const double variance = moments.squares[i] * share - offset * offset;
        offsets[i] = offset;
        factors[i] = 1 / (real)__builtin_sqrt((variance < 0 ? 0 : variance) + eps);
    }
}

static int recentre(char *centres, pd_totals moments, ptrdiff_t fibres, double count) {
    const double share = 1 / count;
    int moved = 0;
    for (ptrdiff_t i = 0; i < fibres; i++) {
        const double mean = moments.totals[i] * share, square = moments.squares[i] * share;
        const int is_far = (mean * mean * (1 + 1. / LARGEST_DISTANCE) > square) | (square == __builtin_inf());
        ((real *)centres)[i] += is_far ? mean : 0;
        moved |= is_far;
    }
    return moved;
}

const pd_fibre_kernels BUILD_OF(fibres) = {
    .summarize = {summarize_TOTAL, summarize_LARGEST, summarize_SMALLEST, summarize_PEAK, summarize_MOMENTS,
                  summarize_POWERS},
    .transform = transform,
    .divide = divide,
    .softmax_terms = softmax_terms,
    .standard_terms = standard_terms,
    .recentre = recentre,
    .multiply = multiply,
};
