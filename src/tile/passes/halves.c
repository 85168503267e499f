// Computes f16 and bf16 in f32, converting in integer ops unless the machine has an instruction.
//
// f32 has more than twice their precision, so a sum, product, quotient or root that is rounded to
// f32 and then again is still correctly rounded. Reductions and dots round once, at their end.
#include "tile/passes.h"
#include "tile/passes/formula.h"
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

enum {
    F32_INFINITY = 0x7f800000,
    F16_INFINITY = 0x7c00,
    F16_LEAST_NORMAL = 0x400,
    F16_SHIFT = 13,                // How many more fraction bits f32 has.
    F16_REBIAS = (127 - 15) << 23, // How much greater its exponent field is.
    HALF_SIGN = 0x8000,
};

static tg_value *f16_to_f32_bits(tg_builder *b, tg_value *bits) {
    tg_value *magnitude = with(b, TG_AND, bits, HALF_SIGN - 1);
    tg_value *shifted = with(b, TG_SHL, magnitude, F16_SHIFT);
    tg_value *wide = with(b, TG_ADD, shifted, F16_REBIAS);
    tg_value *special = with(b, TG_OR, shifted, F32_INFINITY);
    wide = choose(b, with(b, TG_LT, magnitude, F16_INFINITY), wide, special);
    // Scaling the integer involves no subnormal f32, which the machine might flush.
    tg_value *subnormal = bits_of(b, with(b, TG_MUL, tg_tile_cast(b, magnitude, TG_F32), 0x1p-24));
    wide = choose(b, with(b, TG_LT, magnitude, F16_LEAST_NORMAL), subnormal, wide);
    return tg_tile_binary(b, TG_OR, wide, with(b, TG_SHL, with(b, TG_AND, bits, HALF_SIGN), 16));
}

static bool is_native(const tg_rewriter *rewriter, tg_dtype half) {
    const tg_target *target = rewriter->context;
    return half == TG_F16 && target->converts_f16;
}

// Gives any other dtype as it is.
static tg_value *widen(tg_rewriter *rewriter, tg_value *x) {
    tg_builder *b = rewriter->builder;
    if (!is_half(x->dtype)) {
        return x;
    }
    if (is_native(rewriter, x->dtype)) {
        return tg_tile_cast(b, x, TG_F32);
    }
    tg_value *bits = tg_tile_cast(b, tg_tile_bitcast(b, x, TG_U16), TG_I32);
    return from_bits(b, x->dtype == TG_F16 ? f16_to_f32_bits(b, bits) : with(b, TG_SHL, bits, 16));
}

// (bits + offset) >> count, to nearest even.
static tg_value *shift_rounding(tg_builder *b, tg_value *bits, int offset, int count) {
    tg_value *odd = with(b, TG_AND, with(b, TG_SHR, bits, count), 1);
    tg_value *raised = with(b, TG_ADD, bits, offset + (1 << (count - 1)) - 1);
    return with(b, TG_SHR, add(b, raised, odd), count);
}

static tg_value *f32_to_f16_bits(tg_builder *b, tg_value *bits) {
    tg_value *magnitude = with(b, TG_AND, bits, INT32_MAX);
    tg_value *half = shift_rounding(b, magnitude, -F16_REBIAS, F16_SHIFT);
    half = with(b, TG_MIN, half, F16_INFINITY);
    // The last place of 0.5 is the least f16, so adding it rounds a subnormal.
    tg_value *aligned = bits_of(b, with(b, TG_ADD, from_bits(b, magnitude), 0.5));
    tg_value *is_subnormal =
        with(b, TG_LT, magnitude, F16_REBIAS + (F16_LEAST_NORMAL << F16_SHIFT));
    half = choose(b, is_subnormal, with(b, TG_AND, aligned, HALF_SIGN - 1), half);
    half = unless(b, half, above(b, magnitude, F32_INFINITY), 0x7e00);
    return tg_tile_binary(b, TG_OR, half, with(b, TG_AND, with(b, TG_SHR, bits, 16), HALF_SIGN));
}

static tg_value *f32_to_bf16_bits(tg_builder *b, tg_value *x) {
    tg_value *rounded = shift_rounding(b, bits_of(b, x), 0, 16);
    return unless(b, rounded, tg_tile_binary(b, TG_NE, x, x), 0x7fc0);
}

// Rounding to odd keeps, in the last bit, whether anything was lost. A second rounding to a much
// narrower float then gives what a single one would.
static tg_value *f64_to_odd_f32(tg_builder *b, tg_value *x) {
    tg_value *nearest = tg_tile_cast(b, x, TG_F32);
    tg_value *back = tg_tile_cast(b, nearest, TG_F64);
    tg_value *size = tg_tile_unary(b, TG_ABS, x);
    tg_value *grew = tg_tile_binary(b, TG_LT, size, tg_tile_unary(b, TG_ABS, back));
    tg_value *truncated = subtract(b, bits_of(b, nearest), tg_tile_cast(b, grew, TG_I32));
    tg_value *lost = tg_tile_cast(b, tg_tile_binary(b, TG_NE, back, x), TG_I32);
    return from_bits(b, tg_tile_binary(b, TG_OR, truncated, lost));
}

// The low bits that are given up leave from 10 to 24, which f32 holds and bf16 can round.
static tg_value *integer_to_odd_f32(tg_builder *b, tg_value *x) {
    static const struct {
        double from;
        double low_bits;
    } ranges[] = {{0x1p24, 0x1p12 - 1}, {0x1p36, 0x1p26 - 1}, {0x1p50, 0x1p40 - 1}};

    tg_value *size = tg_tile_unary(b, TG_ABS, tg_tile_cast(b, x, TG_F32));
    tg_value *lost = like(b, x, 0);
    for (int i = 0; i < (tg_dtype_bytes(x->dtype) < 8 ? 1 : TG_COUNT_OF(ranges)); i++) {
        lost =
            choose(b, with(b, TG_LT, size, ranges[i].from), lost, like(b, x, ranges[i].low_bits));
    }
    tg_value *carried =
        tg_tile_binary(b, TG_OR, x, add(b, tg_tile_binary(b, TG_AND, x, lost), lost));
    tg_value *odd = tg_tile_binary(b, TG_XOR, carried, tg_tile_binary(b, TG_AND, carried, lost));
    return tg_tile_cast(b, odd, TG_F32);
}

static tg_value *narrow(tg_rewriter *rewriter, tg_value *x, tg_dtype half) {
    tg_builder *b = rewriter->builder;
    // An integer that f32 cannot hold overflows f16 anyway.
    if (half == TG_BF16 && tg_dtype_is(x->dtype, TG_KIND_INTEGER) && tg_dtype_bytes(x->dtype) > 2) {
        x = integer_to_odd_f32(b, x);
    }
    x = x->dtype == TG_F64 ? f64_to_odd_f32(b, x) : tg_tile_cast(b, x, TG_F32);
    if (is_native(rewriter, half)) {
        return tg_tile_cast(b, x, half);
    }
    tg_value *bits = half == TG_F16 ? f32_to_f16_bits(b, bits_of(b, x)) : f32_to_bf16_bits(b, x);
    return tg_tile_bitcast(b, tg_tile_cast(b, bits, TG_U16), half);
}

static tg_value *convert(tg_rewriter *rewriter, tg_value *x, tg_dtype dtype) {
    if (x->dtype == dtype) {
        return x;
    }
    x = widen(rewriter, x);
    return is_half(dtype) ? narrow(rewriter, x, dtype) : tg_tile_cast(rewriter->builder, x, dtype);
}

bool tg_tile_takes_matrix(const tg_op *dot, const tg_target *target) {
    const tg_value *a = dot->operands.items[0];
    const tg_value *b = dot->operands.items[1];
    tg_dtype sum = dot->operands.items[2]->dtype;
    int last = a->shape.rank - 1;
    return a->dtype == b->dtype && (sum == TG_F32 || sum == a->dtype) &&
           tg_target_has_matrix(target, a->dtype) &&
           a->shape.extents[last - 1] % TG_MATRIX_SIDE == 0 &&
           a->shape.extents[last] % TG_MATRIX_SIDE == 0 &&
           b->shape.extents[last] % TG_MATRIX_SIDE == 0;
}

static void compute_widened(tg_rewriter *rewriter, const tg_op *op) {
    tg_builder *b = rewriter->builder;
    tg_type type = op->results.count ? tg_type_of(op->results.items[0]) : (tg_type){0};
    tg_value *operands[1 + TG_MAX_REPORTED_VALUES] = {0};
    bool is_dot = op->code == TG_OP_DOT;
    int kept = is_dot && tg_tile_takes_matrix(op, rewriter->context) ? 2 : 0;
    for (int i = 0; i < op->operands.count; i++) {
        tg_value *operand = op->operands.items[i];
        operands[i] =
            i < kept ? operand
                     : widen(rewriter, is_dot ? convert(rewriter, operand, type.dtype) : operand);
    }
    tg_value *wide =
        tg_tile_append(b, op->code, operands, op->operands.count, &op->attributes, &type);
    if (wide) {
        tg_rewrite_replace_or_keep(rewriter, op, convert(rewriter, wide, type.dtype));
    }
}

static bool computes(const tg_op *op) {
    return (op->code == TG_OP_MATH && op->attributes.math != TG_SELECT) ||
           op->code == TG_OP_REDUCE || op->code == TG_OP_DOT || op->code == TG_OP_CHECK ||
           op->code == TG_OP_PRINT;
}

static void widen_op(tg_rewriter *rewriter, const tg_op *op) {
    if (op->code == TG_OP_CAST) {
        tg_dtype dtype = op->results.items[0]->dtype;
        tg_rewrite_replace_or_keep(rewriter, op, convert(rewriter, op->operands.items[0], dtype));
    } else if (computes(op)) {
        compute_widened(rewriter, op);
    } else {
        tg_rewrite_keep(rewriter, op);
    }
}

tg_kernel *tg_tile_widen_halves(tg_arena *arena, const tg_kernel *kernel, const tg_target *target) {
    return tg_tile_rewrite(arena, kernel, widen_op, (void *)target);
}
