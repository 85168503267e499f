// What products do only in groups: halves, matrix instructions and their own blocks. The trials run
// on the stand-in for CUDA, or on the device that TEGULA_TEST_DEVICE names.
#include <stdlib.h>

#include "graph/precision.h"
#include "graph/window.h"
#include "support/devices.h"
#include "support/stand_in.h"
#include "support/trial.h"

static void use_groups(void) {
    if (!getenv("TEGULA_TEST_DEVICE")) {
        CHECK(setenv("TEGULA_TEST_DEVICE", test_use_stand_in("cuda"), 1) == 0);
    }
}

static tg_node *input(trial *t, tg_dtype dtype, tg_shape shape) {
    return trial_add(t, (trial_input_spec){.dtype = dtype, .shape = shape});
}

static tg_node *matrix(trial *t, tg_dtype dtype, int rows, int columns, bool is_transposed) {
    return input(t, dtype, is_transposed ? TG_SHAPE(columns, rows) : TG_SHAPE(rows, columns));
}

TEST(halves_are_multiplied_as_they_lie) {
    use_groups();
    for (int round = 0; round < (test_is_full() ? 100 : 4); round++) {
        int rows = PICK(2, 16, 45, 128, 150, UNKNOWN_A);
        int columns = PICK(5, 32, 70, 136, UNKNOWN_B);
        int depth = PICK(3, 32, 72, 201);
        tg_dtype dtype = PICK(TG_F16, TG_BF16);
        trial *t = trial_begin(arena, "%s %d by %d, %d deep, form %d", tg_dtype_name(dtype), rows,
                               columns, depth, round % 4);
        tg_node *a = matrix(t, dtype, rows, depth, round & 1);
        tg_node *b = matrix(t, dtype, depth, columns, round & 2);
        tg_build_output(t->graph, tg_build_matmul(t->graph, a, b, round & 1, round & 2));
        trial_compare(t, (trial_unknowns){.a = 77, .b = 40});
        CHECK_EQUAL(t->steps, 1);
        trial_end(t);
    }
}

TEST(mixed_precision_stores_its_rounded_operands_as_halves) {
    use_groups();
    trial *t = trial_begin(arena, "mixed precision");
    tg_graph *graph = t->graph;
    graph->options.lowers_products = true;
    graph->options.lowered_dtype = TG_F16;
    tg_node *a = tg_build_lower_factor(graph, trial_input(t, TG_SHAPE(100, 64)));
    tg_node *b = tg_build_lower_factor(graph, trial_weight(t, TG_SHAPE(64, 48)));
    tg_build_output(graph, tg_build_matmul(graph, a, b, false, false));
    trial_compare(t, (trial_unknowns){0});
    CHECK_EQUAL(t->largest_temporary, 100 * 64 * 2);
    trial_end(t);
}

TEST(a_constant_operand_adds_nothing_past_the_depth) {
    use_groups();
    trial *t = trial_begin(arena, "constants");
    tg_graph *graph = t->graph;
    tg_extents shapes[] = {{2, {trial_size(t, 9), trial_size(t, 21)}},
                           {2, {trial_size(t, 21), trial_size(t, 12)}}};
    tg_node *a = tg_build_broadcast(graph, tg_build_number(graph, TG_F32, 2), &shapes[0]);
    tg_node *b = tg_build_broadcast(graph, trial_input(t, TG_SHAPE(1, 12)), &shapes[1]);
    trial_finish(t, tg_build_matmul(graph, a, b, false, false));
}

TEST(few_blocks_share_their_depth_among_the_units) {
    use_groups();
    trial *t = trial_begin(arena, "few rows, and deep");
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 3001));
    tg_node *y = tg_build_matmul(t->graph, x, trial_weight(t, TG_SHAPE(3001, 12)), false, false);
    tg_build_output(t->graph, tg_build_with_number(t->graph, TG_MAX, y, 0));
    static const int rows[] = {0, 1, 150};
    for (int i = 0; i < TG_COUNT_OF(rows); i++) {
        trial_compare(t, (trial_unknowns){.a = rows[i]});
    }
    CHECK(t->steps == 2 || test_device()->target.group.compute_units == 1);
    trial_end(t);
}

TEST(a_convolution_and_its_gradients) {
    use_groups();
    for (int round = 0; round < (test_is_full() ? 40 : 2); round++) {
        tg_dtype dtype = PICK(TG_F16, TG_F32);
        int side = PICK(5, 9, 16);
        int inputs = PICK(3, 16, 22, 32);
        int outputs = PICK(8, 21, 64);
        int stride = PICK(1, 1, 2);
        trial *t = trial_begin(arena, "%s, side %d, %d to %d channels, stride %d",
                               tg_dtype_name(dtype), side, inputs, outputs, stride);
        tg_graph *graph = t->graph;
        tg_node *x = input(t, dtype, TG_SHAPE(PICK(3, UNKNOWN_A), side, side, inputs));
        tg_node *filter = input(t, dtype, TG_SHAPE(3, 3, inputs, outputs));
        tg_window window = {.rank = 2};
        for (int i = 0; i < 2; i++) {
            window.axes[i] =
                (tg_window_axis){.taps = trial_size(t, 3), .stride = stride, .dilation = 1};
            tg_build_center_windows(graph, &window.axes[i], x->shape.at[i + 1]);
        }
        tg_node *y = tg_build_convolution(graph, x, filter, &window);
        tg_build_output(graph, y);
        tg_build_output(graph, tg_build_filter_gradient(graph, x, y, &window, x->shape.at[3]));
        tg_build_output(graph,
                        tg_build_transposed_convolution(graph, y, filter, &window, &x->shape));
        trial_compare(t, (trial_unknowns){.a = 4});
        trial_compare(t, (trial_unknowns){.a = 0});
        trial_end(t);
    }
}

TEST(attention_of_halves_is_one_step) {
    use_groups();
    for (int round = 0; round < (test_is_full() ? 40 : 2); round++) {
        tg_dtype dtype = PICK(TG_F16, TG_BF16);
        int queries = PICK(2, 49, 128, UNKNOWN_A);
        int keys = PICK(7, 64, 150, UNKNOWN_B);
        int width = PICK(8, 20, 64, 128);
        trial *t = trial_begin(arena, "%s, %d queries, %d keys, width %d", tg_dtype_name(dtype),
                               queries, keys, width);
        t->ties_unknowns = true;
        tg_graph *graph = t->graph;
        tg_node *q = input(t, dtype, TG_SHAPE(queries, 2, width));
        tg_node *k = input(t, dtype, TG_SHAPE(keys, 2, width));
        tg_node *v = input(t, dtype, TG_SHAPE(keys, 2, width));
        tg_node *weights = tg_build_softmax(graph, tg_build_einsum(graph, "qhd,khd->hqk", q, k));
        tg_build_output(graph, tg_build_einsum(graph, "hqk,khd->qhd", weights, v));
        trial_compare(t, (trial_unknowns){.a = 70, .b = 131});
        CHECK_EQUAL(t->steps, 1);
        trial_end(t);
    }
}
