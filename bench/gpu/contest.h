// Times Tegula beside its peer, and prints a table.
//
// Each contestant's result is checked first. Then they take turns, in an order that flips with each
// round. A turn is as many calls as fill a tenth of a second, and one wait, by the host's clock.
#ifndef TG_BENCH_CONTEST_H
#define TG_BENCH_CONTEST_H

#include "contestant.h"

enum {
    MAX_ROUNDS = 101
};

typedef struct contest_options {
    int rounds;
    bool is_tiny; // Then a turn is one call.
    bool is_alone;
    // Pieces of names like "matmul/f32". With none, all workloads run.
    int name_count;
    char *const *names;
} contest_options;

// Gives whether some workload ran, and every result was right.
bool contest_run(tg_device *device, const contest_options *options);

#endif
