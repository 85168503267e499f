// Big blocks of memory, straight from the system, so that freeing one always gives it back.
#ifndef TG_BASE_PAGES_H
#define TG_BASE_PAGES_H

#include <stdint.h>

enum {
    TG_BUFFER_ALIGNMENT = 64
};

// More than any machine has, and small enough that adding two such sizes cannot overflow.
#define TG_MAX_BYTES ((int64_t)1 << 56)

// `bytes`, rounded up to whole pages.
int64_t tg_pages_round(int64_t bytes);

// For 1 to TG_MAX_BYTES bytes. NULL if they cannot be had. Uses huge pages where they fit whole.
void *tg_pages_map(int64_t bytes);

// Takes a block, or any part of one that starts on a page.
void tg_pages_unmap(void *pages, int64_t bytes);

// A hint for any block that is about to be written. If its pages are fresh, faulting in small ones
// takes several times as long as a streaming kernel does.
void tg_pages_prefer_huge(void *memory, int64_t bytes);

#endif
