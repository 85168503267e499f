// The builder's normal forms, on which the passes rely, and its errors.
#include "graph/window.h"

#include "test.h"

#define EXTENTS(...)                                                                               \
    TG_COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]) {                                         \
        __VA_ARGS__                                                                                \
    }
#define INPUT(...) tg_build_input(graph, TG_F32, EXTENTS(__VA_ARGS__), false)
#define SIZE(value) tg_size_constant(graph->sizes, value)
#define SHAPE(...) (&(tg_extents){TG_COUNT_OF(((tg_size[]){__VA_ARGS__})), {__VA_ARGS__}})

static void check_extents(const tg_node *x, int rank, const int64_t *extents) {
    CHECK_EQUAL(x->shape.rank, rank);
    for (int i = 0; i < rank; i++) {
        int64_t extent = TG_DYNAMIC;
        tg_size_is_constant(x->shape.at[i], &extent);
        CHECK_EQUAL(extent, extents[i]);
    }
}

static void check_view(const tg_node *view, const tg_node *of, tg_coverage coverage) {
    CHECK_EQUAL(view->kind, TG_NODE_VIEW);
    CHECK(view->operands[0] == of);
    CHECK_EQUAL(view->attributes.view->coverage, coverage);
}

TEST(views_compose_and_cancel) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *x = INPUT(TG_DYNAMIC, 6, 4);
    tg_node *moved = tg_build_move_axis(graph, x, 0, 2);
    check_view(moved, x, TG_COVERS_EACH_ONCE);
    CHECK(tg_build_move_axis(graph, moved, 2, 0) == x);
    CHECK(tg_build_reverse(graph, tg_build_reverse(graph, x, 0), 0) == x);
    check_view(tg_build_slice(graph, moved, 0, SIZE(1), SIZE(3), 2), x, TG_COVERS_SOME_ONCE);

    tg_node *repeated =
        tg_build_broadcast(graph, x, SHAPE(SIZE(3), x->shape.at[0], SIZE(6), SIZE(4)));
    check_view(repeated, x, TG_COVERS_REPEATEDLY);
    CHECK(tg_build_drop_axis(graph, tg_build_slice(graph, repeated, 0, SIZE(2), SIZE(1), 1), 0) ==
          x);
    CHECK_EQUAL(graph->requirements.count, 0);
}

TEST(only_merging_makes_a_reshape) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *x = INPUT(TG_DYNAMIC, TG_DYNAMIC, 12);
    tg_size n = x->shape.at[0];
    tg_size t = x->shape.at[1];
    tg_node *heads = tg_build_reshape(graph, x, SHAPE(n, SIZE(1), t, SIZE(3), SIZE(4)));
    check_view(heads, x, TG_COVERS_EACH_ONCE);
    CHECK(tg_build_reshape(graph, heads, &x->shape) == x);

    tg_node *rows = tg_build_reshape(graph, heads, SHAPE(tg_size_mul(n, t), SIZE(12)));
    CHECK(rows->kind == TG_NODE_RESHAPE && rows->operands[0] == x);
    CHECK(tg_build_merge_axes(graph, rows, 0)->operands[0] == x);
    CHECK(tg_build_reshape(graph, rows, &x->shape) == x);

    tg_node *swapped = tg_build_move_axis(graph, heads, 4, 3);
    CHECK(tg_build_reshape(graph, swapped, &x->shape)->operands[0] == swapped);
    CHECK_EQUAL(graph->requirements.count, 0);
}

TEST(sizes_required_equal_do_not_broadcast) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *a = INPUT(TG_DYNAMIC, 4);
    tg_node *b = INPUT(TG_DYNAMIC, 4);
    tg_build_concat(graph, (tg_node *[]){a, b}, 2, 1);
    tg_node *sum = tg_build_binary(graph, TG_ADD, a, b);
    CHECK(sum->operands[0] == a && sum->operands[1] == b);
    CHECK_EQUAL(graph->requirements.count, 1);
    CHECK(!graph->has_unknown_broadcast);

    tg_node *c = INPUT(TG_DYNAMIC, 4);
    tg_node *product = tg_build_binary(graph, TG_MUL, sum, c);
    check_view(product->operands[1], c, TG_COVERS_REPEATEDLY);
    CHECK(!tg_size_is_constant(product->operands[1]->attributes.view->steps[0], NULL));
    CHECK(graph->has_unknown_broadcast);
}

TEST(inputs_may_share_an_unknown_extent) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *a = INPUT(-2, TG_DYNAMIC, -3);
    tg_node *b = INPUT(-2, TG_DYNAMIC, -2);
    CHECK(a->shape.at[0] == b->shape.at[0] && a->shape.at[0] == b->shape.at[2]);
    CHECK_EQUAL(graph->symbols.count, 4);
}

TEST(constants_fold_to_scalars) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *threes = tg_build_constant(graph, TG_F32, EXTENTS(2, 2), (float[]){3, 3, 3, 3});
    tg_node *list = tg_build_constant(graph, TG_F32, EXTENTS(2), (float[]){1, 5});
    CHECK_EQUAL(list->kind, TG_NODE_CONSTANT);
    CHECK(list == tg_build_constant(graph, TG_F32, EXTENTS(2), (float[]){1, 5}));

    tg_node *five = tg_build_slice(graph, list, 0, SIZE(1), SIZE(1), 1);
    tg_node *product = tg_build_cast(graph, tg_build_binary(graph, TG_MUL, threes, five), TG_I32);
    tg_scalar value;
    CHECK(tg_build_is_splat(product, &value));
    CHECK_EQUAL(value.integer, 15);
    check_extents(product, EXTENTS(2, 2));
}

TEST(empty_tensors_need_no_op) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *x = INPUT(3, 0);
    tg_scalar value;
    CHECK(tg_build_is_splat(tg_build_unary(graph, TG_EXP, x), &value));
    CHECK(tg_build_is_splat(tg_build_reduce(graph, TG_MUL, x, 2, false), &value));
    CHECK_CLOSE(value.real, 1, 0);
    tg_node *product = tg_build_matmul(graph, x, x, false, true);
    CHECK(tg_build_is_splat(product, &value));
    CHECK_CLOSE(value.real, 0, 0);
    check_extents(product, EXTENTS(3, 3));
}

TEST(products_are_one_dot) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *x = INPUT(TG_DYNAMIC, 7, 12);
    tg_node *weights = INPUT(12, 5);
    tg_node *dense = tg_build_matmul(graph, x, weights, false, false);
    CHECK(dense->kind == TG_NODE_DOT && dense->operands[0] == x && dense->operands[1] == weights);
    CHECK_EQUAL(dense->attributes.batch_rank, 0);
    CHECK(tg_build_einsum(graph, "cd,abc->abd", weights, x) == dense);
    CHECK(tg_build_matmul(graph, x, tg_build_insert_axis(graph, weights, 0), false, false) ==
          dense);

    tg_node *keys = INPUT(2, 9, 3, 4);
    tg_node *scores = tg_build_einsum(graph, "aecd,abcd->acbe", keys, INPUT(2, 7, 3, 4));
    CHECK_EQUAL(scores->kind, TG_NODE_DOT);
    CHECK_EQUAL(scores->attributes.batch_rank, 2);
    check_view(scores->operands[1], keys, TG_COVERS_EACH_ONCE);
    check_extents(scores->operands[1], EXTENTS(2, 3, 4, 9));
}

static tg_window centered_window(tg_graph *graph, const tg_node *x, int taps, int stride) {
    tg_window window = {.rank = 2};
    for (int i = 0; i < 2; i++) {
        window.axes[i] = (tg_window_axis){.taps = SIZE(taps), .stride = stride, .dilation = 1};
        tg_build_center_windows(graph, &window.axes[i], x->shape.at[i + 1]);
    }
    return window;
}

TEST(convolutions_read_windows) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *x = INPUT(TG_DYNAMIC, 8, 9, 6);
    tg_window window = centered_window(graph, x, 3, 2);
    tg_node *dot = tg_build_convolution(graph, x, INPUT(3, 3, 6, 10), &window);
    CHECK(dot->kind == TG_NODE_DOT && dot->attributes.depth_rank == 3);
    check_extents(dot->operands[0], EXTENTS(TG_DYNAMIC, 4, 5, 3, 3, 6));
    tg_node *padded = dot->operands[0]->operands[0];
    CHECK(padded->kind == TG_NODE_CONCAT && padded->operand_count == 2);
    check_extents(padded, EXTENTS(TG_DYNAMIC, 9, 11, 6));

    tg_node *grouped = tg_build_convolution(graph, x, INPUT(3, 3, 3, 10), &window);
    check_extents(grouped->operands[0]->operands[0], EXTENTS(2, TG_DYNAMIC, 4, 5, 5));
    tg_node *depthwise = tg_build_convolution(graph, x, INPUT(3, 3, 1, 6), &window);
    CHECK(depthwise->kind == TG_NODE_REDUCE &&
          depthwise->operands[0]->operands[0] == dot->operands[0]);
    CHECK_EQUAL(graph->requirements.count, 0);

    tg_node *square = INPUT(1, 8, 8, 6);
    window = centered_window(graph, square, 2, 2);
    check_view(tg_build_average_pool(graph, square, &window)->operands[0]->operands[0], square,
               TG_COVERS_EACH_ONCE);
}

TEST(shapes_are_read_through_arithmetic) {
    tg_graph *graph = tg_graph_create(arena);
    tg_size n = INPUT(TG_DYNAMIC)->shape.at[0];
    tg_node *list = tg_build_constant(graph, TG_I32, EXTENTS(2), (int32_t[]){2, 3});
    tg_node *first = tg_build_insert_axis(graph, tg_build_size(graph, TG_I32, n), 0);
    tg_node *shape = tg_build_concat(graph, (tg_node *[]){first, list}, 2, 0);
    tg_node *half =
        tg_build_with_number(graph, TG_DIV, tg_build_reduce(graph, TG_MUL, shape, 1, false), 2);
    int count;
    CHECK(tg_build_sizes_of(graph, half, &count)[0] == tg_size_times(n, 3));
    CHECK_EQUAL(count, 1);

    // An input's elements become symbols only when they are read.
    tg_node *sum =
        tg_build_binary(graph, TG_ADD, shape, tg_build_input(graph, TG_I32, EXTENTS(3), false));
    CHECK(tg_build_has_sizes(graph, sum, true) && !tg_build_has_sizes(graph, sum, false));
    CHECK_EQUAL(graph->symbols.count, 1);
    tg_build_sizes_of(graph, sum, &count);
    CHECK_EQUAL(graph->symbols.count, 4);
    CHECK(graph->symbols.items[3].is_element && graph->symbols.items[3].index == 2);
    CHECK(!tg_build_has_sizes(graph, tg_build_cast(graph, INPUT(2), TG_I32), true));
}

TEST(gathers_check_unknown_indices) {
    tg_graph *graph = tg_graph_create(arena);
    tg_node *table = INPUT(10, 4);
    tg_build_gather(graph, table, tg_build_constant(graph, TG_I32, EXTENTS(2), (int32_t[]){9, 0}),
                    0, 0);
    CHECK_EQUAL(graph->checks.count, 0);
    tg_node *rows =
        tg_build_gather(graph, table, tg_build_input(graph, TG_I64, EXTENTS(2, 3), false), 0, 0);
    CHECK_EQUAL(graph->checks.count, 1);
    check_extents(rows, EXTENTS(2, 3, 4));
}

static void add_mismatched(void *context) {
    tg_graph *graph = context;
    tg_build_binary(graph, TG_ADD, INPUT(2, 3), INPUT(4));
}

static void multiply_mismatched(void *context) {
    tg_graph *graph = context;
    tg_node *x = INPUT(2, 3);
    tg_build_matmul(graph, x, x, false, false);
}

static void take_diagonal(void *context) {
    tg_graph *graph = context;
    tg_build_einsum(graph, "ii->i", INPUT(3, 4), NULL);
}

TEST(errors_name_their_cause) {
    tg_graph *graph = tg_graph_create(arena);
    CHECK_FAILS(tg_arena_run(arena, add_mismatched, graph), TG_INVALID_ARGUMENT,
                "cannot broadcast");
    CHECK_FAILS(tg_arena_run(arena, multiply_mismatched, graph), TG_INVALID_ARGUMENT, "3 and 2");
    CHECK_FAILS(tg_arena_run(arena, take_diagonal, graph), TG_INVALID_ARGUMENT, "diagonal");
}
