// For, while and if, which all items take alike. Each result has a slot that yields assign to: a
// variable, registers or memory.
//
// A loop's next values may be computed from its present ones. So variables are only read through
// copies, all registers are computed before any is assigned, and memory comes in two halves that
// change places after each trip.
#include "base/integer.h"
#include "emit/gpu/emitter.h"

typedef struct slot {
    const tg_value *result;
    const tg_registers *registers;
    const tg_memory *memory;
    int64_t half;            // The elements from one half of that to the other, or 0.
    const tg_term *variable; // A scalar, or which half is the present one.
} slot;

static slot declare_slot(tg_emitter *emitter, const tg_value *result) {
    const tg_gpu_plan *plan = &emitter->group->plans[result->id];
    slot held = {.result = result};
    if (result->shape.rank == 0) {
        held.variable =
            tg_code_variable(emitter->code, tg_gpu_type(emitter, result->dtype, 1), "0");
    } else if (plan->in_registers) {
        held.registers = tg_gpu_declare_registers(emitter, result->dtype, plan->layout);
    } else {
        int64_t elements = tg_shape_elements(&result->shape);
        held.half = result->op->code == TG_OP_IF ? 0 : tg_round_up(elements, TG_MAX_LANES);
        held.memory = tg_emit_reshape(
            emitter, tg_gpu_allocate(emitter, result, &TG_SHAPE(held.half + elements)),
            &result->shape);
        held.variable = tg_code_variable(emitter->code, "i32", "0");
    }
    return held;
}

static const tg_memory *present_half(tg_emitter *emitter, const slot *held) {
    tg_code_writer *code = emitter->code;
    tg_term *is_second = tg_code_variable(code, "i32", "$", held->variable);
    is_second->is_nonnegative = true;
    is_second->most = 1;
    return tg_emit_shift(emitter, held->memory,
                         tg_sum_times(code, tg_sum_of(code, is_second), held->half));
}

static void set_variable(tg_emitter *emitter, const slot *held, const tg_term *value) {
    const tg_term *condition = tg_gpu_if_active(emitter, NULL);
    if (condition) {
        tg_code_line(emitter->code, "if ($) $ = $;", condition, held->variable, value);
    } else {
        tg_code_line(emitter->code, "$ = $;", held->variable, value);
    }
}

// Whether the registers that a value has can be copied to a slot as they are.
static bool is_ready(const tg_emitter *emitter, const slot *slots, int count, int number,
                     const tg_value *value) {
    const tg_registers *held = emitter->bindings[value->id].held;
    bool result = held && tg_layout_equal(held->layout, slots[number].registers->layout);
    for (int i = 0; i < count; i++) {
        result = result && (i == number || held != slots[i].registers);
    }
    return result;
}

static void assign(tg_emitter *emitter, const tg_op *op, const slot *slots, tg_value *const *values,
                   bool may_read_slots) {
    int count = op->results.count;
    const tg_registers **next = TG_NEW(emitter->arena, const tg_registers *, count);
    for (int i = 0; i < count; i++) {
        const slot *held = &slots[i];
        if (held->memory) {
            set_variable(emitter, held, tg_code_literal(emitter->code, "!$", held->variable));
            tg_gpu_fill(emitter, present_half(emitter, held), values[i]);
        } else if (!held->registers) {
            set_variable(emitter, held,
                         tg_emit_term(emitter, emitter->bindings[values[i]->id].element, false));
        } else if (is_ready(emitter, slots, count, i, values[i])) {
            next[i] = emitter->bindings[values[i]->id].held;
        } else {
            next[i] = may_read_slots ? tg_gpu_declare_registers(emitter, held->result->dtype,
                                                                held->registers->layout)
                                     : held->registers;
            tg_gpu_fill_registers(emitter, next[i], values[i]);
        }
    }
    for (int i = 0; i < count; i++) {
        if (next[i] != slots[i].registers) {
            tg_gpu_copy_registers(emitter, slots[i].registers, next[i]);
        }
    }
}

// Binds `values` to what the slots hold now.
static void bind(tg_emitter *emitter, const tg_op *op, const slot *slots, tg_value *const *values) {
    for (int i = 0; i < op->results.count; i++) {
        tg_binding *binding = &emitter->bindings[values[i]->id];
        tg_dtype dtype = values[i]->dtype;
        if (slots[i].memory) {
            binding->memory = present_half(emitter, &slots[i]);
        } else if (slots[i].registers) {
            tg_gpu_bind_registers(emitter, values[i], slots[i].registers);
        } else {
            const tg_term *copy = tg_code_variable(emitter->code, tg_gpu_type(emitter, dtype, 1),
                                                   "$", slots[i].variable);
            binding->element = tg_emit_element(emitter, dtype, copy, false);
        }
    }
}

static const tg_term *condition_of(const tg_emitter *emitter, const tg_value *value) {
    return emitter->bindings[value->id].element.term;
}

static void emit_for(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    const tg_region *body = &op->regions[0];
    tg_value *const *operands = op->operands.items;
    assign(emitter, op, slots, operands + 3, false);
    tg_gpu_construct *loop = tg_gpu_open_for(
        emitter, TG_GPU_LOOP, tg_emit_index_of(emitter, operands[0]),
        tg_emit_index_of(emitter, operands[1]), tg_emit_index_of(emitter, operands[2]));
    emitter->bindings[body->parameters.items[0]->id].element = tg_emit_index(emitter, loop->index);
    bind(emitter, op, slots, body->parameters.items + 1);
    tg_gpu_region(emitter, body);
    assign(emitter, op, slots, body->yields.items, true);
    tg_gpu_close(emitter, loop);
}

static void emit_while(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    const tg_region *test = &op->regions[0];
    const tg_region *body = &op->regions[1];
    assign(emitter, op, slots, op->operands.items, false);
    tg_gpu_construct *loop = tg_gpu_open_while(emitter);
    bind(emitter, op, slots, test->parameters.items);
    tg_gpu_region(emitter, test);
    tg_gpu_continue_if(emitter, loop, condition_of(emitter, test->yields.items[0]));
    bind(emitter, op, slots, body->parameters.items);
    tg_gpu_region(emitter, body);
    assign(emitter, op, slots, body->yields.items, true);
    tg_gpu_close(emitter, loop);
}

static void emit_if(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    tg_gpu_construct *branch =
        tg_gpu_open_if(emitter, condition_of(emitter, op->operands.items[0]));
    for (int i = 0; i < op->region_count; i++) {
        if (i > 0) {
            tg_gpu_open_else(emitter, branch);
        }
        tg_gpu_region(emitter, &op->regions[i]);
        assign(emitter, op, slots, op->regions[i].yields.items, false);
    }
    tg_gpu_close(emitter, branch);
}

static void emit_flow(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    if (op->code == TG_OP_FOR) {
        emit_for(emitter, op, slots);
    } else if (op->code == TG_OP_WHILE) {
        emit_while(emitter, op, slots);
    } else {
        emit_if(emitter, op, slots);
    }
}

// Only a barrier keeps a compiler from taking accesses of two types to be of different memory.
static bool has_one_type(const tg_kernel *kernel, const tg_value *ref) {
    const tg_op *root = tg_ref_root(ref);
    bool result = ref->dtype == root->results.items[0]->dtype;
    TG_FOR_EACH (other, &kernel->buffers) {
        result = result &&
                 (root->code != TG_OP_BUFFER || other->dtype == ref->dtype ||
                  other->alias_group != kernel->buffers.items[root->attributes.number].alias_group);
    }
    return result;
}

// Whether it writes memory and has only scalars, so that the other items would just wait at
// barriers.
static bool suits_one_item(const tg_emitter *emitter, const tg_op *op) {
    tg_op_list ops = {0};
    TG_PUSH(emitter->arena, &ops, op);
    for (int i = 0; i < op->region_count; i++) {
        tg_region_flatten(emitter->arena, &op->regions[i], &ops);
    }
    bool writes = false;
    TG_FOR_EACH (item, &ops) {
        const tg_op *inner = *item;
        if (inner->code == TG_OP_CHECK || inner->code == TG_OP_PRINT ||
            inner->code == TG_OP_SCRATCH) {
            return false;
        }
        for (int i = 0; i < inner->operands.count + inner->results.count; i++) {
            const tg_value *value = i < inner->operands.count
                                        ? inner->operands.items[i]
                                        : inner->results.items[i - inner->operands.count];
            if (value->is_ref ? !has_one_type(emitter->kernel, value) : value->shape.rank > 0) {
                return false;
            }
        }
        writes |= tg_op_written_ref(inner) != NULL;
    }
    return writes;
}

// The other items learn the results through memory.
static void emit_alone(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    tg_group *group = emitter->group;
    const tg_term *is_active = group->is_active;
    const tg_memory **shared = TG_NEW(emitter->arena, const tg_memory *, op->results.count);
    for (int i = 0; i < op->results.count; i++) {
        shared[i] = tg_gpu_allocate(emitter, op->results.items[i], &TG_SCALAR);
    }
    const tg_scope *outside =
        tg_gpu_open_guard(emitter, tg_code_literal(emitter->code, "$ == 0", group->item));
    group->is_alone = true;
    group->is_active = NULL;
    emit_flow(emitter, op, slots);
    bind(emitter, op, slots, op->results.items);
    for (int i = 0; i < op->results.count; i++) {
        tg_gpu_write(emitter, shared[i], tg_emit_point(emitter),
                     emitter->bindings[op->results.items[i]->id].element);
    }
    group->is_alone = false;
    group->is_active = is_active;
    tg_code_close_until(emitter->code, outside);
    tg_gpu_step(emitter);
    for (int i = 0; i < op->results.count; i++) {
        emitter->bindings[op->results.items[i]->id].element =
            tg_gpu_read(emitter, shared[i], tg_emit_point(emitter));
    }
}

void tg_gpu_control(tg_emitter *emitter, const tg_op *op) {
    slot *slots = TG_NEW(emitter->arena, slot, op->results.count);
    for (int i = 0; i < op->results.count; i++) {
        slots[i] = declare_slot(emitter, op->results.items[i]);
    }
    if (!emitter->group->is_alone && suits_one_item(emitter, op)) {
        emit_alone(emitter, op, slots);
    } else {
        emit_flow(emitter, op, slots);
        bind(emitter, op, slots, op->results.items);
    }
}
