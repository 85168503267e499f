#include "emit/workspace.h"

#include "base/integer.h"

static void drop_dead_blocks(tg_workspace *workspace, int now) {
    int kept = 0;
    TG_FOR_EACH (block, &workspace->live) {
        if (block->last >= now) {
            workspace->live.items[kept++] = *block;
        }
    }
    workspace->live.count = kept;
}

int64_t tg_workspace_place(tg_arena *arena, tg_workspace *workspace, int64_t bytes, int now,
                           int last) {
    drop_dead_blocks(workspace, now);
    // The body runs again, and then the dead blocks come back to life.
    tg_workspace_block placed = {last == TG_FOREVER ? workspace->bytes : 0, bytes, last};
    int at = 0;
    for (; at < workspace->live.count; at++) {
        const tg_workspace_block *block = &workspace->live.items[at];
        if (placed.offset + bytes <= block->offset) {
            break;
        }
        placed.offset = tg_max(placed.offset, block->offset + block->bytes);
    }
    TG_PUSH(arena, &workspace->live, placed);
    for (int i = workspace->live.count - 1; i > at; i--) {
        workspace->live.items[i] = workspace->live.items[i - 1];
    }
    workspace->live.items[at] = placed;
    workspace->bytes = tg_max(workspace->bytes, placed.offset + bytes);
    return placed.offset;
}
