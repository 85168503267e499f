// Branch-free formulas for the functions that machines lack, and for saturating casts.
//
// The coefficients are minimax fits of the relative error, rounded to f32 one at a time with the
// rest refitted, and listed from the constant term up. Each bound is in units in the last place of
// the true result. It holds whether FMA rounds once or twice, and under
// flush-to-zero but for what that flushes. NaN needs no test: MIN, MAX and arithmetic pass it on.
#include <float.h>
#include <math.h>

#include "tile/passes/formula.h"
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
static const double ln2_high = 0x1.62e4p-1;
static const double ln2_low = M_LN2 - 0x1.62e4p-1;

enum {
    FRACTION_BITS = 23,
    EXPONENT_BIAS = 127,
    SQRT_HALF_BITS = 0x3f3504f3,
};

static tg_value *polynomial(tg_builder *b, tg_value *x, const float *coefficients, int count) {
    tg_value *sum = like(b, x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--) {
        sum = multiply_add(b, sum, x, like(b, x, coefficients[i]));
    }
    return sum;
}

#define POLYNOMIAL(b, x, coefficients) polynomial(b, x, coefficients, TG_COUNT_OF(coefficients))

// x * factor + y
static tg_value *scale_add(tg_builder *b, tg_value *x, double factor, tg_value *y) {
    return multiply_add(b, x, like(b, x, factor), y);
}

static tg_value *clamp(tg_builder *b, tg_value *x, double lowest, double highest) {
    return with(b, TG_MIN, with(b, TG_MAX, x, lowest), highest);
}

// x = count * step * ln 2 + rest, with a whole count and the least rest.
typedef struct reduction {
    tg_value *rest;
    tg_value *power; // 2 ^ (count + offset), or 0 if that exponent is -127.
} reduction;

static reduction reduce(tg_builder *b, tg_value *x, int step, int offset) {
    // Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    double rounder = 0x1.8p23 + EXPONENT_BIAS + offset;
    tg_value *shifted = scale_add(b, x, M_LOG2E / step, like(b, x, rounder));
    tg_value *count = with(b, TG_SUB, shifted, rounder);
    tg_value *rest = scale_add(b, count, -step * ln2_high, x);
    rest = scale_add(b, count, -step * ln2_low, rest);
    return (reduction){rest, from_bits(b, with(b, TG_SHL, bits_of(b, shifted), FRACTION_BITS))};
}

// exp(x) from -0.775 to ln 2.
static const float exp_terms[] = {1,
                                  1,
                                  0.500000298F,
                                  0.166665316F,
                                  0.0416616127F,
                                  0.00834135246F,
                                  0.00140992959F,
                                  0.000188546692F};

// Scaling twice by the root of the power overflows and underflows just as the true result does.
static tg_value *scale_twice(tg_builder *b, tg_value *x, tg_value *power) {
    return multiply(b, multiply(b, x, power), power);
}

// For x <= 89.
static tg_value *exp_bounded(tg_builder *b, tg_value *x) {
    if (x->dtype == TG_F64) {
        return tg_tile_unary(b, TG_EXP, x);
    }
    // At this limit the power is 0, so masked scores cost no slow underflow.
    reduction reduced = reduce(b, with(b, TG_MAX, x, -176), 2, 0);
    return scale_twice(b, POLYNOMIAL(b, reduced.rest, exp_terms), reduced.power);
}

// Within 3 ULP.
static tg_value *build_exp(tg_builder *b, tg_value *x) {
    return exp_bounded(b, with(b, TG_MIN, x, 89));
}

// 2^x for |x| <= 1/2.
static const float exp2_terms[] = {
    1, 0.693147182F, 0.240226448F, 0.0555035919F, 0.00961884111F, 0.00133911369F, 0.00015238006F};

// Within 2 ULP, and exact for whole numbers.
static tg_value *build_exp2(tg_builder *b, tg_value *x) {
    // Adding this leaves in the low bits the sum of two biased exponents, each for half of the way.
    double rounder = 0x1.8p23 + 2 * EXPONENT_BIAS;
    x = clamp(b, x, -2 * EXPONENT_BIAS, 129);
    tg_value *shifted = with(b, TG_ADD, x, rounder);
    tg_value *rest = subtract(b, x, with(b, TG_SUB, shifted, rounder));
    tg_value *both = bits_of(b, shifted);
    tg_value *first = with(b, TG_SHL, with(b, TG_SHR, both, 1), FRACTION_BITS);
    tg_value *second = subtract(b, with(b, TG_SHL, both, FRACTION_BITS), first);
    tg_value *scaled = multiply(b, POLYNOMIAL(b, rest, exp2_terms), from_bits(b, first));
    return multiply(b, scaled, from_bits(b, second));
}

// (expm1(x) - x) / x^2 for |x| <= ln 2 / 2.
static const float expm1_terms[] = {0.49999997F, 0.16666545F, 0.0416674539F, 0.00836643204F,
                                    0.00138691207F};

// expm1(x) * 2 ^ offset, where exp(x) * 2 ^ offset is a normal number.
static tg_value *expm1_scaled(tg_builder *b, tg_value *x, int offset) {
    reduction reduced = reduce(b, x, 1, offset);
    tg_value *square = multiply(b, reduced.rest, reduced.rest);
    tg_value *small =
        multiply_add(b, POLYNOMIAL(b, reduced.rest, expm1_terms), square, reduced.rest);
    return multiply_add(b, small, reduced.power, with(b, TG_SUB, reduced.power, ldexp(1, offset)));
}

// Within 2 ULP.
static tg_value *build_expm1(tg_builder *b, tg_value *x) {
    tg_value *half = expm1_scaled(b, clamp(b, x, -18, 89), -1);
    tg_value *is_tiny = with(b, TG_LT, tg_tile_unary(b, TG_ABS, x), 0x1p-25);
    return choose(b, is_tiny, x, add(b, half, half));
}

// Within 3 ULP, and never beyond 1.
static tg_value *build_tanh(tg_builder *b, tg_value *x) {
    tg_value *size = with(b, TG_MIN, tg_tile_unary(b, TG_ABS, x), 10);
    tg_value *grown = expm1_scaled(b, add(b, size, size), 0);
    tg_value *magnitude = bits_of(b, divide(b, grown, with(b, TG_ADD, grown, 2)));
    tg_value *sign = with(b, TG_AND, bits_of(b, x), INT32_MIN);
    return from_bits(b, tg_tile_binary(b, TG_OR, magnitude, sign));
}

// Within 5 ULP.
static tg_value *build_logistic(tg_builder *b, tg_value *x) {
    tg_value *decay = exp_bounded(b, tg_tile_unary(b, TG_NEG, tg_tile_unary(b, TG_ABS, x)));
    tg_value *numerator = unless(b, decay, above(b, x, 0), 1);
    return divide(b, numerator, with(b, TG_ADD, decay, 1));
}

// (log1p(x) - x) / x^2 for 1 + x between the roots of 1/2 and 2.
static const float log_terms[] = {-0.499999911F, 0.333339483F, -0.250017822F, 0.199621513F,
                                  -0.165701091F, 0.149169251F, -0.143093601F, 0.0873943046F};

// The e that puts x / 2^e between the roots of 1/2 and 2, shifted to the exponent's place.
static tg_value *exponent_field(tg_builder *b, tg_value *x) {
    return with(b, TG_AND, with(b, TG_SUB, bits_of(b, x), SQRT_HALF_BITS), -(1 << FRACTION_BITS));
}

// log(x), given that x = (1 + fraction) * 2 ^ exponent if it is positive and finite.
static tg_value *finish_log(tg_builder *b, tg_value *x, tg_value *fraction, tg_value *field,
                            tg_value *correction) {
    tg_value *exponent = tg_tile_cast(b, with(b, TG_SHR, field, FRACTION_BITS), TG_F32);
    exponent = add(b, exponent, correction);
    tg_value *square = multiply(b, fraction, fraction);
    tg_value *sum = multiply_add(b, POLYNOMIAL(b, fraction, log_terms), square, fraction);
    sum = scale_add(b, exponent, M_LN2, sum);

    sum = choose(b, with(b, TG_LT, x, INFINITY), sum, x);
    sum = unless(b, sum, with(b, TG_EQ, x, 0), -INFINITY);
    return unless(b, sum, with(b, TG_LT, x, 0), NAN);
}

// Within 2 ULP.
static tg_value *build_log(tg_builder *b, tg_value *x) {
    tg_value *is_subnormal = with(b, TG_LT, x, FLT_MIN);
    tg_value *normal = choose(b, is_subnormal, with(b, TG_MUL, x, 1 << FRACTION_BITS), x);
    tg_value *correction = unless(b, like(b, x, 0), is_subnormal, -FRACTION_BITS);
    tg_value *field = exponent_field(b, normal);
    tg_value *significand = from_bits(b, subtract(b, bits_of(b, normal), field));
    return finish_log(b, x, with(b, TG_SUB, significand, 1), field, correction);
}

// Within 2 ULP. Only the exponent comes from 1 + x, which is rounded.
static tg_value *build_log1p(tg_builder *b, tg_value *x) {
    tg_value *sum = with(b, TG_ADD, x, 1);
    tg_value *field = exponent_field(b, sum);
    // 4 / 2^e, because 1 / 2^e may be subnormal.
    tg_value *scale = from_bits(b, subtract(b, bits_of(b, like(b, x, 4)), field));
    tg_value *offset = scale_add(b, scale, 0.25, like(b, x, -1));
    tg_value *fraction = scale_add(b, multiply(b, x, scale), 0.25, offset);
    tg_value *result = finish_log(b, sum, fraction, field, like(b, x, -0.0));
    return choose(b, with(b, TG_EQ, x, 0), x, result);
}

// erf(x) / x as a ratio of polynomials in x^2, until erf rounds to 1.
static const float erf_numerator[] = {1.12837923F,    0.174855873F,    0.0507548712F,
                                      0.00312359491F, 0.000274766528F, 2.22108088e-06F};
static const float erf_denominator[] = {
    1, 0.488296628F, 0.107740566F, 0.0136700338F, 0.00101553695F, 3.93461851e-05F};

// Within 8 ULP, and never beyond 1.
static tg_value *build_erf(tg_builder *b, tg_value *x) {
    tg_value *square = with(b, TG_MIN, multiply(b, x, x), 15.25);
    tg_value *numerator = POLYNOMIAL(b, square, erf_numerator);
    tg_value *ratio = divide(b, numerator, POLYNOMIAL(b, square, erf_denominator));
    return clamp(b, multiply(b, x, ratio), -1, 1);
}

// erfc(x) * exp(x^2) as a ratio of polynomials, from 0 until erfc rounds to 0.
static const float erfc_numerator[] = {1, 1.23645508F, 0.729452968F, 0.228151038F, 0.0325545669F};
static const float erfc_denominator[] = {1,           2.36483455F,  2.39787579F,
                                         1.32133377F, 0.404414177F, 0.0577007495F};

// Within 9 ULP.
static tg_value *build_erfc(tg_builder *b, tg_value *x) {
    // At this limit the power is 0.
    tg_value *size = with(b, TG_MIN, tg_tile_unary(b, TG_ABS, x), 13.265625);
    tg_value *numerator = POLYNOMIAL(b, size, erfc_numerator);
    tg_value *ratio = divide(b, numerator, POLYNOMIAL(b, size, erfc_denominator));

    // exp would magnify the rounding of x^2 a hundredfold. The square of 12 bits of x is exact.
    tg_value *high = from_bits(b, with(b, TG_AND, bits_of(b, size), -(1 << 12)));
    tg_value *exact = multiply(b, high, tg_tile_unary(b, TG_NEG, high));
    tg_value *low = subtract(b, high, size);
    reduction reduced = reduce(b, exact, 2, 0);
    tg_value *rest = multiply_add(b, low, add(b, high, size), reduced.rest);
    tg_value *decay = POLYNOMIAL(b, rest, exp_terms);

    tg_value *tail = scale_twice(b, multiply(b, decay, ratio), reduced.power);
    return choose(b, with(b, TG_LT, x, 0), subtract(b, like(b, x, 2), tail), tail);
}

static tg_value *build_sign(tg_builder *b, tg_value *x) {
    tg_value *sign = unless(b, x, above(b, x, 0), 1);
    return unless(b, sign, with(b, TG_LT, x, 0), -1);
}

static tg_value *build_rsqrt(tg_builder *b, tg_value *x) {
    return divide(b, like(b, x, 1), tg_tile_unary(b, TG_SQRT, x));
}

static const struct {
    tg_value *(*build)(tg_builder *b, tg_value *x);
    bool is_for_any_dtype; // Or else for f32 alone.
} formulas[TG_MATH_COUNT] = {
    [TG_SIGN] = {build_sign, true},         [TG_RSQRT] = {build_rsqrt, true},
    [TG_EXP] = {build_exp, false},          [TG_EXP2] = {build_exp2, false},
    [TG_EXPM1] = {build_expm1, false},      [TG_LOG] = {build_log, false},
    [TG_LOG1P] = {build_log1p, false},      [TG_TANH] = {build_tanh, false},
    [TG_LOGISTIC] = {build_logistic, true}, [TG_ERF] = {build_erf, false},
    [TG_ERFC] = {build_erfc, false},
};

static tg_value *expand_function(tg_builder *b, tg_math math, tg_value *x) {
    bool applies = formulas[math].build && (formulas[math].is_for_any_dtype || x->dtype == TG_F32);
    return applies ? formulas[math].build(b, x) : NULL;
}

static tg_value *expand_cast(tg_builder *b, tg_value *x, tg_dtype dtype) {
    if (!tg_dtype_is(x->dtype, TG_KIND_FLOAT) || !tg_dtype_is(dtype, TG_KIND_INTEGER)) {
        return NULL;
    }
    bool is_signed = tg_dtype_is(dtype, TG_KIND_SIGNED);
    double limit = ldexp(1, 8 * tg_dtype_bytes(dtype) - is_signed);
    tg_value *raised = with(b, TG_MAX, x, is_signed ? -limit : 0);
    tg_value *inside = choose(b, with(b, TG_LT, x, limit), raised, like(b, x, 0));
    tg_value *overflows = tg_tile_binary(b, TG_LE, like(b, x, limit), x);
    if (tg_dtype_bytes(dtype) < 4) {
        return tg_tile_cast(b, unless(b, inside, overflows, limit - 1), dtype);
    }
    return unless(b, tg_tile_cast(b, inside, dtype), overflows, INFINITY);
}

static void expand(tg_rewriter *rewriter, const tg_op *op) {
    tg_builder *b = rewriter->builder;
    tg_value *formula = NULL;
    const tg_target *target = rewriter->context;
    tg_math math = op->attributes.math;
    bool is_native = target->has_exponentials && (math == TG_EXP || math == TG_EXP2);
    if (op->code == TG_OP_MATH && !is_native) {
        formula = expand_function(b, math, op->operands.items[0]);
    } else if (op->code == TG_OP_CAST) {
        formula = expand_cast(b, op->operands.items[0], op->results.items[0]->dtype);
    }
    tg_rewrite_replace_or_keep(rewriter, op, formula);
}

tg_kernel *tg_tile_expand_functions(tg_arena *arena, const tg_kernel *kernel,
                                    const tg_target *target) {
    return tg_tile_rewrite(arena, kernel, expand, (void *)target);
}
