// Short names for writing formulas in IR. A number takes the dtype of the value beside it.
#ifndef TG_TILE_PASSES_FORMULA_H
#define TG_TILE_PASSES_FORMULA_H

#include "tile/builder.h"

static inline tg_value *like(tg_builder *b, const tg_value *x, double number) {
    return tg_tile_number(b, x->dtype, number);
}

// math(x, number)
static inline tg_value *with(tg_builder *b, tg_math math, tg_value *x, double number) {
    return tg_tile_binary(b, math, x, like(b, x, number));
}

static inline tg_value *above(tg_builder *b, tg_value *x, double number) {
    return tg_tile_binary(b, TG_LT, like(b, x, number), x);
}

static inline tg_value *add(tg_builder *b, tg_value *x, tg_value *y) {
    return tg_tile_binary(b, TG_ADD, x, y);
}

static inline tg_value *subtract(tg_builder *b, tg_value *x, tg_value *y) {
    return tg_tile_binary(b, TG_SUB, x, y);
}

static inline tg_value *multiply(tg_builder *b, tg_value *x, tg_value *y) {
    return tg_tile_binary(b, TG_MUL, x, y);
}

static inline tg_value *divide(tg_builder *b, tg_value *x, tg_value *y) {
    return tg_tile_binary(b, TG_DIV, x, y);
}

static inline tg_value *multiply_add(tg_builder *b, tg_value *x, tg_value *y, tg_value *z) {
    return tg_tile_ternary(b, TG_FMA, x, y, z);
}

static inline tg_value *choose(tg_builder *b, tg_value *condition, tg_value *x, tg_value *y) {
    return tg_tile_ternary(b, TG_SELECT, condition, x, y);
}

// `x`, or `number` where the condition holds.
static inline tg_value *unless(tg_builder *b, tg_value *x, tg_value *condition, double number) {
    return choose(b, condition, like(b, x, number), x);
}

// Between an f32 and its bits. They are signed, because more machines compare those in one step.
static inline tg_value *bits_of(tg_builder *b, tg_value *x) {
    return tg_tile_bitcast(b, x, TG_I32);
}

static inline tg_value *from_bits(tg_builder *b, tg_value *bits) {
    return tg_tile_bitcast(b, bits, TG_F32);
}

static inline bool is_half(tg_dtype dtype) {
    return dtype == TG_F16 || dtype == TG_BF16;
}

#endif
