// Runs a call: checks its arrays, and launches it on the host, on a device or among peers.
#include <inttypes.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/pages.h"
#include "runtime/watch.h"
#include "xla/call_state.h"
#include "xla/on_device.h"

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
static int64_t count_expected_bytes(const tg_xla_expectation *expected, const int64_t *arguments) {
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

// The buffers of one launch.
typedef struct binding {
    const tg_xla_call *call;
    const tg_xla_memory *buffers;
    int operand_count;
    int array_count; // With the results.
    const tg_xla_run *run;
    int rank;
} binding;

static tg_status check_bytes(const binding *bound, const tg_xla_expectation *expected,
                             const int64_t *arguments) {
    int64_t wanted = count_expected_bytes(expected, arguments);
    bool needs_none = expected->is_shared && expected->buffer >= bound->array_count && wanted >= 0;
    int64_t given = needs_none ? wanted : bound->buffers[expected->buffer].bytes;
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

// An operand is someone else's value, unless its memory has been given to a result.
static tg_status check_writable(const binding *bound, int buffer) {
    const tg_xla_memory *memory = &bound->buffers[buffer];
    bool is_ours = buffer >= bound->operand_count || memory->bytes == 0;
    for (int i = bound->operand_count; !is_ours && i < bound->call->buffer_count; i++) {
        is_ours = bound->buffers[i].data == memory->data;
    }
    return is_ours
               ? NULL
               : tg_status_make(TG_INVALID_ARGUMENT,
                                "it writes buffer %d, an operand that no result aliases", buffer);
}

static tg_status check_buffers(const binding *bound, const int64_t *arguments) {
    TG_FOR_EACH (expected, &bound->call->expectations) {
        TG_TRY(check_bytes(bound, expected, arguments));
    }
    TG_FOR_EACH (buffer, &bound->call->written_buffers) {
        TG_TRY(check_writable(bound, *buffer));
    }
    return NULL;
}

// A result has a value to start from only if it is in an operand's memory.
static bool has_value(const binding *bound, int buffer) {
    bool has = false;
    for (int operand = 0; operand < bound->operand_count && buffer < bound->array_count;
         operand++) {
        has |= bound->buffers[operand].data == bound->buffers[buffer].data;
    }
    return has;
}

static tg_status run_among_peers(const binding *bound, const int64_t *arguments) {
    const tg_xla_call *call = bound->call;
    tg_peer_buffer *buffers = calloc((size_t)call->buffer_count + 1, sizeof *buffers);
    if (!buffers) {
        return tg_status_out_of_memory();
    }
    TG_FOR_EACH (expected, &call->expectations) {
        tg_peer_buffer *buffer = &buffers[expected->buffer];
        buffer->data = bound->buffers[expected->buffer].data;
        buffer->bytes = expected->is_shared
                            ? tg_max(buffer->bytes, count_expected_bytes(expected, arguments))
                            : 0;
        buffer->has_value = has_value(bound, expected->buffer);
    }
    tg_peer_launch own = {{call, bound->run->id, bound->rank, call->peers},
                          call->name,
                          call->loaded,
                          buffers,
                          call->buffer_count,
                          arguments,
                          call->argument_count};
    tg_status status = tg_meeting_launch(&own, &bound->run->handover);
    free(buffers);
    return status;
}

static tg_status run_on_device(const binding *bound, const int64_t *arguments) {
    const tg_xla_call *call = bound->call;
    tg_host_array *arrays = calloc((size_t)call->buffer_count + 1, sizeof *arrays);
    if (!arrays) {
        return tg_status_out_of_memory();
    }
    // The others stay empty: the kernel never refers to them.
    TG_FOR_EACH (expected, &call->expectations) {
        const tg_xla_memory *memory = &bound->buffers[expected->buffer];
        arrays[expected->buffer] = (tg_host_array){.data = memory->data, .bytes = memory->bytes};
    }
    TG_FOR_EACH (buffer, &call->written_buffers) {
        arrays[*buffer].is_written = true;
    }
    for (int i = 0; i < call->buffer_count; i++) {
        arrays[i].is_read = arrays[i].data && has_value(bound, i);
    }
    tg_status status =
        tg_xla_run_on_device(call->stream, call->loaded, arrays, call->buffer_count, arguments);
    free(arrays);
    return status;
}

// The parser's limits keep this array, and those of the callers, within 64 KiB of stack each.
static tg_status run_alone(const binding *bound, const int64_t *arguments, int most_threads) {
    const tg_xla_call *call = bound->call;
    if (call->stream) {
        return run_on_device(bound, arguments);
    }
    void *addresses[call->buffer_count + 1];
    for (int i = 0; i < call->buffer_count; i++) {
        addresses[i] = bound->buffers[i].data;
    }
    int threads = tg_runtime_threads(call->loaded, arguments, most_threads);
    return tg_runtime_launch(call->loaded, addresses, arguments, threads);
}

// It sees the host's arrays, so on a device its time includes their copies.
static tg_status run_watched(const binding *bound, const int64_t *arguments, int most_threads) {
    const tg_xla_call *call = bound->call;
    tg_trace_tensor *tensors = calloc((size_t)call->buffer_count + 1, sizeof *tensors);
    if (!tensors) {
        return tg_status_out_of_memory();
    }
    TG_FOR_EACH (expected, &call->expectations) {
        const tg_xla_memory *memory = &bound->buffers[expected->buffer];
        tensors[expected->buffer] =
            (tg_trace_tensor){memory->data, memory->bytes, .dtype = expected->dtype};
    }
    TG_FOR_EACH (buffer, &call->written_buffers) {
        tensors[*buffer].is_written = true;
        tensors[*buffer].is_fresh = !has_value(bound, *buffer);
    }
    tg_watch watch = {.event = {TG_TRACE_LAUNCH, call->name, .origin = call->place,
                                .device = call->stream ? tg_stream_device(call->stream)->id : NULL,
                                .tensor_count = call->buffer_count, .tensors = tensors},
                      .excused = call->special_constants};
    tg_status status = tg_watch_begin(&watch);
    status = status ? status : run_alone(bound, arguments, most_threads);
    status = status ? status : tg_watch_end(&watch);
    free(tensors);
    return status;
}

static tg_status launch(const binding *bound, const int64_t *arguments, int most_threads) {
    const tg_xla_call *call = bound->call;
    TG_TRY(tg_status_annotate(check_buffers(bound, arguments), "kernel %s", call->name));
    // Results are allocated anew for each call, and malloc often maps large ones afresh.
    TG_FOR_EACH (buffer, &call->written_buffers) {
        tg_pages_prefer_huge(bound->buffers[*buffer].data, bound->buffers[*buffer].bytes);
    }
    if (call->peers) {
        return bound->run ? run_among_peers(bound, arguments)
                          : tg_status_make(TG_INTERNAL, "a call with peers needs a run");
    }
    return (tg_watch_is_on() ? run_watched : run_alone)(bound, arguments, most_threads);
}

static tg_status check_counts(const tg_xla_call *call, int64_t operands, int64_t results) {
    int64_t scalars = call->argument_count + (call->peers > 0);
    int64_t spare = call->buffer_count - (operands - scalars + results);
    if (operands < scalars || results < 0 || spare < 0 || (spare > 0 && !call->peers)) {
        return tg_status_make(TG_INVALID_ARGUMENT,
                              "it takes %d arguments and %d buffers, but the call has %" PRId64
                              " operands and %" PRId64 " results",
                              call->argument_count, call->buffer_count, operands, results);
    }
    return NULL;
}

static tg_status check_kinds(const XLA_FFI_Args *operands, const XLA_FFI_Rets *results) {
    bool are_arrays = true;
    for (int64_t i = 0; i < operands->size; i++) {
        are_arrays = are_arrays && operands->types[i] == XLA_FFI_ArgType_BUFFER;
    }
    for (int64_t i = 0; i < results->size; i++) {
        are_arrays = are_arrays && results->types[i] == XLA_FFI_RetType_BUFFER;
    }
    return are_arrays ? NULL : tg_status_make(TG_INVALID_ARGUMENT, "it takes only arrays");
}

static tg_status read_frame(const XLA_FFI_Args *operands, const XLA_FFI_Rets *results,
                            binding *bound, int64_t *out_arguments, tg_xla_memory *out_buffers) {
    const tg_xla_call *call = bound->call;
    TG_TRY(check_counts(call, operands->size, results->size));
    TG_TRY(check_kinds(operands, results));
    void *const *next = operands->args;
    if (call->peers) {
        int64_t rank = 0;
        TG_TRY(read_argument(*next++, 0, &rank));
        bound->rank = (int)tg_max(-1, tg_min(rank, call->peers));
    }
    for (int i = 0; i < call->argument_count; i++) {
        TG_TRY(read_argument(*next++, i, &out_arguments[i]));
    }
    bound->operand_count = (int)(operands->args + operands->size - next);
    bound->array_count = bound->operand_count + (int)results->size;
    for (int i = 0; i < bound->array_count; i++) {
        const XLA_FFI_Buffer *array =
            i < bound->operand_count ? next[i] : results->rets[i - bound->operand_count];
        out_buffers[i] = (tg_xla_memory){array->data, count_bytes(array)};
    }
    for (int i = bound->array_count; i < call->buffer_count; i++) {
        out_buffers[i] = (tg_xla_memory){0};
    }
    return NULL;
}

tg_status tg_xla_call_run(const tg_xla_call *call, const tg_xla_run *run,
                          const XLA_FFI_Args *operands, const XLA_FFI_Rets *results) {
    int64_t arguments[call->argument_count + 1]; // Neither may be empty.
    tg_xla_memory buffers[call->buffer_count + 1];
    binding bound = {call, buffers, .run = run};
    TG_TRY(tg_status_annotate(read_frame(operands, results, &bound, arguments, buffers),
                              "kernel %s", call->name));
    return launch(&bound, arguments, call->threads);
}

tg_status tg_xla_call_run_on(const tg_xla_call *call, const tg_xla_memory *buffers,
                             int operand_count, int result_count, int most_threads) {
    tg_status status = call->argument_count > 0
                           ? tg_status_make(TG_INVALID_ARGUMENT, "it takes arguments")
                           : check_counts(call, operand_count, result_count);
    TG_TRY(tg_status_annotate(status, "kernel %s", call->name));
    const int64_t no_arguments[1] = {0};
    const binding bound = {call, buffers, operand_count, .array_count = call->buffer_count};
    return launch(&bound, no_arguments, (int)tg_max(1, tg_min(call->threads, most_threads)));
}
