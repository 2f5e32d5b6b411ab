/* The whole epilogue, over a block of sums that is still in cache. */
#pragma once
#include "affine.h"
#include "copy.h"
#include "post_ops.h"

/* The part of a tensor that a block covers, with the block's rows and columns. */
INLINE pd_matrix under_block(const pd_tensor *tensor, const pd_block *block) {
    pd_matrix m = {tensor->data, tensor->type, tensor->stride[4] * block->pixel_step, tensor->stride[1]};
    UNROLLED(axis, 5) m.data += block->at[axis] * tensor->stride[axis];
    return block->planar ? flipped(m) : m;
}

typedef struct {
    ptrdiff_t rows, columns, channel;
    int planar;
} extent;

enum { BEFORE = 1, AFTER = 2 };
/* Planar blocks come from whole arrays, which may not be in cache. This many bytes cover the latency of memory. */
enum { AHEAD = 2048 };

/* Apply the steps before the post-ops, after them, or both, between matrices with dense rows. The outer loop
   runs over channels, so that their parameters stay in registers. */
INLINE void affine_pass(const pd_epilogue *e, const int parts, const pd_type type, pd_matrix to, pd_matrix from,
                        extent size) {
    const int integer_sums = !IS(f64) && e->integer_sums, exact = type == PD_S32 && e->exact;
    const int quantized = integer_sums || e->quantized;
    const ptrdiff_t channels = size.planar ? size.rows : size.columns, pixels = size.planar ? size.columns : size.rows;
    const ptrdiff_t channel_step = size.planar ? 1 : LANES, pixel_step = size.planar ? LANES : 1;
    if (size.planar) to = flipped(to), from = flipped(from);

    for (ptrdiff_t c = 0; c < channels; c += channel_step) {
        const ptrdiff_t channel = size.channel + c, channel_lanes = size.planar ? 0 : channels - c;
        affine a = load_affine(e, quantized, channel, channel_lanes);
        if (type >= PD_U8) limit_affine(&a, lowest(type), highest(type));
        vi32 offset = integer_sums ? channel_integers(e->sum_bias, channel, channel_lanes) : (vi32){0};
        if (exact) offset += channel_integers(e->dst_zero_point, channel, channel_lanes);

        for (ptrdiff_t p = 0; p < pixels; p += pixel_step) {
            const ptrdiff_t lanes = size.planar ? pixels - p : channel_lanes;
            char *target = part_of(to, p, c).data;
            vreal v = load_as_real(REAL_TYPE, part_of(from, p, c).data, lanes);
            if (exact) {
                store_lanes(target, (vi32)v + offset, lanes, sizeof(int32_t));
                continue;
            }
            if (parts & BEFORE && quantized && !integer_sums) v *= a.scale;
            if (parts & BEFORE) v = before_post_ops(&a, integer_sums, (vreal)((vi32)v + offset));
            if (parts & AFTER) v = after_post_ops(&a, quantized, v);
            store_in_range(type, target, v, parts & AFTER ? lanes : LANES);
        }
    }
}

static void last_pass(const pd_epilogue *e, pd_matrix to, pd_matrix from, extent size){
#define PASS(type)                                                                                                     \
    e->step_count ? affine_pass(e, AFTER, type, to, from, size) : affine_pass(e, BEFORE | AFTER, type, to, from, size)
    SWITCH_ON_TYPE(to.type, PASS)}

/* A bias of -0.0 stands for none. */
INLINE int has_bias(const pd_epilogue *e) {
    const real *bias = e->bias.values;
    return e->bias.per_channel || *bias != 0 || !__builtin_signbit(*bias);
}

/* The first pass for sums that are not scaled, into rows of whole vectors. */
static void add_bias(vreal *to, pd_matrix from, pd_channels bias, extent size) {
    const ptrdiff_t vectors = whole_vectors(size.columns) / LANES;
    if (size.planar || !bias.per_channel) {
        for (ptrdiff_t r = 0; r < size.rows; r++) {
            const vreal added = channel_values(bias, size.channel + r, 0);
            for (ptrdiff_t c = 0; c < size.columns; c += LANES)
                *to++ = load_reals(part_of(from, r, c).data, size.columns - c) + added;
        }
        return;
    }
    for (ptrdiff_t c = 0; c < size.columns; c += LANES, to++) {
        const vreal added = channel_values(bias, size.channel + c, size.columns - c);
        for (ptrdiff_t r = 0; r < size.rows; r++)
            to[r * vectors] = load_reals(part_of(from, r, c).data, size.columns - c) + added;
    }
}

INLINE int is_scaled(const pd_epilogue *e) { return e->integer_sums || e->quantized; }
INLINE int has_rows_of_reals(pd_matrix m) { return m.type == REAL_TYPE && has_dense_rows(m); }

/* A step's operand as `apply_binary` takes it, converted into `spare` if it must be. */
INLINE pd_matrix operand_under(const pd_step *step, const pd_block *block, extent size, vreal *spare) {
    const pd_matrix operand = under_block(&step->operand, block);
    if (operand.type == REAL_TYPE && (has_dense_rows(operand) || !operand.column_step)) return operand;
    const ptrdiff_t rows = operand.row_step ? size.rows : 1, columns = operand.column_step ? size.columns : 1;
    pd_matrix converted = {(char *)spare, REAL_TYPE, operand.row_step ? columns * sizeof(real) : 0, sizeof(real)};
    copy(converted, operand, rows, columns, NULL);
    if (!operand.column_step) converted.column_step = 0;
    return converted;
}

/* A block of at most BUFFER sums, once its rows are rounded up to whole vectors. Where they can, the first step reads
   the sums and the last writes the result, so that waiting for memory overlaps with their arithmetic. */
static void finish_part(const pd_epilogue *e, const pd_block *block, extent size) {
    vreal values[BUFFER / LANES], operand_values[BUFFER / LANES];
    const pd_matrix dst = under_block(&e->dst, block);
    pd_matrix current = {(char *)block->sums, REAL_TYPE, block->row_step, sizeof(real)};
    pd_matrix buffer = {(char *)values, REAL_TYPE, whole_vectors(size.columns) * sizeof(real), sizeof(real)};
    if (e->step_count && (is_scaled(e) || has_bias(e))) {
        is_scaled(e) ? affine_pass(e, BEFORE, REAL_TYPE, buffer, current, size)
                     : add_bias(values, current, e->bias, size);
        current = buffer;
    }
    for (const pd_step *step = e->steps, *end = step + e->step_count; step < end; step++) {
        const int stores = step + 1 == end && has_rows_of_reals(dst) && !is_scaled(e);
        const pd_matrix to = stores ? dst : buffer;
        const pass p = {
            .to = to.data,
            .from = current.data,
            .to_step = to.row_step,
            .from_step = current.row_step,
            .rows = size.rows,
            .columns = size.columns,
            .ahead = block->planar ? AHEAD : 0,
            .operand = step->operation < PD_ADD ? (pd_matrix){0} : operand_under(step, block, size, operand_values),
            .clamps = stores && (e->low > -INFINITE || e->high < INFINITE),
            .low = e->low,
            .high = e->high,
        };
        step->operation < PD_ADD ? apply_eltwise(step, p) : apply_binary(step, p);
        if (stores) return;
        current = buffer;
    }

    if (has_dense_rows(dst)) return last_pass(e, dst, current, size);
    buffer.type = e->exact ? PD_S32 : REAL_TYPE;
    last_pass(e, buffer, current, size);
    copy(dst, buffer, size.rows, size.columns, NULL);
}

/* Long rows stream best. But a transposition needs whole squares, and values for each channel repay loading only over
   many pixels. */
INLINE int prefers_squares(const pd_epilogue *e, const pd_block *block) {
    int prefers = needs_transpose(under_block(&e->dst, block)) || (!block->planar && (is_scaled(e) || !e->step_count));
    for (const pd_step *step = e->steps; step < e->steps + e->step_count; step++)
        prefers |= step->operation >= PD_ADD && needs_transpose(under_block(&step->operand, block));
    return prefers;
}

static void finish(const pd_epilogue *e, const pd_block *block) {
    const int planar = block->planar;
    const ptrdiff_t rows = planar ? block->channels : block->pixels, columns = planar ? block->pixels : block->channels;
    if (!rows || !columns) return;
    const int is_cut = columns > BUFFER_WIDTH && rows > 1 && prefers_squares(e, block);
    const ptrdiff_t width = smaller(whole_vectors(columns), !is_cut ? BUFFER : rows > 4 ? BUFFER_WIDTH : BUFFER / 4);
    const ptrdiff_t height = width <= BUFFER_WIDTH ? BUFFER / BUFFER_WIDTH : BUFFER / (int)width;
    for (ptrdiff_t r = 0; r < rows; r += height)
        for (ptrdiff_t c = 0; c < columns; c += width) {
            pd_block part = *block;
            part.sums += r * block->row_step + c * sizeof(real);
            part.at[1] += planar ? r : c;
            part.at[4] += (planar ? c : r) * block->pixel_step;
            finish_part(e, &part, (extent){smaller(rows - r, height), smaller(columns - c, width), part.at[1], planar});
        }
}
