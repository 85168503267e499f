// Reads and writes memory at a point, by the cheapest means that the indices allow: a scalar, a
// whole vector, some of its lanes at any stride, or a gather.
#include "emit/gpu/emitter.h"

static tg_dtype dtype_in_memory(const tg_lane_place *where) {
    return where->memory->dtype == TG_BOOL ? TG_U8 : where->memory->dtype;
}

static const char *mover(tg_emitter *emitter, const tg_lane_place *where, const char *name) {
    return tg_emit_request(emitter, (tg_helper_request){.name = name,
                                                        .dtype = dtype_in_memory(where),
                                                        .is_vector = true,
                                                        .is_local = where->memory->block.is_local});
}

static bool has_all_lanes(const tg_emitter *emitter, const tg_lane_place *where) {
    return !where->condition && !where->lanes && tg_sum_is(where->low, 0) &&
           tg_sum_is(where->high, emitter->lanes);
}

static const tg_term *mask_of(tg_emitter *emitter, const tg_lane_place *where) {
    tg_element mask = {.form = TG_FORM_PREFIX, .dtype = TG_BOOL, .base = where->high};
    tg_element before = {.form = TG_FORM_PREFIX, .dtype = TG_BOOL, .base = where->low};
    if (!tg_sum_is(where->low, 0)) {
        mask = tg_emit_binary(emitter, TG_AND, mask, tg_emit_math(emitter, TG_NOT, &before));
    }
    if (where->lanes) {
        mask = tg_emit_binary(emitter, TG_AND, mask,
                              tg_emit_element(emitter, TG_BOOL, where->lanes, true));
    }
    if (where->condition) {
        mask = tg_emit_binary(emitter, TG_AND, mask,
                              tg_emit_element(emitter, TG_BOOL, where->condition, false));
    }
    return tg_emit_term(emitter, mask, true);
}

static const tg_term *is_whole(tg_emitter *emitter, const tg_lane_place *where) {
    tg_code_writer *code = emitter->code;
    const tg_term *whole = tg_code_literal(code, "($ >= $)", tg_sum_term(code, where->high),
                                           tg_code_integer(code, emitter->lanes));
    if (!tg_sum_is(where->low, 0)) {
        whole = tg_code_literal(code, "$ & ($ <= 0)", whole, tg_sum_term(code, where->low));
    }
    if (where->condition) {
        whole = tg_code_literal(code, "$ & $", whole, where->condition);
    }
    if (where->lanes) {
        whole = tg_code_literal(code, "$ & @($)", whole,
                                tg_emit_helper(emitter, "all", TG_I32, true), where->lanes);
    }
    return whole;
}

// The helper that moves all lanes of a place at once, or NULL.
static const char *whole_mover(tg_emitter *emitter, const tg_lane_place *where, bool is_store) {
    const tg_memory *memory = where->memory;
    if (!has_all_lanes(emitter, where) || where->offset.form != TG_FORM_LINEAR ||
        !tg_sum_is(where->offset.step, 1)) {
        return NULL;
    }
    bool is_aligned = memory->is_aligned && tg_sum_is_multiple(where->offset.base, emitter->lanes);
    if (!is_aligned && emitter->group->dialect->has_vectors) {
        return mover(emitter, where, is_store ? "store_unaligned" : "load_unaligned");
    }
    int bytes = tg_dtype_bytes(memory->dtype);
    is_aligned = is_aligned ||
                 (memory->block.buffer &&
                  tg_sum_guess_aligned(emitter->code, memory->pointer, where->offset.base, bytes,
                                       tg_gpu_vector_alignment(emitter, memory->dtype)));
    return is_aligned ? mover(emitter, where, is_store ? "store" : "load") : NULL;
}

// A call of the helper that moves the place's lanes, with `vector` as its last argument: what is
// stored, or what a load gives for the lanes that it skips.
static const tg_term *move_vector(tg_emitter *emitter, const tg_lane_place *where,
                                  tg_element vector, bool is_store) {
    tg_code_writer *code = emitter->code;
    const char *whole = whole_mover(emitter, where, is_store);
    if (whole && !is_store) {
        return tg_code_literal(code, "@($)", whole, tg_emit_address(emitter, where));
    }
    const tg_term *value =
        tg_emit_term(emitter, tg_emit_cast(emitter, vector, dtype_in_memory(where)), true);
    if (whole) {
        return tg_code_literal(code, "@($, $)", whole, tg_emit_address(emitter, where), value);
    }
    const tg_term *mask = mask_of(emitter, where);
    if (where->offset.form != TG_FORM_LINEAR) {
        return tg_code_literal(code, "@($, $, $, $)",
                               mover(emitter, where, is_store ? "scatter" : "gather"),
                               where->memory->pointer, where->offset.term, mask, value);
    }
    const tg_term *address = tg_emit_address(emitter, where);
    const tg_term *step = tg_sum_term(code, where->offset.step);
    // In a tile that is padded against bank conflicts, items would disagree about alignment.
    bool is_skewed = !emitter->group->dialect->has_vectors && where->memory->is_aligned &&
                     has_all_lanes(emitter, where) && tg_sum_most(where->offset.base) >= 0;
    const tg_term *all = is_skewed ? tg_code_integer(code, 0) : is_whole(emitter, where);
    return tg_code_literal(code, "@($, $, $, $, $)",
                           mover(emitter, where, is_store ? "store_some" : "load_some"), address,
                           step, all, mask, value);
}

static tg_element read_place(tg_emitter *emitter, const tg_lane_place *where, tg_element skipped) {
    tg_code_writer *code = emitter->code;
    tg_dtype dtype = dtype_in_memory(where);
    bool is_vector = where->is_vector || (where->condition && !tg_emit_is_uniform(skipped));
    const char *type = tg_gpu_element_type(emitter, dtype, is_vector);
    const tg_term *term = NULL;
    if (is_vector) {
        term = tg_code_read(code, type, "$", move_vector(emitter, where, skipped, false));
    } else if (where->condition) {
        const tg_term *address = tg_emit_address(emitter, where);
        term = tg_code_read(code, type, "$ ? *$ : $", where->condition, address,
                            tg_emit_term(emitter, skipped, false));
    } else {
        term = tg_code_read(code, type, "*$", tg_emit_address(emitter, where));
    }
    tg_gpu_touch(emitter, where->memory, false);
    return tg_emit_cast(emitter, tg_emit_element(emitter, dtype, term, is_vector),
                        where->memory->dtype);
}

static void write_place(tg_emitter *emitter, const tg_lane_place *where, tg_element value) {
    tg_code_writer *code = emitter->code;
    tg_gpu_touch(emitter, where->memory, true);
    if (where->is_vector || !tg_emit_is_uniform(value)) {
        tg_code_line(code, "$;", move_vector(emitter, where, value, true));
        return;
    }
    const tg_term *address = tg_emit_address(emitter, where);
    const tg_term *term = tg_emit_term(emitter, value, false);
    if (where->condition) {
        tg_code_line(code, "if ($) *$ = $;", where->condition, address, term);
    } else {
        tg_code_line(code, "*$ = $;", address, term);
    }
}

static tg_lane_place place_in_tile(tg_emitter *emitter, const tg_memory *tile,
                                   const tg_point *point) {
    tg_lane_place where = tg_emit_locate_in_tile(emitter, tile, point);
    where.high = tg_sum_constant(emitter->code, emitter->lanes);
    return where;
}

tg_element tg_gpu_read(tg_emitter *emitter, const tg_memory *tile, const tg_point *point) {
    tg_lane_place where = place_in_tile(emitter, tile, point);
    return read_place(emitter, &where, tg_emit_constant(emitter, tile->dtype, (tg_scalar){0}));
}

void tg_gpu_write(tg_emitter *emitter, const tg_memory *tile, const tg_point *point,
                  tg_element value) {
    tg_lane_place where = place_in_tile(emitter, tile, point);
    write_place(emitter, &where, value);
}

tg_element tg_gpu_load(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_access access = tg_op_access(op);
    tg_lane_place where = tg_emit_locate(emitter, &access, point, true);
    if (op->results.items[0]->shape.rank == 0) {
        where.condition = tg_gpu_if_active(emitter, where.condition);
    }
    return read_place(emitter, &where, tg_emit_value(emitter, access.value, point));
}

static void store_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const tg_access *access = context;
    tg_element value = tg_emit_value(emitter, access->value, point);
    tg_lane_place where = tg_emit_locate(emitter, access, point, false);
    write_place(emitter, &where, value);
}

void tg_gpu_store(tg_emitter *emitter, const tg_op *op) {
    tg_access access = tg_op_access(op);
    tg_gpu_run(emitter, &(tg_gpu_nest){.layout = tg_gpu_write_layout(emitter, op),
                                       .is_for_owners = true,
                                       .body = store_point,
                                       .context = &access});
}
