/* Filters of one channel: a pass of a separable one, or the whole of a dense one. api.h has the terms. */
#pragma once
#include "../api.h"

enum { PD_PASS_OUTPUTS = 4 };

/* For r < outputs, which is at most PD_PASS_OUTPUTS, and c < columns:

       out[r][c] = (sum over t < taps, in order, of weights[t] * rows[r + t][c]) / divisor

   A row starts `offset` after its pointer, and has elements of `type` that lie `step` apart. A null row holds
   `constant` throughout. Weights and outputs are reals.

   Unless `period` is 0, an output then becomes what an integer type would keep of it: it loses its fraction and, if
   the period is finite, is wrapped into low <= out < low + period. */
typedef struct {
    const char *const *rows;
    pd_type type;
    ptrdiff_t offset, step;
    const char *weights;
    ptrdiff_t taps;
    double constant, divisor, low, period;
    char *out;
    ptrdiff_t out_step, outputs, columns;
} pd_filter_pass;

/* `run_dense` takes dense reals, with none of the rows null, and neither divides nor rounds. Each of its taps is a line
   of `width` weights, and weight k reads its row `shifts[k]` bytes further on. */
typedef struct {
    void (*run)(const pd_filter_pass *pass);
    void (*run_dense)(const pd_filter_pass *pass, const ptrdiff_t *shifts, ptrdiff_t width);
} pd_separable_kernels;
