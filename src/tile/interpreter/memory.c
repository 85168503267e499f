// The interpreter's refs and accesses.
#include <string.h>

#include "base/integer.h"
#include "tile/interpreter/machine.h"

// Offsets and strides are in bytes, and wrap, since a view may start anywhere.
typedef struct machine_ref {
    char *memory;
    int64_t memory_bytes;
    uint64_t offset;
    uint64_t strides[TG_MAX_RANK];
    tg_shape shape;               // As stated, with dynamic extents filled in.
    int64_t clipped[TG_MAX_RANK]; // How much of each extent is in range.
    bool is_void;                 // Nothing is.
} machine_ref;

static int64_t index_of(tg_machine *m, const tg_value *index) {
    return (int64_t)tg_machine_bits(m, index, 0);
}

static void take_shape(tg_machine *m, machine_ref *ref, const tg_value *value) {
    ref->shape = value->shape;
    uint64_t stride = (uint64_t)tg_dtype_bytes(value->dtype);
    for (int axis = value->shape.rank - 1; axis >= 0; axis--) {
        int64_t *extent = &ref->shape.extents[axis];
        if (*extent == TG_DYNAMIC) {
            *extent = tg_max(0, index_of(m, tg_ref_dynamic_extent(value, axis)));
        }
        ref->clipped[axis] = *extent;
        ref->strides[axis] = stride;
        stride *= (uint64_t)*extent;
    }
}

static void slice(tg_machine *m, const tg_op *op, const machine_ref *whole, machine_ref *view) {
    for (int axis = 0, kept = 0; axis < whole->shape.rank; axis++) {
        int64_t start = index_of(m, op->operands.items[1 + axis]);
        int64_t left = start < 0 ? 0 : tg_max(0, whole->clipped[axis] - start);
        int64_t step = op->attributes.steps[axis];
        view->offset += (uint64_t)start * whole->strides[axis];
        view->is_void |= start < 0;
        if (tg_axis_is_in(op->attributes.axis_set, axis)) {
            view->is_void |= left == 0;
        } else {
            view->clipped[kept] = tg_min(view->clipped[kept], tg_ceil_div(left, step));
            view->strides[kept++] = whole->strides[axis] * (uint64_t)step;
        }
    }
}

static void make_view(tg_machine *m, const tg_op *op, machine_ref *view) {
    const machine_ref *whole = m->refs[op->operands.items[0]->id];
    view->memory = whole->memory;
    view->memory_bytes = whole->memory_bytes;
    view->offset = whole->offset;
    view->is_void = whole->is_void;
    if (op->code == TG_OP_VIEW_SLICE) {
        slice(m, op, whole, view);
    } else if (op->code == TG_OP_VIEW_AS) {
        for (int axis = 0; axis < whole->shape.rank; axis++) {
            view->is_void |= whole->clipped[axis] < whole->shape.extents[axis];
        }
    } else {
        uint64_t bytes = (uint64_t)tg_dtype_bytes(op->results.items[0]->dtype);
        tg_value *const *strides = op->operands.items + 2 + view->shape.rank;
        view->offset += tg_machine_bits(m, op->operands.items[1], 0) * bytes;
        for (int axis = 0; axis < view->shape.rank; axis++) {
            view->strides[axis] = tg_machine_bits(m, strides[axis], 0) * bytes;
        }
    }
}

static void make_ref(tg_machine *m, const tg_op *op) {
    const tg_value *value = op->results.items[0];
    if (!m->refs[value->id]) {
        m->refs[value->id] = TG_NEW(m->arena, machine_ref, 1);
    }
    machine_ref *ref = m->refs[value->id];
    take_shape(m, ref, value);
    if (op->code == TG_OP_BUFFER) {
        ref->memory = m->launch->buffers[op->attributes.number];
        ref->memory_bytes = m->launch->buffer_bytes[op->attributes.number];
    } else if (op->code != TG_OP_SCRATCH) {
        make_view(m, op, ref);
    } else if (m->depth > 0 || m->is_first_step) {
        ref->memory_bytes = tg_shape_elements(&value->shape) * tg_dtype_bytes(value->dtype);
        ref->memory = ref->memory ? ref->memory : TG_NEW(m->arena, char, ref->memory_bytes);
        memset(ref->memory, 0xff, (size_t)ref->memory_bytes);
    }
}

// NULL if the position is out of range.
static char *locate(tg_machine *m, const tg_op *op, const tg_value *value, const int64_t *position,
                    uint32_t trusted) {
    const machine_ref *ref = m->refs[value->id];
    uint64_t offset = ref->offset;
    uint32_t outside = 0;
    for (int axis = 0; axis < ref->shape.rank; axis++) {
        outside |= (uint32_t)(position[axis] < 0 || position[axis] >= ref->clipped[axis]) << axis;
        offset += (uint64_t)position[axis] * ref->strides[axis];
    }
    if (ref->is_void || (outside & ~trusted)) {
        return NULL;
    }
    if (outside) {
        tg_machine_fail(m, op, TG_FAILED_PRECONDITION, "a trusted position is out of range");
    }
    if ((int64_t)offset < 0 || (int64_t)offset > ref->memory_bytes - tg_dtype_bytes(value->dtype)) {
        tg_machine_fail(m, op, TG_FAILED_PRECONDITION, "an access is outside its buffer");
    }
    return ref->memory + offset;
}

static uint64_t read_cell(const char *cell, tg_dtype dtype) {
    uint64_t bits = 0;
    if (cell) {
        memcpy(&bits, cell, (size_t)tg_dtype_bytes(dtype));
    }
    return dtype == TG_BOOL ? bits != 0 : bits;
}

static void write_cell(char *cell, tg_dtype dtype, uint64_t bits) {
    if (cell) {
        memcpy(cell, &bits, (size_t)tg_dtype_bytes(dtype));
    }
}

// Gives the old bits.
static uint64_t update_cell(char *cell, tg_dtype dtype, tg_math math, uint64_t bits) {
    uint64_t old = read_cell(cell, dtype);
    if (math != TG_SELECT) {
        tg_scalar operands[] = {tg_scalar_read(dtype, &old), tg_scalar_read(dtype, &bits)};
        tg_scalar_write(dtype, tg_math_evaluate(math, dtype, operands), &bits);
    }
    write_cell(cell, dtype, bits);
    return old;
}

static char *locate_element(tg_machine *m, const tg_op *op, const tg_access *access,
                            const tg_shape *shape, int64_t i) {
    if (access->mask && !tg_machine_bits(m, access->mask, i)) {
        return NULL;
    }
    int64_t coordinates[TG_MAX_RANK];
    int64_t position[TG_MAX_RANK] = {0};
    tg_machine_coordinates(shape, i, coordinates);
    for (int axis = 0; axis < access->ref->shape.rank; axis++) {
        int64_t along = access->axes[axis] == TG_NO_AXIS ? 0 : coordinates[access->axes[axis]];
        position[axis] = (int64_t)(tg_machine_bits(m, access->indices[axis], i) + (uint64_t)along);
    }
    return locate(m, op, access->ref, position, access->trusted);
}

static void run_access(tg_machine *m, const tg_op *op) {
    tg_access access = tg_op_access(op);
    tg_dtype dtype = access.ref->dtype;
    const tg_value *tile = op->code == TG_OP_STORE ? access.value : op->results.items[0];
    for (int64_t i = 0, count = tg_shape_elements(&tile->shape); i < count; i++) {
        char *cell = locate_element(m, op, &access, &tile->shape, i);
        uint64_t value = tg_machine_bits(m, access.value, i);
        if (op->code == TG_OP_STORE) {
            write_cell(cell, dtype, value);
        } else if (op->code == TG_OP_LOAD) {
            tg_machine_tile(m, tile)[i] = cell ? read_cell(cell, dtype) : value;
        } else {
            tg_machine_tile(m, tile)[i] = update_cell(cell, dtype, op->attributes.math, value);
        }
    }
}

static void run_copy(tg_machine *m, const tg_op *op) {
    const tg_value *source = op->operands.items[0];
    const tg_value *destination = op->operands.items[1];
    const tg_shape *shape = &m->refs[destination->id]->shape;
    for (int64_t i = 0, count = tg_shape_elements(shape); i < count; i++) {
        int64_t position[TG_MAX_RANK];
        tg_machine_coordinates(shape, i, position);
        uint64_t bits = read_cell(locate(m, op, source, position, 0), source->dtype);
        write_cell(locate(m, op, destination, position, 0), source->dtype, bits);
    }
}

// For the ops on a ref of rank 0.
static void run_on_cell(tg_machine *m, const tg_op *op) {
    tg_value *const *operands = op->operands.items;
    tg_dtype dtype = operands[0]->dtype;
    char *cell = locate(m, op, operands[0], (int64_t[TG_MAX_RANK]){0}, 0);
    uint64_t old = read_cell(cell, dtype);
    uint64_t given = tg_machine_bits(m, operands[1], 0);
    if (op->code == TG_OP_COMPARE_SWAP) {
        bool matches = cell && memcmp(cell, &given, (size_t)tg_dtype_bytes(dtype)) == 0;
        write_cell(matches ? cell : NULL, dtype, tg_machine_bits(m, operands[2], 0));
        tg_machine_tile(m, op->results.items[0])[0] = old;
        return;
    }
    if (op->code == TG_OP_WAIT && (int32_t)old < (int32_t)given) {
        tg_machine_fail(m, op, TG_INVALID_ARGUMENT,
                        tg_arena_format(m->arena, "waiting for %d from a semaphore that holds %d",
                                        (int32_t)given, (int32_t)old));
    }
    write_cell(cell, dtype, op->code == TG_OP_WAIT ? old - given : old + given);
}

void tg_machine_run_memory_op(tg_machine *m, const tg_op *op) {
    if (op->code <= TG_OP_VIEW_STRIDED) {
        make_ref(m, op);
    } else if (op->code <= TG_OP_ATOMIC) {
        run_access(m, op);
    } else if (op->code == TG_OP_COPY) {
        run_copy(m, op);
    } else if (op->code != TG_OP_PREFETCH && op->code != TG_OP_AWAIT) {
        run_on_cell(m, op);
    }
}
