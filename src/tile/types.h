// The one description of each opcode and of its typing rule, which the builder, the verifier and
// the text form all follow.
#ifndef TG_TILE_TYPES_H
#define TG_TILE_TYPES_H

#include "tile/ir.h"

enum {
    TG_MAX_REPORTED_VALUES = 16
};

typedef struct tg_type {
    tg_dtype dtype;
    bool is_ref;
    tg_shape shape;
} tg_type;

static inline tg_type tg_type_of(const tg_value *value) {
    return (tg_type){value->dtype, value->is_ref, value->shape};
}

bool tg_type_equal(const tg_type *a, const tg_type *b);
bool tg_value_has_type(const tg_value *value, const tg_type *type);

// As in the text form: "f32", "f32[6, 64]" or "ref f32[?, 64]".
const char *tg_type_text(tg_arena *arena, tg_type type);

// What an op does besides giving its results, its regions apart.
typedef enum tg_effect {
    TG_EFFECT_NONE,
    TG_EFFECT_ALLOCATE,
    TG_EFFECT_READ,
    // An op with one of the rest runs even if its results are unused.
    TG_EFFECT_WRITE,
    TG_EFFECT_HINT,
    TG_EFFECT_REPORT,
} tg_effect;

// Bits that stand for the fields of `tg_attributes`.
enum {
    TG_USES_NUMBER = 1,
    TG_USES_IS_SIZE = 2,
    TG_USES_MATH = 4,
    TG_USES_CONSTANT = 8,
    TG_USES_AXIS_SET = 16,
    TG_USES_AXES = 32,
    TG_USES_STARTS = 64,
    TG_USES_STEPS = 128,
    TG_USES_MESSAGE = 256,
};

typedef struct tg_opcode_info {
    const char *name;
    int least_operands;
    int refs;        // The first operands are refs, and the rest are tiles.
    bool has_result; // Ops with regions have any number of results instead.
    int regions;
    tg_effect effect;
    int attributes;
} tg_opcode_info;

const tg_opcode_info *tg_opcode_describe(tg_opcode code);

// The opcode's name, or the function's for TG_OP_MATH.
const char *tg_op_name(const tg_op *op);

// Fails the run with a message that names the op and its location.
_Noreturn TG_PRINTF(3) void tg_op_fail(tg_arena *arena, const tg_op *op, const char *format, ...);

// Fails the run unless the op's operands, attributes and regions suit each other. If the opcode has
// a result, gives its type, taking from `stated` whatever they leave open.
tg_type tg_op_infer(tg_arena *arena, const tg_kernel *kernel, const tg_op *op,
                    const tg_type *stated);

// Also fails unless that type is `stated`, or if the op writes a buffer that is read-only.
void tg_op_verify(tg_arena *arena, const tg_kernel *kernel, const tg_op *op, const tg_type *stated);

#endif
