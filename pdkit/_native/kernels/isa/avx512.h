#define VECTOR_BYTES 64
#define REGISTERS 32
#define MASKS_LANES 1
#define SCALES_BY_EXPONENT
#include "x86.h"

INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vf32 sqrt_f32(vf32 a) { return _mm512_sqrt_ps(a); }
INLINE vf64 sqrt_f64(vf64 a) { return _mm512_sqrt_pd(a); }
INLINE vf32 max_f32(vf32 a, vf32 b) { return _mm512_max_ps(a, b); }
INLINE vf64 max_f64(vf64 a, vf64 b) { return _mm512_max_pd(a, b); }
INLINE vf32 min_f32(vf32 a, vf32 b) { return _mm512_min_ps(a, b); }
INLINE vf64 min_f64(vf64 a, vf64 b) { return _mm512_min_pd(a, b); }
INLINE vf32 scale_f32(vf32 a, vf32 n) { return _mm512_scalef_ps(a, n); }
INLINE vf64 scale_f64(vf64 a, vf64 n) { return _mm512_scalef_pd(a, n); }
INLINE vi32 round_to_int(vf32 a) { return (vi32)_mm512_cvtps_epi32(a); }
INLINE int any_lane(vi32 mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0; }

INLINE __m128i low_quarter(vi32 v) { return _mm512_castsi512_si128((__m512i)v); }
INLINE __m256i low_half(vi32 v) { return _mm512_castsi512_si256((__m512i)v); }

INLINE vi32 load_low(const void *from, ptrdiff_t size) {
    if (IS_CONSTANT(size) && size == 16) return (vi32)_mm512_castsi128_si512(_mm_loadu_si128(from));
    if (IS_CONSTANT(size) && size == 32) return (vi32)_mm512_castsi256_si512(_mm256_loadu_si256(from));
    if (IS_CONSTANT(size) && size == 64) return (vi32)_mm512_loadu_si512(from);
    return (vi32)_mm512_maskz_loadu_epi8(_bzhi_u64(-1, size), from);
}

INLINE void store_low(void *to, vi32 v, ptrdiff_t size) {
    if (IS_CONSTANT(size) && size == 16) return _mm_storeu_si128(to, low_quarter(v));
    if (IS_CONSTANT(size) && size == 32) return _mm256_storeu_si256(to, low_half(v));
    if (IS_CONSTANT(size) && size == 64) return _mm512_storeu_si512(to, (__m512i)v);
    _mm512_mask_storeu_epi8(to, _bzhi_u64(-1, size), (__m512i)v);
}

INLINE vi32 widen_u8(vi32 v) { return (vi32)_mm512_cvtepu8_epi32(low_quarter(v)); }
INLINE vi32 widen_u16(vi32 v) { return (vi32)_mm512_cvtepu16_epi32(low_half(v)); }
INLINE vf32 widen_f16(vi32 v) { return _mm512_cvtph_ps(low_half(v)); }
INLINE vi32 narrow_8(vi32 v) { return (vi32)_mm512_castsi128_si512(_mm512_cvtepi32_epi8((__m512i)v)); }
INLINE vi32 narrow_16(vi32 v) { return (vi32)_mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)v)); }
INLINE vi32 narrow_f16(vf32 v) { return (vi32)_mm512_castsi256_si512(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }
