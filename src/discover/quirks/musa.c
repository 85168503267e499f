// Several cards of Moore Threads share a range of ids, and only mthreads-gmi tells them apart.
#include <string.h>

#include "discover/survey.h"

static void read_card(tg_survey *survey, const tg_json *card) {
    const char *address = tg_json_member(tg_json_member(card, "PCI"), "Bus ID")->text;
    const char *name = tg_json_member(card, "Product Name")->text;
    int index = tg_probe_number(tg_json_member(card, "Index")->text);
    tg_accelerator *chip = tg_survey_find(survey, address);
    if (!chip && index >= 0 && index < survey->inventory->accelerators.count) {
        chip = survey->inventory->accelerators.items[index];
    }
    if (!chip || !name[0]) {
        return;
    }
    chip->name = name;
    chip->type = strrchr(name, ' ') ? strrchr(name, ' ') + 1 : name;
    int mebibytes =
        tg_probe_number(tg_json_member(tg_json_member(card, "FB Memory Usage"), "Total")->text);
    chip->memory_bytes = mebibytes > 0 ? (int64_t)mebibytes << 20 : 0;
}

void tg_examine_musa(tg_survey *survey) {
    bool is_open = false;
    TG_FOR_EACH_CHIP (chip, survey) {
        is_open |= !(*chip)->type[0];
    }
    const tg_json *report =
        is_open ? tg_survey_ask_json(survey, NULL,
                                     (const char *[]){"mthreads-gmi", "-q", "--json", NULL})
                : NULL;
    if (!report) {
        return;
    }
    const tg_json *cards = tg_json_member(report, "GPU");
    if (cards->members.count == 0) {
        tg_survey_note(survey, "mthreads-gmi lists no GPU");
    }
    TG_FOR_EACH (card, &cards->members) {
        read_card(survey, *card);
    }
}
