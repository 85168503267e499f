// What happens round a launch while someone is looking: its event, and TEGULA_CHECK_NUMERICS.
#ifndef TG_RUNTIME_WATCH_H
#define TG_RUNTIME_WATCH_H

#include "device/stream.h"
#include "trace/events.h"

// The kind of a number that is not finite, as a bit, or 0.
unsigned tg_watch_classify(tg_dtype dtype, tg_scalar value);

typedef struct tg_watch {
    tg_trace_event event; // Set its strings, flops and tensors.
    tg_stream *stream;    // Whose device has the tensors, or NULL for the host.
    unsigned excused;     // Set it to the kinds among its constants, which may pad or mask.
} tg_watch;

// If not, the next two have nothing to do.
bool tg_watch_is_on(void);

// Under TEGULA_CHECK_NUMERICS this zeroes the fresh tensors, which the kernel may fill only in
// part.
TG_MUST_USE tg_status tg_watch_begin(tg_watch *watch);

// Fails with TG_INVALID_ARGUMENT if the kernel has made a NaN from none, or an infinity from finite
// numbers.
TG_MUST_USE tg_status tg_watch_end(tg_watch *watch);

#endif
