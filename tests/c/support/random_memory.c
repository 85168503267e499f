// Random buffers, views and accesses.
#include "base/integer.h"
#include "support/random_kernel_parts.h"

enum {
    MAX_ROOT_ELEMENTS = 20000
};

static void fill(test_block *block, bool is_small) {
    tg_dtype dtype = block->dtype;
    for (int64_t i = 0; i < block->count; i++) {
        char *element = block->contents + i * tg_dtype_bytes(dtype);
        tg_scalar value =
            is_small ? tg_scalar_of(dtype, (double)between(-4, 4)) : test_random_scalar(dtype);
        tg_scalar_write(dtype, value, element);
        if (dtype == TG_BOOL) {
            *element = (char)(one_in(3) ? 0 : one_in(2) ? 1 : between(1, 255));
        }
    }
}

static random_root declare_buffer(generator *g, tg_dtype dtype, tg_shape shape, bool is_written,
                                  bool is_small) {
    fill(test_case_add_buffer(g->arena, &g->result, dtype, tg_shape_elements(&shape)), is_small);
    return (random_root){tg_tile_declare_buffer(g->b, dtype, is_written), NULL, dtype, shape,
                         is_written};
}

// Another buffer, over the memory of `root` but for its first few rows.
static random_root declare_alias(generator *g, random_root root, bool is_written) {
    test_buffer buffer = g->result.buffers.items[root.buffer];
    int group = g->b->kernel->buffers.items[root.buffer].alias_group;
    if (root.shape.rank > 0 && root.shape.extents[0] > 1) {
        root.shape.extents[0] -= between(0, 1);
    }
    int64_t count = tg_shape_elements(&root.shape);
    TG_PUSH(g->arena, &g->result.buffers,
            (test_buffer){buffer.block, buffer.first + between(0, buffer.count - count), count});
    root.buffer = tg_tile_declare_buffer(g->b, root.dtype, is_written);
    g->b->kernel->buffers.items[root.buffer].alias_group = group;
    return root;
}

// About as large as `shape`, and perhaps with another axis in front.
static tg_shape shape_around(const tg_shape *shape) {
    tg_shape around = {.rank = shape->rank < 5 && one_in(3), .extents = {between(1, 3)}};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t room = MAX_ROOT_ELEMENTS / tg_shape_elements(shape) / 8;
        int64_t slack = one_in(2) ? 0 : between(-1, tg_min(room, 3));
        around.extents[around.rank++] = one_in(60) ? 0 : tg_max(1, shape->extents[axis] + slack);
    }
    return around;
}

// `is_written` stays true for an alias that is only read, since its contents may change.
static random_root choose_root(generator *g, tg_dtype dtype, const tg_shape *shape, bool writes) {
    int64_t first = between(0, g->roots.count);
    for (int i = 0; i < g->roots.count; i++) {
        random_root root = g->roots.items[(first + i) % g->roots.count];
        if (root.dtype == dtype && root.shape.rank >= shape->rank && (root.is_written || !writes) &&
            !one_in(3)) {
            return root.is_written && !root.scratch && one_in(4) ? declare_alias(g, root, writes)
                                                                 : root;
        }
    }
    random_root root = declare_buffer(g, dtype, shape_around(shape), writes || one_in(2), false);
    TG_PUSH(g->arena, &g->roots, root);
    return root;
}

// Makes some extents dynamic.
static tg_shape hide_extents(generator *g, tg_shape shape, tg_value **out_dynamic) {
    bool hides = one_in(2);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (hides && one_in(2)) {
            *out_dynamic++ = random_known(g, shape.extents[axis]);
            shape.extents[axis] = TG_DYNAMIC;
        }
    }
    return shape;
}

static tg_value *ref_of(generator *g, const random_root *root, bool is_static) {
    if (root->scratch) {
        return root->scratch;
    }
    tg_value *dynamic[TG_MAX_RANK];
    tg_shape shape = is_static ? root->shape : hide_extents(g, root->shape, dynamic);
    return tg_tile_buffer(g->b, root->buffer, shape, dynamic);
}

static tg_value *random_start(generator *g) {
    if (one_in(40)) {
        return random_known(g, one_in(2) ? INT64_MIN + between(0, 3) : INT64_MAX - between(0, 3));
    }
    return one_in(2) ? random_known(g, 0) : random_index(g, one_in(3) ? -3 : 0, 2);
}

// `shape` has at most the rank of `ref`.
static tg_value *slice_to(generator *g, tg_value *ref, tg_shape shape, tg_value *const *dynamic) {
    tg_value *starts[TG_MAX_RANK];
    int64_t steps[TG_MAX_RANK];
    int8_t order[TG_MAX_RANK] = {0};
    random_permutation(ref->shape.rank, order);
    bool drops_first = !one_in(4);
    uint32_t dropped = 0;
    for (int axis = 0; axis < ref->shape.rank; axis++) {
        starts[axis] = one_in(2) ? random_known(g, 0) : random_start(g);
        steps[axis] = one_in(4) ? between(2, 3) : 1;
        dropped |= (uint32_t)((drops_first ? axis : order[axis]) < ref->shape.rank - shape.rank)
                   << axis;
    }
    return tg_tile_view_slice(g->b, ref, starts, steps, dropped, shape, dynamic);
}

// Of the root's rank. It may show an element twice only if it is not for writing.
static tg_value *strided_view(generator *g, const random_root *root, bool writes) {
    int rank = root->shape.rank;
    int8_t order[TG_MAX_RANK] = {0};
    random_permutation(rank, order);
    bool permutes = one_in(2);
    tg_value *extents[TG_MAX_RANK];
    tg_value *strides[TG_MAX_RANK];
    int64_t offset = 0;
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        int axis = permutes ? order[i] : i;
        int64_t extent = root->shape.extents[axis];
        int64_t direction = one_in(4) ? -1 : !writes && one_in(5) ? 0 : 1;
        offset += direction < 0 ? (extent - 1) * stride : 0;
        extents[axis] = random_known(g, extent);
        strides[axis] = random_known(g, direction * stride);
        stride *= extent;
    }
    tg_value *ref = ref_of(g, root, false);
    return tg_tile_view_strided(g->b, ref, random_known(g, offset), rank, extents, strides);
}

// Some rows of the root, perhaps past its end, with their extents in another order.
static tg_value *reshaped_view(generator *g, const random_root *root, tg_dtype dtype) {
    tg_value *ref = ref_of(g, root, true);
    tg_shape shape = root->shape;
    if (shape.rank > 0 && one_in(2)) {
        tg_value *starts[TG_MAX_RANK];
        for (int axis = 0; axis < shape.rank; axis++) {
            starts[axis] = axis == 0 ? random_start(g) : tg_tile_index(g->b, 0);
        }
        shape.extents[0] = tg_max(1, shape.extents[0] - between(0, 2));
        ref = tg_tile_view_slice(g->b, ref, starts, NULL, 0, shape, NULL);
    }
    tg_shape other = {.rank = shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        other.extents[axis] = shape.extents[(axis + 1) % shape.rank];
    }
    int ratio = tg_dtype_bytes(root->dtype) / tg_dtype_bytes(dtype);
    if (ratio > 1) {
        other.rank += other.rank == 0;
        other.extents[other.rank - 1] = ratio * (shape.rank ? other.extents[other.rank - 1] : 1);
    }
    return tg_tile_view_as(g->b, ref, dtype, other);
}

// A ref of at least the rank of `shape`. `out_known` gets its extents if none can be clipped.
static tg_value *choose_ref(generator *g, tg_dtype dtype, const tg_shape *shape, bool writes,
                            tg_shape *out_known) {
    out_known->rank = 0;
    tg_dtype other = random_dtype(g, TG_KIND_NUMBER);
    bool are_integers = tg_dtype_is(dtype, TG_KIND_INTEGER) && tg_dtype_is(other, TG_KIND_INTEGER);
    if (tg_dtype_bytes(other) >= tg_dtype_bytes(dtype) && (are_integers || !writes) && one_in(10)) {
        random_root root = are_integers
                               ? choose_root(g, other, shape, writes)
                               : declare_buffer(g, other, shape_around(shape), false, false);
        return reshaped_view(g, &root, dtype);
    }
    random_root root = choose_root(g, dtype, shape, writes);
    tg_value *ref = one_in(8) ? strided_view(g, &root, writes) : ref_of(g, &root, false);
    if (!one_in(4)) {
        *out_known = root.shape;
        return ref;
    }
    do {
        tg_shape view = shape_around(shape);
        tg_value *dynamic[TG_MAX_RANK];
        view = hide_extents(g, view.rank <= ref->shape.rank ? view : *shape, dynamic);
        ref = slice_to(g, ref, view, dynamic);
    } while (one_in(4));
    return ref;
}

static tg_value *gathered_indices(generator *g, const tg_shape *shape) {
    tg_value *indices = random_value(g, one_in(2) ? TG_I64 : TG_I32, *shape);
    indices = tg_tile_cast(g->b, indices, TG_I64);
    return one_in(3) ? indices : tg_tile_binary(g->b, TG_REM, indices, random_known(g, 5));
}

// Moves a window's start into range, and promises so.
static void trust_axis(generator *g, tg_access *access, int axis, int64_t last_start) {
    tg_value *start = tg_tile_binary(g->b, TG_MAX, access->indices[axis], tg_tile_index(g->b, 0));
    access->indices[axis] = one_in(2)
                                ? random_known(g, between(0, last_start))
                                : tg_tile_binary(g->b, TG_MIN, start, random_known(g, last_start));
    access->trusted |= 1U << axis;
}

// If `is_distinct`, each axis of the shape runs along an axis of its own, so no two elements meet.
static tg_access access_to(generator *g, tg_value *ref, const tg_shape *known,
                           const tg_shape *shape, bool is_distinct) {
    tg_access access = {.ref = ref};
    int rank = ref->shape.rank;
    int8_t order[TG_MAX_RANK] = {0};
    random_permutation(rank, order);
    bool permutes = one_in(5);
    bool trusts = known->rank > 0 && one_in(2);
    for (int axis = 0; axis < rank; axis++) {
        int along = (int)tg_max(TG_NO_AXIS, (permutes ? order[axis] : axis) - (rank - shape->rank));
        if ((!is_distinct || along == TG_NO_AXIS) && one_in(8)) {
            along = (int)between(TG_NO_AXIS, shape->rank - 1);
        }
        access.axes[axis] = (int8_t)along;
        access.indices[axis] = random_start(g);
        int64_t extent = along == TG_NO_AXIS ? 1 : shape->extents[along];
        if (trusts && extent <= known->extents[axis]) {
            trust_axis(g, &access, axis, known->extents[axis] - extent);
        } else if (along != TG_NO_AXIS && one_in(8)) {
            tg_value *iota = tg_tile_iota(g->b, TG_I64, *shape, along);
            iota =
                tg_tile_binary(g->b, TG_MUL, iota, random_known(g, one_in(2) ? -1 : between(1, 2)));
            access.indices[axis] =
                tg_tile_binary(g->b, TG_ADD, iota, random_index(g, -1, extent / 2));
            access.axes[axis] = TG_NO_AXIS;
        } else if (!is_distinct && g->fuel > 0 && one_in(8)) {
            g->fuel--;
            access.indices[axis] = gathered_indices(g, shape);
        }
    }
    if (one_in(5)) {
        access.mask = random_operand(g, TG_BOOL, *shape);
    }
    return access;
}

static tg_access choose_access(generator *g, tg_dtype dtype, const tg_shape *shape, bool writes,
                               bool is_distinct) {
    tg_shape known;
    tg_value *ref = choose_ref(g, dtype, shape, writes, &known);
    return access_to(g, ref, &known, shape, is_distinct);
}

tg_value *random_load(generator *g, tg_dtype dtype, tg_shape shape, bool is_small) {
    if (is_small) {
        random_root root = declare_buffer(g, dtype, shape_around(&shape), false, true);
        tg_value *ref = ref_of(g, &root, false);
        return tg_tile_load(g->b, access_to(g, ref, &root.shape, &shape, false), shape);
    }
    tg_access access = choose_access(g, dtype, &shape, false, false);
    access.value = one_in(5) ? random_operand(g, dtype, shape) : NULL;
    return tg_tile_load(g->b, access, shape);
}

// In a buffer of its own, since floats elsewhere may have bits that are not specified.
static tg_value *random_compare_swap(generator *g, tg_dtype dtype) {
    random_root root = declare_buffer(g, dtype, TG_SHAPE(2), true, true);
    const char *first = g->result.blocks.items[g->result.blocks.count - 1].contents;
    tg_value *cell = slice_to(g, ref_of(g, &root, false), TG_SCALAR, NULL);
    tg_value *expected = one_in(3) ? random_small(g, dtype, TG_SCALAR)
                                   : tg_tile_constant(g->b, dtype, tg_scalar_read(dtype, first));
    return tg_tile_compare_swap(g->b, cell, expected, random_settled(g, dtype, TG_SCALAR));
}

tg_value *random_atomic(generator *g, tg_dtype dtype, tg_shape shape) {
    if (shape.rank == 0 && one_in(2)) {
        return random_compare_swap(g, dtype);
    }
    tg_access access = choose_access(g, dtype, &shape, true, false);
    access.value = random_value(g, dtype, shape);
    return tg_tile_atomic(g->b, one_in(4) ? TG_SELECT : random_reduction(dtype), access);
}

void random_observe(generator *g, tg_value *value, bool is_approximate) {
    // Trips and programs that are near each other get rows of their own.
    tg_value *row = tg_tile_index(g->b, 0);
    TG_FOR_EACH (counter, &g->counters) {
        row = tg_tile_binary(g->b, TG_ADD, tg_tile_binary(g->b, TG_ADD, row, row), *counter);
    }
    int64_t rows = g->counters.count > 0 ? 4 : 1;
    tg_value *starts[TG_MAX_RANK] = {
        tg_tile_binary(g->b, TG_AND, row, tg_tile_index(g->b, rows - 1))};
    tg_shape shape = {.rank = 1, .extents = {rows}};
    for (int axis = 0; axis < value->shape.rank; axis++) {
        starts[shape.rank] = tg_tile_index(g->b, 0);
        shape.extents[shape.rank++] = value->shape.extents[axis];
    }
    random_root root = declare_buffer(g, value->dtype, shape, true, true);
    g->result.blocks.items[g->result.blocks.count - 1].is_approximate = is_approximate;

    tg_access access = tg_tile_window(g->b, ref_of(g, &root, false), starts);
    for (int axis = 0; axis < shape.rank; axis++) {
        access.axes[axis]--;
    }
    access.value = value;
    access.trusted = (uint32_t)test_random();
    tg_tile_store(g->b, access);
}

void random_store(generator *g) {
    tg_shape shape = random_shape(g);
    tg_value *value = random_value(g, random_dtype(g, TG_KIND_ANY), shape);
    tg_access access = choose_access(g, value->dtype, &shape, true, true);
    access.value = value;
    tg_tile_store(g->b, access);
}

// A load, and then a store to the same place or one nearby. What was loaded may be used later.
void random_update(generator *g) {
    tg_shape shape = random_shape(g);
    tg_dtype dtype = random_dtype(g, TG_KIND_ANY);
    tg_shape known;
    tg_value *ref = choose_ref(g, dtype, &shape, true, &known);
    tg_access access = access_to(g, ref, &known, &shape, true);
    tg_value *old = tg_tile_load(g->b, access, shape);
    TG_PUSH(g->arena, &g->values, old);
    tg_value *change = random_operand(g, dtype, shape);
    tg_access write = one_in(3) ? access_to(g, ref, &known, &shape, true) : access;
    write.value = tg_tile_binary(g->b, random_reduction(dtype), old, change);
    tg_tile_store(g->b, write);
    if (one_in(3)) {
        random_observe(g, one_in(2) ? old : tg_tile_load(g->b, access, shape), false);
    }
}

// Scratch is filled at once, or else, where it persists, in the first step alone.
void random_scratch(generator *g) {
    tg_shape shape = random_shape(g);
    tg_value *contents = random_value(g, random_dtype(g, TG_KIND_ANY), shape);
    tg_access access = tg_tile_window(g->b, tg_tile_scratch(g->b, contents->dtype, shape), NULL);
    access.value = contents;
    tg_value *steps = tg_tile_index(g->b, 0);
    for (int axis = 0; axis < g->b->kernel->grid.count && g->b->open.count == 1; axis++) {
        if (g->b->kernel->grid.items[axis].is_ordered) {
            steps = tg_tile_binary(g->b, TG_ADD, steps, tg_tile_program_id(g->b, axis));
        }
    }
    tg_op *first =
        tg_tile_begin_if(g->b, tg_tile_binary(g->b, TG_EQ, steps, tg_tile_index(g->b, 0)));
    tg_tile_store(g->b, access);
    tg_tile_end(g->b, first, NULL, 0);
    TG_PUSH(g->arena, &g->roots, (random_root){0, access.ref, contents->dtype, shape, true});
    TG_PUSH(g->arena, &g->values, tg_tile_load(g->b, access, shape));
}

void random_copy(generator *g) {
    tg_shape shape = random_shape(g);
    tg_dtype dtype = random_dtype(g, TG_KIND_ANY);
    // One of the two is new, so they do not overlap.
    int64_t fresh = between(0, 1);
    random_root roots[2];
    roots[1 - fresh] = choose_root(g, dtype, &shape, fresh == 0);
    roots[fresh] = declare_buffer(g, dtype, shape_around(&shape), true, false);
    tg_value *dynamic[TG_MAX_RANK];
    tg_shape stated = hide_extents(g, shape, dynamic);
    tg_value *source = slice_to(g, ref_of(g, &roots[0], false), stated, dynamic);
    tg_tile_copy(g->b, source, slice_to(g, ref_of(g, &roots[1], false), stated, dynamic));
    TG_PUSH(g->arena, &g->roots, roots[fresh]);
}

void random_semaphore(generator *g) {
    random_root root = declare_buffer(g, TG_I32, TG_SCALAR, true, true);
    tg_value *semaphore = ref_of(g, &root, true);
    tg_tile_signal(g->b, semaphore, tg_tile_cast(g->b, random_known(g, between(6, 9)), TG_I32));
    tg_value *amount = tg_tile_cast(g->b, random_known(g, between(0, 4)), TG_I32);
    tg_tile_append(g->b, TG_OP_AWAIT, (tg_value *[]){semaphore, amount}, 2, &(tg_attributes){0},
                   &(tg_type){0});
    tg_tile_wait(g->b, semaphore, amount);
}

void random_prefetch(generator *g) {
    tg_shape shape = random_shape(g);
    tg_shape known;
    tg_value *ref = choose_ref(g, random_dtype(g, TG_KIND_ANY), &shape, false, &known);
    tg_value *indices[TG_MAX_RANK];
    for (int axis = 0; axis < ref->shape.rank; axis++) {
        indices[axis] = random_index(g, -1000, 1000);
    }
    tg_tile_prefetch(g->b, ref, indices);
}
