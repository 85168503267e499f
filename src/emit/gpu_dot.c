// Products of tiles: the factors go to local memory, and each item sums its own elements.
#include "base/integer.h"
#include "emit/gpu_emitter.h"

typedef struct product {
    const tg_op *op;
    const tg_memory *factors[2];
} product;

int tg_gpu_dot_group_size(const tg_target *target, const tg_op *op) {
    return (int)tg_min(tg_min(target->group.size, 64), tg_shape_elements(&op->results.items[0]->shape));
}

const tg_layout *tg_gpu_dot_layout(const tg_emitter *emitter, const tg_op *op) {
    const tg_shape *shape = &op->results.items[0]->shape;
    return tg_gpu_plain_layout(emitter, shape, shape->rank - 1);
}

static tg_element sum_at(tg_emitter *emitter, const tg_point *point, void *context) {
    const product *dot = context;
    tg_code_writer *code = emitter->code;
    tg_element sum = tg_emit_value(emitter, dot->op->operands.items[2], point);
    int last = dot->factors[0]->rank - 1;
    bool is_vector = emitter->lanes > 1;
    const char *type = tg_gpu_type(emitter, sum.dtype, emitter->lanes);
    const tg_term *total = tg_code_variable(code, type, "$", tg_emit_term(emitter, sum, is_vector));
    tg_point *left = tg_emit_copy_point(emitter, point);
    tg_point *right = tg_emit_copy_point(emitter, point);
    left->lane_axis = TG_NO_AXIS;
    left->at[last] = right->at[last - 1] = tg_sum_of(
        code, tg_code_open_count(code, dot->op->operands.items[0]->shape.extents[last], 1));
    tg_element a = tg_gpu_read(emitter, dot->factors[0], left);
    tg_element b = tg_gpu_read(emitter, dot->factors[1], right);
    sum = tg_emit_element(emitter, sum.dtype, tg_code_variable(code, type, "$", total), is_vector);
    sum = tg_dtype_is(sum.dtype, TG_KIND_FLOAT)
              ? tg_emit_math(emitter, TG_FMA, (tg_element[]){a, b, sum})
              : tg_emit_binary(emitter, TG_ADD, sum, tg_emit_binary(emitter, TG_MUL, a, b));
    tg_code_line(code, "$ = $;", total, tg_emit_term(emitter, sum, is_vector));
    tg_code_close(code);
    return tg_emit_element(emitter, sum.dtype, tg_code_variable(code, type, "$", total), is_vector);
}

void tg_gpu_dot(tg_emitter *emitter, const tg_op *op) {
    product dot = {.op = op};
    for (int i = 0; i < 2; i++) {
        const tg_value *factor = op->operands.items[i];
        dot.factors[i] = tg_gpu_borrow(emitter, factor->dtype, &factor->shape);
        tg_gpu_fill(emitter, dot.factors[i], factor);
    }
    tg_gpu_define(emitter, op->results.items[0], sum_at, &dot);
}
