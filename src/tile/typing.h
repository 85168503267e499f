// What the typing rules are written with. Those of memory are in types_memory.c, the rest in
// types.c.
#ifndef TG_TILE_TYPING_H
#define TG_TILE_TYPING_H

#include "tile/types.h"

// Far above real use, and low enough that sizes in bytes cannot overflow.
#define MAX_ELEMENTS (INT64_C(1) << 48)

typedef struct typing {
    tg_arena *arena;
    const tg_kernel *kernel;
    const tg_op *op;
    const tg_attributes *attributes;
    tg_value *const *operands;
    int count;
    tg_type result; // Starts as the stated type.
} typing;

// Fails the run, saying that the op needs `what`.
_Noreturn void tg_typing_reject(const typing *t, const char *what);

// The rule of any opcode from BUFFER to WAIT.
void tg_typing_infer_memory(typing *t);

static inline void need(const typing *t, bool holds, const char *what) {
    if (!holds) {
        tg_typing_reject(t, what);
    }
}

static inline void need_count(const typing *t, int count) {
    need(t, t->count == count, t->count < count ? "more operands" : "fewer operands");
}

static inline bool is_scalar(const tg_value *value, tg_dtype dtype) {
    return value->dtype == dtype && value->shape.rank == 0;
}

static inline bool fits(const tg_value *value, const tg_shape *shape) {
    return value->shape.rank == 0 || tg_shape_equal(&value->shape, shape);
}

static inline void need_indices(const typing *t, int first, int count) {
    for (int i = first; i < first + count; i++) {
        need(t, is_scalar(t->operands[i], TG_I64), "indices that are i64 scalars");
    }
}

static inline void need_number_below(const typing *t, int limit, const char *what) {
    need(t, t->attributes->number >= 0 && t->attributes->number < limit, what);
}

static inline void need_axis_set(const typing *t) {
    need(t, t->attributes->axis_set >> t->operands[0]->shape.rank == 0, "axes that exist");
}

static inline const tg_math_info *need_function(const typing *t, tg_dtype dtype) {
    need(t, (unsigned)t->attributes->math < TG_MATH_COUNT, "a known function");
    const tg_math_info *info = tg_math_describe(t->attributes->math);
    need(t, tg_dtype_is(dtype, info->kinds), "a dtype on which the function is defined");
    return info;
}

#endif
