// NVIDIA's driver describes each card under /proc, often to root alone. Only nvidia-smi knows the
// slices of MIG, the cards of WSL, and NVLink bridges.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "discover/survey.h"

#define PROC "/proc/driver/nvidia"

typedef TG_LIST(tg_accelerator *) cards;

// The first word after the brand that has a digit, with the capital words before it: H100 or
// RTX-A6000. Otherwise all of the name.
static const char *type_of(tg_arena *arena, const char *name) {
    static const char capitals[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    char *type = tg_arena_format(arena, "%s", strchr(name, ' ') ? strchr(name, ' ') + 1 : name);
    char *word = type;
    while (isupper((unsigned char)*word) && word[strspn(word, capitals)] == ' ') {
        word += strspn(word, capitals) + 1;
    }
    if (isdigit((unsigned char)word[strspn(word, capitals)])) {
        word[strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")] = '\0';
    }
    for (char *space = strchr(type, ' '); space; space = strchr(space, ' ')) {
        *space = '-';
    }
    return type;
}

static void name_card(tg_survey *survey, tg_accelerator *card, const char *name, const char *uuid) {
    card->name = name;
    card->type = type_of(survey->arena, name);
    card->uuid = uuid;
}

static bool has_node(const tg_survey *survey, const char *node) {
    return tg_probe_check_node(survey->arena, survey->probe, node) == 0;
}

// Gives whether the files leave something open.
static bool read_card(tg_survey *survey, tg_accelerator *card) {
    tg_arena *arena = survey->arena;
    const char *text =
        tg_probe_read(arena, survey->probe, PROC "/gpus/%s/information", card->bus_address);
    const char *uuid = tg_probe_field(arena, text, "GPU UUID");
    int minor = tg_probe_number(tg_probe_field(arena, text, "Device Minor"));
    if (minor >= 0) {
        card->node = tg_arena_format(arena, "/dev/nvidia%d", minor);
    }
    // A card that no one has opened yet has question marks.
    if (!uuid[0] || strchr(uuid, '?')) {
        return has_node(survey, card->node);
    }
    name_card(survey, card, tg_probe_field(arena, text, "Model"), uuid);

    const char *folder = tg_arena_format(arena, PROC "/capabilities/gpu%d", minor);
    bool is_whole = (card->capability > 0 && card->capability < 90 && card->capability != 80) ||
                    (tg_probe_list(arena, survey->probe, "%s", folder).count > 0 &&
                     tg_probe_list(arena, survey->probe, "%s/mig", folder).count == 0);
    return !is_whole && has_node(survey, card->node);
}

// The list has no addresses. It goes by the bus, and leaves out what cannot be opened.
static tg_accelerator *find_card(tg_survey *survey, const char *uuid) {
    TG_FOR_EACH_CHIP (card, survey) {
        if (strcmp((*card)->uuid, uuid) == 0) {
            return *card;
        }
    }
    TG_FOR_EACH_CHIP (card, survey) {
        if (!(*card)->uuid[0] && has_node(survey, (*card)->node)) {
            return *card;
        }
    }
    return tg_survey_add(survey);
}

// Lines are "GPU 0: name (UUID: GPU-...)", and below it "  MIG 1g.5gb Device 0: (UUID: MIG-...)".
static cards read_list(tg_survey *survey, char *rest) {
    cards slices = {0};
    tg_accelerator *card = NULL;
    while (rest) {
        char *line = strsep(&rest, "\n");
        char *uuid = strstr(line, " (UUID: ");
        if (!uuid) {
            continue;
        }
        *uuid = '\0';
        uuid += strlen(" (UUID: ");
        uuid[strcspn(uuid, ")")] = '\0';
        line += strspn(line, " ");
        if (strncmp(line, "GPU ", 4) == 0 && strstr(line, ": ")) {
            card = find_card(survey, uuid);
            name_card(survey, card, strstr(line, ": ") + 2, uuid);
        } else if (card && strncmp(line, "MIG ", 4) == 0) {
            tg_accelerator *slice = tg_arena_copy(survey->arena, card, 1, sizeof *card);
            slice->name = tg_arena_format(survey->arena, "%s MIG %.*s", card->name,
                                          (int)strcspn(line + 4, " "), line + 4);
            slice->uuid = uuid;
            slice->whole_uuid = card->uuid;
            TG_PUSH(survey->arena, &slices, slice);
        }
    }
    if (!card) {
        tg_survey_note(survey, "nvidia-smi -L lists no GPU");
    }
    return slices;
}

// After a heading, a row is like "GPU0\t X \tNV4\tSYS", with a column for each card.
static void read_links(tg_survey *survey, const cards *usable, char *rest) {
    while (rest) {
        char *line = strsep(&rest, "\n");
        int row = strncmp(line, "GPU", 3) == 0 ? tg_probe_number(line + 3) : -1;
        strsep(&line, "\t");
        for (int column = 0; line && row >= 0 && row < usable->count && column < usable->count;
             column++) {
            const char *cell = strsep(&line, "\t");
            if (strncmp(cell + strspn(cell, " "), "NV", 2) == 0) {
                tg_survey_link(survey, usable->items[row], usable->items[column]);
            }
        }
    }
}

static bool has_switch(const tg_survey *survey) {
    TG_FOR_EACH (function, &survey->machine->functions) {
        if (function->vendor_id == survey->inventory->vendor->pci_id &&
            strncmp(tg_probe_read(survey->arena, survey->probe, TG_PCI_DEVICES "/%s/class",
                                  function->address),
                    "0x0680", 6) == 0) {
            return true;
        }
    }
    return false;
}

static bool may_have_bridge(const tg_accelerator *card) {
    static const char *const without[] = {"T4", "A2", "A10", "A10G", "A16"};
    bool may = !strstr(card->name, "GeForce") && card->capability != 61 && card->capability != 89;
    for (int i = 0; i < TG_COUNT_OF(without); i++) {
        may = may && strcmp(card->type, without[i]) != 0;
    }
    return may;
}

static void find_links(tg_survey *survey, const cards *usable) {
    if (has_switch(survey)) {
        tg_survey_link_all(survey);
    } else if (usable->count > 1 && may_have_bridge(usable->items[0])) {
        read_links(survey, usable,
                   tg_survey_ask(survey, NULL, (const char *[]){"nvidia-smi", "topo", "-m", NULL}));
    }
}

// Slices take the place of their card, and share its number.
static void put_slices(tg_survey *survey, const cards *usable, const cards *slices) {
    tg_inventory *inventory = survey->inventory;
    for (int i = 0; i < usable->count; i++) {
        usable->items[i]->number = i;
    }
    cards whole = {inventory->accelerators.items, inventory->accelerators.count, 0};
    memset(&inventory->accelerators, 0, sizeof inventory->accelerators);
    TG_FOR_EACH (card, &whole) {
        int first = inventory->accelerators.count;
        TG_FOR_EACH (slice, slices) {
            if ((*slice)->whole_uuid == (*card)->uuid) {
                (*slice)->number = (*card)->number;
                (*slice)->node = (*card)->node;
                TG_PUSH(survey->arena, &inventory->accelerators, *slice);
            }
        }
        if (inventory->accelerators.count == first) {
            TG_PUSH(survey->arena, &inventory->accelerators, *card);
        }
    }
    for (int i = 0; i < inventory->accelerators.count; i++) {
        inventory->accelerators.items[i]->index = i;
    }
    inventory->names_by_uuid = true;
}

// CUDA puts the fastest first, unless it is told to go by the bus.
static void check_order(tg_survey *survey, const cards *usable) {
    const char *order = secure_getenv("CUDA_DEVICE_ORDER");
    TG_FOR_EACH (card, usable) {
        if (strcmp((*card)->name, usable->items[0]->name) != 0 &&
            (!order || strcmp(order, "PCI_BUS_ID") != 0)) {
            survey->inventory->is_order_unsure = survey->inventory->names_by_uuid = true;
            tg_survey_note(survey, "the cards differ, so CUDA may number them in another order: "
                                   "use their UUIDs, or set CUDA_DEVICE_ORDER=PCI_BUS_ID");
            return;
        }
    }
}

void tg_examine_nvidia(tg_survey *survey) {
    static const char wsl_node[] = "/dev/dxg";
    bool is_wsl = survey->inventory->accelerators.count == 0 && has_node(survey, wsl_node);
    bool is_open = is_wsl;
    TG_FOR_EACH_CHIP (card, survey) {
        is_open |= read_card(survey, *card);
    }
    char *list = is_open ? tg_survey_ask(survey, "/usr/lib/wsl/lib",
                                         (const char *[]){"nvidia-smi", "-L", NULL})
                         : NULL;
    cards slices = list ? read_list(survey, list) : (cards){0};

    cards usable = {0};
    survey->control = is_wsl ? NULL : survey->control;
    TG_FOR_EACH_CHIP (card, survey) {
        (*card)->node = is_wsl ? wsl_node : (*card)->node;
        if (has_node(survey, (*card)->node)) {
            TG_PUSH(survey->arena, &usable, *card);
        }
    }
    check_order(survey, &usable);
    // MIG turns NVLink off.
    if (slices.count > 0) {
        put_slices(survey, &usable, &slices);
    } else {
        find_links(survey, &usable);
    }
}
