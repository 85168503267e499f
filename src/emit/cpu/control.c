// For, while and if. Each result has a slot, of variables or of memory, that yields assign to.
//
// A loop's next values may be computed from its present ones. So variables are only read through
// copies, and memory comes in two halves that change places after each trip.
#include "emit/cpu/emitter.h"

typedef struct slot {
    const tg_value *result;
    const tg_memory *layout; // NULL if it has no memory.
    int64_t count;
    const tg_term **variables; // Vectors, or pointers to the present half and then the next.
} slot;

static const char *variable_type(const slot *held) {
    const tg_value *result = held->result;
    return held->layout ? tg_cpu_pointer_type(result->dtype)
                        : tg_cpu_type(result->dtype, result->shape.rank > 0);
}

static slot declare_slot(tg_emitter *emitter, const tg_value *result) {
    bool in_memory = result->shape.rank > 0 && !emitter->storage[result->id].in_registers;
    slot held = {.result = result, .count = tg_storage_vectors(&result->shape, emitter->lanes)};
    if (in_memory) {
        held.count = result->op->code == TG_OP_IF ? 1 : 2;
    }
    held.variables = TG_NEW(emitter->arena, const tg_term *, held.count);
    for (int64_t i = 0; i < held.count; i++) {
        held.layout = in_memory ? tg_cpu_allocate(emitter, result, true) : NULL;
        held.variables[i] = tg_code_variable(emitter->code, variable_type(&held), "@",
                                             in_memory ? held.layout->pointer->text : "{0}");
    }
    return held;
}

static const tg_term *copy_of(tg_emitter *emitter, const slot *held, int64_t variable) {
    return tg_code_variable(emitter->code, variable_type(held), "$", held->variables[variable]);
}

static const tg_memory *half_of(tg_emitter *emitter, const slot *held, int64_t half) {
    tg_memory *memory = tg_arena_copy(emitter->arena, held->layout, 1, sizeof *memory);
    memory->pointer = copy_of(emitter, held, half);
    return memory;
}

static void assign_memory(tg_emitter *emitter, const slot *held, const tg_value *value) {
    const tg_memory *next = half_of(emitter, held, held->count - 1);
    tg_cpu_fill(emitter, next, value);
    if (held->count == 2) {
        tg_code_line(emitter->code, "$ = $; $ = $;", held->variables[1], held->variables[0],
                     held->variables[0], next->pointer);
    }
}

static void assign(tg_emitter *emitter, const tg_op *op, const slot *slots,
                   tg_value *const *values) {
    tg_code_fence(emitter->code);
    for (int i = 0; i < op->results.count; i++) {
        if (slots[i].layout) {
            assign_memory(emitter, &slots[i], values[i]);
            continue;
        }
        const tg_shape *shape = &values[i]->shape;
        for (int64_t j = 0; j < slots[i].count; j++) {
            tg_element element =
                tg_emit_value(emitter, values[i], tg_cpu_register_point(emitter, shape, j));
            tg_code_line(emitter->code, "$ = $;", slots[i].variables[j],
                         tg_emit_term(emitter, element, shape->rank > 0));
        }
    }
}

// Binds `values` to what the slots hold now.
static void bind(tg_emitter *emitter, const tg_op *op, const slot *slots, tg_value *const *values) {
    for (int i = 0; i < op->results.count; i++) {
        if (slots[i].layout) {
            emitter->bindings[values[i]->id].memory = half_of(emitter, &slots[i], 0);
            continue;
        }
        const tg_term **copies = TG_NEW(emitter->arena, const tg_term *, slots[i].count);
        for (int64_t j = 0; j < slots[i].count; j++) {
            copies[j] = copy_of(emitter, &slots[i], j);
        }
        tg_cpu_bind_registers(emitter, values[i], copies);
    }
}

static const tg_term *condition_of(const tg_emitter *emitter, const tg_value *value) {
    return emitter->bindings[value->id].element.term;
}

// Before a loop that fills the registers with sums of its own. The compiler would else keep some
// constant of the code around the loop in one, and a sum in memory.
static void vacate_registers(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    int64_t count = 0;
    for (int i = 0; i < op->results.count; i++) {
        bool is_new = !emitter->storage[op->operands.items[3 + i]->id].in_registers;
        count += emitter->storage[slots[i].result->id].in_registers && is_new ? slots[i].count : 0;
    }
    if (count > emitter->target->vector_registers / 2) {
        tg_code_line(emitter->code, "@();", tg_emit_helper(emitter, "vacate", TG_F32, false));
    }
}

static void emit_for(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    tg_code_writer *code = emitter->code;
    const tg_region *body = &op->regions[0];
    const tg_term *lower = tg_sum_term(code, tg_emit_index_of(emitter, op->operands.items[0]));
    const tg_sum *upper = tg_emit_index_of(emitter, op->operands.items[1]);
    const tg_sum *step = tg_emit_index_of(emitter, op->operands.items[2]);
    const tg_term *end = tg_sum_term(code, upper);
    if (!tg_sum_is_positive(code, step)) {
        end = tg_code_define(code, "i64", "$ > 0 ? $ : $", tg_sum_term(code, step), end, lower);
    }

    vacate_registers(emitter, op, slots);
    assign(emitter, op, slots, op->operands.items + 3);
    const tg_sum *index =
        tg_sum_of(code, tg_code_open_loop(code, lower, end, tg_sum_term(code, step)));
    tg_sum_assume_positive(code, tg_sum_sub(code, upper, index));
    emitter->bindings[body->parameters.items[0]->id].element = tg_emit_index(emitter, index);
    bind(emitter, op, slots, body->parameters.items + 1);
    tg_cpu_region(emitter, body);
    assign(emitter, op, slots, body->yields.items);
    tg_code_close(code);
}

static void emit_while(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    const tg_region *test = &op->regions[0];
    const tg_region *body = &op->regions[1];
    assign(emitter, op, slots, op->operands.items);
    tg_code_open(emitter->code, "for (;;)");
    bind(emitter, op, slots, test->parameters.items);
    tg_cpu_region(emitter, test);
    tg_code_line(emitter->code, "if (!$) break;", condition_of(emitter, test->yields.items[0]));
    bind(emitter, op, slots, body->parameters.items);
    tg_cpu_region(emitter, body);
    assign(emitter, op, slots, body->yields.items);
    tg_code_close(emitter->code);
}

static void emit_if(tg_emitter *emitter, const tg_op *op, const slot *slots) {
    for (int i = 0; i < op->region_count; i++) {
        tg_code_open_branch(emitter->code, i == 0 ? "if ($)" : "else",
                            condition_of(emitter, op->operands.items[0]));
        tg_cpu_region(emitter, &op->regions[i]);
        assign(emitter, op, slots, op->regions[i].yields.items);
        tg_code_close(emitter->code);
    }
}

void tg_cpu_control(tg_emitter *emitter, const tg_op *op) {
    slot *slots = TG_NEW(emitter->arena, slot, op->results.count);
    for (int i = 0; i < op->results.count; i++) {
        slots[i] = declare_slot(emitter, op->results.items[i]);
    }
    if (op->code == TG_OP_FOR) {
        emit_for(emitter, op, slots);
    } else if (op->code == TG_OP_WHILE) {
        emit_while(emitter, op, slots);
    } else {
        emit_if(emitter, op, slots);
    }
    bind(emitter, op, slots, op->results.items);
}
