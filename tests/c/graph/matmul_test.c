// Matrix products, against the reference.
#include "support/trial.h"

typedef struct product {
    int rows;
    int depth;
    int columns;
    bool transposes_a;
    bool transposes_b;
    bool is_weight;
} product;

static trial *begin_product(tg_arena *arena, product p, tg_dtype dtype, tg_node **out_result) {
    trial *t = trial_begin(arena, "%s %dx%d%s by %dx%d%s%s", tg_dtype_name(dtype), p.rows, p.depth,
                           p.transposes_a ? " transposed" : "", p.depth, p.columns,
                           p.transposes_b ? " transposed" : "", p.is_weight ? " weight" : "");
    tg_shape a = p.transposes_a ? TG_SHAPE(p.depth, p.rows) : TG_SHAPE(p.rows, p.depth);
    tg_shape b = p.transposes_b ? TG_SHAPE(p.columns, p.depth) : TG_SHAPE(p.depth, p.columns);
    tg_node *left = trial_add(t, (trial_input_spec){.dtype = dtype, .shape = a});
    tg_node *right =
        trial_add(t, (trial_input_spec){.dtype = dtype, .shape = b, .is_weight = p.is_weight});
    *out_result = tg_build_matmul(t->graph, left, right, p.transposes_a, p.transposes_b);
    return t;
}

static void try_product(tg_arena *arena, product p, tg_dtype dtype) {
    tg_node *result = NULL;
    trial *t = begin_product(arena, p, dtype, &result);
    trial_finish(t, result);
}

static product random_product(int rows, int depth, int columns) {
    return (product){rows,
                     depth,
                     columns,
                     test_random_between(0, 3) == 0,
                     test_random_between(0, 2) == 0,
                     test_random_between(0, 1)};
}

TEST(every_remainder_of_rows_and_columns) {
    static const int columns[] = {1, 2, 7, 8, 15, 16, 17, 33, 47, 64, 65, 130};
    for (int rows = 1; rows <= 20; rows++) {
        for (int i = 0; i < TG_COUNT_OF(columns); i++) {
            if (trial_is_sampled(16)) {
                int depth = (int)test_random_between(2, 40);
                try_product(arena, random_product(rows, depth, columns[i]), TG_F32);
            }
        }
    }
}

TEST(depths_from_none_to_thousands) {
    static const int depths[] = {0, 1, 3, 127, 256, 513, 1025, 2048, 4099};
    for (int i = 0; i < TG_COUNT_OF(depths); i++) {
        for (int round = 0; round < (test_is_full() ? 8 : 1); round++) {
            int rows = (int)test_random_between(1, round % 2 ? 150 : 20);
            int columns = (int)test_random_between(1, 100);
            try_product(arena, random_product(rows, depths[i], columns), TG_F32);
        }
    }
}

TEST(products_bigger_than_the_caches) {
    for (int round = 0; round < (test_is_full() ? 12 : 1); round++) {
        try_product(arena,
                    random_product((int)test_random_between(200, 400),
                                   (int)test_random_between(200, 700),
                                   (int)test_random_between(200, 400)),
                    TG_F32);
    }
}

TEST(double_precision) {
    try_product(arena, random_product(13, 300, 37), TG_F64);
}

static void build_bool_product(void *arena) {
    tg_node *result = NULL;
    begin_product(arena, random_product(13, 300, 37), TG_BOOL, &result);
}

TEST(products_of_bools_are_refused) {
    CHECK_FAILS(tg_arena_run(arena, build_bool_product, arena), TG_UNIMPLEMENTED, "bool");
}

TEST(unknown_rows_need_one_compilation) {
    tg_node *result = NULL;
    trial *t =
        begin_product(arena, (product){UNKNOWN_A, 50, 75, .is_weight = true}, TG_F32, &result);
    tg_build_output(t->graph, result);
    for (int rows = 0; rows <= 40; rows++) {
        trial_compare(t, (trial_unknowns){.a = rows});
        CHECK_EQUAL(t->product_flops, 2 * rows * 50 * 75);
    }
    t->callers = 8;
    trial_compare(t, (trial_unknowns){.a = 301});
    trial_end(t);
}

TEST(every_extent_unknown) {
    static const trial_unknowns cases[] = {{0, 3, 4},   {3, 0, 4},     {3, 4, 0},   {1, 1, 1},
                                           {7, 19, 33}, {30, 1100, 5}, {1, 64, 200}};
    for (int form = 0; form < 8; form++) {
        if (form > 0 && !trial_is_sampled(4)) {
            continue;
        }
        tg_node *result = NULL;
        product p = {UNKNOWN_A, UNKNOWN_B, UNKNOWN_C, form & 1, form & 2, form & 4};
        trial *t = begin_product(arena, p, TG_F32, &result);
        tg_build_output(t->graph, result);
        for (int i = 0; i < TG_COUNT_OF(cases); i++) {
            trial_compare(t, cases[i]);
        }
        trial_end(t);
    }
}

TEST(depths_that_differ_are_refused) {
    trial *t = trial_begin(arena, "unknown depths");
    tg_node *a = trial_input(t, TG_SHAPE(3, UNKNOWN_A));
    tg_node *b = trial_input(t, TG_SHAPE(UNKNOWN_B, 5));
    tg_build_output(t->graph, tg_build_matmul(t->graph, a, b, false, false));
    trial_expect_refusal(t, (trial_unknowns){.a = 4, .b = 6}, "6");
    trial_compare(t, (trial_unknowns){.a = 6, .b = 6});
    trial_end(t);
}

TEST(batches_and_einsums) {
    const struct {
        const char *equation;
        tg_shape a;
        tg_shape b;
    } cases[] = {
        {"bij,bjk->bik", TG_SHAPE(3, 7, 20), TG_SHAPE(3, 20, 19)},
        {"bij,bkj->bki", TG_SHAPE(UNKNOWN_A, 9, 16), TG_SHAPE(UNKNOWN_A, 21, 16)},
        {"...ij,...jk->...ik", TG_SHAPE(2, 1, 5, 9), TG_SHAPE(3, 9, 17)},
        {"...ij,...jk->...ik", TG_SHAPE(UNKNOWN_A, 5, 9), TG_SHAPE(UNKNOWN_B, 9, 17)},
        {"abc,cde->abde", TG_SHAPE(UNKNOWN_A, 11, 24), TG_SHAPE(24, 3, 10)},
        {"abcd,cde->abe", TG_SHAPE(2, UNKNOWN_A, 3, 10), TG_SHAPE(3, 10, 24)},
        {"aecd,abcd->acbe", TG_SHAPE(2, 9, 3, 8), TG_SHAPE(2, 13, 3, 8)},
        {"acbe,aecd->abcd", TG_SHAPE(2, 3, 13, 9), TG_SHAPE(2, 9, 3, 8)},
        {"abc,abd->cd", TG_SHAPE(UNKNOWN_A, 7, 18), TG_SHAPE(UNKNOWN_A, 7, 35)},
        {"ij,j->i", TG_SHAPE(37, 70), TG_SHAPE(70)},
        {"j,jk->k", TG_SHAPE(70), TG_SHAPE(70, 37)},
        {"i,i->", TG_SHAPE(1001), TG_SHAPE(1001)},
        {"i,j->ij", TG_SHAPE(9), TG_SHAPE(21)},
        {"bi,bi->b", TG_SHAPE(UNKNOWN_A, 33), TG_SHAPE(UNKNOWN_A, 33)},
    };

    for (int i = 0; i < 2 * TG_COUNT_OF(cases); i++) {
        bool is_weight = i % 2;
        if (!trial_is_sampled(3)) {
            continue;
        }
        trial *t = trial_begin(arena, "%s%s", cases[i / 2].equation, is_weight ? " weight" : "");
        tg_node *a = trial_input(t, cases[i / 2].a);
        tg_node *b = (is_weight ? trial_weight : trial_input)(t, cases[i / 2].b);
        tg_build_output(t->graph, tg_build_einsum(t->graph, cases[i / 2].equation, a, b));
        trial_compare(t, (trial_unknowns){.a = 5, .b = 5});
        trial_compare(t, (trial_unknowns){.a = 1, .b = 3});
        trial_compare(t, (trial_unknowns){.a = 0, .b = 1});
        trial_end(t);
    }
}

TEST(bias_relu_and_residual_join_the_product) {
    trial *t = trial_begin(arena, "dense layer");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 70));
    tg_node *y = tg_build_matmul(graph, x, trial_weight(t, TG_SHAPE(70, 70)), false, false);
    y = tg_build_binary(graph, TG_ADD, y, trial_weight(t, TG_SHAPE(70)));
    y = tg_build_with_number(graph, TG_MAX, y, 0);
    tg_build_output(graph, tg_build_binary(graph, TG_ADD, y, x));
    trial_compare(t, (trial_unknowns){.a = 29});
    CHECK_EQUAL(t->steps, 1);
    trial_end(t);
}

TEST(an_epilogue_follows_the_whole_of_a_deep_product) {
    for (int depth = 0; depth <= 3000; depth += 3000) {
        tg_node *y = NULL;
        trial *t = begin_product(arena, random_product(40, depth, 70), TG_F32, &y);
        y = tg_build_binary(t->graph, TG_ADD, y, trial_weight(t, TG_SHAPE(70)));
        tg_build_output(t->graph, y);
        trial_finish(t, tg_build_cast(t->graph, tg_build_unary(t->graph, TG_ABS, y), TG_F16));
    }
}

TEST(a_recurrent_cell_slices_its_gates_from_two_products) {
    enum {
        UNITS = 19
    };

    trial *t = trial_begin(arena, "recurrent cell");
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(UNKNOWN_A, 12));
    tg_node *state = trial_input(t, TG_SHAPE(UNKNOWN_A, UNITS));
    tg_node *z = tg_build_matmul(graph, x, trial_weight(t, TG_SHAPE(12, 3L * UNITS)), false, false);
    tg_node *kernel = trial_weight(t, TG_SHAPE(UNITS, 3L * UNITS));
    z = tg_build_binary(graph, TG_ADD, z, tg_build_matmul(graph, state, kernel, false, false));
    tg_node *gates[3];
    for (int i = 0; i < 3; i++) {
        tg_node *gate =
            tg_build_slice(graph, z, 1, trial_size(t, (int64_t)i * UNITS), trial_size(t, UNITS), 1);
        gates[i] = tg_build_unary(graph, i ? TG_LOGISTIC : TG_TANH, gate);
    }
    tg_node *next =
        tg_build_binary(graph, TG_ADD, tg_build_binary(graph, TG_MUL, gates[0], gates[1]),
                        tg_build_binary(graph, TG_MUL, gates[2], state));
    tg_build_output(graph, next);
    tg_build_output(graph, tg_build_unary(graph, TG_TANH, next));
    for (int batch = 0; batch < 10; batch++) {
        trial_compare(t, (trial_unknowns){.a = batch});
    }
    trial_end(t);
}

TEST(nan_and_infinity_reach_only_their_own_rows_and_columns) {
    trial *t = trial_begin(arena, "specials");
    trial_input_spec spec = {.dtype = TG_F32, .shape = TG_SHAPE(23, 23), .has_specials = true};
    tg_node *a = trial_add(t, spec);
    trial_finish(t, tg_build_matmul(t->graph, a, trial_add(t, spec), false, true));
}
