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

int64_t tg_workspace_find(tg_workspace *workspace, int64_t bytes, int now, int last) {
    drop_dead_blocks(workspace, now);
    // The body runs again, and then the dead blocks come back to life.
    int64_t offset = last == TG_FOREVER ? workspace->bytes : 0;
    TG_FOR_EACH (block, &workspace->live) {
        if (offset + bytes <= block->offset) {
            break;
        }
        offset = tg_max(offset, block->offset + block->bytes);
    }
    return offset;
}

int64_t tg_workspace_place(tg_arena *arena, tg_workspace *workspace, int64_t bytes, int now,
                           int last) {
    tg_workspace_block placed = {tg_workspace_find(workspace, bytes, now, last), bytes, last};
    TG_PUSH(arena, &workspace->live, placed);
    int at = workspace->live.count - 1;
    for (; at > 0 && workspace->live.items[at - 1].offset > placed.offset; at--) {
        workspace->live.items[at] = workspace->live.items[at - 1];
    }
    workspace->live.items[at] = placed;
    workspace->bytes = tg_max(workspace->bytes, placed.offset + bytes);
    return placed.offset;
}
