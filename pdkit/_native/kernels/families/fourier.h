/* Cyclic correlation by the fast Fourier transform, and the watch on magnitudes that keeps it accurate.

   A *sequence* has `length` complex numbers: a plane of real parts, and `plane_bytes` further on a plane of imaginary
   ones. `length` is a power of two, and at least the square of the lanes. Planes start on a cache line.

   A *grade* is a byte that grows with a real's magnitude. That of 0 is 0, and each later one spans a few binades. */
#pragma once
#include "../api.h"

enum { PD_LAST_FINITE_GRADE = 253, PD_INFINITE_GRADE, PD_NAN_GRADE };

/* Let root(n) be exp(i pi f), where the binary digits of the fraction f are those of n in reverse.
   With L lanes, and each root as a real part and an imaginary one:

       roots[n]                         = root(n),                  for n < length / L
       square_roots[q][s]               = root(q L 2^s),            for q < length / L^2 and 2^s < L
       lane j of lane_roots[2^s + t]    = root(j 2^s + t),          for t < 2^s < L */
typedef struct {
    ptrdiff_t length, plane_bytes;
    const char *roots, *square_roots, *lane_roots;
} pd_fourier;

typedef struct {
    /* In place. The spectrum is in an order that only `inverse` knows. */
    void (*forward)(const pd_fourier *fourier, char *sequence);
    /* out = length * the inverse transform of the sum of spectra[n] * conjugate(filters[n]), for n < count.
       The sequences of each list follow one another. `out` may be the first of the spectra. */
    void (*inverse)(const pd_fourier *fourier, char *out, const char *spectra, const char *filters, ptrdiff_t count);
    /* Raises each grade to that of its real. */
    void (*raise_grades)(uint8_t *grades, const char *reals, ptrdiff_t count);
    /* Raises each grade to the one that was `distance` further on, if that is among the `count`. */
    void (*spread_grades)(uint8_t *grades, ptrdiff_t count, ptrdiff_t distance);
    /* Widens range[0] to range[1] until it holds every grade. */
    void (*widen_range)(int *range, const uint8_t *grades, ptrdiff_t count);
    /* The reals of this finite grade are under 2 to the power that it returns. */
    int (*exponent_above)(int grade);
    /* Multiplies by 2^exponent, but puts 0 for NaN and for whatever is not under `limit` in magnitude. */
    void (*rescale)(char *reals, ptrdiff_t count, double limit, int exponent);
    /* to[n * to_step] += factor * from[n * from_step]. These steps count reals. */
    void (*add_multiples)(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step, ptrdiff_t count,
                          double factor);
    /* A transform is accurate enough for windows whose grade is this far below the highest that went into it. */
    int tolerated_grades;
} pd_fourier_kernels;
