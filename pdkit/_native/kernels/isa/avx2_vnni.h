/* Without this, the assembler picks the AVX-512 form of the same instructions. */
#define VNNI_PREFIX "%{vex%} "
#include "avx2.h"
