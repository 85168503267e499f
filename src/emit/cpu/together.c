// Computes a value at several points an op at a time. A processor looks too few instructions ahead
// to overlap long chains that follow each other.
#include "base/map.h"
#include "emit/cpu/emitter.h"

typedef struct braid {
    tg_emitter *emitter;
    const tg_point *const *points;
    tg_map elements; // By value.
} braid;

static bool is_computed_here(const tg_emitter *emitter, const tg_value *value) {
    const tg_binding *binding = &emitter->bindings[value->id];
    return value->shape.rank > 0 && !binding->memory && !binding->registers &&
           tg_op_is_elementwise(value->op);
}

void tg_cpu_remember(tg_emitter *emitter, const tg_value *value, const tg_point *point,
                     tg_element element) {
    if (value->shape.rank > 0) {
        emitter->bindings[value->id].point = point;
        emitter->bindings[value->id].element = element;
    }
}

static const tg_element *compute(braid *work, const tg_value *value) {
    tg_emitter *emitter = work->emitter;
    tg_element *elements = tg_map_get(&work->elements, &value->id, sizeof value->id);
    if (elements) {
        return elements;
    }
    int count = is_computed_here(emitter, value) ? value->op->operands.count : 0;
    const tg_element *operands[3];
    for (int j = 0; j < count; j++) {
        operands[j] = compute(work, value->op->operands.items[j]);
    }
    elements = TG_NEW(emitter->arena, tg_element, TG_CPU_TOGETHER);
    for (int i = 0; i < TG_CPU_TOGETHER; i++) {
        for (int j = 0; j < count; j++) {
            tg_cpu_remember(emitter, value->op->operands.items[j], work->points[i], operands[j][i]);
        }
        elements[i] = tg_emit_value(emitter, value, work->points[i]);
    }
    tg_map_put(emitter->arena, &work->elements, &value->id, sizeof value->id, elements);
    return elements;
}

const tg_element *tg_cpu_compute_together(tg_emitter *emitter, const tg_value *value,
                                          const tg_point *const *points) {
    return compute(&(braid){emitter, .points = points}, value);
}
