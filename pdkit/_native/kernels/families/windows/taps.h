/* PD_TAPS: the lanes share one long window. */
#pragma once
#include "combine.h"

/* Each lane with the one whose number differs in `bit`. */
INLINE vreal with_partners(const pd_combination how, vreal v, const int bit) {
    vreal partners;
    UNROLLED(lane, LANES) partners[lane] = v[lane ^ (bit % LANES)];
    return bit < LANES ? combined(how, v, partners) : v;
}

INLINE void taps_of(const pd_pass *pass, const pd_combination how) {
    const pd_pass p = *pass;
    const vreal neutral = splat(how == PD_SUM ? -0.0 : -__builtin_inf());
    for (ptrdiff_t row = 0; row < p.rows; row++)
        for (ptrdiff_t i = 0; i < p.count; i++) {
            const char *from = p.from + row * p.from_steps.row + p.first[i] * sizeof(real);
            const int32_t whole = p.taps[i] / LANES, rest = p.taps[i] % LANES;
            vreal v = neutral, more;
            for (ptrdiff_t done = 0; done < whole; done += p.block) {
                const ptrdiff_t taps = smaller(whole - done, p.block);
                combine_taps(how, &more, from + done * VECTOR_BYTES, taps, VECTOR_BYTES, 1, VECTOR_BYTES);
                v = combined(how, v, more);
            }
            if (rest) {
                more = (vreal)load_low(from + whole * (ptrdiff_t)VECTOR_BYTES, rest * sizeof(real));
                v = combined(how, v, where(lane_numbers() < rest, more, neutral));
            }
            v = with_partners(how, with_partners(how, with_partners(how, with_partners(how, v, 8), 4), 2), 1);
            const real value = p.taps[i] ? v[0] : (real)p.empty;
            ((real *)(p.to + row * p.to_steps.row))[i] = p.row_weights ? value / divisor_of(&p, row, i) : value;
        }
}

static void along_taps(const pd_pass *p) {
    FOR_COMBINATION(PD_MAXIMUM, taps_of);
    FOR_COMBINATION(PD_SUM, taps_of);
}
