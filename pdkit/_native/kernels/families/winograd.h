/* Winograd's transforms, along one axis at a time. winograd.c has them for reals, and exact_winograd.c for integers.

   F(m, r) makes m outputs of an r-tap filter from a patch of n = m + r - 1 inputs, with n products. Each product
   belongs to a *position*: a point at which polynomials are evaluated. In order, the points are 0 if n is even, then p
   and -p for each of `points`, then infinity. With M(x) the product of (x - p) over the finite points:

       input[p]    = the patch, weighted by the coefficients of M(x) / (x - p), or of M(x) at infinity
       output[i]   = the sum of p^i * scales[p] * product[p], where infinity's p^i is 1 for the last i and else 0
       gradient[p] = the sum of p^i * (the gradient of output[i])

   Only infinity's input reads the patch's last pixel, and only its product needs the filter's last tap.
   For integers, inputs and weights are int16, products are int32, and all of them wrap around. */
#pragma once
#include "../api.h"

enum { PD_MAX_POSITIONS = 8, PD_MAX_TRANSFORMS = 12 };

/* The same transform many times over: for two nested loops, and within them for `vectors` neighbouring vectors. The
   values of one transform lie `from_step` apart, and its results `to_step`. */
typedef struct {
    const char *from;
    char *to;
    ptrdiff_t from_step, to_step;
    ptrdiff_t counts[2], from_steps[2], to_steps[2], vectors;
} pd_pass;

/* How the pass that ends a result stores it. Each inner loop's last transform keeps only its first `last_outputs`.
   Unless `epilogue` is null, the results go through it as in the tile product, and the vectors start at `channel`.
   Before that, integers are multiplied by `inverse`, shifted right by `shift`, and added to what is there if it `adds`.
 */
typedef struct {
    ptrdiff_t last_outputs, channel;
    const pd_epilogue *epilogue;
    uint32_t inverse;
    int shift, adds;
} pd_ending;

/* Of each transform's values, this reads only those from `low` to before `high`, and takes the others for zeros. If it
   `measures` reals, it returns the largest magnitude that it read, or infinity if one was not finite. */
typedef double (*pd_input_pass)(const pd_pass *pass, ptrdiff_t low, ptrdiff_t high, int measures);

typedef struct {
    int outputs, positions;
    const double *points, *scales;
    pd_input_pass input, gradient;
    void (*output)(const pd_pass *pass, const pd_ending *ending);
} pd_transform;

/* One of the arrays in a weighted sum. */
typedef struct {
    const char *from;
    double factor;
} pd_term;

/* Only reals have gradients and peaks. A *peak* is the largest of some magnitudes, with NaN as infinity. */
typedef struct {
    pd_transform transforms[PD_MAX_TRANSFORMS]; /* the identity first, and one with no outputs last */
    void (*weighted_sum)(char *to, const pd_term *terms, ptrdiff_t count, ptrdiff_t vectors);
    /* The smallest among the peaks of `count` pixels. */
    double (*smallest_peak)(const char *const *pixels, ptrdiff_t count, ptrdiff_t vectors);
    /* Raise each lane of `peaks` to its peak over `count` pixels that lie one after another. */
    void (*raise_peaks)(char *peaks, const char *pixels, ptrdiff_t count, ptrdiff_t vectors);
} pd_winograd;
