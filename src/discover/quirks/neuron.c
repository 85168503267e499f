// Neuron's ids are those of cores. neuron-ls may ask EC2 about the instance, so it runs only if
// nothing else tells how many there are.
#include <stdlib.h>
#include <string.h>

#include "discover/survey.h"

#define DEVICES "/sys/devices/virtual/neuron_device"

enum {
    MAX_CORES = 64,
    JOINED_CORES = 8, // Chips with so many join them in pairs, by default.
};

static tg_accelerator *chip_of(const tg_survey *survey, int device) {
    const char *node = tg_arena_format(survey->arena, "/dev/neuron%d", device);
    TG_FOR_EACH_CHIP (chip, survey) {
        if (strcmp((*chip)->node, node) == 0) {
            return *chip;
        }
    }
    return NULL;
}

static int device_of(const tg_accelerator *chip) {
    return tg_probe_number(chip->node + strlen("/dev/neuron"));
}

static void link_to(tg_survey *survey, tg_accelerator *chip, int device) {
    tg_accelerator *other = chip_of(survey, device);
    if (other) {
        tg_survey_link(survey, chip, other);
    }
}

// Gives whether the number of cores is known. `core_count` is for root alone.
static bool read_files(tg_survey *survey, tg_accelerator *chip) {
    tg_arena *arena = survey->arena;
    const char *folder = tg_arena_format(arena, DEVICES "/neuron%d", device_of(chip));
    for (char *rest = tg_probe_read(arena, survey->probe, "%s/connected_devices", folder); rest;) {
        link_to(survey, chip, tg_probe_number(strsep(&rest, ", ")));
    }
    int cores = chip->cores > 1
                    ? chip->cores
                    : tg_probe_number(tg_probe_read(arena, survey->probe, "%s/core_count", folder));
    if (cores < 1) {
        cores = tg_probe_list_numbers(arena, survey->probe, "%s/neuron_core", folder).count;
    }
    const char *joining = secure_getenv("NEURON_LOGICAL_NC_CONFIG");
    bool is_joined = cores == JOINED_CORES && !(joining && tg_probe_number(joining) == 1);
    chip->cores = cores > MAX_CORES ? 0 : is_joined ? cores / 2 : cores;
    return chip->cores > 0;
}

static tg_accelerator *read_entry(tg_survey *survey, const tg_json *entry, int position) {
    int cores = tg_probe_number(tg_json_member(entry, "nc_count")->text);
    int device = tg_probe_number(tg_json_member(entry, "neuron_device")->text);
    if (cores < 1 || cores > MAX_CORES) {
        tg_survey_note(survey, "neuron-ls gives no nc_count for entry %d", position);
        return NULL;
    }
    device = device < 0 ? position : device;
    const char *address = tg_json_member(entry, "bdf")->text;
    tg_accelerator *chip = tg_survey_find(survey, address);
    chip = chip ? chip : chip_of(survey, device);
    chip = chip ? chip : tg_survey_add(survey);
    if (!chip->bus_address[0] && address[0]) {
        chip->bus_address = tg_survey_spell_address(survey, address);
        chip->numa_node = tg_probe_number(tg_json_member(entry, "numa_node")->text);
    }
    chip->node = tg_arena_format(survey->arena, "/dev/neuron%d", device);
    chip->cores = cores;
    chip->memory_bytes = strtoll(tg_json_member(entry, "memory_size")->text, NULL, 10);
    return chip;
}

// The list may be the only member of an object.
static void ask_tool(tg_survey *survey) {
    const tg_json *list = tg_survey_ask_json(survey, "/opt/aws/neuron/bin",
                                             (const char *[]){"neuron-ls", "--json-output", NULL});
    if (list && list->kind == TG_JSON_OBJECT && list->members.count == 1) {
        list = list->members.items[0];
    }
    if (list && list->kind != TG_JSON_ARRAY) {
        tg_survey_note(survey, "neuron-ls printed no list of devices");
    }
    int count = list && list->kind == TG_JSON_ARRAY ? list->members.count : 0;
    tg_accelerator **chips = TG_NEW(survey->arena, tg_accelerator *, count);
    for (int i = 0; i < count; i++) {
        chips[i] = read_entry(survey, list->members.items[i], i);
    }
    for (int i = 0; i < count; i++) {
        const tg_json *others = tg_json_member(list->members.items[i], "connected_to");
        for (int j = 0; chips[i] && j < others->members.count; j++) {
            link_to(survey, chips[i], tg_probe_number(others->members.items[j]->text));
        }
    }
}

void tg_examine_neuron(tg_survey *survey) {
    bool is_open = false;
    TG_FOR_EACH_CHIP (chip, survey) {
        is_open |= !read_files(survey, *chip);
    }
    if (is_open) {
        ask_tool(survey);
    }
    int *keys = TG_NEW(survey->arena, int, survey->inventory->accelerators.count);
    TG_FOR_EACH_CHIP (chip, survey) {
        keys[(*chip)->index] = device_of(*chip);
        (*chip)->problem = (*chip)->cores ? NULL : "the number of its cores is unknown";
    }
    tg_survey_sort(survey, keys);
}
