// Messages on standard error, as far as TEGULA_LOG allows. Each is one line, without its newline.
#ifndef TG_BASE_LOG_H
#define TG_BASE_LOG_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"

typedef enum tg_log_level {
    TG_LOG_OFF,
    TG_LOG_WARNING, // The default, and only for falling back to the framework.
    TG_LOG_INFO,    // What was clustered and compiled.
    TG_LOG_DEBUG,
} tg_log_level;

bool tg_log_enabled(tg_log_level level);
TG_PRINTF(2) void tg_log_write(tg_log_level level, const char *format, ...);

// Warns unless `*warned`, which starts false, shows that it has done so before.
TG_PRINTF(2) void tg_log_warn_once(atomic_bool *warned, const char *format, ...);

#endif
