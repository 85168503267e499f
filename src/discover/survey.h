// An inventory in the making, and what the vendors' quirks have to work with.
//
// A quirk starts from the vendor's PCI functions by address, or without any from its device nodes.
// It asks a tool only what the files leave open: tools are slow, and may hang.
#ifndef TG_DISCOVER_SURVEY_H
#define TG_DISCOVER_SURVEY_H

#include "base/json.h"
#include "discover/inventory.h"

#define TG_PCI_DEVICES "/sys/bus/pci/devices"

typedef struct tg_survey {
    tg_arena *arena;
    const tg_probe *probe;
    const tg_machine *machine;
    tg_inventory *inventory;
    const char *control; // Starts as the vendor's.
    bool has_failed_tool;
} tg_survey;

#define TG_FOR_EACH_CHIP(chip, survey) TG_FOR_EACH (chip, &(survey)->inventory->accelerators)

// One that is on no bus, with the vendor's node for its position.
tg_accelerator *tg_survey_add(tg_survey *survey);

// As sysfs has it. Tools write either case, and a domain of eight digits or none.
const char *tg_survey_spell_address(const tg_survey *survey, const char *address);

// The accelerator at an address in any spelling, or NULL.
tg_accelerator *tg_survey_find(const tg_survey *survey, const char *address);

// A file in the folder of its PCI function. Empty if it is on no bus.
const char *tg_survey_read(const tg_survey *survey, const tg_accelerator *chip, const char *name);

// The N of the device named <prefix>N that the kernel has made for it in a class, or -1.
int tg_survey_class_number(const tg_survey *survey, const tg_accelerator *chip, const char *class,
                           const char *prefix);

TG_PRINTF(2) void tg_survey_note(tg_survey *survey, const char *format, ...);

// In both directions.
void tg_survey_link(tg_survey *survey, tg_accelerator *a, tg_accelerator *b);
void tg_survey_link_all(tg_survey *survey);

// Keeps the order of those whose keys are equal.
void tg_survey_sort(tg_survey *survey, const int *keys);

// These give NULL, and note why, if the tool is missing or fails. See `tg_tool_run`.
char *tg_survey_ask(tg_survey *survey, const char *folder, const char *const *command);
const tg_json *tg_survey_ask_json(tg_survey *survey, const char *folder,
                                  const char *const *command);

// quirks/

void tg_examine_amd(tg_survey *survey);
void tg_examine_gaudi(tg_survey *survey);
void tg_examine_intel(tg_survey *survey);
void tg_examine_musa(tg_survey *survey);
void tg_examine_neuron(tg_survey *survey);
void tg_examine_nvidia(tg_survey *survey);
void tg_examine_tpu(tg_survey *survey);

#endif
