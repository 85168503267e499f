// Keeps idle blocks in a list, which is no longer than the most calls that ran at once.
#include "graph/execute/stock.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/lock.h"
#include "trace/events.h"

typedef struct stock_block {
    struct stock_block *next;
    int64_t bytes; // With this header.
    // When a call last needed most of it.
    int64_t needed_call;
    int64_t needed_seconds;
    _Alignas(TG_BUFFER_ALIGNMENT) char memory[];
} stock_block;

static tg_lock lock;
static stock_block *idle; // The one that came back last is first, and most likely in cache.
static int64_t calls;

static void move(stock_block **link, stock_block **list) {
    stock_block *block = *link;
    *link = block->next;
    block->next = *list;
    *list = block;
}

static void unmap_all(stock_block *list) {
    while (list) {
        stock_block *block = list;
        list = block->next;
        TG_TRACE(FREE, "temporaries", .bytes = block->bytes, .address = block);
        tg_pages_unmap(block, block->bytes);
    }
}

static bool is_long_unneeded(const stock_block *block, int64_t seconds) {
    return calls - block->needed_call > TG_STOCK_IDLE_CALLS &&
           seconds - block->needed_seconds > TG_STOCK_IDLE_SECONDS;
}

// Gives the smallest idle block that is big enough, or NULL. Blocks that should go join `unwanted`.
static stock_block *choose(int64_t bytes, int64_t seconds, stock_block **unwanted) {
    stock_block **best = NULL;
    for (stock_block **link = &idle; *link;) {
        if (is_long_unneeded(*link, seconds)) {
            move(link, unwanted);
            continue;
        }
        if ((*link)->bytes >= bytes && (!best || (*link)->bytes < (*best)->bytes)) {
            best = link;
        }
        link = &(*link)->next;
    }

    stock_block *chosen = NULL;
    if (best) {
        move(best, &chosen);
    } else if (idle) {
        move(&idle, unwanted); // A bigger one takes its place.
    }
    return chosen;
}

tg_status tg_stock_take(int64_t bytes, int64_t seconds, void **out_memory) {
    int64_t whole = (int64_t)sizeof(stock_block) + bytes;
    stock_block *unwanted = NULL;
    tg_lock_acquire(&lock);
    int64_t call = ++calls;
    stock_block *block = choose(whole, seconds, &unwanted);
    tg_lock_release(&lock);
    unmap_all(unwanted);

    bool is_new = !block;
    if (is_new) {
        block = tg_pages_map(whole);
        if (!block) {
            return tg_status_make(TG_RESOURCE_EXHAUSTED,
                                  "out of memory: intermediate results need %" PRId64 " bytes",
                                  bytes);
        }
        block->bytes = tg_pages_round(whole);
        TG_TRACE(ALLOCATE, "temporaries", .bytes = block->bytes, .address = block);
    }
    if (is_new || whole > block->bytes / 2) {
        block->needed_call = call;
        block->needed_seconds = seconds;
    }
    *out_memory = block->memory;
    return NULL;
}

void tg_stock_give_back(void *memory) {
    stock_block *block = (stock_block *)((char *)memory - offsetof(stock_block, memory));
    tg_lock_acquire(&lock);
    block->next = idle;
    idle = block;
    tg_lock_release(&lock);
}

void tg_stock_clear(void) {
    tg_lock_acquire(&lock);
    stock_block *unwanted = idle;
    idle = NULL;
    tg_lock_release(&lock);
    unmap_all(unwanted);
}

int64_t tg_stock_idle_bytes(void) {
    int64_t bytes = 0;
    tg_lock_acquire(&lock);
    for (const stock_block *block = idle; block; block = block->next) {
        bytes += block->bytes;
    }
    tg_lock_release(&lock);
    return bytes;
}
