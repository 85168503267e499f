// What a vendor writes to bring every kernel of Tegula to a device. docs/porting.md is the guide.
//
// A driver is a shared library that exports `tg_driver_get`, and links to nothing of Tegula's. It
// moves bytes, compiles source text and launches the result. Any thread may call any function at
// any time, also on one stream.
#ifndef TEGULA_DRIVER_H
#define TEGULA_DRIVER_H

#include <stdint.h>

#include "tegula/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Later versions only add members to the ends of the structs, for which zero means "as before", and
// values to the enumerations. Tegula loads drivers of its own version and of all earlier ones.
#define TG_DRIVER_VERSION 1

// Each source defines one function of this name.
#define TG_KERNEL_NAME "tegula_kernel"

// The language of the source, which also decides how its function takes a launch.
typedef enum tg_dialect {
    // GNU C for a 64-bit processor, with groups of one work-item and local memory on the stack.
    // Link it to the math library. Call it once for each group:
    //     void tegula_kernel(void *const *buffers, const int64_t *arguments, int64_t group);
    TG_DIALECT_C = 0,
    // OpenCL C 1.2. For each buffer it takes a `global char *` and a `long` offset in bytes, and
    // then a `long` for each argument.
    TG_DIALECT_OPENCL = 1,
    // These take a `char *` for each buffer, and then a `long long` for each argument.
    TG_DIALECT_CUDA = 2,
    TG_DIALECT_MUSA = 3,
} tg_dialect;

typedef enum tg_feature {
    TG_FEATURE_DISCRETE = 1 << 0, // A GPU with memory of its own.
    TG_FEATURE_F64 = 1 << 1,
    TG_FEATURE_WIDE_ATOMICS = 1 << 2, // On 64 bits.
    // The dialect's matrix instructions. Each stays unused unless it passes a self-test.
    TG_FEATURE_MATRIX_F16 = 1 << 3,
    TG_FEATURE_MATRIX_BF16 = 1 << 4,
    TG_FEATURE_MATRIX_TF32 = 1 << 5,
    // Its compiler turns work-items into loops. No barrier is then in code that may be skipped.
    TG_FEATURE_ITEM_LOOPS = 1 << 6,
} tg_feature;

typedef struct tg_device_description {
    char name[256];
    // Like "0000:3b:00.0", in lower case, or empty. A card that two drivers see is taken once.
    char pci_address[16];
    // All beside the source that decides a binary: architecture, compiler version and options.
    char compiler[256];
    tg_dialect dialect;
    uint32_t features; // A set of tg_feature.
    int64_t memory_bytes;
    int64_t max_allocation_bytes;
    int64_t local_bytes;         // That a group may declare.
    int64_t max_parameter_bytes; // Of a kernel's function, counting 8 for each parameter.
    int32_t compute_units;
    int32_t max_group_size;
    int32_t group_multiple; // Groups are fastest in multiples of this. No kernel depends on it.
    int32_t vector_bytes;   // What one work-item best loads at once.
    int32_t item_registers; // Of 4 bytes, that one work-item can have.
} tg_device_description;

// Each driver defines these for itself, or casts.
typedef struct tg_driver_device tg_driver_device;
typedef struct tg_driver_stream tg_driver_stream;
typedef struct tg_driver_event tg_driver_event;
typedef struct tg_driver_kernel tg_driver_kernel;

typedef enum tg_direction {
    TG_TO_DEVICE = 0,
    TG_TO_HOST = 1,
    TG_WITHIN_DEVICE = 2,
} tg_direction;

// The arrays need not outlive the call that takes this.
typedef struct tg_driver_launch {
    int64_t groups; // Along one axis, from 1 to 2^31 - 1.
    int32_t group_size;
    int32_t buffer_count;
    int32_t argument_count;
    // Addresses on the device, aligned only to their elements. One that the kernel does not touch
    // may be NULL, or the end of an allocation.
    void *const *buffers;
    const int64_t *arguments;
} tg_driver_launch;

// The host never reads or writes through an address on a device, but it does add offsets to one.
// Work on one stream runs in order, and may still be under way when its call returns. A failure of
// such work is reported by a later call. No size is 0. A call that fails has made nothing.
typedef struct tg_driver {
    int32_t version;  // TG_DRIVER_VERSION, as the driver was compiled.
    const char *name; // Up to 15 lower-case letters, digits and underscores. Ids are "name:0" on.

    // Called first, and once. TG_UNAVAILABLE means that the machine lacks the driver's libraries.
    tg_status (*count_devices)(int32_t *out_count);
    // `out_description` comes filled with zeros. This should not yet claim the device. Even a
    // failure should leave the PCI address and TG_FEATURE_DISCRETE, which tell whether it matters.
    tg_status (*describe)(int32_t ordinal, tg_device_description *out_description);
    // Called at most once for each device, which then stays open.
    tg_status (*open)(int32_t ordinal, tg_driver_device **out_device);

    // Aligned to 256 bytes, and rounded up to whole words of 4, which is what atomics touch. Too
    // little memory is TG_RESOURCE_EXHAUSTED.
    tg_status (*allocate)(tg_driver_device *device, int64_t bytes, void **out_address);
    // Work that is under way may still use the memory: wait for it, or put off the reuse.
    void (*release)(tg_driver_device *device, void *address);
    // May be NULL. Counts what other processes have taken too.
    tg_status (*count_free_bytes)(tg_driver_device *device, int64_t *out_bytes);
    // May be NULL. Host memory, aligned to 64 bytes, that the device copies to and from fastest.
    tg_status (*allocate_pinned)(tg_driver_device *device, int64_t bytes, void **out_memory);
    void (*release_pinned)(tg_driver_device *device, void *memory);

    tg_status (*create_stream)(tg_driver_device *device, tg_driver_stream **out_stream);
    // Called only on a stream that has been waited for.
    void (*destroy_stream)(tg_driver_stream *stream);
    tg_status (*wait_stream)(tg_driver_stream *stream);
    // The two ends do not overlap. Host memory need not be pinned, and stays valid and otherwise
    // untouched until the copy has run.
    tg_status (*copy)(tg_driver_stream *stream, tg_direction direction, void *destination,
                      const void *source, int64_t bytes);
    tg_status (*fill)(tg_driver_stream *stream, void *address, uint8_t value, int64_t bytes);

    // An event stands for the work that a stream had at its last `record`. A new one has passed.
    // These may all be NULL if every call on a stream finishes its work.
    tg_status (*create_event)(tg_driver_device *device, tg_driver_event **out_event);
    // Its work may be under way, and streams may still be following it.
    void (*destroy_event)(tg_driver_event *event);
    tg_status (*record)(tg_driver_stream *stream, tg_driver_event *event);
    // The stream's later work runs after the event as it is now. The host does not wait.
    tg_status (*follow)(tg_driver_stream *stream, tg_driver_event *event);
    // Queries alone must let the event pass in the end.
    tg_status (*query_event)(tg_driver_event *event, int32_t *out_has_passed);
    tg_status (*wait_event)(tg_driver_event *event);

    // Gives a binary from `malloc`, which Tegula caches on disk and frees. The compiler must not
    // contract or reorder float arithmetic. A failure's message should hold the compiler's log.
    tg_status (*compile)(tg_driver_device *device, const char *source, void **out_binary,
                         int64_t *out_bytes);
    // The kernel stays loaded. The binary does not outlive the call.
    tg_status (*load)(tg_driver_device *device, const void *binary, int64_t bytes,
                      tg_driver_kernel **out_kernel);
    // Groups may run in any order, and at the same time.
    tg_status (*launch)(tg_driver_stream *stream, tg_driver_kernel *kernel,
                        const tg_driver_launch *launch);
} tg_driver;

// What Tegula lends to a driver, for the life of the process.
typedef struct tg_driver_host {
    int32_t version; // Tegula's own TG_DRIVER_VERSION.
    // Makes a failure, with a message as `printf` would.
    tg_status (*fail)(tg_code code, const char *format, ...) __attribute__((format(printf, 2, 3)));
    // Frees a failure that the driver does not return. It cannot call `tg_status_free`.
    void (*discard)(tg_status status);
} tg_driver_host;

// The driver exports this. It should load no library yet. Its result must stay valid, or be NULL.
TG_API const tg_driver *tg_driver_get(const tg_driver_host *host);

#ifdef __cplusplus
}
#endif

#endif
