// Making and passing on failures.
#ifndef TG_BASE_STATUS_H
#define TG_BASE_STATUS_H

#include <stdarg.h>

#include "tegula/status.h"

#define TG_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define TG_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Returns from the calling function if `call` fails.
#define TG_TRY(call)                                                                               \
    do {                                                                                           \
        tg_status tried_ = (call);                                                                 \
        if (tried_) {                                                                              \
            return tried_;                                                                         \
        }                                                                                          \
    } while (0)

// These never return NULL: without memory for the message they give `tg_status_out_of_memory()`.
TG_MUST_USE TG_PRINTF(2) __attribute__((returns_nonnull)) tg_status
    tg_status_make(tg_code code, const char *format, ...);
TG_MUST_USE __attribute__((returns_nonnull)) tg_status tg_status_make_v(tg_code code,
                                                                        const char *format,
                                                                        va_list arguments);
TG_MUST_USE __attribute__((returns_nonnull)) tg_status tg_status_out_of_memory(void);

// Consumes `status` and gives one whose message starts with "<context>: ". Success passes through.
TG_MUST_USE TG_PRINTF(2) tg_status tg_status_annotate(tg_status status, const char *format, ...);

// Does not consume `status`, which may be success.
TG_MUST_USE tg_status tg_status_copy(tg_status status);

// Consumes both, and gives the first that is a failure.
TG_MUST_USE tg_status tg_status_first(tg_status first, tg_status second);

#endif
