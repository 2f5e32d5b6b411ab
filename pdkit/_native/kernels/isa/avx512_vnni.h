#define VNNI_PREFIX ""
#include "avx512.h"

/* Shuffles stay within 128-bit quarters, so each quarter gets all 16 bytes and picks its own four. */
INLINE vi32 stack_bytes(const void *first, const void *second, const void *third) {
    const __m512i own = (__m512i)((vi32){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x01010101);
    __m512i v = _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(first)), own);
    v = _mm512_mask_shuffle_epi8(v, 0x2222222222222222, _mm512_broadcast_i32x4(_mm_loadu_si128(second)), own);
    return (vi32)_mm512_mask_shuffle_epi8(v, 0x4444444444444444, _mm512_broadcast_i32x4(_mm_loadu_si128(third)), own);
}
#define stack_bytes stack_bytes
