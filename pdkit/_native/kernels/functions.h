/* Elementary functions on vectors. They use no fused multiply-add, so every instruction set gives the same bits. */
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
    UNROLLED(i, count - 1) sum = sum * x + coefficients[i + 1];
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
    UNROLLED(i, terms - 1) sum = sum * x + inverse_factorials[first + (terms - 2 - i) * step];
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

/* Write x as n ln 2 + r, with |r| <= ln 2 / 2. Returns exp(r) - 1, and sets `shifted` to n + ROUNDER. */
INLINE vreal reduced_expm1(vreal x, vreal *shifted) {
    *shifted = x * LOG2_E + ROUNDER;
    const vreal n = *shifted - ROUNDER, r = x - n * LN2_HIGH - n * LN2_LOW;
    return r + r * r * taylor_series(r, 2, 1, IS(f64) ? 12 : 6);
}

INLINE vreal exponential(vreal x) {
    const real limit = IS(f64) ? 760 : 110;
    vreal shifted;
    const vreal fraction = 1 + reduced_expm1(clamp(x, splat(-limit), splat(limit)), &shifted);
    return times_power_of_two(fraction, shifted);
}

/* exp(x) - 1, for x <= 0. */
INLINE vreal exponential_minus_one(vreal x) {
    vreal shifted;
    const vreal fraction = reduced_expm1(at_least(x, splat(-50)), &shifted), scale = power_of_two((vbits)shifted);
    return fraction * scale + (scale - 1);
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
    const vreal e = exponential(at_most(x, splat(40))), n = e * (e + 2);
    return x * (n / (n + 2));
}

/* ln erfc(y), for y >= 0, as -y (y + a ratio of polynomials). They were fitted for the least relative error, up to
   where erfc underflows. */
INLINE vreal log_of_erfc(vreal y) {
#if IS(f64)
    static const real above[] = {0.0012474964001864626, 7.292558787878885,  1735.6685179015615, 112430.80222482845,
                                 2841815.3635307755,    34032741.766027756, 226197619.17049578, 938289776.0155851,
                                 2533861458.9631085,    4445348447.341777,  4671617476.887786,  2342588515.249165};
    static const real below[] = {1,
                                 313.31243369913483,
                                 25290.63992198255,
                                 787594.2206990748,
                                 11579132.703375144,
                                 93705408.73522635,
                                 471619080.7079378,
                                 1573806917.0703135,
                                 3549296016.8936777,
                                 5299075502.081057,
                                 4808683653.281689,
                                 2076065017.4702091};
#else
    static const real above[] = {5.81087748, 145.823638, 552.161159, 1086.16287};
    static const real below[] = {1, 44.9013292, 298.997632, 799.325127, 962.586874};
#endif
    y = at_most(y, splat(IS(f64) ? 28 : 11));
    return -y * (y + POLYNOMIAL(y, above) / POLYNOMIAL(y, below));
}

INLINE vreal error_function(vreal x) {
    return with_sign_of(absolute(exponential_minus_one(log_of_erfc(absolute(x)))), x);
}

/* The standard normal distribution function. */
INLINE vreal normal_distribution(vreal x) {
    const vreal tail = exponential(log_of_erfc(absolute(x) * (real)0.70710678118654752440)) / 2;
    return where(x < 0, tail, 1 - tail);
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
    const vreal r = size - n * half_pi[0] - n * half_pi[1] - n * half_pi[2] - n * half_pi[3], z = -r * r;
    const vreal sine = r + r * z * taylor_series(z, 3, 2, IS(f64) ? 8 : 4);
    const vreal cosine = 1 + z * taylor_series(z, 2, 2, IS(f64) ? 8 : 4);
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
