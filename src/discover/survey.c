#include "discover/survey.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "discover/tool.h"

tg_accelerator *tg_survey_add(tg_survey *survey) {
    tg_inventory *inventory = survey->inventory;
    const tg_vendor *vendor = inventory->vendor;
    int index = inventory->accelerators.count;
    tg_accelerator chip = {
        .index = index,
        .name = vendor->title,
        .type = vendor->type ? vendor->type : "",
        .uuid = "",
        .bus_address = "",
        .bus_path = "",
        .numa_node = -1,
        .cores = 1,
        .number = -1,
        .node = vendor->node ? tg_arena_format(survey->arena, "%s%d", vendor->node, index) : NULL,
    };
    TG_PUSH(survey->arena, &inventory->accelerators,
            tg_arena_copy(survey->arena, &chip, 1, sizeof chip));
    return inventory->accelerators.items[index];
}

const char *tg_survey_spell_address(const tg_survey *survey, const char *address) {
    bool has_domain = strchr(address, ':') != strrchr(address, ':');
    char *text = tg_arena_format(survey->arena, "%s%s", has_domain ? "" : "0000:", address);
    for (char *letter = text; *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    while (*text == '0' && strlen(text) > strlen("0000:00:00.0")) {
        text++;
    }
    return text;
}

tg_accelerator *tg_survey_find(const tg_survey *survey, const char *address) {
    address = tg_survey_spell_address(survey, address);
    TG_FOR_EACH_CHIP (chip, survey) {
        if (strcmp((*chip)->bus_address, address) == 0) {
            return *chip;
        }
    }
    return NULL;
}

const char *tg_survey_read(const tg_survey *survey, const tg_accelerator *chip, const char *name) {
    return chip->bus_address[0] ? tg_probe_read(survey->arena, survey->probe,
                                                TG_PCI_DEVICES "/%s/%s", chip->bus_address, name)
                                : "";
}

// The device is listed in the function's folder, or else only points to that from its class.
int tg_survey_class_number(const tg_survey *survey, const tg_accelerator *chip, const char *class,
                           const char *prefix) {
    tg_arena *arena = survey->arena;
    tg_numbers numbers = tg_probe_list_numbers(arena, survey->probe, TG_PCI_DEVICES "/%s/%s/%s",
                                               chip->bus_address, class, prefix);
    if (numbers.count > 0) {
        return numbers.items[0];
    }
    numbers = tg_probe_list_numbers(arena, survey->probe, "/sys/class/%s/%s", class, prefix);
    TG_FOR_EACH (number, &numbers) {
        const char *target = tg_probe_read_link(arena, survey->probe, "/sys/class/%s/%s%d/device",
                                                class, prefix, *number);
        if (strcmp(basename(target), chip->bus_address) == 0) {
            return *number;
        }
    }
    return -1;
}

void tg_survey_note(tg_survey *survey, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *note = tg_arena_format_v(survey->arena, format, arguments);
    va_end(arguments);
    tg_text *notes = &survey->inventory->notes;
    tg_text_format(survey->arena, notes, "%s%s", notes->count ? "; " : "", note);
}

void tg_survey_link(tg_survey *survey, tg_accelerator *a, tg_accelerator *b) {
    if (a != b && !tg_accelerator_is_linked(a, b)) {
        TG_PUSH(survey->arena, &a->links, b);
        TG_PUSH(survey->arena, &b->links, a);
    }
}

void tg_survey_link_all(tg_survey *survey) {
    TG_FOR_EACH_CHIP (a, survey) {
        TG_FOR_EACH_CHIP (b, survey) {
            tg_survey_link(survey, *a, *b);
        }
    }
}

static int compare_keys(const void *a, const void *b, void *context) {
    const int *keys = context;
    int first = (*(tg_accelerator *const *)a)->index;
    int second = (*(tg_accelerator *const *)b)->index;
    return keys[first] == keys[second] ? first - second : keys[first] < keys[second] ? -1 : 1;
}

void tg_survey_sort(tg_survey *survey, const int *keys) {
    tg_accelerator **chips = survey->inventory->accelerators.items;
    int count = survey->inventory->accelerators.count;
    if (count > 0) {
        qsort_r((void *)chips, (size_t)count, sizeof *chips, compare_keys, (void *)keys);
    }
    for (int i = 0; i < count; i++) {
        chips[i]->index = i;
    }
}

// After one failure it is not asked again, so the time limit is that of the whole vendor.
char *tg_survey_ask(tg_survey *survey, const char *folder, const char *const *command) {
    if (survey->has_failed_tool) {
        return NULL;
    }
    tg_tool_answer answer = tg_tool_run(survey->arena, survey->probe, folder, command);
    if (!answer.output) {
        tg_survey_note(survey, "%s %s", command[0], answer.failure);
        survey->has_failed_tool = true;
    }
    return answer.output;
}

const tg_json *tg_survey_ask_json(tg_survey *survey, const char *folder,
                                  const char *const *command) {
    const char *output = tg_survey_ask(survey, folder, command);
    int64_t offset = 0;
    const tg_json *value = output ? tg_json_parse(survey->arena, output, &offset) : NULL;
    if (output && !value) {
        tg_survey_note(survey, "%s printed what is not JSON, at byte %d", command[0], (int)offset);
    }
    return value;
}
