// Which accelerators the vendor's variables leave to this process, read as its library reads them.
// The environment is read anew at each call.
#ifndef TG_DISCOVER_VISIBILITY_H
#define TG_DISCOVER_VISIBILITY_H

#include "discover/inventory.h"

typedef struct tg_visibility {
    // In the order in which the process has them, and numbered so. On a machine with none of the
    // vendor's they are those that the variables name.
    tg_units units;
    const char *settings; // Those that limit them, like `CUDA_VISIBLE_DEVICES="0,1"`, or NULL.
    const char
        *error; // Why the vendor's library would not start, or NULL. There are no units then.
} tg_visibility;

bool tg_visibility_is_set(const tg_vendor *vendor);

// Applies the first `filters` of the vendor's.
tg_visibility tg_visibility_read(tg_arena *arena, const tg_inventory *inventory, int filters);

// Why the process has no unit of the accelerator, or with NULL none at all. NULL if it has one.
const char *tg_visibility_why_not(tg_arena *arena, const tg_inventory *inventory,
                                  const tg_visibility *visibility, const tg_accelerator *chip);

#endif
