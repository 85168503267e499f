// Arithmetic in the vectors of GNU C.
#include "emit/cpu/emitter.h"

// A linear element as a vector of any integer dtype, without going through 64-bit lanes.
static const tg_term *spread_linear(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    tg_code_writer *code = emitter->code;
    const char *vector = tg_cpu_type(dtype, true);
    const char *scalar = tg_cpu_type(dtype, false);
    return tg_code_define(code, vector, "__builtin_convertvector(lane_numbers(), @) * (@)$ + (@)$",
                          vector, scalar, tg_sum_term(code, x.step), scalar,
                          tg_sum_term(code, x.base));
}

const tg_term *tg_cpu_spread(tg_emitter *emitter, tg_element element) {
    tg_code_writer *code = emitter->code;
    if (element.form == TG_FORM_PREFIX) {
        return tg_code_define(code, "vbool", "prefix($)", tg_sum_term(code, element.base));
    }
    if (!tg_emit_is_uniform(element)) {
        return spread_linear(emitter, element, TG_I64);
    }
    const tg_term *scalar = tg_emit_term(emitter, element, false);
    if (element.dtype == TG_BOOL) {
        return tg_code_define(code, "vbool", "(vbool){0} - (lane)$", scalar);
    }
    return tg_code_define(code, tg_cpu_type(element.dtype, true), "@($)",
                          tg_emit_helper(emitter, "splat", element.dtype, true), scalar);
}

const tg_sum *tg_cpu_divide(tg_emitter *emitter, const tg_sum *a, const tg_sum *b) {
    tg_code_writer *code = emitter->code;
    const tg_term *dividend = tg_sum_term(code, a);
    const tg_term *divisor = tg_sum_term(code, b);
    if (b->count == 0 && b->constant > 0) {
        tg_term *quotient = tg_code_define(code, "i64", "$ / $", dividend, divisor);
        quotient->is_nonnegative = dividend->is_nonnegative;
        return tg_sum_of(code, quotient);
    }
    const tg_term *inverse = tg_code_define(
        code, "u64", "@($)", tg_emit_helper(emitter, "inverse", TG_I64, false), divisor);
    const char *divide = tg_emit_helper(emitter, "div_by_inverse", TG_I64, false);
    return tg_sum_of(code,
                     tg_code_define(code, "i64", "@($, $, $)", divide, dividend, divisor, inverse));
}

const tg_term *tg_cpu_apply(tg_emitter *emitter, tg_math math, const tg_element *operands,
                            bool is_vector) {
    tg_code_writer *code = emitter->code;
    const tg_math_info *info = tg_math_describe(math);
    tg_dtype dtype = operands[info->arity - 1].dtype;
    const char *type = tg_cpu_type(info->compares ? TG_BOOL : dtype, is_vector);
    const tg_term *x[3] = {0};
    for (int i = 0; i < info->arity; i++) {
        x[i] = tg_emit_term(emitter, operands[i], is_vector);
    }

    const char *symbol =
        math == TG_NOT && dtype == TG_BOOL && !is_vector ? "!" : tg_emit_operator(math, dtype);
    if (symbol && info->arity == 1) {
        return tg_code_define(code, type, "@$", symbol, x[0]);
    }
    if (symbol && info->compares && is_vector) {
        return tg_code_define(code, type, "@($ @ $)", tg_emit_helper(emitter, "truth", dtype, true),
                              x[0], symbol, x[1]);
    }
    if (symbol) {
        return tg_code_define(code, type, "$ @ $", x[0], symbol, x[1]);
    }

    if ((math == TG_MIN || math == TG_MAX) && (operands[0].is_number || operands[1].is_number)) {
        int number = operands[1].is_number;
        const char *name =
            tg_emit_helper(emitter, math == TG_MIN ? "min_number" : "max_number", dtype, is_vector);
        // Adding 0 makes a negative zero positive, and changes nothing else.
        bool adds_zero = math == TG_MAX && operands[number].is_zero;
        return tg_code_define(code, type, adds_zero ? "@($, $) + 0" : "@($, $)", name, x[number],
                              x[!number]);
    }
    static const char *const calls[] = {"@($)", "@($, $)", "@($, $, $)"};
    return tg_code_define(code, type, calls[info->arity - 1],
                          tg_emit_helper(emitter, info->name, dtype, is_vector), x[0], x[1], x[2]);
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

tg_element tg_cpu_convert(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    bool is_vector = !tg_emit_is_uniform(x);
    if (x.dtype == TG_F16 || dtype == TG_F16) {
        x = dtype == TG_F16 ? tg_emit_cast(emitter, x, TG_F32) : x;
        const char *convert =
            tg_emit_helper(emitter, dtype == TG_F16 ? "to_f16" : "from_f16", TG_F32, is_vector);
        const tg_term *converted =
            tg_code_define(emitter->code, tg_cpu_type(dtype, is_vector), "@($)", convert,
                           tg_emit_term(emitter, x, is_vector));
        return tg_emit_element(emitter, dtype, converted, is_vector);
    }
    if (is_vector && x.form == TG_FORM_LINEAR && tg_dtype_is(dtype, TG_KIND_INTEGER)) {
        return tg_emit_element(emitter, dtype, spread_linear(emitter, x, dtype), true);
    }
    tg_dtype next = is_vector ? next_conversion(x.dtype, dtype) : dtype;
    if (next != dtype) {
        return tg_emit_cast(emitter, tg_emit_cast(emitter, x, next), dtype);
    }
    const char *type = tg_cpu_type(dtype, is_vector);
    const tg_term *from = tg_emit_term(emitter, x, is_vector);
    const char *format = !is_vector           ? "$"
                         : x.dtype == TG_BOOL ? "__builtin_convertvector(-$, @)"
                                              : "__builtin_convertvector($, @)";
    return tg_emit_element(emitter, dtype, tg_code_define(emitter->code, type, format, from, type),
                           is_vector);
}

tg_element tg_cpu_bitcast(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    bool is_vector = !tg_emit_is_uniform(x);
    const char *type = tg_cpu_type(dtype, is_vector);
    const tg_term *from = tg_emit_term(emitter, x, is_vector);
    const tg_term *term =
        is_vector ? tg_code_define(emitter->code, type, "(@)$", type, from)
                  : tg_code_define(emitter->code, type, "(union { @ from; @ to; }){$}.to",
                                   tg_cpu_type(x.dtype, false), type, from);
    return tg_emit_element(emitter, dtype, term, is_vector);
}
