#include "discover/rank.h"

#include <string.h>

#include "discover/visibility.h"

typedef struct ranking {
    tg_arena arena;
    const char *const *addresses;
    int count;
    int *ranks;
} ranking;

static bool is_among(const tg_units *units, const char *address, int *out_number) {
    TG_FOR_EACH (unit, units) {
        if (unit->owner && address[0] && strcasecmp(unit->owner->bus_address, address) == 0) {
            *out_number = unit->number;
            return true;
        }
    }
    return false;
}

static bool owns_any(const ranking *work, const tg_machine *machine, const tg_vendor *vendor) {
    TG_FOR_EACH (function, &machine->functions) {
        for (int i = 0; function->vendor_id == vendor->pci_id && i < work->count; i++) {
            if (strcasecmp(function->address, work->addresses[i]) == 0) {
                return true;
            }
        }
    }
    return false;
}

// Where numbers may mean other cards to the vendor's library, it is left to hide them itself.
static void apply(ranking *work, const tg_inventory *inventory) {
    tg_visibility visibility = tg_visibility_read(&work->arena, inventory, TG_MAX_FILTERS);
    if (inventory->is_order_unsure && visibility.units.count > 0 &&
        !strstr(visibility.settings, "GPU-")) {
        return;
    }
    for (int i = 0; i < work->count; i++) {
        int number = 0;
        if (is_among(&inventory->units, work->addresses[i], &number)) {
            work->ranks[i] = is_among(&visibility.units, work->addresses[i], &number)
                                 ? number + 1
                                 : TG_RANK_HIDDEN;
        }
    }
}

static void rank(void *context) {
    ranking *work = context;
    tg_probe probe = tg_probe_chosen();
    tg_machine machine = {0};
    for (const tg_vendor *vendor = tg_vendors; vendor < tg_vendors + tg_vendor_count; vendor++) {
        if (!tg_visibility_is_set(vendor)) {
            continue;
        }
        machine = machine.probe ? machine : tg_machine_scan(&work->arena, &probe);
        if (owns_any(work, &machine, vendor)) {
            tg_inventory inventory = tg_inventory_take(&work->arena, &machine, vendor);
            apply(work, &inventory);
        }
    }
}

tg_status tg_rank_addresses(const char *const *addresses, int count, int *out_ranks) {
    ranking work = {.addresses = addresses, .count = count, .ranks = out_ranks};
    memset(out_ranks, 0, (size_t)count * sizeof *out_ranks);
    bool has_address = false;
    for (int i = 0; i < count; i++) {
        has_address |= addresses[i][0] != '\0';
    }
    tg_status status = has_address ? tg_arena_run(&work.arena, rank, &work) : NULL;
    tg_arena_release(&work.arena);
    return status;
}
