// From source text to code that can be launched, by way of the disk cache and a compiler.
#ifndef TG_RUNTIME_CODE_H
#define TG_RUNTIME_CODE_H

#include "runtime/loaded.h"

typedef struct tg_code_request {
    const char *name; // For people.
    const char *source;
    // The result. Some may be done though the call fails.
    bool is_done;
    tg_kernel_code code;
} tg_code_request;

// For the host.
TG_MUST_USE tg_status tg_code_obtain(const tg_target *target, tg_code_request *requests, int count);

// For the target's device.
TG_MUST_USE tg_status tg_code_obtain_binaries(const tg_target *target, tg_code_request *requests,
                                              int count);

#endif
