/* A family is the kernels that only one primitive needs. families/NAME.h has their contract and a struct of them, and
   families/NAME.c defines that struct as BUILD_OF(NAME). It is compiled for the f32 and f64 builds. */
#pragma once

/* A family's struct, or null. */
const void *pd_find_family(const char *name, const char *isa, const char *arithmetic);
