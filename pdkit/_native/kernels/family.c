/* The build passes LINKED_BUILDS, which has an X(name, isa, arithmetic) for each object that it links. */
#include "family.h"

#include <string.h>

#define X(name, isa, arithmetic) extern const char pd_##name##_##isa##_##arithmetic[];
LINKED_BUILDS
#undef X

const void *pd_find_family(const char *name, const char *isa, const char *arithmetic) {
#define X(its_name, its_isa, its_arithmetic)                                                                           \
    if (!strcmp(name, #its_name) && !strcmp(isa, #its_isa) && !strcmp(arithmetic, #its_arithmetic))                    \
        return pd_##its_name##_##its_isa##_##its_arithmetic;
    LINKED_BUILDS
#undef X
    return NULL;
}

const pd_kernels *pd_own_build(const char *isa, int index) {
#define X(name, its_isa, arithmetic)                                                                                   \
    if (!strcmp(#name, "kernels") && !strcmp(isa, #its_isa) && index-- == 0)                                           \
        return (const pd_kernels *)pd_##name##_##its_isa##_##arithmetic;
    LINKED_BUILDS
    return NULL;
}
