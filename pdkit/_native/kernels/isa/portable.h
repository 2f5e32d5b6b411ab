/* The moves and conversions of 16-byte vectors, with no intrinsics. */
#define VECTOR_BYTES 16
#if defined(__x86_64__)
#define IN_REGISTER(vector) __asm__ volatile("" : "+x"(vector))
#elif defined(__aarch64__)
#define IN_REGISTER(vector) __asm__ volatile("" : "+w"(vector))
#else
#define IN_REGISTER(vector)
#endif
#include "types.h"

typedef uint8_t four_u8 __attribute__((vector_size(4)));
typedef uint16_t four_u16 __attribute__((vector_size(8)));

INLINE vi32 choose(vi32 mask, vi32 a, vi32 b) { return (mask & a) | (~mask & b); }
INLINE int any_lane(vi32 mask) { return (((vi64)mask)[0] | ((vi64)mask)[1]) != 0; }

INLINE vf32 max_f32(vf32 a, vf32 b) { return (vf32)choose(a > b, (vi32)a, (vi32)b); }
INLINE vf64 max_f64(vf64 a, vf64 b) { return (vf64)choose((vi32)(a > b), (vi32)a, (vi32)b); }
INLINE vf32 min_f32(vf32 a, vf32 b) { return (vf32)choose(a < b, (vi32)a, (vi32)b); }
INLINE vf64 min_f64(vf64 a, vf64 b) { return (vf64)choose((vi32)(a < b), (vi32)a, (vi32)b); }

INLINE vi32 load_low(const void *from, ptrdiff_t size) {
    vi32 v = {0};
    memcpy(&v, from, size);
    return v;
}

INLINE void store_low(void *to, vi32 v, ptrdiff_t size) { memcpy(to, &v, size); }

INLINE vi32 widen_u8(vi32 v) { return __builtin_convertvector((four_u8)v[0], vi32); }
INLINE vi32 widen_u16(vi32 v) { return __builtin_convertvector((four_u16)((vi64)v)[0], vi32); }
INLINE vi32 narrow_8(vi32 v) { return (vi32){(int32_t)__builtin_convertvector(v, four_u8)}; }
INLINE vi32 narrow_16(vi32 v) { return (vi32)(vi64){(int64_t)__builtin_convertvector(v, four_u16)}; }
