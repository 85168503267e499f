// What each elementwise function means, for constant folding and for tests.
#include "tile/math.h"

#include <math.h>

static const tg_math_info functions[] = {
#define X(name, text, arity, kinds, compares, cost) {text, arity, TG_KIND_##kinds, compares, cost},
    TG_MATH_FUNCTIONS(X)
#undef X
};

const tg_math_info *tg_math_describe(tg_math math) {
    return &functions[math];
}

static double logistic(double x) {
    double decay = exp(-fabs(x));
    return (x < 0 ? decay : 1) / (1 + decay);
}

static double (*const library_functions[TG_MATH_COUNT])(double) = {
    [TG_ABS] = fabs,    [TG_FLOOR] = floor, [TG_CEIL] = ceil,         [TG_ROUND] = nearbyint,
    [TG_SQRT] = sqrt,   [TG_EXP] = exp,     [TG_EXPM1] = expm1,       [TG_LOG] = log,
    [TG_LOG1P] = log1p, [TG_TANH] = tanh,   [TG_LOGISTIC] = logistic, [TG_ERF] = erf,
    [TG_ERFC] = erfc,   [TG_SIN] = sin,     [TG_COS] = cos,           [TG_EXP2] = exp2,
    [TG_TAN] = tan,     [TG_ASIN] = asin,   [TG_ACOS] = acos,         [TG_ATAN] = atan,
    [TG_SINH] = sinh,   [TG_COSH] = cosh,   [TG_ASINH] = asinh,       [TG_ACOSH] = acosh,
    [TG_ATANH] = atanh, [TG_CBRT] = cbrt,
};

static double evaluate_real(tg_math math, tg_dtype dtype, double a, double b, double c) {
    switch (math) {
    case TG_ADD:
        return a + b;
    case TG_SUB:
        return a - b;
    case TG_MUL:
        return a * b;
    case TG_DIV:
        return a / b;
    case TG_REM:
        return fmod(a, b);
    case TG_FMA:
        // Going through f64 would round twice.
        return dtype == TG_F64 ? fma(a, b, c) : fmaf((float)a, (float)b, (float)c);
    case TG_MIN:
        return isnan(a) || a < b || (a == b && signbit(a)) ? a : b;
    case TG_MAX:
        return isnan(a) || a > b || (a == b && signbit(b)) ? a : b;
    case TG_NEG:
        return -a;
    case TG_SIGN:
        return a < 0 ? -1 : a > 0 ? 1 : a;
    case TG_RSQRT:
        return 1 / sqrt(a);
    case TG_POW:
        return pow(a, b);
    case TG_ATAN2:
        return atan2(a, b);
    default:
        return library_functions[math](a);
    }
}

static bool is_less(tg_dtype dtype, uint64_t a, uint64_t b) {
    return tg_dtype_is(dtype, TG_KIND_SIGNED) ? (int64_t)a < (int64_t)b : a < b;
}

static uint64_t divide(tg_dtype dtype, uint64_t a, uint64_t b) {
    if (b == 0) {
        return UINT64_MAX;
    }
    if (!tg_dtype_is(dtype, TG_KIND_SIGNED)) {
        return a / b;
    }
    return (int64_t)b == -1 ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t shift_right(tg_dtype dtype, uint64_t a, uint64_t count) {
    uint64_t sign = is_less(dtype, a, 0) ? UINT64_MAX : 0;
    return count < 64 ? ((a ^ sign) >> count) ^ sign : sign;
}

static uint64_t power_of(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base) {
        result *= exponent & 1 ? base : 1;
    }
    return result;
}

// On operands extended to 64 bits. The caller wraps the result.
static uint64_t evaluate_bits(tg_math math, tg_dtype dtype, uint64_t a, uint64_t b) {
    int unused_bits = 64 - 8 * tg_dtype_bytes(dtype);
    switch (math) {
    case TG_ADD:
        return a + b;
    case TG_SUB:
        return a - b;
    case TG_MUL:
        return a * b;
    case TG_MULHI:
        return (uint64_t)((unsigned __int128)a * b >> (64 - unused_bits));
    case TG_POW:
        return power_of(a, b << unused_bits >> unused_bits);
    case TG_DIV:
        return divide(dtype, a, b);
    case TG_REM:
        return a - divide(dtype, a, b) * b;
    case TG_MIN:
        return is_less(dtype, a, b) ? a : b;
    case TG_MAX:
        return is_less(dtype, a, b) ? b : a;
    case TG_NEG:
        return -a;
    case TG_ABS:
        return is_less(dtype, a, 0) ? -a : a;
    case TG_SIGN:
        return is_less(dtype, a, 0) ? UINT64_MAX : a != 0;
    case TG_AND:
        return a & b;
    case TG_OR:
        return a | b;
    case TG_XOR:
        return a ^ b;
    case TG_NOT:
        return dtype == TG_BOOL ? !a : ~a;
    case TG_POPCOUNT:
        return (uint64_t)__builtin_popcountll(a << unused_bits);
    case TG_CLZ:
        return (uint64_t)(a ? __builtin_clzll(a << unused_bits) : 64 - unused_bits);
    case TG_SHL:
        return b < 64 ? a << b : 0;
    default:
        return shift_right(dtype, a, b);
    }
}

static bool compare(tg_math math, tg_dtype dtype, tg_scalar a, tg_scalar b) {
    bool is_real = tg_dtype_is(dtype, TG_KIND_FLOAT);
    bool equal = is_real ? a.real == b.real : a.integer == b.integer;
    bool less =
        is_real ? a.real < b.real : is_less(dtype, (uint64_t)a.integer, (uint64_t)b.integer);
    switch (math) {
    case TG_EQ:
        return equal;
    case TG_NE:
        return !equal;
    case TG_LT:
        return less;
    default:
        return less || equal;
    }
}

static tg_scalar wrap(tg_dtype dtype, uint64_t bits) {
    return tg_scalar_convert((tg_scalar){.integer = (int64_t)bits}, TG_I64, dtype);
}

tg_scalar tg_math_evaluate(tg_math math, tg_dtype dtype, const tg_scalar *operands) {
    const tg_math_info *info = &functions[math];
    tg_scalar a = operands[0];
    tg_scalar b = info->arity > 1 ? operands[1] : (tg_scalar){0};
    tg_scalar c = info->arity > 2 ? operands[2] : (tg_scalar){0};
    if (math == TG_SELECT) {
        return a.integer ? b : c;
    }
    if (info->compares) {
        return (tg_scalar){.integer = compare(math, dtype, a, b)};
    }
    if (tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        return tg_scalar_of(dtype, evaluate_real(math, dtype, a.real, b.real, c.real));
    }
    return wrap(dtype, evaluate_bits(math, dtype, (uint64_t)a.integer, (uint64_t)b.integer));
}

bool tg_math_reduces(tg_math math) {
    return math == TG_ADD || math == TG_MUL || math == TG_MIN || math == TG_MAX || math == TG_AND ||
           math == TG_OR || math == TG_XOR;
}

tg_scalar tg_math_identity(tg_math math, tg_dtype dtype) {
    switch (math) {
    case TG_MUL:
        return tg_scalar_of(dtype, 1);
    case TG_MIN:
        return tg_scalar_of(dtype, INFINITY);
    case TG_MAX:
        return tg_scalar_of(dtype, -INFINITY);
    case TG_AND:
        return wrap(dtype, UINT64_MAX);
    default:
        return tg_scalar_of(dtype, 0);
    }
}
