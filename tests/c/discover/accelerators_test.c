// What Python cannot reach of discovery: the tools' time limit, the choice of groups, and damaged
// trees and variables under the sanitizers.
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "discover/grouping.h"
#include "discover/tool.h"
#include "discover/visibility.h"
#include "support/files.h"
#include "test.h"

static tg_probe probe_tree(void) {
    return (tg_probe){.root = test_folder(), .tool_time_limit = (int64_t)60 * TG_SECOND};
}

TEST(a_tool_that_hangs_is_ended) {
    tg_probe probe = probe_tree();
    probe.tool_time_limit = TG_SECOND / 4;
    test_write_file(arena, "opt/slow", "#!/bin/sh\necho begun\nsleep 1000\n");
    tg_tool_answer answer = tg_tool_run(arena, &probe, "/opt", (const char *[]){"slow", NULL});
    CHECK(!answer.output);
    CHECK_STRING(answer.failure, "did not answer within 0.25 s");
}

TEST(only_a_tools_standard_output_counts) {
    tg_probe probe = probe_tree();
    test_write_file(arena, "usr/bin/loud", "#!/bin/sh\necho warning >&2\necho \"$2 $LC_ALL\"\n");
    const char *const command[] = {"loud", "a", "$b c", NULL};
    CHECK_STRING(tg_tool_run(arena, &probe, NULL, command).output, "$b c C\n");
}

// Groups.

// Chips behind the switches that `switches` names, a letter for each. Capitals are on another node.
static tg_inventory make_up(tg_arena *arena, const char *family, const char *switches, int cores) {
    tg_inventory inventory = {.vendor = tg_vendor_named(family)};
    for (int i = 0; switches[i]; i++) {
        tg_accelerator *chip = TG_NEW(arena, tg_accelerator, 1);
        chip->numa_node = switches[i] < 'a';
        chip->bus_path =
            tg_arena_format(arena, "../pci%d/port%c/%d", chip->numa_node, switches[i], i);
        TG_PUSH(arena, &inventory.accelerators, chip);
        for (int number = i * cores; number < (i + 1) * cores; number++) {
            TG_PUSH(arena, &inventory.units, (tg_unit){"", number, number, chip});
        }
    }
    return inventory;
}

// Both sets have a digit for each unit.
static void check_group(tg_arena *arena, const tg_inventory *inventory, const char *free, int count,
                        const char *expected) {
    tg_units units = {0};
    for (; *free; free++) {
        TG_PUSH(arena, &units, inventory->units.items[*free - '0']);
    }
    tg_text chosen = {0};
    tg_units group = tg_grouping_choose(arena, inventory, &units, count);
    TG_FOR_EACH (unit, &group) {
        tg_text_format(arena, &chosen, "%d", unit->position);
    }
    CHECK_STRING(tg_text_string(&chosen), expected);
}

TEST(gpus_are_as_near_as_can_be) {
    tg_inventory cards = make_up(arena, "nvidia", "aabbCCDD", 1);
    check_group(arena, &cards, "76543210", 4, "0123");
    check_group(arena, &cards, "1234", 2, "23");
    check_group(arena, &cards, "0356", 2, "03");
    check_group(arena, &cards, "01234", 1, "4");
    check_group(arena, &cards, "07", 2, "07");
    check_group(arena, &cards, "07", 3, "");

    tg_accelerator **chips = cards.accelerators.items;
    TG_PUSH(arena, &chips[1]->links, chips[6]);
    TG_PUSH(arena, &chips[6]->links, chips[1]);
    check_group(arena, &cards, "01234567", 2, "16");
    chips[0]->whole_uuid = chips[1]->whole_uuid = "GPU-0";
    check_group(arena, &cards, "012", 2, "");
    check_group(arena, &cards, "01", 1, "0");
}

TEST(some_vendors_need_runs) {
    tg_inventory cores = make_up(arena, "neuron", "abcd", 2);
    check_group(arena, &cores, "1234", 2, "23");
    check_group(arena, &cores, "12", 2, "12");
    check_group(arena, &cores, "0134", 3, "");
    tg_inventory chips = make_up(arena, "tpu", "abcdefgh", 1);
    check_group(arena, &chips, "1245", 2, "45");
    check_group(arena, &chips, "123456", 4, "");
}

// Damage.

static const char *draw_text(tg_arena *arena) {
    static const char *const pieces[] = {
        "0",
        "1",
        "7",
        "-",
        ",",
        " ",
        "\n",
        "\t",
        ";",
        ":",
        "!",
        "*",
        ".",
        "99999999999",
        "GPU-",
        "MIG-",
        "level_zero:",
        "GPU 0: a (UUID: GPU-1)\n",
        "  MIG 1g Device 0: (UUID: MIG-2)\n",
        "GPU1\tNV1",
        "GPU UUID: GPU-1\n",
        "Device Minor: 1\n",
        "simd_count 1\n",
        "location_id 256\n",
        "type 11\nnode_to ",
        "[{\"nc_count\":2,\"neuron_device\":1,\"bdf\":\"1\",\"connected_to\":[0]}]",
        "{\"GPU\":[{\"Index\":\"0\"}]}",
    };
    tg_text text = {0};
    for (int64_t left = test_random_between(0, 6); left > 0; left--) {
        tg_text_format(arena, &text, "%s", pieces[test_random() % TG_COUNT_OF(pieces)]);
    }
    return tg_text_string(&text);
}

static void damage(tg_arena *arena, const tg_vendor *vendor) {
    static const char *const paths[] = {
        "output",
        "dev/nvidia%d",
        "dev/nvidiactl",
        "dev/kfd",
        "dev/neuron%d",
        "dev/mtgpu.%d",
        "dev/accel%d",
        "dev/accel/accel%d",
        "dev/davinci%d",
        "proc/driver/nvidia/gpus/0000:0%d:00.0/information",
        "sys/bus/pci/devices/0000:0%d:00.0/module_id",
        "sys/bus/pci/devices/0000:0%d:00.0/numa_node",
        "sys/class/kfd/kfd/topology/nodes/%d/properties",
        "sys/class/kfd/kfd/topology/nodes/%d/io_links/0/properties",
        "sys/devices/virtual/neuron_device/neuron%d/connected_devices",
    };
    for (int i = 0; i < 2; i++) {
        const char *folder = tg_arena_format(arena, "sys/bus/pci/devices/0000:0%d:00.0", i);
        int device = test_random() % 4 ? vendor->models[0].first : 0x0301;
        test_write_file(arena, tg_arena_format(arena, "%s/vendor", folder),
                        tg_arena_format(arena, "%x", vendor->pci_id));
        test_write_file(arena, tg_arena_format(arena, "%s/device", folder),
                        tg_arena_format(arena, "%x", device));
        for (int j = 0; j < TG_COUNT_OF(paths); j++) {
            test_write_file(arena, tg_arena_format(arena, paths[j], i), draw_text(arena));
        }
        if (vendor->filters[i].names[0]) {
            setenv(vendor->filters[i].names[0], draw_text(arena), true);
        }
    }
}

TEST(damaged_trees_and_variables_give_only_usable_units) {
    static const char *const tools[] = {"nvidia-smi", "mthreads-gmi", "neuron-ls", "hl-smi"};
    for (int i = 0; i < TG_COUNT_OF(tools); i++) {
        test_write_file(arena, tg_arena_format(arena, "usr/bin/%s", tools[i]),
                        "#!/bin/sh\nexec cat \"${0%/*}/../../output\"\n");
    }
    tg_probe probe = probe_tree();
    int seen = 0;
    for (int round = 0; round < (test_is_full() ? 8000 : 400); round++) {
        const tg_vendor *vendor = &tg_vendors[round % tg_vendor_count];
        damage(arena, vendor);
        tg_machine machine = tg_machine_scan(arena, &probe);
        tg_inventory inventory = tg_inventory_take(arena, &machine, vendor);
        tg_visibility visibility = tg_visibility_read(arena, &inventory, TG_MAX_FILTERS);
        TG_FOR_EACH (unit, &visibility.units) {
            CHECK(inventory.units.count == 0 ||
                  (unit->position < inventory.units.count && !unit->owner->problem));
        }
        seen += !tg_visibility_why_not(arena, &inventory, &visibility, NULL);
    }
    CHECK(seen > 0);
}
