#include "xla/call.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/pages.h"
#include "base/settings.h"
#include "tile/text.h"
#include "trace/counters.h"
#include "xla/on_device.h"

// What one `buffer` op takes for granted: `bytes`, times each of these arguments.
typedef struct expectation {
    int buffer;
    int64_t bytes;
    int factor_count;
    int factors[TG_MAX_RANK];
} expectation;

struct tg_xla_call {
    tg_arena arena; // Of the name and the lists.
    const char *name;
    const tg_loaded_kernel *loaded;
    tg_stream *stream; // NULL on the host.
    int threads;
    int argument_count;
    int buffer_count;
    TG_LIST(expectation) expectations;
    TG_LIST(int) written_buffers;
};

// Creation.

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

static void expect_buffer(tg_xla_call *call, const tg_op *op) {
    const tg_value *ref = op->results.items[0];
    expectation expected = {.buffer = op->attributes.number, .bytes = tg_dtype_bytes(ref->dtype)};
    for (int axis = 0; axis < ref->shape.rank; axis++) {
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

static void expect_buffers(tg_xla_call *call, const tg_region *region) {
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        if (op->code == TG_OP_BUFFER) {
            expect_buffer(call, op);
        }
        for (int i = 0; i < op->region_count; i++) {
            expect_buffers(call, &op->regions[i]);
        }
    }
}

static void describe(void *context) {
    const creation *work = context;
    const tg_kernel *kernel = work->kernel;
    tg_xla_call *call = work->call;
    call->name = tg_arena_format(&call->arena, "%s", kernel->name);
    call->argument_count = kernel->argument_count;
    call->buffer_count = kernel->buffers.count;
    for (int i = 0; i < kernel->buffers.count; i++) {
        if (kernel->buffers.items[i].is_written) {
            TG_PUSH(&call->arena, &call->written_buffers, i);
        }
    }
    expect_buffers(call, &kernel->body);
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
    TG_TRY(load_on_device(work));
    if (work->call->stream) {
        return NULL;
    }
    tg_target target;
    TG_TRY(tg_runtime_host_target(&target));
    work->call->threads = target.threads;
    return tg_runtime_load(&target, &work->kernel, 1, &work->call->loaded);
}

static tg_status create(const char *text, size_t size, bool reports, tg_xla_call **out_call) {
    static atomic_bool has_warned;
    creation work = {.text = text, .size = size, .call = calloc(1, sizeof(tg_xla_call))};
    tg_status status = work.call ? initialize(&work) : tg_status_out_of_memory();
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

tg_status tg_xla_call_create(const char *text, size_t size, tg_xla_call **out_call) {
    return create(text, size, true, out_call);
}

tg_status tg_xla_call_prepare(const char *text, size_t size) {
    tg_xla_call *call = NULL;
    TG_TRY(create(text, size, false, &call));
    tg_xla_call_destroy(call);
    return NULL;
}

void tg_xla_call_destroy(tg_xla_call *call) {
    if (call) {
        tg_arena_release(&call->arena);
        free(call);
    }
}

// Runs.

static const uint8_t data_type_bits[] = {
#define X(name, number, bits) [number] = (bits),
    TG_XLA_DATA_TYPES(X)
#undef X
};

// Elements of less than a byte are packed. Gives -1 for an unknown type.
static int64_t count_bytes(const XLA_FFI_Buffer *array) {
    bool is_listed = array->dtype >= 0 && array->dtype < TG_COUNT_OF(data_type_bits);
    int64_t bits = is_listed ? data_type_bits[array->dtype] : 0;
    if (bits == 0) {
        return -1;
    }
    for (int64_t axis = 0; axis < array->rank; axis++) {
        bits *= array->dims[axis];
    }
    return (bits + 7) / 8;
}

// Gives -1 if an extent is negative, or the product overflows.
static int64_t count_expected_bytes(const expectation *expected, const int64_t *arguments) {
    int64_t bytes = expected->bytes;
    for (int i = 0; i < expected->factor_count; i++) {
        int64_t extent = arguments[expected->factors[i]];
        if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
            return -1;
        }
    }
    return bytes;
}

static tg_status read_argument(const XLA_FFI_Buffer *array, int number, int64_t *out_argument) {
    static const tg_dtype integers[] = {TG_I8, TG_I16, TG_I32, TG_I64,
                                        TG_U8, TG_U16, TG_U32, TG_U64};
    if (array->rank != 0 || array->dtype < XLA_FFI_DataType_S8 ||
        array->dtype > XLA_FFI_DataType_U64) {
        return tg_status_make(TG_INVALID_ARGUMENT, "argument %d is not an integer scalar", number);
    }
    tg_dtype dtype = integers[array->dtype - XLA_FFI_DataType_S8];
    *out_argument = tg_scalar_read(dtype, array->data).integer;
    return NULL;
}

typedef struct binding {
    const tg_xla_call *call;
    const XLA_FFI_Args *operands;
    const XLA_FFI_Rets *results;
} binding;

static int64_t count_inputs(const binding *bound) {
    return bound->operands->size - bound->call->argument_count;
}

static const XLA_FFI_Buffer *find_array(const binding *bound, int buffer) {
    return buffer < count_inputs(bound)
               ? bound->operands->args[bound->call->argument_count + buffer]
               : bound->results->rets[buffer - count_inputs(bound)];
}

static tg_status check_counts(const binding *bound) {
    const tg_xla_call *call = bound->call;
    if (count_inputs(bound) < 0 ||
        count_inputs(bound) + bound->results->size != call->buffer_count) {
        return tg_status_make(TG_INVALID_ARGUMENT,
                              "it takes %d arguments and %d buffers, but the call has %" PRId64
                              " operands and %" PRId64 " results",
                              call->argument_count, call->buffer_count, bound->operands->size,
                              bound->results->size);
    }
    bool are_arrays = true;
    for (int64_t i = 0; i < bound->operands->size; i++) {
        are_arrays = are_arrays && bound->operands->types[i] == XLA_FFI_ArgType_BUFFER;
    }
    for (int64_t i = 0; i < bound->results->size; i++) {
        are_arrays = are_arrays && bound->results->types[i] == XLA_FFI_RetType_BUFFER;
    }
    return are_arrays ? NULL : tg_status_make(TG_INVALID_ARGUMENT, "it takes only arrays");
}

static tg_status check_bytes(const binding *bound, const expectation *expected,
                             const int64_t *arguments) {
    int64_t given = count_bytes(find_array(bound, expected->buffer));
    int64_t wanted = count_expected_bytes(expected, arguments);
    if (given < 0 || wanted < 0) {
        return tg_status_make(TG_INVALID_ARGUMENT, "buffer %d has %s", expected->buffer,
                              given < 0 ? "an unknown dtype" : "an impossible extent");
    }
    if (given != wanted) {
        return tg_status_make(TG_INVALID_ARGUMENT,
                              "buffer %d should have %" PRId64 " bytes, but has %" PRId64,
                              expected->buffer, wanted, given);
    }
    return NULL;
}

// An operand is someone else's value, unless XLA has given its memory to a result.
static tg_status check_writable(const binding *bound, int buffer) {
    const XLA_FFI_Buffer *array = find_array(bound, buffer);
    bool is_ours = buffer >= count_inputs(bound) || count_bytes(array) == 0;
    for (int64_t i = 0; !is_ours && i < bound->results->size; i++) {
        is_ours = ((const XLA_FFI_Buffer *)bound->results->rets[i])->data == array->data;
    }
    return is_ours
               ? NULL
               : tg_status_make(TG_INVALID_ARGUMENT,
                                "it writes buffer %d, an operand that no result aliases", buffer);
}

static tg_status bind(const binding *bound, int64_t *out_arguments, void **out_buffers) {
    const tg_xla_call *call = bound->call;
    TG_TRY(check_counts(bound));
    for (int i = 0; i < call->argument_count; i++) {
        TG_TRY(read_argument(bound->operands->args[i], i, &out_arguments[i]));
    }
    TG_FOR_EACH (expected, &call->expectations) {
        TG_TRY(check_bytes(bound, expected, out_arguments));
    }
    TG_FOR_EACH (buffer, &call->written_buffers) {
        TG_TRY(check_writable(bound, *buffer));
    }
    for (int i = 0; i < call->buffer_count; i++) {
        out_buffers[i] = find_array(bound, i)->data;
    }
    return NULL;
}

static tg_status run_on_device(const binding *bound, const int64_t *arguments) {
    const tg_xla_call *call = bound->call;
    tg_host_array *arrays = calloc((size_t)call->buffer_count + 1, sizeof *arrays);
    if (!arrays) {
        return tg_status_out_of_memory();
    }
    // The others stay empty: the kernel never refers to them.
    TG_FOR_EACH (expected, &call->expectations) {
        const XLA_FFI_Buffer *array = find_array(bound, expected->buffer);
        arrays[expected->buffer] =
            (tg_host_array){.data = array->data, .bytes = count_bytes(array)};
    }
    TG_FOR_EACH (buffer, &call->written_buffers) {
        arrays[*buffer].is_written = true;
    }
    // A result has a value to start from only if it is in an operand's memory.
    for (int i = 0; i < call->buffer_count; i++) {
        for (int input = 0; input < count_inputs(bound) && !arrays[i].is_read; input++) {
            arrays[i].is_read = find_array(bound, input)->data == arrays[i].data;
        }
    }
    tg_status status =
        tg_xla_run_on_device(call->stream, call->loaded, arrays, call->buffer_count, arguments);
    free(arrays);
    return status;
}

tg_status tg_xla_call_run(const tg_xla_call *call, const XLA_FFI_Args *operands,
                          const XLA_FFI_Rets *results) {
    // The parser's limits keep each of these within 32 KiB of stack. Neither may be empty.
    int64_t arguments[call->argument_count + 1];
    void *buffers[call->buffer_count + 1];
    const binding bound = {call, operands, results};
    tg_status status = bind(&bound, arguments, buffers);
    if (status) {
        return tg_status_annotate(status, "kernel %s", call->name);
    }
    // XLA allocates results anew for each call, and malloc often maps large ones afresh.
    TG_FOR_EACH (buffer, &call->written_buffers) {
        tg_pages_prefer_huge(buffers[*buffer], count_bytes(find_array(&bound, *buffer)));
    }
    if (call->stream) {
        return run_on_device(&bound, arguments);
    }
    int threads = tg_runtime_threads(call->loaded, arguments, call->threads);
    return tg_runtime_launch(call->loaded, buffers, arguments, threads);
}
