/* Copies of a matrix between any two types and layouts. Staging, packing and the epilogue all use this one. */
#pragma once
#include "shuffles.h"
#include "storage.h"

/* Elements in a buffer on the stack: small enough that a few stay in L1. */
enum { BUFFER = 2048, BUFFER_WIDTH = 64 };

static const int32_t no_shift = 0;

// clang-format off
/* Swap the off-diagonal squares of this size. Doing so for every power of two transposes the whole. */
#define SWAP_SQUARES(v, size) UNROLLED(i, LANES - size) if (!(i & size)) { \
    const vreal upper = v[i], lower = v[(i + size) % LANES]; \
    v[i] = __builtin_shufflevector(upper, lower, EACH_LANE(UPPER_ROW, size)); \
    v[(i + size) % LANES] = __builtin_shufflevector(upper, lower, EACH_LANE(LOWER_ROW, size)); }
// clang-format on

INLINE void transpose_square(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step, ptrdiff_t rows,
                             ptrdiff_t columns) {
    vreal v[LANES];
    UNROLLED(i, LANES) v[i] = i < columns ? (vreal)load_low(from + i * from_step, rows * sizeof(real)) : (vreal){0};
    SWAP_SQUARES(v, 8) SWAP_SQUARES(v, 4) SWAP_SQUARES(v, 2) SWAP_SQUARES(v, 1);
    UNROLLED(i, LANES)
        if (i < rows) store_low(to + i * to_step, (vi32)v[i], columns * sizeof(real));
}

/* A square would be mostly empty for pixels of a few channels. Compilers turn these loops into shuffles. */
INLINE void interleave(real *restrict pixels, const char *restrict planes, ptrdiff_t step, ptrdiff_t count,
                       const int channels) {
    for (ptrdiff_t i = 0; i < count; i++)
        UNROLLED(c, channels) pixels[i * channels + c] = ((const real *)(planes + c * step))[i];
}

INLINE void separate(char *restrict planes, ptrdiff_t step, const real *restrict pixels, ptrdiff_t count,
                     const int channels) {
    UNROLLED(c, channels)
        for (ptrdiff_t i = 0; i < count; i++) ((real *)(planes + c * step))[i] = pixels[i * channels + c];
}

/* to[row][column] = from[column][row], for reals. */
static void transpose(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step, ptrdiff_t rows,
                      ptrdiff_t columns) {
#define NARROW(n)                                                                                                      \
    if (columns == n && to_step == n * sizeof(real)) return interleave((real *)to, from, from_step, rows, n);          \
    if (rows == n && from_step == n * sizeof(real)) return separate(to, to_step, (const real *)from, columns, n);
    NARROW(2) NARROW(3) NARROW(4);
    for (ptrdiff_t r = 0; r < rows; r += LANES)
        for (ptrdiff_t c = 0; c < columns; c += LANES) {
            char *square = to + r * to_step + c * sizeof(real);
            const char *source = from + c * from_step + r * sizeof(real);
            if (r + LANES <= rows && c + LANES <= columns)
                transpose_square(square, to_step, source, from_step, LANES, LANES);
            else
                transpose_square(square, to_step, source, from_step, smaller(rows - r, LANES),
                                 smaller(columns - c, LANES));
        }
}

INLINE void read_typed(pd_type type, char *to, ptrdiff_t step, pd_matrix from, ptrdiff_t rows, ptrdiff_t columns) {
    const ptrdiff_t size = pd_size(type);
    for (; rows--; to += step, from.data += from.row_step)
        for (ptrdiff_t c = 0; c < columns; c += LANES) {
            const char *source = from.data + c * from.column_step;
            char gathered[LANES * sizeof(double)] __attribute__((aligned(VECTOR_BYTES)));
            vreal v;
            if (from.column_step == 0) {
                v = splat(load_as_real(type, source, 1)[0]);
            } else {
                for (int i = 0; from.column_step != size && i < smaller(columns - c, LANES); i++)
                    memcpy(gathered + i * size, source + i * from.column_step, size);
                v = load_as_real(type, from.column_step == size ? source : gathered, columns - c);
            }
            store_lanes(to + c * sizeof(real), (vi32)v, columns - c, sizeof(real));
        }
}

INLINE void write_typed(pd_type type, pd_matrix to, const char *from, ptrdiff_t step, ptrdiff_t rows,
                        ptrdiff_t columns) {
    const ptrdiff_t size = pd_size(type);
    for (; rows--; to.data += to.row_step, from += step)
        for (ptrdiff_t c = 0; c < columns; c += LANES) {
            char *target = to.data + c * to.column_step;
            char scattered[LANES * sizeof(double)] __attribute__((aligned(VECTOR_BYTES)));
            const vreal v = load_as_real(REAL_TYPE, from + c * sizeof(real), columns - c);
            store_from_real(type, to.column_step == size ? target : scattered, v, columns - c);
            for (int i = 0; to.column_step != size && i < smaller(columns - c, LANES); i++)
                memcpy(target + i * to.column_step, scattered + i * size, size);
        }
}

/* Reals with gaps between them, such as one phase of a stride. */
static void copy_singly(pd_matrix to, pd_matrix from, ptrdiff_t rows, ptrdiff_t columns) {
    for (; rows--; to.data += to.row_step, from.data += from.row_step)
#pragma GCC unroll 8
        for (ptrdiff_t c = 0; c < columns; c++)
            memcpy(to.data + c * to.column_step, from.data + c * from.column_step, sizeof(real));
}

/* Into rows of reals, `step` apart. */
static void read_rows(char *to, ptrdiff_t step, pd_matrix from, ptrdiff_t rows, ptrdiff_t columns) {
    if (from.type == REAL_TYPE && from.column_step && from.column_step != sizeof(real))
        return copy_singly((pd_matrix){to, REAL_TYPE, step, sizeof(real)}, from, rows, columns);
    if (step == columns * (ptrdiff_t)sizeof(real) && from.row_step == columns * from.column_step)
        columns *= rows, rows = 1;
#define READ(type) read_typed(type, to, step, from, rows, columns)
    SWITCH_ON_TYPE(from.type, READ)
}

static void write_rows(pd_matrix to, const char *from, ptrdiff_t step, ptrdiff_t rows, ptrdiff_t columns) {
    if (to.type == REAL_TYPE && to.column_step != sizeof(real))
        return copy_singly(to, (pd_matrix){(char *)from, REAL_TYPE, step, sizeof(real)}, rows, columns);
    if (step == columns * (ptrdiff_t)sizeof(real) && to.row_step == columns * to.column_step) columns *= rows, rows = 1;
#define WRITE(type) write_typed(type, to, from, step, rows, columns)
    SWITCH_ON_TYPE(to.type, WRITE)
}

INLINE pd_matrix flipped(pd_matrix m) { return (pd_matrix){m.data, m.type, m.column_step, m.row_step}; }
INLINE int has_dense_rows(pd_matrix m) { return m.column_step == pd_size(m.type); }

INLINE int needs_transpose(pd_matrix m) {
    return !has_dense_rows(m) && m.row_step && __builtin_labs(m.row_step) < __builtin_labs(m.column_step);
}

INLINE int has_real_columns(pd_matrix m) { return m.type == REAL_TYPE && has_dense_rows(flipped(m)); }

/* Whether each row starts where the last one ended, in all three. */
INLINE int follow_on(pd_matrix a, pd_matrix b, pd_matrix c, ptrdiff_t columns) {
    return a.row_step == columns * a.column_step && b.row_step == columns * b.column_step &&
           c.row_step == columns * c.column_step;
}

INLINE pd_matrix part_of(pd_matrix m, ptrdiff_t row, ptrdiff_t column) {
    m.data += row * m.row_step + column * m.column_step;
    return m;
}

/* Rows of `part` to 2 * `part` bytes, as two moves that overlap. A masked vector would cost several times more. */
INLINE void copy_short_rows(pd_matrix to, pd_matrix from, ptrdiff_t rows, ptrdiff_t size, const int part) {
    for (; rows--; to.data += to.row_step, from.data += from.row_step) {
        memcpy(to.data, from.data, part);
        memcpy(to.data + size - part, from.data + size - part, part);
    }
}

static void copy_bytes(pd_matrix to, pd_matrix from, ptrdiff_t rows, ptrdiff_t size, int32_t toggled) {
    if (!toggled && size >= 4 && size <= 16)
        return size > 8 ? copy_short_rows(to, from, rows, size, 8) : copy_short_rows(to, from, rows, size, 4);
    for (; rows--; to.data += to.row_step, from.data += from.row_step) {
        ptrdiff_t i = 0;
        for (; i + VECTOR_BYTES <= size; i += VECTOR_BYTES)
            store(to.data + i, (vreal)((vi32)load(from.data + i) ^ toggled));
        if (i < size) store_low(to.data + i, load_low(from.data + i, size - i) ^ toggled, size - i);
    }
}

/* Bytes less their zero points always fit int16, so they need no detour through reals. */
INLINE int widens(pd_matrix to, pd_matrix from) {
    return !IS(f64) && pd_size(from.type) == 1 && (to.type == PD_S16 || to.type == PD_S32);
}

INLINE void widen_vector(const pd_type type, pd_matrix to, pd_matrix from, pd_matrix by, ptrdiff_t c, ptrdiff_t lanes) {
    const int32_t sign = from.type == PD_S8 ? 0x80 : 0, *const shifts = (int32_t *)by.data;
    const vi32 shift = by.column_step ? load_lanes(shifts + c, lanes, sizeof(int32_t)) : splat_int(*shifts);
    const vi32 v = (widen_u8(load_lanes(from.data + c, lanes, 1)) ^ sign) - sign - shift;
    store_lanes(to.data + c * pd_size(type), type == PD_S16 ? narrow_16(v) : v, lanes, pd_size(type));
}

INLINE void widen_typed(const pd_type type, pd_matrix to, pd_matrix from, pd_matrix by, ptrdiff_t rows,
                        ptrdiff_t columns) {
    for (; rows--; to.data += to.row_step, from.data += from.row_step, by.data += by.row_step) {
        ptrdiff_t c = 0;
        for (; c + LANES <= columns; c += LANES) widen_vector(type, to, from, by, c, LANES);
        if (c < columns) widen_vector(type, to, from, by, c, columns - c);
    }
}

/* Between dense rows. */
static void widen(pd_matrix to, pd_matrix from, pd_matrix by, ptrdiff_t rows, ptrdiff_t columns) {
    if (follow_on(to, from, by, columns)) columns *= rows, rows = 1;
    if (to.type == PD_S16)
        widen_typed(PD_S16, to, from, by, rows, columns);
    else
        widen_typed(PD_S32, to, from, by, rows, columns);
}

/* The general case, for at most BUFFER elements. */
static void copy_through_buffer(pd_matrix to, pd_matrix from, ptrdiff_t rows, ptrdiff_t columns, pd_matrix by) {
    vreal values[BUFFER / LANES], spare[BUFFER / LANES];
    const ptrdiff_t step = columns * sizeof(real);
    if (widens(to, from) && to.type == PD_S32 && has_dense_rows(to) && has_dense_rows(flipped(from))) {
        const pd_matrix wide = {(char *)spare, PD_S32, rows * sizeof(int32_t), sizeof(int32_t)};
        widen(wide, flipped(from), flipped(by), columns, rows);
        return transpose(to.data, to.row_step, wide.data, wide.row_step, rows, columns);
    }
    if (!needs_transpose(from)) {
        read_rows((char *)values, step, from, rows, columns);
    } else if (has_real_columns(from)) {
        transpose((char *)values, step, from.data, from.column_step, rows, columns);
    } else {
        read_rows((char *)spare, rows * sizeof(real), flipped(from), columns, rows);
        transpose((char *)values, step, (char *)spare, rows * sizeof(real), rows, columns);
    }
    if (by.data != (char *)&no_shift) {
        read_rows((char *)spare, step, by, rows, columns);
        for (ptrdiff_t v = 0; v * LANES < rows * columns; v++) values[v] -= spare[v];
    }
    write_rows(to, (char *)values, step, rows, columns);
}

static void copy(pd_matrix to, pd_matrix from, ptrdiff_t rows, ptrdiff_t columns, const pd_matrix *shift) {
    pd_matrix by = shift ? *shift : (pd_matrix){(char *)&no_shift, PD_S32};
    if (rows > 1 && (columns == 1 || needs_transpose(to))) {
        const ptrdiff_t old_rows = rows;
        to = flipped(to), from = flipped(from), by = flipped(by), rows = columns, columns = old_rows;
    }
    if (follow_on(to, from, by, columns)) columns *= rows, rows = 1;
    if (rows == 1) to.row_step = from.row_step = 0;
    if (!shift && to.type == from.type && pd_size(to.type) == sizeof(real)) to.type = from.type = REAL_TYPE; /* bits */

    if (has_dense_rows(to) && has_dense_rows(from)) {
        if (!shift && to.type == from.type) return copy_bytes(to, from, rows, columns * pd_size(to.type), 0);
        const int adds_128 = !by.row_step && !by.column_step && *(int32_t *)by.data == -128;
        if (adds_128 && to.type == PD_U8 && from.type == PD_S8) return copy_bytes(to, from, rows, columns, 0x80808080);
        if (widens(to, from)) return widen(to, from, by, rows, columns);
    }
    if (!shift && to.type == REAL_TYPE && has_dense_rows(to)) {
        if (!needs_transpose(from)) return read_rows(to.data, to.row_step, from, rows, columns);
        if (has_real_columns(from)) return transpose(to.data, to.row_step, from.data, from.column_step, rows, columns);
    }
    if (!shift && to.type == REAL_TYPE && from.type == REAL_TYPE && !needs_transpose(from))
        return copy_singly(to, from, rows, columns);
    const ptrdiff_t width = smaller(columns, needs_transpose(from) && rows > 4 ? BUFFER_WIDTH : BUFFER / 4);
    for (ptrdiff_t r = 0; width && r < rows; r += BUFFER / width)
        for (ptrdiff_t c = 0; c < columns; c += width)
            copy_through_buffer(part_of(to, r, c), part_of(from, r, c), smaller(rows - r, BUFFER / width),
                                smaller(columns - c, width), part_of(by, r, c));
}
