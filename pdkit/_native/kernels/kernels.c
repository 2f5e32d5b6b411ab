/* The kernels that every primitive may use. Compiled once for each build of builds.txt. */
#include "build.h"

#include "arithmetic.h"
#include "depthwise.h"
#include "tile.h"
#if PLAIN_FLOATS
#include "correlate.h"
#include "finish.h"
#endif

const pd_kernels BUILD_OF(kernels) = {
    .isa = TEXT(ISA),
    .arithmetic = TEXT(ARITHMETIC),
    .lanes = LANES,
    .unit_size = sizeof(real),
    .per_unit = IS(bytes)      ? 4
                : PLAIN_FLOATS ? 1
                               : 2,
    .has_weight_sums = IS(bytes),
    .masks_lanes = MASKS_LANES,
    .max_vectors = MAX_VECTORS,
    .max_rows = {0, MAX_ROWS(1), MAX_ROWS(2), MAX_ROWS(3), MAX_ROWS(4)},
    .tile = TILE_TABLE,
    .depthwise = depthwise,
#if PLAIN_FLOATS
    .copy = copy,
    .finish = finish,
    .correlate = correlate,
#endif
};
