/* The loops around the transforms. Whoever includes this then defines the functions that it only declares. */
#pragma once
#include "transforms.h"

/* What a pass has seen of its values so far. */
typedef struct {
    vreal peak, total;
} measure;

INLINE void add_to_measure(measure *seen, const vinput *patch, const vinput *transformed, const int n);
INLINE double peak_of(measure seen);
/* Store the first `kept` of a transform's results, for vector number `vector`. */
INLINE void store_ending(char *to, ptrdiff_t step, vproduct *y, const pd_ending *ending, ptrdiff_t vector, const int m,
                         ptrdiff_t kept);

// clang-format off
#define LOAD_APART(v, from, step, count, low, high) do { \
    const char *next = (from); \
    UNROLLED(i, count) { \
        vreal value = (low) <= i && i < (high) ? load(next) : (vreal){0}; \
        IN_REGISTER(value); \
        (v)[i] = (__typeof__(*(v)))value, next = stepped(next, step); \
    } } while (0)
#define STORE_APART(to, step, v, count, kept) do { \
    char *next = (to); \
    UNROLLED(i, count) { \
        if (i < (kept)) store(next, (vreal)(v)[i]); \
        next = stepped(next, step); \
    } } while (0)
// clang-format on

/* Of patches or, unless `gradients` is 0, of the gradients of that many outputs. */
INLINE double input_pass(const pd_pass *pass, const int n, const int gradients, ptrdiff_t low, ptrdiff_t high,
                         int measures) {
    const pd_pass p = *pass;
    measure seen = {0};
    for (ptrdiff_t outer = 0; outer < p.counts[0]; outer++) {
        const char *from = p.from + outer * p.from_steps[0];
        char *to = p.to + outer * p.to_steps[0];
        for (ptrdiff_t left = p.counts[1]; left > 0; left--, from += p.from_steps[1], to += p.to_steps[1])
            for (ptrdiff_t offset = 0; offset < p.vectors * VECTOR_BYTES; offset += VECTOR_BYTES) {
                vinput d[PD_MAX_POSITIONS], v[PD_MAX_POSITIONS];
                LOAD_APART(d, from + offset, p.from_step, gradients ? gradients : n, low, high);
                gradients ? transform_gradient(v, d, n, gradients) : transform_input(v, d, n);
                STORE_APART(to + offset, p.to_step, v, n, n);
                if (measures) add_to_measure(&seen, d, v, n);
            }
    }
    return measures ? peak_of(seen) : 0;
}

/* Whole patches get loops of their own, without the tests. */
INLINE double patch_pass(const pd_pass *pass, const int n, ptrdiff_t low, ptrdiff_t high, int measures) {
    if (low > 0 || high < n) return input_pass(pass, n, 0, low, high, measures);
    return measures ? input_pass(pass, n, 0, 0, n, 1) : input_pass(pass, n, 0, 0, n, 0);
}

/* One output transform for each vector. */
INLINE void output_vectors(const pd_pass *p, const char *from, char *to, const pd_ending *ending, ptrdiff_t kept,
                           const int n, const int m) {
    for (ptrdiff_t vector = 0; vector < p->vectors; vector++) {
        vproduct v[PD_MAX_POSITIONS], y[PD_MAX_POSITIONS];
        LOAD_APART(v, from + vector * VECTOR_BYTES, p->from_step, n, 0, n);
        transform_output(y, v, n, m);
        if (ending)
            store_ending(to, p->to_step, y, ending, vector, m, kept);
        else
            STORE_APART(to + vector * VECTOR_BYTES, p->to_step, y, m, kept);
    }
}

INLINE void output_pass(const pd_pass *pass, const pd_ending *ending, const int n, const int m) {
    const pd_pass p = *pass;
    const pd_ending end = ending ? *ending : (pd_ending){.last_outputs = m};
    const int ends_short = end.last_outputs < m;
    for (ptrdiff_t outer = 0; outer < p.counts[0]; outer++) {
        const char *from = p.from + outer * p.from_steps[0];
        char *to = p.to + outer * p.to_steps[0];
        for (ptrdiff_t left = p.counts[1] - ends_short; left > 0; left--, from += p.from_steps[1], to += p.to_steps[1])
            ending ? output_vectors(&p, from, to, &end, m, n, m) : output_vectors(&p, from, to, NULL, m, n, m);
        if (ends_short) output_vectors(&p, from, to, &end, end.last_outputs, n, m);
    }
}

enum { SUMMED_VECTORS = 8 };

INLINE void sum_vectors(char *to, const pd_term *terms, ptrdiff_t count, ptrdiff_t offset, const int vectors) {
    vinput sums[SUMMED_VECTORS] = {0};
    for (const pd_term *term = terms; term < terms + count; term++)
        UNROLLED(v, vectors)
            sums[v] = plus_times(sums[v], term->factor, (vinput)load(term->from + offset + v * VECTOR_BYTES));
    UNROLLED(v, vectors) store(to + offset + v * VECTOR_BYTES, (vreal)sums[v]);
}

static void weighted_sum(char *to, const pd_term *terms, ptrdiff_t count, ptrdiff_t vectors) {
    ptrdiff_t vector = 0;
    for (; vector + SUMMED_VECTORS <= vectors; vector += SUMMED_VECTORS)
        sum_vectors(to, terms, count, vector * VECTOR_BYTES, SUMMED_VECTORS);
    for (; vector < vectors; vector++) sum_vectors(to, terms, count, vector * VECTOR_BYTES, 1);
}

// clang-format off
#define DEFINE_INPUT(n) static double input_##n(const pd_pass *pass, ptrdiff_t low, ptrdiff_t high, int measures) { \
    return patch_pass(pass, n, low, high, measures && !EXACT); }
#define DEFINE_OUTPUT(m, n) static void output_##m##_##n(const pd_pass *pass, const pd_ending *ending) { \
    output_pass(pass, ending, n, m); }
// clang-format on
