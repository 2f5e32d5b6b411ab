/* Runs a list of instructions over a matrix. A *bundle* of a few vectors stays in registers through all of them. */
#pragma once
#include "affine.h"
#include "copy.h"
#include "functions.h"

/* The vectors of a bundle. As many registers again hold an operand. */
enum { HELD = REGISTERS / 4 };

/* Operations besides those of the post-ops. Integers travel as the bits of reals. */
enum { TO_REALS = -2, ROUND_SMALL, ADD_INTEGERS = PD_PRELU + 1 };

/* As a pd_step, with its operand cut to the same rows and columns as the values. */
typedef struct {
    int operation;
    real alpha, beta;
    pd_matrix operand;
} instruction;

/* How far on to prefetch, so as to cover the latency of memory. */
enum { BYTES_AHEAD = 2048, ROWS_AHEAD = 16 };

/* `count` vectors that follow each other along one row, if it lies `across`, or else down several. It is `whole` if it
   has HELD full vectors. */
typedef struct {
    ptrdiff_t row, column, rows, columns, count;
    int across, whole;
} bundle;

INLINE ptrdiff_t step_between_vectors(pd_matrix m, const bundle *b) {
    return b->across ? LANES * m.column_step : m.row_step;
}

INLINE ptrdiff_t lanes_in(const bundle *b, int vector) { return b->columns - (b->across ? vector * LANES : 0); }

/* One real in every lane, with no arithmetic that could change its bits. */
INLINE vreal repeated(const char *from) {
    __typeof__(((vbits){0})[0]) bits;
    memcpy(&bits, from, sizeof bits);
    return (vreal)(bits + (vbits){0});
}

INLINE void load_dense(vreal *v, const pd_type type, const char *from, ptrdiff_t step, const bundle *b) {
    if (!b->whole) {
        UNROLLED(i, HELD) v[i] = i < b->count ? load_as_real(type, from + i * step, lanes_in(b, i)) : splat(0);
        return;
    }
    if (b->across) step = LANES * pd_size(type); /* as a constant */
    const ptrdiff_t ahead = b->across ? BYTES_AHEAD : ROWS_AHEAD * step;
    UNROLLED(i, HELD) {
        v[i] = load_as_real(type, from, LANES);
        if (!b->across || i * LANES * pd_size(type) % 64 == 0) __builtin_prefetch(from + ahead);
        from = stepped(from, step);
    }
}

/* The rarer types and strides go through memory. */
INLINE void load_bundle(vreal *v, const pd_matrix *m, const bundle *b) {
    const char *from = part_of(*m, b->row, b->column).data;
    const ptrdiff_t step = step_between_vectors(*m, b);
    if (m->type == REAL_TYPE && !step && (!m->column_step || has_dense_rows(*m))) {
        const vreal same = m->column_step ? load_reals(from, b->columns) : repeated(from);
        UNROLLED(i, HELD) v[i] = same;
    } else if (m->type == REAL_TYPE && has_dense_rows(*m)) {
        load_dense(v, REAL_TYPE, from, step, b);
    } else if (m->type == REAL_TYPE && !m->column_step) {
        UNROLLED(i, HELD) v[i] = repeated(from + smaller(i, b->count - 1) * step);
    } else if (!IS(f64) && m->type == PD_U8 && has_dense_rows(*m)) {
        load_dense(v, PD_U8, from, step, b);
    } else {
        vreal read[HELD];
        if (!b->whole) memset(read, 0, sizeof read);
        read_rows((char *)read, VECTOR_BYTES, part_of(*m, b->row, b->column), b->rows, b->columns);
        UNROLLED(i, HELD) v[i] = read[i];
    }
}

INLINE void store_dense(const pd_type type, char *to, ptrdiff_t step, const vreal *v, const bundle *b) {
    if (!b->whole) {
        UNROLLED(i, HELD)
            if (i < b->count) store_from_real(type, to + i * step, v[i], lanes_in(b, i));
        return;
    }
    if (b->across) step = LANES * pd_size(type); /* as a constant */
    const ptrdiff_t ahead = b->across ? BYTES_AHEAD : ROWS_AHEAD * step;
    UNROLLED(i, HELD) {
        store_from_real(type, to, v[i], LANES);
        if (!b->across || i * LANES * pd_size(type) % 64 == 0) __builtin_prefetch(to + ahead, 1);
        to = stepped(to, step);
    }
}

/* The rows of `m` are dense. */
INLINE void store_bundle(const pd_matrix *m, const vreal *v, const bundle *b) {
    char *to = part_of(*m, b->row, b->column).data;
    if (m->type == REAL_TYPE) return store_dense(REAL_TYPE, to, step_between_vectors(*m, b), v, b);
    if (!IS(f64) && m->type == PD_U8) return store_dense(PD_U8, to, step_between_vectors(*m, b), v, b);
    vreal finished[HELD];
    UNROLLED(i, HELD) finished[i] = v[i];
    write_rows(part_of(*m, b->row, b->column), (char *)finished, VECTOR_BYTES, b->rows, b->columns);
}

#define APPLY(operation, expression)                                                                                   \
    case operation:                                                                                                    \
        UNROLLED(i, HELD) {                                                                                            \
            const vreal v = values[i];                                                                                 \
            values[i] = (expression);                                                                                  \
        }                                                                                                              \
        break;

INLINE void apply_unary(const instruction *step, vreal *values) {
    const vreal alpha = splat(step->alpha), beta = splat(step->beta), zero = splat(0), one = splat(1);
    switch (step->operation) {
        APPLY(TO_REALS, to_real((vi32)v))
        APPLY(PD_RELU, where(v < 0, alpha * v, v))
        APPLY(PD_LINEAR, alpha * v + beta)
    case PD_CLIP_V2:
        APPLY(PD_CLIP, clamp(v, alpha, beta))
        APPLY(PD_HARDSIGMOID, clamp(alpha * v + beta, zero, one))
        APPLY(PD_HARDSWISH, v * clamp(alpha * v + beta, zero, one))
        APPLY(PD_ABS, absolute(v))
        APPLY(PD_SQUARE, v * v)
        APPLY(PD_ROUND, round_to_even(v))
        APPLY(ROUND_SMALL, with_sign_of(v + ROUNDER - ROUNDER, v))
    }
}

INLINE void apply_binary(const instruction *step, vreal *values, const bundle *b) {
    const vreal zero = splat(0), one = splat(1);
    vreal y[HELD];
    load_bundle(y, &step->operand, b);
    if (step->alpha != 1 || step->beta != 0)
        UNROLLED(i, HELD) y[i] = step->alpha * (y[i] - step->beta);
    switch (step->operation) {
        APPLY(ADD_INTEGERS, (vreal)((vu32)v + (vu32)y[i]))
        APPLY(PD_ADD, v + y[i])
        APPLY(PD_SUB, v - y[i])
        APPLY(PD_MUL, v * y[i])
        APPLY(PD_DIV, v / y[i])
        APPLY(PD_MAX, where(y[i] == y[i], at_least(v, y[i]), y[i]))
        APPLY(PD_MIN, where(y[i] == y[i], at_most(v, y[i]), y[i]))
        APPLY(PD_GE, where(v >= y[i], one, zero))
        APPLY(PD_GT, where(v > y[i], one, zero))
        APPLY(PD_LE, where(v <= y[i], one, zero))
        APPLY(PD_LT, where(v < y[i], one, zero))
        APPLY(PD_EQ, where(v == y[i], one, zero))
        APPLY(PD_NE, where(v != y[i], one, zero))
        APPLY(PD_PRELU, where(v >= 0, v, y[i] * v))
    }
}

#undef APPLY

/* From reals to another matrix, which may be the same. Both have dense rows. */
typedef struct {
    pd_matrix to, from;
    const instruction *first, *end;
} pass;

/* Long rows stream best. Rows of a few vectors fill more of each bundle if it lies down them. */
INLINE int lies_across(ptrdiff_t rows, ptrdiff_t columns) {
    const ptrdiff_t vectors = whole_vectors(columns) / LANES;
    return vectors >= 4 * HELD || rows * ((vectors + HELD - 1) / HELD) <= vectors * ((rows + HELD - 1) / HELD);
}

INLINE void run_bundle(const pass *p, const bundle b) {
    vreal values[HELD];
    load_dense(values, REAL_TYPE, part_of(p->from, b.row, b.column).data, step_between_vectors(p->from, &b), &b);
    for (const instruction *step = p->first; step < p->end; step++)
        step->operation < PD_ADD ? apply_unary(step, values) : apply_binary(step, values, &b);
    store_bundle(&p->to, values, &b);
}

static __attribute__((noinline)) void run_partial_bundle(const pass *p, ptrdiff_t row, ptrdiff_t column, ptrdiff_t rows,
                                                         ptrdiff_t columns, int across) {
    run_bundle(p, (bundle){row, column, rows, columns, across ? whole_vectors(columns) / LANES : rows, across, 0});
}

INLINE void run_bundles(const pass *restrict p, ptrdiff_t rows, ptrdiff_t columns, const int across) {
    const ptrdiff_t height = across ? 1 : HELD, width = across ? HELD * LANES : LANES;
    for (ptrdiff_t r = 0; r < rows; r += height)
        for (ptrdiff_t c = 0; c < columns; c += width)
            if (r + height <= rows && c + width <= columns)
                run_bundle(p, (bundle){r, c, height, width, HELD, across, 1});
            else
                run_partial_bundle(p, r, c, smaller(rows - r, height), smaller(columns - c, width), across);
}

/* Instructions of which none is long. */
static __attribute__((noinline)) void run_short(const pass *p, ptrdiff_t rows, ptrdiff_t columns) {
    lies_across(rows, columns) ? run_bundles(p, rows, columns, 1) : run_bundles(p, rows, columns, 0);
}

/* These functions are too long to repeat for each vector of a bundle, so each has a pass of its own. */
INLINE int is_long(int operation) {
    const unsigned short_ones = 1 << PD_RELU | 1 << PD_LINEAR | 1 << PD_CLIP | 1 << PD_CLIP_V2 | 1 << PD_HARDSIGMOID |
                                1 << PD_HARDSWISH | 1 << PD_ABS | 1 << PD_SQUARE | 1 << PD_ROUND;
    return (unsigned)operation < PD_ADD && !(short_ones >> operation & 1);
}

/* A pass of its own also suits the commonest instructions, where they are all there is to do. */
INLINE int has_own_pass(int operation) {
    return is_long(operation) || operation == PD_RELU || operation == PD_CLIP || operation == PD_LINEAR;
}

/* Whether a pass of its own can take this instruction, as a rule a bias, before its function or in place of one. */
INLINE int is_plain_operation(const instruction *step) {
    const int is_scaled = step->alpha != 1 || step->beta != 0;
    if ((step->operation != PD_ADD && step->operation != PD_MUL) || is_scaled) return 0;
    return step->operand.type == REAL_TYPE && (has_dense_rows(step->operand) || !step->operand.column_step);
}

INLINE int is_one_loop(const instruction *first, const instruction *end) {
    if (first < end && is_plain_operation(first))
        return first + 1 == end || (first + 2 == end && has_own_pass(first[1].operation));
    return first + 1 == end && has_own_pass(first->operation);
}

/* One row of a pass of its own. Unless it `varies`, the operand is one vector. */
typedef struct {
    char *to;
    const char *from, *operand;
    ptrdiff_t varies;
    int multiplies;
} row;

INLINE vreal combined(const row *r, ptrdiff_t at, ptrdiff_t lanes) {
    const vreal v = load_reals(r->from + at, lanes), y = load_reals(r->operand + (at & r->varies), lanes);
    return r->multiplies ? v * y : v + y;
}

/* A cache line at a time, whose vectors do not wait for each other. */
enum { LINE_VECTORS = VECTOR_BYTES < 64 ? 2 : 1 };

// clang-format off
#define APPLY(operation, expression) case operation: \
    for (; at + LINE_VECTORS * VECTOR_BYTES <= end && is_common(operation); at += LINE_VECTORS * VECTOR_BYTES) { \
        vreal results[LINE_VECTORS]; \
        __builtin_prefetch(r.from + at + BYTES_AHEAD), __builtin_prefetch(r.to + at + BYTES_AHEAD, 1); \
        UNROLLED(i, LINE_VECTORS) { \
            const vreal v = combined(&r, at + i * VECTOR_BYTES, LANES); \
            results[i] = (expression); \
        } \
        UNROLLED(i, LINE_VECTORS) store(r.to + at + i * VECTOR_BYTES, results[i]); \
    } \
    for (; at < end; at += VECTOR_BYTES) { \
        const ptrdiff_t lanes = (end - at) / (ptrdiff_t)sizeof(real); \
        const vreal v = combined(&r, at, lanes); \
        store_reals(r.to + at, (expression), lanes); \
    } \
    break;
// clang-format on

/* Only these get a second, quicker loop, since each takes room. */
INLINE int is_common(int operation) {
    const unsigned common = 1 << PD_SWISH | 1 << PD_TANH | 1 << PD_LOGISTIC | 1 << PD_GELU_ERF | 1 << PD_GELU_TANH;
    return !is_long(operation) || common >> operation & 1;
}

INLINE void run_row(const instruction *step, const row r, ptrdiff_t columns) {
    const vreal alpha = splat(step->alpha), beta = splat(step->beta);
    const real root_8_over_pi = 1.5957691216057307118;
    const ptrdiff_t end = columns * sizeof(real);
    ptrdiff_t at = 0;
    switch (step->operation) {
    case PD_MUL:
        APPLY(PD_ADD, v)
        APPLY(PD_RELU, where(v < 0, alpha * v, v))
        APPLY(PD_CLIP, clamp(v, alpha, beta))
        APPLY(PD_LINEAR, alpha * v + beta)
        APPLY(PD_ELU, where(v > 0, v, alpha * exponential_minus_one(at_most(v, splat(0)))))
        APPLY(PD_POW, alpha * power(v, step->beta))
        APPLY(PD_SWISH, gated(v, -alpha * v))
        APPLY(PD_SOFT_RELU, softplus(alpha * v) / alpha)
        APPLY(PD_SQRT, FOR_REAL(sqrt)(v))
        APPLY(PD_EXP, exponential(v))
        APPLY(PD_LOG, logarithm(v))
        APPLY(PD_TANH, hyperbolic_tangent(v))
        APPLY(PD_LOGISTIC, logistic(v))
        APPLY(PD_MISH, mish(v))
        APPLY(PD_GELU_ERF, v * normal_distribution(v))
        APPLY(PD_GELU_TANH,
              gated(v, v * multiply_add(v * v, splat(-root_8_over_pi * 0.044715), splat(-root_8_over_pi))))
        APPLY(PD_ERF, error_function(v))
        APPLY(PD_SIN, sine_or_cosine(v, 0))
        APPLY(PD_COS, sine_or_cosine(v, 1))
    }
}

#undef APPLY

/* Instructions that are `is_one_loop`. The results are reals. */
static __attribute__((noinline)) void run_one_loop(const pass *p, ptrdiff_t rows, ptrdiff_t columns) {
    const real nothing = -0.0;
    const instruction last = p->end[-1];
    const int has_operand = p->first->operation >= PD_ADD;
    pd_matrix operand = has_operand ? p->first->operand : (pd_matrix){.data = (char *)&nothing};
    row r = {p->to.data, p->from.data, NULL, operand.column_step ? -1 : 0, p->first->operation == PD_MUL};
    for (; rows--; r.to += p->to.row_step, r.from += p->from.row_step, operand.data += operand.row_step) {
        const vreal same = repeated(operand.data);
        r.operand = r.varies ? operand.data : (const char *)&same;
        run_row(&last, r, columns);
    }
}
