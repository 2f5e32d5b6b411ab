/* Vectors of VECTOR_BYTES bytes. Each header in this folder defines that, REGISTERS, and:

   IN_REGISTER           stops the compiler from loading a vector again for each use, or putting off its sum
   fma, sqrt, max, min   for _f32 and _f64; max and min return their second argument if either is NaN
   scale                 a * 2^n, for _f32 and _f64, if it defines SCALES_BY_EXPONENT
   add_product           sums + a * b in the sums' own register, for _f32 and _f64, if it defines ADDS_IN_PLACE
   round_to_int          to nearest even, for values that fit; NaN gives a value whose low 16 bits are 0
   any_lane              whether a comparison holds in some lane
   load_low, store_low   the first `size` bytes of a vector, touching no other memory
   widen_*, narrow_*     between 32-bit lanes and narrower ones packed in the low bytes; narrowing truncates
   dot_words             sums + the products of int16 pairs
   dot_bytes, dot_bf16   likewise, where the instruction set has them; dot_bytes reads a as uint8 - DOT_BYTES_BIAS
   stack_bytes           optionally, a quicker form of the one in depthwise.h */
#pragma once
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
/* Instrumenting every specialised copy of a kernel takes many minutes, and checks the same accesses. Whole vectors
 * must still move unmasked, since the sanitizer does not see masked moves. */
#define INLINE static inline
#define IS_CONSTANT(value) 1
#else
#define INLINE static inline __attribute__((always_inline))
#define IS_CONSTANT(value) __builtin_constant_p(value)
#endif
#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES)))

/* Whether load_low and store_low are about as quick for part of a vector as for all of it. */
#ifndef MASKS_LANES
#define MASKS_LANES 0
#endif

typedef VECTOR_OF(float) vf32;
typedef VECTOR_OF(double) vf64;
typedef VECTOR_OF(int32_t) vi32;
typedef VECTOR_OF(uint32_t) vu32;
typedef VECTOR_OF(int64_t) vi64;
