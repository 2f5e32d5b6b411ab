#include <arm_neon.h>

#define REGISTERS 32
#include "portable.h"

INLINE vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
INLINE vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return vfmaq_f64(c, a, b); }
INLINE vf32 sqrt_f32(vf32 a) { return vsqrtq_f32(a); }
INLINE vf64 sqrt_f64(vf64 a) { return vsqrtq_f64(a); }
INLINE vi32 round_to_int(vf32 a) { return vcvtnq_s32_f32(a); }
INLINE vf32 widen_f16(vi32 v) { return vcvt_f32_f16(vreinterpret_f16_s32(vget_low_s32(v))); }
INLINE vi32 narrow_f16(vf32 v) { return vcombine_s32(vreinterpret_s32_f16(vcvt_f16_f32(v)), vdup_n_s32(0)); }

/* Written out because GCC otherwise keeps more products on their way than there are registers. */
INLINE vi32 dot_words(vi32 sums, vi32 a, vi32 b) {
    vi32 low, high;
    __asm__("smull %1.4s, %3.4h, %4.4h\n\tsmull2 %2.4s, %3.8h, %4.8h\n\t"
            "addp %1.4s, %1.4s, %2.4s\n\tadd %0.4s, %0.4s, %1.4s"
            : "+w"(sums), "=&w"(low), "=&w"(high)
            : "w"(a), "w"(b));
    return sums;
}
