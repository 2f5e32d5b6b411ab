/* Elementary functions on vectors. Every instruction set that fuses multiply-adds gives the same bits. */
#pragma once
#include "storage.h"

#define MANTISSA_BITS (IS(f64) ? 52 : 23)
#define EXPONENT_BIAS (IS(f64) ? 1023 : 127)
#define INFINITE ((real)__builtin_inf())
#define LOG2_E ((real)1.4426950408889634074)
/* ln 2 in two parts, the first short enough that its multiples are exact. */
#define LN2_HIGH ((real)0x1.62e4p-1)
#define LN2_LOW ((real)1.4286068203094172321e-6)
/* Adding this to a small number rounds it, and leaves it as an integer in the low bits. */
#define ROUNDER ((real)(IS(f64) ? 0x1.8p52 : 0x1.8p23))

/* The polynomial with these coefficients, the highest first. */
#define POLYNOMIAL(x, coefficients) horner(x, coefficients, sizeof(coefficients) / sizeof(real))

INLINE vreal horner(vreal x, const real *coefficients, const int count) {
    vreal sum = splat(coefficients[0]);
    UNROLLED(i, count - 1) sum = multiply_add(sum, x, splat(coefficients[i + 1]));
    return sum;
}

// clang-format off
static const real inverse_factorials[] = {
    1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800,
    1. / 479001600, 1. / 6227020800, 1. / 87178291200, 1. / 1307674368000, 1. / 20922789888000, 1. / 355687428096000};
// clang-format on

/* 1 / first! + x / (first + step)! + x^2 / (first + 2 step)! + ... */
INLINE vreal taylor_series(vreal x, const int first, const int step, const int terms) {
    vreal sum = splat(inverse_factorials[first + (terms - 1) * step]);
    UNROLLED(i, terms - 1) sum = multiply_add(sum, x, splat(inverse_factorials[first + (terms - 2 - i) * step]));
    return sum;
}

/* Only the low bits of the exponent count, so it may be the bits of n + ROUNDER. */
INLINE vreal power_of_two(vbits exponent) { return (vreal)((exponent + EXPONENT_BIAS) << MANTISSA_BITS); }

/* v * 2^n, given n + ROUNDER. In two steps, subnormal and infinite results come out by themselves. */
INLINE vreal times_power_of_two(vreal v, vreal shifted) {
#ifdef SCALES_BY_EXPONENT
    return FOR_REAL(scale)(v, shifted - ROUNDER);
#else
    const vbits half = (vbits)shifted >> 1;
    return v * power_of_two(half) * power_of_two((vbits)shifted - half);
#endif
}

/* Write x as n ln 2 + r, with |r| <= ln 2 / 2. Returns r, and sets `shifted` to n + rounder. */
INLINE vreal less_multiple_of_ln2(vreal x, real rounder, vreal *shifted) {
    *shifted = multiply_add(x, splat(LOG2_E), splat(rounder));
    const vreal n = *shifted - rounder;
    return multiply_add(n, splat(-LN2_LOW), multiply_add(n, splat(-LN2_HIGH), x));
}

/* (exp(r) - 1) / r for such an r. In float32, fitted coefficients save a term of the Taylor series. */
INLINE vreal slope_of_exponential(vreal r) {
    static const real fitted[] = {0.00139464753, 0.00836660504, 0.0416662817, 0.166665428, 0.5, 1};
    return IS(f64) ? taylor_series(r, 1, 1, 13) : POLYNOMIAL(r, fitted);
}

/* For |x| up to a little past where the result leaves the type. */
INLINE vreal bounded_exponential(vreal x) {
    vreal shifted;
    const vreal r = less_multiple_of_ln2(x, ROUNDER, &shifted);
    return times_power_of_two(multiply_add(slope_of_exponential(r), r, splat(1)), shifted);
}

/* The same in fewer steps, for results that are normal numbers. */
INLINE vreal moderate_exponential(vreal x) {
    vreal shifted;
    const vreal r = less_multiple_of_ln2(x, ROUNDER, &shifted);
    return multiply_add(slope_of_exponential(r), r, splat(1)) * power_of_two((vbits)shifted);
}

INLINE vreal exponential(vreal x) {
    const real limit = IS(f64) ? 760 : 110;
    return bounded_exponential(clamp(x, splat(-limit), splat(limit)));
}

/* exp(x) - 1, for x <= 0. */
INLINE vreal exponential_minus_one(vreal x) {
    vreal shifted;
    const vreal r = less_multiple_of_ln2(at_least(x, splat(-50)), ROUNDER, &shifted);
    const vreal scale = power_of_two((vbits)shifted);
    return multiply_add(slope_of_exponential(r), r * scale, scale - 1);
}

/* ln((1 + s) / (1 - s)) from its series, which needs few terms for |s| <= 1/3. */
INLINE vreal log_of_ratio(vreal s, const int terms) {
    vreal series = splat(0);
    UNROLLED(i, terms) series = (series + (real)2 / (2 * (terms - i) + 1)) * (s * s);
    return s * series + 2 * s;
}

INLINE vreal logarithm(vreal x) {
    const vbits subnormal = x < (real)(IS(f64) ? 0x1p-1022 : 0x1p-126);
    const vbits bits = (vbits)where(subnormal, x * (real)0x1p60, x), root_half = (vbits)splat(0.70710678118654752);
    const vbits exponent = (bits - root_half) >> MANTISSA_BITS;
    const vreal mantissa = (vreal)(bits - (exponent << MANTISSA_BITS));
    const vreal n = (vreal)(exponent - (subnormal & 60) + (vbits)splat(ROUNDER)) - ROUNDER;
    const vreal result = n * LN2_HIGH + (n * LN2_LOW + log_of_ratio((mantissa - 1) / (mantissa + 1), IS(f64) ? 10 : 4));
    return where((x > 0) & (x < INFINITE), result,
                 where(x == 0, splat(-INFINITE), where(x < 0, splat(INFINITE * 0), x)));
}

INLINE vreal logistic(vreal x) { return 1 / (1 + exponential(-x)); }

/* An activation that fades towards zero becomes zero once its gate is under about exp(-FADED). Fainter results would
   make subnormal products in the next layer, which take many times longer. */
#define FADED (IS(f64) ? 660 : 48)

/* v / (1 + exp(t)) */
INLINE vreal gated(vreal v, vreal t) {
    return v / where(t > FADED, splat(INFINITE), 1 + moderate_exponential(at_least(t, splat(-FADED))));
}

INLINE vreal softplus(vreal x) {
    const vreal small = exponential(-absolute(x));
    return at_least(x, splat(0)) + log_of_ratio(small / (small + 2), IS(f64) ? 16 : 7);
}

INLINE vreal hyperbolic_tangent(vreal x) {
    const vreal e = absolute(exponential_minus_one(-2 * absolute(x)));
    return with_sign_of(e / (2 - e), x);
}

/* x tanh(softplus(x)), in which the logarithm cancels. */
INLINE vreal mish(vreal x) {
    const vreal e = where(x < -FADED, splat(0), bounded_exponential(at_most(x, splat(40)))), n = e * (e + 2);
    return x * (n / (n + 2));
}

/* The chance that a standard normal value lies beyond z on either side, for z >= 0, is exp(-z decay(z)). The ratio of
   polynomials was fitted for the least relative error in that decay. At TAIL_END the chance has faded. */
#define TAIL_END (real)(IS(f64) ? 36.25 : 9.5)
INLINE vreal decay_of_tails(vreal z) {
#if IS(f64)
    static const real above[] = {0.0008821131640776547, 7.292558787878885,  2454.6059578003974, 224861.6044496569,
                                 8037867.657730901,     136130967.06411102, 1279566963.2296782, 7506318208.1246805,
                                 28667369923.520844,    71125575157.46843,  105706636704.54218, 74962832487.97328};
    static const real below[] = {1,
                                 443.0906929974376,
                                 50581.2798439651,
                                 2227652.8571186005,
                                 46316530.813500576,
                                 530077839.6042856,
                                 3772952645.663502,
                                 17805592693.41941,
                                 56788736270.29884,
                                 119904391089.31277,
                                 153877876905.01404,
                                 93951977730.3906};
#else
    static const real above[] = {5.81087748, 206.225767, 1104.32232, 3072.13252};
    static const real below[] = {1, 63.5000687, 597.995264, 2260.83287, 3850.3475};
#endif
    return multiply_add(z, splat(0.5), POLYNOMIAL(z, above) / POLYNOMIAL(z, below));
}

INLINE vreal error_function(vreal x) {
    const vreal z = at_most(absolute(x) * (real)1.4142135623730950488, splat(TAIL_END));
    return with_sign_of(absolute(exponential_minus_one(-z * decay_of_tails(z))), x);
}

/* The standard normal distribution function. */
INLINE vreal normal_distribution(vreal x) {
    const vreal z = at_most(absolute(x), splat(TAIL_END));
    const vreal tail = moderate_exponential(multiply_add(-z, decay_of_tails(z), splat(-0.69314718055994530942)));
    return where(x < 0, where(z < TAIL_END, tail, splat(0)), 1 - tail);
}

/* The C library's, for lanes too large to reduce with a few digits of pi. */
static __attribute__((noinline)) vreal redo_large_angles(vreal v, vreal x, vbits large, int is_cosine) {
    for (int i = 0; i < LANES; i++)
        if (large[i]) v[i] = is_cosine ? __builtin_cos(x[i]) : __builtin_sin(x[i]);
    return v;
}

/* Write |x| as n pi / 2 + r, with |r| <= pi / 4. All but the last part of pi / 2 have exact multiples. */
INLINE vreal sine_or_cosine(vreal x, const int is_cosine) {
#if IS(f64)
    static const real half_pi[] = {0x1.921fb58p0, -0x1.dde974p-27, 0x1.1a6263p-54, 0x1.8a2e03707344ap-81}, limit = 2e8;
#else
    static const real half_pi[] = {0x1.92p0, 0x1.fcp-12, -0x1.58p-21, 0x1.10b462p-30}, limit = 1e5;
#endif
    const vreal size = absolute(x), shifted = size * (real)0.63661977236758134308 + ROUNDER, n = shifted - ROUNDER;
    vreal r = size;
    UNROLLED(i, 4) r = multiply_add(n, splat(-half_pi[i]), r);
    const vreal z = -r * r, sine = multiply_add(r * z, taylor_series(z, 3, 2, IS(f64) ? 8 : 4), r);
    const vreal cosine = taylor_series(z, 0, 2, IS(f64) ? 9 : 5);
    const vbits quadrant = (vbits)shifted + is_cosine, large = size > limit;
    const vbits sign = (quadrant << (8 * sizeof(real) - 2) ^ (is_cosine ? (vbits){0} : (vbits)x)) & (vbits)splat(-0.0);
    const vreal v = (vreal)((vbits)where((quadrant & 1) == 0, sine, cosine) ^ sign);
    return any_lane((vi32)large) ? redo_large_angles(v, x, large, is_cosine) : v;
}

INLINE vreal power(vreal x, real exponent) {
    const int whole = round_to_even(splat(exponent))[0] == exponent;
    if (whole && exponent >= -16 && exponent <= 16) {
        vreal result = where(x == x, splat(1), x), square = exponent < 0 ? 1 / x : x;
        for (int n = exponent < 0 ? -exponent : exponent; n; n >>= 1, square *= square)
            if (n & 1) result *= square;
        return result;
    }
    if (exponent == (real)0.5) return FOR_REAL(sqrt)(x);
    const vreal size = where(absolute(x) == 1, splat(1), exponential(exponent * logarithm(absolute(x))));
    if (!whole) return where((x < 0) & (x > -INFINITE), splat(INFINITE * 0), size);
    return round_to_even(splat(exponent / 2))[0] == exponent / 2 ? size : with_sign_of(size, x);
}
