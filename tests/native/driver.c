/* Checks each build of the kernel table against scalar loops, for machines that have no Python at hand.

       driver EXPECTED_BEST_INSTRUCTION_SET

   Data is small integers, so all but Winograd and the smooth functions must match exactly. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"
#include "families/winograd.h"
#include "family.h"

#define EACH(i, count) for (ptrdiff_t i = 0; i < (count); i++)
#define EXPECT(got, wanted, tolerance) expect(got, wanted, tolerance, __func__, __LINE__)

enum { ROUNDS = 200, ARENA = 1 << 21, GUARD = 16, POISON = 0x7f, KERNEL_LINES = 5 };

/* The build under test. Its products read `per_unit` numbers from each unit, and its epilogue stores `own_type`. */
static const pd_kernels *build;
static pd_type a_type, b_type, sum_type, own_type;
static ptrdiff_t per_unit, comparisons;

static void expect(double got, double wanted, double tolerance, const char *check, int line) {
    comparisons++;
    if (got == wanted || fabs(got - wanted) <= tolerance || (isnan(got) && isnan(wanted))) return;
    printf("%s %s: %s, line %d: got %.17g, wanted %.17g\n", build->isa, build->arithmetic, check, line, got, wanted);
    exit(1);
}

static ptrdiff_t between(ptrdiff_t low, ptrdiff_t high) { return low + rand() % (high - low + 1); }

static double get(pd_type type, const char *from, ptrdiff_t i) {
    switch (type) {
    case PD_F32: return ((float *)from)[i];
    case PD_F64: return ((double *)from)[i];
    case PD_F16: return ((_Float16 *)from)[i];
    case PD_BF16: return *(float *)&(uint32_t){(uint32_t)((uint16_t *)from)[i] << 16};
    case PD_U8: return ((uint8_t *)from)[i];
    case PD_S8: return ((int8_t *)from)[i];
    case PD_U16: return ((uint16_t *)from)[i];
    case PD_S16: return ((int16_t *)from)[i];
    default: return ((int32_t *)from)[i];
    }
}

static double saturated(double value, double low, double high) {
    return isnan(value) ? 0 : rint(fmin(fmax(value, low), high));
}

static void put(pd_type type, char *to, ptrdiff_t i, double value) {
    const uint32_t bits = *(uint32_t *)&(float){value};
    switch (type) {
    case PD_F32: ((float *)to)[i] = value; break;
    case PD_F64: ((double *)to)[i] = value; break;
    case PD_F16: ((_Float16 *)to)[i] = value; break;
    case PD_BF16: ((uint16_t *)to)[i] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16; break;
    case PD_U8: ((uint8_t *)to)[i] = saturated(value, 0, UINT8_MAX); break;
    case PD_S8: ((int8_t *)to)[i] = saturated(value, INT8_MIN, INT8_MAX); break;
    case PD_U16: ((uint16_t *)to)[i] = saturated(value, 0, UINT16_MAX); break;
    case PD_S16: ((int16_t *)to)[i] = saturated(value, INT16_MIN, INT16_MAX); break;
    default: ((int32_t *)to)[i] = saturated(value, INT32_MIN, 2147483520);
    }
}

static double as_stored(pd_type type, double value) {
    put(type, (char *)&value, 0, value);
    return get(type, (char *)&value, 0);
}

/* Arrays last for one round. Each is followed by guard bytes, which must outlive it. */
static _Alignas(16) char arena[ARENA];
static char *guards[32];
static ptrdiff_t arena_used, array_count;

static char *poisoned(pd_type type, ptrdiff_t count) {
    char *const array = arena + arena_used;
    const ptrdiff_t size = count * pd_size(type);
    arena_used += (size + GUARD + 7) / 8 * 8;
    if (arena_used > ARENA) abort();
    guards[array_count++] = array + size;
    return memset(array, POISON, size + GUARD);
}

static char *filled(pd_type type, ptrdiff_t count, ptrdiff_t low, ptrdiff_t high) {
    char *const array = poisoned(type, count);
    EACH(i, count) put(type, array, i, between(low, high));
    return array;
}

static char *factors(pd_type type, ptrdiff_t count) {
    const ptrdiff_t most = type < PD_U8 ? 3 : type == PD_S8 ? 128 : 255;
    return filled(type, count, type == PD_U8 ? 0 : -most, most);
}

static void end_round(void) {
    EACH(array, array_count) EACH(i, GUARD) EXPECT(guards[array][i], POISON, 0);
    arena_used = array_count = 0;
}

static pd_type real_type(void) { return sum_type == PD_F64 ? PD_F64 : PD_F32; }

/* A bias and a clamp, and for integer sums, scales that are powers of two. */
static pd_epilogue plain_epilogue(int integer_sums, pd_type type, ptrdiff_t channels) {
    static const float scale = 0x1p-9, dst_scale = 0.5;
    static const int32_t zero_point = 100;
    return (pd_epilogue){
        .dst.type = type,
        .integer_sums = integer_sums,
        .has_sum_bias = integer_sums,
        .sum_bias = {filled(PD_S32, channels, -900, 900), 1},
        .scale = {&scale},
        .bias = {filled(real_type(), channels, -9, 9), 1},
        .dst_scale = {&dst_scale},
        .dst_zero_point = {&zero_point},
        .low = -120,
        .high = 200,
        .uniform = integer_sums ? (pd_uniform){dst_scale, zero_point, 40, 200} : (pd_uniform){1, 0, -120, 200},
    };
}

static double before_steps(const pd_epilogue *e, double sum, ptrdiff_t channel) {
    if (e->integer_sums) sum = (sum + get(PD_S32, e->sum_bias.values, channel)) * get(PD_F32, e->scale.values, 0);
    return sum + get(real_type(), e->bias.values, channel);
}

static double after_steps(const pd_epilogue *e, double value) {
    value = fmin(fmax(value, e->low), e->high) * e->uniform.dst_scale + e->uniform.dst_zero_point;
    return as_stored(e->dst.type, value);
}

static double finished(const pd_epilogue *e, double sum, ptrdiff_t channel) {
    return e ? after_steps(e, before_steps(e, sum, channel)) : sum;
}

static void check_tile(ptrdiff_t vectors, ptrdiff_t rows) {
    const ptrdiff_t unit = build->unit_size, lanes = vectors * build->lanes, depth = between(1, 10);
    const ptrdiff_t tap_count = between(1, 3), repeats = between(1, 2), a_units = between(1, 2);
    const ptrdiff_t a_row = depth * a_units * per_unit, panel = (depth + 1) * lanes * per_unit;
    char *const a = factors(a_type, repeats * tap_count * rows * a_row), *const b = factors(b_type, tap_count * panel);
    char *const before = filled(sum_type, repeats * rows * lanes, -50, 50);
    char *const sums = memcpy(poisoned(sum_type, repeats * rows * lanes), before, repeats * rows * lanes * unit);
    char *const out = poisoned(own_type, repeats * rows * lanes), *dst[PD_MAX_ROWS];
    const pd_epilogue epilogue = plain_epilogue(sum_type == PD_S32, own_type, lanes + 3);
    pd_tap taps[3];
    EACH(r, rows) dst[r] = out + r * lanes * pd_size(own_type);
    EACH(t, tap_count) {
        taps[t].b = t * panel * pd_size(b_type) + lanes * unit;
        EACH(r, rows) taps[t].a[r] = a + (t * rows + r) * a_row * pd_size(a_type);
        EACH(lane, b_type == PD_S8 ? lanes : 0) {
            double total = 0;
            EACH(k, depth) EACH(j, 4) total += get(PD_S8, b + taps[t].b, (k * lanes + lane) * 4 + j);
            put(PD_S32, b + t * panel, lane, total);
        }
    }
    const pd_tile tile = {
        .taps = taps,
        .tap_count = tap_count,
        .depth = depth,
        .repeats = repeats,
        .a_step = a_units * unit,
        .a_advance = tap_count * rows * a_row * pd_size(a_type),
        .b = b,
        .b_step = lanes * unit,
        .sums = sums,
        .sums_step = lanes * unit,
        .sums_advance = rows * lanes * unit,
        .accumulate = between(0, 1),
        .zero_point = b_type != PD_S8 ? 0 : between(0, 2) * 64,
        .epilogue = between(0, 1) ? &epilogue : NULL,
        .dst = dst,
        .dst_advance = rows * lanes * pd_size(own_type),
        .channel = 3,
    };
    build->tile[vectors][rows](&tile);
    EACH(repeat, repeats) EACH(r, rows) EACH(lane, lanes) {
        const ptrdiff_t at = (repeat * rows + r) * lanes + lane;
        double sum = tile.accumulate ? get(sum_type, before, at) : 0;
        EACH(t, tap_count) EACH(k, depth) EACH(j, per_unit) {
            const double x = get(a_type, taps[t].a[r] + repeat * tile.a_advance + k * tile.a_step, j);
            sum += (x - tile.zero_point) * get(b_type, b + taps[t].b, (k * lanes + lane) * per_unit + j);
        }
        EXPECT(tile.epilogue ? get(own_type, out, at) : get(sum_type, sums, at), finished(tile.epilogue, sum, 3 + lane),
               0);
    }
}

/* The output, which depends on the direction, is left to the caller. */
static pd_depthwise any_depthwise(pd_kernel_line *lines, ptrdiff_t channels) {
    const int integer = sum_type == PD_S32, words = b_type == PD_S16;
    const ptrdiff_t weight_size = b_type == PD_S8 ? 1 : build->unit_size;
    const pd_depthwise d = {
        .lines = lines,
        .line_count = between(1, KERNEL_LINES),
        .taps = between(0, 1) ? 3 : between(1, 7),
        .tap_step = channels * weight_size,
        .width = between(1, 30),
        .column_step = channels * pd_size(own_type),
        .first_column = between(-3, 1),
        .stride = between(1, 3),
        .dilation = between(0, 3) ? 1 : 2,
        .pixels = between(1, 20),
        .channels = channels,
        .zero_point = {filled(PD_S32, channels, 0, 255 * integer), 1},
        .out_step = channels * build->unit_size,
    };
    EACH(r, d.line_count) {
        lines[r].src = factors(own_type, d.width * channels);
        lines[r].weights = factors(integer ? b_type : sum_type, d.taps * channels * (1 + words));
        EACH(i, words * d.taps * channels) put(PD_S16, lines[r].weights, 2 * i + 1, 0);
    }
    return d;
}

static double depthwise_source(const pd_depthwise *d, ptrdiff_t r, ptrdiff_t tap, ptrdiff_t pixel, ptrdiff_t c) {
    const ptrdiff_t column = d->first_column + pixel * d->stride + tap * d->dilation;
    if (column < 0 || column >= d->width) return 0;
    return get(own_type, d->lines[r].src + column * d->column_step, c) - get(PD_S32, d->zero_point.values, c);
}

static void check_depthwise(void) {
    const int integer = sum_type == PD_S32;
    pd_kernel_line lines[KERNEL_LINES];
    pd_depthwise d = any_depthwise(lines, between(build->lanes, 3 * build->lanes));
    const pd_epilogue epilogue = plain_epilogue(integer, own_type, d.channels);
    d.epilogue = between(0, 1) ? &epilogue : NULL;
    const pd_type out_type = d.epilogue ? own_type : sum_type;
    d.out = poisoned(out_type, d.pixels * d.channels), d.out_step = d.channels * pd_size(out_type);
    build->depthwise(&d);
    EACH(pixel, d.pixels) EACH(c, d.channels) {
        double sum = 0;
        EACH(r, d.line_count) EACH(t, d.taps) {
            const char *const weight = lines[r].weights + t * d.tap_step + c * d.tap_step / d.channels;
            sum += depthwise_source(&d, r, t, pixel, c) * get(integer ? b_type : sum_type, weight, 0);
        }
        EXPECT(get(out_type, d.out + pixel * d.out_step, c), finished(d.epilogue, sum, c), 0);
    }
}

static void check_depthwise_gradient(void) {
    pd_kernel_line lines[KERNEL_LINES];
    pd_depthwise d = any_depthwise(lines, between(1, 3) * build->lanes);
    EACH(r, d.line_count) lines[r].weights = filled(sum_type, d.taps * d.channels, 7, 7);
    d.out = factors(sum_type, d.pixels * d.channels), d.total = filled(sum_type, d.channels, 7, 7);
    build->depthwise(&d);
    EACH(r, d.line_count) EACH(t, d.taps) EACH(c, d.channels) {
        double sum = 7, total = 7;
        EACH(pixel, d.pixels) {
            const double g = get(sum_type, d.out + pixel * d.out_step, c);
            sum += g * depthwise_source(&d, r, t, pixel, c), total += g;
        }
        EXPECT(get(sum_type, lines[r].weights + t * d.tap_step, c), sum, 0);
        EXPECT(get(sum_type, d.total, c), total, 0);
    }
}

/* Dense rows, dense columns, or gaps between all elements. */
static pd_matrix any_matrix(pd_type type, ptrdiff_t rows, ptrdiff_t columns) {
    const ptrdiff_t gap = between(0, 3) ? 1 : 2, step = gap * pd_size(type);
    char *const data = poisoned(type, rows * columns * gap);
    return between(0, 1) ? (pd_matrix){data, type, columns * step, step} : (pd_matrix){data, type, step, rows * step};
}

static char *cell(pd_matrix m, ptrdiff_t r, ptrdiff_t c) { return m.data + r * m.row_step + c * m.column_step; }

static void check_copy(pd_type to_type, pd_type from_type) {
    static const double rare[] = {NAN, INFINITY, -INFINITY, 0x1p-20, 65520, 0x1p31, -0x1p40};
    const ptrdiff_t rows = between(1, between(0, 1) ? 4 : 40), columns = between(1, between(0, 1) ? 4 : 70);
    const pd_matrix to = any_matrix(to_type, rows, columns), from = any_matrix(from_type, rows, columns);
    const pd_matrix shift = {filled(PD_S32, columns, -9, 9), PD_S32, 0, sizeof(int32_t)};
    const int shifted = from_type >= PD_U8 && from_type != PD_S32 && between(0, 1);
    EACH(r, rows) EACH(c, columns) {
        const double usual = ldexp(between(-9999, 9999), between(-6, 3));
        put(from_type, cell(from, r, c), 0, between(0, 9) ? usual : rare[between(0, 6)]);
    }
    build->copy(to, from, rows, columns, shifted ? &shift : NULL);
    EACH(r, rows) EACH(c, columns) {
        const double value = get(from_type, cell(from, r, c), 0) - shifted * get(PD_S32, shift.data, c);
        EXPECT(get(to_type, cell(to, r, c), 0), as_stored(to_type, value), 0);
    }
}

static double step_result(pd_operation operation, double v, double operand) {
    switch (operation) {
    case PD_RELU: return v > 0 ? v : 0.5 * v;
    case PD_ROUND: return rint(v);
    case PD_SQRT: return sqrt(v);
    case PD_TANH: return tanh(v);
    case PD_LOG: return log(v);
    case PD_LOGISTIC: return 1 / (1 + exp(-v));
    case PD_GELU_ERF: return 0.5 * v * (1 + erf(v * M_SQRT1_2));
    case PD_ERF: return erf(v);
    case PD_SIN: return sin(v);
    case PD_ADD: return v + 0.5 * operand;
    case PD_MAX: return fmax(v, 0.5 * operand);
    default: return v >= 0.5 * operand;
    }
}

static pd_tensor as_tensor(pd_matrix m) { return (pd_tensor){m.data, m.type, {0, m.column_step, 0, 0, m.row_step}}; }

static void check_finish(pd_type type) {
    static const pd_operation exact[] = {PD_RELU, PD_ROUND, PD_ADD, PD_MAX, PD_GE};
    static const pd_operation smooth[] = {PD_SQRT, PD_TANH, PD_LOG, PD_LOGISTIC, PD_GELU_ERF, PD_ERF, PD_SIN};
    const int integer = sum_type == PD_F32 && between(0, 1), is_smooth = type == sum_type && between(0, 1);
    const ptrdiff_t pixels = between(1, 40), channels = between(1, 70), planar = between(0, 1);
    const pd_type from_type = integer ? PD_S32 : sum_type;
    const pd_matrix dst = any_matrix(type, pixels, channels),
                    operand = any_matrix(between(0, PD_S32), pixels, channels);
    EACH(p, pixels) EACH(c, channels) put(operand.type, cell(operand, p, c), 0, between(-99, 99));
    pd_epilogue e = plain_epilogue(integer, type, channels);
    e.dst = as_tensor(dst), e.step_count = is_smooth || between(0, 3);
    e.steps[0] = (pd_step){is_smooth ? smooth[between(0, 6)] : exact[between(0, 4)], 0.5, 0, as_tensor(operand)};
    const pd_block block = {
        .sums = filled(from_type, pixels * channels, integer ? -9999 : -20, integer ? 99999 : 220),
        .row_step = (planar ? pixels : channels) * build->unit_size,
        .planar = planar,
        .channels = channels,
        .pixels = pixels,
        .pixel_step = 1,
    };
    build->finish(&e, &block);
    EACH(p, pixels) EACH(c, channels) {
        double v = before_steps(&e, get(from_type, block.sums, planar ? c * pixels + p : p * channels + c), c);
        if (e.step_count) v = step_result(e.steps[0].operation, v, get(operand.type, cell(operand, p, c), 0));
        EXPECT(get(type, cell(dst, p, c), 0), isnan(v) ? v : after_steps(&e, v),
               is_smooth * (type == PD_F32 ? 3e-5 : 1e-12));
    }
}

static void check_correlate(void) {
    const ptrdiff_t size = build->unit_size, taps = between(1, PD_GRADIENT_TAPS);
    const ptrdiff_t lines = between(1, 3), columns = between(1, 5 * build->lanes);
    ptrdiff_t offsets[PD_GRADIENT_TAPS];
    EACH(t, taps) offsets[t] = between(0, 8) * size;
    const pd_correlation c = {
        .src = factors(sum_type, lines * (columns + 8)),
        .diff = factors(sum_type, lines * columns),
        .offsets = offsets,
        .taps = taps,
        .lines = lines,
        .columns = columns,
        .src_line_step = (columns + 8) * size,
        .diff_line_step = columns * size,
        .sums = filled(sum_type, taps, 7, 7),
        .total = filled(sum_type, 1, 7, 7),
        .sums_step = size,
    };
    build->correlate(&c);
    EACH(t, taps) {
        double sum = 7, total = 7;
        EACH(r, lines) EACH(i, columns) {
            const double g = get(sum_type, c.diff, r * columns + i);
            sum += g * get(sum_type, c.src + r * c.src_line_step + offsets[t], i), total += g;
        }
        EXPECT(get(sum_type, c.sums, t), sum, 0);
        EXPECT(get(sum_type, c.total, 0), total, 0);
    }
}

/* A filter whose only tap is its last has the value p^(taps - 1) at each point p, and moves the patch along. */
static void check_winograd(const pd_transform *t) {
    const ptrdiff_t vectors = between(1, 3), lanes = vectors * build->lanes, step = lanes * build->unit_size;
    const ptrdiff_t taps = t->positions - t->outputs + 1, kept = between(1, t->outputs), finite = t->positions - 1;
    const char *const patch = factors(sum_type, t->positions * lanes);
    char *const planes = poisoned(sum_type, t->positions * lanes), *const out = poisoned(sum_type, kept * lanes);
    double peak = 0, points[PD_MAX_POSITIONS] = {0};
    EACH(i, t->positions * lanes) peak = fmax(peak, fabs(get(sum_type, patch, i)));
    EXPECT(t->input(&(pd_pass){patch, planes, step, step, {1, 1}, .vectors = vectors}, 0, t->positions, 1), peak, 0);

    EACH(i, finite / 2 * 2) points[finite % 2 + i] = i % 2 ? -t->points[i / 2] : t->points[i / 2];
    EACH(p, finite) {
        double weight = pow(points[p], taps - 1);
        EACH(other, finite) if (other != p) weight /= points[p] - points[other];
        EACH(i, lanes) put(sum_type, planes + p * step, i, weight * get(sum_type, planes + p * step, i));
    }
    const pd_epilogue epilogue = plain_epilogue(0, sum_type, lanes), *const e = between(0, 1) ? &epilogue : NULL;
    t->output(&(pd_pass){planes, out, step, step, {1, 1}, .vectors = vectors},
              &(pd_ending){.last_outputs = kept, .epilogue = e});
    EACH(i, kept) EACH(lane, lanes) {
        const double wanted = finished(e, get(sum_type, patch + (i + taps - 1) * step, lane), lane);
        EXPECT(get(sum_type, out + i * step, lane), wanted, sum_type == PD_F32 ? 1e-3 : 1e-11);
    }
}

typedef struct {
    const char *name;
    pd_type a, b, sum, own;
} arithmetic;

static int count_transforms(const pd_winograd *family) {
    int count = 0;
    while (family->transforms[count].outputs) count++;
    return count;
}

static void check_build(void) {
    static const arithmetic arithmetics[] = {
        {"f32", PD_F32, PD_F32, PD_F32, PD_F32},     {"f64", PD_F64, PD_F64, PD_F64, PD_F64},
        {"bf16", PD_BF16, PD_BF16, PD_F32, PD_BF16}, {"words", PD_S16, PD_S16, PD_S32, PD_U8},
        {"bytes", PD_U8, PD_S8, PD_S32, PD_U8},
    };
    const arithmetic *mine = arithmetics;
    while (strcmp(mine->name, build->arithmetic)) mine++;
    a_type = mine->a, b_type = mine->b, sum_type = mine->sum, own_type = mine->own;
    per_unit = build->unit_size / pd_size(a_type), comparisons = 0;

    EACH(round, ROUNDS) {
        EACH(v, round % 10 ? 0 : PD_MAX_VECTORS)
        EACH(r, build->max_rows[v + 1]) check_tile(v + 1, r + 1), end_round();
        check_depthwise(), end_round();
        if (!build->copy) continue;
        check_copy(round % 9, round / 9 % 9), end_round();
        check_finish(round % 9), end_round();
        check_finish(sum_type), end_round();
        check_depthwise_gradient(), end_round();
        check_correlate(), end_round();
        const pd_winograd *winograd = pd_find_family("winograd", build->isa, build->arithmetic);
        check_winograd(&winograd->transforms[round % count_transforms(winograd)]), end_round();
    }
    printf("%s %s: %td values match\n", build->isa, build->arithmetic, comparisons);
}

int main(int count, char **arguments) {
    pd_isa isas[PD_MAX_ISAS];
    const char *best = "";
    for (const pd_isa *isa = isas, *end = isas + pd_list_isas(isas); isa < end; isa++) {
        if (!isa->supported) continue;
        best = isa->name;
        for (int index = 0; (build = pd_own_build(isa->name, index)); index++) check_build();
    }
    if (count == 2 && !strcmp(best, arguments[1])) return 0;
    printf("the best instruction set is %s, which is not the one expected\n", best);
    return 1;
}
