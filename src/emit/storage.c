// A forward pass numbers the ops and prices their values. A backward pass carries each use to the
// operands of values that are computed in place, and gives storage to those that cannot be.
#include "emit/storage.h"

#include "base/integer.h"
#include "emit/workspace.h"

enum {
    RECOMPUTED_COST = 3, // A value up to this cost is computed again rather than stored.
    UNROLLED_COST = 512, // The most instructions to unroll for the sake of registers.
    MAX_DEPTH = 128,     // Bounds the recursion of emitters over a chain of values.
    UNROLLED_VECTORS = 4,
    LONG_CHAIN = 16, // The cost from which a stored value's latency matters.
    PANEL_ROWS = 16,
    SHORT_COLUMN = 128, // Steps of so many elements still spread over the sets of a cache.
    GROUP_SQUARE = 8,   // A group transposes through local memory what has sides of such multiples.
    MANY_NESTS = -1,
};

// How a value is used. Ops are numbered from 1 in program order.
typedef struct use {
    int nest;            // The op that computes it for its own ends, 0 for none, or MANY_NESTS.
    int last;            // The last op during which it may be computed.
    int depth;           // Of the longest chain from a nest down to it.
    bool is_looped;      // At coordinates that are not constants.
    bool is_dot_operand; // Read over and over by a microkernel.
    bool is_vector;      // That, and a vector at a time.
    bool is_packed;      // Copied by a dot, a panel at a time.
    bool is_moved;       // At other coordinates than those of its nest.
    bool is_picked;      // Other than by an unrolled op or store.
} use;

typedef struct memory_write {
    int position;
    const tg_op *op;
} memory_write;

typedef struct loop_span {
    int first;
    int last;
} loop_span;

typedef struct analysis {
    tg_arena *arena;
    const tg_kernel *kernel;
    int lanes;
    int registers;
    bool is_group;
    int64_t held_elements;
    int64_t early_elements; // That are left.
    int position;
    tg_storage *storage;
    use *uses;
    int *defined_at;
    TG_LIST(memory_write) writes; // In program order.
    TG_LIST(loop_span) loops;     // Those around the present op, outermost first.
    int *began_at; // By the position where an op with regions ends, the one where it began.
} analysis;

int tg_storage_lane_axis(const tg_shape *shape) {
    int axis = shape->rank - 1;
    while (axis > 0 && shape->extents[axis] == 1) {
        axis--;
    }
    return axis;
}

int64_t tg_storage_vectors(const tg_shape *shape, int lanes) {
    if (shape->rank == 0) {
        return 1;
    }
    int64_t extent = shape->extents[tg_storage_lane_axis(shape)];
    return tg_shape_elements(shape) / extent * tg_ceil_div(extent, lanes);
}

static bool has_unit_stride(const tg_value *ref, int axis) {
    if (ref->op->code != TG_OP_VIEW_STRIDED) {
        return axis == ref->shape.rank - 1;
    }
    tg_scalar stride;
    return tg_value_is_constant(ref->op->operands.items[2 + ref->shape.rank + axis], &stride) &&
           stride.integer == 1;
}

// The axis of a load's result that is contiguous in memory, if the lane axis strides through it.
static int contiguous_axis(const tg_op *load, int lane_axis) {
    tg_access access = tg_op_access(load);
    int found = TG_NO_AXIS;
    bool strides = false;
    for (int i = 0; i < access.ref->shape.rank; i++) {
        if (access.indices[i]->shape.rank > 0) {
            return TG_NO_AXIS;
        }
        if (access.axes[i] == lane_axis) {
            strides = !has_unit_stride(access.ref, i);
        } else if (access.axes[i] != TG_NO_AXIS && has_unit_stride(access.ref, i)) {
            found = access.axes[i];
        }
    }
    return strides ? found : TG_NO_AXIS;
}

int tg_storage_contiguous_axis(const tg_op *access) {
    const tg_shape *shape = &tg_op_accessed(access)->shape;
    int lane_axis = tg_storage_lane_axis(shape);
    int axis = contiguous_axis(access, lane_axis);
    return axis != TG_NO_AXIS && shape->extents[axis] > 1 ? axis : lane_axis;
}

int tg_storage_transposed_axis(const tg_op *op, int lanes) {
    if (op->code != TG_OP_LOAD && op->code != TG_OP_TRANSPOSE) {
        return TG_NO_AXIS;
    }
    const tg_shape *shape = &op->results.items[0]->shape;
    int lane_axis = tg_storage_lane_axis(shape);
    int axis = op->code == TG_OP_LOAD ? contiguous_axis(op, lane_axis) : TG_NO_AXIS;
    for (int i = 0; op->code == TG_OP_TRANSPOSE && i < lane_axis; i++) {
        axis = op->attributes.axes[i] == tg_storage_lane_axis(&op->operands.items[0]->shape) ? i
                                                                                             : axis;
    }
    return axis != TG_NO_AXIS && shape->extents[axis] % lanes == 0 &&
                   shape->extents[lane_axis] % lanes == 0
               ? axis
               : TG_NO_AXIS;
}

static bool is_tile(const tg_value *value) {
    return !value->is_ref && value->shape.rank > 0;
}

static bool only_moves(const tg_op *op) {
    int followed[TG_MAX_RANK];
    return tg_op_follow_axes(op, followed);
}

static bool can_compute_in_place(const tg_op *op) {
    return tg_op_is_elementwise(op) || only_moves(op) || op->code == TG_OP_IOTA ||
           op->code == TG_OP_LOAD;
}

// Without a constant operand, it takes several instructions to get NaN and zeros right.
static bool is_careful_extreme(const tg_op *op) {
    tg_math math = op->attributes.math;
    tg_scalar constant;
    return (math == TG_MIN || math == TG_MAX) &&
           tg_dtype_is(op->results.items[0]->dtype, TG_KIND_FLOAT) &&
           !tg_value_is_constant(op->operands.items[0], &constant) &&
           !tg_value_is_constant(op->operands.items[1], &constant);
}

static int price(const analysis *pass, const tg_op *op) {
    if (!can_compute_in_place(op)) {
        return 1;
    }
    int64_t cost =
        op->code == TG_OP_MATH ? tg_math_describe(op->attributes.math)->cost : !only_moves(op);
    cost +=
        op->code == TG_OP_MATH && !pass->is_group && is_careful_extreme(op) ? RECOMPUTED_COST : 0;
    TG_FOR_EACH (operand, &op->operands) {
        // Index arithmetic mostly dissolves into addresses.
        if (is_tile(*operand) && (op->code != TG_OP_LOAD || (*operand)->dtype != TG_I64)) {
            cost += pass->storage[(*operand)->id].cost;
        }
    }
    return (int)tg_min(cost, INT16_MAX);
}

static void define(analysis *pass, const tg_values *values, int position, int cost) {
    TG_FOR_EACH (value, values) {
        pass->defined_at[(*value)->id] = position;
        pass->storage[(*value)->id].cost = cost;
    }
}

// An op with regions takes a position before them and another after each, for the yields.
static int count_positions(const tg_region *region) {
    int count = region->ops.count;
    TG_FOR_EACH (op, &region->ops) {
        for (int i = 0; i < (*op)->region_count; i++) {
            count += 1 + count_positions(&(*op)->regions[i]);
        }
    }
    return count;
}

static void number_region(analysis *pass, const tg_region *region) {
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        int position = ++pass->position;
        if (tg_op_written_ref(op)) {
            TG_PUSH(pass->arena, &pass->writes, (memory_write){position, op});
        }
        for (int i = 0; i < op->region_count; i++) {
            define(pass, &op->regions[i].parameters, position + 1, 1);
            number_region(pass, &op->regions[i]);
            pass->position++;
        }
        pass->began_at[pass->position] = position;
        define(pass, &op->results, pass->position, price(pass, op));
    }
}

static void add_use(analysis *pass, const tg_value *value, use added) {
    // A loop that does not define the value uses it many times, until the loop's very end.
    TG_FOR_EACH (loop, &pass->loops) {
        if (loop->first >= pass->defined_at[value->id]) {
            added.nest = MANY_NESTS;
            added.last = (int)tg_max(added.last, loop->last);
        }
    }
    use *all = &pass->uses[value->id];
    all->nest = all->nest == 0 || all->nest == added.nest ? added.nest : MANY_NESTS;
    all->last = (int)tg_max(all->last, added.last);
    all->depth = (int)tg_max(all->depth, added.depth);
    all->is_looped |= added.is_looped;
    all->is_dot_operand |= added.is_dot_operand;
    all->is_vector |= added.is_vector;
    all->is_packed |= added.is_packed;
    all->is_moved |= added.is_moved;
    all->is_picked |= added.is_picked;
    pass->storage[value->id].last = all->last;
}

static use use_here(const analysis *pass, bool is_looped) {
    return (use){
        .nest = pass->position, .last = pass->position, .is_looped = is_looped, .is_picked = true};
}

// Whether `store` writes each element just where `load` reads it, and nowhere else.
static bool writes_back(const tg_op *load, const tg_op *store) {
    const tg_value *ref = load->operands.items[0];
    if (store->code != TG_OP_STORE || !tg_op_is_distinct(store) ||
        !tg_shape_equal(&tg_op_accessed(load)->shape, &tg_op_accessed(store)->shape)) {
        return false;
    }
    for (int i = 0; i <= ref->shape.rank; i++) {
        if (load->operands.items[i] != store->operands.items[i] ||
            (i > 0 && load->attributes.axes[i - 1] != store->attributes.axes[i - 1])) {
            return false;
        }
    }
    return true;
}

static bool is_overwritten(const analysis *pass, const tg_op *load) {
    const use *used = &pass->uses[load->results.items[0]->id];
    int low = 0;
    for (int high = pass->writes.count; low < high;) {
        int middle = low + (high - low) / 2;
        if (pass->writes.items[middle].position < pass->position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    for (int i = low; i < pass->writes.count && pass->writes.items[i].position <= used->last; i++) {
        const memory_write *write = &pass->writes.items[i];
        bool is_in_time =
            write->position == used->last && !used->is_moved && writes_back(load, write->op);
        if (!is_in_time &&
            tg_ref_may_alias(pass->kernel, load->operands.items[0], tg_op_written_ref(write->op))) {
            return true;
        }
    }
    return false;
}

static bool is_plain_load(const tg_op *op, bool takes_vectors) {
    if (op->code != TG_OP_LOAD) {
        return false;
    }
    int lane_axis = tg_storage_lane_axis(&op->results.items[0]->shape);
    if (takes_vectors && contiguous_axis(op, lane_axis) != TG_NO_AXIS) {
        return false;
    }
    tg_access access = tg_op_access(op);
    return !access.mask && access.trusted == (1U << access.ref->shape.rank) - 1;
}

// Such as the offsets of a convolution's rows, which take divisions and then serve whole rows.
static bool is_costly_line(const analysis *pass, const tg_value *value) {
    const tg_shape *shape = &value->shape;
    return pass->is_group && shape->rank > 1 &&
           tg_shape_elements(shape) == shape->extents[tg_storage_lane_axis(shape)] &&
           pass->storage[value->id].cost > 2 * tg_math_describe(TG_DIV)->cost;
}

static bool is_held_load(analysis *pass, const tg_op *op) {
    const tg_value *value = op->results.items[0];
    const use *used = &pass->uses[value->id];
    int64_t elements = tg_shape_elements(&value->shape);
    if (op->code != TG_OP_LOAD || used->is_moved ||
        tg_ref_root(op->operands.items[0])->code != TG_OP_BUFFER) {
        return false;
    }
    if (used->nest == MANY_NESTS) {
        return elements <= pass->held_elements;
    }
    bool is_early = !used->is_packed && elements <= pass->early_elements;
    pass->early_elements -= is_early ? elements : 0;
    return is_early;
}

// A microkernel takes its left operand an element at a time, from wherever it lies.
static bool is_read_through(const analysis *pass, const tg_op *op) {
    const use *used = &pass->uses[op->results.items[0]->id];
    const tg_shape *shape = &op->results.items[0]->shape;
    return op->code == TG_OP_BROADCAST ||
           (op->code == TG_OP_TRANSPOSE && !used->is_vector && used->nest != MANY_NESTS &&
            shape->rank == 2 && shape->extents[0] <= SHORT_COLUMN);
}

static bool needs_memory(analysis *pass, const tg_op *op) {
    const tg_value *value = op->results.items[0];
    const use *used = &pass->uses[value->id];
    if (!can_compute_in_place(op) || used->depth >= MAX_DEPTH) {
        return true;
    }
    if (op->code == TG_OP_LOAD && is_overwritten(pass, op)) {
        return true;
    }
    if (used->is_dot_operand) {
        return !is_read_through(pass, op) && !is_plain_load(op, used->is_vector);
    }
    if (tg_storage_transposed_axis(op, pass->lanes) != TG_NO_AXIS) {
        return !used->is_packed || used->nest == MANY_NESTS;
    }
    if (is_held_load(pass, op)) {
        return true;
    }
    return used->nest == MANY_NESTS && pass->storage[value->id].cost > RECOMPUTED_COST &&
           !only_moves(op) && (value->dtype != TG_I64 || is_costly_line(pass, value));
}

static bool follows_sums(const tg_op *op) {
    TG_FOR_EACH (operand, &op->operands) {
        if (is_tile(*operand) && (*operand)->op && (*operand)->op->code == TG_OP_FOR) {
            return true;
        }
    }
    return false;
}

// Whether a stored tile is worth unrolling. In a loop the processor would not see far enough to
// overlap the vectors' long chains, and a loop's sums would have to leave their registers first.
static bool repays_unrolling(const analysis *pass, const tg_value *value) {
    return tg_storage_vectors(&value->shape, pass->lanes) == 1 ||
           pass->storage[value->id].cost >= LONG_CHAIN || follows_sums(value->op);
}

// Whether a tile is computed an op at a time into variables, which all of its nests share.
static bool is_unrolled(const analysis *pass, const tg_op *op) {
    const tg_value *value = op->results.items[0];
    int64_t vectors = tg_storage_vectors(&value->shape, pass->lanes);
    return !pass->is_group && tg_op_is_elementwise(op) && !pass->uses[value->id].is_picked &&
           value->dtype != TG_I64 &&
           vectors <= (follows_sums(op) ? pass->registers : UNROLLED_VECTORS) &&
           tg_shape_elements(&value->shape) == vectors * pass->lanes;
}

static void visit_value_op(analysis *pass, const tg_op *op) {
    const tg_value *value = op->results.items[0];
    use passed = use_here(pass, true);
    if (is_tile(value)) {
        tg_storage *storage = &pass->storage[value->id];
        storage->in_registers = is_unrolled(pass, op);
        storage->in_memory = !storage->in_registers && needs_memory(pass, op);
        passed.is_looped = passed.is_picked = !storage->in_registers;
        if (!storage->in_registers && !storage->in_memory) {
            passed = pass->uses[value->id];
            passed.depth++;
            passed.is_looped |= !tg_op_is_elementwise(op);
            passed.is_dot_operand &= is_read_through(pass, op);
            passed.is_packed &= pass->is_group;
            passed.is_moved |= only_moves(op);
            passed.is_picked = true;
        }
    } else if (value->is_ref) {
        passed.last = (int)tg_max(passed.last, pass->uses[value->id].last);
    }
    if (op->code == TG_OP_BROADCAST) {
        passed.nest = MANY_NESTS;
    } else if (only_moves(op) && passed.nest != MANY_NESTS) {
        // Its operand is computed at other points than the rest of the nest, so none is shared.
        passed.nest = pass->position;
    }
    TG_FOR_EACH (operand, &op->operands) {
        add_use(pass, *operand, passed);
    }
}

// A store of what may be in registers is unrolled if it is, rather than copied out first.
static void visit_statement(analysis *pass, const tg_op *op) {
    int stored = op->code == TG_OP_STORE ? 1 + op->operands.items[0]->shape.rank : -1;
    for (int i = 0; i < op->operands.count; i++) {
        const tg_value *operand = op->operands.items[i];
        use used = use_here(pass, i != stored || can_compute_in_place(operand->op));
        used.is_picked = i != stored || !repays_unrolling(pass, operand);
        add_use(pass, operand, used);
    }
}

static bool fits_registers(const analysis *pass, const tg_value *value,
                           const tg_value *computed_from) {
    int64_t vectors = tg_storage_vectors(&value->shape, pass->lanes);
    return vectors <= pass->registers &&
           vectors * pass->storage[computed_from->id].cost <= UNROLLED_COST;
}

static void give_storage(analysis *pass, const tg_value *value, bool in_registers) {
    tg_storage *storage = &pass->storage[value->id];
    storage->in_registers = is_tile(value) && in_registers;
    storage->in_memory = is_tile(value) && (!in_registers || pass->uses[value->id].is_looped);
}

bool tg_storage_packs(const tg_storage *storage, const tg_op *dot) {
    const tg_value *result = dot->results.items[0];
    return !storage[result->id].in_registers &&
           result->shape.extents[result->shape.rank - 2] > PANEL_ROWS;
}

static void visit_dot(analysis *pass, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    const tg_value *sum = op->operands.items[2];
    bool has_columns = result->shape.extents[result->shape.rank - 1] > 1;
    bool in_registers = result->shape.rank == 2 && has_columns && fits_registers(pass, result, sum);
    give_storage(pass, result, in_registers);
    use factor = use_here(pass, true);
    factor.is_packed = pass->is_group;
    factor.is_dot_operand = !factor.is_packed;
    add_use(pass, op->operands.items[0], factor);
    factor.is_packed |= tg_storage_packs(pass->storage, op);
    factor.is_dot_operand = factor.is_vector = !factor.is_packed;
    add_use(pass, op->operands.items[1], factor);
    add_use(pass, sum, use_here(pass, !in_registers));
}

static void visit_region(analysis *pass, const tg_region *region);

// Takes the last of `values` to go with the last of the op's results.
static void use_carried(analysis *pass, const tg_op *op, const tg_values *values) {
    int first = values->count - op->results.count;
    for (int i = 0; i < op->results.count; i++) {
        bool in_registers = pass->storage[op->results.items[i]->id].in_registers;
        add_use(pass, values->items[first + i], use_here(pass, !in_registers));
    }
}

static void visit_control_op(analysis *pass, const tg_op *op) {
    const tg_region *last = &op->regions[op->region_count - 1];
    for (int i = 0; i < op->results.count; i++) {
        const tg_value *result = op->results.items[i];
        give_storage(pass, result, fits_registers(pass, result, last->yields.items[i]));
        pass->storage[result->id].last = (int)tg_max(pass->uses[result->id].last, pass->position);
    }
    bool is_loop = op->code != TG_OP_IF;
    int first = pass->began_at[pass->position];
    if (is_loop) {
        TG_PUSH(pass->arena, &pass->loops, (loop_span){first, pass->position});
    }
    for (const tg_region *region = last + 1; region-- != op->regions;) {
        if (region == last || !is_loop) {
            use_carried(pass, op, &region->yields);
        }
        pass->position--;
        visit_region(pass, region);
        int unpaired = region->parameters.count - op->results.count;
        for (int i = 0; is_loop && i < op->results.count; i++) {
            give_storage(pass, region->parameters.items[unpaired + i],
                         pass->storage[op->results.items[i]->id].in_registers);
        }
    }
    if (is_loop) {
        pass->loops.count--;
        use_carried(pass, op, &op->operands);
    }
}

static void visit_region(analysis *pass, const tg_region *region) {
    for (int i = region->ops.count - 1; i >= 0; i--, pass->position--) {
        const tg_op *op = region->ops.items[i];
        if (op->region_count > 0) {
            visit_control_op(pass, op);
        } else if (op->code == TG_OP_DOT) {
            visit_dot(pass, op);
        } else if (op->results.count > 0) {
            visit_value_op(pass, op);
        } else {
            visit_statement(pass, op);
        }
    }
}

static void keep_lasting_scratch(analysis *pass) {
    bool has_steps = false;
    TG_FOR_EACH (axis, &pass->kernel->grid) {
        has_steps |= axis->is_ordered;
    }
    TG_FOR_EACH (op, &pass->kernel->body.ops) {
        if ((*op)->code == TG_OP_SCRATCH && has_steps) {
            pass->storage[(*op)->results.items[0]->id].last = TG_FOREVER;
        }
    }
}

static tg_storage *assign(analysis pass) {
    const tg_kernel *kernel = pass.kernel;
    pass.storage = TG_NEW(pass.arena, tg_storage, kernel->value_count);
    pass.uses = TG_NEW(pass.arena, use, kernel->value_count);
    pass.defined_at = TG_NEW(pass.arena, int, kernel->value_count);
    pass.began_at = TG_NEW(pass.arena, int, count_positions(&kernel->body) + 1);
    number_region(&pass, &kernel->body);
    visit_region(&pass, &kernel->body);
    keep_lasting_scratch(&pass);
    return pass.storage;
}

tg_storage *tg_storage_assign(tg_arena *arena, const tg_kernel *kernel, int lanes, int registers) {
    return assign(
        (analysis){.arena = arena, .kernel = kernel, .lanes = lanes, .registers = registers});
}

tg_storage *tg_storage_assign_in_group(tg_arena *arena, const tg_kernel *kernel,
                                       int64_t held_elements, int64_t early_elements) {
    return assign((analysis){.arena = arena,
                             .kernel = kernel,
                             .lanes = GROUP_SQUARE,
                             .is_group = true,
                             .held_elements = held_elements,
                             .early_elements = early_elements});
}
