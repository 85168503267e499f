#include "discover/assignment.h"

#include <stdlib.h>
#include <string.h>

#include "discover/visibility.h"

bool tg_assignment_needs_inventory(const tg_vendor *vendor) {
    return vendor->written_filter > 0 || vendor->bounds_process;
}

static bool is_left_alone(tg_arena *arena, const tg_vendor *vendor) {
    for (int i = 0; i < TG_MAX_FILTERS && vendor->filters[i].names[0]; i++) {
        const char *value = secure_getenv(
            tg_arena_format(arena, "RAY_EXPERIMENTAL_NOSET_%s", vendor->filters[i].names[0]));
        if (value && (strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0)) {
            return true;
        }
    }
    return false;
}

static int compare_ids(const void *a, const void *b) {
    return tg_probe_number(*(const char *const *)a) - tg_probe_number(*(const char *const *)b);
}

static const char *find_fault(const tg_filter *filter, const tg_names *ids, int position) {
    const char *id = ids->items[position];
    bool is_number = tg_probe_number(id) >= 0 && !id[strspn(id, "0123456789")];
    bool is_uuid = (strncmp(id, "GPU-", 4) == 0 || strncmp(id, "MIG-", 4) == 0) && !strchr(id, ',');
    if (!is_number && !(is_uuid && filter->syntax & TG_SYNTAX_UUIDS)) {
        return "is no id";
    }
    for (int i = 0; i < position; i++) {
        if (strcmp(ids->items[i], id) == 0) {
            return "is there twice";
        }
    }
    const char *before = ids->items[position - (position > 0)];
    if (filter->syntax & TG_SYNTAX_ONE_KIND &&
        (is_number ? tg_probe_number(before) < 0 : before[0] != id[0])) {
        return "is of another kind than the id before it";
    }
    bool has_gap = tg_probe_number(id) - tg_probe_number(before) > 1;
    return filter->order == TG_ORDER_CONSECUTIVE && has_gap ? "follows a gap, and there may be none"
                                                            : NULL;
}

// The written variable counts among what the earlier ones have left.
static const char *translate(tg_arena *arena, const tg_visibility *earlier, const char *id) {
    if (!earlier->settings) {
        return id;
    }
    TG_FOR_EACH (unit, &earlier->units) {
        if (strcmp(unit->id, id) == 0 || (unit->owner && strcmp(unit->owner->uuid, id) == 0)) {
            return tg_arena_format(arena, "%d", unit->number);
        }
    }
    tg_arena_fail(arena, TG_INVALID_ARGUMENT, "%.40s is hidden by %s", id, earlier->settings);
}

static void bound_process(tg_arena *arena, int count, bool has_all, tg_variables *variables) {
    bool is_part = !has_all && (count == 1 || count == 2);
    TG_PUSH(arena, variables,
            (tg_variable){"TPU_CHIPS_PER_HOST_BOUNDS",
                          is_part ? tg_arena_format(arena, "1,%d,1", count) : NULL});
    TG_PUSH(arena, variables, (tg_variable){"TPU_HOST_BOUNDS", is_part ? "1,1,1" : NULL});
}

tg_variables tg_assignment_plan(tg_arena *arena, const tg_inventory *inventory, tg_names ids) {
    const tg_vendor *vendor = inventory->vendor;
    const tg_filter *filter = &vendor->filters[vendor->written_filter];
    tg_variables variables = {0};
    if (is_left_alone(arena, vendor)) {
        return variables;
    }
    if (filter->order != TG_ORDER_KEPT && ids.count > 0) {
        ids.items = tg_arena_copy(arena, (const void *)ids.items, ids.count, sizeof *ids.items);
        qsort((void *)ids.items, (size_t)ids.count, sizeof *ids.items, compare_ids);
    }
    tg_visibility earlier = tg_visibility_read(arena, inventory, vendor->written_filter);
    tg_text list = {0};
    for (int i = 0; i < ids.count; i++) {
        const char *fault = find_fault(filter, &ids, i);
        if (fault) {
            tg_arena_fail(arena, TG_INVALID_ARGUMENT, "%s: \"%.40s\" %s", filter->names[0],
                          ids.items[i], fault);
        }
        tg_text_format(arena, &list, "%s%s", i ? "," : "",
                       translate(arena, &earlier, ids.items[i]));
    }
    if (ids.count == 0 && filter->syntax & TG_SYNTAX_EMPTY_IS_ALL) {
        tg_text_format(arena, &list, "-1");
    }

    bool has_all = vendor->bounds_process && ids.count > 0 && ids.count == inventory->units.count;
    if (!has_all || secure_getenv(filter->names[0])) {
        TG_PUSH(arena, &variables, (tg_variable){filter->names[0], tg_text_string(&list)});
    }
    if (vendor->bounds_process) {
        bound_process(arena, ids.count, has_all, &variables);
    }
    // A later one would count among the new list.
    for (filter++; filter < vendor->filters + TG_MAX_FILTERS && filter->names[0]; filter++) {
        TG_PUSH(arena, &variables, (tg_variable){filter->names[0], NULL});
    }
    return variables;
}
