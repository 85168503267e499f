// Appends events to a file as JSON Lines. A thread of its own writes them, so the model never waits
// for the disk: what the buffer or the file has no room for is dropped, and counted.
#ifndef TG_TRACE_TELEMETRY_H
#define TG_TRACE_TELEMETRY_H

#include <stdint.h>

#include "base/settings.h"

// Ends any telemetry that is on, writing what it holds, and starts anew if that is enabled. If the
// file cannot be opened, nothing changes.
TG_MUST_USE tg_status tg_telemetry_configure(const tg_telemetry_options *options);

// Starts it if the variables ask for that, unless it has been configured. Only the first call acts.
void tg_telemetry_follow_settings(void);

typedef struct tg_telemetry_health {
    bool is_enabled;
    // Since it last started. The first counts those in the file, and those on their way there.
    int64_t logged;
    int64_t dropped;
} tg_telemetry_health;

tg_telemetry_health tg_telemetry_check(void);

#endif
