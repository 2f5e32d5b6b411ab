/* One post-op over a buffer of values. */
#pragma once
#include "functions.h"

#define APPLY(operation, expression)                                                                                   \
    case operation:                                                                                                    \
        for (ptrdiff_t i = 0; i < count; i++) {                                                                        \
            const vreal v = values[i];                                                                                 \
            values[i] = (expression);                                                                                  \
        }                                                                                                              \
        break;

static void apply_eltwise(const pd_step *step, vreal *values, ptrdiff_t count) {
    const vreal alpha = splat(step->alpha), beta = splat(step->beta), zero = splat(0), one = splat(1);
    const real root_8_over_pi = 1.5957691216057307118;
    switch (step->operation) {
        APPLY(PD_RELU, where(v < 0, alpha * v, v))
        APPLY(PD_ELU, where(v > 0, v, alpha * exponential_minus_one(at_most(v, zero))))
        APPLY(PD_LINEAR, alpha * v + beta)
    case PD_CLIP_V2:
        APPLY(PD_CLIP, clamp(v, alpha, beta))
        APPLY(PD_POW, alpha * power(v, step->beta))
        APPLY(PD_HARDSIGMOID, clamp(alpha * v + beta, zero, one))
        APPLY(PD_HARDSWISH, v * clamp(alpha * v + beta, zero, one))
        APPLY(PD_SWISH, v / (1 + exponential(-alpha * v)))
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
        APPLY(PD_GELU_TANH, v / (1 + exponential(-root_8_over_pi * (v + (real)0.044715 * v * v * v))))
        APPLY(PD_ERF, error_function(v))
        APPLY(PD_SIN, sine_or_cosine(v, 0))
        APPLY(PD_COS, sine_or_cosine(v, 1))
    default: break;
    }
}

#undef APPLY
#define APPLY(operation, expression)                                                                                   \
    case operation:                                                                                                    \
        for (; rows--; values += vectors, operand += row_step)                                                         \
            for (ptrdiff_t i = 0; i < vectors; i++) {                                                                  \
                const vreal v = values[i], y = scale * (load(operand + i * VECTOR_BYTES) - zero_point);                \
                values[i] = (expression);                                                                              \
            }                                                                                                          \
        break;

/* `operand` has rows of whole vectors of reals. */
static void apply_binary(const pd_step *step, vreal *values, const char *operand, ptrdiff_t row_step, ptrdiff_t rows,
                         ptrdiff_t vectors) {
    const vreal scale = splat(step->alpha), zero_point = splat(step->beta), zero = splat(0), one = splat(1);
    switch (step->operation) {
        APPLY(PD_ADD, v + y)
        APPLY(PD_SUB, v - y)
        APPLY(PD_MUL, v * y)
        APPLY(PD_DIV, v / y)
        APPLY(PD_MAX, where(y == y, at_least(v, y), y))
        APPLY(PD_MIN, where(y == y, at_most(v, y), y))
        APPLY(PD_GE, where(v >= y, one, zero))
        APPLY(PD_GT, where(v > y, one, zero))
        APPLY(PD_LE, where(v <= y, one, zero))
        APPLY(PD_LT, where(v < y, one, zero))
        APPLY(PD_EQ, where(v == y, one, zero))
        APPLY(PD_NE, where(v != y, one, zero))
        APPLY(PD_PRELU, where(v >= 0, v, y * v))
    default: break;
    }
}

#undef APPLY
