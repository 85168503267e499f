// Reductions, softmax, normalisations and attention, against the reference.
#include <math.h>

#include "support/trial.h"

TEST(reductions_on_any_axes) {
    static const tg_math maths[] = {TG_ADD, TG_ADD, TG_MAX, TG_MIN, TG_MUL};
    static const tg_dtype dtypes[] = {TG_F32, TG_F32, TG_F32, TG_F32, TG_F64, TG_I32, TG_U8};
    static const int64_t extents[] = {1, 2, 3, 8, 17, 33, UNKNOWN_A, UNKNOWN_B};
    for (uint32_t round = 0; round < 128; round++) {
        uint32_t axis_set = round % 16;
        if (!trial_is_sampled(12)) {
            continue;
        }
        trial_input_spec spec = {.dtype = PICK_FROM(dtypes), .shape.rank = 4};
        for (int axis = 0; axis < 4; axis++) {
            spec.shape.extents[axis] = PICK_FROM(extents);
        }
        tg_math math = PICK_FROM(maths);
        spec.has_specials = math != TG_MUL && test_random_between(0, 3) == 0;
        trial *t =
            trial_begin(arena, "%s of %s %s over set %u", tg_math_describe(math)->name,
                        tg_dtype_name(spec.dtype), trial_shape_text(arena, spec.shape), axis_set);
        tg_node *x = trial_add(t, spec);
        tg_build_output(t->graph, tg_build_reduce(t->graph, math, x, axis_set, round & 16));
        trial_compare(t, (trial_unknowns){.a = 5, .b = 18});
        trial_compare(t, (trial_unknowns){.a = 0, .b = 1});
        trial_compare(t, (trial_unknowns){.a = 1, .b = 0});
        trial_end(t);
    }
}

TEST(long_sums_stay_accurate) {
    const tg_shape shapes[] = {TG_SHAPE(2000003, 1), TG_SHAPE(200003, 3), TG_SHAPE(20001, 70)};
    for (int i = 0; i < TG_COUNT_OF(shapes); i++) {
        trial *t = trial_begin(arena, "sum of %s", trial_shape_text(arena, shapes[i]));
        tg_node *x = trial_add(t, (trial_input_spec){TG_F32, shapes[i], false, 1, 2, false});
        trial_finish(t, tg_build_reduce(t->graph, TG_ADD, x, 1, false));
    }
}

TEST(any_and_all) {
    trial *t = trial_begin(arena, "any and all");
    tg_node *x = trial_input(t, TG_SHAPE(21, 37));
    tg_node *is_small = tg_build_with_number(t->graph, TG_LT, x, -0.95);
    tg_build_output(t->graph, tg_build_reduce(t->graph, TG_OR, is_small, 1, false));
    tg_node *is_not = tg_build_unary(t->graph, TG_NOT, is_small);
    trial_finish(t, tg_build_reduce(t->graph, TG_AND, is_not, 2, false));
}

static tg_node *layer_norm(trial *t, tg_node *x, int64_t width) {
    tg_graph *graph = t->graph;
    uint32_t last = 1U << (x->shape.rank - 1);
    tg_node *centered = tg_build_binary(graph, TG_SUB, x, tg_build_mean(graph, x, last, true));
    tg_node *squares = tg_build_binary(graph, TG_MUL, centered, centered);
    tg_node *variance = tg_build_mean(graph, squares, last, true);
    tg_node *scale =
        tg_build_unary(graph, TG_RSQRT, tg_build_with_number(graph, TG_ADD, variance, 1e-3));
    scale = tg_build_binary(graph, TG_MUL, scale, trial_weight(t, TG_SHAPE(width)));
    tg_node *scaled = tg_build_binary(graph, TG_MUL, centered, scale);
    return tg_build_binary(graph, TG_ADD, scaled, trial_weight(t, TG_SHAPE(width)));
}

static tg_node *softmax(trial *t, tg_node *x, int64_t width) {
    (void)width;
    return tg_build_softmax(t->graph, tg_build_with_number(t->graph, TG_MUL, x, 20));
}

static tg_node *log_softmax(trial *t, tg_node *x, int64_t width) {
    (void)width;
    return tg_build_log_softmax(t->graph, tg_build_with_number(t->graph, TG_MUL, x, 200));
}

static void sweep_rows(tg_arena *arena, tg_node *(*apply)(trial *, tg_node *, int64_t)) {
    static const int64_t widths[] = {UNKNOWN_B, 2, 3, 8, 10, 16, 31, 64, 197, 768, 1000, 50021};
    for (int i = 0; i < TG_COUNT_OF(widths); i++) {
        if (i > 0 && !trial_is_sampled(4)) {
            continue;
        }
        trial *t = trial_begin(arena, "rows of %d", (int)widths[i]);
        t->ties_unknowns = true;
        tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 3, widths[i]));
        tg_build_output(t->graph, apply(t, x, widths[i]));
        static const trial_unknowns cases[] = {
            {0, 5, 0}, {2, 0, 0}, {1, 1, 0}, {7, 19, 0}, {2, 5003, 0}};
        for (int j = 0; j < TG_COUNT_OF(cases); j++) {
            trial_compare(t, cases[j]);
        }
        // Work done once a row is better done for many short rows at a time.
        CHECK(t->steps == 1 || (widths[i] > 0 && widths[i] < 16));
        trial_end(t);
    }
}

TEST(layer_norm_is_one_step) {
    sweep_rows(arena, layer_norm);
}

TEST(softmax_is_one_step) {
    sweep_rows(arena, softmax);
}

TEST(log_softmax_is_one_step) {
    sweep_rows(arena, log_softmax);
}

TEST(softmax_of_nan_and_infinities) {
    trial *t = trial_begin(arena, "specials");
    trial_input_spec spec = {.dtype = TG_F32, .shape = TG_SHAPE(100, 29), .has_specials = true};
    trial_finish(t, tg_build_softmax(t->graph, trial_add(t, spec)));
}

TEST(statistics_may_be_outputs_and_span_other_axes) {
    trial *t = trial_begin(arena, "batch statistics");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 9, 21));
    tg_node *mean = tg_build_mean(graph, x, 1 << 0 | 1 << 1, true);
    tg_node *centered = tg_build_binary(graph, TG_SUB, x, mean);
    tg_node *greatest = tg_build_reduce(graph, TG_MAX, centered, 1 << 2, true);
    tg_build_output(graph, mean);
    tg_build_output(graph, greatest);
    tg_build_output(graph, tg_build_binary(graph, TG_MUL, centered, greatest));
    trial_compare(t, (trial_unknowns){.a = 6});
    trial_compare(t, (trial_unknowns){.a = 0});
    trial_end(t);
}

typedef enum mask_kind {
    NO_MASK,
    ADDED_BIAS,
    CAUSAL,
    // Some rows have no key left, and in the others the first keys may be gone.
    LARGE_NEGATIVE,
    MINUS_INFINITY,
    MASK_KINDS
} mask_kind;

static tg_node *apply_mask(trial *t, tg_node *logits, mask_kind kind, int64_t queries) {
    tg_graph *graph = t->graph;
    if (kind == NO_MASK) {
        return logits;
    }
    tg_node *key = tg_build_iota(graph, 4, 3, logits->shape.at[3]);
    if (kind == ADDED_BIAS) {
        tg_node *slopes = trial_input(t, TG_SHAPE(queries, 1));
        tg_node *place = tg_build_unary(graph, TG_SIN, tg_build_cast(graph, key, TG_F32));
        return tg_build_binary(graph, TG_ADD, logits,
                               tg_build_binary(graph, TG_MUL, slopes, place));
    }
    tg_node *is_seen = NULL;
    if (kind == CAUSAL) {
        is_seen =
            tg_build_binary(graph, TG_LE, key, tg_build_iota(graph, 4, 2, logits->shape.at[2]));
    } else {
        trial_input_spec firsts = {TG_I64, TG_SHAPE(queries, 1), false, -100, 400, false};
        is_seen = tg_build_binary(graph, TG_LE, trial_add(t, firsts), key);
    }
    tg_node *hidden = tg_build_number(graph, TG_F32, kind == LARGE_NEGATIVE ? -1e9 : -INFINITY);
    return tg_build_select(graph, is_seen, logits, hidden);
}

// As Keras lays it out: batch, position, head, width.
static trial *begin_attention(tg_arena *arena, int64_t queries, int64_t keys, int64_t width,
                              mask_kind mask) {
    int64_t value_width = test_random_between(0, 2) ? width : width + 5;
    trial *t = trial_begin(arena, "attention of %d queries to %d keys, widths %d and %d, mask %d",
                           (int)queries, (int)keys, (int)width, (int)value_width, mask);
    t->ties_unknowns = true;
    tg_graph *graph = t->graph;
    tg_node *q = trial_input(t, TG_SHAPE(UNKNOWN_A, queries, 2, width));
    tg_node *k = trial_input(t, TG_SHAPE(UNKNOWN_A, keys, 2, width));
    tg_node *v = trial_input(t, TG_SHAPE(UNKNOWN_A, keys, 2, value_width));
    tg_node *logits = tg_build_einsum(graph, "bkhd,bqhd->bhqk", k, q);
    logits = apply_mask(t, tg_build_with_number(graph, TG_MUL, logits, 1.5), mask, queries);
    tg_node *weights = tg_build_softmax(graph, logits);
    tg_build_output(graph, tg_build_einsum(graph, "bhqk,bkhd->bqhd", weights, v));
    return t;
}

TEST(attention_of_odd_lengths) {
    static const int64_t lengths[] = {1, 2, 7, 16, 49, 128, 197, 301};
    static const int64_t widths[] = {1, 4, 16, 20, 64};
    for (int round = 0; round < MASK_KINDS * (test_is_full() ? 12 : 1); round++) {
        int64_t queries = PICK_FROM(lengths);
        int64_t keys = PICK_FROM(lengths);
        trial *t = begin_attention(arena, queries, keys, PICK_FROM(widths), round % MASK_KINDS);
        trial_compare(t, (trial_unknowns){.a = 2});
        trial_compare(t, (trial_unknowns){.a = 0});
        trial_end(t);
    }
}

TEST(attention_never_stores_the_scores) {
    for (mask_kind mask = 0; mask < MASK_KINDS; mask++) {
        if (mask != NO_MASK && !trial_is_sampled(3)) {
            continue;
        }
        trial *t = begin_attention(arena, UNKNOWN_B, UNKNOWN_C, 8, mask);
        trial_compare(t, (trial_unknowns){1, 0, 3});
        trial_compare(t, (trial_unknowns){1, 3, 0});
        trial_compare(t, (trial_unknowns){3, 1, 1});
        t->callers = 8;
        trial_compare(t, (trial_unknowns){1, 203, 611});
        CHECK(t->largest_temporary < 2L * 203 * 611 * (int64_t)sizeof(float));
        trial_end(t);
    }
}

TEST(attention_on_any_axes_is_one_step) {
    const struct {
        const char *equations[2];
        tg_shape queries, keys, values;
    } cases[] = {
        {{"bgqd,bkd->bgqk", "bgqk,bke->bgqe"},
         TG_SHAPE(2, 3, 7, 8),
         TG_SHAPE(2, 11, 8),
         TG_SHAPE(2, 11, 5)},
        {{"qd,bkd->bqk", "bqk,bke->bqe"}, TG_SHAPE(7, 8), TG_SHAPE(3, 11, 8), TG_SHAPE(3, 11, 5)},
        {{"abd,ckd->acbk", "acbk,ckef->bacef"},
         TG_SHAPE(2, 3, 8),
         TG_SHAPE(4, 11, 8),
         TG_SHAPE(4, 11, 2, 3)},
        {{"d,kd->k", "k,ke->e"}, TG_SHAPE(6), TG_SHAPE(150, 6), TG_SHAPE(150, 3)},
        {{"q,k->qk", "qk,ke->qe"}, TG_SHAPE(7), TG_SHAPE(11), TG_SHAPE(11, 3)},
    };

    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        if (!trial_is_sampled(2)) {
            continue;
        }
        trial *t = trial_begin(arena, "%s, then %s", cases[i].equations[0], cases[i].equations[1]);
        tg_node *queries = trial_input(t, cases[i].queries);
        tg_node *keys = trial_input(t, cases[i].keys);
        tg_node *values = trial_input(t, cases[i].values);
        tg_node *logits = tg_build_einsum(t->graph, cases[i].equations[0], queries, keys);
        tg_node *weights = tg_build_softmax(t->graph, logits);
        trial_finish(t, tg_build_einsum(t->graph, cases[i].equations[1], weights, values));
        CHECK_EQUAL(t->steps, 1);
    }
}

TEST(attention_whose_weights_are_wanted_too) {
    trial *t = trial_begin(arena, "self-attention");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(2, 19, 12));
    tg_node *weights = tg_build_softmax(graph, tg_build_matmul(graph, x, x, false, true));
    tg_build_output(graph, weights);
    trial_finish(t, tg_build_matmul(graph, weights, x, false, false));
}

TEST(a_scaled_sum_of_a_scaled_product_is_not_a_depthwise_convolution) {
    trial *t = trial_begin(arena, "scaled twice");
    tg_graph *graph = t->graph;
    tg_node *y = tg_build_matmul(graph, trial_input(t, TG_SHAPE(9, 20)),
                                 trial_weight(t, TG_SHAPE(20, 20)), false, false);
    y = tg_build_binary(graph, TG_ADD, y, trial_weight(t, TG_SHAPE(20)));
    y = tg_build_binary(graph, TG_MUL, y, trial_weight(t, TG_SHAPE(20)));
    trial_finish(
        t, tg_build_with_number(graph, TG_MUL, tg_build_reduce(graph, TG_ADD, y, 1, false), 0.5));
}

TEST(attention_takes_the_width_of_its_queries_from_the_keys) {
    trial *t = trial_begin(arena, "queries of unknown width");
    tg_graph *graph = t->graph;
    tg_node *scores = tg_build_matmul(graph, trial_input(t, TG_SHAPE(UNKNOWN_A, UNKNOWN_B)),
                                      trial_weight(t, TG_SHAPE(24, 40)), false, false);
    tg_build_output(graph, tg_build_matmul(graph, tg_build_softmax(graph, scores),
                                           trial_weight(t, TG_SHAPE(40, 8)), false, false));
    trial_compare(t, (trial_unknowns){5, 24, 0});
    CHECK(t->steps == 1);
    trial_end(t);
}

TEST(softmax_of_rows_of_one_after_a_reshape) {
    trial *t = trial_begin(arena, "rows of one");
    tg_node *x = tg_build_with_number(t->graph, TG_MUL, trial_input(t, TG_SHAPE(4, 5)), 1000);
    tg_extents column = {2, {trial_size(t, 20), trial_size(t, 1)}};
    trial_finish(t, tg_build_softmax(t->graph, tg_build_reshape(t->graph, x, &column)));
}

TEST(long_reductions_with_few_results_are_done_in_parts) {
    const struct {
        tg_shape shape;
        uint32_t axis_set;
    } cases[] = {{TG_SHAPE(UNKNOWN_A, 1000), 3},
                 {TG_SHAPE(UNKNOWN_A, 17, 20, 24), 7},
                 {TG_SHAPE(37, 4000), 3},
                 {TG_SHAPE(2, 56, 56, 24), 6}};

    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        trial *t = trial_begin(arena, "parts of %s", trial_shape_text(arena, cases[i].shape));
        tg_node *magnitudes = tg_build_unary(t->graph, TG_ABS, trial_input(t, cases[i].shape));
        tg_build_output(t->graph,
                        tg_build_reduce(t->graph, TG_ADD, magnitudes, cases[i].axis_set, false));
        trial_compare(t, (trial_unknowns){0, 0, 0});
        trial_compare(t, (trial_unknowns){7, 0, 0});
        CHECK(t->steps == 2);
        trial_end(t);
    }
}

TEST(a_transposed_matrix_times_a_vector) {
    trial *t = trial_begin(arena, "transposed by one column");
    tg_node *x = trial_input(t, TG_SHAPE(3, 300, 50));
    tg_build_output(t->graph, tg_build_reduce(t->graph, TG_MAX,
                                              tg_build_move_axis(t->graph, x, 2, 0), 6, false));
    trial_finish(t, tg_build_matmul(t->graph, x, trial_input(t, TG_SHAPE(3, 300, 1)), true, false));
}
