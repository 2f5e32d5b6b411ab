#define VECTOR_BYTES 32
#define REGISTERS 16
#include "x86.h"

INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vf32 sqrt_f32(vf32 a) { return _mm256_sqrt_ps(a); }
INLINE vf64 sqrt_f64(vf64 a) { return _mm256_sqrt_pd(a); }
INLINE vf32 max_f32(vf32 a, vf32 b) { return _mm256_max_ps(a, b); }
INLINE vf64 max_f64(vf64 a, vf64 b) { return _mm256_max_pd(a, b); }
INLINE vf32 min_f32(vf32 a, vf32 b) { return _mm256_min_ps(a, b); }
INLINE vf64 min_f64(vf64 a, vf64 b) { return _mm256_min_pd(a, b); }
INLINE vi32 round_to_int(vf32 a) { return (vi32)_mm256_cvtps_epi32(a); }
INLINE int any_lane(vi32 mask) { return _mm256_movemask_ps((__m256)mask) != 0; }

INLINE __m128i low_half(vi32 v) { return _mm256_castsi256_si128((__m256i)v); }
INLINE __m256i lanes_below(ptrdiff_t size) { return (__m256i)((vi32){0, 4, 8, 12, 16, 20, 24, 28} < (int32_t)size); }

INLINE vi32 load_low(const void *from, ptrdiff_t size) {
    if (IS_CONSTANT(size) && size == 8) return (vi32)_mm256_castsi128_si256(_mm_loadl_epi64(from));
    if (IS_CONSTANT(size) && size == 16) return (vi32)_mm256_castsi128_si256(_mm_loadu_si128(from));
    if (IS_CONSTANT(size) && size == 32) return (vi32)_mm256_loadu_si256(from);
    if (size % 4 == 0) return (vi32)_mm256_maskload_epi32(from, lanes_below(size));
    vi32 v = {0};
    memcpy(&v, from, size);
    return v;
}

INLINE void store_low(void *to, vi32 v, ptrdiff_t size) {
    if (IS_CONSTANT(size) && size == 8) return _mm_storel_epi64(to, low_half(v));
    if (IS_CONSTANT(size) && size == 16) return _mm_storeu_si128(to, low_half(v));
    if (IS_CONSTANT(size) && size == 32) return _mm256_storeu_si256(to, (__m256i)v);
    if (size % 4 == 0) return _mm256_maskstore_epi32(to, lanes_below(size), (__m256i)v);
    const vi32 spilled = v;
    memcpy(to, &spilled, size);
}

INLINE vi32 widen_u8(vi32 v) { return (vi32)_mm256_cvtepu8_epi32(low_half(v)); }
INLINE vi32 widen_u16(vi32 v) { return (vi32)_mm256_cvtepu16_epi32(low_half(v)); }
INLINE vf32 widen_f16(vi32 v) { return _mm256_cvtph_ps(low_half(v)); }
INLINE vi32 narrow_f16(vf32 v) { return (vi32)_mm256_castsi128_si256(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }

/* A byte shuffle gathers within each 128-bit half, and a second shuffle joins the halves. */
INLINE vi32 narrow_8(vi32 v) {
    const __m256i halves = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    return (vi32)_mm256_permutevar8x32_epi32(halves, _mm256_set1_epi64x(4LL << 32));
}

INLINE vi32 narrow_16(vi32 v) {
    const __m256i halves = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi64x(0x0d0c090805040100));
    return (vi32)_mm256_permute4x64_epi64(halves, 2 << 2);
}
