#include "tensorflow/device/collectives.h"

#include <stdlib.h>

#include "base/integer.h"
#include "base/lock.h"
#include "collective/ring.h"
#include "tensorflow/context.h"
#include "tensorflow/device/abi.h"
#include "tensorflow/import/op.h"

#define OFFER "TegulaOffer"
#define COLLECT "TegulaCollect"
#define TAKE "TegulaTake"

// The values of TegulaCollect's `kind`.
enum {
    ALL_REDUCE,
    ALL_GATHER,
    REDUCE_SCATTER,
    BROADCAST,
};

// Offers. A graph can make up any ticket, so tickets are looked up and are never addresses.

typedef struct offer {
    struct offer *next;
    int32_t ticket;
    tg_stream *stream;
    tg_dtype dtype;
    TF_Tensor *buffer;
} offer;

static tg_lock lock;
static offer *open_offers;
static uint32_t ticket_count;

static int32_t deposit(offer *made, bool is_new) {
    tg_lock_acquire(&lock);
    int32_t ticket = made->ticket = is_new ? (int32_t)(++ticket_count & INT32_MAX) : made->ticket;
    made->next = open_offers;
    open_offers = made;
    tg_lock_release(&lock);
    return ticket;
}

// The caller is then its only user.
static tg_status withdraw(int32_t ticket, offer **out_offer) {
    tg_lock_acquire(&lock);
    offer **link = &open_offers;
    while (*link && (*link)->ticket != ticket) {
        link = &(*link)->next;
    }
    *out_offer = *link;
    if (*link) {
        *link = (*link)->next;
    }
    tg_lock_release(&lock);
    return *out_offer ? NULL
                      : tg_status_make(TG_INVALID_ARGUMENT, "no offer has the ticket %d", ticket);
}

static void discard(offer *made) {
    if (made && made->buffer) {
        tg_tf.DeleteTensor(made->buffer);
    }
    free(made);
}

static int64_t count_offered(const offer *made) {
    return tg_tf.Dim(made->buffer, 0);
}

// Inputs and outputs.

static tg_status read_integers(tg_context *context, int input, int rank, tg_tensor *out_tensor) {
    TG_TRY(tg_context_read_input(context, input, out_tensor, NULL));
    if (out_tensor->rank != rank || !out_tensor->data) {
        return tg_status_make(TG_INVALID_ARGUMENT, "input %d must have rank %d and not be empty",
                              input, rank);
    }
    return NULL;
}

static tg_status read_integer(tg_context *context, int input, int32_t *out_value) {
    tg_tensor tensor;
    TG_TRY(read_integers(context, input, 0, &tensor));
    *out_value = *(const int32_t *)tensor.data;
    return NULL;
}

// The output is in host memory.
static tg_status give_integer(tg_context *context, int32_t value) {
    TF_Tensor *tensor = tg_tf.AllocateOutput(context->handle, 0, tg_dtype_to_tensorflow(TG_I32),
                                             NULL, 0, sizeof value, context->status);
    TG_TRY(tg_abi_get_status(context->status));
    *(int32_t *)tg_tf.TensorData(tensor) = value;
    tg_tf.DeleteTensor(tensor);
    return NULL;
}

// TegulaOffer. The buffer has room for `slots` tensors like the value, which goes into `slot`.

static tg_status fill_offer(tg_context *context, const TF_Tensor *value, offer *made) {
    int32_t slots = 0;
    int32_t slot = 0;
    TG_TRY(read_integer(context, 1, &slots));
    TG_TRY(read_integer(context, 2, &slot));
    int64_t bytes = (int64_t)tg_tf.TensorByteSize(value);
    int64_t count = 0;
    if (slot < 0 || slot >= slots || __builtin_mul_overflow(bytes, slots, &count) ||
        !tg_dtype_from_tensorflow(tg_tf.TensorType(value), &made->dtype)) {
        return tg_status_make(TG_INVALID_ARGUMENT, "cannot offer slot %d of %d", slot, slots);
    }
    count /= tg_dtype_bytes(made->dtype);
    TG_TRY(tg_context_allocate_vector(context, made->dtype, count, &made->buffer));
    made->stream = context->stream;
    return bytes == 0 ? NULL
                      : tg_stream_copy(made->stream, TG_WITHIN_DEVICE,
                                       (char *)tg_tf.TensorData(made->buffer) + slot * bytes,
                                       tg_tf.TensorData(value), bytes);
}

static tg_status make_offer(tg_context *context) {
    TF_Tensor *value = NULL;
    tg_tf.GetInput(context->handle, 0, &value, context->status);
    TG_TRY(tg_abi_get_status(context->status));
    offer *made = calloc(1, sizeof *made);
    tg_status status = made ? fill_offer(context, value, made) : tg_status_out_of_memory();
    tg_tf.DeleteTensor(value);
    if (status) {
        discard(made);
        return status;
    }
    return give_integer(context, deposit(made, true));
}

// TegulaCollect. Each row of `tickets` is a ring. The output, 0, is for the next ops to wait on.

static tg_status run_ring(offer *const *offers, int size, int kind, int root,
                          tg_ring_member *members) {
    tg_ring ring = {size, members, offers[0]->dtype, count_offered(offers[0])};
    for (int i = 0; i < size; i++) {
        if (offers[i]->dtype != ring.dtype || count_offered(offers[i]) != ring.count) {
            return tg_status_make(TG_INVALID_ARGUMENT,
                                  "the values of a ring must have one dtype and one size");
        }
        members[i] = (tg_ring_member){offers[i]->stream, tg_context_address(offers[i]->buffer)};
    }
    switch (kind) {
    case ALL_REDUCE:
        return tg_ring_all_reduce(&ring);
    case ALL_GATHER:
        return tg_ring_all_gather(&ring);
    case REDUCE_SCATTER:
        return tg_ring_reduce_scatter(&ring);
    case BROADCAST:
        return tg_ring_broadcast(&ring, root);
    default:
        return tg_status_make(TG_INVALID_ARGUMENT, "%d is no kind of collective", kind);
    }
}

// After a failure nothing will take the offers, so they end here.
static tg_status run_rings(const tg_tensor *tickets, int kind, int root, offer **offers,
                           tg_ring_member *members) {
    int size = (int)tickets->extents[1];
    int64_t count = tickets->extents[0] * size;
    tg_status status = NULL;
    for (int64_t i = 0; i < count; i++) {
        status = tg_status_first(status, withdraw(((const int32_t *)tickets->data)[i], &offers[i]));
    }
    for (int64_t first = 0; first < count && !status; first += size) {
        status = run_ring(offers + first, size, kind, root, members);
    }
    for (int64_t i = 0; i < count; i++) {
        if (status) {
            discard(offers[i]);
        } else {
            deposit(offers[i], false);
        }
    }
    return status;
}

static tg_status collect(tg_context *context) {
    tg_tensor tickets;
    int32_t kind = 0;
    int32_t root = 0;
    TG_TRY(read_integers(context, 0, 2, &tickets));
    TG_TRY(read_integer(context, 1, &kind));
    TG_TRY(read_integer(context, 2, &root));
    offer **offers = calloc((size_t)(tickets.extents[0] * tickets.extents[1]), sizeof *offers);
    tg_ring_member *members = calloc((size_t)tickets.extents[1], sizeof *members);
    tg_status status = offers && members ? run_rings(&tickets, kind, root, offers, members)
                                         : tg_status_out_of_memory();
    free((void *)offers);
    free(members);
    return status ? status : give_integer(context, 0);
}

// TegulaTake.

static tg_status take(tg_context *context) {
    int32_t ticket = 0;
    offer *made = NULL;
    TG_TRY(read_integer(context, 0, &ticket));
    TG_TRY(withdraw(ticket, &made));
    bool fits = made->stream == context->stream &&
                tg_tf.TensorType(made->buffer) == tg_tf.ExpectedOutputDataType(context->handle, 0);
    if (fits) {
        tg_tf_device.SetOutput(context->handle, 0, made->buffer, context->status);
    }
    discard(made);
    return fits ? tg_abi_get_status(context->status)
                : tg_status_make(TG_INVALID_ARGUMENT,
                                 "the ticket %d is for another device or dtype", ticket);
}

// Registration.

static void run_kernel(TF_OpKernelContext *handle, bool is_on_device,
                       tg_status (*run)(tg_context *)) {
    tg_context context;
    tg_status status = tg_context_begin(handle, is_on_device, &context);
    tg_context_end(&context, status ? status : run(&context));
}

static void compute_offer(void *kernel, TF_OpKernelContext *handle) {
    (void)kernel;
    run_kernel(handle, true, make_offer);
}

static void compute_collect(void *kernel, TF_OpKernelContext *handle) {
    (void)kernel;
    run_kernel(handle, false, collect);
}

static void compute_take(void *kernel, TF_OpKernelContext *handle) {
    (void)kernel;
    run_kernel(handle, true, take);
}

static const struct definition {
    const char *name;
    const char *inputs[3];
    const char *output;
    const char *attribute;
} definitions[] = {
    {OFFER, {"value: T", "slots: int32", "slot: int32"}, "ticket: int32", "T: type"},
    {COLLECT, {"tickets: int32", "kind: int32", "root: int32"}, "done: int32", NULL},
    {TAKE, {"ticket: int32", "done: int32"}, "value: T", "T: type"},
};

static tg_status define(const struct definition *definition, TF_Status *status) {
    TF_OpDefinitionBuilder *op = tg_tf.NewOpDefinitionBuilder(definition->name);
    for (int i = 0; i < TG_COUNT_OF(definition->inputs) && definition->inputs[i]; i++) {
        tg_tf.OpDefinitionBuilderAddInput(op, definition->inputs[i]);
    }
    tg_tf.OpDefinitionBuilderAddOutput(op, definition->output);
    if (definition->attribute) {
        tg_tf.OpDefinitionBuilderAddAttr(op, definition->attribute);
    }
    tg_tf.OpDefinitionBuilderSetShapeInferenceFunction(op,
                                                       tg_tf.ShapeInferenceContextSetUnknownShape);
    tg_tf.OpDefinitionBuilderSetIsStateful(op, true);
    tg_tf.RegisterOpDefinition(op, status);
    return tg_abi_get_status(status);
}

tg_status tg_collectives_define(void) {
    TF_Status *status = tg_tf.NewStatus();
    tg_status failure = NULL;
    for (int i = 0; i < TG_COUNT_OF(definitions) && !failure; i++) {
        failure = define(&definitions[i], status);
    }
    if (!failure) {
        tg_tf.RegisterKernelBuilder(
            COLLECT, tg_tf.NewKernelBuilder(COLLECT, "CPU", NULL, compute_collect, NULL), status);
        failure = tg_abi_get_status(status);
    }
    tg_tf.DeleteStatus(status);
    return failure;
}

// An int32 tensor is never on the device.
void tg_collectives_register(tg_registry *registry) {
    uint32_t dtypes = TG_ALL_DTYPES & ~(1U << TG_I32);
    tg_registry_add(registry, OFFER, dtypes, &(tg_kernel_functions){.compute = compute_offer});
    tg_registry_add(registry, TAKE, dtypes, &(tg_kernel_functions){.compute = compute_take});
}
