// The table of opcodes, and the names of ops and types.
#include "tile/types.h"

#include <inttypes.h>

enum {
    ACCESS = TG_USES_AXES | TG_USES_AXIS_SET
};

// Name, least operands, refs, result, regions, effect, attributes.
static const tg_opcode_info opcodes[TG_OPCODE_COUNT] = {
#define OP(code, name, least, refs, result, regions, effect, attributes)                           \
    [TG_OP_##code] = {name, least, refs, result, regions, TG_EFFECT_##effect, attributes}
    OP(ARGUMENT, "argument", 0, 0, true, 0, NONE, TG_USES_NUMBER | TG_USES_IS_SIZE),
    OP(PROGRAM_ID, "program_id", 0, 0, true, 0, NONE, TG_USES_NUMBER),
    OP(CONSTANT, "constant", 0, 0, true, 0, NONE, TG_USES_CONSTANT),
    OP(IOTA, "iota", 0, 0, true, 0, NONE, TG_USES_NUMBER),
    OP(MATH, "math", 1, 0, true, 0, NONE, TG_USES_MATH),
    OP(CAST, "cast", 1, 0, true, 0, NONE, 0),
    OP(BITCAST, "bitcast", 1, 0, true, 0, NONE, 0),
    OP(BROADCAST, "broadcast", 1, 0, true, 0, NONE, 0),
    OP(RESHAPE, "reshape", 1, 0, true, 0, NONE, 0),
    OP(TRANSPOSE, "transpose", 1, 0, true, 0, NONE, TG_USES_AXES),
    OP(SLICE, "slice", 1, 0, true, 0, NONE, TG_USES_STARTS | TG_USES_STEPS),
    OP(CONCATENATE, "concatenate", 1, 0, true, 0, NONE, TG_USES_NUMBER),
    OP(REDUCE, "reduce", 1, 0, true, 0, NONE, TG_USES_MATH | TG_USES_AXIS_SET),
    OP(DOT, "dot", 3, 0, true, 0, NONE, 0),
    OP(FOR, "for", 3, 0, false, 1, NONE, 0),
    OP(WHILE, "while", 0, 0, false, 2, NONE, 0),
    OP(IF, "if", 1, 0, false, 2, NONE, 0),
    OP(BUFFER, "buffer", 0, 0, true, 0, NONE, TG_USES_NUMBER),
    OP(SCRATCH, "scratch", 0, 0, true, 0, ALLOCATE, 0),
    OP(VIEW_SLICE, "view_slice", 1, 1, true, 0, NONE, TG_USES_STEPS | TG_USES_AXIS_SET),
    OP(VIEW_AS, "view_as", 1, 1, true, 0, NONE, 0),
    OP(VIEW_STRIDED, "view_strided", 2, 1, true, 0, NONE, 0),
    OP(LOAD, "load", 2, 1, true, 0, READ, ACCESS),
    OP(STORE, "store", 2, 1, false, 0, WRITE, ACCESS),
    OP(ATOMIC, "atomic", 2, 1, true, 0, WRITE, ACCESS | TG_USES_MATH),
    OP(COMPARE_SWAP, "compare_swap", 3, 1, true, 0, WRITE, 0),
    OP(PREFETCH, "prefetch", 1, 1, false, 0, HINT, 0),
    OP(COPY, "copy", 2, 2, false, 0, WRITE, 0),
    OP(SIGNAL, "signal", 2, 1, false, 0, WRITE, 0),
    OP(AWAIT, "await", 2, 1, false, 0, WRITE, 0),
    OP(WAIT, "wait", 2, 1, false, 0, WRITE, 0),
    OP(CHECK, "check", 1, 0, false, 0, REPORT, TG_USES_MESSAGE),
    OP(PRINT, "print", 0, 0, false, 0, REPORT, TG_USES_MESSAGE),
#undef OP
};

const tg_opcode_info *tg_opcode_describe(tg_opcode code) {
    return &opcodes[code];
}

const char *tg_op_name(const tg_op *op) {
    bool is_function = op->code == TG_OP_MATH && (unsigned)op->attributes.math < TG_MATH_COUNT;
    return is_function ? tg_math_describe(op->attributes.math)->name : opcodes[op->code].name;
}

void tg_op_fail(tg_arena *arena, const tg_op *op, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tg_status status = tg_status_make_v(TG_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);

    status = tg_status_annotate(status, "%s", tg_op_name(op));
    if (op->location.file) {
        status = tg_status_annotate(status, "%s:%d", op->location.file, op->location.line);
    }
    tg_arena_check(arena, status);
    __builtin_unreachable();
}

bool tg_type_equal(const tg_type *a, const tg_type *b) {
    return a->dtype == b->dtype && a->is_ref == b->is_ref && tg_shape_equal(&a->shape, &b->shape);
}

bool tg_value_has_type(const tg_value *value, const tg_type *type) {
    return value->dtype == type->dtype && value->is_ref == type->is_ref &&
           tg_shape_equal(&value->shape, &type->shape);
}

const char *tg_type_text(tg_arena *arena, tg_type type) {
    tg_text text = {0};
    tg_text_format(arena, &text, "%s%s", type.is_ref ? "ref " : "", tg_dtype_name(type.dtype));
    for (int axis = 0; axis < type.shape.rank; axis++) {
        int64_t extent = type.shape.extents[axis];
        tg_text_format(arena, &text, "%s%s%s", axis == 0 ? "[" : ", ",
                       extent == TG_DYNAMIC ? "?" : tg_arena_format(arena, "%" PRId64, extent),
                       axis == type.shape.rank - 1 ? "]" : "");
    }
    return tg_text_string(&text);
}
