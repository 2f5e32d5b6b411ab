/* What the forms of a pass share. */
#pragma once
#include "../../build.h"

#include "../../vector.h"
#include "../windows.h"

typedef VECTOR_OF(uint8_t) vu8;
typedef VECTOR_OF(int8_t) vs8;

INLINE vbits lane_numbers(void) {
    vbits numbers;
    UNROLLED(lane, LANES) numbers[lane] = lane;
    return numbers;
}

/* Compilers turn the loops over bytes into one instruction. */
INLINE vreal combined(const pd_combination how, vreal a, vreal b) {
    if (how == PD_SUM) return a + b;
    /* One of the two orders gives the NaN, if there is one, and more bits leave it a NaN. */
    if (how == PD_MAXIMUM) return (vreal)((vbits)FOR_REAL(max)(a, b) | (vbits)FOR_REAL(max)(b, a));
    vu8 x = (vu8)a, y = (vu8)b;
    vs8 s = (vs8)a, t = (vs8)b;
#pragma GCC unroll 1
    for (int i = 0; i < VECTOR_BYTES; i++) x[i] = x[i] > y[i] ? x[i] : y[i], s[i] = s[i] > t[i] ? s[i] : t[i];
    return how == PD_MAXIMUM_U8 ? (vreal)x : (vreal)s;
}

INLINE vreal blended(vreal a, vreal b, vreal share) { return a * (1 - share) + b * share; }

INLINE vreal empty_window(const pd_pass *p, const pd_combination how) {
    return how >= PD_MAXIMUM_U8 ? (vreal)((int8_t)(int)p->empty + (vs8){0}) : splat(p->empty);
}

INLINE real divisor_of(const pd_pass *p, ptrdiff_t row, ptrdiff_t i) { return p->weights[i] * p->row_weights[row]; }

// clang-format off
#define FOR_COMBINATION(how, function) if (p->combination == how) return function(p, how)
// clang-format on

/* `size` is the bytes of each vector that count. */
INLINE void combine_taps(const pd_combination how, vreal *values, const char *from, ptrdiff_t taps, ptrdiff_t step,
                         const int vectors, ptrdiff_t size) {
    UNROLLED(v, vectors) values[v] = (vreal)load_low(from + v * VECTOR_BYTES, size);
#pragma GCC unroll 1
    for (ptrdiff_t t = 1; t < taps; t++) {
        from += step;
        UNROLLED(v, vectors) {
            vreal tap = (vreal)load_low(from + v * VECTOR_BYTES, size);
            IN_REGISTER(tap);
            values[v] = combined(how, values[v], tap);
        }
    }
}
