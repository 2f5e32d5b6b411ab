/* The whole epilogue, over a block of sums that is still in cache. */
#pragma once
#include "post_ops.h"

/* The part of a tensor that a block covers, with the block's rows and columns. */
INLINE pd_matrix under_block(const pd_tensor *tensor, const pd_block *block) {
    pd_matrix m = {tensor->data, tensor->type, tensor->stride[4] * block->pixel_step, tensor->stride[1]};
    UNROLLED(axis, 5) m.data += block->at[axis] * tensor->stride[axis];
    return block->planar ? flipped(m) : m;
}

/* The post-ops, with at most four instructions before them and three after. */
enum { MAX_INSTRUCTIONS = PD_MAX_STEPS + 7 };

INLINE instruction with_channels(int operation, pd_channels of, pd_type type, const pd_block *block) {
    const ptrdiff_t step = of.per_channel ? pd_size(type) : 0;
    const pd_matrix values = {(char *)of.values + block->at[1] * step, type, 0, step};
    return (instruction){operation, 1, 0, block->planar ? flipped(values) : values};
}

/* A bias of -0.0 stands for none. */
INLINE int has_bias(const pd_epilogue *e) {
    const real *bias = e->bias.values;
    return e->bias.per_channel || *bias != 0 || !__builtin_signbit(*bias);
}

/* Quantising clips and then rounds, which takes half as long when the values are known to be small. */
INLINE int rounds_small_values(const pd_step *step, const pd_step *first) {
    if (step == first || step->operation != PD_ROUND || step[-1].operation != PD_CLIP) return 0;
    return __builtin_fabs(step[-1].alpha) < 0x1p22 && __builtin_fabs(step[-1].beta) < 0x1p22;
}

/* Write out the epilogue for a block, and return the end of the list. */
INLINE instruction *list_instructions(instruction *next, const pd_epilogue *e, const pd_block *block) {
    const int is_scaled = e->integer_sums || e->quantized;
    if (e->has_sum_bias) *next++ = with_channels(ADD_INTEGERS, e->sum_bias, REAL_TYPE, block);
    if (e->exact) {
        *next++ = with_channels(ADD_INTEGERS, e->dst_zero_point, REAL_TYPE, block);
        return next;
    }
    if (e->integer_sums) *next++ = (instruction){.operation = TO_REALS};
    if (is_scaled) *next++ = with_channels(PD_MUL, e->scale, REAL_TYPE, block);
    if (has_bias(e)) *next++ = with_channels(PD_ADD, e->bias, REAL_TYPE, block);
    for (const pd_step *step = e->steps; step < e->steps + e->step_count; step++, next++) {
        next->operation = rounds_small_values(step, e->steps) ? ROUND_SMALL : (int)step->operation;
        next->alpha = step->alpha, next->beta = step->beta;
        if (step->operation >= PD_ADD) next->operand = under_block(&step->operand, block);
    }
    /* The dst scale is positive, so this gives what kernels get by clamping after it, to scaled bounds. */
    if (e->low > -INFINITE || e->high < INFINITE) *next++ = (instruction){PD_CLIP, e->low, e->high, {0}};
    if (is_scaled && (e->dst_scale.per_channel || e->dst_zero_point.per_channel)) {
        *next++ = with_channels(PD_MUL, e->dst_scale, REAL_TYPE, block);
        *next++ = with_channels(PD_ADD, e->dst_zero_point, PD_S32, block);
    } else if (is_scaled) {
        const real scale = *(const real *)e->dst_scale.values, zero_point = *(const int32_t *)e->dst_zero_point.values;
        *next++ = (instruction){PD_LINEAR, scale, zero_point, {0}};
    }
    return next;
}

INLINE int has_transposed_operand(const instruction *step) {
    return step->operation >= PD_ADD && needs_transpose(step->operand);
}

/* The end of the instructions from `step` that one pass can take. There is room to transpose one operand. */
INLINE const instruction *end_of_pass(const instruction *step, const instruction *end) {
    if (is_long(step->operation)) return step + 1;
    if (step + 1 < end && is_long(step[1].operation) && is_plain_operation(step)) return step + 2;
    for (int transposed = 0; step < end && !is_long(step->operation); step++)
        if ((transposed += has_transposed_operand(step)) > 1) break;
    return step;
}

/* One part of at most BUFFER values, in as few passes as can be. The first reads the sums and, where it can, the last
   writes the result, so that waiting for memory overlaps with their arithmetic. */
static void run_through_buffers(const pass *whole, ptrdiff_t row, ptrdiff_t column, ptrdiff_t rows, ptrdiff_t columns) {
    vreal values[BUFFER / LANES], operand_values[BUFFER / LANES];
    const pd_matrix dst = part_of(whole->to, row, column);
    const pd_matrix buffer = {(char *)values, REAL_TYPE, whole_vectors(columns) * sizeof(real), sizeof(real)};
    const pd_matrix spare = {(char *)operand_values, REAL_TYPE, buffer.row_step, sizeof(real)};
    instruction list[MAX_INSTRUCTIONS];
    pass p = {.from = part_of(whole->from, row, column), .first = list};
    for (const instruction *step = whole->first; step < whole->end; p.from = buffer) {
        instruction *next = list;
        for (const instruction *end = end_of_pass(step, whole->end); step < end; step++, next++) {
            *next = *step;
            if (step->operation >= PD_ADD) next->operand = part_of(step->operand, row, column);
            if (!has_transposed_operand(step)) continue;
            copy(spare, next->operand, rows, columns, NULL);
            next->operand = spare;
        }
        const int has_long = is_long(next[-1].operation);
        const int stores = step == whole->end && has_dense_rows(dst) && (!has_long || dst.type == REAL_TYPE);
        p.to = stores ? dst : buffer, p.end = next;
        has_long ? run_one_loop(&p, rows, columns) : run_short(&p, rows, columns);
        if (stores) return;
    }
    copy(dst, p.from, rows, columns, NULL);
}

static void finish(const pd_epilogue *e, const pd_block *block) {
    const int planar = block->planar;
    const ptrdiff_t rows = planar ? block->channels : block->pixels, columns = planar ? block->pixels : block->channels;
    if (!rows || !columns) return;
    instruction list[MAX_INSTRUCTIONS];
    const pd_matrix sums = {(char *)block->sums, REAL_TYPE, block->row_step, sizeof(real)};
    pass p = {under_block(&e->dst, block), sums, list, list_instructions(list, e, block)};
    if (e->exact) p.to.type = REAL_TYPE; /* bits */

    int transposes = needs_transpose(p.to), has_long = 0;
    for (const instruction *step = list; step < p.end; step++)
        transposes |= has_transposed_operand(step), has_long |= is_long(step->operation);
    if (!transposes && has_dense_rows(p.to)) {
        const int repays_own_loop = has_long || columns >= 2 * HELD * LANES;
        if (repays_own_loop && p.to.type == REAL_TYPE && is_one_loop(list, p.end))
            return run_one_loop(&p, rows, columns);
        if (!has_long) return run_short(&p, rows, columns);
    }

    /* Long rows stream best, but a transposition needs whole squares. */
    const int is_cut = transposes && rows > 1;
    const ptrdiff_t width = smaller(whole_vectors(columns), !is_cut ? BUFFER : rows > 4 ? BUFFER_WIDTH : BUFFER / 4);
    const ptrdiff_t height = width <= BUFFER_WIDTH ? BUFFER / BUFFER_WIDTH : BUFFER / (int)width;
    for (ptrdiff_t r = 0; r < rows; r += height)
        for (ptrdiff_t c = 0; c < columns; c += width)
            run_through_buffers(&p, r, c, smaller(rows - r, height), smaller(columns - c, width));
}
