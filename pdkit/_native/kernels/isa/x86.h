/* What AVX2 and AVX-512 share. The products of a tile are written out, in order, because GCC otherwise starts many at
   once and moves the sums between registers, until it runs out of them. */
#include <immintrin.h>

#define IN_REGISTER(vector) __asm__("" : "+v"(vector))
#define ADDS_IN_PLACE
#include "types.h"

#define ADDING(name, type, instruction)                                                                                \
    INLINE type name(type sums, type a, type b) {                                                                      \
        __asm__ volatile(instruction " %2, %1, %0" : "+&v"(sums) : "v"(a), "v"(b));                                    \
        return sums;                                                                                                   \
    }

ADDING(add_product_f32, vf32, "vfmadd231ps")
ADDING(add_product_f64, vf64, "vfmadd231pd")

#ifdef VNNI_PREFIX
#define DOT_BYTES_BIAS 0
ADDING(dot_words, vi32, VNNI_PREFIX "vpdpwssd")
ADDING(dot_bytes, vi32, VNNI_PREFIX "vpdpbusd")
#else
INLINE vi32 dot_words(vi32 sums, vi32 a, vi32 b) {
    vi32 products;
    __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(a), "v"(b));
    return sums;
}
#endif
