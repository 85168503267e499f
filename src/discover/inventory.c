#include "discover/inventory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "discover/survey.h"

enum {
    CLASS_DISPLAY = 0x03,
    CLASS_MULTIMEDIA = 0x04, // A graphics card's audio.
    CLASS_ACCELERATOR = 0x12,
};

static unsigned read_id(tg_arena *arena, const tg_probe *probe, const char *address,
                        const char *name) {
    return (unsigned)strtoul(tg_probe_read(arena, probe, TG_PCI_DEVICES "/%s/%s", address, name),
                             NULL, 16);
}

tg_machine tg_machine_scan(tg_arena *arena, const tg_probe *probe) {
    tg_machine machine = {.probe = probe};
    tg_names addresses = tg_probe_list(arena, probe, TG_PCI_DEVICES);
    TG_FOR_EACH (address, &addresses) {
        TG_PUSH(arena, &machine.functions,
                (tg_pci_function){*address, read_id(arena, probe, *address, "vendor")});
    }
    return machine;
}

bool tg_accelerator_is_linked(const tg_accelerator *a, const tg_accelerator *b) {
    TG_FOR_EACH (link, &a->links) {
        if (*link == b) {
            return true;
        }
    }
    return false;
}

// Clouds give their disks and network cards the same vendor id as their accelerators.
static void consider(tg_survey *survey, const char *address) {
    tg_arena *arena = survey->arena;
    const tg_vendor *vendor = survey->inventory->vendor;
    unsigned class =
        vendor->takes_classes ? read_id(arena, survey->probe, address, "class") >> 16 : 0;
    if (class == CLASS_MULTIMEDIA) {
        return;
    }
    unsigned device_id = read_id(arena, survey->probe, address, "device");
    const tg_model *model = tg_vendor_model(vendor, device_id);
    if (class != CLASS_DISPLAY && class != CLASS_ACCELERATOR && (class || !model)) {
        return;
    }
    tg_accelerator *chip = tg_survey_add(survey);
    chip->bus_address = address;
    chip->bus_path = tg_probe_read_link(arena, survey->probe, TG_PCI_DEVICES "/%s", address);
    chip->numa_node = tg_probe_number(tg_survey_read(survey, chip, "numa_node"));
    chip->name = model && model->name ? model->name
                                      : tg_arena_format(arena, "%s %04x", vendor->title, device_id);
    if (model) {
        chip->type = model->type ? model->type : chip->type;
        chip->cores = model->cores ? model->cores : 1;
        chip->capability = model->capability;
    }
}

// Some sandboxes show the nodes and no PCI bus.
static void take_nodes(tg_survey *survey) {
    const char *prefix = survey->inventory->vendor->node;
    tg_numbers numbers = tg_probe_list_numbers(survey->arena, survey->probe, "%s", prefix);
    TG_FOR_EACH (number, &numbers) {
        const char *node = tg_arena_format(survey->arena, "%s%d", prefix, *number);
        if (tg_probe_check_node(survey->arena, survey->probe, node) != ENOENT) {
            tg_survey_add(survey)->node = node;
        }
    }
}

static const char *find_problem(const tg_survey *survey, const char *node) {
    int error = node ? tg_probe_check_node(survey->arena, survey->probe, node) : ENOENT;
    const char *driver = survey->inventory->vendor->driver;
    if (error == ENOENT) {
        return tg_arena_format(
            survey->arena, "%s is missing: load the %s driver, or give the container this device",
            node ? node : "its device node", driver);
    }
    return error ? tg_arena_format(survey->arena,
                                   "%s is closed to this user: join the group that owns it", node)
                 : NULL;
}

// A container can see the host's whole bus. The vendor's library counts only what it can open.
static void list_units(tg_survey *survey) {
    tg_units *units = &survey->inventory->units;
    TG_FOR_EACH_CHIP (each, survey) {
        tg_accelerator *chip = *each;
        chip->problem = chip->problem ? chip->problem : find_problem(survey, chip->node);
        if (!chip->problem && survey->control) {
            chip->problem = find_problem(survey, survey->control);
        }
        for (int core = 0; !chip->problem && core < chip->cores; core++) {
            int number = chip->number < 0 ? units->count : chip->number + core;
            const char *id = survey->inventory->names_by_uuid && chip->uuid[0]
                                 ? chip->uuid
                                 : tg_arena_format(survey->arena, "%d", number);
            TG_PUSH(survey->arena, units, (tg_unit){id, number, units->count, chip});
        }
    }
}

tg_inventory tg_inventory_take(tg_arena *arena, const tg_machine *machine,
                               const tg_vendor *vendor) {
    tg_inventory inventory = {.vendor = vendor};
    tg_survey survey = {arena, machine->probe, machine, &inventory, .control = vendor->control};
    TG_FOR_EACH (function, &machine->functions) {
        if (function->vendor_id == vendor->pci_id) {
            consider(&survey, function->address);
        }
    }
    if (inventory.accelerators.count == 0 && vendor->node) {
        take_nodes(&survey);
    }
    if (vendor->examine) {
        vendor->examine(&survey);
    }
    list_units(&survey);
    return inventory;
}
