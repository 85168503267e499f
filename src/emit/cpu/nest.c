// Loop nests over the points of a tile. Along the lanes, a loop of whole vectors that needs no
// masks is followed by one masked vector at the edge.
#include "base/integer.h"
#include "emit/cpu/emitter.h"

const tg_sum *tg_cpu_open_range(tg_emitter *emitter, int64_t count, int64_t step) {
    tg_code_writer *code = emitter->code;
    if (count == 1) {
        return tg_sum_constant(code, 0);
    }
    return tg_sum_of(code, tg_code_open_loop(code, tg_code_integer(code, 0),
                                             tg_code_integer(code, count * step),
                                             tg_code_integer(code, step)));
}

void tg_cpu_close_range(tg_emitter *emitter, int64_t count) {
    if (count != 1) {
        tg_code_close(emitter->code);
    }
}

static void loop_from(tg_emitter *emitter, const tg_nest *nest, const tg_point *outer, int axis);

static void continue_at(tg_emitter *emitter, const tg_nest *nest, const tg_point *outer, int axis,
                        const tg_sum *at, const tg_sum *valid) {
    tg_point *point = tg_emit_copy_point(emitter, outer);
    point->at[axis] = at;
    if (axis == nest->lane_axis) {
        point->lane_axis = axis;
        point->valid = valid;
    }
    loop_from(emitter, nest, point, axis + 1);
}

// Loops over the steps of `width` that fit below `limit`.
static void loop_whole(tg_emitter *emitter, const tg_nest *nest, const tg_point *outer, int axis,
                       const tg_sum *limit, int64_t width) {
    tg_code_writer *code = emitter->code;
    const tg_sum *valid = tg_sum_constant(code, width);
    if (limit->count == 0 && limit->constant < 2 * width) {
        if (limit->constant >= width) {
            continue_at(emitter, nest, outer, axis, tg_sum_constant(code, 0), valid);
        }
        return;
    }
    const tg_term *upper = tg_sum_term(code, tg_sum_plus(code, limit, 1 - width));
    const tg_sum *index = tg_sum_of(code, tg_code_open_loop(code, tg_code_integer(code, 0), upper,
                                                            tg_code_integer(code, width)));
    const tg_sum *last = tg_sum_plus(code, index, width - 1);
    tg_sum_assume_positive(
        code, tg_sum_sub(code, tg_sum_constant(code, nest->shape->extents[axis]), last));
    if (nest->bounds[axis]) {
        tg_sum_assume_positive(code, tg_sum_sub(code, nest->bounds[axis], last));
    }
    continue_at(emitter, nest, outer, axis, index, valid);
    tg_code_close(code);
}

static void visit_edge(tg_emitter *emitter, const tg_nest *nest, const tg_point *outer, int axis,
                       const tg_sum *limit) {
    tg_code_writer *code = emitter->code;
    if (limit->count == 0) {
        int64_t valid = limit->constant % emitter->lanes;
        if (valid > 0) {
            continue_at(emitter, nest, outer, axis, tg_sum_constant(code, limit->constant - valid),
                        tg_sum_constant(code, valid));
        }
        return;
    }
    tg_term *start = tg_code_define(code, "i64", "$ & -LANES", tg_sum_term(code, limit));
    start->is_nonnegative = true;
    const tg_sum *valid = tg_sum_sub(code, limit, tg_sum_of(code, start));
    tg_code_open_branch(code, "if ($ > 0)", tg_sum_term(code, valid));
    continue_at(emitter, nest, outer, axis, tg_sum_of(code, start), valid);
    tg_code_close(code);
}

// A very long chain has enough within it to overlap, and would take long to compile four times.
static bool computes_together(const tg_emitter *emitter, const tg_nest *nest, int axis) {
    enum {
        LEAST_COST = 12,
        MOST_COST = 64,
    };

    const tg_value *value = nest->computed;
    if (!value || axis != nest->lane_axis || axis != nest->shape->rank - 1 || nest->bounds[axis] ||
        nest->shape->extents[axis] % ((int64_t)TG_CPU_TOGETHER * emitter->lanes) != 0) {
        return false;
    }
    int cost = emitter->storage[value->id].cost;
    return !emitter->bindings[value->id].memory && cost >= LEAST_COST && cost <= MOST_COST;
}

static void loop_together(tg_emitter *emitter, const tg_nest *nest, const tg_point *outer,
                          int axis) {
    int64_t width = (int64_t)TG_CPU_TOGETHER * emitter->lanes;
    int64_t count = nest->shape->extents[axis] / width;
    const tg_sum *first = tg_cpu_open_range(emitter, count, width);
    const tg_point *points[TG_CPU_TOGETHER];
    for (int i = 0; i < TG_CPU_TOGETHER; i++) {
        tg_point *point = tg_emit_copy_point(emitter, outer);
        point->at[axis] = tg_sum_plus(emitter->code, first, (int64_t)i * emitter->lanes);
        point->lane_axis = axis;
        point->valid = tg_sum_constant(emitter->code, emitter->lanes);
        points[i] = point;
    }
    const tg_element *elements = tg_cpu_compute_together(emitter, nest->computed, points);
    for (int i = 0; i < TG_CPU_TOGETHER; i++) {
        tg_cpu_remember(emitter, nest->computed, points[i], elements[i]);
        nest->body(emitter, points[i], nest->context);
    }
    tg_cpu_close_range(emitter, count);
}

static void loop_from(tg_emitter *emitter, const tg_nest *nest, const tg_point *outer, int axis) {
    tg_code_writer *code = emitter->code;
    while (axis < nest->shape->rank && outer->at[axis]) {
        axis++;
    }
    if (axis == nest->shape->rank) {
        nest->body(emitter, outer, nest->context);
        return;
    }
    if (computes_together(emitter, nest, axis)) {
        loop_together(emitter, nest, outer, axis);
        return;
    }
    const tg_sum *limit = tg_sum_constant(code, nest->shape->extents[axis]);
    if (nest->bounds[axis]) {
        limit =
            tg_sum_max(code, tg_sum_min(code, limit, nest->bounds[axis]), tg_sum_constant(code, 0));
    }
    bool has_lanes = axis == nest->lane_axis;
    loop_whole(emitter, nest, outer, axis,
               has_lanes && nest->shape->extents[axis] < emitter->lanes ? tg_sum_constant(code, 0)
                                                                        : limit,
               has_lanes ? emitter->lanes : 1);
    if (has_lanes) {
        visit_edge(emitter, nest, outer, axis, limit);
    }
}

void tg_cpu_nest(tg_emitter *emitter, const tg_nest *nest) {
    loop_from(emitter, nest, nest->outer ? nest->outer : tg_emit_point(emitter), 0);
}

const tg_point *tg_cpu_register_point(tg_emitter *emitter, const tg_shape *shape, int64_t number) {
    tg_point *point = tg_emit_point(emitter);
    point->lane_axis = tg_storage_lane_axis(shape);
    for (int i = shape->rank - 1; i >= 0; i--) {
        int64_t width = i == point->lane_axis ? emitter->lanes : 1;
        int64_t count = tg_ceil_div(shape->extents[i], width);
        int64_t at = number % count * width;
        number /= count;
        point->at[i] = tg_sum_constant(emitter->code, at);
        if (i == point->lane_axis) {
            point->valid = tg_sum_constant(emitter->code, tg_min(width, shape->extents[i] - at));
        }
    }
    return point;
}

void tg_cpu_bind_registers(tg_emitter *emitter, const tg_value *value, const tg_term **registers) {
    tg_binding *binding = &emitter->bindings[value->id];
    if (value->shape.rank == 0) {
        binding->element = tg_emit_element(emitter, value->dtype, registers[0], false);
        return;
    }
    binding->registers = registers;
    if (!emitter->storage[value->id].in_memory) {
        return;
    }
    binding->memory = tg_cpu_allocate(emitter, value, true);
    for (int64_t i = 0; i < tg_storage_vectors(&value->shape, emitter->lanes); i++) {
        tg_cpu_write(emitter, binding->memory, tg_cpu_register_point(emitter, &value->shape, i),
                     tg_emit_element(emitter, value->dtype, registers[i], true));
    }
}

static const tg_term *register_at(const tg_emitter *emitter, const tg_value *value,
                                  const tg_point *point) {
    int64_t number = 0;
    for (int i = 0; i < value->shape.rank; i++) {
        int64_t width = i == point->lane_axis ? emitter->lanes : 1;
        number =
            number * tg_ceil_div(value->shape.extents[i], width) + point->at[i]->constant / width;
    }
    return emitter->bindings[value->id].registers[number];
}

bool tg_cpu_recall(tg_emitter *emitter, const tg_value *value, const tg_point *point,
                   tg_element *out_element) {
    const tg_binding *binding = &emitter->bindings[value->id];
    if (binding->memory) {
        *out_element = tg_cpu_read(emitter, binding->memory, point);
    } else if (binding->registers) {
        *out_element =
            tg_emit_element(emitter, value->dtype, register_at(emitter, value, point), true);
    }
    return binding->memory || binding->registers;
}
