/* Depthwise convolution with channels in the lanes, and its weight gradient. api.h has the contract.

   Both pair the same outputs, source columns and taps. They differ in which of outputs and taps is the sum. */
#pragma once
#include "arithmetic.h"

/* Neighbouring taps meet the same columns, so this many share each load. */
enum { SHARED_TAPS = 3, MAX_PIXELS = 8 };

/* A unit of bytes is one channel's values from several kernel lines, which a single product then takes together. */
enum { STACKED_LINES = IS(bytes) ? 3 : 1, WEIGHT_SIZE = IS(bytes) ? 1 : sizeof(real) };

#ifndef stack_bytes
/* Byte i of each argument, as the three low bytes of lane i. A lane's top byte may be anything. */
INLINE vi32 stack_bytes(const void *first, const void *second, const void *third) {
    return widen_u8(load_low(first, LANES)) | widen_u8(load_low(second, LANES)) << 8 |
           widen_u8(load_low(third, LANES)) << 16;
}
#endif

/* The compile-time constants of a kernel. `stride` is 1 or 2 for a dense kernel with that stride, and 0 for any
   other. `taps` is 0, or the length of a kernel line that reaches at most one column past either end of the source. */
typedef struct {
    int gradient, pixels, stride, taps;
} variant;

/* Neighbouring tiles of one line. Offsets and the column are those of the first tile's first useful tap. */
typedef struct {
    ptrdiff_t repeats, src_offset, weights_offset, first_column, triples, singles;
    char *out;
} tile_run;

/* Where one vector of channels has got to in a kernel line. Its first `overlap` lanes were done before.
   Stacked lines lie at these offsets, and `stacked` masks those that exist. */
typedef struct {
    const char *src;
    char *weights;
    ptrdiff_t column, overlap, src_offsets[STACKED_LINES], weights_offsets[STACKED_LINES];
    vi32 zero_point, stacked;
} cursor;

INLINE vsum load_source(const char *from, const cursor *at) {
#if IS(bytes)
    return stack_bytes(from, from + at->src_offsets[1], from + at->src_offsets[2]);
#elif IS(words)
    return widen_u8(load_low(from, LANES)) - at->zero_point;
#else
    return load_as_real(OWN_TYPE, from, LANES);
#endif
}

INLINE vsum load_weights(const char *from, const cursor *at) {
#if IS(bytes)
    return stack_bytes(from, from + at->weights_offsets[1], from + at->weights_offsets[2]) & at->stacked;
#else
    return (vsum)load(from);
#endif
}

INLINE vsum add_lane_products(vsum sums, vsum source, vsum factor) {
#if INTEGER
    return add_products(sums, source, factor);
#else
    return multiply_add(source, factor, sums);
#endif
}

INLINE void add_new_lanes(char *to, vsum v, ptrdiff_t overlap) {
    vbits lane;
    UNROLLED(i, LANES) lane[i] = i;
    store(to, load(to) + (vreal)((vbits)v & (lane >= (int32_t)overlap)));
}

/* Take `taps` taps, and move past them. Load i, which is `spacing` columns on from load i - 1, meets tap t of
   pixel p where i = p * stride + t. Unless `checked`, only the first and last load can be outside the line.

   Bytes have no room to subtract the zero point. So it stands in for padding, and one more output, the last, sums
   what it adds to each of the others. */
INLINE void take_taps(vsum *outputs, const pd_depthwise *d, cursor *at, const variant v, const int taps,
                      const int checked) {
    /* A lone tap loads only the columns that its pixels meet, whatever the stride. */
    const int every_column = taps > 1 || v.taps;
    const int stride = every_column ? v.stride : 1;
    const int loads = (v.pixels - 1) * stride + taps;
    const ptrdiff_t spacing = every_column ? 1 : d->stride;
    const ptrdiff_t step = spacing * d->column_step;
    const char *src = at->src;
    vsum w[SHARED_TAPS];
    UNROLLED(t, taps) {
        w[t] = v.gradient ? (vsum){0} : load_weights(at->weights + t * d->tap_step, at);
        if (IS(bytes)) outputs[v.pixels] = add_lane_products(outputs[v.pixels], (vsum)at->zero_point, w[t]);
    }
    UNROLLED(i, loads) {
        const int may_be_outside = checked || i == 0 || i == loads - 1;
        const int inside = !may_be_outside || (size_t)(at->column + i * spacing) < (size_t)d->width;
        if (inside || IS(bytes)) {
            vsum x = inside ? load_source(src, at) : (vsum)at->zero_point;
            if (taps > 1) IN_REGISTER(x);
            UNROLLED(t, taps) {
                const int p = (i - t) / stride;
                if (i < t || (i - t) % stride || p >= v.pixels) continue;
                if (v.gradient)
                    w[t] = add_lane_products(w[t], x, outputs[p]);
                else
                    outputs[p] = add_lane_products(outputs[p], x, w[t]);
            }
        }
        src = stepped(src, step);
    }
    if (v.gradient)
        UNROLLED(t, taps) add_new_lanes(at->weights + t * d->tap_step, w[t], at->overlap);
    const ptrdiff_t columns = taps > 1 ? taps : d->dilation;
    at->column += columns;
    at->src += columns * d->column_step;
    at->weights += taps * d->tap_step;
}

INLINE void take_line(vsum *outputs, const pd_depthwise *d, const tile_run *run, ptrdiff_t line, ptrdiff_t c, cursor at,
                      const variant v) {
    at.src = d->lines[line].src + run->src_offset + c * pd_size(OWN_TYPE);
    at.weights = d->lines[line].weights + run->weights_offset + c * WEIGHT_SIZE;
    const ptrdiff_t stacked = smaller(d->line_count - line, STACKED_LINES);
    at.stacked = splat_int((1 << 8 * stacked) - 1);
    UNROLLED(i, STACKED_LINES) {
        const pd_kernel_line *const other = &d->lines[line + smaller(i, stacked - 1)];
        at.src_offsets[i] = other->src - d->lines[line].src;
        at.weights_offsets[i] = other->weights - d->lines[line].weights;
    }
    if (v.taps) return take_taps(outputs, d, &at, v, v.taps, 0);
    for (ptrdiff_t i = 0; v.stride && i < run->triples; i++)
        if (at.column < -1 || at.column + (v.pixels - 1) * v.stride + SHARED_TAPS - 1 > d->width)
            take_taps(outputs, d, &at, v, SHARED_TAPS, 1);
        else
            take_taps(outputs, d, &at, v, SHARED_TAPS, 0);
    for (ptrdiff_t i = 0; i < run->singles; i++)
        if (at.column < -d->stride || at.column + (v.pixels - 2) * d->stride >= d->width)
            take_taps(outputs, d, &at, v, 1, 1);
        else
            take_taps(outputs, d, &at, v, 1, 0);
}

INLINE void prefetch_pixels(const char *pixel, ptrdiff_t step, const int count) {
    UNROLLED(i, count) {
        __builtin_prefetch(pixel, 0, 2);
        pixel = stepped(pixel, step);
    }
}

INLINE void prefetch_next_line(const pd_depthwise *d, const tile_run *run, ptrdiff_t c, const char *out,
                               const variant v) {
    const char *src = d->lines[d->line_count - 1].src + run->src_offset + c * pd_size(OWN_TYPE);
    for (int line = 0; line < v.stride; line++) {
        src += d->src_ahead;
        prefetch_pixels(src, d->column_step, v.pixels * v.stride);
    }
    prefetch_pixels(out + d->out_ahead, d->out_step, v.pixels);
}

INLINE void depthwise_vector(const pd_depthwise *d, const tile_run *run, ptrdiff_t c, ptrdiff_t overlap,
                             const variant v) {
    const ptrdiff_t channel = d->channel + c, step = d->out_step;
    vi32 zero_point = INTEGER ? channel_integers(d->zero_point, channel, LANES) + d->zero_point_shift : (vi32){0};
    if (IS(bytes)) zero_point *= 0x010101; /* once for each stacked line */
    char *out = run->out + c * (d->epilogue ? pd_size(OWN_TYPE) : (ptrdiff_t)sizeof(real));
    if (d->src_ahead && d->line_count) prefetch_next_line(d, run, c, out, v);
    vsum outputs[MAX_PIXELS + 1], total = starting_sums(d->epilogue, channel, LANES);
    UNROLLED(p, v.pixels) outputs[p] = total;
    outputs[v.pixels] = (vsum){0};
    if (v.gradient) {
        UNROLLED(p, v.pixels) {
            outputs[p] = (vsum)load(out);
            total += outputs[p];
            out = stepped(out, step);
        }
        add_new_lanes(d->total + c * sizeof(real), total, overlap);
    }
    const cursor first = {.column = run->first_column, .overlap = overlap, .zero_point = zero_point};
    /* With stride 2 most loads miss, and the hardware's prefetcher can follow a load only if it keeps to one line. */
    if (!IS(bytes) && v.taps && v.stride == 2 && v.pixels > MAX_PIXELS / 2 && d->line_count == 3)
        UNROLLED(line, 3) take_line(outputs, d, run, line, c, first, v);
    else
        for (ptrdiff_t line = 0; line < d->line_count; line += STACKED_LINES)
            take_line(outputs, d, run, line, c, first, v);
    if (v.gradient) return;
    if (IS(bytes))
        UNROLLED(p, v.pixels) outputs[p] -= outputs[v.pixels];
    if (d->epilogue) {
        const affine a = load_own_affine(d->epilogue, channel, LANES);
        UNROLLED(p, v.pixels) outputs[p] = bounded(&a, biased(&a, outputs[p]));
        UNROLLED(p, v.pixels) {
            store_finished(out, outputs[p], LANES);
            out = stepped(out, step);
        }
    } else {
        UNROLLED(p, v.pixels) {
            store(out, (vreal)outputs[p]);
            out = stepped(out, step);
        }
    }
}

INLINE void depthwise_tiles(const pd_depthwise *d, tile_run run, const variant v) {
    for (; run.repeats--; run.out += v.pixels * d->out_step) {
        for (ptrdiff_t next = 0; next < d->channels; next += LANES) {
            const ptrdiff_t c = smaller(next, d->channels - LANES); /* a last, partial vector overlaps the one before */
            depthwise_vector(d, &run, c, next - c, v);
        }
        run.first_column += v.pixels * d->stride;
        run.src_offset += v.pixels * d->stride * d->column_step;
    }
}

// clang-format off
#define EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4) \
    X(__VA_ARGS__, 5) X(__VA_ARGS__, 6) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)
#define EACH_STRIDE(X, g) EACH_WIDTH(X, g, 0, 0) EACH_WIDTH(X, g, 1, 0) EACH_WIDTH(X, g, 2, 0) \
    EACH_WIDTH(X, g, 1, 3) EACH_WIDTH(X, g, 2, 3)
/* Lines of one and two taps are the phases of backward data at stride 2. */
#define EACH_DEPTHWISE(X) EACH_STRIDE(X, 0) EACH_WIDTH(X, 0, 1, 1) EACH_WIDTH(X, 0, 1, 2) EACH_STRIDE(X, 1)
#define IS_BUILT(gradient) (!gradient || PLAIN_FLOATS)
#define NAME(gradient, stride, taps, pixels) depthwise_##gradient##stride##taps##_##pixels
#define DEFINE_DEPTHWISE(gradient, stride, taps, pixels) \
    static void NAME(gradient, stride, taps, pixels)(const pd_depthwise *restrict d, const tile_run *run) { \
        if (IS_BUILT(gradient)) depthwise_tiles(d, *run, (variant){gradient, pixels, stride, taps}); }
#define LIST_DEPTHWISE(gradient, stride, taps, pixels) \
    [gradient][stride][taps][pixels] = IS_BUILT(gradient) ? NAME(gradient, stride, taps, pixels) : NULL,

EACH_DEPTHWISE(DEFINE_DEPTHWISE)
static void (*const depthwise_table[2][3][SHARED_TAPS + 1][MAX_PIXELS + 1])(const pd_depthwise *, const tile_run *) = {
    EACH_DEPTHWISE(LIST_DEPTHWISE)
};
// clang-format on

/* Whether a kernel is built for exactly these taps, and they reach at most one column past either end of the source. */
INLINE int is_short_line(const pd_depthwise *d, ptrdiff_t gradient, ptrdiff_t stride) {
    if (d->taps > SHARED_TAPS || !depthwise_table[gradient][stride][d->taps][1]) return 0;
    const ptrdiff_t last_column = d->first_column + (d->pixels - 1) * d->stride + d->taps - 1;
    return d->first_column >= -1 && last_column <= d->width;
}

/* Cut the pixels into tiles of nearly equal width, the wider ones first. */
static void depthwise(const pd_depthwise *d) {
    const ptrdiff_t stride = d->dilation == 1 && d->stride <= 2 ? d->stride : 0;
    const ptrdiff_t gradient = d->total != NULL;
    const ptrdiff_t taps = is_short_line(d, gradient, stride) ? d->taps : 0;
    ptrdiff_t tiles = (d->pixels + MAX_PIXELS - 1) / MAX_PIXELS;
    for (ptrdiff_t pixel = 0; tiles;) {
        const ptrdiff_t pixels = (d->pixels - pixel + tiles - 1) / tiles;
        const ptrdiff_t tiles_this_wide = d->pixels - pixel - (pixels - 1) * tiles;
        const ptrdiff_t first = d->first_column + pixel * d->stride, last = first + (pixels - 1) * d->stride;
        /* The taps from low to high are those that meet more than padding. */
        ptrdiff_t low = 0, high = d->taps;
        while (!taps && low < high && last + low * d->dilation < 0) low++;
        while (!taps && low < high && first + (high - 1) * d->dilation >= d->width) high--;
        const tile_run run = {
            .repeats = taps ? tiles_this_wide : 1,
            .first_column = first + low * d->dilation,
            .src_offset = (first + low * d->dilation) * d->column_step,
            .weights_offset = low * d->tap_step,
            .triples = stride ? (high - low) / SHARED_TAPS : 0,
            .singles = stride ? (high - low) % SHARED_TAPS : high - low,
            .out = d->out + pixel * d->out_step,
        };
        depthwise_table[gradient][stride][taps][pixels](d, &run);
        pixel += run.repeats * pixels;
        tiles -= run.repeats;
    }
}
