/* The epilogue's steps before and after the post-ops, as kernels apply them on their registers. */
#pragma once
#include "storage.h"

/* The parameters of one vector of sums. */
typedef struct {
    vreal scale, bias, dst_scale, dst_zero_point, low, high;
} affine;

/* The values of `lanes` channels, or with no lanes, that of one channel in every lane. */
INLINE vreal channel_values(pd_channels of, ptrdiff_t channel, ptrdiff_t lanes) {
    const real *values = of.values;
    if (of.per_channel && lanes) return (vreal)load_lanes(values + channel, lanes, sizeof(real));
    return splat(values[of.per_channel ? channel : 0]);
}

INLINE vi32 channel_integers(pd_channels of, ptrdiff_t channel, ptrdiff_t lanes) {
    const int32_t *values = of.values;
    if (of.per_channel && lanes) return load_lanes(values + channel, lanes, sizeof(int32_t));
    return splat_int(values[of.per_channel ? channel : 0]);
}

INLINE vreal to_real(vi32 v) { return from_f32(__builtin_convertvector(v, vf32)); }

/* Integer sums arrive as the bits of a vreal. */
INLINE vreal before_post_ops(const affine *a, int integer_sums, vreal sums) {
    return (integer_sums ? to_real((vi32)sums) * a->scale : sums) + a->bias;
}

/* The dst scale is positive, so clamping before it is the same as clamping after it to scaled bounds.
   That lets one clamp serve for both the last post-op and the range of dst's type. */
INLINE vreal after_post_ops(const affine *a, int quantized, vreal v) {
    return clamp(quantized ? v * a->dst_scale + a->dst_zero_point : v, a->low, a->high);
}
