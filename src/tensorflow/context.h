// One call of a kernel, on TensorFlow's CPU or on one of Tegula's devices: its tensors, its stream
// and its failure.
#ifndef TG_TENSORFLOW_CONTEXT_H
#define TG_TENSORFLOW_CONTEXT_H

#include "graph/executable.h"
#include "tensorflow/abi.h"

typedef struct tg_context {
    TF_OpKernelContext *handle;
    TF_Status *status; // For any call into TensorFlow.
    tg_stream *stream; // NULL on TensorFlow's CPU.
    bool has_outputs;  // From `tg_context_allocate_output`. TensorFlow aborts if one is set again.
    struct tg_download *downloads;
} tg_context;

// Call `tg_context_end` also if this fails.
TG_MUST_USE tg_status tg_context_begin(TF_OpKernelContext *handle, bool is_on_device,
                                       tg_context *out_context);

// Brings the outputs that live in host memory there, and gives `failure`, which it consumes, to
// TensorFlow.
void tg_context_end(tg_context *context, tg_status failure);

// NULL on TensorFlow's CPU.
tg_device *tg_context_device(const tg_context *context);

// NULL for an empty tensor, which TensorFlow gives an address of the host's wherever it lives.
void *tg_context_address(const TF_Tensor *tensor);

// Valid while the tensor's buffer is. Of a rank above TG_MAX_RANK, the later extents are left out.
tg_tensor tg_context_view(const TF_Tensor *tensor);

// The same for an input, valid until the call is over. `out_type` may be NULL.
TG_MUST_USE tg_status tg_context_read_input(tg_context *context, int input, tg_tensor *out_tensor,
                                            TF_DataType *out_type);

// In the device's memory, from TensorFlow's allocator.
TG_MUST_USE tg_status tg_context_allocate_vector(tg_context *context, tg_dtype dtype, int64_t count,
                                                 TF_Tensor **out_tensor);

// These two are a tg_call's, and take a tg_context. The first always gives memory that the device's
// kernels can write. The second takes from TensorFlow's allocator, and its token is a TF_Tensor.
TG_MUST_USE tg_status tg_context_allocate_output(void *context, int output, int rank,
                                                 const int64_t *extents, void **out_data);
TG_MUST_USE tg_status tg_context_allocate(void *context, int64_t bytes, void **out_address,
                                          void **out_token);

// A call whose outputs and weights are the kernel's, by the same numbers.
tg_call tg_context_call(tg_context *context, const tg_tensor *inputs);

#endif
