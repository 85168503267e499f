// TensorFlow walks the containers, and calls back for each tensor in them. It learns of a
// callback's failure from the kernel's context.
#include "tensorflow/device/containers.h"

#include <pthread.h>
#include <string.h>

#include "tensorflow/context.h"
#include "tensorflow/device/abi.h"
#include "tensorflow/device/eager.h"

static tg_status get_adder(tg_eager **out_adder) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static tg_eager *adder;
    static const char node_def[] = "\022\004AddN"; // op: "AddN"
    pthread_mutex_lock(&mutex);
    tg_status failure =
        adder ? NULL
              : tg_eager_create((tg_bytes){node_def, sizeof node_def - 1}, tg_import_node, &adder);
    *out_adder = adder;
    pthread_mutex_unlock(&mutex);
    return failure;
}

static bool are_alike(const TF_Tensor *a, const TF_Tensor *b) {
    int rank = tg_tf.NumDims(a);
    bool agree = tg_tf.TensorType(a) == tg_tf.TensorType(b) && rank == tg_tf.NumDims(b);
    for (int axis = 0; agree && axis < rank; axis++) {
        agree = tg_tf.Dim(a, axis) == tg_tf.Dim(b, axis);
    }
    return agree;
}

static tg_status give_sum(void *context, int output, int rank, const int64_t *extents,
                          void **out_data) {
    (void)output;
    (void)rank;
    (void)extents;
    *out_data = tg_tf.TensorData(context);
    return NULL;
}

static tg_status add(tg_stream *stream, const TF_Tensor *a, const TF_Tensor *b, TF_Tensor *sum) {
    tg_dtype dtype;
    if (!are_alike(a, b) || !tg_dtype_from_tensorflow(tg_tf.TensorType(a), &dtype) ||
        dtype == TG_BOOL) {
        return tg_status_make(TG_INVALID_ARGUMENT,
                              "the elements to add must be numbers of one type and shape");
    }
    int64_t count = (int64_t)tg_tf.TensorByteSize(sum) / tg_dtype_bytes(dtype);
    tg_tensor inputs[] = {{.data = tg_tf.TensorData(a), .rank = 1, .extents = {count}},
                          {.data = tg_tf.TensorData(b), .rank = 1, .extents = {count}}};
    tg_call call = {
        .inputs = inputs, .context = sum, .allocate_output = give_sum, .stream = stream};
    tg_eager *adder = NULL;
    TG_TRY(get_adder(&adder));
    return tg_eager_run(adder, TG_COUNT_OF(inputs), (tg_dtype[]){dtype, dtype}, &call);
}

// The header gives a callback its tensors to delete. 2.19 does so, but 2.22 deletes them itself.
static void let_go(TF_Tensor *tensor) {
    static const char giving[] = "2.19.";
    if (strncmp(tg_tf.Version(), giving, strlen(giving)) == 0) {
        tg_tf.DeleteTensor(tensor);
    }
}

static void add_elements(TF_OpKernelContext *handle, TF_Tensor *a, TF_Tensor *b, TF_Tensor *sum) {
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    tg_context_end(&context, failure ? failure : add(context.stream, a, b, sum));
    let_go(a);
    let_go(b);
    let_go(sum);
}

static void zero_element(TF_OpKernelContext *handle, TF_Tensor *model, TF_Tensor *zeros) {
    tg_context context;
    tg_status failure = tg_context_begin(handle, true, &context);
    if (!failure) {
        failure = tg_stream_fill(context.stream, tg_tf.TensorData(zeros), 0,
                                 (int64_t)tg_tf.TensorByteSize(zeros));
    }
    tg_context_end(&context, failure);
    let_go(model);
    let_go(zeros);
}

// Both of these functions fail the kernel themselves.

void tg_containers_add(void *kernel, TF_OpKernelContext *handle) {
    (void)kernel;
    TF_Status *status = tg_tf.NewStatus();
    tg_tf_device.AddNVariant(handle, add_elements, status);
    tg_tf.DeleteStatus(status);
}

void tg_containers_make_zeros(void *kernel, TF_OpKernelContext *handle) {
    (void)kernel;
    TF_Status *status = tg_tf.NewStatus();
    tg_tf_device.ZerosLikeVariant(handle, zero_element, status);
    tg_tf.DeleteStatus(status);
}
