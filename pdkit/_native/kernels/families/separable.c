#include "separable.h"

#include "../build.h"

#include "../storage.h"

/* The sums that stay in registers, and so hide the latency of an addition. */
enum { SUMS = REGISTERS / 2, MOST_VECTORS = 8 };

/* In place of a type: any, at any step. */
#define GATHERED ((pd_type) - 1)

static vreal gathered(const pd_filter_pass *p, const char *from, ptrdiff_t lanes) {
    char elements[LANES * sizeof(double)] __attribute__((aligned(VECTOR_BYTES))) = {0};
    vreal v = {0};
#define GATHER(type)                                                                                                   \
    for (int n = 0; n < smaller(lanes, LANES); n++)                                                                    \
        memcpy(elements + n * pd_size(type), from + n * p->step, pd_size(type));                                       \
    v = load_as_real(type, elements, LANES)
    SWITCH_ON_TYPE(p->type, GATHER)
    return v;
}

INLINE vreal as_integer(vreal v, real low, real period) {
    const vreal nearest = round_to_even(absolute(v));
    v = with_sign_of(where(nearest > absolute(v), nearest - 1, nearest), v);
    if (__builtin_isinf(period)) return v;
    /* The halves turn rounding to the nearest into rounding down, with no ties. */
    return v - period * round_to_even((v + (real)(0.5 - low)) * (1 / period) - (real)0.5);
}

/* A row that is loaded once serves every output that it lies under. No other meets it, not even with a weight of 0. */
INLINE void filter_tile(const pd_filter_pass *p, const pd_type type, const int outputs, const int vectors,
                        ptrdiff_t column, ptrdiff_t lanes) {
    const real *weights = (const real *)p->weights;
    const ptrdiff_t step = type == GATHERED ? p->step : pd_size(type), offset = p->offset + column * step;
    const size_t taps = p->taps;
    vreal sums[PD_PASS_OUTPUTS][MOST_VECTORS], values[MOST_VECTORS];
    UNROLLED(r, outputs)
        UNROLLED(v, vectors) sums[r][v] = splat(0);
    for (size_t n = 0; n < taps + outputs - 1; n++) {
        if (__builtin_expect(!p->rows[n], 0)) {
            UNROLLED(v, vectors) values[v] = splat(p->constant);
        } else {
            UNROLLED(v, vectors) {
                const char *from = p->rows[n] + offset + v * LANES * step;
                values[v] = type == GATHERED ? gathered(p, from, lanes) : load_as_real(type, from, lanes);
            }
        }
        UNROLLED(r, outputs)
            if (n - r < taps)
                UNROLLED(v, vectors) sums[r][v] = multiply_add(splat(weights[n - r]), values[v], sums[r][v]);
    }
    const real divisor = p->divisor, low = p->low, period = p->period;
    char *const out = p->out + column * sizeof(real);
    const ptrdiff_t out_step = p->out_step;
    if (divisor != 1)
        UNROLLED(r, outputs)
            UNROLLED(v, vectors) sums[r][v] /= divisor;
    UNROLLED(r, outputs)
        UNROLLED(v, vectors) store_reals(out + r * out_step + v * VECTOR_BYTES, sums[r][v], lanes);
    for (int r = 0; period != 0 && r < outputs; r++)
        for (char *at = out + r * out_step; at < out + r * out_step + vectors * VECTOR_BYTES; at += VECTOR_BYTES)
            store_reals(at, as_integer(load_reals(at, lanes), low, period), lanes);
}

INLINE void filter_rows(const pd_filter_pass *p, const pd_type type, const int outputs) {
    const int vectors = type == GATHERED ? 1 : smaller(SUMS / outputs, MOST_VECTORS);
    ptrdiff_t column = 0;
    for (; column + vectors * LANES <= p->columns; column += vectors * LANES)
        filter_tile(p, type, outputs, vectors, column, LANES);
    for (; column < p->columns; column += LANES) filter_tile(p, type, outputs, 1, column, p->columns - column);
}

INLINE void filter_typed(pd_filter_pass p, const pd_type type) {
    if (p.outputs == PD_PASS_OUTPUTS) return filter_rows(&p, type, PD_PASS_OUTPUTS);
    for (; p.outputs--; p.rows++, p.out += p.out_step) filter_rows(&p, type, 1);
}

static void run(const pd_filter_pass *p) {
#define DENSE(its_type)                                                                                                \
    if (p->type == its_type && p->step == pd_size(its_type)) return filter_typed(*p, its_type)
    DENSE(REAL_TYPE);
    DENSE(PD_U8);
    DENSE(PD_U16);
    DENSE(PD_S16);
    if (IS(f64)) DENSE(PD_F32);
    filter_typed(*p, GATHERED);
}

/* The taps of one row, for outputs `first` to before `end`. */
INLINE void add_line(vreal sums[][MOST_VECTORS], const char *row, const real *weights, const ptrdiff_t *shifts,
                     ptrdiff_t width, int first, int end, const int outputs, const int vectors, ptrdiff_t lanes) {
    for (ptrdiff_t k = 0; k < width; k++) {
        vreal values[MOST_VECTORS];
        UNROLLED(v, vectors) values[v] = load_reals(row + shifts[k] + v * VECTOR_BYTES, lanes);
        UNROLLED(r, outputs)
            if (first <= r && r < end)
                UNROLLED(v, vectors) sums[r][v] = multiply_add(splat(weights[k - r * width]), values[v], sums[r][v]);
    }
}

/* With several outputs, there are at least as many taps less one, so the rows that only some outputs meet come first
   and last. */
INLINE void dense_tile(const pd_filter_pass *p, const ptrdiff_t *shifts, ptrdiff_t width, const int outputs,
                       const int vectors, ptrdiff_t column, ptrdiff_t lanes) {
    const ptrdiff_t offset = p->offset + column * sizeof(real);
    const real *weights = (const real *)p->weights;
    const char *const *row = p->rows;
    vreal sums[PD_PASS_OUTPUTS][MOST_VECTORS];
    UNROLLED(r, outputs)
        UNROLLED(v, vectors) sums[r][v] = splat(0);
#define ADD_LINE(first, end)                                                                                           \
    add_line(sums, *row++ + offset, weights, shifts, width, first, end, outputs, vectors, lanes), weights += width
    UNROLLED(n, outputs - 1) ADD_LINE(0, n + 1);
    while (row < p->rows + p->taps) ADD_LINE(0, outputs);
    UNROLLED(n, outputs - 1) ADD_LINE(n + 1, outputs);
    UNROLLED(r, outputs)
        UNROLLED(v, vectors)
            store_reals(p->out + r * p->out_step + (column + v * LANES) * sizeof(real), sums[r][v], lanes);
}

INLINE void dense_rows(const pd_filter_pass *p, const ptrdiff_t *shifts, ptrdiff_t width, const int outputs) {
    const int vectors = smaller(SUMS / outputs, MOST_VECTORS);
    ptrdiff_t column = 0;
    for (; column + vectors * LANES <= p->columns; column += vectors * LANES)
        dense_tile(p, shifts, width, outputs, vectors, column, LANES);
    for (; outputs == 1 && column + 3 * LANES <= p->columns; column += 3 * LANES)
        dense_tile(p, shifts, width, 1, 3, column, LANES);
    for (; column < p->columns; column += LANES) dense_tile(p, shifts, width, outputs, 1, column, p->columns - column);
}

static void run_dense(const pd_filter_pass *pass, const ptrdiff_t *shifts, ptrdiff_t width) {
    pd_filter_pass p = *pass;
    if (p.outputs == PD_PASS_OUTPUTS && p.taps >= PD_PASS_OUTPUTS - 1)
        return dense_rows(&p, shifts, width, PD_PASS_OUTPUTS);
    for (; p.outputs--; p.rows++, p.out += p.out_step) dense_rows(&p, shifts, width, 1);
}

const pd_separable_kernels BUILD_OF(separable) = {run, run_dense};
