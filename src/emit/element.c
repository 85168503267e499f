// Arithmetic on elements. Results keep the cheapest form that they can: what is the same in all
// lanes stays a scalar, and what moves evenly from lane to lane stays an index and a step.
#include <math.h>

#include "emit/emitter.h"

tg_element tg_emit_linear(const tg_sum *base, const tg_sum *step) {
    return (tg_element){.form = TG_FORM_LINEAR, .dtype = TG_I64, .base = base, .step = step};
}

tg_element tg_emit_index(tg_emitter *emitter, const tg_sum *value) {
    return tg_emit_linear(value, tg_sum_constant(emitter->code, 0));
}

tg_element tg_emit_element(tg_emitter *emitter, tg_dtype dtype, const tg_term *term,
                           bool is_vector) {
    if (dtype == TG_I64 && !is_vector) {
        return tg_emit_index(emitter, tg_sum_of(emitter->code, term));
    }
    return (tg_element){
        .form = is_vector ? TG_FORM_VECTOR : TG_FORM_SCALAR, .dtype = dtype, .term = term};
}

static const char *real_literal(tg_emitter *emitter, tg_dtype dtype, double value) {
    const char *suffix = dtype == TG_F32 ? "f" : "";
    const char *sign = signbit(value) ? "-" : "";
    if (!isfinite(value)) {
        return tg_arena_format(emitter->arena, "(%s%s)", sign,
                               emitter->backend->special(emitter, dtype, isnan(value)));
    }
    // An integer and a power of two, since "%a" would write the locale's decimal point.
    int exponent = 0;
    long long digits = (long long)ldexp(frexp(fabs(value), &exponent), 53);
    return tg_arena_format(emitter->arena, "(%s0x%llxp%d%s)", sign, digits, exponent - 53, suffix);
}

tg_element tg_emit_constant(tg_emitter *emitter, tg_dtype dtype, tg_scalar value) {
    tg_code_writer *code = emitter->code;
    if (dtype == TG_I64) {
        return tg_emit_index(emitter, tg_sum_constant(code, value.integer));
    }
    if (dtype == TG_F32 || dtype == TG_F64) {
        tg_element result = tg_emit_element(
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
    const tg_term *term =
        tg_code_literal(code, "((@)$)", emitter->backend->type(emitter, dtype, false),
                        tg_code_integer(code, value.integer));
    return tg_emit_element(emitter, dtype, term, false);
}

bool tg_emit_is_uniform(tg_element element) {
    return element.form == TG_FORM_SCALAR ||
           (element.form == TG_FORM_LINEAR && tg_sum_is(element.step, 0));
}

const tg_term *tg_emit_term(tg_emitter *emitter, tg_element element, bool is_vector) {
    if (element.form == TG_FORM_VECTOR) {
        return element.term;
    }
    if (is_vector || !tg_emit_is_uniform(element)) {
        return emitter->backend->spread(emitter, element);
    }
    return element.form == TG_FORM_LINEAR ? tg_sum_term(emitter->code, element.base) : element.term;
}

// `math` of two linear elements, if the result has a form cheaper than a vector's.
static bool linear_math(tg_emitter *emitter, tg_math math, tg_element a, tg_element b,
                        tg_element *out) {
    tg_code_writer *code = emitter->code;
    bool are_uniform = tg_emit_is_uniform(a) && tg_emit_is_uniform(b);
    if (math == TG_ADD) {
        *out = tg_emit_linear(tg_sum_add(code, a.base, b.base), tg_sum_add(code, a.step, b.step));
    } else if (math == TG_SUB) {
        *out = tg_emit_linear(tg_sum_sub(code, a.base, b.base), tg_sum_sub(code, a.step, b.step));
    } else if (math == TG_MUL && tg_emit_is_uniform(b)) {
        *out = tg_emit_linear(tg_sum_mul(code, a.base, b.base), tg_sum_mul(code, a.step, b.base));
    } else if (math == TG_MUL && tg_emit_is_uniform(a)) {
        return linear_math(emitter, math, b, a, out);
    } else if ((math == TG_MIN || math == TG_MAX) && are_uniform) {
        *out = tg_emit_index(emitter,
                             (math == TG_MIN ? tg_sum_min : tg_sum_max)(code, a.base, b.base));
    } else if ((math == TG_DIV || math == TG_REM) && are_uniform) {
        const tg_sum *quotient = emitter->backend->divide(emitter, a.base, b.base);
        *out = tg_emit_index(
            emitter, math == TG_DIV ? quotient
                                    : tg_sum_sub(code, a.base, tg_sum_mul(code, quotient, b.base)));
    } else if (math == TG_LT && tg_sum_is(a.step, 1) && tg_emit_is_uniform(b) &&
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

const char *tg_emit_operator(tg_math math, tg_dtype dtype) {
    static const char *const operators[TG_MATH_COUNT] = {
        [TG_ADD] = "+", [TG_SUB] = "-", [TG_MUL] = "*", [TG_NEG] = "-",
        [TG_AND] = "&", [TG_OR] = "|",  [TG_XOR] = "^", [TG_NOT] = "~",
        [TG_EQ] = "==", [TG_NE] = "!=", [TG_LT] = "<",  [TG_LE] = "<=",
    };
    return math == TG_DIV && tg_dtype_is(dtype, TG_KIND_FLOAT) ? "/" : operators[math];
}

tg_element tg_emit_math(tg_emitter *emitter, tg_math math, const tg_element *operands) {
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
        is_vector |= !tg_emit_is_uniform(operands[i]);
    }
    tg_dtype dtype = info->compares ? TG_BOOL : operands[info->arity - 1].dtype;
    return tg_emit_element(emitter, dtype,
                           emitter->backend->apply(emitter, math, operands, is_vector), is_vector);
}

tg_element tg_emit_binary(tg_emitter *emitter, tg_math math, tg_element a, tg_element b) {
    return tg_emit_math(emitter, math, (tg_element[]){a, b, b});
}

tg_element tg_emit_cast(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    if (x.dtype == dtype) {
        return x;
    }
    if (dtype == TG_BOOL) {
        return tg_emit_binary(emitter, TG_NE, x,
                              tg_emit_constant(emitter, x.dtype, tg_scalar_of(x.dtype, 0)));
    }
    return emitter->backend->convert(emitter, x, dtype);
}
