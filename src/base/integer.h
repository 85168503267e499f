// Small helpers for 64-bit sizes.
#ifndef TG_BASE_INTEGER_H
#define TG_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t tg_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t tg_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// For a >= 0 and b > 0.
static inline int64_t tg_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline int64_t tg_round_up(int64_t a, int64_t multiple) {
    return tg_ceil_div(a, multiple) * multiple;
}

// The least that is at least `a`, which is at most 2^62.
static inline int64_t tg_power_of_two_above(int64_t a) {
    int64_t power = 1;
    while (power < a) {
        power *= 2;
    }
    return power;
}

// The greatest factor of `count` that is at most `limit`, or 1.
static inline int64_t tg_greatest_factor(int64_t count, int64_t limit) {
    int64_t factor = tg_max(1, tg_min(count, limit));
    while (count % factor != 0) {
        factor--;
    }
    return factor;
}

#endif
