/* Winograd's transforms for 3 taps: F(4, 3), F(2, 3), and the identity for an axis with one tap.

   F(4, 3) evaluates at 0, A, -A, B, -B and infinity. These A and B cost the same as the usual 1 and 2, and spread
   the coefficients less, which cuts the rounding error to about a quarter. */
#pragma once
#include "arithmetic.h"

#define A ((real)0.625)
#define B ((real)1.5)
#define TAPS(outputs) ((outputs) == 1 ? 1 : 3)
#define PATCH(outputs) ((outputs) + TAPS(outputs) - 1)

INLINE vreal plus_times(vreal sum, real factor, vreal v) { return multiply_add(splat(factor), v, sum); }

/* Each transform works in place, on vectors `step` apart. */
INLINE void transform_weights(vreal *v, const int step, const int outputs) {
    if (outputs == 1) return;
    const vreal g0 = v[0], g1 = v[step], g2 = v[2 * step];
    if (outputs == 2) {
        v[step] = (g0 + g2 + g1) / 2;
        v[2 * step] = (g0 + g2 - g1) / 2;
        v[3 * step] = g2;
        return;
    }
    const real points[] = {A, -A, B, -B};
    v[0] = g0 * (1 / (A * A * B * B));
    v[5 * step] = g2;
    UNROLLED(i, 4) {
        const real p = points[i], other = i < 2 ? B : A;
        const vreal value_at_p = plus_times(g0, p, plus_times(g1, p, g2));
        const real lagrange_denominator = 2 * p * p * (p * p - other * other);
        v[(i + 1) * step] = value_at_p * (1 / lagrange_denominator);
    }
}

INLINE void transform_input(vreal *v, const int step, const int outputs) {
    if (outputs == 1) return;
    const vreal d0 = v[0], d1 = v[step], d2 = v[2 * step], d3 = v[3 * step];
    if (outputs == 2) {
        v[0] = d0 - d2;
        v[step] = d1 + d2;
        v[2 * step] = d2 - d1;
        v[3 * step] = d3 - d1;
        return;
    }
    const vreal d4 = v[4 * step], d5 = v[5 * step];
    const vreal even_a = plus_times(d4, -B * B, d2), odd_a = plus_times(d3, -B * B, d1);
    const vreal even_b = plus_times(d4, -A * A, d2), odd_b = plus_times(d3, -A * A, d1);
    v[0] = plus_times(plus_times(d4, -A * A - B * B, d2), A * A * B * B, d0);
    v[step] = plus_times(even_a, A, odd_a);
    v[2 * step] = plus_times(even_a, -A, odd_a);
    v[3 * step] = plus_times(even_b, B, odd_b);
    v[4 * step] = plus_times(even_b, -B, odd_b);
    v[5 * step] = plus_times(plus_times(d5, -A * A - B * B, d3), A * A * B * B, d1);
}

INLINE void transform_output(vreal *v, const int step, const int outputs) {
    if (outputs == 1) return;
    const vreal even_a = v[step] + v[2 * step], odd_a = v[step] - v[2 * step];
    if (outputs == 2) {
        v[0] += even_a;
        v[step] = odd_a + v[3 * step];
        return;
    }
    const vreal even_b = v[3 * step] + v[4 * step], odd_b = v[3 * step] - v[4 * step];
    v[0] = v[0] + even_a + even_b;
    v[step] = plus_times(A * odd_a, B, odd_b);
    v[2 * step] = plus_times(A * A * even_a, B * B, even_b);
    v[3 * step] = plus_times(plus_times(v[5 * step], A * A * A, odd_a), B * B * B, odd_b);
}

/* In two dimensions, a transform goes down each column and along each line. `v` holds the patch line by line. */
INLINE void winograd_weights(char *planes, const char *taps, ptrdiff_t plane_step, ptrdiff_t vectors, const int height,
                             const int width) {
    enum { LINE = PATCH(4) };
    for (; vectors--; planes += VECTOR_BYTES, taps += VECTOR_BYTES) {
        vreal v[PD_MAX_PATCH];
        UNROLLED(x, 3) {
            UNROLLED(y, TAPS(height)) v[y * LINE + x] = load(taps + (y * 3 + x) * plane_step);
            transform_weights(v + x, LINE, height);
        }
        UNROLLED(y, PATCH(height)) {
            transform_weights(v + y * LINE, 1, width);
            UNROLLED(x, PATCH(width)) store(planes + (y * PATCH(width) + x) * plane_step, v[y * LINE + x]);
        }
    }
}

INLINE void winograd_input(char *planes, ptrdiff_t plane_step, const char *const *patch, ptrdiff_t vectors,
                           const int height, const int width) {
    const int line = PATCH(width);
    for (ptrdiff_t offset = 0; offset < vectors * VECTOR_BYTES; offset += VECTOR_BYTES) {
        vreal v[PD_MAX_PATCH];
        UNROLLED(x, line) {
            UNROLLED(y, PATCH(height)) v[y * line + x] = load(patch[y * line + x] + offset);
            transform_input(v + x, line, height);
        }
        char *plane = planes + offset;
        UNROLLED(y, PATCH(height)) {
            transform_input(v + y * line, 1, width);
            UNROLLED(x, line) {
                store(plane, v[y * line + x]);
                plane = stepped(plane, plane_step);
            }
        }
    }
}

INLINE int winograd_output(const pd_winograd_output *output, const char *planes, ptrdiff_t plane_step,
                           ptrdiff_t vectors, const int height, const int width) {
    const pd_winograd_output o = *output;
    const int line = PATCH(width);
    for (ptrdiff_t offset = 0; offset < vectors * VECTOR_BYTES; offset += VECTOR_BYTES) {
        vreal v[PD_MAX_PATCH], total = {0};
        const char *plane = planes + offset;
        UNROLLED(y, PATCH(height)) {
            UNROLLED(x, line) {
                v[y * line + x] = load(plane);
                plane = stepped(plane, plane_step);
            }
            transform_output(v + y * line, 1, width);
        }
        UNROLLED(x, width) {
            transform_output(v + x, line, height);
            vreal column = v[x];
            UNROLLED(y, height - 1) column += v[(y + 1) * line + x];
            total += column;
        }
        const vi32 not_finite = (vi32)(total - total != 0);
        if (any_lane(not_finite)) return 1;

        if (o.epilogue) {
            const affine a = load_own_affine(o.epilogue, o.channel + offset / sizeof(real), LANES);
            UNROLLED(y, height)
                UNROLLED(x, width) v[y * line + x] = after_post_ops(&a, 0, before_post_ops(&a, 0, v[y * line + x]));
        }
        UNROLLED(y, height)
            UNROLLED(x, width)
                if (y < o.lines && x < o.columns)
                    store(o.out + y * o.line_step + x * o.column_step + offset, v[y * line + x]);
    }
    return 0;
}

// clang-format off
#define DEFINE_WINOGRAD(h, w) \
    static void winograd_weights_##h##x##w(char *planes, const char *taps, ptrdiff_t step, ptrdiff_t vectors) { \
        winograd_weights(planes, taps, step, vectors, h, w); } \
    static void winograd_input_##h##x##w(char *planes, ptrdiff_t step, const char *const *patch, ptrdiff_t vectors) { \
        winograd_input(planes, step, patch, vectors, h, w); } \
    static int winograd_output_##h##x##w(const pd_winograd_output *o, const char *planes, ptrdiff_t step, ptrdiff_t vectors) { \
        return winograd_output(o, planes, step, vectors, h, w); }
#define LIST_WINOGRAD(h, w) [PD_WINOGRAD_##h##X##w] = \
    {h, w, PATCH(h), PATCH(w), winograd_weights_##h##x##w, winograd_input_##h##x##w, winograd_output_##h##x##w}
#define WINOGRAD_TABLE {LIST_WINOGRAD(4, 4), LIST_WINOGRAD(2, 2), LIST_WINOGRAD(1, 4)}

DEFINE_WINOGRAD(4, 4) DEFINE_WINOGRAD(2, 2) DEFINE_WINOGRAD(1, 4)
// clang-format on

#undef A
#undef B
