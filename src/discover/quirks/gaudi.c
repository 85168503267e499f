// Gaudi's ids are those of the modules on the board, which are not the numbers of their nodes.
#include <string.h>

#include "discover/survey.h"

// After a heading, lines are "index, module_id".
static void ask_tool(tg_survey *survey, const int *numbers) {
    char *rest = tg_survey_ask(
        survey, NULL, (const char *[]){"hl-smi", "-Q", "index,module_id", "-f", "csv", NULL});
    while (rest) {
        char *line = strsep(&rest, "\n");
        int index = tg_probe_number(strsep(&line, ","));
        TG_FOR_EACH_CHIP (chip, survey) {
            if (line && index >= 0 && numbers[(*chip)->index] == index) {
                (*chip)->number = tg_probe_number(line);
            }
        }
    }
}

void tg_examine_gaudi(tg_survey *survey) {
    int *numbers = TG_NEW(survey->arena, int, survey->inventory->accelerators.count);
    bool is_open = false;
    TG_FOR_EACH_CHIP (each, survey) {
        tg_accelerator *chip = *each;
        int number = tg_survey_class_number(survey, chip, "accel", "accel");
        numbers[chip->index] = number < 0 ? chip->index : number;
        chip->node = tg_arena_format(survey->arena, "/dev/accel/accel%d", numbers[chip->index]);
        chip->number = tg_probe_number(tg_survey_read(survey, chip, "module_id"));
        is_open |= chip->number < 0;
    }
    if (is_open) {
        ask_tool(survey, numbers);
    }
    is_open = false;
    TG_FOR_EACH_CHIP (chip, survey) {
        is_open |= (*chip)->number < 0;
        TG_FOR_EACH_CHIP (other, survey) {
            is_open |= other != chip && (*other)->number == (*chip)->number;
        }
    }
    if (is_open) {
        tg_survey_note(survey, "the module ids are unknown, so the nodes' numbers stand for them");
    }
    TG_FOR_EACH_CHIP (chip, survey) {
        (*chip)->number = is_open ? numbers[(*chip)->index] : (*chip)->number;
        numbers[(*chip)->index] = (*chip)->number;
    }
    tg_survey_sort(survey, numbers);
    tg_survey_link_all(survey);
}
