/* A sequence is a polynomial modulo x^length - 1. One *level* of the transform takes each part, which is a polynomial
   modulo x^2m - r^2, to its remainders modulo x^m - r and x^m + r. Part number n has r = root(n), and gives parts 2n
   and 2n + 1. So a root is constant over a part, and nothing is ever reordered.

   Once a part is a *square* of as many vectors as lanes, it stays in registers. Transposing it halfway brings the last
   levels, which lie within vectors, between them. */
#include "fourier.h"

#include "../build.h"

#include "../shuffles.h"

#define SQUARE_LEVELS (LANES == 16 ? 4 : LANES == 8 ? 3 : LANES == 4 ? 2 : 1)
/* The levels that one pass over memory takes, with every value in a register. */
#define PASS_LEVELS (REGISTERS >= 32 ? 3 : 2)

typedef struct {
    vreal re, im;
} vcomplex;

INLINE vcomplex times(vcomplex a, vcomplex b) {
    return (vcomplex){multiply_add(a.re, b.re, -a.im * b.im), multiply_add(a.re, b.im, a.im * b.re)};
}

INLINE vcomplex conjugate(vcomplex a) { return (vcomplex){a.re, -a.im}; }

INLINE vcomplex root_at(const char *roots, ptrdiff_t index) {
    return (vcomplex){splat(((const real *)roots)[2 * index]), splat(((const real *)roots)[2 * index + 1])};
}

/* The roots of a part and of its offspring: that of offspring t, s levels down, goes in roots[2^s + t]. An odd one is
   i times the one before it, and is left out. */
INLINE void load_roots(vcomplex *roots, const pd_fourier *f, ptrdiff_t part, const int levels) {
    UNROLLED(s, levels)
        UNROLLED(t, 1 << s)
            if (t % 2 == 0) roots[(1 << s) + t] = root_at(f->roots, (part << s) + t);
}

/* The same for a transposed square, each of whose lanes is a part. */
INLINE void load_lane_roots(vcomplex *roots, const pd_fourier *f, ptrdiff_t square) {
    UNROLLED(s, SQUARE_LEVELS)
        UNROLLED(t, 1 << s) {
            const char *own = f->lane_roots + 2 * ((1 << s) + t) * VECTOR_BYTES;
            const vcomplex shared = root_at(f->square_roots, square * SQUARE_LEVELS + s);
            if (t % 2 == 0) roots[(1 << s) + t] = times(shared, (vcomplex){load(own), load(own + VECTOR_BYTES)});
        }
}

/* Takes 2^levels values through that many levels. */
INLINE void split(vreal *re, vreal *im, const vcomplex *roots, const int levels) {
    UNROLLED(s, levels)
        UNROLLED(pair, 1 << (levels - 1)) {
            const int half = 1 << (levels - 1 - s), t = pair / half, a = pair + t * half, b = a + half;
            const vcomplex product = times((vcomplex){re[b], im[b]}, roots[(1 << s) + (t & ~1)]);
            const vcomplex turned = t % 2 ? (vcomplex){-product.im, product.re} : product;
            re[b] = re[a] - turned.re, im[b] = im[a] - turned.im;
            re[a] += turned.re, im[a] += turned.im;
        }
}

/* Undoes `split`, but for a factor of 2 at each level. */
INLINE void join(vreal *re, vreal *im, const vcomplex *roots, const int levels) {
    UNROLLED(height, levels)
        UNROLLED(pair, 1 << (levels - 1)) {
            const int half = 1 << height, t = pair / half, a = pair + t * half, b = a + half;
            const vcomplex difference =
                t % 2 ? (vcomplex){im[a] - im[b], re[b] - re[a]} : (vcomplex){re[a] - re[b], im[a] - im[b]};
            const vcomplex product = times(difference, conjugate(roots[(1 << (levels - 1 - height)) + (t & ~1)]));
            re[a] += re[b], im[a] += im[b];
            re[b] = product.re, im[b] = product.im;
        }
}

INLINE void transpose_vectors(vreal *v) {
#define SWAP(size)                                                                                                     \
    UNROLLED(pair, size < LANES ? LANES / 2 : 0) {                                                                     \
        vreal *const upper = v + pair + pair / size * size, *const lower = upper + size % LANES, first = *upper;       \
        *upper = __builtin_shufflevector(first, *lower, EACH_LANE(UPPER_ROW, size));                                   \
        *lower = __builtin_shufflevector(first, *lower, EACH_LANE(LOWER_ROW, size));                                   \
    }
    SWAP(8) SWAP(4) SWAP(2) SWAP(1);
}

INLINE void pass_of(const pd_fourier *f, char *at, ptrdiff_t bytes, ptrdiff_t part, const int levels,
                    const int is_forward) {
    const ptrdiff_t step = bytes >> levels, plane = f->plane_bytes;
    vcomplex roots[1 << PASS_LEVELS];
    vreal re[1 << PASS_LEVELS], im[1 << PASS_LEVELS];
    load_roots(roots, f, part, levels);
    for (const char *end = at + step; at < end; at += VECTOR_BYTES) {
        UNROLLED(n, 1 << levels) re[n] = load(at + n * step), im[n] = load(at + plane + n * step);
        is_forward ? split(re, im, roots, levels) : join(re, im, roots, levels);
        UNROLLED(n, 1 << levels) store(at + n * step, re[n]), store(at + plane + n * step, im[n]);
    }
}

INLINE void pass(const pd_fourier *f, char *at, ptrdiff_t bytes, ptrdiff_t part, int levels, const int is_forward) {
    if (levels == 1) return pass_of(f, at, bytes, part, 1, is_forward);
    if (levels == 2) return pass_of(f, at, bytes, part, 2, is_forward);
    pass_of(f, at, bytes, part, PASS_LEVELS, is_forward);
}

/* Those of the next pass over a part whose planes have this size, or 0 for a square. */
INLINE int next_levels(ptrdiff_t bytes) {
    return smaller(__builtin_ctzll(bytes / (LANES * VECTOR_BYTES)), PASS_LEVELS);
}

static void forward_square(const pd_fourier *f, char *at, ptrdiff_t square) {
    vcomplex roots[LANES];
    vreal re[LANES], im[LANES];
    char *const imaginary = at + f->plane_bytes;
    UNROLLED(n, LANES) re[n] = load(at + n * VECTOR_BYTES), im[n] = load(imaginary + n * VECTOR_BYTES);
    load_roots(roots, f, square, SQUARE_LEVELS);
    split(re, im, roots, SQUARE_LEVELS);
    transpose_vectors(re), transpose_vectors(im);
    load_lane_roots(roots, f, square);
    split(re, im, roots, SQUARE_LEVELS);
    UNROLLED(n, LANES) store(at + n * VECTOR_BYTES, re[n]), store(imaginary + n * VECTOR_BYTES, im[n]);
}

/* Depth first, so that a part stays in each cache that it fits. */
static void forward_part(const pd_fourier *f, char *at, ptrdiff_t bytes, ptrdiff_t part) {
    const int levels = next_levels(bytes);
    if (!levels) return forward_square(f, at, part);
    pass(f, at, bytes, part, levels, 1);
    for (int n = 0; n < 1 << levels; n++)
        forward_part(f, at + n * (bytes >> levels), bytes >> levels, (part << levels) + n);
}

static void forward(const pd_fourier *f, char *sequence) { forward_part(f, sequence, f->length * sizeof(real), 0); }

typedef struct {
    char *out;
    const char *spectra, *filters;
    ptrdiff_t count;
} products;

INLINE vcomplex product_at(const products *p, ptrdiff_t offset, ptrdiff_t plane) {
    const vcomplex value = {load(p->spectra + offset), load(p->spectra + offset + plane)};
    return times(value, conjugate((vcomplex){load(p->filters + offset), load(p->filters + offset + plane)}));
}

static void inverse_square(const pd_fourier *f, const products *p, ptrdiff_t square) {
    const ptrdiff_t offset = square * LANES * VECTOR_BYTES, plane = f->plane_bytes;
    vcomplex roots[LANES];
    vreal re[LANES], im[LANES];
    UNROLLED(n, LANES) {
        const vcomplex product = product_at(p, offset + n * VECTOR_BYTES, plane);
        re[n] = product.re, im[n] = product.im;
    }
    for (ptrdiff_t term = 1; term < p->count; term++)
        UNROLLED(n, LANES) {
            const vcomplex product = product_at(p, 2 * term * plane + offset + n * VECTOR_BYTES, plane);
            re[n] += product.re, im[n] += product.im;
        }
    load_lane_roots(roots, f, square);
    join(re, im, roots, SQUARE_LEVELS);
    transpose_vectors(re), transpose_vectors(im);
    load_roots(roots, f, square, SQUARE_LEVELS);
    join(re, im, roots, SQUARE_LEVELS);
    char *const at = p->out + offset;
    UNROLLED(n, LANES) store(at + n * VECTOR_BYTES, re[n]), store(at + plane + n * VECTOR_BYTES, im[n]);
}

static void inverse_part(const pd_fourier *f, const products *p, ptrdiff_t bytes, ptrdiff_t part) {
    const int levels = next_levels(bytes);
    if (!levels) return inverse_square(f, p, part);
    for (int n = 0; n < 1 << levels; n++) inverse_part(f, p, bytes >> levels, (part << levels) + n);
    pass(f, p->out + part * bytes, bytes, part, levels, 0);
}

static void inverse(const pd_fourier *f, char *out, const char *spectra, const char *filters, ptrdiff_t count) {
    inverse_part(f, &(products){out, spectra, filters, count}, f->length * sizeof(real), 0);
}

/* A transform errs by up to about 16 roundings of its largest value, times the sum of a filter's magnitudes. The
   tolerated grades allow a window's own largest value to be 2^8 times smaller in float32, and 2^18 in float64. */
#if IS(f64)
typedef uint64_t bits;
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, GRADE_BINADES = 9, TOLERATED_GRADES = 1 };
#else
typedef uint32_t bits;
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, GRADE_BINADES = 1, TOLERATED_GRADES = 7 };
#endif

/* The loops from here on are left for the compiler to vectorise. */

static void raise_grades(uint8_t *restrict grades, const char *restrict reals, ptrdiff_t count) {
    const bits infinity = (bits)(2 * EXPONENT_BIAS + 1) << FRACTION_BITS;
    for (ptrdiff_t n = 0; n < count; n++) {
        const bits size = ((const bits *)reals)[n] & ((bits)-1 >> 1);
        uint32_t grade = (uint16_t)(size >> FRACTION_BITS) / GRADE_BINADES;
        grade = grade > PD_LAST_FINITE_GRADE ? PD_LAST_FINITE_GRADE : grade;
        grade = size < infinity ? (grade ? grade : size != 0) : size == infinity ? PD_INFINITE_GRADE : PD_NAN_GRADE;
        grades[n] = (uint8_t)grade > grades[n] ? (uint8_t)grade : grades[n];
    }
}

static void spread_grades(uint8_t *grades, ptrdiff_t count, ptrdiff_t distance) {
    typedef VECTOR_OF(uint8_t) vgrades;
    /* Each grade is read before it is written, so whole vectors may go at once. */
    ptrdiff_t n = 0;
    for (; n + VECTOR_BYTES + distance <= count; n += VECTOR_BYTES) {
        const vgrades own = (vgrades)load(grades + n), ahead = (vgrades)load(grades + n + distance);
        const vgrades is_higher = (vgrades)(ahead > own);
        store(grades + n, (vreal)((ahead & is_higher) | (own & ~is_higher)));
    }
    for (; n + distance < count; n++) grades[n] = grades[n + distance] > grades[n] ? grades[n + distance] : grades[n];
}

static void widen_range(int *range, const uint8_t *grades, ptrdiff_t count) {
    uint8_t low = range[0], high = range[1];
    for (ptrdiff_t n = 0; n < count; n++)
        low = grades[n] < low ? grades[n] : low, high = grades[n] > high ? grades[n] : high;
    range[0] = low, range[1] = high;
}

static int exponent_above(int grade) {
    return (grade + 1 + (grade == PD_LAST_FINITE_GRADE)) * GRADE_BINADES - EXPONENT_BIAS;
}

INLINE real power_of_two(int exponent) {
    exponent = exponent > EXPONENT_BIAS ? EXPONENT_BIAS : exponent <= -EXPONENT_BIAS ? 1 - EXPONENT_BIAS : exponent;
    const union {
        bits pattern;
        real value;
    } power = {(bits)(exponent + EXPONENT_BIAS) << FRACTION_BITS};
    return power.value;
}

static void rescale(char *reals, ptrdiff_t count, double limit, int exponent) {
    /* The whole factor may be beyond the range of a real. */
    const real first = power_of_two(exponent / 2), second = power_of_two(exponent - exponent / 2);
    for (ptrdiff_t n = 0; n < count; n += LANES) {
        const vreal v = load_reals(reals + n * sizeof(real), count - n);
        store_reals(reals + n * sizeof(real), where(absolute(v) < (real)limit, v, splat(0)) * first * second,
                    count - n);
    }
}

INLINE void add_with_steps(real *restrict to, ptrdiff_t to_step, const real *restrict from, ptrdiff_t from_step,
                           ptrdiff_t count, real factor) {
    for (ptrdiff_t n = 0; n < count; n++) to[n * to_step] += factor * from[n * from_step];
}

static void add_multiples(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step, ptrdiff_t count,
                          double factor) {
    if (to_step == 1 && from_step == 1) return add_with_steps((real *)to, 1, (const real *)from, 1, count, factor);
    if (to_step == 1 && from_step == -1) return add_with_steps((real *)to, 1, (const real *)from, -1, count, factor);
    add_with_steps((real *)to, to_step, (const real *)from, from_step, count, factor);
}

const pd_fourier_kernels BUILD_OF(fourier) = {
    forward,        inverse, raise_grades,  spread_grades,    widen_range,
    exponent_above, rescale, add_multiples, TOLERATED_GRADES,
};
