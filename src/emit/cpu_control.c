// For, while and if. Each result has a slot, of variables or of memory, that yields assign to.
#include "emit/cpu_emitter.h"

typedef struct slot {
    const tg_value *result;
    const tg_memory *memory;
    int64_t count; // Of variables, if it has no memory.
    const tg_term **variables;
} slot;

static const char *variable_type(const slot *held) {
    return tg_cpu_type(held->result->dtype, held->result->shape.rank > 0);
}

static slot *declare_slots(tg_emitter *emitter, const tg_op *op) {
    slot *slots = TG_NEW(emitter->arena, slot, op->results.count);
    for (int i = 0; i < op->results.count; i++) {
        const tg_value *result = op->results.items[i];
        slot *held = &slots[i];
        held->result = result;
        if (result->shape.rank > 0 && !emitter->storage[result->id].in_registers) {
            held->memory = tg_cpu_allocate(emitter, result->dtype, &result->shape, true);
            continue;
        }
        held->count = tg_storage_vectors(&result->shape, emitter->lanes);
        held->variables = TG_NEW(emitter->arena, const tg_term *, held->count);
        for (int64_t j = 0; j < held->count; j++) {
            held->variables[j] = tg_code_variable(emitter->code, variable_type(held), "{0}");
        }
    }
    return slots;
}

// Whether `value` can be copied out while the op's slots are being overwritten.
static bool is_safe_from_slots(const tg_emitter *emitter, const tg_op *op, const tg_value *value) {
    return emitter->bindings[value->id].memory && value->op != op;
}

// The next values may be computed from the present ones, so those that could be spoiled are
// computed in full before any slot in memory changes. Variables are only read through copies.
static void assign(tg_emitter *emitter, const tg_op *op, const slot *slots, tg_value *const *values,
                   bool reads_slots) {
    const tg_memory **staged = TG_NEW(emitter->arena, const tg_memory *, op->results.count);
    tg_code_fence(emitter->code);
    for (int i = 0; i < op->results.count; i++) {
        const tg_shape *shape = &values[i]->shape;
        for (int64_t j = 0; j < slots[i].count; j++) {
            tg_element element =
                tg_cpu_value(emitter, values[i], tg_cpu_register_point(emitter, shape, j));
            tg_code_line(emitter->code, "$ = $;", slots[i].variables[j],
                         tg_cpu_term(emitter, element, shape->rank > 0));
        }
        if (slots[i].memory && reads_slots && !is_safe_from_slots(emitter, op, values[i])) {
            staged[i] = tg_cpu_allocate(emitter, values[i]->dtype, shape, true);
            tg_cpu_fill(emitter, staged[i], values[i]);
        }
    }
    for (int i = 0; i < op->results.count; i++) {
        if (!slots[i].memory) {
            continue;
        }
        tg_binding *binding = &emitter->bindings[values[i]->id];
        tg_binding saved = *binding;
        binding->memory = staged[i] ? staged[i] : binding->memory;
        tg_cpu_fill(emitter, slots[i].memory, values[i]);
        *binding = saved;
    }
}

// Binds `values` to what the slots hold now.
static void bind(tg_emitter *emitter, const tg_op *op, const slot *slots, tg_value *const *values) {
    for (int i = 0; i < op->results.count; i++) {
        if (slots[i].memory) {
            emitter->bindings[values[i]->id].memory = slots[i].memory;
            continue;
        }
        const tg_term **copies = TG_NEW(emitter->arena, const tg_term *, slots[i].count);
        for (int64_t j = 0; j < slots[i].count; j++) {
            copies[j] = tg_code_variable(emitter->code, variable_type(&slots[i]), "$",
                                         slots[i].variables[j]);
        }
        tg_cpu_bind_registers(emitter, values[i], copies);
    }
}

static const tg_term *condition_of(const tg_emitter *emitter, const tg_value *value) {
    return emitter->bindings[value->id].element.term;
}

static void emit_for(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    tg_code_writer *code = emitter->code;
    const tg_region *body = &op->regions[0];
    const tg_term *lower = tg_sum_term(code, tg_cpu_index_of(emitter, op->operands.items[0]));
    const tg_sum *upper = tg_cpu_index_of(emitter, op->operands.items[1]);
    const tg_sum *step = tg_cpu_index_of(emitter, op->operands.items[2]);
    const tg_term *end = tg_sum_term(code, upper);
    if (!tg_sum_is_positive(code, step)) {
        end = tg_code_define(code, "i64", "$ > 0 ? $ : $", tg_sum_term(code, step), end, lower);
    }

    assign(emitter, op, slots, op->operands.items + 3, false);
    const tg_sum *index =
        tg_sum_of(code, tg_code_open_loop(code, lower, end, tg_sum_term(code, step)));
    tg_sum_assume_positive(code, tg_sum_sub(code, upper, index));
    emitter->bindings[body->parameters.items[0]->id].element = tg_cpu_index(emitter, index);
    bind(emitter, op, slots, body->parameters.items + 1);
    tg_cpu_region(emitter, body);
    assign(emitter, op, slots, body->yields.items, true);
    tg_code_close(code);
}

static void emit_while(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    const tg_region *test = &op->regions[0];
    const tg_region *body = &op->regions[1];
    assign(emitter, op, slots, op->operands.items, false);
    tg_code_open(emitter->code, "for (;;)");
    bind(emitter, op, slots, test->parameters.items);
    tg_cpu_region(emitter, test);
    tg_code_line(emitter->code, "if (!$) break;", condition_of(emitter, test->yields.items[0]));
    bind(emitter, op, slots, body->parameters.items);
    tg_cpu_region(emitter, body);
    assign(emitter, op, slots, body->yields.items, true);
    tg_code_close(emitter->code);
}

static void emit_if(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    for (int i = 0; i < op->region_count; i++) {
        tg_code_open_branch(emitter->code, i == 0 ? "if ($)" : "else",
                            condition_of(emitter, op->operands.items[0]));
        tg_cpu_region(emitter, &op->regions[i]);
        assign(emitter, op, slots, op->regions[i].yields.items, false);
        tg_code_close(emitter->code);
    }
}

void tg_cpu_control(tg_emitter *emitter, const tg_op *op) {
    const slot *slots = declare_slots(emitter, op);
    if (op->code == TG_OP_FOR) {
        emit_for(emitter, op, slots);
    } else if (op->code == TG_OP_WHILE) {
        emit_while(emitter, op, slots);
    } else {
        emit_if(emitter, op, slots);
    }
    bind(emitter, op, slots, op->results.items);
}
