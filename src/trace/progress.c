#include "trace/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

static const int64_t patience = (int64_t)2 * TG_SECOND;
static const int64_t redraw_time = TG_SECOND / 4;

enum {
    WIDTH = 50
};

// Each is atomic alone, which at worst gives an odd line.
static atomic_bool has_reader;
static atomic_int batches;
static atomic_int total;
static atomic_int done;
static _Atomic int64_t started;
static _Atomic int64_t ended;
static _Atomic int64_t drawn; // Or 0 while there is no line.

void tg_progress_assume_reader(void) {
    has_reader = true;
}

void tg_progress_begin(int kernels) {
    int64_t now = tg_clock_now();
    if (batches++ == 0 && now - ended > patience) {
        started = now;
        total = done = 0;
    }
    total += kernels;
}

void tg_progress_advance(int kernels) {
    done += kernels;
    int64_t now = tg_clock_now();
    int64_t last = drawn;
    if (batches == 0 || now - started < patience || now - last < redraw_time ||
        !tg_log_enabled(TG_LOG_WARNING) || !(has_reader || isatty(STDERR_FILENO)) ||
        !atomic_compare_exchange_strong(&drawn, &last, now)) {
        return;
    }
    fprintf(stderr, "\rtegula: compiling kernels, %d of %d, %d s", done, total,
            (int)((now - started) / TG_SECOND));
}

void tg_progress_end(void) {
    ended = tg_clock_now();
    if (--batches == 0) {
        done = total;
        if (atomic_exchange(&drawn, 0)) {
            fprintf(stderr, "\r%*s\r", WIDTH, "");
        }
    }
}
