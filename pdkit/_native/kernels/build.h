/* The start of every source that is compiled once for each build, with -DISA=... -DARITHMETIC=... */
#pragma once
#include "api.h"

#define TEXT_(name) #name
#define TEXT(name) TEXT_(name)
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
/* The symbol of this build's struct of kernels, such as pd_kernels_avx2_f32. */
#define BUILD_OF(name) JOIN(JOIN(pd_##name##_, ISA), JOIN(_, ARITHMETIC))

// clang-format off
#include TEXT(isa/ISA.h)
// clang-format on
