/* One pass of a separable filter. api.h has the terms. */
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

typedef struct {
    void (*run)(const pd_filter_pass *pass);
} pd_separable_kernels;
