// Atomics. All but plain sums are loops of compare-and-swap, which every dialect has.
#include "emit/gpu/emitter.h"

static const char *atomic_helper(tg_emitter *emitter, const char *name, tg_dtype dtype,
                                 const tg_memory *memory) {
    return tg_emit_request(
        emitter,
        (tg_helper_request){.name = name, .dtype = dtype, .is_local = memory->block.is_local});
}

static void require_wide_atomics(tg_emitter *emitter) {
    const char *pragma = emitter->group->dialect->wide_atomics_pragma;
    if (!emitter->target->group.has_wide_atomics) {
        tg_arena_fail(emitter->arena, TG_UNIMPLEMENTED, "the device has no atomics on 64 bits");
    }
    if (pragma && tg_emit_claim(emitter, pragma)) {
        tg_text_format(emitter->arena, &emitter->helpers, "%s", pragma);
    }
}

static tg_dtype bits_dtype(const tg_lane_place *where) {
    return tg_gpu_integer_like(where->memory->dtype, false);
}

static const tg_term *to_bits(tg_emitter *emitter, const tg_lane_place *where, tg_element x) {
    x = (x.dtype == TG_BOOL ? tg_emit_cast : tg_gpu_bitcast)(emitter, x, bits_dtype(where));
    return tg_emit_term(emitter, x, false);
}

// Of a variable as it is now.
static tg_element from_bits(tg_emitter *emitter, const tg_lane_place *where,
                            const tg_term *variable) {
    tg_dtype dtype = where->memory->dtype;
    const tg_term *copy =
        tg_code_variable(emitter->code, tg_gpu_type(emitter, bits_dtype(where), 1), "$", variable);
    return (dtype == TG_BOOL ? tg_emit_cast : tg_gpu_bitcast)(
        emitter, tg_emit_element(emitter, bits_dtype(where), copy, false), dtype);
}

// A call that gives the old bits.
static const tg_term *swap(tg_emitter *emitter, const tg_lane_place *where, const tg_term *expected,
                           const tg_term *desired) {
    tg_memory words = *where->memory;
    words.dtype = bits_dtype(where);
    int bytes = tg_dtype_bytes(words.dtype);
    if (bytes == 8) {
        require_wide_atomics(emitter);
    }
    const char *name =
        atomic_helper(emitter, bytes < 4 ? "swap_part" : "swap", words.dtype, &words);
    return tg_code_literal(emitter->code, "@((@)$, $, $)", name,
                           tg_gpu_pointer_type(emitter, &words), tg_emit_address(emitter, where),
                           expected, desired);
}

// Opens a branch for a place that takes part, and gives a variable for its old bits.
static const tg_term *begin_update(tg_emitter *emitter, const tg_lane_place *where) {
    tg_code_writer *code = emitter->code;
    const tg_term *old = tg_code_variable(code, tg_gpu_type(emitter, bits_dtype(where), 1), "0");
    tg_code_open_branch(code, "if ($)",
                        where->condition ? where->condition : tg_code_integer(code, 1));
    tg_gpu_touch(emitter, where->memory, true);
    return old;
}

// The first guess is 0, since a plain read would race with the other updates.
static void swap_until_combined(tg_emitter *emitter, const tg_lane_place *where, tg_math math,
                                tg_element value, const tg_term *old) {
    tg_code_writer *code = emitter->code;
    tg_code_open_branch(code, "for (;;)");
    const tg_term *guess =
        tg_code_variable(code, tg_gpu_type(emitter, bits_dtype(where), 1), "$", old);
    if (math != TG_SELECT) {
        value = tg_emit_binary(emitter, math, from_bits(emitter, where, guess), value);
    }
    tg_code_line(code, "$ = $;", old, swap(emitter, where, guess, to_bits(emitter, where, value)));
    tg_code_line(code, "if ($ == $) break;", old, guess);
    tg_code_close(code);
}

static tg_element update(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_code_writer *code = emitter->code;
    tg_access access = tg_op_access(op);
    tg_lane_place where = tg_emit_locate(emitter, &access, point, false);
    tg_element value = tg_emit_value(emitter, access.value, point);
    const tg_term *old = begin_update(emitter, &where);
    if (op->attributes.math == TG_ADD && tg_dtype_bytes(value.dtype) == 4 &&
        (value.dtype != TG_F32 || emitter->group->dialect->adds_floats)) {
        const char *add = atomic_helper(emitter, "fetch_add", value.dtype, where.memory);
        const tg_term *address = tg_emit_address(emitter, &where);
        const tg_term *seen = tg_code_variable(code, tg_gpu_type(emitter, value.dtype, 1),
                                               "@($, $)", add, address, value.term);
        tg_code_line(code, "$ = $;", old,
                     to_bits(emitter, &where, tg_emit_element(emitter, value.dtype, seen, false)));
    } else {
        swap_until_combined(emitter, &where, op->attributes.math, value, old);
    }
    tg_code_close(code);
    return from_bits(emitter, &where, old);
}

static tg_element swap_once(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_value *const *operands = op->operands.items;
    tg_lane_place where = tg_emit_place(emitter, emitter->bindings[operands[0]->id].memory, point);
    const tg_term *expected = to_bits(emitter, &where, tg_emit_value(emitter, operands[1], point));
    const tg_term *desired = to_bits(emitter, &where, tg_emit_value(emitter, operands[2], point));
    const tg_term *old = begin_update(emitter, &where);
    tg_code_line(emitter->code, "$ = $;", old, swap(emitter, &where, expected, desired));
    tg_code_close(emitter->code);
    return from_bits(emitter, &where, old);
}

// A scalar that is exchanged, or whose old value matters, may be a lock or a ticket. Then the
// program's other accesses keep to their side of it.
static tg_element act(tg_emitter *emitter, const tg_point *point, void *context) {
    const tg_op *op = context;
    const tg_value *result = op->results.items[0];
    bool may_lock = result->shape.rank == 0 &&
                    tg_ref_root(op->operands.items[0])->code == TG_OP_BUFFER &&
                    (op->code == TG_OP_COMPARE_SWAP || op->attributes.math == TG_SELECT ||
                     emitter->storage[result->id].last > 0);
    if (may_lock) {
        tg_gpu_touch_buffers(emitter);
        tg_code_line(emitter->code, "@", emitter->group->dialect->fence);
    }
    tg_element old = (op->code == TG_OP_ATOMIC ? update : swap_once)(emitter, op, point);
    if (may_lock) {
        tg_code_line(emitter->code, "@", emitter->group->dialect->fence);
    }
    return old;
}

typedef struct job {
    const tg_op *op;
    const tg_memory *shared; // Through which the others learn a scalar, or NULL.
} job;

static void run_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const job *work = context;
    tg_element old = act(emitter, point, (void *)work->op);
    if (work->shared) {
        tg_gpu_write(emitter, work->shared, point, old);
    }
}

void tg_gpu_atomic(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    const tg_layout *layout = emitter->group->plans[result->id].layout;
    bool is_used = emitter->storage[result->id].last > 0;
    if (is_used && result->shape.rank > 0) {
        tg_gpu_define(emitter, result, act, (void *)op);
        return;
    }
    if (emitter->group->is_alone) {
        emitter->bindings[result->id].element = act(emitter, tg_emit_point(emitter), (void *)op);
        return;
    }
    job work = {op, is_used ? tg_gpu_borrow(emitter, result->dtype, &result->shape) : NULL};
    tg_gpu_run(emitter,
               &(tg_gpu_nest){
                   .layout = layout, .is_for_owners = true, .body = run_point, .context = &work});
    if (is_used) {
        tg_gpu_step(emitter);
        emitter->bindings[result->id].element =
            tg_gpu_read(emitter, work.shared, tg_emit_point(emitter));
    }
}
