// Writes messages to standard error.
#include "base/log.h"

#include <stdio.h>

#include "base/settings.h"

bool tg_log_enabled(tg_log_level level) {
    const tg_settings *settings = NULL;
    // A bad variable must not silence the warning about it.
    tg_status_free(tg_settings_get(&settings));
    return level <= settings->log;
}

static void write_line(tg_log_level level, const char *format, va_list arguments) {
    if (!tg_log_enabled(level)) {
        return;
    }
    flockfile(stderr);
    fputs(level == TG_LOG_WARNING ? "tegula: warning: " : "tegula: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void tg_log_write(tg_log_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(level, format, arguments);
    va_end(arguments);
}

void tg_log_warn_once(atomic_bool *warned, const char *format, ...) {
    if (atomic_exchange(warned, true)) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    write_line(TG_LOG_WARNING, format, arguments);
    va_end(arguments);
}
