#include "tensorflow/context.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/pages.h"
#include "tensorflow/device/platform.h"
#include "tensorflow/graph_def.h"

// An output in host memory, and the device memory that stands in for it until the call ends.
typedef struct tg_download {
    struct tg_download *next;
    void *destination;
    void *source;
    void *token;
    int64_t bytes;
} tg_download;

tg_status tg_context_begin(TF_OpKernelContext *handle, bool is_on_device, tg_context *out_context) {
    *out_context = (tg_context){.handle = handle, .status = tg_tf.NewStatus()};
    if (!is_on_device) {
        return NULL;
    }
    out_context->stream = tg_platform_stream(tg_tf_device.GetStream(handle, out_context->status));
    return tg_abi_get_status(out_context->status);
}

static void release(void *token) {
    tg_tf.DeleteTensor(token);
}

void tg_context_end(tg_context *context, tg_status failure) {
    while (context->downloads) {
        tg_download *download = context->downloads;
        context->downloads = download->next;
        if (!failure) {
            failure = tg_stream_download(context->stream, download->destination, download->source,
                                         download->bytes);
        }
        release(download->token);
        free(download);
    }
    if (failure) {
        tg_abi_set_status(context->status, failure);
        tg_tf.OpKernelContext_Failure(context->handle, context->status);
    }
    tg_tf.DeleteStatus(context->status);
}

tg_device *tg_context_device(const tg_context *context) {
    return context->stream ? tg_stream_device(context->stream) : NULL;
}

void *tg_context_address(const TF_Tensor *tensor) {
    return tg_tf.TensorByteSize(tensor) > 0 ? tg_tf.TensorData(tensor) : NULL;
}

tg_tensor tg_context_view(const TF_Tensor *tensor) {
    tg_tensor view = {.data = tg_context_address(tensor), .rank = tg_tf.NumDims(tensor)};
    for (int axis = 0; axis < tg_min(view.rank, TG_MAX_RANK); axis++) {
        view.extents[axis] = tg_tf.Dim(tensor, axis);
    }
    return view;
}

// The context keeps its own reference to each input until the call is over.
tg_status tg_context_read_input(tg_context *context, int input, tg_tensor *out_tensor,
                                TF_DataType *out_type) {
    TF_Tensor *tensor = NULL;
    tg_tf.GetInput(context->handle, input, &tensor, context->status);
    TG_TRY(tg_abi_get_status(context->status));
    *out_tensor = tg_context_view(tensor);
    out_tensor->is_on_host =
        context->stream && tg_tf_device.IsHostMemoryInput(context->handle, input, context->status);
    if (out_type) {
        *out_type = tg_tf.TensorType(tensor);
    }
    tg_tf.DeleteTensor(tensor);
    return NULL;
}

static tg_status out_of_memory(const tg_device *device, int64_t bytes, int64_t limit) {
    return tg_status_make(TG_RESOURCE_EXHAUSTED,
                          "%s is out of memory: %" PRId64 " bytes were requested, and the limit "
                          "is %" PRId64 " bytes",
                          device->id, bytes, limit);
}

// TensorFlow's allocator waits ten seconds for memory to come free, even where none could do.
static tg_status check_request(const tg_device *device, int64_t bytes) {
    int64_t limit =
        tg_min(tg_platform_memory_limit(device), device->description.max_allocation_bytes);
    return bytes > limit ? out_of_memory(device, bytes, limit) : NULL;
}

static tg_status check_allocation(const tg_context *context, int64_t bytes) {
    tg_status status = tg_abi_get_status(context->status);
    if (tg_status_code(status) != TG_RESOURCE_EXHAUSTED) {
        return status;
    }
    tg_status_free(status);
    const tg_device *device = tg_context_device(context);
    return out_of_memory(device, bytes, tg_platform_memory_limit(device));
}

tg_status tg_context_allocate_vector(tg_context *context, tg_dtype dtype, int64_t count,
                                     TF_Tensor **out_tensor) {
    int64_t bytes = count * tg_dtype_bytes(dtype);
    TG_TRY(check_request(tg_context_device(context), bytes));
    TF_AllocatorAttributes attributes = {TG_SIZE_THROUGH(TF_AllocatorAttributes, on_host), false};
    *out_tensor = tg_tf_device.AllocateTemp(context->handle, tg_dtype_to_tensorflow(dtype), &count,
                                            1, &attributes, context->status);
    return check_allocation(context, bytes);
}

tg_status tg_context_allocate(void *context, int64_t bytes, void **out_address, void **out_token) {
    TF_Tensor *tensor = NULL;
    TG_TRY(tg_context_allocate_vector(context, TG_U8, bytes, &tensor));
    *out_address = tg_context_address(tensor);
    *out_token = tensor;
    return NULL;
}

static tg_status download_later(tg_context *context, int64_t bytes, void **data) {
    tg_download download = {.next = context->downloads, .destination = *data, .bytes = bytes};
    TG_TRY(tg_context_allocate(context, bytes, &download.source, &download.token));
    tg_download *kept = malloc(sizeof *kept);
    if (!kept) {
        release(download.token);
        return tg_status_out_of_memory();
    }
    *kept = download;
    context->downloads = kept;
    *data = download.source;
    return NULL;
}

// TensorFlow aborts on a shape that overflows, even if a later extent is 0.
static tg_status count_bytes(TF_DataType type, int rank, const int64_t *extents,
                             int64_t *out_bytes) {
    tg_dtype dtype;
    if (!tg_dtype_from_tensorflow(type, &dtype)) {
        return tg_status_make(TG_UNIMPLEMENTED, "an output has the unsupported type %d", type);
    }
    *out_bytes = tg_dtype_bytes(dtype);
    for (int axis = 0; axis < rank; axis++) {
        if (__builtin_mul_overflow(*out_bytes, extents[axis], out_bytes)) {
            return tg_status_make(TG_INVALID_ARGUMENT, "the shape of an output overflows");
        }
    }
    return NULL;
}

tg_status tg_context_allocate_output(void *context, int output, int rank, const int64_t *extents,
                                     void **out_data) {
    tg_context *self = context;
    const tg_device *device = tg_context_device(self);
    TF_DataType type = tg_tf.ExpectedOutputDataType(self->handle, output);
    int64_t bytes = 0;
    TG_TRY(count_bytes(type, rank, extents, &bytes));
    bool is_on_host =
        !device || tg_tf_device.IsHostMemoryOutput(self->handle, output, self->status);
    if (!is_on_host) {
        TG_TRY(check_request(device, bytes));
    }

    TF_Tensor *tensor = tg_tf.AllocateOutput(self->handle, output, type, extents, rank,
                                             (size_t)bytes, self->status);
    TG_TRY(is_on_host ? tg_abi_get_status(self->status) : check_allocation(self, bytes));
    self->has_outputs = true;
    *out_data = tg_context_address(tensor);
    tg_tf.DeleteTensor(tensor);

    if (!device || tg_device_is_host(device)) {
        tg_pages_prefer_huge(*out_data, bytes);
        return NULL;
    }
    return is_on_host && bytes > 0 ? download_later(self, bytes, out_data) : NULL;
}

// While a variable's buffer has another reference, TensorFlow updates a copy of it.
static void *hold_weight(void *context, int input) {
    const tg_context *self = context;
    TF_Tensor *tensor = NULL;
    tg_tf.GetInput(self->handle, input, &tensor, self->status);
    return tensor;
}

tg_call tg_context_call(tg_context *context, const tg_tensor *inputs) {
    return (tg_call){
        .inputs = inputs,
        .context = context,
        .allocate_output = tg_context_allocate_output,
        .hold_weight = hold_weight,
        .release = release,
        .stream = context->stream,
        .allocate = context->stream ? tg_context_allocate : NULL,
    };
}
