/* PD_RUNS: each tap is a contiguous run, such as a line or a pixel's channels. */
#pragma once
#include "combine.h"

enum { WIDEST = 4 };

typedef struct {
    ptrdiff_t taps, tap_step, block;
    int divides;
    vreal weight, empty;
} window;

INLINE void part_of_run(const pd_combination how, const window *w, char *to, const char *from, const int vectors,
                        ptrdiff_t size) {
    vreal values[WIDEST], more[WIDEST];
    if (w->taps == 0) {
        UNROLLED(v, vectors) values[v] = w->empty;
    } else if (how == PD_BLEND) {
        combine_taps(how, values, from, 1, 0, vectors, size);
        if (w->taps > 1) {
            combine_taps(how, more, from + w->tap_step, 1, 0, vectors, size);
            UNROLLED(v, vectors) values[v] = blended(values[v], more[v], w->weight);
        }
    } else {
        combine_taps(how, values, from, how == PD_SUM ? smaller(w->taps, w->block) : w->taps, w->tap_step, vectors,
                     size);
        for (ptrdiff_t done = w->block; how == PD_SUM && done < w->taps; done += w->block) {
            const ptrdiff_t taps = smaller(w->taps - done, w->block);
            combine_taps(how, more, from + done * w->tap_step, taps, w->tap_step, vectors, size);
            UNROLLED(v, vectors) values[v] += more[v];
        }
    }
    if (how == PD_SUM && w->divides)
        UNROLLED(v, vectors) values[v] /= w->weight;
    UNROLLED(v, vectors) store_low(to + v * VECTOR_BYTES, (vi32)values[v], size);
}

/* The last vector of a longer run overlaps the one before it. */
INLINE void whole_run(const pd_combination how, const window *w, char *to, const char *from, ptrdiff_t run) {
    if (run < VECTOR_BYTES) return part_of_run(how, w, to, from, 1, run);
    ptrdiff_t at = 0;
    for (; at + WIDEST * VECTOR_BYTES <= run; at += WIDEST * VECTOR_BYTES)
        part_of_run(how, w, to + at, from + at, WIDEST, VECTOR_BYTES);
    if (at + 2 * VECTOR_BYTES <= run) part_of_run(how, w, to + at, from + at, 2, VECTOR_BYTES), at += 2 * VECTOR_BYTES;
    for (; at < run; at += VECTOR_BYTES) {
        const ptrdiff_t start = smaller(at, run - VECTOR_BYTES);
        part_of_run(how, w, to + start, from + start, 1, VECTOR_BYTES);
    }
}

INLINE void runs_of(const pd_pass *pass, const pd_combination how) {
    const pd_pass p = *pass; /* a copy, which no store can change */
    window w = {0, p.dilation * p.from_steps.position, p.block, p.row_weights != NULL, {0}, empty_window(&p, how)};
    for (ptrdiff_t row = 0; row < p.rows; row++)
        for (ptrdiff_t i = 0; i < p.count; i++) {
            char *to = p.to + row * p.to_steps.row + i * p.to_steps.position;
            const char *from = p.from + row * p.from_steps.row + p.first[i] * p.from_steps.position;
            w.taps = p.taps[i];
            if (how == PD_BLEND) w.weight = splat(p.weights[i]);
            if (how == PD_SUM && w.divides) w.weight = splat(divisor_of(&p, row, i));
            for (ptrdiff_t left = p.pieces; left--; to += p.to_steps.piece, from += p.from_steps.piece)
                whole_run(how, &w, to, from, p.run);
        }
}

static void along_runs(const pd_pass *p) {
    FOR_COMBINATION(PD_MAXIMUM, runs_of);
    FOR_COMBINATION(PD_SUM, runs_of);
    FOR_COMBINATION(PD_BLEND, runs_of);
    FOR_COMBINATION(PD_MAXIMUM_U8, runs_of);
    FOR_COMBINATION(PD_MAXIMUM_S8, runs_of);
}
