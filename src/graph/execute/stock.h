// The process's stock of memory for running calls. Reusing a block spares a call its page faults,
// and executables that run one after another need only one block between them.
#ifndef TG_GRAPH_EXECUTE_STOCK_H
#define TG_GRAPH_EXECUTE_STOCK_H

#include "base/pages.h"
#include "base/status.h"

// A block goes once no call has needed most of it for this long, and for this many calls.
enum {
    TG_STOCK_IDLE_SECONDS = 10,
    TG_STOCK_IDLE_CALLS = 64
};

// Aligned to TG_BUFFER_ALIGNMENT. `seconds` is the time on a clock that never goes back.
TG_MUST_USE tg_status tg_stock_take(int64_t bytes, int64_t seconds, void **out_memory);
void tg_stock_give_back(void *memory);

// Frees every block that is not in use.
void tg_stock_clear(void);

// The size of those blocks together.
int64_t tg_stock_idle_bytes(void);

#endif
