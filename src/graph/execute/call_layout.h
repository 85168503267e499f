// Lays buffers out in one block, so that those that live at different times share memory.
//
// It is told of each birth and death in the order of a call, inside an arena run.
#ifndef TG_GRAPH_EXECUTE_CALL_LAYOUT_H
#define TG_GRAPH_EXECUTE_CALL_LAYOUT_H

#include "base/arena.h"

typedef struct tg_span tg_span;

// All zeros but `arena` is empty.
typedef struct tg_call_layout {
    tg_arena *arena;
    int64_t bytes; // The size that the block needs so far.
    tg_span *top;
    tg_span *newest_hole;
} tg_call_layout;

// For at least one byte. Fails the run if the block would be bigger than TG_MAX_BYTES.
tg_span *tg_call_layout_place(tg_call_layout *layout, int64_t bytes);

// A multiple of TG_BUFFER_ALIGNMENT. Ask before vacating.
int64_t tg_span_offset(const tg_span *span);

void tg_call_layout_vacate(tg_call_layout *layout, tg_span *span);

#endif
