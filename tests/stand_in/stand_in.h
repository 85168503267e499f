// What the files of the stand-in share. It takes no declaration from Tegula's driver.
#ifndef STAND_IN_H
#define STAND_IN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "machine.h"

// Name, number and the driver's words for it.
#define RESULTS(X)                                                                                 \
    X(SUCCESS, 0, "no error")                                                                      \
    X(INVALID_VALUE, 1, "invalid argument")                                                        \
    X(OUT_OF_MEMORY, 2, "out of memory")                                                           \
    X(NOT_INITIALIZED, 3, "initialization error")                                                  \
    X(NO_DEVICE, 100, "no capable device is detected")                                             \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                                               \
    X(INVALID_IMAGE, 200, "device kernel image is invalid")                                        \
    X(INVALID_CONTEXT, 201, "invalid device context")                                              \
    X(NO_BINARY, 209, "no kernel image is available for execution on the device")                  \
    X(INVALID_HANDLE, 400, "invalid resource handle")                                              \
    X(NOT_FOUND, 500, "named symbol not found")                                                    \
    X(NOT_READY, 600, "device not ready")                                                          \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")                            \
    X(ILLEGAL_INSTRUCTION, 715, "an illegal instruction was encountered")                          \
    X(MISALIGNED_ADDRESS, 716, "misaligned address")                                               \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                                            \
    X(DRIVER_MISMATCH, 803, "system has unsupported display driver / driver combination")

typedef enum result {
#define X(name, number, text) name = number,
    RESULTS(X)
#undef X
} result;

#define TRY(call)                                                                                  \
    do {                                                                                           \
        result tried_ = (call);                                                                    \
        if (tried_) {                                                                              \
            return tried_;                                                                         \
        }                                                                                          \
    } while (0)

#if IS_MUSA
#define API(name) __attribute__((visibility("default"))) result mu##name
#else
#define API(name) __attribute__((visibility("default"))) result cu##name
#endif

enum {
    MAX_GROUP_SIZE = 1024,
    MAX_PARAMETERS = 512,
};

// settings.c

long long setting(const char *name, long long usual);
bool has_fault(const char *word);

// Says on standard error why work failed, and gives `failure`.
__attribute__((format(printf, 2, 3))) result complain(result failure, const char *format, ...);

// toolchain.c and assembly.c

// The start of a binary. A shared object follows.
typedef struct image {
    char magic[8];
    bool is_musa;
    bool is_portable; // Like PTX, it runs on later architectures too.
    int architecture;
    int max_group_size;
    size_t object_bytes;
} image;

#define IMAGE_MAGIC "standin"

// Fills in `header` and gives the whole binary, from `malloc`. Or gives NULL, and writes to `log`.
image *compile_source(const char *source, image header, FILE *log);

// Copies `source`, with a call in place of each inline instruction. Gives false at a malformed one.
bool translate_assembly(const char *source, FILE *out);

// group.c and warp.c

result run_groups(const struct kernel *kernel, const unsigned long long *parameters,
                  unsigned groups, unsigned group_size, int warp_size);
result run_warp(const struct kernel *kernel, enum warp_instruction instruction,
                unsigned *const *lanes, int lane_count);
float widen(unsigned bits, int fraction_bits);
unsigned narrow(double value, int fraction_bits);

// devices.c

// Also its primary context.
typedef struct device {
    bool is_retained;
    result loss;
    size_t used_bytes;
} device;

int device_architecture(void);
size_t device_memory_bytes(void);
int device_local_bytes(void);
int device_warp_size(void);

// Begins a function that needs a context which is not lost, and declares it as `current`. The
// library's one lock is held until the function returns.
#define IN_CONTEXT                                                                                 \
    __attribute__((cleanup(leave_library))) device *current = enter_library();                     \
    TRY(current ? current->loss : INVALID_CONTEXT)

device *enter_library(void);
void leave_library(device **current);

// memory.c

// Where the host keeps these bytes, or NULL unless they lie within one allocation of `owner`.
char *find_memory(const device *owner, uint64_t address, size_t bytes);

// Whether anything was written to the few bytes after the allocation that holds `address`.
bool is_overrun(const device *owner, uint64_t address);

// streams.c

typedef struct stream stream;

// Queues a call of `run` with a copy of `work`.
result enqueue(device *current, stream *queue, result (*run)(device *owner, void *work),
               const void *work, size_t bytes);

#endif
