// A TPU is reached through /dev/accelN or through its IOMMU group. Other devices have such nodes
// too, so each is found from the PCI function, and never the other way round.
#include <errno.h>
#include <string.h>

#include "discover/survey.h"

static int find_group(const tg_survey *survey, const tg_accelerator *chip) {
    tg_arena *arena = survey->arena;
    const char *link = tg_probe_read_link(arena, survey->probe, TG_PCI_DEVICES "/%s/iommu_group",
                                          chip->bus_address);
    if (link[0]) {
        return tg_probe_number(basename(link));
    }
    tg_numbers groups = tg_probe_list_numbers(arena, survey->probe, "/dev/vfio/");
    TG_FOR_EACH (group, &groups) {
        tg_names members =
            tg_probe_list(arena, survey->probe, "/sys/kernel/iommu_groups/%d/devices", *group);
        TG_FOR_EACH (member, &members) {
            if (strcmp(*member, chip->bus_address) == 0) {
                return *group;
            }
        }
    }
    return -1;
}

static const char *find_node(const tg_survey *survey, const tg_accelerator *chip) {
    int number = tg_survey_class_number(survey, chip, "accel", "accel");
    const char *node =
        tg_arena_format(survey->arena, "/dev/accel%d", number < 0 ? chip->index : number);
    bool is_missing = tg_probe_check_node(survey->arena, survey->probe, node) == ENOENT;
    int group = is_missing && number < 0 ? find_group(survey, chip) : -1;
    return group < 0 ? node : tg_arena_format(survey->arena, "/dev/vfio/%d", group);
}

// A host's chips form a grid that is two wide.
void tg_examine_tpu(tg_survey *survey) {
    tg_accelerator **chips = survey->inventory->accelerators.items;
    for (int i = 0; i < survey->inventory->accelerators.count; i++) {
        chips[i]->node = find_node(survey, chips[i]);
        tg_survey_link(survey, chips[i], chips[i - i % 2]);
        tg_survey_link(survey, chips[i], chips[i < 2 ? i : i - 2]);
    }
}
