#include "base/status.h"

#include <stdio.h>
#include <stdlib.h>

struct tg_failure {
    tg_code code;
    const char *message;
};

static struct tg_failure out_of_memory = {TG_RESOURCE_EXHAUSTED, "out of memory"};

tg_status tg_status_out_of_memory(void) {
    return &out_of_memory;
}

tg_status tg_status_make_v(tg_code code, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);

    tg_status status = length < 0 ? NULL : malloc(sizeof *status + (size_t)length + 1);
    if (!status) {
        return &out_of_memory;
    }
    char *message = (char *)(status + 1);
    vsnprintf(message, (size_t)length + 1, format, arguments);
    *status = (struct tg_failure){code, message};
    return status;
}

tg_status tg_status_make(tg_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tg_status status = tg_status_make_v(code, format, arguments);
    va_end(arguments);
    return status;
}

tg_status tg_status_annotate(tg_status status, const char *format, ...) {
    if (!status) {
        return NULL;
    }
    va_list arguments;
    va_start(arguments, format);
    tg_status context = tg_status_make_v(status->code, format, arguments);
    va_end(arguments);
    if (context == &out_of_memory) {
        return status;
    }
    tg_status joined = tg_status_make(status->code, "%s: %s", context->message, status->message);
    tg_status_free(context);
    tg_status_free(status);
    return joined;
}

tg_status tg_status_copy(tg_status status) {
    return status ? tg_status_make(status->code, "%s", status->message) : NULL;
}

tg_status tg_status_first(tg_status first, tg_status second) {
    if (!first) {
        return second;
    }
    tg_status_free(second);
    return first;
}

tg_code tg_status_code(tg_status status) {
    return status ? status->code : TG_OK;
}

const char *tg_status_message(tg_status status) {
    return status ? status->message : "";
}

void tg_status_free(tg_status status) {
    if (status != &out_of_memory) {
        free(status);
    }
}
