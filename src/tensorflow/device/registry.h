// Which kernels the device has, and which of their tensors live in host memory.
//
// The rule, for every kernel of ours and for clusters: an int32 tensor is in host memory, as
// TensorFlow's own kernels have it, and so is an input that holds a shape, an axis or a count.
// If an op's own type is int32, so are all its tensors. The rest is on the device.
#ifndef TG_TENSORFLOW_DEVICE_REGISTRY_H
#define TG_TENSORFLOW_DEVICE_REGISTRY_H

#include "tensorflow/abi.h"
#include "tensorflow/graph_def.h"

typedef struct tg_kernel_functions {
    void *(*create)(TF_OpKernelConstruction *construction);
    void (*compute)(void *kernel, TF_OpKernelContext *context);
    void (*destroy)(void *kernel);
} tg_kernel_functions;

// Lives in an arena, and is used inside a run of it.
typedef struct tg_registry tg_registry;

tg_registry *tg_registry_create(tg_arena *arena);

// Registers kernels of `op`, by the rule, unless this TensorFlow has no such op. `dtypes` has a bit
// for each tg_dtype that its own type may be: `dtype`, or for want of one `T`. Other attributes
// may have any tg_dtype. These kernels take the place of those that TensorFlow has for all devices.
void tg_registry_add(tg_registry *registry, const char *op, uint32_t dtypes,
                     const tg_kernel_functions *functions);

// A kernel outside the rule, for types that need not be dtypes of ours.
typedef struct tg_plain_kernel {
    const char *op;
    const char *attribute; // NULL for the op's own type, if it has one.
    uint32_t types;        // A bit for each TF_DataType that it may be.
    bool is_on_host;       // All its tensors are, or else none.
    const tg_kernel_functions *functions;
    const char *label; // If not NULL, it serves only nodes with this as their attribute `_kernel`.
} tg_plain_kernel;

void tg_registry_add_plain(tg_registry *registry, const tg_plain_kernel *plain);

// From a set of tg_dtype to a set of TF_DataType.
uint32_t tg_registry_types_of(uint32_t dtypes);

// The ops that have an input whose type is always a resource.
tg_strings tg_registry_list_resource_ops(const tg_registry *registry);

// Those of the op's own type for which TensorFlow has a kernel for all devices that obeys the rule.
uint32_t tg_registry_list_dtypes(const tg_registry *registry, const char *op);

// Once the last kernel is registered.
TG_MUST_USE tg_status tg_registry_finish(void);

// Whether the device has a kernel for the node, of ours or of TensorFlow's. Also true of an op that
// then had no kernel anywhere, such as a function, and of a node that names its kernel.
// Inside a run of the node's arena.
bool tg_registry_has_kernel(const tg_node_def *node);

#endif
