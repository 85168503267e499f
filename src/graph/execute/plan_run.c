// Runs a plan. This is every call's path, so it reuses memory and decides next to nothing.
#include <stdlib.h>

#include "base/clock.h"
#include "base/integer.h"
#include "device/cpu/pool.h"
#include "graph/execute/lease.h"
#include "graph/execute/plan.h"
#include "graph/execute/stock.h"
#include "graph/execute/witness.h"
#include "trace/counters.h"

// The parts of a call's memory.
typedef struct call_frame {
    char *block;  // From the stock.
    char *placed; // In the block, or on the device.
    void **outputs;
    void **buffers;  // By the routine's numbers.
    void **operands; // Of the launch at hand.
    tg_witness *witness;
} call_frame;

static tg_status take_frame(const tg_plan *plan, call_frame *out_frame) {
    const tg_routine *routine = plan->routine;
    int output_count = routine->graph->outputs.count;
    int64_t pointers = (int64_t)output_count + routine->buffer_count + routine->most_operands;
    int64_t seconds = tg_clock_now() / TG_SECOND;
    int64_t bytes = routine->device ? 0 : plan->bytes;
    void *memory = NULL;
    TG_TRY(tg_stock_take(bytes + pointers * (int64_t)sizeof(void *), seconds, &memory));

    out_frame->block = out_frame->placed = memory;
    out_frame->outputs = (void **)(out_frame->block + bytes);
    out_frame->buffers = out_frame->outputs + output_count;
    out_frame->operands = out_frame->buffers + routine->buffer_count;
    return NULL;
}

static tg_status locate_buffers(const tg_plan *plan, const tg_call *call, void *const *derived,
                                const call_frame *frame) {
    for (int i = 0; i < plan->outputs.count; i++) {
        const tg_shape *shape = &plan->outputs.items[i];
        TG_TRY(call->allocate_output(call->context, i, shape->rank, shape->extents,
                                     &frame->outputs[i]));
    }
    for (int i = 0; i < plan->routine->buffer_count; i++) {
        const tg_program_buffer *buffer = &plan->routine->buffers[i];
        switch (buffer->kind) {
        case TG_BUFFER_INPUT:
            frame->buffers[i] = (void *)call->inputs[buffer->number].data;
            break;
        case TG_BUFFER_OUTPUT:
            frame->buffers[i] = frame->outputs[buffer->number];
            break;
        case TG_BUFFER_CONSTANT:
            frame->buffers[i] = plan->routine->device ? derived[i] : (void *)buffer->data;
            break;
        case TG_BUFFER_DERIVED:
            frame->buffers[i] = derived[i];
            break;
        case TG_BUFFER_TEMPORARY:
            break;
        }
    }
    TG_FOR_EACH (placement, &plan->placements) {
        frame->buffers[placement->buffer] = frame->placed + placement->offset;
    }
    return NULL;
}

static void *const *gather_operands(const tg_task *task, const call_frame *frame) {
    for (int i = 0; i < task->operands.count; i++) {
        frame->operands[i] = frame->buffers[task->operands.items[i].buffer];
    }
    return frame->operands;
}

static tg_status launch_all(const tg_plan *plan, int threads, const call_frame *frame) {
    TG_FOR_EACH (launch, &plan->launches) {
        const tg_task *task = launch->task;
        TG_TRY(tg_witness_begin(frame->witness, task, gather_operands(task, frame)));
        tg_status status = tg_runtime_launch(task->kernel, frame->operands, launch->arguments,
                                             (int)tg_min(launch->threads, threads));
        if (status) {
            return task->origin ? tg_status_annotate(status, "%s", task->origin) : status;
        }
        TG_TRY(tg_witness_end(frame->witness));
    }
    return NULL;
}

static tg_status run_on_host(const tg_plan *plan, const tg_call *call, void *const *derived,
                             const call_frame *frame) {
    // The workers wake while the outputs are allocated.
    int threads = (int)tg_min(plan->most_threads, call->threads);
    if (threads > 1) {
        tg_pool_begin_burst(threads);
    }
    tg_status status = locate_buffers(plan, call, derived, frame);
    if (!status) {
        status = launch_all(plan, threads, frame);
    }
    if (threads > 1) {
        tg_pool_end_burst();
    }
    return status;
}

static tg_status enqueue_all(const tg_plan *plan, const tg_call *call, const call_frame *frame,
                             tg_queue *queue) {
    TG_FOR_EACH (upload, &plan->uploads) {
        const tg_program_buffer *buffer = &plan->routine->buffers[upload->buffer];
        const void *source =
            buffer->kind == TG_BUFFER_INPUT ? call->inputs[buffer->number].data : buffer->data;
        TG_TRY(
            tg_stream_upload(call->stream, frame->buffers[upload->buffer], source, upload->bytes));
    }
    TG_FOR_EACH (launch, &plan->launches) {
        const tg_task *task = launch->task;
        TG_TRY(tg_witness_begin(frame->witness, task, gather_operands(task, frame)));
        TG_TRY(tg_runtime_enqueue(queue, task->kernel, frame->operands, launch->arguments,
                                  task->origin));
        TG_TRY(tg_witness_end(frame->witness));
    }
    return NULL;
}

static tg_status run_on_device(const tg_plan *plan, const tg_call *call, void *const *derived,
                               call_frame *frame) {
    tg_lease lease;
    TG_TRY(tg_lease_for_call(call, plan->bytes, &lease));
    frame->placed = lease.address;
    tg_status status = locate_buffers(plan, call, derived, frame);
    if (!status) {
        tg_queue queue = {.stream = call->stream};
        status = enqueue_all(plan, call, frame, &queue);
        status = tg_status_first(status, tg_runtime_finish(&queue));
    }
    tg_lease_end(&lease);
    return status;
}

tg_status tg_plan_run(const tg_plan *plan, const tg_call *call, void *const *derived) {
    call_frame frame;
    TG_TRY(take_frame(plan, &frame));
    tg_status status = tg_witness_create(plan, call, &frame.witness);
    if (!status) {
        status = plan->routine->device ? run_on_device(plan, call, derived, &frame)
                                       : run_on_host(plan, call, derived, &frame);
    }
    free(frame.witness);
    tg_stock_give_back(frame.block);
    TG_TRY(status);
    tg_counter_add(TG_COUNTER_PRODUCT_FLOPS, plan->product_flops);
    return NULL;
}
