#include "runtime/report.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"

static void write_value(FILE *stream, tg_dtype dtype, tg_scalar value) {
    if (dtype == TG_BOOL) {
        fputs(value.integer ? "true" : "false", stream);
    } else if (tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        fprintf(stream, "%.*g", dtype == TG_F64 ? 17 : 9, value.real);
    } else if (dtype == TG_U64) {
        fprintf(stream, "%" PRIu64, (uint64_t)value.integer);
    } else {
        fprintf(stream, "%" PRId64, value.integer);
    }
}

static void write_message(FILE *stream, const tg_report_site *site, const tg_scalar *values) {
    const char *rest = site->message;
    for (int i = 0; i < site->dtypes.count; i++) {
        const char *hole = strstr(rest, "{}");
        if (!hole) {
            break;
        }
        fwrite(rest, 1, (size_t)(hole - rest), stream);
        write_value(stream, site->dtypes.items[i], values[i]);
        rest = hole + strlen("{}");
    }
    fputs(rest, stream);
}

static _Atomic(FILE *) redirection;

FILE *tg_runtime_redirect_prints(FILE *stream) {
    return atomic_exchange(&redirection, stream);
}

void tg_report_print(const tg_report_site *site, const tg_scalar *values) {
    FILE *stream = redirection;
    stream = stream ? stream : stdout;
    flockfile(stream);
    write_message(stream, site, values);
    fputc('\n', stream);
    fflush(stream);
    funlockfile(stream);
}

tg_status tg_report_failure(const tg_report_site *site, const tg_scalar *values) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream) {
        return tg_status_out_of_memory();
    }
    if (site->location.file && site->location.line > 0) {
        fprintf(stream, "%s:%d: ", site->location.file, site->location.line);
    } else if (site->location.file) {
        fprintf(stream, "%s: ", site->location.file);
    }
    write_message(stream, site, values);
    tg_status status = fclose(stream) == 0 && text ? tg_status_make(TG_INVALID_ARGUMENT, "%s", text)
                                                   : tg_status_out_of_memory();
    free(text);
    return status;
}
