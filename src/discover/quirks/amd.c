// ROCm takes its GPUs, and their order, from the topology of the kernel's KFD.
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "discover/survey.h"

#define NODES "/sys/class/kfd/kfd/topology/nodes"

enum {
    LINK_XGMI = 11
};

static uint64_t property(const tg_survey *survey, const char *properties, const char *name) {
    return strtoull(tg_probe_field(survey->arena, properties, name), NULL, 10);
}

// The partitions of a GPU are nodes whose addresses differ in the function.
static tg_accelerator *find_chip(tg_survey *survey, const char *properties) {
    unsigned location = (uint16_t)property(survey, properties, "location_id");
    char *address = tg_arena_format(survey->arena, "%04x:%02x:%02x.%x",
                                    (unsigned)property(survey, properties, "domain"), location >> 8,
                                    location >> 3 & 0x1f, location & 7);
    tg_accelerator *chip = tg_survey_find(survey, address);
    if (chip && !chip->node) {
        return chip;
    }
    const tg_accelerator *whole = tg_survey_find(
        survey, tg_arena_format(survey->arena, "%.*s0", (int)strlen(address) - 1, address));
    chip = tg_survey_add(survey);
    int index = chip->index;
    *chip = whole ? *whole : *chip;
    chip->index = index;
    chip->bus_address = address;
    return chip;
}

// NULL for a processor's node.
static tg_accelerator *read_node(tg_survey *survey, int node) {
    tg_arena *arena = survey->arena;
    const char *properties = tg_probe_read(arena, survey->probe, NODES "/%d/properties", node);
    if (property(survey, properties, "simd_count") == 0) {
        return NULL;
    }
    tg_accelerator *chip = find_chip(survey, properties);
    uint64_t minor = property(survey, properties, "drm_render_minor");
    uint64_t unique = property(survey, properties, "unique_id");
    chip->node =
        minor ? tg_arena_format(arena, "/dev/dri/renderD%" PRIu64, minor) : survey->control;
    chip->uuid = unique ? tg_arena_format(arena, "GPU-%016" PRIx64, unique) : "";
    const char *bank =
        tg_probe_read(arena, survey->probe, NODES "/%d/mem_banks/0/properties", node);
    chip->memory_bytes = (int64_t)(property(survey, bank, "size_in_bytes") & INT64_MAX);
    return chip;
}

static void read_links(tg_survey *survey, const tg_numbers *nodes, tg_accelerator **chips,
                       int from) {
    const char *folder = tg_arena_format(survey->arena, NODES "/%d/io_links", nodes->items[from]);
    tg_names links = tg_probe_list(survey->arena, survey->probe, "%s", folder);
    TG_FOR_EACH (name, &links) {
        const char *link =
            tg_probe_read(survey->arena, survey->probe, "%s/%s/properties", folder, *name);
        bool is_direct = property(survey, link, "type") == LINK_XGMI;
        uint64_t target = property(survey, link, "node_to");
        for (int to = 0; is_direct && to < nodes->count; to++) {
            if (chips[to] && (uint64_t)nodes->items[to] == target) {
                tg_survey_link(survey, chips[from], chips[to]);
            }
        }
    }
}

void tg_examine_amd(tg_survey *survey) {
    tg_numbers nodes = tg_probe_list_numbers(survey->arena, survey->probe, NODES "/");
    tg_accelerator **chips = TG_NEW(survey->arena, tg_accelerator *, nodes.count);
    for (int i = 0; i < nodes.count; i++) {
        chips[i] = read_node(survey, nodes.items[i]);
    }
    int *keys = TG_NEW(survey->arena, int, survey->inventory->accelerators.count);
    TG_FOR_EACH_CHIP (chip, survey) {
        keys[(*chip)->index] = INT_MAX;
        if (!(*chip)->node && nodes.count > 0) {
            (*chip)->problem = "ROCm's driver does not offer it to this process";
        } else if (!(*chip)->node) {
            int minor = tg_survey_class_number(survey, *chip, "drm", "renderD");
            (*chip)->node = minor < 0 ? survey->control
                                      : tg_arena_format(survey->arena, "/dev/dri/renderD%d", minor);
        }
    }
    for (int i = 0; i < nodes.count; i++) {
        if (chips[i]) {
            keys[chips[i]->index] = i;
            read_links(survey, &nodes, chips, i);
        }
    }
    tg_survey_sort(survey, keys);
}
