// Reads and writes memory at a point, by the cheapest means that the indices allow: a scalar, a
// whole vector, a run or a mask of its lanes, a strided vector, or a gather.
#include "emit/cpu/emitter.h"

static tg_dtype dtype_in_memory(const tg_lane_place *where) {
    return where->memory->dtype == TG_BOOL ? TG_U8 : where->memory->dtype;
}

// A call of the helper that moves the place's lanes, with `vector` as its last argument: what is
// stored, or what a load gives for the lanes that it skips.
static const tg_term *move_vector(tg_emitter *emitter, const tg_lane_place *where,
                                  tg_element vector, bool is_store) {
    tg_code_writer *code = emitter->code;
    tg_dtype dtype = dtype_in_memory(where);
    const tg_term *low = tg_sum_term(code, where->low);
    const tg_term *high = tg_sum_term(code, where->high);
    if (where->condition) {
        high = tg_code_define(code, "i64", "$ ? $ : 0", where->condition, high);
    }
    bool is_whole =
        !where->condition && tg_sum_is(where->low, 0) && tg_sum_is(where->high, emitter->lanes);
    bool is_irregular = where->lanes || where->offset.form != TG_FORM_LINEAR;
    bool is_contiguous = !is_irregular && tg_sum_is(where->offset.step, 1);
    if (is_whole && is_contiguous && !is_store) {
        return tg_code_literal(code, "@($)", tg_emit_helper(emitter, "load", dtype, true),
                               tg_emit_address(emitter, where));
    }

    const tg_term *value = tg_emit_term(emitter, tg_emit_cast(emitter, vector, dtype), true);
    if (is_irregular) {
        const tg_term *mask = tg_code_define(code, "vbool", "prefix($) & ~prefix($)", high, low);
        if (where->lanes) {
            mask = tg_code_define(code, "vbool", "$ & $", mask, where->lanes);
        }
        if (where->offset.form == TG_FORM_LINEAR && tg_sum_is(where->offset.step, 1)) {
            return tg_code_literal(
                code, "@($, @($), $)",
                tg_emit_helper(emitter, is_store ? "store_masked" : "load_masked", dtype, true),
                tg_emit_address(emitter, where), tg_emit_helper(emitter, "bits", TG_BOOL, true),
                mask, value);
        }
        const char *name = tg_emit_helper(emitter, is_store ? "scatter" : "gather", dtype, true);
        return tg_code_literal(code, "@($, $, $, $)", name, where->memory->pointer,
                               tg_emit_term(emitter, where->offset, true), mask, value);
    }
    const tg_term *address = tg_emit_address(emitter, where);
    if (!is_contiguous) {
        const char *name =
            tg_emit_helper(emitter, is_store ? "store_strided" : "load_strided", dtype, true);
        return tg_code_literal(code, "@($, $, $, $, $)", name, address,
                               tg_sum_term(code, where->offset.step), low, high, value);
    }
    if (is_whole) {
        return tg_code_literal(code, "@($, $)", tg_emit_helper(emitter, "store", dtype, true),
                               address, value);
    }
    const char *name = tg_emit_helper(emitter, is_store ? "store_part" : "load_part", dtype, true);
    return tg_code_literal(code, "@($, $, $, $)", name, address, low, high, value);
}

static tg_element read_place(tg_emitter *emitter, const tg_lane_place *where, tg_element skipped) {
    tg_code_writer *code = emitter->code;
    tg_dtype dtype = dtype_in_memory(where);
    bool is_vector = where->is_vector || (where->condition && !tg_emit_is_uniform(skipped));
    const char *type = tg_cpu_type(dtype, is_vector);
    const tg_term *term = NULL;
    if (is_vector) {
        term = tg_code_read(code, type, "$", move_vector(emitter, where, skipped, false));
    } else if (where->condition) {
        term = tg_code_read(code, type, "$ ? *$ : $", where->condition,
                            tg_emit_address(emitter, where), tg_emit_term(emitter, skipped, false));
    } else {
        term = tg_code_read(code, type, "*$", tg_emit_address(emitter, where));
    }
    return tg_emit_cast(emitter, tg_emit_element(emitter, dtype, term, is_vector),
                        where->memory->dtype);
}

static const tg_term *condition_of(tg_emitter *emitter, const tg_lane_place *where) {
    return where->condition ? where->condition : tg_code_integer(emitter->code, 1);
}

static void write_place(tg_emitter *emitter, const tg_lane_place *where, tg_element value) {
    if (where->is_vector || !tg_emit_is_uniform(value)) {
        tg_code_line(emitter->code, "$;", move_vector(emitter, where, value, true));
        return;
    }
    tg_code_line(emitter->code, "if ($) *$ = $;", condition_of(emitter, where),
                 tg_emit_address(emitter, where), tg_emit_term(emitter, value, false));
}

tg_element tg_cpu_read(tg_emitter *emitter, const tg_memory *tile, const tg_point *point) {
    tg_lane_place where = tg_emit_locate_in_tile(emitter, tile, point);
    if (tg_sum_is(where.offset.step, 1)) {
        where.high = tg_sum_constant(emitter->code, emitter->lanes);
    }
    return read_place(emitter, &where,
                      tg_emit_constant(emitter, tile->dtype, tg_scalar_of(tile->dtype, 0)));
}

void tg_cpu_write(tg_emitter *emitter, const tg_memory *tile, const tg_point *point,
                  tg_element value) {
    tg_lane_place where = tg_emit_locate_in_tile(emitter, tile, point);
    if (point->lane_axis == tile->padded_axis) {
        where.high = tg_sum_constant(emitter->code, emitter->lanes);
    }
    write_place(emitter, &where, value);
}

tg_element tg_cpu_load(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_access access = tg_op_access(op);
    tg_lane_place where = tg_emit_locate(emitter, &access, point, true);
    return read_place(emitter, &where, tg_emit_value(emitter, access.value, point));
}

static void store_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const tg_access *access = context;
    tg_element value = tg_emit_value(emitter, access->value, point);
    tg_lane_place where = tg_emit_locate(emitter, access, point, false);
    write_place(emitter, &where, value);
}

void tg_cpu_store(tg_emitter *emitter, const tg_op *op) {
    tg_access access = tg_op_access(op);
    const tg_memory *memory = emitter->bindings[access.ref->id].memory;
    const tg_shape *shape = &access.value->shape;
    if (emitter->storage[access.value->id].in_registers &&
        !emitter->storage[access.value->id].in_memory) {
        for (int64_t i = 0; i < tg_storage_vectors(shape, emitter->lanes); i++) {
            store_point(emitter, tg_cpu_register_point(emitter, shape, i), &access);
        }
        return;
    }
    tg_nest nest = {.shape = shape,
                    .lane_axis = tg_storage_lane_axis(shape),
                    .body = store_point,
                    .context = &access,
                    .computed = access.value};
    // What a window would drop past the end of the ref is not even computed.
    for (int i = 0; i < memory->rank; i++) {
        if (access.axes[i] != TG_NO_AXIS && access.indices[i]->shape.rank == 0 &&
            !(access.trusted & 1U << i)) {
            nest.bounds[access.axes[i]] = tg_sum_sub(emitter->code, memory->extents[i],
                                                     tg_emit_index_of(emitter, access.indices[i]));
        }
    }
    tg_cpu_nest(emitter, &nest);
}

tg_element tg_cpu_atomic(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_code_writer *code = emitter->code;
    tg_access access = tg_op_access(op);
    tg_dtype dtype = access.ref->dtype;
    const char *type = tg_cpu_type(dtype, false);
    tg_lane_place where = tg_emit_locate(emitter, &access, point, false);
    const tg_term *address = tg_emit_address(emitter, &where);
    tg_element value = tg_emit_value(emitter, access.value, point);

    const tg_term *old = tg_code_variable(code, type, "0");
    tg_code_open_branch(code, "if ($)", condition_of(emitter, &where));
    tg_code_line(code, "__atomic_load($, &$, __ATOMIC_RELAXED);", address, old);
    tg_code_open_branch(code, "for (;;)");
    if (op->attributes.math != TG_SELECT) {
        tg_element seen = tg_emit_element(emitter, dtype_in_memory(&where),
                                          tg_code_variable(code, type, "$", old), false);
        value =
            tg_emit_binary(emitter, op->attributes.math, tg_emit_cast(emitter, seen, dtype), value);
    }
    const tg_term *next = tg_code_variable(code, type, "$", tg_emit_term(emitter, value, false));
    tg_code_line(
        code,
        "if (__atomic_compare_exchange($, &$, &$, 1, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) break;",
        address, old, next);
    tg_code_close(code);
    tg_code_close(code);
    return tg_emit_cast(emitter, tg_emit_element(emitter, dtype_in_memory(&where), old, false),
                        dtype);
}

tg_element tg_cpu_compare_swap(tg_emitter *emitter, const tg_op *op) {
    tg_code_writer *code = emitter->code;
    const tg_point *point = tg_emit_point(emitter);
    tg_lane_place where =
        tg_emit_place(emitter, emitter->bindings[op->operands.items[0]->id].memory, point);
    const tg_term *terms[2];
    for (int i = 0; i < 2; i++) {
        tg_element operand = tg_emit_value(emitter, op->operands.items[1 + i], point);
        terms[i] = tg_code_variable(code, tg_cpu_type(operand.dtype, false), "$",
                                    tg_emit_term(emitter, operand, false));
    }
    tg_code_line(code,
                 "if ($) __atomic_compare_exchange($, &$, &$, 0, __ATOMIC_SEQ_CST, "
                 "__ATOMIC_SEQ_CST); else $ = 0;",
                 condition_of(emitter, &where), where.memory->pointer, terms[0], terms[1],
                 terms[0]);
    return tg_emit_cast(emitter, tg_emit_element(emitter, dtype_in_memory(&where), terms[0], false),
                        where.memory->dtype);
}

void tg_cpu_await(tg_emitter *emitter, const tg_op *op) {
    const tg_point *point = tg_emit_point(emitter);
    tg_lane_place where =
        tg_emit_place(emitter, emitter->bindings[op->operands.items[0]->id].memory, point);
    tg_element amount = tg_emit_value(emitter, op->operands.items[1], point);
    tg_code_line(emitter->code, "if (($) && reporter->await(reporter, $, $)) return 1;",
                 condition_of(emitter, &where), where.memory->pointer,
                 tg_emit_term(emitter, amount, false));
}

// Into the second-level cache: what is fetched ahead is too large for the first.
static void prefetch_place(tg_emitter *emitter, const tg_lane_place *where) {
    tg_code_line(emitter->code, "__builtin_prefetch($, 0, 2);", tg_emit_address(emitter, where));
}

void tg_cpu_prefetch(tg_emitter *emitter, const tg_op *op) {
    const tg_point *point = tg_emit_point(emitter);
    tg_lane_place where =
        tg_emit_place(emitter, emitter->bindings[op->operands.items[0]->id].memory, point);
    for (int i = 0; i < where.memory->rank; i++) {
        tg_emit_advance(emitter, &where, i,
                        tg_emit_value(emitter, op->operands.items[1 + i], point));
    }
    prefetch_place(emitter, &where);
}

void tg_cpu_prefetch_load(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_access access = tg_op_access(op);
    access.mask = NULL;
    tg_lane_place where = tg_emit_locate(emitter, &access, point, true);
    prefetch_place(emitter, &where);
}
