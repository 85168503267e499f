#include "discover/visibility.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"

enum {
    MAX_UNITS = 4096
};

// One variable, while it is applied to the units that the ones before have left.
typedef struct reading {
    tg_arena *arena;
    const tg_filter *filter;
    const tg_units *known; // NULL if nothing is, and then each entry stands for itself.
    tg_units taken;
    tg_map ids; // Of those.
    char kind;  // The first letter of the first entry.
    const char *error;
} reading;

// Entries.

static char *trim(char *text) {
    text += strspn(text, " \t");
    for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]); end--) {
        text[end - 1] = '\0';
    }
    return text;
}

static bool starts_with(const char *text, const char *start) {
    return strncasecmp(text, start, strlen(start)) == 0;
}

static bool find_number(const reading *r, int number, tg_unit *out_unit) {
    if (!r->known) {
        *out_unit = (tg_unit){tg_arena_format(r->arena, "%d", number), number, number, NULL};
        return number >= 0 && number < MAX_UNITS;
    }
    TG_FOR_EACH (unit, r->known) {
        if (unit->number == number) {
            *out_unit = *unit;
            return true;
        }
    }
    return false;
}

// An old name of a slice has its card's UUID, and two numbers that no list has.
static bool names_card_of(const char *entry, const tg_accelerator *chip) {
    return chip->whole_uuid &&
           (starts_with(chip->whole_uuid, entry) ||
            (starts_with(entry, "MIG-") && starts_with(entry + 4, chip->whole_uuid)));
}

static bool find_uuid(const reading *r, const char *entry, tg_unit *out_unit) {
    *out_unit = (tg_unit){entry, -1, -1, NULL};
    if (!r->known) {
        return isxdigit((unsigned char)entry[4]) || starts_with(entry, "MIG-GPU-");
    }
    int matches = 0;
    TG_FOR_EACH (unit, r->known) {
        if (starts_with(unit->owner ? unit->owner->uuid : unit->id, entry)) {
            *out_unit = *unit;
            matches++;
        }
    }
    for (int i = 0; matches == 0 && i < r->known->count; i++) {
        *out_unit = r->known->items[i];
        matches = out_unit->owner && names_card_of(entry, out_unit->owner);
    }
    return matches == 1;
}

// These give whether the list goes on.

static bool react(reading *r, tg_reaction reaction, const char *entry, const char *fault) {
    if (reaction == TG_HIDES_ALL || reaction == TG_IS_ERROR) {
        r->taken.count = 0;
    }
    if (reaction == TG_IS_ERROR) {
        r->error = tg_arena_format(r->arena, "\"%.40s\" %s", entry, fault);
    }
    return reaction == TG_IS_IGNORED;
}

static bool refuse(reading *r, const char *entry) {
    return react(r, r->filter->on_bad_entry, entry, "is not one of this machine's ids");
}

static bool take(reading *r, tg_unit unit) {
    if (tg_map_get(&r->ids, unit.id, strlen(unit.id))) {
        return react(r, r->filter->on_repeat, unit.id, "is there twice");
    }
    int step = r->taken.count ? unit.number - r->taken.items[r->taken.count - 1].number : 1;
    if (r->filter->order == TG_ORDER_CONSECUTIVE && step != 1) {
        return react(r, TG_IS_ERROR, unit.id, "is not one more than the id before it");
    }
    if (r->filter->order == TG_ORDER_RISING && step < 1) {
        return react(r, TG_IS_ERROR, unit.id, "is less than the id before it");
    }
    TG_PUSH(r->arena, &r->taken, unit);
    tg_map_put(r->arena, &r->ids, unit.id, strlen(unit.id), r);
    return r->taken.count < MAX_UNITS;
}

// -1 unless `*text` starts with a digit.
static int take_number(const char **text) {
    int number = isdigit((unsigned char)**text) ? tg_probe_number(*text) : -1;
    *text += strspn(*text, "0123456789");
    return number;
}

static bool take_numbers(reading *r, const char *entry) {
    const char *rest = entry;
    int first = take_number(&rest);
    int last = first;
    if (r->filter->syntax & TG_SYNTAX_RANGES && *rest == '-') {
        rest++;
        last = take_number(&rest);
    }
    if (first < 0 || last < first || (*rest && !(r->filter->syntax & TG_SYNTAX_ANY_TAIL))) {
        return refuse(r, entry);
    }
    for (int number = first;; number++) {
        tg_unit unit;
        if (!find_number(r, number, &unit)) {
            return refuse(r, entry);
        }
        bool goes_on = take(r, unit);
        if (!goes_on || number == last) {
            return goes_on;
        }
    }
}

static bool take_entry(reading *r, char *entry) {
    unsigned syntax = r->filter->syntax;
    entry = syntax & TG_SYNTAX_NO_SPACES ? entry : trim(entry);
    bool is_uuid =
        syntax & TG_SYNTAX_UUIDS && (starts_with(entry, "GPU-") || starts_with(entry, "MIG-"));
    char kind = is_uuid ? entry[0] : '0';
    r->kind = r->kind ? r->kind : kind;
    if (syntax & TG_SYNTAX_ONE_KIND && kind != r->kind) {
        return refuse(r, entry);
    }
    if (!is_uuid) {
        return take_numbers(r, entry);
    }
    tg_unit unit;
    return find_uuid(r, entry, &unit) ? take(r, unit) : refuse(r, entry);
}

static int compare_numbers(const void *a, const void *b) {
    return ((const tg_unit *)a)->number - ((const tg_unit *)b)->number;
}

static void read_list(reading *r, char *rest) {
    rest = rest[0] ? rest : NULL;
    while (rest && take_entry(r, strsep(&rest, ","))) {
    }
    if (r->filter->order == TG_ORDER_IGNORED && r->taken.count > 0) {
        qsort(r->taken.items, (size_t)r->taken.count, sizeof(tg_unit), compare_numbers);
    }
}

// Selectors.

typedef struct selection {
    bool has_all;
    bool has[MAX_UNITS];
} selection;

static const char *const backends[] = {"level_zero", "opencl"};

// What the terms that include, and those that exclude, name of one back end.
typedef selection choice[2];

static void read_term(char *term, bool excludes, choice *choices) {
    const char *backend = trim(strsep(&term, ":"));
    while (term) {
        const char *device = trim(strsep(&term, ","));
        int number = tg_probe_number(device);
        for (int i = 0; i < TG_COUNT_OF(backends); i++) {
            if (strcasecmp(backend, backends[i]) != 0 && strcmp(backend, "*") != 0) {
                continue;
            }
            choices[i][excludes].has_all |= device[0] == '*' || starts_with(device, "gpu");
            if (number >= 0 && number < MAX_UNITS) {
                choices[i][excludes].has[number] = true;
            }
        }
    }
}

static bool selects(const selection *selected, int number) {
    return selected->has_all || selected->has[number];
}

// A device is visible if some back end leaves it, and a selector that only excludes starts from
// all. Gives false if they cannot be listed.
static bool read_selector(reading *r, char *rest) {
    choice *choices = TG_NEW(r->arena, choice, TG_COUNT_OF(backends));
    bool only_excludes = true;
    while (rest) {
        char *term = trim(strsep(&rest, ";"));
        bool excludes = term[0] == '!';
        only_excludes &= excludes;
        read_term(term + excludes, excludes, choices);
    }
    for (int i = 0; i < TG_COUNT_OF(backends); i++) {
        choices[i][0].has_all |= only_excludes;
        if (!r->known && choices[i][0].has_all && !choices[i][1].has_all) {
            return false;
        }
    }
    for (int number = 0; number < MAX_UNITS; number++) {
        bool is_left = false;
        for (int i = 0; i < TG_COUNT_OF(backends); i++) {
            is_left |= selects(&choices[i][0], number) && !selects(&choices[i][1], number);
        }
        tg_unit unit;
        if (is_left && find_number(r, number, &unit)) {
            TG_PUSH(r->arena, &r->taken, unit);
        }
    }
    return true;
}

// Variables.

static const char *find_set_name(const tg_filter *filter) {
    for (int i = 0; i < TG_COUNT_OF(filter->names) && filter->names[i]; i++) {
        if (secure_getenv(filter->names[i])) {
            return filter->names[i];
        }
    }
    return NULL;
}

bool tg_visibility_is_set(const tg_vendor *vendor) {
    return find_set_name(&vendor->filters[0]) || find_set_name(&vendor->filters[1]);
}

static void apply(tg_arena *arena, const tg_filter *filter, tg_visibility *visibility) {
    const char *name = find_set_name(filter);
    const char *value = name ? secure_getenv(name) : NULL;
    if (!value || (!value[0] && filter->syntax & TG_SYNTAX_EMPTY_IS_ALL)) {
        return;
    }
    bool is_known = visibility->units.count > 0 || visibility->settings;
    reading r = {arena, filter, .known = is_known ? &visibility->units : NULL};
    char *text = tg_arena_format(arena, "%s", value);
    if (!(filter->syntax & TG_SYNTAX_SELECTOR)) {
        read_list(&r, text);
    } else if (!read_selector(&r, text)) {
        return;
    }
    for (int i = 0; i < r.taken.count; i++) {
        r.taken.items[i].number = i;
    }
    const char *setting = tg_arena_format(arena, "%s=\"%.200s\"", name, value);
    visibility->units = r.taken;
    visibility->settings = visibility->settings
                               ? tg_arena_format(arena, "%s and %s", visibility->settings, setting)
                               : setting;
    visibility->error =
        r.error ? tg_arena_format(arena, "%s is invalid: %s", setting, r.error) : NULL;
}

tg_visibility tg_visibility_read(tg_arena *arena, const tg_inventory *inventory, int filters) {
    tg_visibility visibility = {.units = inventory->units};
    for (int i = 0; i < filters && !visibility.error; i++) {
        apply(arena, &inventory->vendor->filters[i], &visibility);
    }
    return visibility;
}

const char *tg_visibility_why_not(tg_arena *arena, const tg_inventory *inventory,
                                  const tg_visibility *visibility, const tg_accelerator *chip) {
    TG_FOR_EACH (unit, &visibility->units) {
        if (unit->owner && (!chip || unit->owner == chip)) {
            return NULL;
        }
    }
    if (inventory->accelerators.count == 0) {
        return tg_arena_format(arena, "this machine has no %s", inventory->vendor->title);
    }
    if (!chip) {
        chip = inventory->units.count ? inventory->units.items[0].owner
                                      : inventory->accelerators.items[0];
    }
    return chip->problem       ? chip->problem
           : visibility->error ? visibility->error
                               : tg_arena_format(arena, "hidden by %s", visibility->settings);
}
