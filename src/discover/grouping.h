// Chooses the accelerators for one task.
#ifndef TG_DISCOVER_GROUPING_H
#define TG_DISCOVER_GROUPING_H

#include "discover/inventory.h"

// Gives `count` of the `free` units, in the inventory's order, or none if the vendor allows no such
// group among them. They are as near each other as can be, and break up the rest as little.
tg_units tg_grouping_choose(tg_arena *arena, const tg_inventory *inventory, const tg_units *free,
                            int count);

#endif
