// The homes of stored tiles: an item's registers, the group's local memory, and its spill.
#include "base/integer.h"
#include "emit/gpu/emitter.h"

enum {
    // A tile that is written across its rows gets a longer pitch if they are multiples of this,
    // since else a column would lie in few banks.
    BANKED_EXTENT = 8,
    HEAVY_ELEMENTS = 32,
};

int64_t tg_gpu_free_local_bytes(tg_emitter *emitter) {
    int64_t end = 0;
    TG_FOR_EACH (block, &emitter->workspace.live) {
        end = block->last >= emitter->position ? block->offset + block->bytes : end;
    }
    int alignment = tg_gpu_alignment(emitter);
    return tg_max(0, emitter->target->group.local_bytes - end) / alignment * alignment;
}

static tg_memory *allocate(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape, int last) {
    tg_code_writer *code = emitter->code;
    tg_memory *memory = tg_emit_dense(emitter, dtype, shape);
    tg_footprint *block = &memory->block;
    int now = emitter->position;
    last = (int)tg_max(last, now);
    block->bytes = tg_round_up(tg_max(1, tg_shape_elements(shape)) * tg_dtype_bytes(dtype),
                               tg_gpu_alignment(emitter));
    block->is_local =
        tg_workspace_find(&emitter->workspace, block->bytes, now, last) + block->bytes <=
        emitter->target->group.local_bytes;
    block->offset = tg_workspace_place(
        emitter->arena, block->is_local ? &emitter->workspace : &emitter->group->spill,
        block->bytes, now, last);
    const char *type = tg_gpu_pointer_type(emitter, memory);
    memory->pointer =
        tg_code_define(code, type, "(@)(@ + $)", type, block->is_local ? "workspace" : "spill",
                       tg_code_integer(code, block->offset));
    memory->is_aligned = true;
    return memory;
}

tg_memory *tg_gpu_allocate(tg_emitter *emitter, const tg_value *value, const tg_shape *shape) {
    return allocate(emitter, value->dtype, shape, emitter->storage[value->id].last);
}

tg_memory *tg_gpu_borrow(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape) {
    return allocate(emitter, dtype, shape, emitter->position);
}

// For a value that is written in the layout of its plan.
static const tg_memory *allocate_tile(tg_emitter *emitter, const tg_value *value) {
    const tg_layout *layout = emitter->group->plans[value->id].layout;
    tg_shape padded = value->shape;
    int row_axis = tg_storage_lane_axis(&padded);
    int along = tg_layout_contiguous_axis(layout);
    if (along != row_axis && padded.extents[row_axis] % BANKED_EXTENT == 0) {
        padded.extents[row_axis]++;
    }
    tg_memory *memory = tg_gpu_allocate(emitter, value, &padded);
    memory->extents[row_axis] = tg_sum_constant(emitter->code, value->shape.extents[row_axis]);
    return memory;
}

const tg_registers *tg_gpu_declare_registers(tg_emitter *emitter, tg_dtype dtype,
                                             const tg_layout *layout) {
    emitter->group->holds_much |= tg_layout_slots(layout) * layout->lanes >= HEAVY_ELEMENTS;
    tg_registers *registers = TG_NEW(emitter->arena, tg_registers, 1);
    *registers =
        (tg_registers){dtype, layout,
                       tg_code_array(emitter->code, tg_gpu_type(emitter, dtype, layout->lanes),
                                     tg_layout_slots(layout))};
    return registers;
}

// An array stays in registers only if all of its indices end up as constants.
static const tg_term *register_at(tg_emitter *emitter, const tg_registers *registers,
                                  const tg_point *point) {
    tg_code_writer *code = emitter->code;
    const tg_layout *layout = registers->layout;
    const tg_sum *number = tg_sum_constant(code, 0);
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        number =
            tg_sum_add(code, tg_sum_times(code, number, layout->slots[axis]), point->slot[axis]);
    }
    for (int i = 0; i < number->count; i++) {
        tg_code_unroll(number->parts[i].term);
    }
    return tg_code_literal(code, "$[$]", registers->array, tg_sum_term(code, number));
}

tg_element tg_gpu_get(tg_emitter *emitter, const tg_registers *registers, const tg_point *point) {
    int lanes = registers->layout->lanes;
    const tg_term *copy =
        tg_code_variable(emitter->code, tg_gpu_type(emitter, registers->dtype, lanes), "$",
                         register_at(emitter, registers, point));
    return tg_emit_element(emitter, registers->dtype, copy, lanes > 1);
}

void tg_gpu_set(tg_emitter *emitter, const tg_registers *registers, const tg_point *point,
                tg_element value) {
    const tg_term *term = tg_emit_term(emitter, value, registers->layout->lanes > 1);
    tg_code_line(emitter->code, "$ = $;", register_at(emitter, registers, point), term);
}

bool tg_gpu_recall(tg_emitter *emitter, const tg_value *value, const tg_point *point,
                   tg_element *out_element) {
    const tg_binding *binding = &emitter->bindings[value->id];
    if (binding->held && tg_layout_equal(binding->held->layout, point->layout)) {
        *out_element = tg_gpu_get(emitter, binding->held, point);
    } else if (binding->memory) {
        *out_element = tg_gpu_read(emitter, binding->memory, point);
    } else if (binding->held) {
        tg_arena_fail(emitter->arena, TG_INTERNAL,
                      "a tile is used in a layout that is not planned");
    }
    return binding->held || binding->memory;
}

// What a nest takes from a source to one of two homes.
typedef struct transfer {
    tg_gpu_element_source *source;
    void *context;
    const tg_registers *registers;
    const tg_memory *memory;
} transfer;

static void transfer_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const transfer *job = context;
    tg_element element = job->source(emitter, point, job->context);
    if (job->registers) {
        tg_gpu_set(emitter, job->registers, point, element);
    } else {
        tg_gpu_write(emitter, job->memory, point, element);
    }
}

static void run_transfer(tg_emitter *emitter, const tg_layout *layout, transfer job) {
    tg_gpu_run(emitter, &(tg_gpu_nest){.layout = layout,
                                       .is_for_owners = !job.registers,
                                       .body = transfer_point,
                                       .context = &job});
}

tg_element tg_gpu_value_at(tg_emitter *emitter, const tg_point *point, void *value) {
    return tg_emit_value(emitter, value, point);
}

static tg_element held_at(tg_emitter *emitter, const tg_point *point, void *context) {
    return tg_gpu_get(emitter, context, point);
}

void tg_gpu_fill(tg_emitter *emitter, const tg_memory *tile, const tg_value *value) {
    run_transfer(emitter, emitter->group->plans[value->id].layout,
                 (transfer){tg_gpu_value_at, (void *)value, .memory = tile});
}

void tg_gpu_fill_registers(tg_emitter *emitter, const tg_registers *registers,
                           const tg_value *value) {
    run_transfer(emitter, registers->layout,
                 (transfer){tg_gpu_value_at, (void *)value, .registers = registers});
}

void tg_gpu_copy_registers(tg_emitter *emitter, const tg_registers *to, const tg_registers *from) {
    run_transfer(emitter, to->layout, (transfer){held_at, (void *)from, .registers = to});
}

void tg_gpu_bind_registers(tg_emitter *emitter, const tg_value *value,
                           const tg_registers *registers) {
    tg_binding *binding = &emitter->bindings[value->id];
    binding->held = registers;
    if (emitter->group->plans[value->id].in_memory) {
        binding->memory = allocate_tile(emitter, value);
        run_transfer(emitter, registers->layout,
                     (transfer){held_at, (void *)registers, .memory = binding->memory});
    }
}

void tg_gpu_define(tg_emitter *emitter, const tg_value *value, tg_gpu_element_source *source,
                   void *context) {
    const tg_gpu_plan *plan = &emitter->group->plans[value->id];
    transfer job = {.source = source, .context = context};
    if (plan->in_registers) {
        job.registers = tg_gpu_declare_registers(emitter, value->dtype, plan->layout);
        run_transfer(emitter, plan->layout, job);
        tg_gpu_bind_registers(emitter, value, job.registers);
    } else {
        job.memory = allocate_tile(emitter, value);
        run_transfer(emitter, plan->layout, job);
        emitter->bindings[value->id].memory = job.memory;
    }
}
