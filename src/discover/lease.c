#include "discover/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "discover/grouping.h"
#include "discover/visibility.h"

enum {
    TRIES = 50,
    PAUSE = 100 * TG_MILLISECOND,
    CHIP_BITS = 20,
};

// Processes may see a chip split in different ways. So it has a range of bytes, found by its
// address, which its units divide.
static struct flock find_range(const tg_inventory *inventory, const tg_unit *unit) {
    const char *address = unit->owner ? unit->owner->bus_address : "";
    int64_t before = unit->owner ? 0 : unit->position;
    int64_t count = unit->owner ? 1 : 1 << CHIP_BITS;
    TG_FOR_EACH (other, &inventory->units) {
        if (other->position != unit->position && strcmp(other->owner->bus_address, address) == 0) {
            before += other->position < unit->position;
            count++;
        }
    }
    tg_digest chip = {0};
    tg_hash_string(&chip, address);
    int64_t start = (before << CHIP_BITS) / count;
    return (struct flock){.l_start = (int64_t)(chip.low >> (CHIP_BITS + 2) << CHIP_BITS) + start,
                          .l_len = ((before + 1) << CHIP_BITS) / count - start};
}

// Gives the state of the unit after the command, or -1.
static int lock(int file, int command, short state, const tg_inventory *inventory,
                const tg_unit *unit) {
    struct flock range = find_range(inventory, unit);
    range.l_type = state;
    range.l_whence = SEEK_SET;
    return fcntl(file, command, &range) == 0 ? range.l_type : -1;
}

static tg_units try_to_take(tg_arena *arena, const tg_inventory *inventory, const tg_units *visible,
                            int count, int file) {
    tg_units free = {0};
    TG_FOR_EACH (unit, visible) {
        int state = lock(file, F_GETLK, F_WRLCK, inventory, unit);
        if (state < 0) {
            tg_arena_fail(arena, TG_UNAVAILABLE, "the file of leases cannot be locked: %s",
                          strerror(errno));
        }
        if (state == F_UNLCK) {
            TG_PUSH(arena, &free, *unit);
        }
    }
    // Another process may have chosen alike. All lock in one order, so one of them gets its group.
    tg_units group = tg_grouping_choose(arena, inventory, &free, count);
    for (int i = 0; i < group.count; i++) {
        if (lock(file, F_SETLK, F_WRLCK, inventory, &group.items[i]) < 0) {
            while (i-- > 0) {
                lock(file, F_SETLK, F_UNLCK, inventory, &group.items[i]);
            }
            return (tg_units){0};
        }
    }
    return group;
}

tg_units tg_lease_take(tg_arena *arena, const tg_inventory *inventory, int count, int file) {
    tg_visibility visibility = tg_visibility_read(arena, inventory, TG_MAX_FILTERS);
    const char *reason = tg_visibility_why_not(arena, inventory, &visibility, NULL);
    if (reason || tg_grouping_choose(arena, inventory, &visibility.units, count).count == 0) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "no process can have %d of the family %s: %s",
                      count, inventory->vendor->name,
                      reason ? reason
                             : tg_arena_format(arena, "the %d visible ones hold no such group",
                                               visibility.units.count));
    }

    tg_units group = try_to_take(arena, inventory, &visibility.units, count, file);
    for (int tries = 1; tries < TRIES && group.count == 0; tries++) {
        tg_clock_sleep(PAUSE);
        group = try_to_take(arena, inventory, &visibility.units, count, file);
    }
    return group;
}
