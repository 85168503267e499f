// Arithmetic on elements. Results keep the cheapest form that they can: what is the same in all
// lanes stays a scalar, and what moves evenly from lane to lane stays an index and a step.
#include <math.h>

#include "emit/cpu_emitter.h"

tg_element tg_cpu_linear(const tg_sum *base, const tg_sum *step) {
    return (tg_element){.form = TG_FORM_LINEAR, .dtype = TG_I64, .base = base, .step = step};
}

tg_element tg_cpu_index(tg_emitter *emitter, const tg_sum *value) {
    return tg_cpu_linear(value, tg_sum_constant(emitter->code, 0));
}

tg_element tg_cpu_element(tg_emitter *emitter, tg_dtype dtype, const tg_term *term,
                          bool is_vector) {
    if (dtype == TG_I64 && !is_vector) {
        return tg_cpu_index(emitter, tg_sum_of(emitter->code, term));
    }
    return (tg_element){
        .form = is_vector ? TG_FORM_VECTOR : TG_FORM_SCALAR, .dtype = dtype, .term = term};
}

static const char *real_literal(tg_emitter *emitter, tg_dtype dtype, double value) {
    const char *suffix = dtype == TG_F32 ? "f" : "";
    const char *sign = signbit(value) ? "-" : "";
    if (isnan(value)) {
        return tg_arena_format(emitter->arena, "(%s__builtin_nan%s(\"\"))", sign, suffix);
    }
    if (isinf(value)) {
        return tg_arena_format(emitter->arena, "(%s__builtin_inf%s())", sign, suffix);
    }
    // An integer and a power of two, since "%a" would write the locale's decimal point.
    int exponent = 0;
    long long digits = (long long)ldexp(frexp(fabs(value), &exponent), 53);
    return tg_arena_format(emitter->arena, "(%s0x%llxp%d%s)", sign, digits, exponent - 53, suffix);
}

tg_element tg_cpu_constant(tg_emitter *emitter, tg_dtype dtype, tg_scalar value) {
    tg_code_writer *code = emitter->code;
    if (dtype == TG_I64) {
        return tg_cpu_index(emitter, tg_sum_constant(code, value.integer));
    }
    if (dtype == TG_F32 || dtype == TG_F64) {
        tg_element result = tg_cpu_element(
            emitter, dtype, tg_code_literal(code, "@", real_literal(emitter, dtype, value.real)),
            false);
        result.is_zero = value.integer == 0;
        result.is_number = !isnan(value.real) && (value.real != 0 || result.is_zero);
        return result;
    }
    if (tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        uint16_t bits = 0;
        tg_scalar_write(dtype, value, &bits);
        value.integer = bits;
    }
    const tg_term *term = tg_code_literal(code, "((@)$)", tg_cpu_type(dtype, false),
                                          tg_code_integer(code, value.integer));
    return tg_cpu_element(emitter, dtype, term, false);
}

bool tg_cpu_is_uniform(tg_element element) {
    return element.form == TG_FORM_SCALAR ||
           (element.form == TG_FORM_LINEAR && tg_sum_is(element.step, 0));
}

// A linear element as a vector of any integer dtype, without going through 64-bit lanes.
static const tg_term *spread_linear(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    tg_code_writer *code = emitter->code;
    const char *vector = tg_cpu_type(dtype, true);
    const char *scalar = tg_cpu_type(dtype, false);
    return tg_code_define(code, vector, "__builtin_convertvector(lane_numbers(), @) * (@)$ + (@)$",
                          vector, scalar, tg_sum_term(code, x.step), scalar,
                          tg_sum_term(code, x.base));
}

const tg_term *tg_cpu_term(tg_emitter *emitter, tg_element element, bool is_vector) {
    tg_code_writer *code = emitter->code;
    if (element.form == TG_FORM_VECTOR) {
        return element.term;
    }
    if (element.form == TG_FORM_PREFIX) {
        return tg_code_define(code, "vbool", "prefix($)", tg_sum_term(code, element.base));
    }
    if (!tg_cpu_is_uniform(element)) {
        return spread_linear(emitter, element, TG_I64);
    }
    const tg_term *scalar =
        element.form == TG_FORM_LINEAR ? tg_sum_term(code, element.base) : element.term;
    if (!is_vector) {
        return scalar;
    }
    if (element.dtype == TG_BOOL) {
        return tg_code_define(code, "vbool", "(vbool){0} - (lane)$", scalar);
    }
    return tg_code_define(code, tg_cpu_type(element.dtype, true), "@($)",
                          tg_cpu_helper(emitter, "splat", element.dtype, true), scalar);
}

static const tg_sum *divide_indices(tg_emitter *emitter, const tg_sum *a, const tg_sum *b) {
    tg_code_writer *code = emitter->code;
    const tg_term *dividend = tg_sum_term(code, a);
    const tg_term *divisor = tg_sum_term(code, b);
    if (b->count == 0 && b->constant > 0) {
        tg_term *quotient = tg_code_define(code, "i64", "$ / $", dividend, divisor);
        quotient->is_nonnegative = dividend->is_nonnegative;
        return tg_sum_of(code, quotient);
    }
    const tg_term *inverse = tg_code_define(
        code, "u64", "@($)", tg_cpu_helper(emitter, "inverse", TG_I64, false), divisor);
    const char *divide = tg_cpu_helper(emitter, "div_by_inverse", TG_I64, false);
    return tg_sum_of(code,
                     tg_code_define(code, "i64", "@($, $, $)", divide, dividend, divisor, inverse));
}

// `math` of two linear elements, if the result has a form cheaper than a vector's.
static bool linear_math(tg_emitter *emitter, tg_math math, tg_element a, tg_element b,
                        tg_element *out) {
    tg_code_writer *code = emitter->code;
    bool are_uniform = tg_cpu_is_uniform(a) && tg_cpu_is_uniform(b);
    if (math == TG_ADD) {
        *out = tg_cpu_linear(tg_sum_add(code, a.base, b.base), tg_sum_add(code, a.step, b.step));
    } else if (math == TG_SUB) {
        *out = tg_cpu_linear(tg_sum_sub(code, a.base, b.base), tg_sum_sub(code, a.step, b.step));
    } else if (math == TG_MUL && tg_cpu_is_uniform(b)) {
        *out = tg_cpu_linear(tg_sum_mul(code, a.base, b.base), tg_sum_mul(code, a.step, b.base));
    } else if (math == TG_MUL && tg_cpu_is_uniform(a)) {
        return linear_math(emitter, math, b, a, out);
    } else if ((math == TG_MIN || math == TG_MAX) && are_uniform) {
        *out =
            tg_cpu_index(emitter, (math == TG_MIN ? tg_sum_min : tg_sum_max)(code, a.base, b.base));
    } else if ((math == TG_DIV || math == TG_REM) && are_uniform) {
        const tg_sum *quotient = divide_indices(emitter, a.base, b.base);
        *out = tg_cpu_index(
            emitter, math == TG_DIV ? quotient
                                    : tg_sum_sub(code, a.base, tg_sum_mul(code, quotient, b.base)));
    } else if (math == TG_LT && tg_sum_is(a.step, 1) && tg_cpu_is_uniform(b) &&
               tg_sum_is_nonnegative(a.base)) {
        const tg_sum *bound = tg_sum_is_nonnegative(b.base)
                                  ? b.base
                                  : tg_sum_max(code, b.base, tg_sum_constant(code, 0));
        *out = (tg_element){
            .form = TG_FORM_PREFIX, .dtype = TG_BOOL, .base = tg_sum_sub(code, bound, a.base)};
    } else {
        return false;
    }
    return true;
}

// The C operator that is `math` for both scalars and vectors of `dtype`, or NULL.
static const char *operator_for(tg_math math, tg_dtype dtype) {
    static const char *const operators[TG_MATH_COUNT] = {
        [TG_ADD] = "+", [TG_SUB] = "-", [TG_MUL] = "*", [TG_NEG] = "-",
        [TG_AND] = "&", [TG_OR] = "|",  [TG_XOR] = "^", [TG_NOT] = "~",
        [TG_EQ] = "==", [TG_NE] = "!=", [TG_LT] = "<",  [TG_LE] = "<=",
    };
    return math == TG_DIV && tg_dtype_is(dtype, TG_KIND_FLOAT) ? "/" : operators[math];
}

static const tg_term *apply(tg_emitter *emitter, tg_math math, const tg_element *operands,
                            bool is_vector) {
    tg_code_writer *code = emitter->code;
    const tg_math_info *info = tg_math_describe(math);
    tg_dtype dtype = operands[info->arity - 1].dtype;
    const char *type = tg_cpu_type(info->compares ? TG_BOOL : dtype, is_vector);
    const tg_term *x[3] = {0};
    for (int i = 0; i < info->arity; i++) {
        x[i] = tg_cpu_term(emitter, operands[i], is_vector);
    }

    const char *symbol =
        math == TG_NOT && dtype == TG_BOOL && !is_vector ? "!" : operator_for(math, dtype);
    if (symbol && info->arity == 1) {
        return tg_code_define(code, type, "@$", symbol, x[0]);
    }
    if (symbol && info->compares && is_vector) {
        return tg_code_define(code, type, "@($ @ $)", tg_cpu_helper(emitter, "truth", dtype, true),
                              x[0], symbol, x[1]);
    }
    if (symbol) {
        return tg_code_define(code, type, "$ @ $", x[0], symbol, x[1]);
    }

    if ((math == TG_MIN || math == TG_MAX) && (operands[0].is_number || operands[1].is_number)) {
        int number = operands[1].is_number;
        const char *name =
            tg_cpu_helper(emitter, math == TG_MIN ? "min_number" : "max_number", dtype, is_vector);
        // Adding 0 makes a negative zero positive, and changes nothing else.
        bool adds_zero = math == TG_MAX && operands[number].is_zero;
        return tg_code_define(code, type, adds_zero ? "@($, $) + 0" : "@($, $)", name, x[number],
                              x[!number]);
    }
    static const char *const calls[] = {"@($)", "@($, $)", "@($, $, $)"};
    return tg_code_define(code, type, calls[info->arity - 1],
                          tg_cpu_helper(emitter, info->name, dtype, is_vector), x[0], x[1], x[2]);
}

tg_element tg_cpu_math(tg_emitter *emitter, tg_math math, const tg_element *operands) {
    const tg_math_info *info = tg_math_describe(math);
    tg_element result = operands[0];
    if (info->arity == 2 && operands[0].form == operands[1].form) {
        if (result.form == TG_FORM_LINEAR &&
            linear_math(emitter, math, operands[0], operands[1], &result)) {
            return result;
        }
        if (result.form == TG_FORM_PREFIX && math == TG_AND) {
            result.base = tg_sum_min(emitter->code, operands[0].base, operands[1].base);
            return result;
        }
    }
    bool is_vector = false;
    for (int i = 0; i < info->arity; i++) {
        is_vector |= !tg_cpu_is_uniform(operands[i]);
    }
    tg_dtype dtype = info->compares ? TG_BOOL : operands[info->arity - 1].dtype;
    return tg_cpu_element(emitter, dtype, apply(emitter, math, operands, is_vector), is_vector);
}

tg_element tg_cpu_binary(tg_emitter *emitter, tg_math math, tg_element a, tg_element b) {
    return tg_cpu_math(emitter, math, (tg_element[]){a, b, b});
}

// gcc converts a vector lane by lane unless its width changes by at most a factor of two.
static tg_dtype next_conversion(tg_dtype from, tg_dtype to) {
    int from_bytes = from == TG_BOOL ? 4 : tg_dtype_bytes(from);
    int to_bytes = tg_dtype_bytes(to);
    if (from_bytes > 2 && to_bytes < 4 && !tg_dtype_is(from, TG_KIND_INTEGER)) {
        return TG_I32;
    }
    return (from_bytes == 1 && to_bytes > 2) || (from_bytes > 2 && to_bytes == 1) ? TG_I16 : to;
}

tg_element tg_cpu_cast(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    if (x.dtype == dtype) {
        return x;
    }
    if (dtype == TG_BOOL) {
        return tg_cpu_binary(emitter, TG_NE, x,
                             tg_cpu_constant(emitter, x.dtype, tg_scalar_of(x.dtype, 0)));
    }
    bool is_vector = !tg_cpu_is_uniform(x);
    if (x.dtype == TG_F16 || dtype == TG_F16) {
        x = dtype == TG_F16 ? tg_cpu_cast(emitter, x, TG_F32) : x;
        const char *convert =
            tg_cpu_helper(emitter, dtype == TG_F16 ? "to_f16" : "from_f16", TG_F32, is_vector);
        const tg_term *converted =
            tg_code_define(emitter->code, tg_cpu_type(dtype, is_vector), "@($)", convert,
                           tg_cpu_term(emitter, x, is_vector));
        return tg_cpu_element(emitter, dtype, converted, is_vector);
    }
    if (is_vector && x.form == TG_FORM_LINEAR && tg_dtype_is(dtype, TG_KIND_INTEGER)) {
        return tg_cpu_element(emitter, dtype, spread_linear(emitter, x, dtype), true);
    }
    tg_dtype next = is_vector ? next_conversion(x.dtype, dtype) : dtype;
    if (next != dtype) {
        return tg_cpu_cast(emitter, tg_cpu_cast(emitter, x, next), dtype);
    }
    const char *type = tg_cpu_type(dtype, is_vector);
    const tg_term *from = tg_cpu_term(emitter, x, is_vector);
    const char *format = !is_vector           ? "$"
                         : x.dtype == TG_BOOL ? "__builtin_convertvector(-$, @)"
                                              : "__builtin_convertvector($, @)";
    return tg_cpu_element(emitter, dtype, tg_code_define(emitter->code, type, format, from, type),
                          is_vector);
}

tg_element tg_cpu_bitcast(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    bool is_vector = !tg_cpu_is_uniform(x);
    const char *type = tg_cpu_type(dtype, is_vector);
    const tg_term *from = tg_cpu_term(emitter, x, is_vector);
    const tg_term *term =
        is_vector ? tg_code_define(emitter->code, type, "(@)$", type, from)
                  : tg_code_define(emitter->code, type, "(union { @ from; @ to; }){$}.to",
                                   tg_cpu_type(x.dtype, false), type, from);
    return tg_cpu_element(emitter, dtype, term, is_vector);
}
