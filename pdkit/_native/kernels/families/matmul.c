#include "../build.h"

#include "../shuffles.h"
#include "../storage.h"
#include "matmul.h"

enum { VECTORS = REGISTERS / 8, WIDTH = VECTORS * LANES };
/* Independent sums that keep the multipliers busy: two pipes, with a latency of four cycles. */
enum { CHAINS = 8 };
/* Memory delivers more when it is read at several places at once. */
enum { STREAMS = 8 };
enum { CACHE_LINE = 64, BYTES_AHEAD = 2048 };

// clang-format off
#define SWITCH_ON_PANEL_TYPE(type, statement) switch (type) { \
    case PD_U8: statement(PD_U8); break; \
    case PD_F16: if (!IS(f64)) statement(PD_F16); break; \
    case PD_BF16: if (!IS(f64)) statement(PD_BF16); break; \
    default: statement(REAL_TYPE); }
#define SWITCH_ON_FEW(count, statement) switch (count) { \
    case 1: statement(1); break; case 2: statement(2); break; case 3: statement(3); break; default: statement(4); }
// clang-format on

INLINE void load_zero_points(vreal *zero_points, const pd_type type, const pd_panel *panel) {
    UNROLLED(v, VECTORS) zero_points[v] = type == PD_U8 ? load(panel->zero_points + v * VECTOR_BYTES) : splat(0);
}

INLINE vreal unscaled_weights(const pd_type type, const pd_panel *panel, ptrdiff_t row, int vector, vreal zero_points) {
    const vreal values = load_as_real(type, panel->values + row * panel->step + vector * LANES * pd_size(type), LANES);
    return type == PD_U8 ? values - zero_points : values;
}

INLINE vreal scales_of(const pd_panel *panel, ptrdiff_t row, int vector) {
    const ptrdiff_t lanes = panel->columns - vector * LANES;
    if (!panel->scales || lanes <= 0) return splat(1);
    const char *scales = panel->scales + (panel->first + row) / panel->group * panel->scales_step;
    __builtin_prefetch(scales + panel->scales_step + vector * LANES * sizeof(float), 0, 3);
    return load_as_real(PD_F32, scales + vector * LANES * sizeof(float), lanes);
}

/* The end of the stretch that starts at this row. Its rows share their scales. */
INLINE ptrdiff_t stretch_end(const pd_panel *panel, ptrdiff_t row) {
    if (!panel->scales) return panel->depth;
    return smaller(panel->depth, row + panel->group - (panel->first + row) % panel->group);
}

INLINE void fetch_ahead(const pd_panel *panel, ptrdiff_t row, const int rows) {
    const char *ahead = panel->values + row * panel->step + BYTES_AHEAD;
    for (int byte = 0; byte < rows * WIDTH; byte += CACHE_LINE) __builtin_prefetch(ahead + byte, 0, 3);
}

INLINE void widen_typed(const pd_type type, char *to, const pd_panel panel) {
    vreal zero_points[VECTORS], scales[VECTORS];
    load_zero_points(zero_points, type, &panel);
    for (ptrdiff_t row = 0; row < panel.depth;) {
        UNROLLED(v, VECTORS) scales[v] = scales_of(&panel, row, v);
        for (const ptrdiff_t end = stretch_end(&panel, row); row < end; row++, to += VECTORS * VECTOR_BYTES)
            UNROLLED(v, VECTORS) {
                const vreal weights = unscaled_weights(type, &panel, row, v, zero_points[v]);
                store(to + v * VECTOR_BYTES, type == PD_U8 ? weights * scales[v] : weights);
            }
    }
}

static void widen(char *to, const pd_panel *panel){
#define WIDEN(type) widen_typed(type, to, *panel)
    SWITCH_ON_PANEL_TYPE(panel -> type, WIDEN)}

/* Add one row of the panel, times each row's number, to the sums. */
INLINE void add_row(vreal sums[][VECTORS], const pd_type type, const pd_panel *panel, const vreal *zero_points,
                    pd_rows a, ptrdiff_t row, const int rows) {
    UNROLLED(v, VECTORS) {
        const vreal weights = unscaled_weights(type, panel, row, v, zero_points[v]);
        UNROLLED(r, rows)
            sums[r][v] = multiply_add(splat(((const real *)(a.data + r * a.step))[row]), weights, sums[r][v]);
    }
}

INLINE void stream_rows(const pd_type type, const int rows, char *totals, pd_rows a, const pd_panel panel) {
    /* With too few rows, neighbouring rows of the panel go to different sums. */
    const int turns = rows * VECTORS < CHAINS ? CHAINS / (rows * VECTORS) : 1;
    vreal zero_points[VECTORS];
    load_zero_points(zero_points, type, &panel);
    for (ptrdiff_t row = 0; row < panel.depth;) {
        const ptrdiff_t end = stretch_end(&panel, row);
        vreal sums[CHAINS / VECTORS][PD_FEW_ROWS][VECTORS] = {0};
        if (type == PD_U8) { /* a group is too short to split */
            for (; row + turns <= end; row += turns) {
                fetch_ahead(&panel, row, turns);
                UNROLLED(turn, turns) add_row(sums[turn], type, &panel, zero_points, a, row + turn, rows);
            }
        } else {
            const ptrdiff_t length = end / STREAMS;
            for (ptrdiff_t first = 0; first < length; first++)
                for (int part = 0; part < STREAMS; part += turns)
                    UNROLLED(turn, turns)
                        add_row(sums[turn], type, &panel, zero_points, a, first + (part + turn) * length, rows);
            row = length * STREAMS;
        }
        for (; row < end; row++) add_row(sums[0], type, &panel, zero_points, a, row, rows);
        UNROLLED(v, VECTORS) {
            const vreal scales = type == PD_U8 ? scales_of(&panel, end - 1, v) : splat(1);
            UNROLLED(r, rows) {
                char *total = totals + (r * VECTORS + v) * VECTOR_BYTES;
                UNROLLED(turn, turns - 1) sums[0][r][v] += sums[turn + 1][r][v];
                store(total, multiply_add(sums[0][r][v], scales, load(total)));
            }
        }
    }
}

INLINE void stream_typed(const pd_type type, char *sums, pd_rows a, const pd_panel *panel) {
#define STREAM_ROWS(rows) stream_rows(type, rows, sums, a, *panel)
    SWITCH_ON_FEW(a.count, STREAM_ROWS)
}

static void stream(char *sums, int accumulate, pd_rows a, const pd_panel *panel) {
    if (!accumulate) memset(sums, 0, a.count * VECTORS * VECTOR_BYTES);
#define STREAM(type) stream_typed(type, sums, a, panel)
    SWITCH_ON_PANEL_TYPE(panel->type, STREAM)
}

/* Lane i of the result is the sum of the lanes of v[i]. Each round halves the number of vectors. */
INLINE vreal sums_of_lanes(vreal v[LANES]) {
#define FOLD(size)                                                                                                     \
    UNROLLED(i, size < LANES ? size : 0) {                                                                             \
        const vreal upper = v[i], lower = v[(i + size) % LANES];                                                       \
        v[i] = __builtin_shufflevector(upper, lower, EACH_LANE(UPPER_ROW, size)) +                                     \
               __builtin_shufflevector(upper, lower, EACH_LANE(LOWER_ROW, size));                                      \
    }
    FOLD(8) FOLD(4) FOLD(2) FOLD(1);
    return v[0];
}

INLINE void add_dots(vreal sums[][CHAINS], pd_rows few, const char *const *many, ptrdiff_t k, ptrdiff_t lanes,
                     const int rows, const int together) {
    UNROLLED(j, together) {
        const vreal values = load_as_real(REAL_TYPE, many[j] + k * sizeof(real), lanes);
        UNROLLED(i, rows) {
            const vreal others = load_as_real(REAL_TYPE, few.data + i * few.step + k * sizeof(real), lanes);
            sums[i][j] = multiply_add(others, values, sums[i][j]);
        }
    }
}

/* Some rows of `many`, from number `first`. Each product is left as a vector of partial sums. */
INLINE void partial_dots(vreal partials[][LANES], pd_rows few, pd_rows many, ptrdiff_t first, ptrdiff_t depth,
                         const int rows, const int together) {
    const char *starts[CHAINS]; /* past the last row, it serves again */
    vreal sums[PD_FEW_ROWS][CHAINS] = {0};
    UNROLLED(j, together) starts[j] = many.data + smaller(first + j, many.count - 1) * many.step;
    ptrdiff_t k = first < many.count ? 0 : depth;
    for (; k + LANES <= depth; k += LANES) add_dots(sums, few, starts, k, LANES, rows, together);
    if (k < depth) add_dots(sums, few, starts, k, depth - k, rows, together);
    UNROLLED(i, rows)
        UNROLLED(j, together) partials[i][(size_t)first % LANES + j] = sums[i][j];
}

INLINE void add_to_totals(char *totals, ptrdiff_t step, int accumulate, vreal sums, ptrdiff_t count) {
    if (step == sizeof(real)) return store_reals(totals, accumulate ? sums + load_reals(totals, count) : sums, count);
    for (ptrdiff_t j = 0; j < count; j++, totals += step)
        *(real *)totals = sums[j] + (accumulate ? *(real *)totals : 0);
}

INLINE void dot_rows(const int rows, pd_matrix totals, int accumulate, pd_rows few, pd_rows many, ptrdiff_t depth) {
    const int together = smaller(rows == 1 ? CHAINS : rows == 2 ? 4 : VECTORS, LANES);
    for (ptrdiff_t first = 0; first < many.count; first += LANES) {
        vreal partials[PD_FEW_ROWS][LANES];
#pragma GCC unroll 1
        for (int j = 0; j < LANES; j += together) partial_dots(partials, few, many, first + j, depth, rows, together);
#pragma GCC unroll 1
        for (int i = 0; i < rows; i++)
            add_to_totals(totals.data + i * totals.row_step + first * totals.column_step, totals.column_step,
                          accumulate, sums_of_lanes(partials[i]), smaller(many.count - first, LANES));
    }
}

static void dots(pd_matrix sums, int accumulate, pd_rows few, pd_rows many, ptrdiff_t depth){
#define DOT_ROWS(rows) dot_rows(rows, sums, accumulate, few, many, depth)
    SWITCH_ON_FEW(few.count, DOT_ROWS)}

INLINE void interleave_by(const int per_unit, char *units, char *totals, pd_rows numbers, const char *zero_points) {
    const int bits = 32 / per_unit;
    for (ptrdiff_t at = 0; at < numbers.step; at += VECTOR_BYTES) {
        const vreal zero_point = load(zero_points + at);
        vi32 total = {0};
        for (ptrdiff_t first = 0; first < numbers.count; first += per_unit) {
            vu32 unit = {0};
            UNROLLED(i, per_unit) {
                if (first + i >= numbers.count) break;
                const vi32 whole =
                    round_to_int(to_f32(load(numbers.data + (first + i) * numbers.step + at) - zero_point));
                unit |= ((vu32)whole & ((1u << bits) - 1)) << i * bits;
                total += whole;
            }
            store(units + first / per_unit * numbers.step + at, (vreal)unit);
        }
        if (totals) store(totals + at, (vreal)((vi32)load(totals + at) + total));
    }
}

static void interleave(char *units, char *totals, pd_rows numbers, const char *zero_points, int per_unit) {
    if (per_unit == 4)
        interleave_by(4, units, totals, numbers, zero_points);
    else
        interleave_by(2, units, totals, numbers, zero_points);
}

const pd_matmul_kernels BUILD_OF(matmul) = {
    .widen = widen, .stream = stream, .dots = dots, .interleave = IS(f64) ? NULL : interleave};
