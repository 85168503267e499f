// How the accelerators that this process may use are wired, as far as the machine tells.
#ifndef TG_DISCOVER_WIRING_H
#define TG_DISCOVER_WIRING_H

#include "discover/probe.h"

typedef struct tg_wiring {
    int sides[3]; // Of a grid of chips. They lie along the first if there are `hops`.
    bool wraps[3];
    int cores; // Of each chip.
    // NULL for a grid. Otherwise for each pair of chips: 1 over a link, and more over the bus.
    const uint8_t *hops;
    bool spans_hosts; // The grid is that of a whole slice, and this host has only a part.
    int host;         // Its number then.
} tg_wiring;

// Of the family with the most visible ids, or of one chip if there is none. With `joins_cores`, the
// two cores of a TPU that can act as one do.
tg_wiring tg_wiring_discover(tg_arena *arena, const tg_probe *probe, bool joins_cores);

#endif
