// Memory that catches a kernel that strays. One end touches a page that cannot be accessed, and the
// other has guard bytes before such a page. It starts out as bytes that read as NaN.
#ifndef TG_TESTS_FENCED_H
#define TG_TESTS_FENCED_H

#include <stdint.h>

typedef enum fence_side {
    FENCE_AFTER,
    FENCE_BEFORE,
} fence_side;

typedef struct fenced {
    char *data;
    int64_t bytes;
    char *pages; // The accessible ones.
    int64_t page_bytes;
} fenced;

fenced fenced_allocate(int64_t bytes, fence_side side);
void fenced_make_read_only(const fenced *memory);

// Fails the test if a guard byte has changed.
void fenced_free(const fenced *memory);

#endif
