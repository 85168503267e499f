// A clock for time limits, which never steps.
#ifndef TG_BASE_CLOCK_H
#define TG_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

enum {
    TG_MICROSECOND = 1000,
    TG_MILLISECOND = 1000 * TG_MICROSECOND,
    TG_SECOND = 1000 * TG_MILLISECOND,
};

// In nanoseconds.
static inline int64_t tg_clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * TG_SECOND + now.tv_nsec;
}

// A signal may end it early.
static inline void tg_clock_sleep(int64_t nanoseconds) {
    nanosleep(&(struct timespec){nanoseconds / TG_SECOND, nanoseconds % TG_SECOND}, NULL);
}

#endif
