// Shares out a machine's accelerators among processes.
//
// Each unit is a range of a file, which its holder locks. So the kernel frees it when the process
// ends, however that happens, and a forked child holds nothing.
#ifndef TG_DISCOVER_LEASE_H
#define TG_DISCOVER_LEASE_H

#include "discover/inventory.h"

// Takes `count` of the visible units for as long as `file` stays open. Gives none if they do not
// come free within some seconds, and fails if they never can be. Call it until it succeeds once,
// and no more.
tg_units tg_lease_take(tg_arena *arena, const tg_inventory *inventory, int count, int file);

#endif
