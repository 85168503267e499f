#include "graph/execute/witness.h"

#include <stdlib.h>

struct tg_witness {
    const tg_plan *plan;
    const tg_call *call;
    tg_watch watch;
    bool *is_written; // By buffer, so far.
    tg_trace_tensor tensors[];
};

tg_status tg_witness_create(const tg_plan *plan, const tg_call *call, tg_witness **out_witness) {
    *out_witness = NULL;
    if (!tg_watch_is_on()) {
        return NULL;
    }
    const tg_routine *routine = plan->routine;
    tg_witness *witness =
        calloc(1, sizeof *witness + (size_t)routine->most_operands * sizeof(tg_trace_tensor) +
                      (size_t)routine->buffer_count);
    if (!witness) {
        return tg_status_out_of_memory();
    }
    *witness =
        (tg_witness){plan, call, .is_written = (bool *)(witness->tensors + routine->most_operands)};
    *out_witness = witness;
    return NULL;
}

// An output may have the memory of an input.
static bool is_an_input(const tg_witness *witness, const void *address) {
    bool is = false;
    for (int i = 0; i < witness->plan->routine->graph->inputs.count; i++) {
        is |= witness->call->inputs[i].data == address;
    }
    return is;
}

static tg_trace_tensor describe(tg_witness *witness, const tg_operand *operand, void *address) {
    const tg_routine *routine = witness->plan->routine;
    const tg_program_buffer *buffer = &routine->buffers[operand->buffer];
    bool is_first_write = operand->is_written && !witness->is_written[operand->buffer];
    witness->is_written[operand->buffer] |= operand->is_written;
    return (tg_trace_tensor){
        .address = address,
        .bytes = witness->plan->values[tg_size_id(buffer->bytes)],
        .dtype = operand->dtype,
        .is_written = operand->is_written,
        .is_fresh =
            is_first_write && !(buffer->kind == TG_BUFFER_OUTPUT && is_an_input(witness, address)),
        .is_scattered =
            buffer->kind == TG_BUFFER_INPUT && routine->graph->inputs.items[buffer->number].strides,
    };
}

tg_status tg_witness_begin(tg_witness *witness, const tg_task *task, void *const *operands) {
    if (!witness) {
        return NULL;
    }
    for (int i = 0; i < task->operands.count; i++) {
        witness->tensors[i] = describe(witness, &task->operands.items[i], operands[i]);
    }
    witness->watch = (tg_watch){
        {TG_TRACE_LAUNCH, task->name, task->nodes, task->origin,
         .flops = witness->plan->values[tg_size_id(task->product_flops)],
         .tensor_count = task->operands.count, .tensors = witness->tensors},
        .stream = witness->plan->routine->device ? witness->call->stream : NULL,
        .excused = task->special_constants,
    };
    return tg_watch_begin(&witness->watch);
}

tg_status tg_witness_end(tg_witness *witness) {
    return witness ? tg_watch_end(&witness->watch) : NULL;
}
