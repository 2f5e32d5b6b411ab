/* The build passes FAMILY_BUILDS, which has an X(name, isa, arithmetic) for each object that it links. */
#include "family.h"

#include <string.h>

#define X(name, isa, arithmetic) extern const char pd_##name##_##isa##_##arithmetic[];
FAMILY_BUILDS
#undef X

const void *pd_find_family(const char *name, const char *isa, const char *arithmetic) {
#define X(its_name, its_isa, its_arithmetic)                                                                           \
    if (!strcmp(name, #its_name) && !strcmp(isa, #its_isa) && !strcmp(arithmetic, #its_arithmetic))                    \
        return pd_##its_name##_##its_isa##_##its_arithmetic;
    FAMILY_BUILDS
    return NULL;
}
