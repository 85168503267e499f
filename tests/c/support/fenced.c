// Fenced memory, from mappings of its own.
#include "support/fenced.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"
#include "test.h"

enum {
    FENCE_BYTES = 1 << 16, // Whole pages on any machine.
    GUARD_BYTES = 256,
    FILLING = 0xff
};

fenced fenced_allocate(int64_t bytes, fence_side side) {
    int64_t page_bytes = tg_round_up(bytes + GUARD_BYTES, sysconf(_SC_PAGESIZE));
    char *mapping = mmap(NULL, (size_t)(FENCE_BYTES + page_bytes + FENCE_BYTES), PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED);
    char *pages = mapping + FENCE_BYTES;
    CHECK(mprotect(pages, (size_t)page_bytes, PROT_READ | PROT_WRITE) == 0);
    memset(pages, FILLING, (size_t)page_bytes);
    return (fenced){side == FENCE_AFTER ? pages + page_bytes - bytes : pages, bytes, pages,
                    page_bytes};
}

void fenced_make_read_only(const fenced *memory) {
    CHECK(mprotect(memory->pages, (size_t)memory->page_bytes, PROT_READ) == 0);
}

static void check_guard(const fenced *memory, const char *begin, const char *end) {
    for (const char *byte = begin; byte < end; byte++) {
        CHECK_THAT((unsigned char)*byte == FILLING, "byte %td of %" PRId64 " was written",
                   byte - memory->data, memory->bytes);
    }
}

void fenced_free(const fenced *memory) {
    check_guard(memory, memory->pages, memory->data);
    check_guard(memory, memory->data + memory->bytes, memory->pages + memory->page_bytes);
    munmap(memory->pages - FENCE_BYTES, (size_t)(FENCE_BYTES + memory->page_bytes + FENCE_BYTES));
}
