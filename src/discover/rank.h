// The vendors' variables, for drivers whose libraries may not read them.
#ifndef TG_DISCOVER_RANK_H
#define TG_DISCOVER_RANK_H

#include "base/status.h"

enum {
    TG_RANK_HIDDEN = -1
};

// Gives each PCI address its place, from 1, in the order that the variables ask for. Those that no
// variable speaks of, "" among them, have 0.
TG_MUST_USE tg_status tg_rank_addresses(const char *const *addresses, int count, int *out_ranks);

#endif
