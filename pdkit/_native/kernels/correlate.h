/* The weight gradient of one pair of channels, with pixels in the lanes. api.h has its contract. */
#pragma once
#include "vector.h"

INLINE void add_lanes_to(char *sum, vreal v) {
    real total = 0;
    UNROLLED(i, LANES) total += v[i];
    *(real *)sum += total;
}

INLINE void correlate_taps(const pd_correlation *c, const int taps) {
    vreal sums[PD_GRADIENT_TAPS] = {0}, total = {0};
    for (ptrdiff_t line = 0; line < c->lines; line++)
        for (ptrdiff_t column = 0; column < c->columns; column += LANES) {
            const char *src = c->src + line * c->src_line_step + column * sizeof(real);
            const char *diff = c->diff + line * c->diff_line_step + column * sizeof(real);
            const ptrdiff_t lanes = c->columns - column;
            const vreal gradient = load_reals(diff, lanes);
            UNROLLED(t, taps) sums[t] = multiply_add(load_reals(src + c->offsets[t], lanes), gradient, sums[t]);
            total += gradient;
        }
    UNROLLED(t, taps) add_lanes_to(c->sums + t * c->sums_step, sums[t]);
    if (c->total) add_lanes_to(c->total, total);
}

static void correlate(const pd_correlation *c) {
#define CASE(taps)                                                                                                     \
    case taps: return correlate_taps(c, taps);
    switch (c->taps) { CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) }
#undef CASE
}
