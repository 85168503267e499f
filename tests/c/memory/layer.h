// A dense layer and a softmax, for any number of rows. It has work on weights, and a temporary.
#ifndef TG_TESTS_MEMORY_LAYER_H
#define TG_TESTS_MEMORY_LAYER_H

#include "graph/executable.h"

enum {
    LAYER_MAX_ROWS = 1024
};

// `device` is NULL for the host.
TG_MUST_USE tg_status layer_create(tg_device *device, tg_executable **out_executable);

// Fails the test if the call succeeds with a wrong result. `stream` is NULL for the host. Each
// `version` of the weights, 0 or 1, has an address of its own.
TG_MUST_USE tg_status layer_call(tg_executable *executable, tg_stream *stream, int rows,
                                 int version);

// The references to weights that executables have.
int layer_held_weights(void);

#endif
