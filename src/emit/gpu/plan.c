// Chooses the layout and the home of each tile.
//
// A forward pass gives each tile the layout in which it is cheapest to compute. A backward pass
// carries the layout of each nest down to the stored tiles that it reads. Those take a layout that
// is wanted of them if they can, and need memory only for the others.
#include "base/integer.h"
#include "emit/gpu/emitter.h"

enum {
    MAX_WISHES = 4,
    // Of an item's registers, what one tile may take.
    DOT_SHARE = 2,
    TILE_SHARE = 4,
    LOAD_SHARE = 8,
};

// The layouts in which a tile is used.
typedef struct wishes {
    int count;
    const tg_layout *layouts[MAX_WISHES];
    bool has_others;
} wishes;

typedef struct planner {
    tg_emitter *emitter;
    tg_gpu_plan *plans;
    wishes *wanted;
    bool *is_fixed; // Its op gives it in this layout alone.
} planner;

static bool is_tile(const tg_value *value) {
    return !value->is_ref && value->shape.rank > 0;
}

static bool fits(const tg_emitter *emitter, tg_dtype dtype, const tg_layout *layout, int share) {
    int64_t words = tg_layout_slots(layout) * layout->lanes * tg_ceil_div(tg_dtype_bytes(dtype), 4);
    return words <= tg_ceil_div(emitter->target->group.item_registers, share);
}

bool tg_gpu_fits_registers(const tg_emitter *emitter, tg_dtype dtype, const tg_layout *layout) {
    return fits(emitter, dtype, layout, DOT_SHARE);
}

// All tiles of one shape are dealt alike, so that they can meet in registers.
const tg_layout *tg_gpu_plain_layout(const tg_emitter *emitter, const tg_shape *shape, int along) {
    tg_spread spread = {emitter->group->size, emitter->group->lanes, along, 0};
    TG_FOR_EACH (op, &emitter->group->reductions) {
        if (tg_shape_equal(&(*op)->operands.items[0]->shape, shape)) {
            spread.reduced |= (*op)->attributes.axis_set;
        }
    }
    return tg_layout_spread(emitter->arena, shape, spread);
}

static const tg_layout *row_major_layout(const tg_emitter *emitter, const tg_shape *shape) {
    return tg_gpu_plain_layout(emitter, shape, tg_storage_lane_axis(shape));
}

// Elements of an atomic that may share a position take their turns, unless no order can be seen
// but in the rounding of floats.
static const tg_layout *atomic_layout(const tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    bool shows_order = emitter->storage[result->id].last > 0 || op->attributes.math == TG_SELECT;
    if (result->shape.rank == 0 || (shows_order && !tg_op_is_distinct(op))) {
        return tg_layout_serial(emitter->arena, &result->shape, 1);
    }
    tg_spread spread = {emitter->group->size, 1, tg_storage_contiguous_axis(op), 0};
    return tg_layout_spread(emitter->arena, &result->shape, spread);
}

const tg_layout *tg_gpu_write_layout(const tg_emitter *emitter, const tg_op *op) {
    const tg_value *value = tg_op_accessed(op);
    const tg_gpu_plan *plan = &emitter->group->plans[value->id];
    if (value->shape.rank == 0) {
        return tg_layout_serial(emitter->arena, &value->shape, 1);
    }
    return plan->is_firm
               ? plan->layout
               : tg_gpu_plain_layout(emitter, &value->shape, tg_storage_contiguous_axis(op));
}

// The forward pass.

static void adopt(tg_gpu_plan *plan, const tg_gpu_plan *from) {
    plan->layout = from->layout;
    plan->is_firm = from->is_firm;
}

// A tile that is transposed through memory is best read like any other.
static tg_gpu_plan as_operand(const planner *pass, const tg_value *value) {
    tg_gpu_plan plan = pass->plans[value->id];
    if (!plan.is_firm && pass->emitter->storage[value->id].in_memory) {
        plan.layout = row_major_layout(pass->emitter, &value->shape);
    }
    return plan;
}

static void prefer_for_elements(const planner *pass, const tg_op *op, tg_gpu_plan *plan) {
    for (int i = op->operands.count - 1; i >= 0; i--) {
        const tg_value *operand = op->operands.items[i];
        if (is_tile(operand) && operand->op->code != TG_OP_BROADCAST &&
            pass->plans[operand->id].is_firm >= plan->is_firm) {
            tg_gpu_plan from = as_operand(pass, operand);
            adopt(plan, &from);
        }
    }
}

// For a transpose, or a reshape that only adds and drops axes of extent 1.
static void prefer_for_move(const planner *pass, const tg_op *op, const int *followed,
                            tg_gpu_plan *plan) {
    const tg_value *operand = op->operands.items[0];
    const tg_shape *shape = &op->results.items[0]->shape;
    int sources[TG_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        sources[axis] = TG_NO_AXIS;
    }
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        if (followed[axis] != TG_NO_AXIS) {
            sources[followed[axis]] = axis;
        }
    }
    tg_gpu_plan from = as_operand(pass, operand);
    plan->layout = tg_layout_follow(pass->emitter->arena, from.layout, shape, sources);
    plan->is_firm = from.is_firm;
}

static void prefer_for_reduction(planner *pass, const tg_op *op, tg_gpu_plan *plan) {
    const tg_value *result = op->results.items[0];
    tg_gpu_plan from = as_operand(pass, op->operands.items[0]);
    int sources[TG_MAX_RANK];
    for (int axis = 0, kept = 0; axis < from.layout->shape.rank; axis++) {
        if (!tg_axis_is_in(op->attributes.axis_set, axis)) {
            sources[kept++] = axis;
        }
    }
    plan->visited = from.layout;
    plan->layout = tg_layout_follow(pass->emitter->arena, from.layout, &result->shape, sources);
    plan->is_firm = from.is_firm;
    plan->exchanged = tg_gpu_exchanged_layout(pass->emitter, op, from.layout);
    if (!fits(pass->emitter, result->dtype, plan->layout, TILE_SHARE)) {
        plan->exchanged = from.layout;
    }
    pass->is_fixed[result->id] =
        tg_layout_items_along(plan->exchanged, op->attributes.axis_set) == 1;
}

static void prefer_for_value(planner *pass, const tg_op *op) {
    const tg_emitter *emitter = pass->emitter;
    const tg_value *result = op->results.items[0];
    tg_gpu_plan *plan = &pass->plans[result->id];
    int followed[TG_MAX_RANK];
    *plan = (tg_gpu_plan){.layout = row_major_layout(emitter, &result->shape)};
    if (op->code == TG_OP_ATOMIC || op->code == TG_OP_COMPARE_SWAP) {
        plan->layout = atomic_layout(emitter, op);
        pass->is_fixed[result->id] = true;
    } else if (op->code == TG_OP_REDUCE && is_tile(op->operands.items[0])) {
        prefer_for_reduction(pass, op, plan);
    } else if (!is_tile(result)) {
        return;
    } else if (op->code == TG_OP_DOT) {
        plan->layout = tg_gpu_dot_layout(emitter, op);
        plan->is_firm = tg_gpu_fits_registers(emitter, result->dtype, plan->layout);
        pass->is_fixed[result->id] = true;
    } else if (op->code == TG_OP_LOAD) {
        int along = tg_storage_contiguous_axis(op);
        plan->layout = tg_gpu_plain_layout(emitter, &result->shape, along);
        pass->is_fixed[result->id] = along != tg_storage_lane_axis(&result->shape);
    } else if (op->code == TG_OP_MATH && result->dtype == TG_I64 &&
               emitter->storage[result->id].in_memory) {
        // Indices are stored only to save their divisions, so no two items should repeat one.
        tg_spread spread = {emitter->group->size, 1, tg_storage_lane_axis(&result->shape), 0};
        plan->layout = tg_layout_spread(emitter->arena, &result->shape, spread);
        pass->is_fixed[result->id] = true;
    } else if (op->code == TG_OP_MATH || op->code == TG_OP_CAST || op->code == TG_OP_BITCAST) {
        prefer_for_elements(pass, op, plan);
    } else if ((op->code == TG_OP_TRANSPOSE || op->code == TG_OP_RESHAPE) &&
               is_tile(op->operands.items[0]) && tg_op_follow_axes(op, followed)) {
        prefer_for_move(pass, op, followed, plan);
        pass->is_fixed[result->id] = op->code == TG_OP_TRANSPOSE;
    }
}

// The last of `values` go with the last of the op's results.
static const tg_value *paired(const tg_op *op, const tg_values *values, int result) {
    return values->items[values->count - op->results.count + result];
}

static bool carries(const tg_op *op, const tg_region *region) {
    return op->code == TG_OP_IF || region == &op->regions[op->region_count - 1];
}

static void prefer_in_region(planner *pass, const tg_region *region);

static void prefer_for_control(planner *pass, const tg_op *op) {
    for (int i = 0; i < op->results.count; i++) {
        tg_gpu_plan *plan = &pass->plans[op->results.items[i]->id];
        if (!plan->is_firm) {
            plan->layout = row_major_layout(pass->emitter, &op->results.items[i]->shape);
        }
    }
    for (const tg_region *region = op->regions; region < op->regions + op->region_count; region++) {
        for (int i = 0; op->code != TG_OP_IF && i < op->results.count; i++) {
            adopt(&pass->plans[paired(op, &region->parameters, i)->id],
                  &pass->plans[op->results.items[i]->id]);
        }
        prefer_in_region(pass, region);
        for (int i = 0; carries(op, region) && i < op->results.count; i++) {
            const tg_gpu_plan *yielded = &pass->plans[region->yields.items[i]->id];
            if (yielded->is_firm) {
                adopt(&pass->plans[op->results.items[i]->id], yielded);
            }
        }
    }
}

static void prefer_in_region(planner *pass, const tg_region *region) {
    TG_FOR_EACH (op, &region->ops) {
        if ((*op)->region_count > 0) {
            prefer_for_control(pass, *op);
        } else if ((*op)->results.count > 0 && !(*op)->results.items[0]->is_ref) {
            prefer_for_value(pass, *op);
        }
    }
}

// The backward pass.

static bool is_wanted(const wishes *wanted, const tg_layout *layout) {
    for (int i = 0; i < wanted->count; i++) {
        if (tg_layout_equal(wanted->layouts[i], layout)) {
            return true;
        }
    }
    return false;
}

// NULL stands for points of no layout.
static void want(planner *pass, const tg_value *value, const tg_layout *layout) {
    wishes *wanted = &pass->wanted[value->id];
    if (!is_tile(value) || is_wanted(wanted, layout)) {
        return;
    }
    if (layout && wanted->count < MAX_WISHES) {
        wanted->layouts[wanted->count++] = layout;
    } else {
        wanted->has_others = true;
    }
}

static void want_filled(planner *pass, const tg_value *value) {
    want(pass, value, pass->plans[value->id].layout);
}

// For an op whose result, or whose statement, is computed in `layout`.
static void want_operands(planner *pass, const tg_op *op, const tg_layout *layout) {
    int followed[TG_MAX_RANK];
    if (tg_op_follow_axes(op, followed)) {
        layout = tg_layout_of_source(pass->emitter->arena, layout, op);
    }
    TG_FOR_EACH (operand, &op->operands) {
        want(pass, *operand, layout);
    }
}

static void choose_layout(planner *pass, const tg_value *value) {
    tg_gpu_plan *plan = &pass->plans[value->id];
    const wishes *wanted = &pass->wanted[value->id];
    if (plan->is_firm || pass->is_fixed[value->id] || is_wanted(wanted, plan->layout)) {
        return;
    }
    for (int i = 0; i < wanted->count; i++) {
        if (fits(pass->emitter, value->dtype, wanted->layouts[i], TILE_SHARE)) {
            plan->layout = wanted->layouts[i];
            return;
        }
    }
}

// A tile that is built up in place has registers even if no use reads them.
static void choose_home(planner *pass, const tg_value *value, bool is_built_up) {
    tg_gpu_plan *plan = &pass->plans[value->id];
    const wishes *wanted = &pass->wanted[value->id];
    bool is_read = is_wanted(wanted, plan->layout);
    plan->in_registers = (is_read || is_built_up) && fits(pass->emitter, value->dtype, plan->layout,
                                                          plan->is_firm ? DOT_SHARE : TILE_SHARE);
    plan->in_memory = !plan->in_registers || wanted->has_others || wanted->count > is_read;
}

static void visit_stored(planner *pass, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    tg_value *const *operands = op->operands.items;
    tg_gpu_plan *plan = &pass->plans[result->id];
    if (tg_gpu_is_assembled(op)) {
        plan->in_memory = true;
        TG_FOR_EACH (operand, &op->operands) {
            want_filled(pass, *operand);
        }
        return;
    }
    choose_layout(pass, result);
    choose_home(pass, result, op->code == TG_OP_DOT);
    if (op->code == TG_OP_DOT) {
        want_filled(pass, operands[0]);
        want_filled(pass, operands[1]);
        want(pass, operands[2], plan->layout);
    } else {
        want_operands(pass, op, op->code == TG_OP_REDUCE ? plan->visited : plan->layout);
    }
}

static void visit_value(planner *pass, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    const wishes *wanted = &pass->wanted[result->id];
    if (!is_tile(result)) {
        want_operands(pass, op, pass->plans[result->id].visited);
    } else if (pass->emitter->storage[result->id].in_memory) {
        visit_stored(pass, op);
    } else {
        for (int i = 0; i < wanted->count + wanted->has_others; i++) {
            want_operands(pass, op, i < wanted->count ? wanted->layouts[i] : NULL);
        }
    }
}

static void want_carried(planner *pass, const tg_op *op, const tg_values *values) {
    for (int i = 0; i < op->results.count; i++) {
        const tg_gpu_plan *plan = &pass->plans[op->results.items[i]->id];
        const tg_value *value = paired(op, values, i);
        want(pass, value, plan->in_registers ? plan->layout : pass->plans[value->id].layout);
    }
}

static void visit_region(planner *pass, const tg_region *region);

static void visit_control(planner *pass, const tg_op *op) {
    TG_FOR_EACH (result, &op->results) {
        if (is_tile(*result)) {
            choose_layout(pass, *result);
            choose_home(pass, *result, true);
        }
    }
    for (const tg_region *region = op->regions + op->region_count; region-- != op->regions;) {
        if (carries(op, region)) {
            want_carried(pass, op, &region->yields);
        }
        visit_region(pass, region);
        for (int i = 0; op->code != TG_OP_IF && i < op->results.count; i++) {
            const tg_value *parameter = paired(op, &region->parameters, i);
            const tg_gpu_plan *plan = &pass->plans[op->results.items[i]->id];
            if (is_tile(parameter) && plan->in_registers) {
                adopt(&pass->plans[parameter->id], plan);
                choose_home(pass, parameter, true);
            }
        }
    }
    if (op->code != TG_OP_IF) {
        want_carried(pass, op, &op->operands);
    }
}

static void visit_region(planner *pass, const tg_region *region) {
    for (int i = region->ops.count - 1; i >= 0; i--) {
        const tg_op *op = region->ops.items[i];
        if (op->region_count > 0) {
            visit_control(pass, op);
        } else if (op->results.count > 0) {
            visit_value(pass, op);
        } else {
            want_operands(pass, op,
                          op->code == TG_OP_STORE ? tg_gpu_write_layout(pass->emitter, op) : NULL);
        }
    }
}

void tg_gpu_plan_kernel(tg_emitter *emitter) {
    tg_arena *arena = emitter->arena;
    const tg_kernel *kernel = emitter->kernel;
    tg_group *group = emitter->group;
    tg_op_list ops = {0};
    tg_region_flatten(arena, &kernel->body, &ops);
    TG_FOR_EACH (op, &ops) {
        if ((*op)->code == TG_OP_REDUCE) {
            TG_PUSH(arena, &group->reductions, *op);
        } else if ((*op)->code == TG_OP_BUFFER &&
                   kernel->buffers.items[(*op)->attributes.number].is_written) {
            TG_PUSH(arena, &group->buffers, *op);
        }
    }
    group->lanes = tg_gpu_choose_lanes(emitter->target, &ops);
    group->size = tg_gpu_choose_size(emitter->target, &ops, group->lanes);
    int64_t held = group->size * tg_ceil_div(emitter->target->group.item_registers, LOAD_SHARE);
    emitter->storage = tg_storage_assign_in_group(
        arena, kernel, held, tg_target_has_short_vectors(emitter->target) ? held : 0);

    group->plans = TG_NEW(arena, tg_gpu_plan, kernel->value_count);
    planner pass = {emitter, group->plans, TG_NEW(arena, wishes, kernel->value_count),
                    TG_NEW(arena, bool, kernel->value_count)};
    // The second time, a loop's values begin in the layouts that its dots yield.
    prefer_in_region(&pass, &kernel->body);
    prefer_in_region(&pass, &kernel->body);
    visit_region(&pass, &kernel->body);
}
