/* The kernels of reductions, softmax and normalisation.

   A *fibre* is the values that differ only in their *position* along the axes that are summarised. A *piece* is a
   matrix of reals with some positions of some fibres. Its rows are fibres or, if it lies `across`, positions. */
#pragma once
#include <stddef.h>

/* What a fibre's values x become. PD_PEAK is PD_LARGEST, but may miss a NaN. */
typedef enum {
    PD_TOTAL,    /* the sum of x */
    PD_LARGEST,  /* the maximum of x */
    PD_SMALLEST, /* the minimum of x */
    PD_PEAK,
    PD_MOMENTS, /* the sums of d and of d * d, where d = x - centre */
    PD_POWERS,  /* the sum of exp(x - centre), for x <= centre. Each term also goes to dst, unless that is null */
    PD_SUMMARIES
} pd_summary;

/* Each has a value for every fibre. Only PD_MOMENTS has `squares`. */
typedef struct {
    double *totals, *squares;
} pd_totals;

/* Each has a real for every fibre. */
typedef struct {
    char *centres, *offsets, *factors, *shifts;
} pd_terms;

/* dst may be src. `weights` and `biases` are null, or have a real for every position. Each `ahead` is how far on to
 * prefetch. */
typedef struct {
    const char *src;
    char *dst;
    ptrdiff_t src_step, dst_step, src_ahead, dst_ahead;
    ptrdiff_t fibres, positions;
    int across;
    pd_terms terms;
    const char *weights, *biases;
} pd_piece;

/* Combine a piece's summary with what the totals hold. Within a piece, sums are reals. */
typedef void (*pd_summarize)(const pd_piece *piece, pd_totals totals);

typedef struct {
    pd_summarize summarize[PD_SUMMARIES];
    /* dst = (((x - centre) - offset) * factor + shift) * weight + bias */
    void (*transform)(const pd_piece *piece);
    /* to = totals / divisor, as reals */
    void (*divide)(char *to, const double *totals, double divisor, ptrdiff_t fibres);
    /* From the PD_POWERS totals, the terms that take the powers to their softmax, or x to its logarithm. */
    void (*softmax_terms)(pd_terms terms, const double *totals, ptrdiff_t fibres, int is_log);
    /* The offsets and factors that standardise, from the PD_MOMENTS of `count` values. */
    void (*standard_terms)(pd_terms terms, pd_totals moments, ptrdiff_t fibres, double count, double eps, int is_rms);
    /* Move to the mean each centre that is so far from it that the variance would cancel. Returns whether any was. */
    int (*recentre)(char *centres, pd_totals moments, ptrdiff_t fibres, double count);
    /* factor *= scale */
    void (*multiply)(char *factors, const char *scales, ptrdiff_t fibres);
} pd_fibre_kernels;
