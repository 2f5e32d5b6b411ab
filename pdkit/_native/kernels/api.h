/* The contract between the Cython drivers and the kernels.

   A kernel never allocates, starts threads, fails, or touches memory outside what its arguments describe.
   Every step, offset and stride counts bytes. Nothing needs more than its element's alignment.

   A *unit* is what one lane of a product consumes: one float32 or float64, two bfloat16, two int16 ("words") or
   four 8-bit integers ("bytes": unsigned source, signed weights). Sums are float32, float64 or int32, so a sum
   and a unit have the same size. Integer sums wrap around and never saturate.

   A *row* belongs to a matrix or a tile. A *line* is the pixels of an image, or the taps of a filter, along the width.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { PD_MAX_ROWS = 8, PD_MAX_VECTORS = 4, PD_MAX_STEPS = 32, PD_GRADIENT_TAPS = 9 };

typedef enum { PD_F32, PD_F64, PD_F16, PD_BF16, PD_U8, PD_S8, PD_U16, PD_S16, PD_S32 } pd_type;

static inline ptrdiff_t pd_size(pd_type type) {
    return type == PD_F64 ? 8 : type == PD_F32 || type == PD_S32 ? 4 : type == PD_U8 || type == PD_S8 ? 1 : 2;
}

typedef struct {
    char *data;
    pd_type type;
    ptrdiff_t row_step, column_step;
} pd_matrix;

/* Axes are image, channel, depth, height, width. */
typedef struct {
    char *data;
    pd_type type;
    ptrdiff_t stride[5];
} pd_tensor;

/* One value, or one for each channel. */
typedef struct {
    const void *values;
    int per_channel;
} pd_channels;

// clang-format off
typedef enum {
    PD_RELU, PD_ELU, PD_LINEAR, PD_CLIP, PD_CLIP_V2, PD_POW, PD_HARDSIGMOID, PD_HARDSWISH, PD_SWISH, PD_SOFT_RELU,
    PD_ABS, PD_SQUARE, PD_SQRT, PD_ROUND, PD_EXP, PD_LOG, PD_TANH, PD_LOGISTIC, PD_MISH, PD_GELU_ERF, PD_GELU_TANH,
    PD_ERF, PD_SIN, PD_COS,
    PD_ADD, PD_SUB, PD_MUL, PD_DIV, PD_MAX, PD_MIN, PD_GE, PD_GT, PD_LE, PD_LT, PD_EQ, PD_NE, PD_PRELU
} pd_operation;
// clang-format on

/* A post-op. From PD_ADD on, it reads alpha * (operand - beta). */
typedef struct {
    pd_operation operation;
    double alpha, beta;
    pd_tensor operand;
} pd_step;

/* For a kernel that finishes on its registers, which needs one dst scale and zero point for all channels: those
   two, and the bounds that come after them, within the range of dst's type. */
typedef struct {
    float dst_scale, dst_zero_point, low, high;
} pd_uniform;

/* dst = store((clamp(steps(real(sum + sum_bias) * scale + bias), low, high) * dst_scale + dst_zero_point)),
   rounding after each operation. Only integer sums have sum_bias, and only a quantized epilogue, as theirs all are,
   has the scales and the zero point. An exact one stores sum + sum_bias + dst_zero_point as int32. Every pd_channels
   points at values, if only neutral ones. It `is_residual` if its one step adds reals that lie as those of dst do. */
typedef struct {
    pd_tensor dst;
    int integer_sums, quantized, exact, has_sum_bias, is_residual, step_count;
    pd_channels sum_bias, scale, bias, dst_scale, dst_zero_point;
    double low, high;
    pd_uniform uniform;
    pd_step steps[PD_MAX_STEPS];
} pd_epilogue;

/* Sums for some channels of some pixels, which lie `pixel_step` apart along the width from position `at`.
   A row of sums is one pixel's channels or, if planar, one channel's pixels. */
typedef struct {
    const char *sums;
    ptrdiff_t row_step;
    int planar;
    ptrdiff_t at[5], channels, pixels, pixel_step;
} pd_block;

/* The tile product, for a fixed number of rows and vectors:

       sum[row][lane] = sum over taps, and k < depth, of
           dot(unit at tap.a[row] + a_offset + k * a_step, unit `lane` at b + tap.b + k * b_step)

   With bytes, the units before each tap's first (k = -1) are the int32 sums of that tap's weights, and
   zero_point times those is taken off. If `accumulate`, what `sums` holds is added. The result goes to `sums` or,
   given an epilogue, through it to dst[row] + dst_offset; that epilogue is not exact, stores the arithmetic's
   own type (any 8-bit one for integers), and has no steps unless it is residual and the arithmetic f32 or f64.
   It leaves out the last vector's `missing_lanes`, which must
   be 0 unless the build masks lanes. All this happens `repeats` times, each `advance` moving its
   pointers on. `prefetch` moves on a step for each k, and is fetched at least every other one.
   A store also prefetches `dst_ahead` further on, unless that is 0. */
typedef struct {
    ptrdiff_t b;
    const char *a[PD_MAX_ROWS];
} pd_tap;

typedef struct {
    const pd_tap *taps;
    ptrdiff_t tap_count, depth, repeats;
    ptrdiff_t a_offset, a_step, a_advance;
    const char *b;
    ptrdiff_t b_step, b_advance;
    char *sums;
    ptrdiff_t sums_step, sums_advance;
    int accumulate, zero_point;
    const pd_epilogue *epilogue;
    char *const *dst;
    ptrdiff_t dst_offset, dst_advance, dst_ahead, channel, missing_lanes;
    const char *prefetch;
    ptrdiff_t prefetch_step;
} pd_tile;

typedef void (*pd_tile_kernel)(const pd_tile *tile);

/* Part of one output line of a depthwise convolution, for at least one vector of channels:

       sum[pixel][c] = sum over kernel lines and taps of
           (src[first_column + pixel * stride + tap * dilation][c] - zero_point[c]) * weights[tap][c]

   Columns outside 0 <= column < width add nothing. The source has the arithmetic's own type, uint8 for integers.
   Weights are float32, float64, int8 for bytes, or for words int16 in the low half of an int32. Both start at
   `channel`. The result goes to `out`: as sums, or through a stepless epilogue as in the tile
   product.

   Given `total`, f32 and f64 take the gradient instead: `out` holds that of the sums, that of each weight is added
   to the weights, and that of a bias to `total`. */
typedef struct {
    const char *src;
    char *weights;
} pd_kernel_line;

typedef struct {
    const pd_kernel_line *lines;
    ptrdiff_t line_count, taps, tap_step;
    ptrdiff_t width, column_step, first_column, stride, dilation;
    ptrdiff_t pixels, channel, channels;
    pd_channels zero_point;
    int zero_point_shift; /* added to each zero point */
    const pd_epilogue *epilogue;
    char *out, *total;
    ptrdiff_t out_step;
    ptrdiff_t src_ahead, out_ahead; /* unless 0, how far on to prefetch the next source and output lines */
} pd_depthwise;

/* Over a rectangle of reals, for up to PD_GRADIENT_TAPS taps:
       sums[tap] += sum of (real at src + offsets[tap]) * (real at diff);  total += sum of diff, unless null. */
typedef struct {
    const char *src, *diff;
    const ptrdiff_t *offsets;
    ptrdiff_t taps, lines, columns, src_line_step, diff_line_step;
    char *sums, *total;
    ptrdiff_t sums_step;
} pd_correlation;

/* One arithmetic on one instruction set. Only f32 and f64 have the members from `copy` on. */
typedef struct {
    const char *isa, *arithmetic;
    int lanes, unit_size, max_vectors, masks_lanes;
    /* How weights are packed: the numbers in a unit, and whether each tap starts with the sums of its weights. */
    int per_unit, has_weight_sums;
    int max_rows[PD_MAX_VECTORS + 1];
    pd_tile_kernel tile[PD_MAX_VECTORS + 1][PD_MAX_ROWS + 1]; /* [vectors][rows] */
    void (*depthwise)(const pd_depthwise *line);
    /* to = from - shift, converted as the epilogue stores. `shift` is null, or int32 zero points, dense or repeated. */
    void (*copy)(pd_matrix to, pd_matrix from, ptrdiff_t rows, ptrdiff_t columns, const pd_matrix *shift);
    void (*finish)(const pd_epilogue *epilogue, const pd_block *block);
    void (*correlate)(const pd_correlation *correlation);
} pd_kernels;

/* An instruction set, with the one that it extends. */
typedef struct {
    const char *name, *parent;
    int supported;
} pd_isa;

enum { PD_MAX_ISAS = 8 };

/* Fills in this machine's instruction sets, from least to most capable, and returns how many there are. */
int pd_list_isas(pd_isa *isas);
