// A copy on a device of fenced memory. It too has one end against the end of its allocation, where
// a simulator notices a stray access, and guard bytes at the other.
#ifndef TG_TESTS_MIRROR_H
#define TG_TESTS_MIRROR_H

#include "device/stream.h"
#include "support/fenced.h"

typedef struct mirror {
    char *data; // For kernels.
    fenced original;
    tg_stream *stream;
    char *allocation;
    char *guard;
} mirror;

// With a `stream` of NULL, the mirror is the memory itself.
mirror mirror_create(tg_stream *stream, fenced original);

// Waits for the stream, and copies the contents back.
void mirror_read(const mirror *copy);

// Fails the test if a guard byte has changed. Leaves the original.
void mirror_free(const mirror *copy);

#endif
