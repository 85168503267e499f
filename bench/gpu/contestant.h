// Tegula and its peers, each of which solves one problem on one device.
#ifndef TG_BENCH_CONTESTANT_H
#define TG_BENCH_CONTESTANT_H

#include "device/stream.h"
#include "problem.h"

// The problem, with its operands on the device. Its holder releases them.
typedef struct stage {
    tg_arena *arena;
    problem *problem;
    tg_device *device;
    tg_stream *stream;
    void *inputs[MAX_INPUTS];
    void *output;
} stage;

// Its functions run inside a run of the stage's arena.
typedef struct contestant {
    const char *name;
    // May be NULL for one that takes every problem.
    bool (*applies)(const stage *s);
    // Gives the state. A peer that fails here is left out, with the reason.
    void *(*start)(const stage *s);
    // Solves the problem so many times, and waits.
    void (*run)(const stage *s, void *state, int64_t count);
    // Fills the problem's output. NULL if that is the stage's.
    void (*read)(const stage *s, void *state);
    void (*end)(void *state);
} contestant;

extern const contestant tegula, clblast, cublas, pytorch;

#endif
