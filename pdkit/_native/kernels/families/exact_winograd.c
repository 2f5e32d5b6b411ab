/* Winograd's transforms on integers. All coefficients are whole, so the outputs come out times a known number. */
#include "../build.h"

#include "../arithmetic.h"
#include "winograd.h"

#if IS(f32) /* whose lanes are as wide as the sums */
enum { EXACT = 1, MAX_PAIRS = 2 };
typedef VECTOR_OF(uint16_t) vinput;
typedef vu32 vproduct;

static const double POINTS[PD_MAX_POSITIONS + 1][MAX_PAIRS] = {[3] = {1}, [4] = {1}, [5] = {1, 2}, [6] = {1, 2}};
/* The factors for which the weights have no room in int16. */
static const double SCALES[PD_MAX_POSITIONS + 1][PD_MAX_POSITIONS] = {
    [1] = {1}, [3] = {1, 1, 1}, [4] = {1, 1, 1, 1}, [5] = {1, 1, 1, 1, 4}, [6] = {1, 2, 2, 1, 1, 4}};

#define times(factor, v) ((__typeof__((v)[0]))(int)(factor) * (v))
#define plus_times(sum, factor, v) ((factor) < 0 ? (sum) - times(-(factor), v) : (sum) + times(factor, v))

#include "winograd/passes.h"

INLINE void add_to_measure(measure *seen, const vinput *patch, const vinput *transformed, const int n) {
    (void)seen, (void)patch, (void)transformed, (void)n;
}

INLINE double peak_of(measure seen) { return (void)seen, 0; }

INLINE void store_ending(char *to, ptrdiff_t step, vproduct *y, const pd_ending *ending, ptrdiff_t vector, const int m,
                         ptrdiff_t kept) {
    const pd_epilogue *const e = ending->epilogue;
    UNROLLED(i, m) y[i] = (vproduct)((vi32)(y[i] * ending->inverse) >> ending->shift);
    if (!e) {
        vproduct before[PD_MAX_POSITIONS];
        LOAD_APART(before, to + vector * VECTOR_BYTES, step, m, 0, ending->adds ? kept : 0);
        UNROLLED(i, m) y[i] += before[i];
        STORE_APART(to + vector * VECTOR_BYTES, step, y, m, kept);
        return;
    }
    const ptrdiff_t channel = ending->channel + vector * LANES;
    const vproduct bias = e->has_sum_bias ? (vproduct)channel_integers(e->sum_bias, channel, LANES) : (vproduct){0};
    affine a = load_own_affine(e, channel, LANES);
    a.scale = channel_values(e->scale, channel, LANES);
    to += vector * LANES;
    UNROLLED(i, m) {
        const vreal result = after_post_ops(&a, 1, before_post_ops(&a, 1, (vreal)(y[i] + bias)));
        if (i < kept) store_lanes(to, narrow_8(round_to_int(result)), LANES, 1);
        to = stepped(to, step);
    }
}

// clang-format off
#define EACH_PATCH(X) X(1) X(3) X(4) X(5) X(6)
#define EACH_TRANSFORM(X) X(1, 1) X(2, 3) X(2, 4) X(4, 5) X(4, 6)
#define LIST_TRANSFORM(m, n) {m, n, POINTS[n], SCALES[n], input_##n, NULL, output_##m##_##n},

EACH_PATCH(DEFINE_INPUT)
EACH_TRANSFORM(DEFINE_OUTPUT)

const pd_winograd BUILD_OF(exact_winograd) = {{EACH_TRANSFORM(LIST_TRANSFORM)}, weighted_sum, NULL, NULL};
// clang-format on
#else
const pd_winograd BUILD_OF(exact_winograd) = {0};
#endif
