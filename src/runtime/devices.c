#include "runtime/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/lock.h"
#include "base/settings.h"
#include "device/drivers.h"
#include "runtime/census.h"
#include "runtime/runtime.h"

typedef struct wish {
    tg_candidate *candidate;
    bool is_granted;
} wish;

// A list of devices in the making.
typedef struct selection {
    tg_arena arena;
    const tg_settings *settings;
    const tg_drivers *drivers;
    TG_LIST(wish) wishes;
    tg_text troubles; // Why the devices that are missing could not be had.
    tg_devices result;
} selection;

static void note_trouble(selection *chosen, tg_status status) {
    if (status) {
        char message[2048];
        snprintf(message, sizeof message, "%s", tg_status_message(status));
        tg_status_free(status);
        tg_text_format(&chosen->arena, &chosen->troubles, "%s%s",
                       chosen->troubles.count ? "; " : "", message);
    }
}

// Names.

// The path is searched only for a name that needs it.
static const tg_drivers *drivers_for(const char *name) {
    return tg_drivers_find(tg_drivers_built_in(), name) ? tg_drivers_built_in() : tg_drivers_all();
}

static tg_status refuse_driver(const char *name) {
    const tg_drivers *drivers = tg_drivers_all();
    if (drivers->failure) {
        return tg_status_make(TG_UNAVAILABLE, "no driver is named %s: %s", name,
                              tg_status_message(drivers->failure));
    }
    char known[TG_MAX_DRIVERS * (TG_MAX_DRIVER_NAME + 2)] = "";
    for (int i = 0, length = 0; i < drivers->count; i++) {
        length += snprintf(known + length, sizeof known - (size_t)length, "%s%s", i ? ", " : "",
                           drivers->items[i]->name);
    }
    return tg_status_make(TG_NOT_FOUND, "no driver is named %s (there are: %s)", name, known);
}

static tg_status list_named(tg_device_name name, tg_candidates *out_candidates) {
    *out_candidates = (tg_candidates){0};
    const tg_driver *driver = tg_drivers_find(drivers_for(name.driver), name.driver);
    if (!driver) {
        return refuse_driver(name.driver);
    }
    tg_candidates all;
    TG_TRY(tg_census_list(driver, &all));
    if (name.ordinal >= all.count) {
        return tg_status_make(TG_NOT_FOUND, "there is no %s:%d; the last is %s:%d", name.driver,
                              name.ordinal, name.driver, all.count - 1);
    }
    *out_candidates = name.ordinal < 0 ? all : (tg_candidates){1, all.items + name.ordinal};
    return NULL;
}

tg_status tg_runtime_check_settings(void) {
    const tg_settings *settings = NULL;
    TG_TRY(tg_settings_get(&settings));
    if (settings->target && !settings->disable) {
        TG_TRY(tg_runtime_host_target(&(tg_target){0}));
    }
    for (int i = 0; i < settings->devices.count && !settings->disable; i++) {
        const char *name = settings->devices.names[i].driver;
        const tg_drivers *drivers = drivers_for(name);
        // The name may be that of a driver that did not load, which is a matter for a warning.
        if (!tg_drivers_find(drivers, name) && !drivers->failure) {
            tg_status cause = refuse_driver(name);
            tg_status status =
                tg_status_make(TG_INVALID_ARGUMENT,
                               "TEGULA_DEVICES is not understood: %s; use " TG_DEVICE_CHOICE_FORMS,
                               tg_status_message(cause));
            tg_status_free(cause);
            return status;
        }
    }
    return NULL;
}

static tg_status find_device(const char *name, bool must_pass, tg_device **out_device) {
    *out_device = NULL;
    const tg_settings *settings = NULL;
    TG_TRY(tg_settings_get(&settings));
    tg_device_name parsed;
    const char *rest = tg_settings_parse_device(name, &parsed);
    if (!rest || *rest) {
        return tg_status_make(
            TG_INVALID_ARGUMENT,
            "\"%.100s\" names no device; use a driver or an id, like cpu or cpu:0", name);
    }
    tg_candidates candidates;
    tg_status first = list_named(parsed, &candidates);
    for (int i = 0; i < candidates.count; i++) {
        tg_status status = tg_census_admit(&candidates.items[i]);
        if (!status || (!must_pass && candidates.items[i].is_open)) {
            tg_status_free(tg_status_first(first, status));
            *out_device = &candidates.items[i].device;
            return NULL;
        }
        first = tg_status_first(first, status);
    }
    return first;
}

tg_status tg_runtime_find_device(const char *name, tg_device **out_device) {
    return find_device(name, true, out_device);
}

tg_status tg_runtime_open_device(const char *name, tg_device **out_device) {
    return find_device(name, false, out_device);
}

// Cards.

static bool is_same_card(const tg_device *a, const tg_device *b) {
    const char *address = a->description.pci_address;
    // One driver's devices may be the slices of one card.
    return a == b || (a->driver != b->driver && address[0] &&
                      strcasecmp(address, b->description.pci_address) == 0);
}

typedef struct card_name {
    char text[sizeof((tg_device_description){0}.pci_address)];
} card_name;

// What the framework drives. A name never changes once it is counted.
static struct {
    tg_lock lock;
    atomic_int count;
    card_name names[TG_MAX_DEVICE_NAMES];
} left;

tg_status tg_runtime_leave_to_framework(const char *name) {
    if (!name[0] || strlen(name) >= sizeof(card_name)) {
        return tg_status_make(TG_INVALID_ARGUMENT, "\"%.100s\" is no PCI address or driver", name);
    }
    tg_lock_acquire(&left.lock);
    int at = 0;
    while (at < left.count && strcmp(left.names[at].text, name) != 0) {
        at++;
    }
    if (at == left.count && at < TG_COUNT_OF(left.names)) {
        snprintf(left.names[at].text, sizeof(card_name), "%s", name);
        left.count++;
    }
    tg_lock_release(&left.lock);
    return at < TG_COUNT_OF(left.names)
               ? NULL
               : tg_status_make(TG_RESOURCE_EXHAUSTED, "the framework drives too many cards");
}

static bool is_seen_by(const tg_driver *driver, const tg_device *device) {
    tg_candidates seen;
    tg_status_free(tg_census_list(driver, &seen));
    for (int i = 0; i < seen.count; i++) {
        if (is_same_card(&seen.items[i].device, device)) {
            return true;
        }
    }
    return false;
}

static bool is_left_to_framework(const tg_device *device) {
    for (int i = 0; i < left.count; i++) {
        const char *name = left.names[i].text;
        const tg_driver *driver = tg_drivers_find(tg_drivers_all(), name);
        if (driver ? is_seen_by(driver, device)
                   : strcasecmp(name, device->description.pci_address) == 0) {
            return true;
        }
    }
    return false;
}

// Selections.

static void wish_for(selection *chosen, tg_candidate *candidate) {
    TG_FOR_EACH (earlier, &chosen->wishes) {
        if (earlier->candidate == candidate) {
            return;
        }
    }
    TG_PUSH(&chosen->arena, &chosen->wishes, (wish){candidate, false});
}

static bool has_card(const selection *chosen, const tg_device *device) {
    TG_FOR_EACH (other, &chosen->wishes) {
        if (other->is_granted && is_same_card(&other->candidate->device, device)) {
            return true;
        }
    }
    return false;
}

// Tries the best drivers first, so that a card is not even opened through a worse one.
static void grant_wishes(selection *chosen) {
    for (int rank = 0; rank < chosen->drivers->count; rank++) {
        TG_FOR_EACH (each, &chosen->wishes) {
            tg_device *device = &each->candidate->device;
            if (device->driver == chosen->drivers->items[rank] && !has_card(chosen, device)) {
                tg_status status = tg_census_admit(each->candidate);
                each->is_granted = !status;
                note_trouble(chosen, status);
            }
        }
    }
    tg_device **items = TG_NEW(&chosen->arena, tg_device *, chosen->wishes.count);
    TG_FOR_EACH (each, &chosen->wishes) {
        if (each->is_granted) {
            items[chosen->result.count++] = &each->candidate->device;
        }
    }
    chosen->result.items = items;
}

static void wish_for_all(selection *chosen, bool only_gpus) {
    // With everything off, that leaves the host.
    bool is_off = chosen->settings->disable;
    chosen->drivers = is_off ? tg_drivers_built_in() : tg_drivers_all();
    for (int i = 0; i < (is_off ? 1 : chosen->drivers->count); i++) {
        tg_candidates seen;
        note_trouble(chosen, tg_census_list(chosen->drivers->items[i], &seen));
        for (tg_candidate *each = seen.items; each && each < seen.items + seen.count; each++) {
            bool is_gpu = each->device.description.features & TG_FEATURE_DISCRETE;
            if (!only_gpus || (is_gpu && !is_left_to_framework(&each->device))) {
                wish_for(chosen, each);
            }
        }
    }
}

// Most machines lack some driver's libraries, which is no news.
static void select_all(void *context) {
    static atomic_bool has_warned;
    selection *chosen = context;
    wish_for_all(chosen, false);
    grant_wishes(chosen);
    if (chosen->troubles.count) {
        tg_log_write(TG_LOG_INFO, "not listed: %s", chosen->troubles.items);
    }
    if (chosen->drivers->failure) {
        tg_log_warn_once(&has_warned, "%s", tg_status_message(chosen->drivers->failure));
    }
}

static void select_gpus(selection *chosen) {
    wish_for_all(chosen, true);
    // The drivers that see nothing matter only if none sees a GPU.
    const char *absent = tg_text_string(&chosen->troubles);
    chosen->troubles = (tg_text){0};
    if (chosen->wishes.count == 0) {
        tg_text_format(&chosen->arena, &chosen->troubles, "there is no discrete GPU%s%s%s",
                       left.count ? " that the framework does not drive itself" : "",
                       absent[0] ? "; " : "", absent);
    }
    note_trouble(chosen, tg_status_copy(chosen->drivers->failure));
}

static void select_names(selection *chosen) {
    const tg_device_choice *choice = &chosen->settings->devices;
    chosen->drivers = tg_drivers_built_in();
    for (const tg_device_name *name = choice->names; name < choice->names + choice->count; name++) {
        if (!tg_drivers_find(chosen->drivers, name->driver)) {
            chosen->drivers = tg_drivers_all();
        }
        tg_candidates named;
        note_trouble(chosen, list_named(*name, &named));
        for (int i = 0; i < named.count; i++) {
            wish_for(chosen, &named.items[i]);
        }
    }
}

static void select_chosen(void *context) {
    static atomic_bool has_warned;
    selection *chosen = context;
    if (chosen->settings->disable) {
        return;
    }
    tg_arena_check(&chosen->arena, tg_runtime_check_settings());
    if (chosen->settings->devices.is_gpu) {
        select_gpus(chosen);
    } else {
        select_names(chosen);
    }
    grant_wishes(chosen);
    const char *troubles = tg_text_string(&chosen->troubles);
    if (troubles[0] && chosen->settings->strict) {
        tg_arena_fail(&chosen->arena, TG_UNAVAILABLE, "TEGULA_DEVICES names what cannot be had: %s",
                      troubles);
    }
    if (troubles[0]) {
        tg_log_warn_once(&has_warned,
                         "going on without what TEGULA_DEVICES names but cannot be had: %s",
                         troubles);
    }
}

// No lock is held while drivers run. Threads that race get the same answers from the census, and
// the first to finish keeps its selection.
static tg_status select_once(_Atomic(selection *) *kept, void (*select)(void *context),
                             tg_devices *out_devices) {
    *out_devices = (tg_devices){0};
    if (!*kept) {
        const tg_settings *settings = NULL;
        TG_TRY(tg_settings_get(&settings));
        selection *chosen = calloc(1, sizeof *chosen);
        if (!chosen) {
            return tg_status_out_of_memory();
        }
        chosen->settings = settings;
        tg_status status = tg_arena_run(&chosen->arena, select, chosen);
        selection *none = NULL;
        if (status || !atomic_compare_exchange_strong(kept, &none, chosen)) {
            tg_arena_release(&chosen->arena);
            free(chosen);
        }
        TG_TRY(status);
    }
    *out_devices = (*kept)->result;
    return NULL;
}

tg_status tg_runtime_all_devices(tg_devices *out_devices) {
    static _Atomic(selection *) kept;
    return select_once(&kept, select_all, out_devices);
}

tg_status tg_runtime_chosen_devices(tg_devices *out_devices) {
    static _Atomic(selection *) kept;
    return select_once(&kept, select_chosen, out_devices);
}
