/* Between the types that arrays have and vectors of `real`. `type` should be a constant where these are inlined. */
#pragma once
#include "vector.h"

// clang-format off
#define SWITCH_ON_TYPE(type, statement) switch (type) { \
    case PD_F32: statement(PD_F32); break; case PD_F64: statement(PD_F64); break; case PD_F16: statement(PD_F16); break; \
    case PD_BF16: statement(PD_BF16); break; case PD_U8: statement(PD_U8); break; case PD_S8: statement(PD_S8); break; \
    case PD_U16: statement(PD_U16); break; case PD_S16: statement(PD_S16); break; case PD_S32: statement(PD_S32); break; }
// clang-format on

INLINE real lowest(pd_type type) {
    return type == PD_S8 ? -128 : type == PD_S16 ? -32768 : type == PD_S32 ? -0x1p31 : 0;
}

/* For int32, the last float32 below 2^31. */
INLINE real highest(pd_type type) {
    return type == PD_U8 ? 255 : type == PD_S8 ? 127 : type == PD_U16 ? 65535 : type == PD_S16 ? 32767 : 2147483520.0;
}

INLINE vreal round_to_even(vreal v) {
    const real no_fraction = IS(f64) ? 0x1p52 : 0x1p23;
    const vreal size = absolute(v);
    return with_sign_of(where(size < no_fraction, size + no_fraction - no_fraction, size), v);
}

#if IS(f64)
typedef float half_vf32 __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef union {
    vf32 whole;
    half_vf32 half[2];
} halves;

INLINE vreal from_f32(vf32 v) { return __builtin_convertvector((halves){v}.half[0], vreal); }
INLINE vf32 to_f32(vreal v) { return (halves){.half = {__builtin_convertvector(v, half_vf32)}}.whole; }
#else
INLINE vreal from_f32(vf32 v) { return v; }
INLINE vf32 to_f32(vreal v) { return v; }
#endif

INLINE vreal load_as_real(pd_type type, const char *from, ptrdiff_t lanes) {
    if (type == REAL_TYPE) return (vreal)load_lanes(from, lanes, sizeof(real));
    if (type == PD_F64 || (type == PD_S32 && IS(f64))) {
        vreal v = {0};
        for (int i = 0; i < smaller(lanes, LANES); i++)
            v[i] = type == PD_F64 ? ((const double *)from)[i] : ((const int32_t *)from)[i];
        return v;
    }
    const vi32 raw = load_lanes(from, lanes, pd_size(type));
    switch (type) {
    case PD_F32: return from_f32((vf32)raw);
    case PD_F16: return from_f32(widen_f16(raw));
    case PD_BF16: return from_f32((vf32)((vu32)widen_u16(raw) << 16));
    case PD_U8: return from_f32(__builtin_convertvector(widen_u8(raw), vf32));
    case PD_S8: return from_f32(__builtin_convertvector((widen_u8(raw) ^ 0x80) - 0x80, vf32));
    case PD_U16: return from_f32(__builtin_convertvector(widen_u16(raw), vf32));
    case PD_S16: return from_f32(__builtin_convertvector((widen_u16(raw) ^ 0x8000) - 0x8000, vf32));
    default: return from_f32(__builtin_convertvector(raw, vf32));
    }
}

INLINE vi32 narrow_bf16(vf32 v) {
    const vu32 bits = (vu32)v, is_nan = (vu32)(v != v);
    const vu32 rounded = bits + 0x7fff + (bits >> 16 & 1);
    return narrow_16((vi32)(((rounded & ~is_nan) | (0x7fc00000 & is_nan)) >> 16));
}

/* To 16 bits, the last of which says whether any were lost. Going on through float32 then rounds only once. */
INLINE vreal round_to_odd(vreal v) {
    const vbits bits = (vbits)v, last = (vbits){0} + (IS(f64) ? 1LL << 37 : 1), lost = bits & (last - 1);
    return (vreal)((bits - lost) | ((lost != 0) & last));
}

/* For an integer type, v must already be in its range, or NaN, which is stored as 0. */
INLINE void store_in_range(pd_type type, char *to, vreal v, ptrdiff_t lanes) {
    if (type == REAL_TYPE) return store_lanes(to, (vi32)v, lanes, sizeof(real));
    if (type == PD_F64) {
        for (int i = 0; i < smaller(lanes, LANES); i++) ((double *)to)[i] = v[i];
        return;
    }
    if (IS(f64) && type == PD_S32) { /* float32 would lose its low bits */
        v = where(v == v, round_to_even(v), splat(0));
        for (int i = 0; i < smaller(lanes, LANES); i++) ((int32_t *)to)[i] = v[i];
        return;
    }
    if (IS(f64) && (type == PD_F16 || type == PD_BF16)) v = round_to_odd(v);
    const vf32 single = to_f32(IS(f64) && type >= PD_U8 ? round_to_even(v) : v);
    const vi32 raw = type == PD_F32       ? (vi32)single
                     : type == PD_F16     ? narrow_f16(single)
                     : type == PD_BF16    ? narrow_bf16(single)
                     : type == PD_S32     ? round_to_int(single) & (single == single)
                     : pd_size(type) == 2 ? narrow_16(round_to_int(single))
                                          : narrow_8(round_to_int(single));
    store_lanes(to, raw, lanes, pd_size(type));
}

INLINE void store_from_real(pd_type type, char *to, vreal v, ptrdiff_t lanes) {
    store_in_range(type, to, type >= PD_U8 ? clamp(v, splat(lowest(type)), splat(highest(type))) : v, lanes);
}
