// The tilings that only groups of work-items have, at lengths that take several tiles.
#include <stdlib.h>

#include "support/devices.h"
#include "support/trial.h"

static void use_a_device(void) {
    if (!test_device()) {
        setenv("TEGULA_TEST_DEVICE", test_require_device("opencl")->id, 1);
    }
}

static tg_node *integers(trial *t, tg_shape shape, double lowest, double highest) {
    return trial_add(t, (trial_input_spec){TG_I32, shape, false, lowest, highest, false});
}

// Integers add up exactly, so a term that is lost or taken twice shows.
TEST(a_long_sum_in_parts_takes_each_term_once) {
    use_a_device();
    const tg_shape shapes[] = {TG_SHAPE(UNKNOWN_A), TG_SHAPE(UNKNOWN_A, 5)};
    for (int i = 0; i < TG_COUNT_OF(shapes); i++) {
        trial *t = trial_begin(arena, "sum of %s", trial_shape_text(arena, shapes[i]));
        tg_node *x = integers(t, shapes[i], 1, 9);
        tg_build_output(t->graph, tg_build_reduce(t->graph, TG_ADD, x, 1, false));
        static const int lengths[] = {0, 1, 1025, 32769, 70001};
        for (int j = 0; j < TG_COUNT_OF(lengths); j++) {
            trial_compare(t, (trial_unknowns){lengths[j], 0, 0});
        }
        CHECK_EQUAL(t->steps, 2);
        trial_end(t);
    }
}

TEST(short_rows_share_a_tile) {
    use_a_device();
    int length = PICK(3, 10, 17, 100);
    trial *t = trial_begin(arena, "softmax of rows of %d", length);
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, length));
    tg_build_output(t->graph, tg_build_softmax(t->graph, x));
    tg_build_output(t->graph, tg_build_reduce(t->graph, TG_MAX, x, 2, false));
    trial_compare(t, (trial_unknowns){1, 0, 0});
    trial_compare(t, (trial_unknowns){300, 0, 0});
    trial_end(t);
}

TEST(a_scatter_finds_its_updates_among_many) {
    use_a_device();
    trial *t = trial_begin(arena, "the last update stays");
    tg_node *x = integers(t, TG_SHAPE(UNKNOWN_A, 20), 0, 9);
    tg_node *rows = integers(t, TG_SHAPE(UNKNOWN_B), -5, 400);
    tg_node *updates = integers(t, TG_SHAPE(UNKNOWN_B, 20), 10, 999);
    tg_build_output(t->graph, tg_build_scatter(t->graph, TG_SELECT, x, 1, rows, updates));
    trial_compare(t, (trial_unknowns){390, 700, 0});
    trial_compare(t, (trial_unknowns){3, 257, 0});
    trial_end(t);
}

TEST(a_scan_carries_its_total_from_tile_to_tile) {
    use_a_device();
    trial *t = trial_begin(arena, "long scan");
    tg_node *x = integers(t, TG_SHAPE(2, UNKNOWN_A, PICK(1, 3)), -9, 9);
    tg_build_output(t->graph, tg_build_scan(t->graph, TG_ADD, x, 1));
    trial_compare(t, (trial_unknowns){1024, 0, 0});
    trial_compare(t, (trial_unknowns){2500, 0, 0});
    trial_end(t);
}

TEST(a_sort_counts_short_lines_and_heaps_long_ones) {
    use_a_device();
    trial *t = trial_begin(arena, "top 5 with ties");
    tg_node *x = integers(t, TG_SHAPE(2, UNKNOWN_A), 0, 700);
    tg_build_output(t->graph, tg_build_sort(t->graph, x, trial_size(t, 5)));
    static const int lengths[] = {5, 17, 1100, 4000};
    for (int i = 0; i < TG_COUNT_OF(lengths); i++) {
        trial_compare(t, (trial_unknowns){lengths[i], 0, 0});
    }
    trial_end(t);
}
