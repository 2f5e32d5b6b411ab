/* What a matrix product needs beside the tile product: weights that are stored in other types than reals, and products
   of so few rows that they run at the speed of memory. api.h has the terms. */
#pragma once
#include "../api.h"

enum { PD_FEW_ROWS = 4 };

/* Rows `first` to `first + depth` of a panel, which start at `values`, `step` apart, and are as wide as the build's
   widest tile. Their type is uint8, float16, bfloat16 or the build's real. A uint8 weight stands for

       (value - zero_points[lane]) * scales[row / group][lane]

   `zero_points` has a real for every lane. `scales` is null, or has float32 for only the first `columns` lanes. */
typedef struct {
    const char *values;
    pd_type type;
    ptrdiff_t step, first, depth, columns;
    const char *zero_points, *scales;
    ptrdiff_t scales_step, group;
} pd_panel;

/* Rows of reals that are contiguous, and `step` apart. */
typedef struct {
    const char *data;
    ptrdiff_t step, count;
} pd_rows;

typedef struct {
    /* Writes the panel's rows as reals, for the tile product. */
    void (*widen)(char *to, const pd_panel *panel);
    /* sums[row][lane] = sum over the panel's rows k of a[row][k] * weight[k][lane], for up to PD_FEW_ROWS rows.
       The rows of sums are as wide as the panel. If `accumulate`, what they hold is added. */
    void (*stream)(char *sums, int accumulate, pd_rows a, const pd_panel *panel);
    /* Likewise, sums[i][j] = sum over k < depth of few[i][k] * many[j][k], for up to PD_FEW_ROWS rows in `few`. */
    void (*dots)(pd_matrix sums, int accumulate, pd_rows few, pd_rows many, ptrdiff_t depth);
    /* Rows of whole numbers, less a real for each lane, become rows of units with `per_unit` numbers, as wide as their
       step. The last is filled up with zeros. Unless `totals` is null, each lane's numbers are added to its int32. */
    void (*interleave)(char *units, char *totals, pd_rows numbers, const char *zero_points, int per_unit);
} pd_matmul_kernels;
