/* Vectors of `real`, the epilogue's type: double for the f64 arithmetic, and float for every other. */
#pragma once

#define ARITHMETIC_f32 0
#define ARITHMETIC_f64 1
#define ARITHMETIC_bf16 2
#define ARITHMETIC_words 3
#define ARITHMETIC_bytes 4
#define IS(arithmetic) (JOIN(ARITHMETIC_, ARITHMETIC) == ARITHMETIC_##arithmetic)

#if IS(f64)
typedef double real;
typedef vf64 vreal;
typedef vi64 vbits;
#define REAL_TYPE PD_F64
#define LANES (VECTOR_BYTES / 8)
#define FOR_REAL(name) name##_f64
#else
typedef float real;
typedef vf32 vreal;
typedef vi32 vbits;
#define REAL_TYPE PD_F32
#define LANES (VECTOR_BYTES / 4)
#define FOR_REAL(name) name##_f32
#endif

/* A loop over registers. Its count is a constant once the caller is inlined. */
#ifdef __clang__
#define UNROLLED(index, count) _Pragma("clang loop unroll(full)") for (int index = 0; index < (count); index++)
#elif defined(__SANITIZE_ADDRESS__)
#define UNROLLED(index, count) for (int index = 0; index < (count); index++)
#else
#define UNROLLED(index, count) _Pragma("GCC unroll 20") for (int index = 0, end_ = (count); index < end_; index++)
#endif

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t whole_vectors(ptrdiff_t lanes) { return (lanes + LANES - 1) / LANES * LANES; }

/* pointer + step, hidden from the optimiser, which in an unrolled loop would spill a table of every address. */
INLINE char *stepped(const char *pointer, ptrdiff_t step) {
    char *next = (char *)pointer + step;
    __asm__("" : "+r"(next));
    return next;
}

INLINE vreal splat(real value) { return value - (vreal){0}; }
INLINE vi32 splat_int(int32_t value) { return value + (vi32){0}; }
INLINE vreal multiply_add(vreal a, vreal b, vreal c) { return FOR_REAL(fma)(a, b, c); }
INLINE vreal where(vbits mask, vreal a, vreal b) { return (vreal)((mask & (vbits)a) | (~mask & (vbits)b)); }
INLINE vreal absolute(vreal v) { return (vreal)((vbits)v & ~(vbits)splat(-0.0)); }
INLINE vreal with_sign_of(vreal positive, vreal v) {
    return (vreal)((vbits)positive | ((vbits)v & (vbits)splat(-0.0)));
}

/* These keep a NaN in v. */
INLINE vreal at_least(vreal v, vreal low) { return FOR_REAL(max)(low, v); }
INLINE vreal at_most(vreal v, vreal high) { return FOR_REAL(min)(high, v); }
INLINE vreal clamp(vreal v, vreal low, vreal high) { return at_most(at_least(v, low), high); }

INLINE vreal load(const void *from) { return (vreal)load_low(from, VECTOR_BYTES); }
INLINE void store(void *to, vreal v) { store_low(to, (vi32)v, VECTOR_BYTES); }

/* The first `lanes` lanes of `size` bytes each. The branch makes the size a constant for whole vectors. */
INLINE vi32 load_lanes(const void *from, ptrdiff_t lanes, ptrdiff_t size) {
    return lanes >= LANES ? load_low(from, LANES * size) : load_low(from, lanes * size);
}

INLINE void store_lanes(void *to, vi32 v, ptrdiff_t lanes, ptrdiff_t size) {
    lanes >= LANES ? store_low(to, v, LANES * size) : store_low(to, v, lanes * size);
}

INLINE vreal load_reals(const char *from, ptrdiff_t lanes) { return (vreal)load_lanes(from, lanes, sizeof(real)); }
INLINE void store_reals(char *to, vreal v, ptrdiff_t lanes) { store_lanes(to, (vi32)v, lanes, sizeof(real)); }
