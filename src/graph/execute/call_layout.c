// Gives each buffer the most recently vacated hole that fits, since that one is still in cache.
#include "graph/execute/call_layout.h"

#include <stdbool.h>

#include "base/integer.h"
#include "base/pages.h"

// Older holes are passed over, which keeps the layout linear in the number of buffers.
enum {
    HOLES_SEARCHED = 256
};

// Spans tile the block, and no two holes touch.
struct tg_span {
    int64_t offset;
    int64_t bytes;
    bool is_hole;
    tg_span *below;
    tg_span *above;
    tg_span *newer; // Among the holes.
    tg_span *older;
};

int64_t tg_span_offset(const tg_span *span) {
    return span->offset;
}

static void open_hole(tg_call_layout *layout, tg_span *span) {
    span->is_hole = true;
    span->newer = NULL;
    span->older = layout->newest_hole;
    if (span->older) {
        span->older->newer = span;
    }
    layout->newest_hole = span;
}

static void close_hole(tg_call_layout *layout, tg_span *span) {
    span->is_hole = false;
    *(span->newer ? &span->newer->older : &layout->newest_hole) = span->older;
    if (span->older) {
        span->older->newer = span->newer;
    }
}

static tg_span *find_hole(const tg_call_layout *layout, int64_t bytes) {
    tg_span *hole = layout->newest_hole;
    for (int i = 0; hole && i < HOLES_SEARCHED; i++, hole = hole->older) {
        if (hole->bytes >= bytes) {
            return hole;
        }
    }
    return NULL;
}

// Grows the block until it ends in a hole of at least `bytes`.
static tg_span *grow(tg_call_layout *layout, int64_t bytes) {
    if (!layout->top || !layout->top->is_hole) {
        tg_span *span = TG_NEW(layout->arena, tg_span, 1);
        *span = (tg_span){.offset = layout->bytes, .below = layout->top};
        if (layout->top) {
            layout->top->above = span;
        }
        layout->top = span;
        open_hole(layout, span);
    }
    tg_span *hole = layout->top;
    hole->bytes = tg_max(hole->bytes, bytes);
    layout->bytes = hole->offset + hole->bytes;
    return hole;
}

static tg_span *take_bottom(tg_call_layout *layout, tg_span *hole, int64_t bytes) {
    if (hole->bytes == bytes) {
        close_hole(layout, hole);
        return hole;
    }
    tg_span *span = TG_NEW(layout->arena, tg_span, 1);
    *span = (tg_span){.offset = hole->offset, .bytes = bytes, .below = hole->below, .above = hole};
    if (span->below) {
        span->below->above = span;
    }
    hole->below = span;
    hole->offset += bytes;
    hole->bytes -= bytes;
    return span;
}

static void check_size(const tg_call_layout *layout, int64_t bytes) {
    if (bytes > TG_MAX_BYTES) {
        tg_arena_fail(layout->arena, TG_RESOURCE_EXHAUSTED,
                      "intermediate results are too large for any memory");
    }
}

tg_span *tg_call_layout_place(tg_call_layout *layout, int64_t bytes) {
    check_size(layout, bytes);
    bytes = tg_round_up(bytes, TG_BUFFER_ALIGNMENT);
    tg_span *hole = find_hole(layout, bytes);
    if (!hole) {
        hole = grow(layout, bytes);
        check_size(layout, layout->bytes);
    }
    return take_bottom(layout, hole, bytes);
}

static void absorb_above(tg_call_layout *layout, tg_span *span) {
    span->bytes += span->above->bytes;
    span->above = span->above->above;
    *(span->above ? &span->above->below : &layout->top) = span;
}

void tg_call_layout_vacate(tg_call_layout *layout, tg_span *span) {
    if (span->above && span->above->is_hole) {
        close_hole(layout, span->above);
        absorb_above(layout, span);
    }
    if (span->below && span->below->is_hole) {
        span = span->below;
        close_hole(layout, span);
        absorb_above(layout, span);
    }
    open_hole(layout, span);
}
