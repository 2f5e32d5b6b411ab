/* The register-tile product that carries nearly every convolution. api.h has its contract. */
#pragma once
#include "arithmetic.h"

/* Besides its sums, a tile holds its vectors of b and one of a. Only fused floats need no register to spare. */
#if INTEGER || !defined(ADDS_IN_PLACE)
#define ROWS_THAT_FIT(vectors) ((REGISTERS - 2) / (vectors) - 1)
#else
#define ROWS_THAT_FIT(vectors) ((REGISTERS - 1) / (vectors) - 1)
#endif
/* More than 8 row pointers would not fit x86's integer registers, and under 4 rows would wait for b. */
#define MAX_ROWS(vectors) (ROWS_THAT_FIT(vectors) < 4 ? 0 : ROWS_THAT_FIT(vectors) < 8 ? ROWS_THAT_FIT(vectors) : 8)
/* The width of a tile of 6 rows. */
#define MAX_VECTORS (REGISTERS / 8)

INLINE ptrdiff_t lanes_of(int vector, int vectors, ptrdiff_t last_lanes) {
    return vector == vectors - 1 ? last_lanes : LANES;
}

enum { ROUNDS = 4, CACHE_LINE = 64 };

/* One step of depth: each row's unit by each vector of b. */
INLINE void add_round(vsum sums[][PD_MAX_VECTORS], const pd_tap *tap, ptrdiff_t offset, const char *b, const int rows,
                      const int vectors) {
    vsum b_vectors[PD_MAX_VECTORS];
    UNROLLED(v, vectors) {
        b_vectors[v] = (vsum)load(b + v * VECTOR_BYTES);
        if (rows > 1) IN_REGISTER(b_vectors[v]);
    }
    UNROLLED(r, rows) {
        const vsum a = broadcast_unit(tap->a[r] + offset);
        UNROLLED(v, vectors) {
            sums[r][v] = add_products(sums[r][v], a, b_vectors[v]);
            IN_REGISTER(sums[r][v]);
        }
    }
}

INLINE void store_tile(char *const *dst, ptrdiff_t offset, ptrdiff_t ahead, vsum values[][PD_MAX_VECTORS],
                       const int rows, const int vectors, ptrdiff_t last_lanes) {
    UNROLLED(r, rows) {
        char *const row = dst[r] + offset;
        if (ahead)
            for (int byte = 0; byte < vectors * LANES * pd_size(OWN_TYPE); byte += CACHE_LINE)
                __builtin_prefetch(row + ahead + byte, 1, 3);
        UNROLLED(v, vectors)
            store_finished(row + v * LANES * pd_size(OWN_TYPE), values[r][v], lanes_of(v, vectors, last_lanes));
    }
}

/* What every row starts from: the epilogue's own start and, for bytes, the correction for the zero point. */
INLINE void start_sums(vsum sums[][PD_MAX_VECTORS], const pd_tile *t, const char *b_start, const int rows,
                       const int vectors, ptrdiff_t last_lanes) {
    vsum start[PD_MAX_VECTORS];
    UNROLLED(v, vectors)
        start[v] = starting_sums(t->epilogue, t->channel + v * LANES, lanes_of(v, vectors, last_lanes));
#if IS(bytes)
    if (t->zero_point != DOT_BYTES_BIAS) {
        vi32 weight_sums[PD_MAX_VECTORS] = {0};
        for (const pd_tap *tap = t->taps; tap < t->taps + t->tap_count; tap++)
            UNROLLED(v, vectors) weight_sums[v] += (vi32)load(b_start + tap->b - t->b_step + v * VECTOR_BYTES);
        UNROLLED(v, vectors) start[v] -= weight_sums[v] * (t->zero_point - DOT_BYTES_BIAS);
    }
#else
    (void)b_start;
#endif
    UNROLLED(r, rows)
        UNROLLED(v, vectors) sums[r][v] = start[v];
}

/* All the depth of one tap. Returns where the prefetching has got to. */
INLINE const char *add_tap(vsum sums[][PD_MAX_VECTORS], const pd_tile *t, const pd_tap *tap, ptrdiff_t offset,
                           const char *b, const char *prefetch, int dense, const int rows, const int vectors) {
    ptrdiff_t remaining = t->depth;
    /* With constant steps, several rounds share one update of the pointers. */
    for (; dense && remaining >= ROUNDS; remaining -= ROUNDS) {
        UNROLLED(k, ROUNDS) {
            add_round(sums, tap, offset + k * sizeof(real), b + k * vectors * VECTOR_BYTES, rows, vectors);
            if (k % 2 == 0 || vectors == PD_MAX_VECTORS) __builtin_prefetch(prefetch + k * t->prefetch_step, 0, 2);
        }
        prefetch += ROUNDS * t->prefetch_step;
        b += ROUNDS * vectors * VECTOR_BYTES;
        offset += ROUNDS * sizeof(real);
    }
#pragma GCC unroll 1
    for (; remaining; remaining--) {
        add_round(sums, tap, offset, b, rows, vectors);
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += t->prefetch_step;
        b += t->b_step;
        offset += t->a_step;
    }
    return prefetch;
}

/* Take the sums through the epilogue to dst. */
INLINE void finish_tile(vsum sums[][PD_MAX_VECTORS], const pd_tile *t, ptrdiff_t repeat, const int rows,
                        const int vectors, ptrdiff_t last_lanes) {
    const pd_epilogue *const e = t->epilogue;
    const ptrdiff_t offset = t->dst_offset + repeat * t->dst_advance;
    char *const *const dst = t->dst;
    /* One stage at a time, since the sums leave registers for only a few constants. */
    UNROLLED(v, vectors) {
        const affine a = load_own_affine(e, t->channel + v * LANES, lanes_of(v, vectors, last_lanes));
        UNROLLED(r, rows) sums[r][v] = biased(&a, sums[r][v]);
    }
    if (adds_residual(e))
        UNROLLED(r, rows)
            UNROLLED(v, vectors)
                sums[r][v] =
                    plus_residual(sums[r][v], e, dst[r] + offset + v * VECTOR_BYTES, lanes_of(v, vectors, last_lanes));
    const affine uniform = load_own_affine(e, t->channel, 0);
    UNROLLED(r, rows)
        UNROLLED(v, vectors) sums[r][v] = bounded(&uniform, sums[r][v]);
    if (last_lanes >= LANES) /* a constant, so that whole vectors need no masks */
        store_tile(dst, offset, t->dst_ahead, sums, rows, vectors, LANES);
    else
        store_tile(dst, offset, t->dst_ahead, sums, rows, vectors, last_lanes);
}

/* The residual has the time of the products to arrive. */
INLINE void prefetch_residual(const pd_tile *t, ptrdiff_t repeat, const int rows, const int vectors) {
    const ptrdiff_t offset = t->dst_offset + repeat * t->dst_advance + residual_offset(t->epilogue);
    UNROLLED(r, rows)
        for (int byte = 0; byte < vectors * VECTOR_BYTES; byte += CACHE_LINE)
            __builtin_prefetch(t->dst[r] + offset + byte, 0, 3);
}

INLINE void tile_product(const pd_tile *t, const int rows, const int vectors) {
    const char *prefetch = t->prefetch;
    const int dense = t->a_step == sizeof(real) && t->b_step == vectors * VECTOR_BYTES;
    const ptrdiff_t last_lanes = MASKS_LANES ? LANES - t->missing_lanes : LANES;
    for (ptrdiff_t repeat = 0; repeat < t->repeats; repeat++) {
        const char *const b_start = t->b + repeat * t->b_advance;
        const pd_tap *const end = t->taps + t->tap_count;
        vsum sums[PD_MAX_ROWS][PD_MAX_VECTORS];
        if (t->epilogue && adds_residual(t->epilogue)) prefetch_residual(t, repeat, rows, vectors);
        start_sums(sums, t, b_start, rows, vectors, last_lanes);
        for (const pd_tap *tap = t->taps; tap < end; tap++) {
            const char *const b = b_start + tap->b;
            const ptrdiff_t a_offset = t->a_offset + repeat * t->a_advance;
            prefetch = add_tap(sums, t, tap, a_offset, b, prefetch, dense, rows, vectors);
        }

        char *const memory = t->sums + repeat * t->sums_advance;
        const ptrdiff_t step = t->sums_step;
        if (t->accumulate)
            UNROLLED(r, rows)
                UNROLLED(v, vectors) sums[r][v] += (vsum)load(memory + r * step + v * VECTOR_BYTES);
        if (!t->epilogue) {
            UNROLLED(r, rows)
                UNROLLED(v, vectors) store(memory + r * step + v * VECTOR_BYTES, (vreal)sums[r][v]);
            continue;
        }
        finish_tile(sums, t, repeat, rows, vectors, last_lanes);
    }
}

// clang-format off
#define EACH_TILE_OF(X, v) X(v, 1) X(v, 2) X(v, 3) X(v, 4) X(v, 5) X(v, 6) X(v, 7) X(v, 8)
#define EACH_TILE(X) EACH_TILE_OF(X, 1) EACH_TILE_OF(X, 2) EACH_TILE_OF(X, 3) EACH_TILE_OF(X, 4)
#define DEFINE_TILE(vectors, rows) static void tile_##rows##x##vectors(const pd_tile *t) { \
    if (rows <= MAX_ROWS(vectors)) tile_product(t, rows, vectors); }
#define LIST_TILE(vectors, rows) [vectors][rows] = rows <= MAX_ROWS(vectors) ? tile_##rows##x##vectors : NULL,
#define TILE_TABLE {EACH_TILE(LIST_TILE)}

EACH_TILE(DEFINE_TILE)
// clang-format on
