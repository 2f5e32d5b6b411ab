/* The transforms on registers. Whoever includes this defines the vectors `vinput` and `vproduct`, `times` and
   `plus_times` for both, and POINTS and SCALES by the number of positions. The compiler works out all coefficients. */
#pragma once

INLINE int pairs_of(const int n) { return (n - 1) / 2; }
/* Where the first pair stands, which is after the point 0 if there is one. */
INLINE int first_pair(const int n) { return n % 2 == 0; }

/* Every other value of `d`, weighted by the coefficients of the product of (x * x - p * p) over all pairs but one. */
INLINE vinput weighted_by_pairs(const vinput *d, const int n, const int left_out) {
    double coefficients[MAX_PAIRS + 1] = {1}; /* from the highest power down */
    const int degree = pairs_of(n) - (left_out >= 0);
    UNROLLED(pair, pairs_of(n)) {
        const double square = pair == left_out ? 0 : POINTS[n][pair] * POINTS[n][pair];
        UNROLLED(k, MAX_PAIRS) coefficients[MAX_PAIRS - k] -= square * coefficients[MAX_PAIRS - k - 1];
    }
    vinput sum = d[2 * degree];
    UNROLLED(k, degree) sum = plus_times(sum, coefficients[k + 1], d[2 * (degree - k - 1)]);
    return sum;
}

INLINE void transform_input(vinput *v, const vinput *d, const int n) {
    const int first = first_pair(n);
    if (first) v[0] = weighted_by_pairs(d, n, -1);
    UNROLLED(pair, pairs_of(n)) {
        const vinput low = weighted_by_pairs(d + first, n, pair), high = weighted_by_pairs(d + first + 1, n, pair);
        v[first + 2 * pair] = plus_times(high, POINTS[n][pair], low);
        v[first + 2 * pair + 1] = plus_times(high, -POINTS[n][pair], low);
    }
    v[n - 1] = weighted_by_pairs(d + first, n, -1);
}

INLINE void transform_output(vproduct *y, const vproduct *v, const int n, const int m) {
    const int first = first_pair(n);
    int is_started[PD_MAX_POSITIONS] = {0};
    y[m - 1] = times(SCALES[n][n - 1], v[n - 1]), is_started[m - 1] = 1;
    if (first) y[0] = times(SCALES[n][0], v[0]), is_started[0] = 1;
    UNROLLED(pair, pairs_of(n)) {
        const vproduct plus = v[first + 2 * pair], minus = v[first + 2 * pair + 1];
        double factor = SCALES[n][first + 2 * pair];
        UNROLLED(i, m) {
            const vproduct both = i % 2 ? plus - minus : plus + minus;
            y[i] = !is_started[i] ? times(factor, both) : factor == 1 ? y[i] + both : plus_times(y[i], factor, both);
            is_started[i] = 1;
            factor *= POINTS[n][pair];
        }
    }
}

INLINE void transform_gradient(vinput *v, const vinput *d, const int n, const int m) {
    const int first = first_pair(n);
    if (first) v[0] = d[0];
    UNROLLED(pair, pairs_of(n)) {
        const double point = POINTS[n][pair];
        vinput halves[2] = {d[0], d[1]}; /* the even powers, and the odd ones over the point */
        double power = 1;
        UNROLLED(i, m - 2) {
            power *= i % 2 ? 1 : point * point;
            halves[i % 2] = plus_times(halves[i % 2], power, d[i + 2]);
        }
        v[first + 2 * pair] = plus_times(halves[0], point, halves[1]);
        v[first + 2 * pair + 1] = plus_times(halves[0], -point, halves[1]);
    }
    v[n - 1] = d[m - 1];
}
