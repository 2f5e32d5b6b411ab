/* Pooling and resampling go along one axis at a time. These kernels make such a *pass*. api.h has the terms. */
#pragma once
#include "../api.h"

/* How the taps of a window combine. A maximum keeps NaN, and a single tap's very bits. A blend has one or two taps. */
typedef enum { PD_MAXIMUM, PD_SUM, PD_BLEND, PD_MAXIMUM_U8, PD_MAXIMUM_S8 } pd_combination;

/* Tables must be readable this many entries past their end. */
enum { PD_TABLE_SLACK = 16 };

/* The bytes from one row, position or piece to the next. */
typedef struct {
    ptrdiff_t row, position, piece;
} pd_steps;

/* For each of `rows`, `count` positions and `pieces`, a contiguous run of `run` bytes:

       to[row][i][piece] = the combination, over t < taps[i], of from[row][first[i] + t * dilation][piece]

   A blend gives its second tap the share weights[i]. Given `row_weights`, a sum is divided by
   weights[i] * row_weights[row]. Sums are made in blocks of `block` taps. A window with no taps gives `empty`.
   Elements are reals, except in the two maxima of bytes. `from` has `extent` positions. */
typedef struct {
    pd_combination combination;
    char *to;
    const char *from;
    pd_steps to_steps, from_steps;
    ptrdiff_t rows, count, extent, pieces, run;
    const int32_t *first, *taps;
    const double *weights, *row_weights;
    ptrdiff_t dilation, block;
    double empty;
    const char *from_end; /* the end of the array that `from` points into */
    char *spare;          /* room for `extent` runs, for `doubling` */
} pd_pass;

typedef void (*pd_pass_kernel)(const pd_pass *pass);

/* The forms of a pass, by what the lanes run along.

   PD_RUNS       the runs. It takes every pass.
   PD_POSITIONS  the positions, which are single dense reals. Windows are within one block.
   PD_TAPS       the taps, which are single dense reals. Not for blends.
   PD_DOUBLING   whole rows, from which it makes windows of 2, 4, 8... taps in turn. The time then follows the
                 logarithm of the window's length. For maxima and sums of reals. */
typedef enum { PD_RUNS, PD_POSITIONS, PD_TAPS, PD_DOUBLING, PD_FORMS } pd_form;

typedef struct {
    pd_pass_kernel forms[PD_FORMS];
} pd_windows_kernels;
