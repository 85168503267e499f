// Lays tiles out in a program's working memory. One that is dead leaves its place to the next, so a
// long kernel stays in the cache.
#ifndef TG_EMIT_WORKSPACE_H
#define TG_EMIT_WORKSPACE_H

#include <limits.h>

#include "base/list.h"

// The last position of a block that must outlive the kernel's body.
enum {
    TG_FOREVER = INT_MAX
};

typedef struct tg_workspace_block {
    int64_t offset;
    int64_t bytes;
    int last;
} tg_workspace_block;

// All zeros is empty.
typedef struct tg_workspace {
    int64_t bytes;
    TG_LIST(tg_workspace_block) live; // By offset.
} tg_workspace;

// Gives the offset of a block that is needed from position `now` until `last`. Calls come in the
// order of `now`.
int64_t tg_workspace_place(tg_arena *arena, tg_workspace *workspace, int64_t bytes, int now,
                           int last);
// Where that would put it.
int64_t tg_workspace_find(tg_workspace *workspace, int64_t bytes, int now, int last);

#endif
