// Allocations and copies. No process can have a device's addresses, and none is used twice.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stand_in.h"

enum {
    ALIGNMENT = 256,
    UNWRITTEN = 0xff, // A NaN in every float type.
    SLACK = 0xa5,
    MAX_MARKED_BYTES = 16 << 20,
};

// It ends less than ALIGNMENT bytes before a page that cannot be touched.
typedef struct allocation {
    struct allocation *next;
    const device *owner; // NULL for pinned memory.
    uint64_t address;
    size_t bytes;
    char *memory;
    char *pages;
    size_t mapped_bytes;
} allocation;

static allocation *allocations;
static uint64_t next_address = (uint64_t)1 << 52;

static size_t round_up(size_t bytes, size_t multiple) {
    return (bytes + multiple - 1) / multiple * multiple;
}

static allocation *add(const device *owner, size_t bytes) {
    size_t page = (size_t)getpagesize();
    size_t inner = round_up(bytes, page);
    char *pages = mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        return NULL;
    }
    if (mprotect(pages + page, inner, PROT_READ | PROT_WRITE) != 0) {
        munmap(pages, inner + 2 * page);
        return NULL;
    }
    char *memory = pages + page + inner - round_up(bytes, ALIGNMENT);
    memset(memory, UNWRITTEN, bytes < MAX_MARKED_BYTES ? bytes : MAX_MARKED_BYTES);
    memset(memory + bytes, SLACK, round_up(bytes, ALIGNMENT) - bytes);
    allocation *added = malloc(sizeof *added);
    *added = (allocation){allocations,     owner,  owner ? next_address : (uintptr_t)memory,
                          bytes,           memory, pages,
                          inner + 2 * page};
    next_address += added->mapped_bytes;
    return allocations = added;
}

// Like the real ones, it is not bound to wait for work that uses the memory.
static result drop(device *owner, uint64_t address) {
    for (allocation **link = &allocations; *link; link = &(*link)->next) {
        allocation *found = *link;
        if (found->owner == owner && found->address == address) {
            if (owner) {
                owner->used_bytes -= found->bytes;
            }
            *link = found->next;
            munmap(found->pages, found->mapped_bytes);
            free(found);
            return SUCCESS;
        }
    }
    return complain(INVALID_VALUE, "freeing what is not allocated");
}

static const allocation *find(const device *owner, uint64_t address, size_t bytes) {
    for (const allocation *a = allocations; a; a = a->next) {
        if (a->owner == owner && address >= a->address && bytes <= a->bytes &&
            address - a->address <= a->bytes - bytes) {
            return a;
        }
    }
    return NULL;
}

char *find_memory(const device *owner, uint64_t address, size_t bytes) {
    const allocation *found = find(owner, address, bytes);
    return found ? found->memory + (address - found->address) : NULL;
}

bool is_overrun(const device *owner, uint64_t address) {
    const allocation *found = find(owner, address, 0);
    for (size_t i = found->bytes; i % ALIGNMENT != 0; i++) {
        if ((unsigned char)found->memory[i] != SLACK) {
            return true;
        }
    }
    return false;
}

API(MemAlloc_v2)(uint64_t *out_address, size_t bytes) {
    IN_CONTEXT;
    if (bytes == 0) {
        return INVALID_VALUE;
    }
    bool fits = bytes <= device_memory_bytes() - current->used_bytes;
    const allocation *added = fits ? add(current, bytes) : NULL;
    if (!added) {
        return OUT_OF_MEMORY;
    }
    current->used_bytes += bytes;
    *out_address = added->address;
    return SUCCESS;
}

API(MemFree_v2)(uint64_t address) {
    IN_CONTEXT;
    return drop(current, address);
}

API(MemGetInfo_v2)(size_t *out_free, size_t *out_total) {
    IN_CONTEXT;
    *out_total = device_memory_bytes();
    *out_free = *out_total - current->used_bytes;
    return SUCCESS;
}

API(MemHostAlloc)(void **out_memory, size_t bytes, unsigned flags) {
    IN_CONTEXT;
    if (bytes == 0 || flags > 1) {
        return INVALID_VALUE;
    }
    const allocation *added = add(NULL, bytes);
    *out_memory = added ? added->memory : NULL;
    return added ? SUCCESS : OUT_OF_MEMORY;
}

API(MemFreeHost)(void *memory) {
    IN_CONTEXT;
    return drop(NULL, (uintptr_t)memory);
}

// Each end is an address on the device, or else a pointer. With no source, it fills.
typedef struct transfer {
    uint64_t to_device;
    void *to_host;
    uint64_t from_device;
    const void *from_host;
    unsigned char value;
    size_t bytes;
} transfer;

static bool is_in_range(const device *owner, const transfer *t) {
    return (t->to_host || find(owner, t->to_device, t->bytes)) &&
           (!t->from_device || find(owner, t->from_device, t->bytes));
}

static result run_transfer(device *owner, void *work) {
    const transfer *t = work;
    if (!is_in_range(owner, t)) {
        return complain(ILLEGAL_ADDRESS, "memory was freed before its copy ran");
    }
    void *to = t->to_host ? t->to_host : find_memory(owner, t->to_device, t->bytes);
    const void *from = t->from_device ? find_memory(owner, t->from_device, t->bytes) : t->from_host;
    if (from) {
        memmove(to, from, t->bytes);
    } else {
        memset(to, t->value, t->bytes);
    }
    return SUCCESS;
}

static result start_transfer(stream *queue, transfer t) {
    IN_CONTEXT;
    TRY(is_in_range(current, &t) ? SUCCESS : INVALID_VALUE);
    return enqueue(current, queue, run_transfer, &t, sizeof t);
}

API(MemcpyHtoDAsync_v2)(uint64_t to, const void *from, size_t bytes, stream *queue) {
    TRY(from ? SUCCESS : INVALID_VALUE);
    return start_transfer(queue, (transfer){.to_device = to, .from_host = from, .bytes = bytes});
}

API(MemcpyDtoHAsync_v2)(void *to, uint64_t from, size_t bytes, stream *queue) {
    TRY(from ? SUCCESS : INVALID_VALUE);
    return start_transfer(queue, (transfer){.to_host = to, .from_device = from, .bytes = bytes});
}

API(MemcpyDtoDAsync_v2)(uint64_t to, uint64_t from, size_t bytes, stream *queue) {
    TRY(from ? SUCCESS : INVALID_VALUE);
    return start_transfer(queue, (transfer){.to_device = to, .from_device = from, .bytes = bytes});
}

API(MemsetD8Async)(uint64_t to, unsigned char value, size_t bytes, stream *queue) {
    return start_transfer(queue, (transfer){.to_device = to, .value = value, .bytes = bytes});
}
