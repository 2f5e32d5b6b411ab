/* What differs between the arithmetics: how units multiply, and the type that a kernel can store by itself. */
#pragma once
#include "affine.h"

#define PLAIN_FLOATS (IS(f32) || IS(f64))
#define INTEGER (IS(words) || IS(bytes))

#if INTEGER
typedef vi32 vsum;
#define OWN_TYPE PD_U8
#else
typedef vreal vsum;
#define OWN_TYPE (IS(bf16) ? PD_BF16 : REAL_TYPE)
#endif

INLINE vsum broadcast_unit(const char *from) {
    __typeof__(((vsum){0})[0]) unit;
    memcpy(&unit, from, sizeof unit);
    return unit - (vsum){0};
}

INLINE vsum add_products(vsum sums, vsum a, vsum b) {
#if IS(bytes)
    return dot_bytes(sums, a, b);
#elif IS(words)
    return dot_words(sums, a, b);
#elif IS(bf16)
    return dot_bf16(sums, (vi32)a, (vi32)b);
#elif defined(ADDS_IN_PLACE)
    return FOR_REAL(add_product)(sums, a, b);
#else
    return multiply_add(a, b, sums);
#endif
}

/* The rest serves a kernel that finishes a vector of channels on its registers. */
INLINE vsum starting_sums(const pd_epilogue *e, ptrdiff_t channel, ptrdiff_t lanes) {
    return INTEGER && e && e->has_sum_bias ? (vsum)channel_integers(e->sum_bias, channel, lanes) : (vsum){0};
}

INLINE affine load_own_affine(const pd_epilogue *e, ptrdiff_t channel, ptrdiff_t lanes) {
    return (affine){
        .scale = INTEGER ? channel_values(e->scale, channel, lanes) : splat(1),
        .bias = channel_values(e->bias, channel, lanes),
        .dst_scale = splat(e->uniform.dst_scale),
        .dst_zero_point = splat(e->uniform.dst_zero_point),
        .low = splat(IS(f64) ? e->low : e->uniform.low),
        .high = splat(IS(f64) ? e->high : e->uniform.high),
    };
}

/* Integers come out as the bits of reals. */
INLINE vsum biased(const affine *a, vsum sums) { return (vsum)before_post_ops(a, INTEGER, (vreal)sums); }

/* The only step that a kernel is ever given. */
INLINE int adds_residual(const pd_epilogue *e) { return PLAIN_FLOATS && e->step_count; }
INLINE ptrdiff_t residual_offset(const pd_epilogue *e) { return e->steps[0].operand.data - e->dst.data; }

INLINE vsum plus_residual(vsum values, const pd_epilogue *e, const char *dst, ptrdiff_t lanes) {
    return (vsum)((vreal)values + load_reals(dst + residual_offset(e), lanes));
}

/* The result, as reals or as integers in range. */
INLINE vsum bounded(const affine *a, vsum values) {
    const vreal v = after_post_ops(a, INTEGER, (vreal)values);
#if INTEGER
    return round_to_int(v);
#else
    return v;
#endif
}

INLINE void store_finished(char *to, vsum values, ptrdiff_t lanes) {
#if INTEGER
    store_lanes(to, narrow_8(values), lanes, 1);
#elif IS(bf16)
    store_lanes(to, narrow_bf16_quickly(values), lanes, 2);
#else
    store_lanes(to, (vi32)values, lanes, sizeof(real));
#endif
}
