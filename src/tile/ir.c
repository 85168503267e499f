// Questions about shapes, values and ops.
#include "tile/ir.h"

#include <string.h>

#include "tile/types.h"

int64_t tg_shape_elements(const tg_shape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        elements *= shape->extents[axis];
    }
    return elements;
}

bool tg_shape_equal(const tg_shape *a, const tg_shape *b) {
    if (a->rank != b->rank) {
        return false;
    }
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->extents[axis] != b->extents[axis]) {
            return false;
        }
    }
    return true;
}

int tg_shape_dynamic_count(const tg_shape *shape) {
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        count += shape->extents[axis] == TG_DYNAMIC;
    }
    return count;
}

tg_access tg_op_access(const tg_op *op) {
    tg_value *const *operands = op->operands.items;
    int rank = operands[0]->shape.rank;
    tg_access access = {
        .ref = operands[0],
        .trusted = op->attributes.axis_set,
        .value = operands[1 + rank],
        .mask = op->operands.count > 2 + rank ? operands[2 + rank] : NULL,
    };
    for (int axis = 0; axis < rank; axis++) {
        access.indices[axis] = operands[1 + axis];
    }
    memcpy(access.axes, op->attributes.axes, sizeof access.axes);
    return access;
}

const tg_value *tg_op_accessed(const tg_op *access) {
    return access->code == TG_OP_LOAD ? access->results.items[0] : tg_op_access(access).value;
}

bool tg_op_is_window(const tg_op *access) {
    tg_access parts = tg_op_access(access);
    uint32_t followed = 0;
    for (int axis = 0; axis < parts.ref->shape.rank; axis++) {
        if (parts.indices[axis]->shape.rank > 0) {
            return false;
        }
        followed |= parts.axes[axis] == TG_NO_AXIS ? 0 : 1U << parts.axes[axis];
    }
    const tg_shape *shape = &tg_op_accessed(access)->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->extents[axis] > 1 && !tg_axis_is_in(followed, axis)) {
            return false;
        }
    }
    return true;
}

bool tg_op_is_distinct(const tg_op *access) {
    const tg_value *ref = access->operands.items[0];
    while (ref->op->code == TG_OP_VIEW_SLICE) {
        ref = ref->op->operands.items[0];
    }
    return ref->op->code != TG_OP_VIEW_STRIDED && tg_op_is_window(access);
}

bool tg_op_follow_axes(const tg_op *op, int *out_followed) {
    if (op->code != TG_OP_BROADCAST && op->code != TG_OP_RESHAPE && op->code != TG_OP_TRANSPOSE &&
        op->code != TG_OP_SLICE) {
        return false;
    }
    const tg_shape *from = &op->operands.items[0]->shape;
    const tg_shape *to = &op->results.items[0]->shape;
    for (int i = 0, next = 0; i < from->rank; i++) {
        out_followed[i] = from->extents[i] == 1 ? TG_NO_AXIS : i;
        if (from->extents[i] > 1 && op->code == TG_OP_RESHAPE) {
            while (to->extents[next] == 1) {
                next++;
            }
            if (to->extents[next] != from->extents[i]) {
                return false;
            }
            out_followed[i] = next++;
        } else if (from->extents[i] > 1 && op->code == TG_OP_TRANSPOSE) {
            for (next = 0; op->attributes.axes[next] != i;) {
                next++;
            }
            out_followed[i] = next;
        }
    }
    return true;
}

bool tg_value_is_constant(const tg_value *value, tg_scalar *out_constant) {
    while (value->op->code == TG_OP_BROADCAST) {
        value = value->op->operands.items[0];
    }
    if (value->op->code != TG_OP_CONSTANT) {
        return false;
    }
    if (out_constant) {
        *out_constant = value->op->attributes.constant;
    }
    return true;
}

const tg_op *tg_ref_root(const tg_value *ref) {
    while (ref->op->code != TG_OP_BUFFER && ref->op->code != TG_OP_SCRATCH) {
        ref = ref->op->operands.items[0];
    }
    return ref->op;
}

tg_value *tg_ref_dynamic_extent(const tg_value *ref, int axis) {
    const tg_values *operands = &ref->op->operands;
    if (ref->op->code == TG_OP_VIEW_STRIDED) {
        return operands->items[2 + axis];
    }
    int position = operands->count;
    for (int i = axis; i < ref->shape.rank; i++) {
        position -= ref->shape.extents[i] == TG_DYNAMIC;
    }
    return operands->items[position];
}

bool tg_ref_may_alias(const tg_kernel *kernel, const tg_value *a, const tg_value *b) {
    const tg_op *first = tg_ref_root(a);
    const tg_op *second = tg_ref_root(b);
    if (first->code == TG_OP_SCRATCH || second->code == TG_OP_SCRATCH) {
        return first == second;
    }
    return kernel->buffers.items[first->attributes.number].alias_group ==
           kernel->buffers.items[second->attributes.number].alias_group;
}

const tg_value *tg_op_written_ref(const tg_op *op) {
    if (tg_opcode_describe(op->code)->effect != TG_EFFECT_WRITE) {
        return NULL;
    }
    return op->operands.items[op->code == TG_OP_COPY ? 1 : 0];
}

bool tg_region_has_effect(const tg_region *region) {
    TG_FOR_EACH (op, &region->ops) {
        if (tg_op_has_effect(*op)) {
            return true;
        }
    }
    return false;
}

bool tg_op_has_effect(const tg_op *op) {
    for (int i = 0; i < op->region_count; i++) {
        if (tg_region_has_effect(&op->regions[i])) {
            return true;
        }
    }
    return tg_opcode_describe(op->code)->effect >= TG_EFFECT_WRITE;
}

void tg_region_flatten(tg_arena *arena, const tg_region *region, tg_op_list *ops) {
    TG_FOR_EACH (op, &region->ops) {
        TG_PUSH(arena, ops, *op);
        for (int i = 0; i < (*op)->region_count; i++) {
            tg_region_flatten(arena, &(*op)->regions[i], ops);
        }
    }
}
