// How to set the variables so that a process has certain accelerators, and no others of the
// vendor's.
#ifndef TG_DISCOVER_ASSIGNMENT_H
#define TG_DISCOVER_ASSIGNMENT_H

#include "discover/inventory.h"

typedef struct tg_variable {
    const char *name;
    const char *value; // NULL to unset it.
} tg_variable;

typedef TG_LIST(tg_variable) tg_variables;

// Changes nothing itself. Gives none if Ray's NOSET variable asks for that, and fails with
// TG_INVALID_ARGUMENT if the vendor's library would not take these ids in any order.
tg_variables tg_assignment_plan(tg_arena *arena, const tg_inventory *inventory, tg_names ids);

// Whether that reads the inventory, or only its vendor.
bool tg_assignment_needs_inventory(const tg_vendor *vendor);

#endif
