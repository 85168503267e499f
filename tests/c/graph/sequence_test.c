// Scatters, scans and sorts, against the reference.
#include "support/trial.h"

static const tg_dtype dtypes[] = {TG_F32, TG_F32, TG_F32, TG_F64, TG_F16, TG_BF16,
                                  TG_I8,  TG_I32, TG_I64, TG_U16, TG_U64};
static const int64_t widths[] = {1, UNKNOWN_C, 3, 16, 64, 100, 1100};

static tg_node *numbers(trial *t, tg_dtype dtype, tg_shape shape) {
    bool is_float = tg_dtype_is(dtype, TG_KIND_FLOAT);
    return trial_add(t, (trial_input_spec){dtype, shape, false, 0, is_float ? 0 : 9, false});
}

static tg_node *indices(trial *t, tg_shape shape, double lowest, double highest) {
    return trial_add(
        t, (trial_input_spec){PICK(TG_I32, TG_I64), shape, false, lowest, highest, false});
}

static void compare_for_each_length(trial *t) {
    static const int lengths[] = {0, 1, 2, 7, 16, 37};
    for (int i = 0; i < TG_COUNT_OF(lengths); i++) {
        trial_compare(t, (trial_unknowns){lengths[i], PICK_FROM(lengths), PICK_FROM(lengths)});
    }
    trial_compare(t, (trial_unknowns){29, 45, 70});
    trial_end(t);
}

TEST(a_scatter_combines_its_updates_in_order) {
    static const tg_math maths[] = {TG_ADD, TG_MUL, TG_MIN, TG_MAX, TG_SELECT};
    for (int i = 0; i < TG_COUNT_OF(widths) * TG_COUNT_OF(maths); i++) {
        if (!trial_is_sampled(5)) {
            continue;
        }
        int64_t width = widths[i % TG_COUNT_OF(widths)];
        tg_math math = maths[i / TG_COUNT_OF(widths)];
        tg_dtype dtype = PICK_FROM(dtypes);
        trial *t = trial_begin(arena, "scatter by %s of %s, width %d", tg_math_describe(math)->name,
                               tg_dtype_name(dtype), (int)width);
        tg_node *x = numbers(t, dtype, TG_SHAPE(UNKNOWN_A, width));
        tg_node *rows = indices(t, TG_SHAPE(2, UNKNOWN_B), -3, 40);
        tg_node *updates = numbers(t, dtype, TG_SHAPE(2, UNKNOWN_B, width));
        tg_build_output(t->graph, tg_build_scatter(t->graph, math, x, 1, rows, updates));
        compare_for_each_length(t);
    }
}

TEST(a_large_scatter_is_one_step_with_the_ops_before_it) {
    trial *t = trial_begin(arena, "scatter in blocks");
    tg_graph *graph = t->graph;
    tg_node *x = tg_build_unary(graph, TG_ABS, trial_input(t, TG_SHAPE(803, 130)));
    tg_node *updates = tg_build_unary(graph, TG_NEG, trial_input(t, TG_SHAPE(300, 130)));
    trial_finish(t,
                 tg_build_scatter(graph, TG_ADD, x, 1, indices(t, TG_SHAPE(300), 0, 802), updates));
    CHECK_EQUAL(t->steps, 1);

    t = trial_begin(arena, "scatter of single elements in blocks");
    x = trial_input(t, TG_SHAPE(301, 333));
    tg_node *positions = indices(t, TG_SHAPE(500), 0, 301 * 333);
    trial_finish(
        t, tg_build_scatter(t->graph, TG_ADD, x, 2, positions, trial_input(t, TG_SHAPE(500))));
}

TEST(a_scatter_reads_views_and_writes_into_a_concatenation) {
    for (int row_rank = 0; row_rank <= 3; row_rank++) {
        trial *t = trial_begin(arena, "scatter into %d axes", row_rank);
        tg_graph *graph = t->graph;
        tg_node *x = tg_build_move_axis(graph, trial_input(t, TG_SHAPE(5, UNKNOWN_A, 3)), 0, 2);
        tg_extents shape = {1, {trial_size(t, 9)}};
        for (int axis = row_rank; axis < 3; axis++) {
            shape.at[shape.rank++] = x->shape.at[axis];
        }
        tg_node *updates = trial_input(t, TG_SHAPE(9));
        for (int axis = 1; axis < shape.rank; axis++) {
            updates = tg_build_insert_axis(graph, updates, 1);
        }
        tg_node *y = tg_build_scatter(graph, TG_ADD, x, row_rank, indices(t, TG_SHAPE(9), 0, 4),
                                      tg_build_broadcast(graph, updates, &shape));
        tg_build_output(graph, tg_build_concat(graph, (tg_node *[]){x, y}, 2, 2));
        compare_for_each_length(t);
    }
}

TEST(a_scan_runs_along_any_axis) {
    for (int i = 0; i < TG_COUNT_OF(widths) * 3; i++) {
        if (!trial_is_sampled(4)) {
            continue;
        }
        tg_dtype dtype = PICK_FROM(dtypes);
        int axis = i % 3;
        trial *t = trial_begin(arena, "scan of %s along %d, width %d", tg_dtype_name(dtype), axis,
                               (int)widths[i / 3]);
        tg_node *x = numbers(t, dtype, TG_SHAPE(UNKNOWN_A, PICK(1, 5), widths[i / 3]));
        x = PICK(0, 1) ? tg_build_reverse(t->graph, x, axis) : x;
        tg_build_output(t->graph, tg_build_scan(t->graph, PICK(TG_ADD, TG_MUL, TG_MAX), x, axis));
        compare_for_each_length(t);
    }
}

TEST(a_sort_keeps_ties_in_order_and_puts_nan_last) {
    static const int counts[] = {1, 2, 5, INT32_MAX};
    for (int i = 0; i < TG_COUNT_OF(dtypes) * TG_COUNT_OF(counts); i++) {
        if (!trial_is_sampled(8)) {
            continue;
        }
        tg_dtype dtype = dtypes[i / TG_COUNT_OF(counts)];
        int count = counts[i % TG_COUNT_OF(counts)];
        trial *t = trial_begin(arena, "top %d of %s", count, tg_dtype_name(dtype));
        tg_node *x = trial_add(t, (trial_input_spec){dtype, TG_SHAPE(UNKNOWN_A, UNKNOWN_B), false,
                                                     0, 9, tg_dtype_is(dtype, TG_KIND_FLOAT)});
        x = tg_dtype_is(dtype, TG_KIND_FLOAT) ? tg_build_unary(t->graph, TG_FLOOR, x) : x;
        x = PICK(0, 1) ? tg_build_move_axis(t->graph, x, 0, 1) : x;
        tg_build_output(t->graph, tg_build_sort(t->graph, x,
                                                tg_size_min(trial_size(t, count), x->shape.at[1])));
        compare_for_each_length(t);
    }
}

TEST(a_sort_refuses_to_take_more_than_there_are) {
    trial *t = trial_begin(arena, "top 3");
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A));
    tg_build_output(t->graph, tg_build_sort(t->graph, x, trial_size(t, 3)));
    trial_compare(t, (trial_unknowns){3, 0, 0});
    trial_expect_refusal(t, (trial_unknowns){2, 0, 0}, "greatest 3 of 2");
    trial_end(t);
}
