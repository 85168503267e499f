// Arithmetic in a GPU's language, where signed overflow is undefined and vectors may be structs.
#include "emit/gpu/emitter.h"

// `dtype` is that of the result, and `of` the helper's own.
static const tg_term *call(tg_emitter *emitter, tg_dtype dtype, const char *name, tg_dtype of,
                           bool is_vector, const tg_term *arguments) {
    of = of != TG_BOOL ? of : is_vector ? TG_I32 : TG_U8;
    return tg_code_define(emitter->code, tg_gpu_element_type(emitter, dtype, is_vector), "@($)",
                          tg_emit_helper(emitter, name, of, is_vector), arguments);
}

const char *tg_gpu_special(tg_emitter *emitter, tg_dtype dtype, bool is_nan) {
    static const char *const bits[2][2] = {{"0x7f800000", "0x7fc00000"},
                                           {"0x7ff0000000000000", "0x7ff8000000000000"}};
    return tg_arena_format(emitter->arena, "%s(%s)",
                           tg_emit_helper(emitter, "from_bits", dtype, false),
                           bits[dtype == TG_F64][is_nan]);
}

// A linear element as a vector of any integer dtype, without going through 64-bit lanes.
static const tg_term *spread_linear(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    tg_code_writer *code = emitter->code;
    const tg_term *base = tg_sum_term(code, x.base);
    return call(emitter, dtype, "count", dtype, true,
                tg_code_literal(code, "$, $", base, tg_sum_term(code, x.step)));
}

const tg_term *tg_gpu_spread(tg_emitter *emitter, tg_element element) {
    if (element.form == TG_FORM_PREFIX) {
        return call(emitter, TG_BOOL, "prefix", TG_BOOL, true,
                    tg_sum_term(emitter->code, element.base));
    }
    if (!tg_emit_is_uniform(element)) {
        return spread_linear(emitter, element, TG_I64);
    }
    const tg_term *scalar = tg_code_literal(emitter->code, element.dtype == TG_BOOL ? "-$" : "$",
                                            tg_emit_term(emitter, element, false));
    return call(emitter, element.dtype, "splat", element.dtype, true, scalar);
}

tg_element tg_gpu_lane(tg_emitter *emitter, tg_element x, int lane) {
    tg_code_writer *code = emitter->code;
    if (x.form == TG_FORM_LINEAR) {
        return tg_emit_index(emitter, tg_sum_add(code, x.base, tg_sum_times(code, x.step, lane)));
    }
    if (x.form == TG_FORM_SCALAR) {
        return x;
    }
    const tg_term *term =
        tg_code_literal(code, x.dtype == TG_BOOL ? "($.s@ != 0)" : "$.s@",
                        tg_emit_term(emitter, x, true), tg_gpu_lane_name(emitter, lane));
    return tg_emit_element(emitter, x.dtype, term, false);
}

// The operator, where it means just what the IR does.
static const char *exact_operator(const tg_emitter *emitter, tg_math math, tg_dtype dtype,
                                  bool is_vector) {
    bool compares = tg_math_describe(math)->compares;
    bool is_bitwise = math >= TG_AND && math <= TG_NOT;
    if (is_vector && (compares || !emitter->group->dialect->has_vectors)) {
        return NULL;
    }
    if (math == TG_NOT && dtype == TG_BOOL && !is_vector) {
        return "!";
    }
    return compares || is_bitwise || tg_dtype_is(dtype, TG_KIND_FLOAT)
               ? tg_emit_operator(math, dtype)
               : NULL;
}

const tg_term *tg_gpu_apply(tg_emitter *emitter, tg_math math, const tg_element *operands,
                            bool is_vector) {
    tg_code_writer *code = emitter->code;
    const tg_math_info *info = tg_math_describe(math);
    tg_dtype dtype = operands[info->arity - 1].dtype;
    tg_dtype result = info->compares ? TG_BOOL : dtype;
    const tg_term *x[3] = {0};
    for (int i = 0; i < info->arity; i++) {
        x[i] = tg_emit_term(emitter, operands[i], is_vector);
    }

    const char *symbol = exact_operator(emitter, math, dtype, is_vector);
    if (symbol) {
        const char *type = tg_gpu_element_type(emitter, result, is_vector);
        return info->arity == 1 ? tg_code_define(code, type, "@$", symbol, x[0])
                                : tg_code_define(code, type, "$ @ $", x[0], symbol, x[1]);
    }
    if ((math == TG_MIN || math == TG_MAX) && (operands[0].is_number || operands[1].is_number)) {
        int number = operands[1].is_number;
        return call(emitter, dtype, math == TG_MIN ? "min_number" : "max_number", dtype, is_vector,
                    tg_code_literal(code, "$, $", x[!number], x[number]));
    }
    static const char *const lists[] = {"$", "$, $", "$, $, $"};
    return call(emitter, result, info->name, dtype, is_vector,
                tg_code_literal(code, lists[info->arity - 1], x[0], x[1], x[2]));
}

const tg_sum *tg_gpu_divide(tg_emitter *emitter, const tg_sum *a, const tg_sum *b) {
    tg_code_writer *code = emitter->code;
    const tg_term *dividend = tg_sum_term(code, a);
    const tg_term *divisor = tg_sum_term(code, b);
    if (b->count > 0 || b->constant <= 0) {
        return tg_sum_of(code, call(emitter, TG_I64, "div", TG_I64, false,
                                    tg_code_literal(code, "$, $", dividend, divisor)));
    }
    int64_t most = tg_sum_most(a);
    if (most >= 0 && most < b->constant) {
        return tg_sum_constant(code, 0);
    }
    tg_term *quotient = most >= 0 ? tg_code_define(code, "i32", "(u32)$ / $", dividend, divisor)
                                  : tg_code_define(code, "i64", "$ / $", dividend, divisor);
    quotient->is_nonnegative = dividend->is_nonnegative;
    quotient->most = most >= 0 ? (int32_t)(most / b->constant) : 0;
    return tg_sum_of(code, quotient);
}

static const tg_term *convert_vector(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    tg_code_writer *code = emitter->code;
    const char *type = tg_gpu_element_type(emitter, dtype, true);
    if (x.form == TG_FORM_LINEAR && tg_dtype_is(dtype, TG_KIND_INTEGER)) {
        return spread_linear(emitter, x, dtype);
    }
    if (emitter->group->dialect->has_vectors) {
        return tg_code_define(code, type, x.dtype == TG_BOOL ? "convert_@(-$)" : "convert_@($)",
                              type, tg_emit_term(emitter, x, true));
    }
    const tg_term *list = NULL;
    for (int i = 0; i < emitter->lanes; i++) {
        const tg_term *lane = tg_emit_term(emitter, tg_gpu_lane(emitter, x, i), false);
        list = list ? tg_code_literal(code, "$, $", list, lane) : lane;
    }
    return tg_code_define(code, type, "@($)", tg_gpu_maker(emitter, dtype), list);
}

tg_element tg_gpu_convert(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    bool is_vector = !tg_emit_is_uniform(x);
    const tg_term *term = NULL;
    if (x.dtype == TG_F16 || dtype == TG_F16) {
        x = dtype == TG_F16 ? tg_emit_cast(emitter, x, TG_F32) : x;
        term = call(emitter, dtype, dtype == TG_F16 ? "to_f16" : "from_f16", TG_F32, is_vector,
                    tg_emit_term(emitter, x, is_vector));
    } else if (is_vector) {
        term = convert_vector(emitter, x, dtype);
    } else {
        term = tg_code_define(emitter->code, tg_gpu_element_type(emitter, dtype, false), "$",
                              tg_emit_term(emitter, x, false));
    }
    return tg_emit_element(emitter, dtype, term, is_vector);
}

// By way of the signed integer of that width.
tg_element tg_gpu_bitcast(tg_emitter *emitter, tg_element x, tg_dtype dtype) {
    bool is_vector = !tg_emit_is_uniform(x);
    tg_dtype bits = tg_gpu_integer_like(dtype, true);
    const tg_term *term = tg_emit_term(emitter, x, is_vector);
    if (tg_emit_held_as(x.dtype) != tg_emit_held_as(dtype)) {
        term = x.dtype == bits ? term : call(emitter, bits, "bits", x.dtype, is_vector, term);
        term = dtype == bits ? term : call(emitter, dtype, "from_bits", dtype, is_vector, term);
    }
    return tg_emit_element(emitter, dtype, term, is_vector);
}
