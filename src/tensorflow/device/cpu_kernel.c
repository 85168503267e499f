// Runs ops in an eager context of its own. The program's may not exist, may be asynchronous, and
// wraps each op in a function.
#include "tensorflow/device/cpu_kernel.h"

#include <pthread.h>
#include <stdlib.h>

#include "tensorflow/graph_def.h"

#define BYTES_OF(literal) ((tg_bytes){literal, sizeof(literal) - 1})

enum {
    CONFIG_DEVICE_FILTERS = 4,
    CONFIG_INTER_OP_THREADS = 5,
};

typedef struct configuring {
    tg_arena arena;
    tg_text config;
} configuring;

static void write_config(void *context) {
    configuring *job = context;
    // No other device is opened, and the pool, to which nothing is ever given, is the least.
    tg_wire_put_string(&job->arena, &job->config, CONFIG_DEVICE_FILTERS, "/device:CPU:0");
    tg_wire_put_integer(&job->arena, &job->config, CONFIG_INTER_OP_THREADS, 1);
}

static tg_status create_context(TF_Status *status, TFE_Context **out_context) {
    configuring job = {0};
    TFE_ContextOptions *options = tg_tf_device.NewContextOptions();
    tg_status failure = tg_arena_run(&job.arena, write_config, &job);
    if (!failure) {
        tg_tf_device.ContextOptionsSetConfig(options, job.config.items, (size_t)job.config.count,
                                             status);
        failure = tg_abi_get_status(status);
    }
    if (!failure) {
        *out_context = tg_tf_device.NewContext(options, status);
        failure = tg_abi_get_status(status);
    }
    tg_tf_device.DeleteContextOptions(options);
    tg_arena_release(&job.arena);
    return failure;
}

static tg_status get_context(TF_Status *status, TFE_Context **out_context) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static TFE_Context *context;
    pthread_mutex_lock(&mutex);
    tg_status failure = context ? NULL : create_context(status, &context);
    *out_context = context;
    pthread_mutex_unlock(&mutex);
    return failure;
}

static tg_status describe(TFE_Op *op, const tg_cpu_call *call, TF_Status *status) {
    for (int i = 0; i < call->attribute_count; i++) {
        const tg_cpu_attribute *attribute = &call->attributes[i];
        tg_tf_device.OpSetAttrValueProto(op, attribute->name, attribute->value.data,
                                         attribute->value.size, status);
        TG_TRY(tg_abi_get_status(status));
    }
    for (int i = 0; i < call->input_count; i++) {
        TFE_TensorHandle *handle = tg_tf_device.NewTensorHandle(call->inputs[i], status);
        TG_TRY(tg_abi_get_status(status));
        tg_tf_device.OpAddInput(op, handle, status);
        tg_tf_device.DeleteTensorHandle(handle);
        TG_TRY(tg_abi_get_status(status));
    }
    return NULL;
}

static tg_status execute(TFE_Op *op, const tg_cpu_call *call, TF_Status *status) {
    TFE_TensorHandle **handles = calloc((size_t)call->output_count + 1, sizeof(TFE_TensorHandle *));
    if (!handles) {
        return tg_status_out_of_memory();
    }
    int count = call->output_count;
    tg_tf_device.Execute(op, handles, &count, status);
    tg_status failure = tg_abi_get_status(status);
    for (int i = 0; i < call->output_count; i++) {
        if (!failure) {
            call->outputs[i] = tg_tf_device.TensorHandleResolve(handles[i], status);
            failure = tg_abi_get_status(status);
        }
        tg_tf_device.DeleteTensorHandle(handles[i]);
    }
    free((void *)handles);
    return failure;
}

tg_status tg_cpu_kernel_run(const tg_cpu_call *call, TF_Status *status) {
    TFE_Context *context = NULL;
    TG_TRY(get_context(status, &context));
    TFE_Op *op = tg_tf_device.NewOp(context, call->op, status);
    TG_TRY(tg_abi_get_status(status));
    tg_status failure = describe(op, call, status);
    failure = failure ? failure : execute(op, call, status);
    tg_tf_device.DeleteOp(op);
    return failure;
}

// Variables. Their attributes are so small that they are encoded by hand.

typedef struct type_value {
    char bytes[2];
} type_value;

static type_value encode_type(TF_DataType type) {
    return (type_value){{TG_ATTRIBUTE_TYPE << 3 | TG_WIRE_VARINT, (char)type}};
}

tg_status tg_cpu_kernel_make_variable(TF_Tensor *value, TF_Status *status, TF_Tensor **out_handle) {
    type_value type = encode_type(tg_tf.TensorType(value));
    const tg_cpu_attribute attributes[] = {
        {"dtype", {type.bytes, sizeof type.bytes}},
        {"shape", BYTES_OF("\072\002\030\001")}, // shape { unknown_rank: true }
        // The name by which TensorFlow knows an anonymous resource, which its handle owns.
        {"shared_name", BYTES_OF("\022\044cd2c89b7-88b7-44c8-ad83-06c2a9158347")},
    };
    tg_cpu_call create = {"VarHandleOp", TG_COUNT_OF(attributes), attributes, 0, NULL, 1,
                          out_handle};
    TG_TRY(tg_cpu_kernel_run(&create, status));
    TF_Tensor *inputs[] = {*out_handle, value};
    tg_cpu_call assign = {"AssignVariableOp", 1, attributes, TG_COUNT_OF(inputs), inputs, 0, NULL};
    return tg_cpu_kernel_run(&assign, status);
}

tg_status tg_cpu_kernel_read_variable(TF_Tensor *handle, TF_DataType type, TF_Status *status,
                                      TF_Tensor **out_value) {
    type_value encoded = encode_type(type);
    tg_cpu_attribute attribute = {"dtype", {encoded.bytes, sizeof encoded.bytes}};
    tg_cpu_call read = {"ReadVariableOp", 1, &attribute, 1, &handle, 1, out_value};
    return tg_cpu_kernel_run(&read, status);
}
