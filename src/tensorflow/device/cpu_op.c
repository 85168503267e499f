// Brings a node's tensors and variables to the host, runs it there, and takes the results back.
#include "tensorflow/device/cpu_op.h"

#include <stdlib.h>

#include "base/log.h"
#include "tensorflow/device/cpu_kernel.h"
#include "tensorflow/device/locks.h"
#include "tensorflow/graph_def.h"
#include "trace/counters.h"

enum {
    MOST_AXES = 254 // TensorFlow's limit.
};

struct tg_cpu_op {
    tg_arena arena;
    tg_bytes encoded;
    tg_node_def node;
    TG_LIST(tg_cpu_attribute) attributes;
};

static void read_node(void *context) {
    tg_cpu_op *op = context;
    tg_arena *arena = &op->arena;
    op->encoded.data = tg_arena_copy(arena, op->encoded.data, (int64_t)op->encoded.size, 1);
    op->node = tg_node_def_parse(arena, op->encoded);
    TG_FOR_EACH (attribute, &op->node.attributes) {
        const char *name = tg_bytes_to_string(arena, attribute->name);
        if (name[0] != '_') { // Those are about the node's place in its graph.
            TG_PUSH(arena, &op->attributes, (tg_cpu_attribute){name, attribute->value});
        }
    }
}

tg_status tg_cpu_op_create(tg_bytes node_def, tg_cpu_op **out_op) {
    tg_cpu_op *op = calloc(1, sizeof *op);
    if (!op) {
        return tg_status_out_of_memory();
    }
    op->encoded = node_def;
    tg_status failure = tg_arena_run(&op->arena, read_node, op);
    if (failure) {
        tg_cpu_op_destroy(op);
        return failure;
    }
    *out_op = op;
    return NULL;
}

void tg_cpu_op_destroy(tg_cpu_op *op) {
    if (op) {
        tg_arena_release(&op->arena);
        free(op);
    }
}

const char *tg_cpu_op_name(const tg_cpu_op *op) {
    return op->node.op;
}

// Moving tensors.

typedef struct layout {
    TF_DataType type;
    size_t bytes;
    int rank;
    int64_t extents[MOST_AXES];
} layout;

static tg_status read_layout(const TF_Tensor *tensor, layout *out_layout) {
    out_layout->type = tg_tf.TensorType(tensor);
    if (out_layout->type == TG_TYPE_VARIANT) {
        return tg_status_make(TG_UNIMPLEMENTED, "the op cannot take variants on this device");
    }
    out_layout->bytes = tg_tf.TensorByteSize(tensor);
    out_layout->rank = tg_tf.NumDims(tensor);
    for (int axis = 0; axis < out_layout->rank; axis++) {
        out_layout->extents[axis] = tg_tf.Dim(tensor, axis);
    }
    return NULL;
}

static tg_status download(const tg_context *context, const TF_Tensor *tensor,
                          TF_Tensor **out_copy) {
    layout shape;
    TG_TRY(read_layout(tensor, &shape));
    *out_copy = tg_tf_device.AllocateTensor(shape.type, shape.extents, shape.rank, shape.bytes);
    if (!*out_copy || (shape.bytes > 0 && !tg_tf.TensorData(*out_copy))) {
        return tg_status_out_of_memory();
    }
    return tg_stream_download(context->stream, tg_tf.TensorData(*out_copy),
                              tg_tf.TensorData(tensor), (int64_t)shape.bytes);
}

static tg_status upload(const tg_context *context, TF_Tensor *destination,
                        const TF_Tensor *source) {
    return tg_stream_upload(context->stream, tg_tf.TensorData(destination),
                            tg_tf.TensorData(source), (int64_t)tg_tf.TensorByteSize(destination));
}

// One run.

typedef struct run {
    tg_context *context;
    bool moves_tensors;
    tg_locks locks;
    TF_Tensor **inputs;
    tg_cpu_call call;
} run;

static tg_status make_stand_in(run *job, int variable) {
    TF_Tensor *value = NULL;
    tg_status failure = download(job->context, job->locks.values[variable], &value);
    if (!failure) {
        failure = tg_cpu_kernel_make_variable(value, job->context->status,
                                              &job->inputs[job->locks.inputs[variable]]);
    }
    tg_tf.DeleteTensor(value);
    return failure;
}

static tg_status fetch_input(run *job, int input) {
    const tg_context *context = job->context;
    tg_tf.GetInput(context->handle, input, &job->inputs[input], context->status);
    TG_TRY(tg_abi_get_status(context->status));
    if (!job->moves_tensors ||
        tg_tf_device.IsHostMemoryInput(context->handle, input, context->status)) {
        return NULL;
    }
    TF_Tensor *on_device = job->inputs[input];
    job->inputs[input] = NULL;
    tg_status failure = download(context, on_device, &job->inputs[input]);
    tg_tf.DeleteTensor(on_device);
    return failure;
}

static tg_status deliver_output(const run *job, int output) {
    const tg_context *context = job->context;
    const TF_Tensor *result = job->call.outputs[output];
    if (!job->moves_tensors ||
        tg_tf_device.IsHostMemoryOutput(context->handle, output, context->status)) {
        tg_tf_device.SetOutput(context->handle, output, result, context->status);
        return tg_abi_get_status(context->status);
    }
    layout shape;
    TG_TRY(read_layout(result, &shape));
    TF_Tensor *on_device = tg_tf.AllocateOutput(context->handle, output, shape.type, shape.extents,
                                                shape.rank, shape.bytes, context->status);
    TG_TRY(tg_abi_get_status(context->status));
    tg_status failure = upload(context, on_device, result);
    tg_tf.DeleteTensor(on_device);
    return failure;
}

// Nothing says which variables an op writes, so all go back.
static tg_status write_back(const run *job, int variable) {
    TF_Tensor *buffer = job->locks.values[variable];
    TF_Tensor *value = NULL;
    TG_TRY(tg_cpu_kernel_read_variable(job->inputs[job->locks.inputs[variable]],
                                       tg_tf.TensorType(buffer), job->context->status, &value));
    tg_status failure =
        tg_tf.TensorByteSize(value) == tg_tf.TensorByteSize(buffer)
            ? upload(job->context, buffer, value)
            : tg_status_make(TG_UNIMPLEMENTED, "the op changes the size of a variable");
    tg_tf.DeleteTensor(value);
    return failure;
}

static tg_status perform(run *job) {
    TG_TRY(tg_locks_acquire(job->context, &job->locks));
    for (int i = 0; i < job->locks.count; i++) {
        TG_TRY(make_stand_in(job, i));
    }
    for (int i = 0; i < job->call.input_count; i++) {
        TG_TRY(job->inputs[i] ? NULL : fetch_input(job, i));
    }
    TG_TRY(tg_cpu_kernel_run(&job->call, job->context->status));
    for (int i = 0; i < job->call.output_count && !job->context->has_outputs; i++) {
        TG_TRY(deliver_output(job, i));
    }
    for (int i = 0; i < job->locks.count; i++) {
        TG_TRY(write_back(job, i));
    }
    return NULL;
}

static tg_status run_op(const tg_cpu_op *op, tg_context *context, bool moves_tensors) {
    int input_count = tg_tf.NumInputs(context->handle);
    int output_count = tg_tf.NumOutputs(context->handle);
    TF_Tensor **tensors = calloc((size_t)input_count + output_count + 1, sizeof(TF_Tensor *));
    if (!tensors) {
        return tg_status_out_of_memory();
    }
    run job = {
        .context = context,
        .moves_tensors = moves_tensors,
        .inputs = tensors,
        .call = {op->node.op, op->attributes.count, op->attributes.items, input_count, tensors,
                 output_count, tensors + input_count},
    };
    tg_status failure = perform(&job);
    tg_locks_release(&job.locks);
    for (int i = 0; i < input_count + output_count; i++) {
        tg_tf.DeleteTensor(tensors[i]);
    }
    free((void *)tensors);
    return failure;
}

tg_status tg_cpu_op_run(const tg_cpu_op *op, tg_context *context) {
    tg_counter_add(TG_COUNTER_CPU_OPS, 1);
    tg_log_write(TG_LOG_DEBUG, "run on the CPU: %s %s", op->node.op, op->node.name);
    return run_op(op, context, true);
}

tg_status tg_cpu_op_pass(const tg_cpu_op *op, tg_context *context) {
    return run_op(op, context, false);
}
