// A dot in a group. Its operands are staged in local memory, and each item keeps a tile of the sums
// in registers, where they stay across the loops around the dot. A result too large for that lives
// in memory, and is taken a block at a time.
#include "emit/gpu/dot.h"

#include "base/integer.h"
#include "tile/passes.h"

enum {
    UNROLLED_DEPTH = 4,
    BLOCK_COLUMNS = 128,
    ROW_ITEMS = 8, // Their short vectors cover all banks of local memory.
};

int tg_gpu_dot_group_size(const tg_target *target, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    int size = tg_target_product_items(target, result->dtype, tg_shape_elements(&result->shape));
    return tg_tile_takes_matrix(op, target) && size < TG_WARP_ITEMS ? TG_WARP_ITEMS : size;
}

// What one unit multiplies at a time.
typedef struct atom {
    int64_t rows;
    int64_t columns;
    bool is_matrix;
} atom;

static atom atom_of(const tg_emitter *emitter, const tg_op *op) {
    if (tg_tile_takes_matrix(op, emitter->target)) {
        return (atom){TG_MATRIX_SIDE, TG_MATRIX_SIDE, true};
    }
    const tg_value *result = op->results.items[0];
    int64_t lanes = emitter->group->lanes;
    while (lanes > 1 && (result->shape.extents[result->shape.rank - 1] % lanes != 0 ||
                         lanes * tg_dtype_bytes(result->dtype) > emitter->target->vector_bytes)) {
        lanes /= 2;
    }
    return (atom){1, lanes, false};
}

// At most `units`, of which none is left without work. Only an item may have empty slots.
static int count_units(int64_t atoms, int units, atom each) {
    return (int)(each.is_matrix ? tg_greatest_factor(atoms, units)
                                : tg_ceil_div(atoms, tg_ceil_div(atoms, units)));
}

// Where the kernel reduces rows like these, as attention does, all of its dots should share a row
// among the same few units, which then have its statistics. Otherwise 0.
static int units_for_a_row(const tg_emitter *emitter, const tg_shape *shape, atom each) {
    int last = shape->rank - 1;
    TG_FOR_EACH (op, &emitter->group->reductions) {
        const tg_shape *reduced = &(*op)->operands.items[0]->shape;
        if (reduced->rank == shape->rank && (*op)->attributes.axis_set == 1U << last &&
            reduced->extents[last - 1] == shape->extents[last - 1]) {
            return each.is_matrix || !tg_target_has_short_vectors(emitter->target) ? 1 : ROW_ITEMS;
        }
    }
    return 0;
}

// Gives each unit the tile that takes the fewest multiplications, and then the fewest reads.
static tg_dealing deal(const tg_emitter *emitter, const tg_shape *shape, atom each) {
    int all = emitter->group->size / (each.is_matrix ? TG_WARP_ITEMS : 1);
    int row_axis = shape->rank - 2;
    int64_t rows = shape->extents[row_axis] / each.rows;
    int64_t columns = shape->extents[row_axis + 1] / each.columns;
    tg_dealing best = {.shape = *shape};
    int wanted = units_for_a_row(emitter, shape, each);
    int64_t least = INT64_MAX;
    for (int limit = 1; limit <= all; limit++) {
        int across = count_units(columns, limit, each);
        int down = count_units(rows, all / across, each);
        int64_t height = tg_ceil_div(rows, down);
        int64_t width = tg_ceil_div(columns, across);
        int64_t reads = across == wanted ? 0 : height + (each.is_matrix ? 1 : 3) * width;
        int64_t cost = 8 * height * width + reads;
        if (cost < least) {
            least = cost;
            best.units[row_axis] = down;
            best.units[row_axis + 1] = across;
            best.atoms[row_axis] = height;
            best.atoms[row_axis + 1] = width;
        }
    }
    int left = all / (best.units[row_axis] * best.units[row_axis + 1]);
    for (int axis = row_axis - 1; axis >= 0; axis--) {
        best.units[axis] = count_units(shape->extents[axis], left, each);
        best.atoms[axis] = tg_ceil_div(shape->extents[axis], best.units[axis]);
        left /= best.units[axis];
    }
    return best;
}

// Neighbouring items have neighbouring vectors of a row, and so read b without bank conflicts and
// the same elements of a. An item's own rows are neighbours, to be read as vectors from a turned a.
static const tg_layout *layout_of(tg_arena *arena, const tg_dealing *dealing, atom each) {
    if (each.is_matrix) {
        return tg_gpu_matrix_layout(arena, dealing);
    }
    int last = dealing->shape.rank - 1;
    tg_layout draft = {.shape = dealing->shape, .lane_axis = last, .lanes = (int)each.columns};
    for (int axis = last; axis >= 0; axis--) {
        draft.digits[draft.digit_count++] = (tg_digit){
            axis, dealing->units[axis], axis == last ? each.columns : dealing->atoms[axis]};
        draft.slots[axis] = dealing->atoms[axis];
        draft.slot_steps[axis] = axis == last ? each.columns * dealing->units[axis] : 1;
    }
    return tg_layout_finish(arena, draft);
}

const tg_layout *tg_gpu_dot_layout(const tg_emitter *emitter, const tg_op *op) {
    atom each = atom_of(emitter, op);
    tg_dealing dealing = deal(emitter, &op->results.items[0]->shape, each);
    return layout_of(emitter->arena, &dealing, each);
}

// Of a or b, where the sum at `point` meets depth `k`. An empty slot repeats the last that is not.
static tg_element read_factor(tg_emitter *emitter, const tg_gpu_product *product, bool is_a,
                              const tg_point *point, const tg_sum *k) {
    const tg_dealing *dealing = &product->dealing;
    int last = dealing->shape.rank - 1;
    tg_point *place = tg_emit_point(emitter);
    for (int axis = 0; axis <= last; axis++) {
        int64_t step = axis == last ? emitter->lanes : 1;
        int64_t extent = dealing->shape.extents[axis];
        place->at[axis] = point->at[axis];
        if (dealing->units[axis] * dealing->atoms[axis] * step > extent) {
            place->at[axis] = tg_sum_min(emitter->code, point->at[axis],
                                         tg_sum_constant(emitter->code, extent - step));
        }
    }
    place->at[is_a ? last : last - 1] = k;
    if (!is_a) {
        place->lane_axis = point->lane_axis;
        place->lane_step = point->lane_step;
        place->valid = point->valid;
    }
    return tg_gpu_read(emitter, is_a ? product->a : product->b, place);
}

static tg_element multiply_add(tg_emitter *emitter, tg_element a, tg_element b, tg_element sum) {
    return tg_dtype_is(sum.dtype, TG_KIND_FLOAT)
               ? tg_emit_math(emitter, TG_FMA, (tg_element[]){a, b, sum})
               : tg_emit_binary(emitter, TG_ADD, sum, tg_emit_binary(emitter, TG_MUL, a, b));
}

// An item's sums while it multiplies. They are variables, since an array may be in memory.
typedef struct running_sum {
    const tg_point *point;
    tg_element value;
} running_sum;

// An outer product for each of `steps` depths from `first` on.
static void add_outer_products(tg_emitter *emitter, const tg_gpu_product *product,
                               const running_sum *sums, const tg_sum *first, int64_t steps) {
    tg_code_writer *code = emitter->code;
    int64_t count = tg_layout_slots(product->sums->layout);
    tg_element *next = TG_NEW(emitter->arena, tg_element, count);
    const char *type = tg_gpu_type(emitter, product->sums->dtype, emitter->lanes);
    for (int64_t i = 0; i < count; i++) {
        const tg_term *variable = tg_emit_term(emitter, sums[i].value, emitter->lanes > 1);
        next[i] = tg_emit_element(emitter, product->sums->dtype,
                                  tg_code_variable(code, type, "$", variable), emitter->lanes > 1);
    }
    for (int64_t step = 0; step < steps; step++) {
        const tg_sum *k = tg_sum_plus(code, first, step);
        for (int64_t i = 0; i < count; i++) {
            tg_element a = read_factor(emitter, product, true, sums[i].point, k);
            tg_element b = read_factor(emitter, product, false, sums[i].point, k);
            next[i] = multiply_add(emitter, a, b, next[i]);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        tg_code_line(code, "$ = $;", tg_emit_term(emitter, sums[i].value, emitter->lanes > 1),
                     tg_emit_term(emitter, next[i], emitter->lanes > 1));
    }
}

static void multiply_vectors(tg_emitter *emitter, const tg_gpu_product *product) {
    tg_code_writer *code = emitter->code;
    const tg_layout *layout = product->sums->layout;
    int64_t count = tg_layout_slots(layout);
    const tg_scope *outside = tg_gpu_open_guard(emitter, NULL);
    const tg_scope *guard = code->scope;
    running_sum *sums = TG_NEW(emitter->arena, running_sum, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t slots[TG_MAX_RANK];
        tg_layout_slot(layout, i, slots);
        sums[i].point = tg_gpu_point(emitter, layout, slots);
        sums[i].value = tg_gpu_get(emitter, product->sums, sums[i].point);
    }

    // With several depths in a trip, a GPU's compiler reads a in vectors too.
    int64_t steps = tg_greatest_factor(
        product->depth, tg_target_has_short_vectors(emitter->target) ? UNROLLED_DEPTH : 1);
    const tg_sum *k =
        steps == product->depth
            ? tg_sum_constant(code, 0)
            : tg_sum_of(code, tg_code_open_count(code, product->depth / steps, steps));
    tg_code_fence(code);
    add_outer_products(emitter, product, sums, k, steps);
    tg_code_close_until(code, guard);

    for (int64_t i = 0; i < count; i++) {
        tg_gpu_set(emitter, product->sums, sums[i].point, sums[i].value);
    }
    tg_code_close_until(code, outside);
}

static void multiply(tg_emitter *emitter, const tg_gpu_product *product, atom each) {
    tg_gpu_step(emitter);
    (each.is_matrix ? tg_gpu_matrix_multiply : multiply_vectors)(emitter, product);
}

typedef struct block {
    const tg_memory *memory;
    const tg_registers *sums;
} block;

static void fetch_sum(tg_emitter *emitter, const tg_point *point, void *context) {
    const block *part = context;
    tg_gpu_set(emitter, part->sums, point, tg_gpu_read(emitter, part->memory, point));
}

static void return_sum(tg_emitter *emitter, const tg_point *point, void *context) {
    const block *part = context;
    tg_gpu_write(emitter, part->memory, point, tg_gpu_get(emitter, part->sums, point));
}

static const tg_memory *advance(tg_emitter *emitter, const tg_memory *memory, int axis,
                                const tg_sum *position) {
    return tg_emit_shift(emitter, memory,
                         tg_sum_mul(emitter->code, position, memory->strides[axis]));
}

// Loops over the blocks of `result`, along `axis` and those after it.
static void multiply_blocks(tg_emitter *emitter, tg_gpu_product product, atom each,
                            const tg_memory *result, int axis) {
    const tg_shape *shape = &product.dealing.shape;
    if (axis == shape->rank) {
        const tg_layout *layout = layout_of(emitter->arena, &product.dealing, each);
        product.sums = tg_gpu_declare_registers(emitter, result->dtype, layout);
        block part = {result, product.sums};
        tg_gpu_run(emitter, &(tg_gpu_nest){.layout = layout, .body = fetch_sum, .context = &part});
        multiply(emitter, &product, each);
        tg_gpu_run(emitter, &(tg_gpu_nest){.layout = layout, .body = return_sum, .context = &part});
        return;
    }
    if (tg_sum_is(result->extents[axis], shape->extents[axis])) {
        multiply_blocks(emitter, product, each, result, axis + 1);
        return;
    }
    tg_gpu_construct *loop = tg_gpu_open_for(
        emitter, TG_GPU_LOOP, tg_sum_constant(emitter->code, 0), result->extents[axis],
        tg_sum_constant(emitter->code, shape->extents[axis]));
    const tg_sum *start = loop->index;
    product.a = axis == shape->rank - 1 ? product.a : advance(emitter, product.a, axis, start);
    product.b = axis == shape->rank - 2 ? product.b : advance(emitter, product.b, axis, start);
    multiply_blocks(emitter, product, each, advance(emitter, result, axis, start), axis + 1);
    tg_gpu_close(emitter, loop);
}

// A part of one matrix that fits the group's registers, and that divides the whole.
static tg_shape choose_block(const tg_emitter *emitter, const tg_value *result, atom each) {
    int64_t sums = emitter->group->size * tg_target_item_sums(emitter->target, result->dtype);
    tg_shape shape = result->shape;
    int64_t *rows = &shape.extents[shape.rank - 2];
    int64_t *columns = rows + 1;
    *columns = each.columns * tg_greatest_factor(*columns / each.columns,
                                                 tg_min(BLOCK_COLUMNS, sums / 4) / each.columns);
    *rows = each.rows * tg_greatest_factor(*rows / each.rows, sums / *columns / each.rows);
    for (int axis = 0; axis < shape.rank - 2; axis++) {
        shape.extents[axis] = 1;
    }
    return shape;
}

// The sum's own, if it is carried by a `for` and this is its last use. Otherwise a copy.
static const tg_registers *take_registers(tg_emitter *emitter, const tg_value *sum,
                                          const tg_layout *layout) {
    const tg_registers *held = emitter->bindings[sum->id].held;
    if (held && tg_layout_equal(held->layout, layout) && sum->op->code == TG_OP_FOR &&
        emitter->storage[sum->id].last == emitter->position) {
        return held;
    }
    held = tg_gpu_declare_registers(emitter, sum->dtype, layout);
    tg_gpu_fill_registers(emitter, held, sum);
    return held;
}

static void multiply_slices(tg_emitter *emitter, tg_gpu_product product, atom each,
                            const tg_gpu_stage *stages, int64_t depth) {
    tg_code_writer *code = emitter->code;
    tg_gpu_construct *loop =
        tg_gpu_open_for(emitter, TG_GPU_LOOP, tg_sum_constant(code, 0),
                        tg_sum_constant(code, depth), tg_sum_constant(code, product.depth));
    product.a = tg_gpu_stage_slice(emitter, &stages[0], loop->index);
    product.b = tg_gpu_stage_slice(emitter, &stages[1], loop->index);
    multiply(emitter, &product, each);
    tg_gpu_close(emitter, loop);
}

void tg_gpu_dot(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    tg_value *sum = op->operands.items[2];
    const tg_gpu_plan *plan = &emitter->group->plans[result->id];
    int64_t depth = op->operands.items[0]->shape.extents[result->shape.rank - 1];
    atom each = atom_of(emitter, op);
    tg_gpu_stage stages[2];
    tg_gpu_product product = {.depth = tg_gpu_stage_operands(emitter, op, each.is_matrix, stages)};
    product.a = stages[0].memory;
    product.b = stages[1].memory;
    if (!plan->in_registers) {
        tg_shape shape = choose_block(emitter, result, each);
        product.dealing = deal(emitter, &shape, each);
        tg_gpu_define(emitter, result, tg_gpu_value_at, sum);
        multiply_blocks(emitter, product, each, emitter->bindings[result->id].memory, 0);
        return;
    }
    product.dealing = deal(emitter, &result->shape, each);
    product.sums = take_registers(emitter, sum, plan->layout);
    if (product.depth < depth) {
        multiply_slices(emitter, product, each, stages, depth);
    } else {
        multiply(emitter, &product, each);
    }
    tg_gpu_bind_registers(emitter, result, product.sums);
}
