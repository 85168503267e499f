// The vendors' visibility variables. They leave each unit at most once, and only those that exist.
//
// An input is a byte that picks the vendor, one that picks the machine, and a line for each
// variable.
#include "discover/visibility.h"

#include <string.h>
#include <unistd.h>

#include "fuzz/parsers.h"

enum {
    CHIPS = 4
};

typedef enum machine {
    NO_CHIPS,
    NUMBERED_CHIPS,
    CHIPS_WITH_TWO_CORES,
    SLICES_BY_UUID,
    MACHINE_COUNT,
} machine;

static fuzz_seeds draw_seeds(tg_arena *arena) {
    static const char *const lists[] = {
        "0,1, 2\n1,0",
        "1-3",
        "GPU-1a,GPU-0",
        "MIG-1,MIG-GPU-0abc/1/0",
        "level_zero:0,2;!opencl:*;*:gpu",
        "0,1,3\nlevel_zero:1.0",
    };
    fuzz_seeds seeds = {0};
    for (int vendor = 0; vendor < tg_vendor_count; vendor++) {
        for (int i = 0; i < MACHINE_COUNT * TG_COUNT_OF(lists); i++) {
            const char *list = lists[i / MACHINE_COUNT];
            char *seed = tg_arena_format(arena, "%c%c%s", vendor, i % MACHINE_COUNT, list);
            TG_PUSH(arena, &seeds, (tg_bytes){seed, 2 + strlen(list)});
        }
    }
    return seeds;
}

static tg_inventory make_up(tg_arena *arena, const tg_vendor *vendor, machine kind) {
    tg_inventory inventory = {.vendor = vendor};
    bool is_sliced = kind == SLICES_BY_UUID;
    for (int i = 0; kind != NO_CHIPS && i < CHIPS; i++) {
        tg_accelerator *chip = TG_NEW(arena, tg_accelerator, 1);
        chip->uuid = tg_arena_format(arena, "%s-%dabc", is_sliced ? "MIG" : "GPU", i);
        chip->whole_uuid = is_sliced ? tg_arena_format(arena, "GPU-%dabc", i / 2) : NULL;
        TG_PUSH(arena, &inventory.accelerators, chip);
        for (int core = 0; core < (kind == CHIPS_WITH_TWO_CORES ? 2 : 1); core++) {
            int number = inventory.units.count;
            const char *id = is_sliced ? chip->uuid : tg_arena_format(arena, "%d", number);
            TG_PUSH(arena, &inventory.units, (tg_unit){id, number, number, chip});
        }
    }
    return inventory;
}

// `setenv` would keep every value for good, so the environment is replaced for the moment.
static char **make_environment(tg_arena *arena, const tg_vendor *vendor, char *lines) {
    char **variables = TG_NEW(arena, char *, TG_MAX_FILTERS + 1);
    for (int i = 0; lines && i < TG_MAX_FILTERS && vendor->filters[i].names[0]; i++) {
        variables[i] =
            tg_arena_format(arena, "%s=%s", vendor->filters[i].names[0], strsep(&lines, "\n"));
    }
    return variables;
}

typedef struct reading {
    tg_arena *arena;
    tg_inventory inventory;
    tg_visibility visibility;
} reading;

static void apply(void *context) {
    reading *r = context;
    r->visibility = tg_visibility_read(r->arena, &r->inventory, TG_MAX_FILTERS);
}

static void check_units(const reading *r) {
    const tg_units *units = &r->visibility.units;
    FUZZ_PROMISE(r->arena, !r->visibility.error || units->count == 0);
    uint32_t seen = 0;
    for (int i = 0; i < units->count; i++) {
        const tg_unit *unit = &units->items[i];
        FUZZ_PROMISE(r->arena, unit->number == i && unit->id[0]);
        if (r->inventory.units.count > 0) {
            FUZZ_PROMISE(r->arena, unit->owner == r->inventory.units.items[unit->position].owner);
            FUZZ_PROMISE(r->arena, !(seen >> unit->position & 1));
            seen |= 1U << unit->position;
        }
    }
    bool has_reason = tg_visibility_why_not(r->arena, &r->inventory, &r->visibility, NULL);
    FUZZ_PROMISE(r->arena, has_reason == !seen);
}

static bool read_lists(tg_arena *arena, tg_bytes input) {
    if (input.size < 2) {
        return false;
    }
    const tg_vendor *vendor = &tg_vendors[(uint8_t)input.data[0] % tg_vendor_count];
    reading r = {arena,
                 .inventory = make_up(arena, vendor, (uint8_t)input.data[1] % MACHINE_COUNT)};
    char **usual = environ;
    environ = make_environment(arena, vendor, tg_bytes_to_string(arena, input) + 2);
    tg_status status = tg_arena_run(arena, apply, &r);
    environ = usual;
    tg_arena_check(arena, status);
    check_units(&r);
    return r.visibility.units.count > 0;
}

const fuzz_parser fuzz_visibility = {"visibility", draw_seeds, read_lists};
