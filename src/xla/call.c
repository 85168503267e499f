// Creates a call: parses its kernel, notes what that expects of its arrays, and loads it.
#include <stdlib.h>

#include "base/settings.h"
#include "runtime/watch.h"
#include "tile/text.h"
#include "trace/counters.h"
#include "xla/call_state.h"
#include "xla/on_device.h"

typedef struct creation {
    const char *text;
    size_t size;
    tg_arena arena; // Of the kernel, which is large and not needed once it is loaded.
    const tg_kernel *kernel;
    tg_xla_call *call;
    tg_status refusal; // Why the chosen device does not run it.
} creation;

static void parse(void *context) {
    creation *work = context;
    work->kernel = tg_tile_parse(&work->arena, work->text, work->size);
}

static void expect_buffer(tg_xla_call *call, const tg_kernel *kernel, const tg_op *op) {
    const tg_value *ref = op->results.items[0];
    tg_xla_expectation expected = {
        .buffer = op->attributes.number, .dtype = ref->dtype, .bytes = tg_dtype_bytes(ref->dtype)};
    expected.is_shared = call->peers && kernel->buffers.items[expected.buffer].is_written;
    if (expected.is_shared && (ref->shape.rank == 0 || ref->shape.extents[0] != call->peers)) {
        tg_arena_fail(&call->arena, TG_INVALID_ARGUMENT, "buffer %d must have a part for each peer",
                      expected.buffer);
    }
    for (int axis = expected.is_shared; axis < ref->shape.rank; axis++) {
        int64_t extent = ref->shape.extents[axis];
        if (extent != TG_DYNAMIC) {
            if (__builtin_mul_overflow(expected.bytes, extent, &expected.bytes)) {
                tg_arena_fail(&call->arena, TG_INVALID_ARGUMENT, "buffer %d is too large",
                              expected.buffer);
            }
            continue;
        }
        const tg_op *source = tg_ref_dynamic_extent(ref, axis)->op;
        if (source->code != TG_OP_ARGUMENT) {
            tg_arena_fail(&call->arena, TG_INVALID_ARGUMENT,
                          "an extent of buffer %d is neither fixed nor an argument",
                          expected.buffer);
        }
        expected.factors[expected.factor_count++] = source->attributes.number;
    }
    TG_PUSH(&call->arena, &call->expectations, expected);
}

static void read_region(tg_xla_call *call, const tg_kernel *kernel, const tg_region *region) {
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        if (op->code == TG_OP_BUFFER) {
            expect_buffer(call, kernel, op);
        } else if (op->code == TG_OP_CONSTANT) {
            call->special_constants |=
                tg_watch_classify(op->results.items[0]->dtype, op->attributes.constant);
        }
        for (int i = 0; i < op->region_count; i++) {
            read_region(call, kernel, &op->regions[i]);
        }
    }
}

static void describe(void *context) {
    const creation *work = context;
    const tg_kernel *kernel = work->kernel;
    tg_xla_call *call = work->call;
    call->name = tg_arena_format(&call->arena, "%s", kernel->name);
    tg_location place =
        kernel->body.ops.count ? kernel->body.ops.items[0]->location : (tg_location){0};
    call->place =
        place.file ? tg_arena_format(&call->arena, "%s:%d", place.file, place.line) : NULL;
    call->argument_count = kernel->argument_count;
    call->buffer_count = kernel->buffers.count;
    for (int i = 0; i < kernel->buffers.count; i++) {
        if (kernel->buffers.items[i].is_written) {
            TG_PUSH(&call->arena, &call->written_buffers, i);
        }
    }
    read_region(call, kernel, &kernel->body);
}

static tg_status load_on_device(creation *work) {
    const tg_settings *settings = NULL;
    tg_stream *stream = NULL;
    TG_TRY(tg_settings_get(&settings));
    TG_TRY(tg_xla_find_stream(&stream));
    if (!stream) {
        return NULL;
    }
    const tg_device *device = tg_stream_device(stream);
    TG_TRY(tg_device_check(device));
    tg_status status = tg_runtime_load(&device->target, &work->kernel, 1, &work->call->loaded);
    if (settings->strict) {
        TG_TRY(status);
    }
    work->call->stream = status ? NULL : stream;
    work->refusal = status;
    return NULL;
}

static tg_status initialize(creation *work) {
    TG_TRY(tg_status_annotate(tg_arena_run(&work->arena, parse, work),
                              "Tegula cannot read this kernel's tile IR"));
    TG_TRY(tg_status_annotate(tg_arena_run(&work->call->arena, describe, work), "kernel %s",
                              work->kernel->name));
    TG_TRY(work->call->peers ? NULL : load_on_device(work));
    if (work->call->stream) {
        return NULL;
    }
    tg_target target;
    TG_TRY(tg_runtime_host_target(&target));
    work->call->threads = target.threads;
    return tg_runtime_load(&target, &work->kernel, 1, &work->call->loaded);
}

static tg_status create(const char *text, size_t size, int peers, bool reports,
                        tg_xla_call **out_call) {
    static atomic_bool has_warned;
    creation work = {.text = text, .size = size, .call = calloc(1, sizeof(tg_xla_call))};
    if (!work.call) {
        return tg_status_out_of_memory();
    }
    work.call->peers = peers;
    tg_status status = initialize(&work);
    tg_arena_release(&work.arena);
    if (!status && work.refusal && reports) {
        tg_log_warn_once(&has_warned, "a kernel runs on the host: %s",
                         tg_status_message(work.refusal));
        tg_counter_add(TG_COUNTER_FALLBACKS, 1);
    }
    tg_status_free(work.refusal);
    if (status) {
        tg_xla_call_destroy(work.call);
        return status;
    }
    *out_call = work.call;
    return NULL;
}

tg_status tg_xla_call_create(const char *text, size_t size, int peers, tg_xla_call **out_call) {
    return create(text, size, peers, true, out_call);
}

tg_status tg_xla_call_prepare(const char *text, size_t size, int peers) {
    tg_xla_call *call = NULL;
    TG_TRY(create(text, size, peers, false, &call));
    tg_xla_call_destroy(call);
    return NULL;
}

void tg_xla_call_destroy(tg_xla_call *call) {
    if (call) {
        tg_arena_release(&call->arena);
        free(call);
    }
}

bool tg_xla_call_has_peers(const tg_xla_call *call) {
    return call->peers > 0;
}
