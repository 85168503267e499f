// Each function here gathers an op's operands and attributes. Its type is left to `tg_op_infer`.
#include "tile/builder.h"

#include <string.h>

// Enough for any op whose operands are gathered here.
typedef struct operand_list {
    tg_value *items[2 * TG_MAX_RANK + 2];
    int count;
} operand_list;

static const tg_attributes no_attributes;
static const tg_type no_type;

tg_builder *tg_tile_begin(tg_arena *arena, const char *name) {
    tg_builder *builder = TG_NEW(arena, tg_builder, 1);
    builder->arena = arena;
    builder->kernel = TG_NEW(arena, tg_kernel, 1);
    builder->kernel->name = tg_arena_copy(arena, name, (int64_t)strlen(name) + 1, 1);
    TG_PUSH(arena, &builder->open, &builder->kernel->body);
    return builder;
}

int tg_tile_declare_argument(tg_builder *builder) {
    return builder->kernel->argument_count++;
}

int tg_tile_declare_buffer(tg_builder *builder, tg_dtype dtype, bool is_written) {
    int number = builder->kernel->buffers.count;
    TG_PUSH(builder->arena, &builder->kernel->buffers,
            (tg_kernel_buffer){dtype, is_written, number});
    return number;
}

int tg_tile_declare_axis(tg_builder *builder, tg_grid_axis axis) {
    TG_PUSH(builder->arena, &builder->kernel->grid, axis);
    return builder->kernel->grid.count - 1;
}

static tg_region *current_region(const tg_builder *builder) {
    return builder->open.items[builder->open.count - 1];
}

static tg_values copy_values(tg_builder *builder, tg_value *const *values, int count) {
    if (count == 0) {
        return (tg_values){0};
    }
    return (tg_values){tg_arena_copy(builder->arena, values, count, sizeof(tg_value *)), count,
                       count};
}

static tg_value *new_value(tg_builder *builder, tg_op *op, tg_type type) {
    tg_value *value = TG_NEW(builder->arena, tg_value, 1);
    *value = (tg_value){builder->kernel->value_count++, type.dtype, type.is_ref, type.shape, op};
    return value;
}

static tg_op *new_op(tg_builder *builder, tg_opcode code, tg_value *const *operands, int count) {
    tg_op *op = TG_NEW(builder->arena, tg_op, 1);
    op->code = code;
    op->operands = copy_values(builder, operands, count);
    op->location = builder->location;
    TG_PUSH(builder->arena, &current_region(builder)->ops, op);
    return op;
}

tg_value *tg_tile_append(tg_builder *builder, tg_opcode code, tg_value *const *operands, int count,
                         const tg_attributes *attributes, const tg_type *stated) {
    tg_op *op = new_op(builder, code, operands, count);
    op->attributes = *attributes;
    tg_type type = tg_op_infer(builder->arena, builder->kernel, op, stated);
    if (!tg_opcode_describe(code)->has_result) {
        return NULL;
    }
    tg_value *result = new_value(builder, op, type);
    op->results = copy_values(builder, &result, 1);
    return result;
}

tg_value *tg_tile_argument(tg_builder *builder, int number, bool is_size) {
    tg_attributes attributes = {.number = number, .is_size = is_size};
    return tg_tile_append(builder, TG_OP_ARGUMENT, NULL, 0, &attributes, &no_type);
}

tg_value *tg_tile_program_id(tg_builder *builder, int axis) {
    tg_attributes attributes = {.number = axis};
    return tg_tile_append(builder, TG_OP_PROGRAM_ID, NULL, 0, &attributes, &no_type);
}

tg_value *tg_tile_constant(tg_builder *builder, tg_dtype dtype, tg_scalar value) {
    tg_dtype widest = tg_dtype_is(dtype, TG_KIND_FLOAT) ? TG_F64 : TG_I64;
    tg_attributes attributes = {.constant = tg_scalar_convert(value, widest, dtype)};
    return tg_tile_append(builder, TG_OP_CONSTANT, NULL, 0, &attributes,
                          &(tg_type){.dtype = dtype});
}

tg_value *tg_tile_number(tg_builder *builder, tg_dtype dtype, double value) {
    return tg_tile_constant(builder, dtype, tg_scalar_of(dtype, value));
}

tg_value *tg_tile_index(tg_builder *builder, int64_t value) {
    return tg_tile_constant(builder, TG_I64, (tg_scalar){.integer = value});
}

tg_value *tg_tile_iota(tg_builder *builder, tg_dtype dtype, tg_shape shape, int axis) {
    return tg_tile_append(builder, TG_OP_IOTA, NULL, 0, &(tg_attributes){.number = axis},
                          &(tg_type){.dtype = dtype, .shape = shape});
}

static tg_value *append_math(tg_builder *builder, tg_math math, tg_value *const *operands,
                             int count) {
    tg_attributes attributes = {.math = math};
    return tg_tile_append(builder, TG_OP_MATH, operands, count, &attributes, &no_type);
}

tg_value *tg_tile_math(tg_builder *builder, tg_math math, tg_value *const *operands) {
    return append_math(builder, math, operands, tg_math_describe(math)->arity);
}

tg_value *tg_tile_unary(tg_builder *builder, tg_math math, tg_value *x) {
    return append_math(builder, math, &x, 1);
}

tg_value *tg_tile_binary(tg_builder *builder, tg_math math, tg_value *a, tg_value *b) {
    return append_math(builder, math, (tg_value *[]){a, b}, 2);
}

tg_value *tg_tile_ternary(tg_builder *builder, tg_math math, tg_value *a, tg_value *b,
                          tg_value *c) {
    return append_math(builder, math, (tg_value *[]){a, b, c}, 3);
}

static tg_value *change_type(tg_builder *builder, tg_opcode code, tg_value *x, tg_dtype dtype,
                             const tg_shape *shape) {
    tg_type type = {.dtype = dtype, .shape = *shape};
    if (tg_value_has_type(x, &type)) {
        return x;
    }
    return tg_tile_append(builder, code, &x, 1, &no_attributes, &type);
}

tg_value *tg_tile_cast(tg_builder *builder, tg_value *x, tg_dtype dtype) {
    return change_type(builder, TG_OP_CAST, x, dtype, &x->shape);
}

tg_value *tg_tile_bitcast(tg_builder *builder, tg_value *x, tg_dtype dtype) {
    return change_type(builder, TG_OP_BITCAST, x, dtype, &x->shape);
}

tg_value *tg_tile_broadcast(tg_builder *builder, tg_value *x, tg_shape shape) {
    return change_type(builder, TG_OP_BROADCAST, x, x->dtype, &shape);
}

tg_value *tg_tile_reshape(tg_builder *builder, tg_value *x, tg_shape shape) {
    return change_type(builder, TG_OP_RESHAPE, x, x->dtype, &shape);
}

tg_value *tg_tile_transpose(tg_builder *builder, tg_value *x, const int8_t *axes) {
    tg_attributes attributes = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        attributes.axes[axis] = axes[axis];
    }
    return tg_tile_append(builder, TG_OP_TRANSPOSE, &x, 1, &attributes, &no_type);
}

// An integer for each axis of `x`: a copy of `given`, or else `absent` throughout.
static const int64_t *per_axis(tg_builder *builder, const tg_value *x, const int64_t *given,
                               int64_t absent) {
    int64_t *copy = TG_NEW(builder->arena, int64_t, x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        copy[axis] = given ? given[axis] : absent;
    }
    return copy;
}

tg_value *tg_tile_slice(tg_builder *builder, tg_value *x, const int64_t *starts,
                        const int64_t *steps, tg_shape shape) {
    tg_attributes attributes = {.starts = per_axis(builder, x, starts, 0),
                                .steps = per_axis(builder, x, steps, 1)};
    return tg_tile_append(builder, TG_OP_SLICE, &x, 1, &attributes, &(tg_type){.shape = shape});
}

tg_value *tg_tile_concatenate(tg_builder *builder, tg_value *const *pieces, int count, int axis) {
    tg_attributes attributes = {.number = axis};
    return tg_tile_append(builder, TG_OP_CONCATENATE, pieces, count, &attributes, &no_type);
}

tg_value *tg_tile_reduce(tg_builder *builder, tg_math math, tg_value *x, uint32_t axis_set) {
    tg_attributes attributes = {.math = math, .axis_set = axis_set};
    return tg_tile_append(builder, TG_OP_REDUCE, &x, 1, &attributes, &no_type);
}

static tg_value *append_plain(tg_builder *builder, tg_opcode code, operand_list operands) {
    return tg_tile_append(builder, code, operands.items, operands.count, &no_attributes, &no_type);
}

tg_value *tg_tile_dot(tg_builder *builder, tg_value *a, tg_value *b, tg_value *sum) {
    return append_plain(builder, TG_OP_DOT, (operand_list){{a, b, sum}, 3});
}

// The parameters of a loop's regions have the types of its last operands.
static void open_region(tg_builder *builder, tg_op *op, tg_region *region) {
    int first = op->code == TG_OP_FOR ? 2 : op->code == TG_OP_WHILE ? 0 : op->operands.count;
    for (int i = first; i < op->operands.count; i++) {
        TG_PUSH(builder->arena, &region->parameters,
                new_value(builder, op, tg_type_of(op->operands.items[i])));
    }
    TG_PUSH(builder->arena, &builder->open, region);
}

static void close_region(tg_builder *builder, const tg_op *op, const tg_region *region,
                         tg_value *const *yields, int count) {
    if (current_region(builder) != region) {
        tg_op_fail(builder->arena, op, "its regions are ended out of order");
    }
    current_region(builder)->yields = copy_values(builder, yields, count);
    builder->open.count--;
}

tg_op *tg_tile_begin_op(tg_builder *builder, tg_opcode code, tg_value *const *operands, int count) {
    tg_op *op = new_op(builder, code, operands, count);
    op->region_count = tg_opcode_describe(code)->regions;
    op->regions = TG_NEW(builder->arena, tg_region, op->region_count);
    open_region(builder, op, &op->regions[0]);
    return op;
}

tg_op *tg_tile_begin_for(tg_builder *builder, tg_value *lower, tg_value *upper, tg_value *step,
                         tg_value *const *initial, int count) {
    tg_value **operands = TG_NEW(builder->arena, tg_value *, 3 + count);
    operands[0] = lower;
    operands[1] = upper;
    operands[2] = step;
    for (int i = 0; i < count; i++) {
        operands[3 + i] = initial[i];
    }
    return tg_tile_begin_op(builder, TG_OP_FOR, operands, 3 + count);
}

tg_op *tg_tile_begin_while(tg_builder *builder, tg_value *const *initial, int count) {
    return tg_tile_begin_op(builder, TG_OP_WHILE, initial, count);
}

tg_op *tg_tile_begin_if(tg_builder *builder, tg_value *condition) {
    return tg_tile_begin_op(builder, TG_OP_IF, &condition, 1);
}

void tg_tile_next(tg_builder *builder, tg_op *op, tg_value *const *yields, int count) {
    if (op->region_count != 2) {
        tg_op_fail(builder->arena, op, "has no second region");
    }
    close_region(builder, op, &op->regions[0], yields, count);
    open_region(builder, op, &op->regions[1]);
}

tg_value **tg_tile_end(tg_builder *builder, tg_op *op, tg_value *const *yields, int count) {
    if (op->code == TG_OP_IF && count == 0 && current_region(builder) == &op->regions[0]) {
        tg_tile_next(builder, op, NULL, 0);
    }
    close_region(builder, op, &op->regions[op->region_count - 1], yields, count);
    for (int i = 0; i < count; i++) {
        TG_PUSH(builder->arena, &op->results, new_value(builder, op, tg_type_of(yields[i])));
    }
    tg_op_infer(builder->arena, builder->kernel, op, &no_type);
    return op->results.items;
}

// NULL stands for zeros.
static void add_indices(tg_builder *builder, operand_list *list, tg_value *const *indices,
                        int count) {
    tg_value *zero = !indices && count > 0 ? tg_tile_index(builder, 0) : NULL;
    for (int i = 0; i < count; i++) {
        list->items[list->count++] = indices ? indices[i] : zero;
    }
}

// A missing list adds nothing, which the typing rule then refuses.
static void add_extents(tg_builder *builder, operand_list *list, const tg_shape *shape,
                        tg_value *const *dynamic) {
    add_indices(builder, list, dynamic, dynamic ? tg_shape_dynamic_count(shape) : 0);
}

tg_value *tg_tile_buffer(tg_builder *builder, int number, tg_shape shape,
                         tg_value *const *dynamic) {
    operand_list operands = {0};
    add_extents(builder, &operands, &shape, dynamic);
    return tg_tile_append(builder, TG_OP_BUFFER, operands.items, operands.count,
                          &(tg_attributes){.number = number}, &(tg_type){.shape = shape});
}

tg_value *tg_tile_scratch(tg_builder *builder, tg_dtype dtype, tg_shape shape) {
    tg_type type = {.dtype = dtype, .shape = shape};
    return tg_tile_append(builder, TG_OP_SCRATCH, NULL, 0, &no_attributes, &type);
}

tg_value *tg_tile_view_slice(tg_builder *builder, tg_value *ref, tg_value *const *starts,
                             const int64_t *steps, uint32_t dropped, tg_shape shape,
                             tg_value *const *dynamic) {
    operand_list operands = {{ref}, 1};
    add_indices(builder, &operands, starts, ref->shape.rank);
    add_extents(builder, &operands, &shape, dynamic);
    tg_attributes attributes = {.steps = per_axis(builder, ref, steps, 1), .axis_set = dropped};
    return tg_tile_append(builder, TG_OP_VIEW_SLICE, operands.items, operands.count, &attributes,
                          &(tg_type){.shape = shape});
}

tg_value *tg_tile_view_as(tg_builder *builder, tg_value *ref, tg_dtype dtype, tg_shape shape) {
    tg_type type = {.dtype = dtype, .shape = shape};
    return tg_tile_append(builder, TG_OP_VIEW_AS, &ref, 1, &no_attributes, &type);
}

tg_value *tg_tile_view_strided(tg_builder *builder, tg_value *ref, tg_value *offset, int rank,
                               tg_value *const *extents, tg_value *const *strides) {
    if (rank > TG_MAX_RANK) {
        tg_arena_fail(builder->arena, TG_INVALID_ARGUMENT, "a view cannot have %d axes", rank);
    }
    operand_list operands = {{ref, offset}, 2};
    add_indices(builder, &operands, extents, rank);
    add_indices(builder, &operands, strides, rank);
    return tg_tile_append(builder, TG_OP_VIEW_STRIDED, operands.items, operands.count,
                          &no_attributes, &(tg_type){.shape.rank = rank});
}

tg_access tg_tile_window(tg_builder *builder, tg_value *ref, tg_value *const *starts) {
    operand_list indices = {0};
    add_indices(builder, &indices, starts, ref->shape.rank);
    tg_access access = {.ref = ref};
    for (int axis = 0; axis < ref->shape.rank; axis++) {
        access.indices[axis] = indices.items[axis];
        access.axes[axis] = (int8_t)axis;
    }
    return access;
}

static tg_value *append_access(tg_builder *builder, tg_opcode code, tg_attributes attributes,
                               const tg_access *access, tg_shape shape) {
    int rank = access->ref->shape.rank;
    operand_list operands = {{access->ref}, 1};
    add_indices(builder, &operands, access->indices, rank);
    if (access->value) {
        operands.items[operands.count++] = access->value;
    }
    if (access->value && access->mask) {
        operands.items[operands.count++] = access->mask;
    }
    attributes.axis_set = access->trusted & ((1U << rank) - 1);
    memcpy(attributes.axes, access->axes, (size_t)rank);
    return tg_tile_append(builder, code, operands.items, operands.count, &attributes,
                          &(tg_type){.shape = shape});
}

tg_value *tg_tile_load(tg_builder *builder, tg_access access, tg_shape shape) {
    if (!access.value) {
        access.value = tg_tile_number(builder, access.ref->dtype, 0);
    }
    return append_access(builder, TG_OP_LOAD, no_attributes, &access, shape);
}

void tg_tile_store(tg_builder *builder, tg_access access) {
    append_access(builder, TG_OP_STORE, no_attributes, &access, TG_SCALAR);
}

tg_value *tg_tile_atomic(tg_builder *builder, tg_math math, tg_access access) {
    return append_access(builder, TG_OP_ATOMIC, (tg_attributes){.math = math}, &access, TG_SCALAR);
}

tg_value *tg_tile_compare_swap(tg_builder *builder, tg_value *ref, tg_value *expected,
                               tg_value *desired) {
    return append_plain(builder, TG_OP_COMPARE_SWAP, (operand_list){{ref, expected, desired}, 3});
}

void tg_tile_prefetch(tg_builder *builder, tg_value *ref, tg_value *const *indices) {
    operand_list operands = {{ref}, 1};
    add_indices(builder, &operands, indices, ref->shape.rank);
    append_plain(builder, TG_OP_PREFETCH, operands);
}

void tg_tile_copy(tg_builder *builder, tg_value *source, tg_value *destination) {
    append_plain(builder, TG_OP_COPY, (operand_list){{source, destination}, 2});
}

void tg_tile_signal(tg_builder *builder, tg_value *semaphore, tg_value *amount) {
    append_plain(builder, TG_OP_SIGNAL, (operand_list){{semaphore, amount}, 2});
}

void tg_tile_wait(tg_builder *builder, tg_value *semaphore, tg_value *amount) {
    append_plain(builder, TG_OP_WAIT, (operand_list){{semaphore, amount}, 2});
}

static void append_report(tg_builder *builder, tg_opcode code, const char *message,
                          tg_value *const *operands, int count) {
    tg_attributes attributes = {
        .message = tg_arena_copy(builder->arena, message, (int64_t)strlen(message) + 1, 1)};
    tg_tile_append(builder, code, operands, count, &attributes, &no_type);
}

void tg_tile_check(tg_builder *builder, tg_value *condition, const char *message,
                   tg_value *const *values, int count) {
    tg_value **operands = TG_NEW(builder->arena, tg_value *, 1 + count);
    operands[0] = condition;
    for (int i = 0; i < count; i++) {
        operands[1 + i] = values[i];
    }
    append_report(builder, TG_OP_CHECK, message, operands, 1 + count);
}

void tg_tile_print(tg_builder *builder, const char *message, tg_value *const *values, int count) {
    append_report(builder, TG_OP_PRINT, message, values, count);
}
