// Maps blocks on the boundaries of huge pages, which spare a streaming kernel most TLB misses.
#include "base/pages.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    LARGE_BYTES = 8 << 20,
};

int64_t tg_pages_round(int64_t bytes) {
    return tg_round_up(bytes, sysconf(_SC_PAGESIZE));
}

static char *map(int64_t bytes) {
    void *pages =
        mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

// Optimizing and compiling a model leave tens of megabytes free in the heap, which a mapping cannot
// reuse. Large blocks are mapped rarely, so it costs little to give that back first.
static void trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static int64_t bytes_to_boundary(const char *memory) {
    return (int64_t)(-(uintptr_t)memory % HUGE_PAGE_BYTES);
}

void tg_pages_prefer_huge(void *memory, int64_t bytes) {
    // The ends keep small pages, so no more is resident than the block itself.
    int64_t before = bytes_to_boundary(memory);
    int64_t inside = (bytes - before) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if (inside > 0) {
        madvise((char *)memory + before, (size_t)inside, MADV_HUGEPAGE);
    }
}

void *tg_pages_map(int64_t bytes) {
    bytes = tg_pages_round(bytes);
    if (bytes < HUGE_PAGE_BYTES) {
        return map(bytes);
    }

    if (bytes >= LARGE_BYTES) {
        trim_heap();
    }
    char *roomy = map(bytes + HUGE_PAGE_BYTES);
    if (!roomy) {
        return NULL;
    }
    int64_t before = bytes_to_boundary(roomy);
    char *pages = roomy + before;
    tg_pages_unmap(roomy, before);
    tg_pages_unmap(pages + bytes, HUGE_PAGE_BYTES - before);

    tg_pages_prefer_huge(pages, bytes);
    return pages;
}

void tg_pages_unmap(void *pages, int64_t bytes) {
    if (bytes > 0) {
        munmap(pages, (size_t)bytes);
    }
}
