// The interpreter's tiles, control flow and grid.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tile/interpreter/machine.h"
#include "tile/types.h"

uint64_t *tg_machine_tile(tg_machine *m, const tg_value *value) {
    if (!m->tiles[value->id]) {
        m->tiles[value->id] = TG_NEW(m->arena, uint64_t, tg_shape_elements(&value->shape));
    }
    return m->tiles[value->id];
}

uint64_t tg_machine_bits(tg_machine *m, const tg_value *value, int64_t i) {
    return tg_machine_tile(m, value)[value->shape.rank ? i : 0];
}

tg_scalar tg_machine_get(tg_machine *m, const tg_value *value, int64_t i) {
    uint64_t bits = tg_machine_bits(m, value, i);
    return tg_scalar_read(value->dtype, &bits);
}

void tg_machine_set(tg_machine *m, const tg_value *value, int64_t i, tg_scalar element) {
    uint64_t bits = 0;
    tg_scalar_write(value->dtype, element, &bits);
    tg_machine_tile(m, value)[i] = bits;
}

void tg_machine_coordinates(const tg_shape *shape, int64_t i, int64_t *out_coordinates) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        out_coordinates[axis] = i % shape->extents[axis];
        i /= shape->extents[axis];
    }
}

void tg_machine_fail(tg_machine *m, const tg_op *op, tg_code code, const char *message) {
    const char *place = op->location.file ? op->location.file : tg_op_name(op);
    tg_arena_fail(m->arena, code, "%s:%d: %s", place, op->location.line, message);
}

static uint64_t bits_at(tg_machine *m, const tg_value *value, const int64_t *coordinates) {
    int64_t i = 0;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        i = i * value->shape.extents[axis] + coordinates[axis];
    }
    return tg_machine_bits(m, value, i);
}

// Element `i` of an op that only moves bits.
static uint64_t moved_bits(tg_machine *m, const tg_op *op, int64_t i) {
    const tg_attributes *attributes = &op->attributes;
    tg_value *const *x = op->operands.items;
    if (op->code == TG_OP_BITCAST || op->code == TG_OP_RESHAPE) {
        return tg_machine_bits(m, *x, i);
    }
    int64_t to[TG_MAX_RANK] = {0};
    int64_t from[TG_MAX_RANK] = {0};
    tg_machine_coordinates(&op->results.items[0]->shape, i, to);
    for (int axis = 0; axis < (*x)->shape.rank; axis++) {
        if (op->code == TG_OP_TRANSPOSE) {
            from[attributes->axes[axis]] = to[axis];
        } else if (op->code == TG_OP_SLICE) {
            from[axis] = attributes->starts[axis] + to[axis] * attributes->steps[axis];
        } else {
            from[axis] =
                op->code == TG_OP_BROADCAST && (*x)->shape.extents[axis] == 1 ? 0 : to[axis];
        }
    }
    int along = attributes->number;
    for (; op->code == TG_OP_CONCATENATE && from[along] >= (*x)->shape.extents[along]; x++) {
        from[along] -= (*x)->shape.extents[along];
    }
    return bits_at(m, *x, from);
}

static tg_scalar cast(tg_machine *m, const tg_op *op, int64_t i) {
    tg_dtype from = op->operands.items[0]->dtype;
    tg_dtype to = op->results.items[0]->dtype;
    tg_scalar x = tg_machine_get(m, op->operands.items[0], i);
    if (m->launch->is_lowered && tg_dtype_is(from, TG_KIND_FLOAT) &&
        tg_dtype_is(to, TG_KIND_INTEGER)) {
        bool is_signed = tg_dtype_is(to, TG_KIND_SIGNED);
        double limit = ldexp(1, 8 * tg_dtype_bytes(to) - is_signed);
        if (!(x.real < limit && trunc(x.real) >= (is_signed ? -limit : 0))) {
            tg_machine_fail(m, op, TG_FAILED_PRECONDITION, "a cast is out of range");
        }
    }
    return tg_scalar_convert(x, from, to);
}

static tg_dtype widest(tg_dtype dtype) {
    return tg_dtype_is(dtype, TG_KIND_FLOAT) ? TG_F64 : dtype;
}

static tg_scalar combine(tg_math math, tg_dtype dtype, tg_scalar a, tg_scalar b) {
    return tg_math_evaluate(math, widest(dtype), (tg_scalar[]){a, b});
}

static tg_scalar dot(tg_machine *m, const tg_op *op, int64_t i) {
    const tg_value *a = op->operands.items[0];
    const tg_value *b = op->operands.items[1];
    const tg_value *sum = op->operands.items[2];
    int rank = sum->shape.rank;
    int64_t columns = sum->shape.extents[rank - 1];
    int64_t depth = a->shape.extents[rank - 1];
    int64_t row = i / columns;
    int64_t batch = row / sum->shape.extents[rank - 2];

    tg_dtype dtype = sum->dtype;
    tg_scalar total = tg_machine_get(m, sum, i);
    for (int64_t k = 0; k < depth; k++) {
        tg_scalar left = tg_machine_get(m, a, row * depth + k);
        tg_scalar right = tg_machine_get(m, b, (batch * depth + k) * columns + i % columns);
        tg_scalar product = combine(TG_MUL, dtype, tg_scalar_convert(left, a->dtype, dtype),
                                    tg_scalar_convert(right, b->dtype, dtype));
        total = combine(TG_ADD, dtype, total, product);
    }
    return tg_scalar_convert(total, widest(dtype), dtype);
}

static tg_scalar reduce(tg_machine *m, const tg_op *op, int64_t i) {
    const tg_value *x = op->operands.items[0];
    uint32_t reduced = op->attributes.axis_set;
    tg_shape kept_axes = x->shape;
    tg_shape reduced_axes = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        (tg_axis_is_in(reduced, axis) ? &kept_axes : &reduced_axes)->extents[axis] = 1;
    }
    int64_t first[TG_MAX_RANK];
    tg_machine_coordinates(&kept_axes, i, first);

    tg_scalar total = tg_math_identity(op->attributes.math, x->dtype);
    for (int64_t j = 0; j < tg_shape_elements(&reduced_axes); j++) {
        int64_t at[TG_MAX_RANK];
        tg_machine_coordinates(&reduced_axes, j, at);
        for (int axis = 0; axis < x->shape.rank; axis++) {
            at[axis] += first[axis];
        }
        uint64_t bits = bits_at(m, x, at);
        total = combine(op->attributes.math, x->dtype, total, tg_scalar_read(x->dtype, &bits));
    }
    return tg_scalar_convert(total, widest(x->dtype), x->dtype);
}

static tg_scalar compute(tg_machine *m, const tg_op *op, int64_t i) {
    const tg_attributes *attributes = &op->attributes;
    const tg_value *result = op->results.items[0];
    int64_t at[TG_MAX_RANK];
    tg_scalar operands[3];
    switch (op->code) {
    case TG_OP_ARGUMENT:
        if (attributes->is_size && m->launch->arguments[attributes->number] < 0) {
            tg_machine_fail(m, op, TG_FAILED_PRECONDITION, "a size is negative");
        }
        return (tg_scalar){.integer = m->launch->arguments[attributes->number]};
    case TG_OP_PROGRAM_ID:
        return (tg_scalar){.integer = m->program_ids[attributes->number]};
    case TG_OP_CONSTANT:
        return attributes->constant;
    case TG_OP_IOTA:
        tg_machine_coordinates(&result->shape, i, at);
        return (tg_scalar){.integer = at[attributes->number]};
    case TG_OP_CAST:
        return cast(m, op, i);
    case TG_OP_REDUCE:
        return reduce(m, op, i);
    case TG_OP_DOT:
        return dot(m, op, i);
    default:
        for (int j = 0; j < op->operands.count; j++) {
            operands[j] = tg_machine_get(m, op->operands.items[j], i);
        }
        return tg_math_evaluate(attributes->math, op->operands.items[0]->dtype, operands);
    }
}

static void run_value_op(tg_machine *m, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    tg_value *const *x = op->operands.items;
    uint64_t *elements = tg_machine_tile(m, result);
    for (int64_t i = 0, count = tg_shape_elements(&result->shape); i < count; i++) {
        if (op->code >= TG_OP_BITCAST && op->code <= TG_OP_CONCATENATE) {
            elements[i] = moved_bits(m, op, i);
        } else if (op->code == TG_OP_MATH && op->attributes.math == TG_SELECT) {
            elements[i] = tg_machine_bits(m, x[tg_machine_bits(m, x[0], i) ? 1 : 2], i);
        } else {
            tg_machine_set(m, result, i, compute(m, op, i));
        }
    }
}

// The op's message about element `i` of its operands from `first` on.
static const char *fill_in(tg_machine *m, const tg_op *op, int first, int64_t i) {
    tg_text text = {0};
    for (const char *c = op->attributes.message; *c; c++) {
        if (c[0] != '{' || c[1] != '}' || first == op->operands.count) {
            tg_text_append(m->arena, &text, c, 1);
            continue;
        }
        const tg_value *value = op->operands.items[first++];
        tg_scalar element = tg_machine_get(m, value, i);
        if (value->dtype == TG_BOOL) {
            tg_text_format(m->arena, &text, "%s", element.integer ? "true" : "false");
        } else if (tg_dtype_is(value->dtype, TG_KIND_FLOAT)) {
            tg_text_format(m->arena, &text, "%.*g", value->dtype == TG_F64 ? 17 : 9, element.real);
        } else if (value->dtype == TG_U64) {
            tg_text_format(m->arena, &text, "%" PRIu64, (uint64_t)element.integer);
        } else {
            tg_text_format(m->arena, &text, "%" PRId64, element.integer);
        }
        c++;
    }
    return tg_text_string(&text);
}

static void run_report(tg_machine *m, const tg_op *op) {
    int64_t count = 1;
    TG_FOR_EACH (operand, &op->operands) {
        count = (*operand)->shape.rank ? tg_shape_elements(&(*operand)->shape) : count;
    }
    for (int64_t i = 0; i < count; i++) {
        if (op->code == TG_OP_CHECK && !tg_machine_bits(m, op->operands.items[0], i)) {
            tg_machine_fail(m, op, TG_INVALID_ARGUMENT, fill_in(m, op, 1, i));
        }
        if (op->code == TG_OP_PRINT && m->printed) {
            tg_text_format(m->arena, m->printed, "%s\n", fill_in(m, op, 0, i));
        }
    }
}

static void assign(tg_machine *m, tg_value *const *targets, tg_value *const *sources, int count) {
    for (int i = 0; i < count; i++) {
        size_t size = (size_t)tg_shape_elements(&sources[i]->shape) * sizeof(uint64_t);
        memcpy(tg_machine_tile(m, targets[i]), tg_machine_tile(m, sources[i]), size);
    }
}

static void run_region(tg_machine *m, const tg_region *region);

// Between trips the carried values rest in the op's results, so that they may swap.
static void run_trip(tg_machine *m, const tg_op *op, const tg_region *region) {
    int count = op->results.count;
    if (count > 0 && op->code != TG_OP_IF) {
        assign(m, region->parameters.items + (op->code == TG_OP_FOR), op->results.items, count);
    }
    m->depth++;
    run_region(m, region);
    m->depth--;
    if (op->code != TG_OP_WHILE || region != op->regions) {
        assign(m, op->results.items, region->yields.items, count);
    }
}

static void run_control(tg_machine *m, const tg_op *op) {
    tg_value *const *operands = op->operands.items;
    if (op->code == TG_OP_IF) {
        run_trip(m, op, &op->regions[tg_machine_bits(m, operands[0], 0) ? 0 : 1]);
    } else if (op->code == TG_OP_WHILE) {
        assign(m, op->results.items, operands, op->results.count);
        run_trip(m, op, &op->regions[0]);
        while (tg_machine_bits(m, op->regions[0].yields.items[0], 0)) {
            run_trip(m, op, &op->regions[1]);
            run_trip(m, op, &op->regions[0]);
        }
    } else {
        assign(m, op->results.items, operands + 3, op->results.count);
        int64_t upper = tg_machine_get(m, operands[1], 0).integer;
        int64_t step = tg_machine_get(m, operands[2], 0).integer;
        for (__int128 i = tg_machine_get(m, operands[0], 0).integer; step > 0 && i < upper;
             i += step) {
            tg_machine_set(m, op->regions[0].parameters.items[0], 0,
                           (tg_scalar){.integer = (int64_t)i});
            run_trip(m, op, &op->regions[0]);
        }
    }
}

static void run_region(tg_machine *m, const tg_region *region) {
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        if (op->code <= TG_OP_DOT) {
            run_value_op(m, op);
        } else if (op->region_count > 0) {
            run_control(m, op);
        } else if (op->code <= TG_OP_WAIT) {
            tg_machine_run_memory_op(m, op);
        } else {
            run_report(m, op);
        }
    }
}

// Counts through the parallel axes, and then again from the first axis through the ordered ones.
static void run_grid(tg_machine *m, int axis, bool is_ordered) {
    if (axis == m->kernel->grid.count) {
        if (is_ordered) {
            run_region(m, &m->kernel->body);
            m->is_first_step = false;
        } else {
            m->is_first_step = true;
            run_grid(m, 0, true);
        }
        return;
    }
    const tg_grid_axis *grid = &m->kernel->grid.items[axis];
    if (grid->is_ordered != is_ordered) {
        run_grid(m, axis + 1, is_ordered);
        return;
    }
    int64_t extent =
        grid->extent == TG_DYNAMIC ? m->launch->arguments[grid->argument] : grid->extent;
    for (int64_t i = 0; i < extent; i++) {
        m->program_ids[axis] = tg_axis_is_in(m->launch->backward_axes, axis) ? extent - 1 - i : i;
        run_grid(m, axis + 1, is_ordered);
    }
}

static void run_kernel(void *context) {
    tg_machine *m = context;
    m->program_ids = TG_NEW(m->arena, int64_t, m->kernel->grid.count);
    m->tiles = TG_NEW(m->arena, uint64_t *, m->kernel->value_count);
    m->refs = TG_NEW(m->arena, struct machine_ref *, m->kernel->value_count);
    run_grid(m, 0, false);
}

tg_status tg_tile_interpret(tg_arena *arena, const tg_kernel *kernel,
                            const tg_interpreter_launch *launch, tg_text *out_printed) {
    tg_machine m = {.arena = arena, .kernel = kernel, .launch = launch, .printed = out_printed};
    return tg_arena_run(arena, run_kernel, &m);
}
