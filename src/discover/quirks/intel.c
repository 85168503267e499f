// Level Zero needs a GPU's render node, and by default takes each tile for a device.
#include <stdlib.h>
#include <string.h>

#include "discover/survey.h"

void tg_examine_intel(tg_survey *survey) {
    const char *hierarchy = secure_getenv("ZE_FLAT_DEVICE_HIERARCHY");
    int *keys = TG_NEW(survey->arena, int, survey->inventory->accelerators.count);
    TG_FOR_EACH_CHIP (each, survey) {
        tg_accelerator *chip = *each;
        int minor = tg_survey_class_number(survey, chip, "drm", "renderD");
        chip->node = minor < 0 ? NULL : tg_arena_format(survey->arena, "/dev/dri/renderD%d", minor);
        chip->cores = hierarchy && strcmp(hierarchy, "COMPOSITE") == 0 ? 1 : chip->cores;
        // The one in the processor comes after the cards.
        keys[chip->index] = strcmp(chip->bus_address, "0000:00:02.0") == 0;
    }
    tg_survey_sort(survey, keys);
}
