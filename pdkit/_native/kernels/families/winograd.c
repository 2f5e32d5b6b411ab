/* Winograd's transforms on reals. */
#include "../build.h"

#include <math.h>

#include "../arithmetic.h"
#include "../shuffles.h"
#include "winograd.h"

enum { EXACT = 0, MAX_PAIRS = (PD_MAX_POSITIONS - 1) / 2 };
typedef vreal vinput, vproduct;

/* A search over sixteenths found that these points spread the coefficients least. */
static const double POINTS[PD_MAX_POSITIONS + 1][MAX_PAIRS] = {
    [3] = {0.75}, [4] = {1}, [5] = {0.5, 1.25}, [6] = {0.625, 1.5}, [7] = {0.3125, 0.875, 1.625}, [8] = {0.5, 1, 2}};
static const double SCALES[][PD_MAX_POSITIONS] = {[1 ... PD_MAX_POSITIONS] = {1, 1, 1, 1, 1, 1, 1, 1}};

INLINE vreal times(real factor, vreal v) { return factor == 1 ? v : factor * v; }
INLINE vreal plus_times(vreal sum, real factor, vreal v) { return multiply_add(splat(factor), v, sum); }

#include "winograd/passes.h"

INLINE vreal larger(vreal a, vreal b) { return FOR_REAL(max)(a, b); }
INLINE vreal magnitude_or_infinity(vreal v) { return FOR_REAL(min)(absolute(v), splat(INFINITY)); }

INLINE real largest_lane(vreal v) {
#define PARTNER(distance, lane) (((lane) ^ (distance)) % LANES)
#define FOLD(distance)                                                                                                 \
    if (distance < LANES) v = larger(v, __builtin_shufflevector(v, v, EACH_LANE(PARTNER, distance)));
    FOLD(8) FOLD(4) FOLD(2) FOLD(1) return v[0];
}

INLINE void add_to_measure(measure *seen, const vreal *patch, const vreal *transformed, const int n) {
    vreal peak = absolute(patch[0]);
    UNROLLED(i, n - 1) peak = larger(peak, absolute(patch[i + 1]));
    seen->peak = larger(seen->peak, peak);
    seen->total += transformed[0] + transformed[n - 1]; /* a maximum may drop a NaN, but these have read every value */
}

INLINE double peak_of(measure seen) {
    return largest_lane(larger(seen.peak, magnitude_or_infinity(seen.total - seen.total)));
}

INLINE void store_ending(char *to, ptrdiff_t step, vreal *y, const pd_ending *ending, ptrdiff_t vector, const int m,
                         ptrdiff_t kept) {
    if (ending->epilogue) {
        const affine a = load_own_affine(ending->epilogue, ending->channel + vector * LANES, LANES);
        UNROLLED(i, m) y[i] = biased(&a, y[i]);
        if (adds_residual(ending->epilogue))
            UNROLLED(i, m)
                if (i < kept)
                    y[i] = plus_residual(y[i], ending->epilogue, to + vector * VECTOR_BYTES + i * step, LANES);
        UNROLLED(i, m) y[i] = bounded(&a, y[i]);
    }
    STORE_APART(to + vector * VECTOR_BYTES, step, y, m, kept);
}

static double smallest_peak(const char *const *pixels, ptrdiff_t count, ptrdiff_t vectors) {
    real smallest = INFINITY;
    for (const char *const *pixel = pixels; pixel < pixels + count; pixel++) {
        vreal peaks = {0};
        for (ptrdiff_t v = 0; v < vectors; v++)
            peaks = larger(peaks, magnitude_or_infinity(load(*pixel + v * VECTOR_BYTES)));
        const real peak = largest_lane(peaks);
        smallest = smallest < peak ? smallest : peak;
    }
    return smallest;
}

static void raise_peaks(char *peaks, const char *pixels, ptrdiff_t count, ptrdiff_t vectors) {
    for (ptrdiff_t v = 0; v < vectors; v++) {
        vreal peak = load(peaks + v * VECTOR_BYTES);
        for (ptrdiff_t pixel = 0; pixel < count; pixel++)
            peak = larger(peak, magnitude_or_infinity(load(pixels + (pixel * vectors + v) * VECTOR_BYTES)));
        store(peaks + v * VECTOR_BYTES, peak);
    }
}

/* As (outputs, positions). The first is the identity, for an axis that gains nothing. */
// clang-format off
#define EACH_PATCH(X) X(1) X(3) X(4) X(5) X(6) X(7) X(8)
#define EACH_TRANSFORM(X) X(1, 1) X(2, 3) X(2, 4) X(2, 6) X(4, 5) X(4, 6) X(4, 7) X(4, 8) X(6, 7) X(6, 8)
#define DEFINE_GRADIENT(m, n) static double gradient_##m##_##n(const pd_pass *pass, ptrdiff_t low, ptrdiff_t high, \
    int measures) { return (void)measures, input_pass(pass, n, m, low, high, 0); }
#define LIST_TRANSFORM(m, n) {m, n, POINTS[n], SCALES[n], input_##n, gradient_##m##_##n, output_##m##_##n},

EACH_PATCH(DEFINE_INPUT)
EACH_TRANSFORM(DEFINE_GRADIENT)
EACH_TRANSFORM(DEFINE_OUTPUT)

const pd_winograd BUILD_OF(winograd) = {{EACH_TRANSFORM(LIST_TRANSFORM)}, weighted_sum, smallest_peak, raise_peaks};
// clang-format on
