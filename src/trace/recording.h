// Keeps the events between a start and a stop, for a timeline or for a summary.
#ifndef TG_TRACE_RECORDING_H
#define TG_TRACE_RECORDING_H

#include "base/map.h"
#include "trace/events.h"

enum {
    TG_MAX_RECORDED = 1 << 20 // Later ones are dropped.
};

// Read it once it has stopped.
typedef struct tg_recording {
    tg_listener listener;
    // In a summary, one stands for all with the same kind and strings. It has their total duration,
    // bytes and flops, and their number in `repeats`.
    bool is_summary;
    TG_LIST(tg_trace_event) events;
    TG_LIST(int64_t) repeats;
    tg_map positions; // From an event's kind and strings to the first like it.
    tg_text key;
} tg_recording;

TG_MUST_USE tg_status tg_recording_start(bool is_summary, tg_recording **out_recording);
void tg_recording_stop(tg_recording *recording);
// Stops it too.
void tg_recording_destroy(tg_recording *recording);

// In the JSON of Chrome's traces, to an open file.
TG_MUST_USE tg_status tg_recording_write_trace(const tg_recording *recording, int file);

#endif
