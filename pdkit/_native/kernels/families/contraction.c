/* contraction.h has the contract. */
#include "contraction.h"

#include "../build.h"
#include "../vector.h"

/* A tile is some items of the `wide` side, which is a vector if either is, by some of the `tall` one. */
enum { MAX_WIDE = 4, MAX_TALL = REGISTERS / 8 };

typedef struct {
    int wide_side;
    pd_side wide, tall;
    char *sums;
} tile;

/* The compile-time constants of a kernel. `vectors` is how many of the two sides are vectors. */
typedef struct {
    int vectors, wide, tall;
} variant;

typedef vreal tile_sums[MAX_TALL][MAX_WIDE];

INLINE vreal load_item(const char *from, const int is_vector) {
    return is_vector ? load(from) : splat(*(const real *)from);
}

INLINE void add_products(tile_sums sums, const tile *t, const char *wide, const char *tall, const variant v) {
    vreal items[MAX_WIDE];
    UNROLLED(w, v.wide) items[w] = load_item(wide + w * t->wide.step, v.vectors > 0);
    UNROLLED(r, v.tall) {
        const vreal item = load_item(tall + r * t->tall.step, v.vectors > 1);
        UNROLLED(w, v.wide) sums[r][w] = multiply_add(items[w], item, sums[r][w]);
    }
}

INLINE real sum_of_lanes(vreal v) {
    real halves[LANES];
    memcpy(halves, &v, sizeof v);
    UNROLLED(round, 4)
        UNROLLED(i, LANES >> (round + 1)) halves[i] += halves[i + (LANES >> (round + 1))];
    return halves[0];
}

/* All but whole vectors. One copy serves every variant. */
static void store_apart(const pd_contraction *c, const tile *t, char *to, tile_sums sums, int wide, int tall) {
    const ptrdiff_t lanes = c->lanes, step = c->lane_step;
    for (int r = 0; r < tall; r++)
        for (int w = 0; w < wide; w++) {
            char *const first = to + r * t->tall.sums_step + w * t->wide.sums_step;
            const real *const values = (const real *)&sums[r][w];
            if (c->adds_lanes)
                *(real *)first = sum_of_lanes(sums[r][w]);
            else if (step == sizeof(real))
                store_lanes(first, (vi32)sums[r][w], lanes, sizeof(real));
            else if (lanes == LANES)
                UNROLLED(i, LANES) *(real *)(first + i * step) = values[i];
            else
                for (ptrdiff_t i = 0; i < lanes; i++) *(real *)(first + i * step) = values[i];
        }
}

#define EACH_SUM(v)                                                                                                    \
    UNROLLED(r, v.tall)                                                                                                \
        UNROLLED(w, v.wide)

/* The four loops, for one position of the result. */
INLINE void sum_position(const pd_contraction *c, const tile *t, const ptrdiff_t *counts, const char *wide_start,
                         const char *tall_start, char *to, const variant v) {
    const ptrdiff_t *const wide_steps = t->wide.loop_steps, *const tall_steps = t->tall.loop_steps;
    tile_sums sums, totals;
    ptrdiff_t room = c->block;
    int has_totals = 0;
    EACH_SUM(v) sums[r][w] = (vreal){0};
    for (ptrdiff_t i = counts[0]; i--; wide_start += wide_steps[0], tall_start += tall_steps[0]) {
        const char *wide_slice = wide_start, *tall_slice = tall_start;
        for (ptrdiff_t j = counts[1]; j--; wide_slice += wide_steps[1], tall_slice += tall_steps[1]) {
            const char *wide_line = wide_slice, *tall_line = tall_slice;
            for (ptrdiff_t k = counts[2]; k--; wide_line += wide_steps[2], tall_line += tall_steps[2]) {
                const char *wide = wide_line, *tall = tall_line;
                for (ptrdiff_t left = counts[3];;) {
                    ptrdiff_t now = smaller(left, room);
                    left -= now, room -= now;
#pragma GCC unroll 1
                    for (; now--; wide += wide_steps[3], tall += tall_steps[3]) add_products(sums, t, wide, tall, v);
                    if (__builtin_expect(!left, 1)) break;
                    EACH_SUM(v) totals[r][w] = has_totals ? totals[r][w] + sums[r][w] : sums[r][w];
                    EACH_SUM(v) sums[r][w] = (vreal){0};
                    room = c->block, has_totals = 1;
                }
            }
        }
    }
    if (has_totals) EACH_SUM(v) sums[r][w] += totals[r][w];
    if (!v.vectors) {
        EACH_SUM(v) * (real *)(to + r * t->tall.sums_step + w * t->wide.sums_step) = sums[r][w][0];
    } else if (!c->adds_lanes && c->lanes == LANES && c->lane_step == sizeof(real)) {
        EACH_SUM(v) store(to + r * t->tall.sums_step + w * t->wide.sums_step, sums[r][w]);
    } else {
        EACH_SUM(v) totals[r][w] = sums[r][w];
        store_apart(c, t, to, totals, v.wide, v.tall);
    }
}

INLINE void sum_tile(const pd_contraction *restrict c, const tile *restrict t, const variant v) {
    const int wide = t->wide_side, tall = 1 - wide;
    ptrdiff_t counts[4] = {c->depth, c->depth, c->depth, c->depth};
    for (const pd_pairs *d = c->lists[0]; d < c->lists[0] + c->lengths[0]; d++)
        for (const pd_pairs *h = c->lists[1]; h < c->lists[1] + c->lengths[1]; h++) {
            const char *const wide_line = t->wide.data + d->offsets[wide] + h->offsets[wide];
            const char *const tall_line = t->tall.data + d->offsets[tall] + h->offsets[tall];
            char *const sums = t->sums + d->sums_offset + h->sums_offset;
            counts[c->loop_of[0]] = d->count, counts[c->loop_of[1]] = h->count;
            for (const pd_pairs *w = c->lists[2]; w < c->lists[2] + c->lengths[2]; w++) {
                counts[c->loop_of[2]] = w->count;
                sum_position(c, t, counts, wide_line + w->offsets[wide], tall_line + w->offsets[tall],
                             sums + w->sums_offset, v);
            }
        }
}

// clang-format off
#define EACH_WIDTH(X, vectors, tall) X(vectors, tall, 1) X(vectors, tall, 2) X(vectors, tall, 3) X(vectors, tall, 4)
#define EACH_HEIGHT(X, vectors) EACH_WIDTH(X, vectors, 1) EACH_WIDTH(X, vectors, 2) EACH_WIDTH(X, vectors, 3) \
    EACH_WIDTH(X, vectors, 4)
#define EACH_VARIANT(X) EACH_HEIGHT(X, 0) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
/* Where the sides are alike, the wide one is that with more items, so a taller tile is rare. */
#define IS_BUILT(vectors, tall, wide) (tall <= MAX_TALL && (vectors == 1 || tall <= wide))
#define DEFINE(vectors, tall, wide) static void tile_##vectors##tall##wide(const pd_contraction *c, const tile *t) { \
    if (IS_BUILT(vectors, tall, wide)) sum_tile(c, t, (variant){vectors, wide, tall}); }
#define LIST(vectors, tall, wide) \
    [vectors][tall][wide] = IS_BUILT(vectors, tall, wide) ? tile_##vectors##tall##wide : NULL,

EACH_VARIANT(DEFINE)
static void (*const tiles[3][5][5])(const pd_contraction *, const tile *) = {EACH_VARIANT(LIST)};
// clang-format on

/* Up to `most`, but never so many that just one is left over. */
INLINE ptrdiff_t share_of(ptrdiff_t left, ptrdiff_t most) {
    return left == most + 1 && most > 2 ? most - 1 : smaller(left, most);
}

static void contract(const pd_contraction *c) {
    const pd_side *const sides = c->sides;
    const int vectors = sides[0].is_vector + sides[1].is_vector;
    const int wide_side = vectors == 1 ? sides[1].is_vector : sides[1].count > sides[0].count;
    const pd_side *const wide = &sides[wide_side], *const tall = &sides[1 - wide_side];
    tile t = {wide_side, *wide, *tall, NULL};
    for (ptrdiff_t w = 0, width; w < wide->count; w += width) {
        width = share_of(wide->count - w, MAX_WIDE);
        for (ptrdiff_t r = 0, height; r < tall->count; r += height) {
            height = share_of(tall->count - r, vectors == 1 ? MAX_TALL : smaller(width, MAX_TALL));
            t.wide.data = wide->data + w * wide->step, t.tall.data = tall->data + r * tall->step;
            t.sums = c->sums + w * wide->sums_step + r * tall->sums_step;
            tiles[vectors][height][width](c, &t);
        }
    }
}

const pd_contraction_kernels BUILD_OF(contraction) = {contract};
