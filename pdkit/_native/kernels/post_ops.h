/* One post-op, from rows of reals to others that may be the same. */
#pragma once
#include "functions.h"

/* Each row of `operand` is dense reals, or one real. If it `clamps`, the results are limited to low and high. */
typedef struct {
    char *to;
    const char *from;
    ptrdiff_t to_step, from_step, rows, columns;
    pd_matrix operand;
    int clamps;
    real low, high;
    ptrdiff_t ahead; /* how far on to prefetch, or 0 */
} pass;

INLINE vreal fetched(const char *from, ptrdiff_t lanes, ptrdiff_t ahead) {
    __builtin_prefetch(from + ahead);
    return load_reals(from, lanes);
}

#define APPLY(operation, expression)                                                                                   \
    case operation:                                                                                                    \
        for (; p.rows--; p.to += p.to_step, p.from += p.from_step, operand += p.operand.row_step)                      \
            for (ptrdiff_t at = 0, lanes = p.columns; lanes > 0; at += VECTOR_BYTES, lanes -= LANES) {                 \
                const vreal v = fetched(p.from + at, lanes, p.ahead), result = (expression);                           \
                __builtin_prefetch(p.to + at + p.ahead, 1);                                                            \
                store_reals(p.to + at,                                                                                 \
                            __builtin_expect(p.clamps, 0) ? clamp(result, splat(p.low), splat(p.high)) : result,       \
                            lanes);                                                                                    \
            }                                                                                                          \
        break;

static void apply_eltwise(const pd_step *step, pass p) {
    const vreal alpha = splat(step->alpha), beta = splat(step->beta), zero = splat(0), one = splat(1);
    const real root_8_over_pi = 1.5957691216057307118;
    const char *operand = p.operand.data;
    switch (step->operation) {
        APPLY(PD_RELU, where(v < 0, alpha * v, v))
        APPLY(PD_ELU, where(v > 0, v, alpha * exponential_minus_one(at_most(v, zero))))
        APPLY(PD_LINEAR, alpha * v + beta)
    case PD_CLIP_V2:
        APPLY(PD_CLIP, clamp(v, alpha, beta))
        APPLY(PD_POW, alpha * power(v, step->beta))
        APPLY(PD_HARDSIGMOID, clamp(alpha * v + beta, zero, one))
        APPLY(PD_HARDSWISH, v * clamp(alpha * v + beta, zero, one))
        APPLY(PD_SWISH, gated(v, -alpha * v))
        APPLY(PD_SOFT_RELU, softplus(alpha * v) / alpha)
        APPLY(PD_ABS, absolute(v))
        APPLY(PD_SQUARE, v * v)
        APPLY(PD_SQRT, FOR_REAL(sqrt)(v))
        APPLY(PD_ROUND, round_to_even(v))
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
    default: break;
    }
}

/* The expression may also use the operand's value y. */
#define BINARY(operation, expression)                                                                                  \
    APPLY(operation, ({                                                                                                \
              const vreal y = scale * ((p.operand.column_step ? fetched(operand + at, lanes, p.ahead)                  \
                                                              : splat(*(const real *)operand)) -                       \
                                       zero_point);                                                                    \
              expression;                                                                                              \
          }))

static void apply_binary(const pd_step *step, pass p) {
    const vreal scale = splat(step->alpha), zero_point = splat(step->beta), zero = splat(0), one = splat(1);
    const char *operand = p.operand.data;
    switch (step->operation) {
        BINARY(PD_ADD, v + y)
        BINARY(PD_SUB, v - y)
        BINARY(PD_MUL, v * y)
        BINARY(PD_DIV, v / y)
        BINARY(PD_MAX, where(y == y, at_least(v, y), y))
        BINARY(PD_MIN, where(y == y, at_most(v, y), y))
        BINARY(PD_GE, where(v >= y, one, zero))
        BINARY(PD_GT, where(v > y, one, zero))
        BINARY(PD_LE, where(v <= y, one, zero))
        BINARY(PD_LT, where(v < y, one, zero))
        BINARY(PD_EQ, where(v == y, one, zero))
        BINARY(PD_NE, where(v != y, one, zero))
        BINARY(PD_PRELU, where(v >= 0, v, y * v))
    default: break;
    }
}

#undef APPLY
#undef BINARY
