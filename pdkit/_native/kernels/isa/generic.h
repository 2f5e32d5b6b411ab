/* Any CPU. There is no fused multiply-add here, so sums round twice. */
#define REGISTERS 16
#include "portable.h"

INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return a * b + c; }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return a * b + c; }
INLINE vf64 sqrt_f64(vf64 a) { return (vf64){__builtin_sqrt(a[0]), __builtin_sqrt(a[1])}; }

INLINE vf32 sqrt_f32(vf32 a) {
    return (vf32){__builtin_sqrtf(a[0]), __builtin_sqrtf(a[1]), __builtin_sqrtf(a[2]), __builtin_sqrtf(a[3])};
}

INLINE vi32 round_to_int(vf32 a) {
    const vi32 size = (vi32)a & INT32_MAX, sign = (vi32)a & INT32_MIN;
    const vi32 rounded = choose((vf32)size < 0x1p23f, (vi32)((vf32)size + 0x1p23f - 0x1p23f), size);
    return __builtin_convertvector((vf32)((rounded | sign) & (a == a)), vi32);
}

INLINE vf32 widen_f16(vi32 v) {
    const vi32 bits = widen_u16(v), size = (bits & 0x7fff) << 13, sign = (vi32)((vu32)(bits & 0x8000) << 16);
    const vi32 finite = (vi32)((vf32)size * 0x1p112f);
    return (vf32)(choose(size >= 0x7c00 << 13, size | 0x7f800000, finite) | sign);
}

INLINE vi32 narrow_f16(vf32 v) {
    const vi32 size = (vi32)v & INT32_MAX, sign = (vi32)((vu32)v >> 31 << 15);
    /* Adding 0.5 leaves a subnormal half's bits, correctly rounded, at the bottom of the float's. */
    const vi32 subnormal = (vi32)((vf32)size + 0.5f) - 0x3f000000;
    const vi32 normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const vi32 special = 0x7c00 | (0x200 & (v != v));
    return narrow_16(choose(size >= 143 << 23, special, choose(size < 113 << 23, subnormal, normal)) | sign);
}

#ifdef __x86_64__
INLINE vi32 dot_words(vi32 sums, vi32 a, vi32 b) {
    vi32 products;
    __asm__("movdqa %2, %1\n\tpmaddwd %3, %1\n\tpaddd %1, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
    return sums;
}
#else
INLINE vi32 low_word(vi32 v) { return (vi32)((vu32)v << 16) >> 16; }

INLINE vi32 dot_words(vi32 sums, vi32 a, vi32 b) { return sums + low_word(a) * low_word(b) + (a >> 16) * (b >> 16); }
#endif
