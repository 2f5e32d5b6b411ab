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

static void last_pass(const pd_epilogue *e, pd_matrix to, pd_matrix from, extent size) {
#define PASS(type)                                                                                                     \
    e->step_count ? affine_pass(e, AFTER, type, to, from, size) : affine_pass(e, BEFORE | AFTER, type, to, from, size)
    SWITCH_ON_TYPE(to.type, PASS)
}

/* A block of at most BUFFER sums, once its rows are rounded up to whole vectors. */
static void finish_part(const pd_epilogue *e, const pd_block *block, extent size) {
    vreal values[BUFFER / LANES], operand_values[BUFFER / LANES];
    const ptrdiff_t vectors = whole_vectors(size.columns) / LANES;
    pd_matrix current = {(char *)block->sums, REAL_TYPE, block->row_step, sizeof(real)};
    pd_matrix buffer = {(char *)values, REAL_TYPE, vectors * VECTOR_BYTES, sizeof(real)};
    if (e->step_count) {
        affine_pass(e, BEFORE, REAL_TYPE, buffer, current, size);
        current = buffer;
    }
    for (const pd_step *step = e->steps; step < e->steps + e->step_count; step++) {
        if (step->operation < PD_ADD) {
            apply_eltwise(step, values, size.rows * vectors);
            continue;
        }
        pd_matrix operand = under_block(&step->operand, block);
        if (operand.type != REAL_TYPE || !has_dense_rows(operand) || size.columns % LANES) {
            const pd_matrix converted = {(char *)operand_values, REAL_TYPE, operand.row_step ? buffer.row_step : 0,
                                         sizeof(real)};
            copy(converted, operand, operand.row_step ? size.rows : 1, size.columns, NULL);
            operand = converted;
        }
        apply_binary(step, values, operand.data, operand.row_step, size.rows, vectors);
    }

    const pd_matrix dst = under_block(&e->dst, block);
    if (has_dense_rows(dst)) return last_pass(e, dst, current, size);
    buffer.type = e->exact ? PD_S32 : REAL_TYPE;
    last_pass(e, buffer, current, size);
    copy(dst, buffer, size.rows, size.columns, NULL);
}

static void finish(const pd_epilogue *e, const pd_block *block) {
    const int planar = block->planar;
    const ptrdiff_t rows = planar ? block->channels : block->pixels, columns = planar ? block->pixels : block->channels;
    /* Parts have whole squares to transpose where there are enough rows, and long rows where there are not. */
    const ptrdiff_t width = smaller(whole_vectors(columns), rows > 4 ? BUFFER_WIDTH : BUFFER / 4);
    const ptrdiff_t height = width > BUFFER_WIDTH ? 4 : BUFFER / BUFFER_WIDTH;
    for (ptrdiff_t r = 0; r < rows; r += height)
        for (ptrdiff_t c = 0; c < columns; c += width) {
            pd_block part = *block;
            part.sums += r * block->row_step + c * sizeof(real);
            part.at[1] += planar ? r : c;
            part.at[4] += (planar ? c : r) * block->pixel_step;
            finish_part(e, &part, (extent){smaller(rows - r, height), smaller(columns - c, width), part.at[1], planar});
        }
}
