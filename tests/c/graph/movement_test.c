// Elementwise chains and the ops that only move elements, against the reference.
#include "support/trial.h"

static tg_node *concat(trial *t, tg_node *a, tg_node *b, int axis) {
    return tg_build_concat(t->graph, (tg_node *[]){a, b}, 2, axis);
}

static tg_node *pad(trial *t, tg_node *x, int axis, int before, int after, double value) {
    return tg_build_pad(t->graph, x, axis, trial_size(t, before), trial_size(t, after),
                        tg_build_number(t->graph, x->dtype, value));
}

static void compare_for_each_length(trial *t) {
    static const int lengths[] = {0, 1, 2, 7, 16, 37};
    for (int i = 0; i < TG_COUNT_OF(lengths); i++) {
        trial_compare(t, (trial_unknowns){lengths[i], PICK_FROM(lengths), PICK_FROM(lengths)});
    }
    trial_end(t);
}

TEST(a_chain_with_broadcasts_is_one_step) {
    static const int64_t widths[] = {UNKNOWN_B, 1, 2, 3, 7, 8, 9, 16, 17, 63, 64, 100, 1031};
    for (int i = 0; i < TG_COUNT_OF(widths); i++) {
        if (!trial_is_sampled(3)) {
            continue;
        }
        trial *t = trial_begin(arena, "chain of width %d", (int)widths[i]);
        t->ties_unknowns = true;
        tg_graph *graph = t->graph;
        tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 5, widths[i]));
        tg_node *y = tg_build_binary(graph, TG_MUL, x, trial_input(t, TG_SHAPE(5, 1)));
        y = tg_build_binary(graph, TG_ADD, y, trial_input(t, TG_SHAPE(widths[i])));
        y = tg_build_binary(graph, TG_SUB, y, trial_input(t, TG_SCALAR));
        y = tg_build_binary(graph, TG_MUL, y, tg_build_unary(graph, TG_ERF, y));
        tg_build_output(graph,
                        tg_build_select(graph, tg_build_with_number(graph, TG_LT, x, 0), y, x));
        compare_for_each_length(t);
        CHECK_EQUAL(t->steps, 1);
    }
}

TEST(unknown_extents_broadcast_when_they_are_one) {
    trial *t = trial_begin(arena, "unknown broadcast");
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, UNKNOWN_B));
    tg_node *y = trial_input(t, TG_SHAPE(UNKNOWN_B, UNKNOWN_C));
    tg_build_output(t->graph, tg_build_binary(t->graph, TG_SUB, x, y));
    static const trial_unknowns cases[] = {{19, 19, 19}, {1, 19, 1}, {5, 1, 33},
                                           {0, 1, 0},    {1, 0, 1},  {1, 1, 1}};
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        trial_compare(t, cases[i]);
    }
    trial_expect_refusal(t, (trial_unknowns){2, 3, 3}, "3");
    trial_end(t);
}

TEST(dtypes_of_different_widths_share_a_kernel) {
    for (tg_dtype dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        if (!trial_is_sampled(4)) {
            continue;
        }
        trial *t = trial_begin(arena, "casts of %s", tg_dtype_name(dtype));
        tg_graph *graph = t->graph;
        tg_shape shape = TG_SHAPE(3, UNKNOWN_A);
        tg_node *x = trial_add(t, (trial_input_spec){dtype, shape, false, 0, 100, false});
        tg_node *y = tg_build_with_number(graph, TG_MUL, tg_build_cast(graph, x, TG_F32), 0.5);
        tg_build_output(graph, tg_build_cast(graph, y, dtype));
        tg_build_output(graph, tg_build_with_number(graph, TG_LT, y, 20));
        tg_build_output(graph, tg_build_move_axis(graph, x, 0, 1));
        compare_for_each_length(t);
    }
}

TEST(transposes_of_every_order) {
    static const int64_t extents[] = {1, 3, 8, 17, 40, UNKNOWN_A};
    for (int code = 0; code < 256; code++) {
        int order[] = {code & 3, code >> 2 & 3, code >> 4 & 3, code >> 6};
        if ((1 << order[0] | 1 << order[1] | 1 << order[2] | 1 << order[3]) != 15 ||
            !trial_is_sampled(6)) {
            continue;
        }
        tg_shape shape = TG_SHAPE(2, PICK_FROM(extents), PICK_FROM(extents), PICK_FROM(extents));
        trial *t = trial_begin(arena, "%s in order %d%d%d%d", trial_shape_text(arena, shape),
                               order[0], order[1], order[2], order[3]);
        tg_build_output(t->graph, tg_build_rearrange(t->graph, trial_input(t, shape), 4, order));
        compare_for_each_length(t);
    }
}

TEST(rank_eight) {
    trial *t = trial_begin(arena, "rank 8");
    tg_node *x = trial_input(t, TG_SHAPE(2, 3, 2, 3, 2, 3, 2, 3));
    tg_node *y = tg_build_rearrange(t->graph, x, 8, (int[]){6, 1, 4, 7, 2, 5, 0, 3});
    y = tg_build_binary(t->graph, TG_ADD, y, trial_input(t, TG_SHAPE(3, 1, 3, 1, 3, 1, 3)));
    tg_build_output(t->graph, y);
    trial_finish(t, tg_build_reduce(t->graph, TG_ADD, y, 0x55, false));
}

TEST(slices_with_any_step) {
    trial *t = trial_begin(arena, "slices");
    tg_graph *graph = t->graph;
    tg_node *x = tg_build_unary(graph, TG_EXP, trial_input(t, TG_SHAPE(UNKNOWN_A, 70)));
    static const int slices[][3] = {{5, 33, 1}, {1, 23, 3}, {69, 35, -2}, {9, 1, 1}, {4, 0, 1}};
    for (int i = 0; i < TG_COUNT_OF(slices); i++) {
        tg_node *rows = i % 2 ? tg_build_reverse(graph, x, 0) : x;
        tg_build_output(graph, tg_build_slice(graph, rows, 1, trial_size(t, slices[i][0]),
                                              trial_size(t, slices[i][1]), slices[i][2]));
    }
    compare_for_each_length(t);
}

TEST(a_slice_may_start_at_the_value_of_an_input) {
    trial *t = trial_begin(arena, "slice from an input");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(30, 11));
    tg_node *start = trial_add(t, (trial_input_spec){TG_I32, TG_SHAPE(2), false, 0, 14, false});
    int count = 0;
    const tg_size *sizes = tg_build_sizes_of(graph, start, &count);
    tg_size length = tg_build_require_extent(graph, sizes[1]);
    tg_build_output(graph, tg_build_slice(graph, x, 0, sizes[0], length, 1));
    compare_for_each_length(t);
}

TEST(gathers_on_any_axis) {
    static const int64_t widths[] = {1, 5, 32, 100};
    for (int form = 0; form < 24; form++) {
        int axis = form % 3;
        int batch_rank = form / 3 % 2;
        if (batch_rank > axis || !trial_is_sampled(4)) {
            continue;
        }
        tg_shape shape = TG_SHAPE(9, 6, PICK_FROM(widths));
        trial *t = trial_begin(arena, "gather from %s on axis %d, batch rank %d",
                               trial_shape_text(arena, shape), axis, batch_rank);
        tg_node *x = form & 8 ? trial_weight(t, shape) : trial_input(t, shape);
        trial_input_spec indices = {form & 4 ? TG_I64 : TG_I32,
                                    TG_SHAPE(9, UNKNOWN_A),
                                    false,
                                    -2,
                                    (double)shape.extents[axis] + 1,
                                    false};
        tg_node *y = tg_build_gather_clamped(t->graph, x, trial_add(t, indices), axis, batch_rank);
        tg_build_output(t->graph, tg_build_with_number(t->graph, TG_MUL, y, 3));
        compare_for_each_length(t);
    }
}

TEST(an_index_out_of_range_is_refused) {
    trial *t = trial_begin(arena, "checked gather");
    tg_node *table = trial_weight(t, TG_SHAPE(UNKNOWN_A, 12));
    trial_input_spec indices = {TG_I32, TG_SHAPE(UNKNOWN_B), false, 7, 7, false};
    tg_build_output(t->graph, tg_build_gather(t->graph, table, trial_add(t, indices), 0, 0));
    trial_compare(t, (trial_unknowns){.a = 8, .b = 21});
    trial_expect_refusal(t, (trial_unknowns){.a = 7, .b = 21}, "7");
    trial_expect_refusal(t, (trial_unknowns){.a = 0, .b = 1}, "7");
    trial_compare(t, (trial_unknowns){.a = 0, .b = 0});
    trial_end(t);
}

TEST(nested_concats_and_pads_of_values_with_other_users) {
    for (int form = 0; form < 16; form++) {
        if (!trial_is_sampled(6)) {
            continue;
        }
        int axis = form & 1;
        trial *t = trial_begin(arena, "joins of form %d", form);
        tg_graph *graph = t->graph;
        tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 11));
        tg_node *a = tg_build_unary(graph, TG_TANH, x);
        tg_node *b = tg_build_matmul(graph, a, trial_weight(t, TG_SHAPE(11, 11)), false, false);
        tg_node *inner = concat(t, a, b, axis);
        tg_node *outer = concat(t, inner, concat(t, x, a, axis), form >> 1 & 1);
        tg_node *padded = pad(t, pad(t, outer, 0, 1, 2, 0), 1, 3, 0, -4);
        tg_build_output(graph, form & 4 ? padded : tg_build_unary(graph, TG_ABS, padded));
        tg_build_output(graph, form & 8 ? inner : b);
        tg_build_output(graph, tg_build_reduce(graph, TG_ADD, pad(t, b, 1, 1, 1, 5), 2, false));
        compare_for_each_length(t);
    }
}

TEST(each_layer_of_a_dense_block_reads_the_join_so_far) {
    trial *t = trial_begin(arena, "dense block");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 6));
    for (int width = 6; width < 21; width += 5) {
        tg_node *y = tg_build_with_number(graph, TG_MAX, x, 0);
        y = tg_build_matmul(graph, y, trial_weight(t, TG_SHAPE(width, 5)), false, false);
        x = concat(t, x, y, 1);
    }
    tg_build_output(graph, x);
    compare_for_each_length(t);
}

TEST(pieces_may_be_empty_weights_or_of_unknown_length) {
    trial *t = trial_begin(arena, "odd pieces");
    tg_graph *graph = t->graph;
    tg_node *weights =
        concat(t, trial_weight(t, TG_SHAPE(3, 4)), trial_constant(t, TG_SHAPE(3, 2)), 1);
    tg_node *pieces[] = {trial_input(t, TG_SHAPE(3, UNKNOWN_A)), weights,
                         trial_input(t, TG_SHAPE(3, 0)), trial_input(t, TG_SHAPE(3, UNKNOWN_B))};
    tg_build_output(graph, tg_build_concat(graph, pieces, TG_COUNT_OF(pieces), 1));
    tg_build_output(graph, tg_build_matmul(graph, pieces[0], weights, true, false));
    compare_for_each_length(t);
}

TEST(reshapes_of_anything) {
    trial *t = trial_begin(arena, "reshapes");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 6, 10));
    tg_size batch = x->shape.at[0];
    tg_node *sources[] = {
        x,
        tg_build_unary(graph, TG_NEG, x),
        tg_build_move_axis(graph, x, 1, 2),
        tg_build_broadcast(graph, trial_weight(t, TG_SHAPE(6, 1)), &x->shape),
        tg_build_matmul(graph, x, trial_weight(t, TG_SHAPE(10, 10)), false, false),
        pad(t, tg_build_slice(graph, x, 2, trial_size(t, 1), trial_size(t, 7), 1), 2, 1, 2, 9),
    };
    tg_extents shape = {2, {tg_size_times(batch, 4), trial_size(t, 15)}};
    for (int i = 0; i < TG_COUNT_OF(sources); i++) {
        tg_node *y = tg_build_reshape(graph, sources[i], &shape);
        bool is_used = test_random_between(0, 1);
        tg_node *bias = trial_weight(t, TG_SHAPE(15));
        tg_build_output(graph, is_used ? tg_build_binary(graph, TG_ADD, y, bias) : y);
    }
    compare_for_each_length(t);
}

TEST(outputs_may_be_inputs_constants_repeats_or_work_on_weights) {
    trial *t = trial_begin(arena, "odd outputs");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 3));
    tg_node *weight = trial_weight(t, TG_SHAPE(3));
    tg_node *derived = tg_build_unary(graph, TG_EXP, weight);
    tg_node *y = tg_build_binary(graph, TG_MUL, x, derived);
    trial_input(t, TG_SHAPE(UNKNOWN_B)); // Unused.
    tg_node *outputs[] = {x,
                          weight,
                          derived,
                          y,
                          y,
                          x,
                          trial_constant(t, TG_SHAPE(2, 5)),
                          tg_build_number(graph, TG_F32, 7),
                          tg_build_size(graph, TG_I32, x->shape.at[0]),
                          tg_build_iota(graph, 1, 0, x->shape.at[0]),
                          trial_input(t, TG_SHAPE(4, 0))};
    for (int i = 0; i < TG_COUNT_OF(outputs); i++) {
        tg_build_output(graph, outputs[i]);
    }
    t->callers = 8;
    compare_for_each_length(t);
}

TEST(work_on_weights_may_be_reshaped_by_an_unknown) {
    trial *t = trial_begin(arena, "unknown reshape of a weight");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 1));
    tg_node *weight = tg_build_unary(graph, TG_EXP, trial_weight(t, TG_SHAPE(4, 6)));
    tg_size rows = x->shape.at[0];
    tg_extents shape = {2, {rows, tg_size_div(trial_size(t, 24), rows)}};
    tg_node *turned = tg_build_move_axis(graph, weight, 0, 1);
    tg_build_output(graph,
                    tg_build_binary(graph, TG_MUL, x, tg_build_reshape(graph, turned, &shape)));
    trial_compare(t, (trial_unknowns){.a = 3});
    trial_compare(t, (trial_unknowns){.a = 8});
    trial_end(t);
}

TEST(a_graph_may_be_very_deep_or_very_wide) {
    trial *t = trial_begin(arena, "deep and wide");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 3));
    tg_node *y = x;
    for (int i = 0; i < 5000; i++) {
        y = tg_build_with_number(graph, TG_MUL, tg_build_binary(graph, TG_SUB, x, y), 0.5);
    }
    tg_node *pieces[500] = {y};
    for (int i = 1; i < TG_COUNT_OF(pieces); i++) {
        pieces[i] = trial_input(t, TG_SHAPE(UNKNOWN_A, 3));
    }
    tg_build_output(graph, tg_build_concat(graph, pieces, TG_COUNT_OF(pieces), 1));
    trial_compare(t, (trial_unknowns){.a = 5});
    trial_end(t);
}

static void build_scaling(tg_graph *graph, void *factor) {
    tg_node *x = tg_build_input(graph, TG_F32, 0, NULL, false);
    if (*(double *)factor < 0) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "a negative factor");
    }
    tg_build_output(graph, tg_build_with_number(graph, TG_MUL, x, *(double *)factor));
}

static tg_status give_scalar(void *context, int output, int rank, const int64_t *extents,
                             void **out_data) {
    (void)extents;
    CHECK(output == 0 && rank == 0);
    *out_data = context;
    return NULL;
}

TEST(several_graphs_are_compiled_together) {
    double factors[] = {2, 3, -1};
    void *contexts[] = {&factors[0], &factors[1], &factors[2]};
    tg_executable *executables[3];
    CHECK_FAILS(tg_executable_create_all(NULL, 3, build_scaling, contexts, executables),
                TG_UNIMPLEMENTED, "negative");
    CHECK_OK(tg_executable_create_all(NULL, 2, build_scaling, contexts, executables));
    for (int i = 0; i < 2; i++) {
        float result = 0;
        tg_call call = {.inputs = &(tg_tensor){.data = &(float){5}},
                        .context = &result,
                        .allocate_output = give_scalar};
        CHECK_OK(tg_executable_run(executables[i], &call));
        CHECK_CLOSE(result, 5 * factors[i], 0);
        tg_executable_destroy(executables[i]);
    }
}
