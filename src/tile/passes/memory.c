// Expands the memory ops that emitters need not know into loads, stores and simpler atomics.
#include "base/integer.h"
#include "tile/passes/formula.h"
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

enum {
    // A copy moves at most this many elements at a time, in case they must be held on the way.
    COPY_ELEMENTS = 4096,
    // And this many along a last axis of unknown extent.
    COPY_ROW_ELEMENTS = 64,
};

// Open loops that move a tile over a shape.
typedef struct sweep {
    int loop_count;
    tg_op *loops[TG_MAX_RANK];
    tg_value *starts[TG_MAX_RANK];
} sweep;

// `whole` is a tile or a ref.
static sweep begin_sweep(tg_builder *b, const tg_value *whole, const tg_shape *tile) {
    sweep s = {0};
    tg_value *zero = tg_tile_index(b, 0);
    for (int axis = 0; axis < whole->shape.rank; axis++) {
        int64_t extent = whole->shape.extents[axis];
        s.starts[axis] = zero;
        if (extent != tile->extents[axis]) {
            tg_value *end = extent == TG_DYNAMIC ? tg_ref_dynamic_extent(whole, axis)
                                                 : tg_tile_index(b, extent);
            tg_value *step = tg_tile_index(b, tile->extents[axis]);
            tg_op *loop = tg_tile_begin_for(b, zero, end, step, NULL, 0);
            s.loops[s.loop_count++] = loop;
            s.starts[axis] = tg_tile_loop_index(loop);
        }
    }
    return s;
}

static void end_sweep(tg_builder *b, const sweep *s) {
    for (int i = s->loop_count - 1; i >= 0; i--) {
        tg_tile_end(b, s->loops[i], NULL, 0);
    }
}

static tg_shape copy_tile(const tg_shape *whole) {
    tg_shape tile = *whole;
    int64_t room = COPY_ELEMENTS;
    for (int axis = whole->rank - 1; axis >= 0; axis--) {
        int64_t extent = whole->extents[axis];
        if (extent == TG_DYNAMIC) {
            extent = axis == whole->rank - 1 ? COPY_ROW_ELEMENTS : 1;
        }
        tile.extents[axis] = tg_max(1, tg_min(extent, room));
        room /= tile.extents[axis];
    }
    return tile;
}

static void expand_copy(tg_builder *b, tg_value *source, tg_value *destination) {
    tg_shape tile = copy_tile(&destination->shape);
    sweep s = begin_sweep(b, destination, &tile);
    tg_access write = tg_tile_window(b, destination, s.starts);
    write.value = tg_tile_load(b, tg_tile_window(b, source, s.starts), tile);
    tg_tile_store(b, write);
    end_sweep(b, &s);
}

static tg_value *add_to_semaphore(tg_builder *b, tg_value *semaphore, tg_value *amount) {
    return tg_tile_atomic(b, TG_ADD, (tg_access){.ref = semaphore, .value = amount});
}

static void expand_wait(tg_builder *b, tg_value *semaphore, tg_value *amount) {
    tg_value *held = add_to_semaphore(b, semaphore, tg_tile_unary(b, TG_NEG, amount));
    tg_tile_check(b, tg_tile_binary(b, TG_LE, amount, held),
                  "waiting for {} from a semaphore that holds {}", (tg_value *[]){amount, held}, 2);
}

// Puts a tile where its elements can be picked one by one. A scalar stays as it is.
static tg_value *spill(tg_builder *b, tg_value *x) {
    if (x->shape.rank == 0) {
        return x;
    }
    tg_access write = tg_tile_window(b, tg_tile_scratch(b, x->dtype, x->shape), NULL);
    write.value = x;
    tg_tile_store(b, write);
    return write.ref;
}

static tg_value *cell_of(tg_builder *b, tg_value *ref, tg_value *const *position) {
    return tg_tile_view_slice(b, ref, position, NULL, (1U << ref->shape.rank) - 1, TG_SCALAR, NULL);
}

static tg_value *pick(tg_builder *b, tg_value *spilled, const sweep *s) {
    if (!spilled->is_ref) {
        return spilled;
    }
    return tg_tile_load(b, (tg_access){.ref = cell_of(b, spilled, s->starts)}, TG_SCALAR);
}

// The first guess is 0, which is also the answer for a cell that is masked or out of range.
static tg_value *swap_until_combined(tg_builder *b, tg_math math, tg_value *cell, tg_value *value,
                                     tg_value *mask) {
    tg_op *loop = tg_tile_begin_while(b, (tg_value *[]){like(b, value, 0), mask}, 2);
    tg_tile_next(b, loop, &loop->regions[0].parameters.items[1], 1);
    tg_value *guess = loop->regions[1].parameters.items[0];
    tg_value *seen = tg_tile_compare_swap(b, cell, guess, tg_tile_binary(b, math, guess, value));
    tg_value *seen_bits = tg_tile_bitcast(b, seen, TG_U16);
    tg_value *missed = tg_tile_binary(b, TG_NE, seen_bits, tg_tile_bitcast(b, guess, TG_U16));
    return tg_tile_end(b, loop, (tg_value *[]){seen, missed}, 2)[0];
}

static tg_value *expand_half_atomic(tg_builder *b, tg_math math, tg_access access) {
    int rank = access.ref->shape.rank;
    tg_shape shape = access.value->shape;
    tg_shape single = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        single.extents[axis] = 1;
    }
    for (int axis = 0; axis < rank; axis++) {
        access.indices[axis] = spill(b, access.indices[axis]);
    }
    tg_value *values = spill(b, access.value);
    tg_value *masks = access.mask ? spill(b, access.mask) : tg_tile_number(b, TG_BOOL, 1);
    tg_value *olds = tg_tile_scratch(b, access.ref->dtype, shape);

    sweep s = begin_sweep(b, olds, &single);
    tg_value *position[TG_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        position[axis] = pick(b, access.indices[axis], &s);
        if (access.axes[axis] != TG_NO_AXIS) {
            position[axis] = add(b, position[axis], s.starts[access.axes[axis]]);
        }
    }
    tg_value *value = pick(b, values, &s);
    tg_value *mask = pick(b, masks, &s);
    tg_value *old = swap_until_combined(b, math, cell_of(b, access.ref, position), value, mask);
    tg_tile_store(b, (tg_access){.ref = cell_of(b, olds, s.starts), .value = old});
    end_sweep(b, &s);
    return tg_tile_load(b, tg_tile_window(b, olds, NULL), shape);
}

static void expand(tg_rewriter *rewriter, const tg_op *op) {
    tg_builder *b = rewriter->builder;
    tg_value *const *operands = op->operands.items;
    tg_math math = op->attributes.math;
    if (op->code == TG_OP_COPY) {
        expand_copy(b, operands[0], operands[1]);
    } else if (op->code == TG_OP_SIGNAL) {
        add_to_semaphore(b, operands[0], operands[1]);
    } else if (op->code == TG_OP_WAIT) {
        expand_wait(b, operands[0], operands[1]);
    } else if (op->code == TG_OP_ATOMIC && is_half(operands[0]->dtype) && math != TG_SELECT) {
        tg_rewrite_replace_or_keep(rewriter, op, expand_half_atomic(b, math, tg_op_access(op)));
    } else {
        tg_rewrite_keep(rewriter, op);
    }
}

tg_kernel *tg_tile_expand_memory(tg_arena *arena, const tg_kernel *kernel) {
    return tg_tile_rewrite(arena, kernel, expand, NULL);
}
