// From source text to entry points, by way of the disk cache and the compiler.
#ifndef TG_RUNTIME_CODE_H
#define TG_RUNTIME_CODE_H

#include "base/status.h"
#include "device/cpu/entry.h"
#include "device/target.h"

typedef struct tg_code_request {
    const char *name; // For the log.
    const char *source;
    tg_cpu_entry entry; // The result. Some may be set though the call fails.
} tg_code_request;

TG_MUST_USE tg_status tg_code_obtain(const tg_target *target, tg_code_request *requests, int count);

#endif
