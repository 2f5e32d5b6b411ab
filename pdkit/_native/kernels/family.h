/* A family is the kernels that only one primitive needs. families/NAME.h has their contract and a struct of them, and
   families/NAME.c defines that struct as BUILD_OF(NAME). It is compiled for the f32 and f64 builds. */
#pragma once
#include "api.h"

/* A family's struct, or null. */
const void *pd_find_family(const char *name, const char *isa, const char *arithmetic);

/* One of an instruction set's own builds of kernels.c, or null after the last. */
const pd_kernels *pd_own_build(const char *isa, int index);
