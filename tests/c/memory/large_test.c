// Tensors of more than 2^31 elements. An input is zeros that were never written, which take no
// memory, and a few marks on either side of where 32 bits would wrap.
#include <string.h>
#include <sys/mman.h>

#include "base/pages.h"
#include "graph/build.h"
#include "graph/executable.h"
#include "test.h"
#include "trace/counters.h"

enum {
    COLUMNS = 1 << 10,
    ROWS = (1 << 21) + 3,
    MARKED_ROW = ROWS - 2,
};

static const int64_t count = (int64_t)ROWS * COLUMNS;

typedef tg_node *function(tg_graph *graph, tg_node *x);

typedef struct job {
    function *apply;
    tg_dtype dtype;
    int64_t extents[2]; // As the graph knows them.
    void *result;
    int64_t result_bytes;
} job;

static void *map_zeros(int64_t bytes) {
    void *pages = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(pages != MAP_FAILED);
    tg_pages_prefer_huge(pages, bytes);
    return pages;
}

// The first element is 1, the sixth of the marked row 7, and the last 2.
static const void *make_input(tg_dtype dtype) {
    int size = tg_dtype_bytes(dtype);
    char *x = map_zeros(count * size);
    const int64_t marks[][2] = {{0, 1}, {(int64_t)MARKED_ROW * COLUMNS + 5, 7}, {count - 1, 2}};
    for (int i = 0; i < TG_COUNT_OF(marks); i++) {
        float real = (float)marks[i][1];
        memcpy(x + marks[i][0] * size, dtype == TG_F32 ? (void *)&real : &marks[i][1], size);
    }
    return x;
}

static void build(tg_graph *graph, void *context) {
    const job *work = context;
    tg_node *x = tg_build_input(graph, work->dtype, 2, work->extents, false);
    tg_build_output(graph, work->apply(graph, x));
}

static tg_status give_output(void *context, int output, int rank, const int64_t *extents,
                             void **out_data) {
    CHECK_EQUAL(output, 0);
    job *work = context;
    work->result_bytes = sizeof(int64_t);
    for (int axis = 0; axis < rank; axis++) {
        work->result_bytes *= extents[axis];
    }
    *out_data = work->result = map_zeros(work->result_bytes);
    return NULL;
}

// The seed chooses whether the graph knows the extents. The result lasts until the test ends.
static const void *compute(function *apply, tg_dtype dtype) {
    bool knows = test_random() % 2;
    job work = {apply, dtype, .extents = {knows ? ROWS : TG_DYNAMIC, knows ? COLUMNS : TG_DYNAMIC}};
    tg_executable *executable = NULL;
    CHECK_OK(tg_executable_create(NULL, build, &work, &executable));
    tg_tensor x = {.data = make_input(dtype), .rank = 2, .extents = {ROWS, COLUMNS}};
    int64_t launches = tg_counter_read(TG_COUNTER_LAUNCHES);
    CHECK_OK(tg_executable_run(
        executable, &(tg_call){.inputs = &x, .context = &work, .allocate_output = give_output}));
    CHECK(tg_counter_read(TG_COUNTER_LAUNCHES) > launches);
    tg_executable_destroy(executable);
    munmap((void *)x.data, (size_t)(count * tg_dtype_bytes(dtype)));
    return work.result;
}

static tg_node *sum_all(tg_graph *graph, tg_node *x) {
    return tg_build_reduce(graph, TG_ADD, tg_build_flatten(graph, x, 0, 2), 1, false);
}

static tg_node *gather_marked_row(tg_graph *graph, tg_node *x) {
    return tg_build_gather(graph, x, tg_build_number(graph, TG_I32, MARKED_ROW), 0, 0);
}

TEST(a_sum_and_a_gather_reach_the_end) {
    CHECK_EQUAL(*(const uint8_t *)compute(sum_all, TG_U8), 10);
    CHECK_EQUAL(((const uint8_t *)compute(gather_marked_row, TG_U8))[5], 7);
}

static tg_node *sum_columns(tg_graph *graph, tg_node *x) {
    return tg_build_reduce(graph, TG_ADD, x, 1, false);
}

static tg_node *sum_rows(tg_graph *graph, tg_node *x) {
    return tg_build_reduce(graph, TG_ADD, x, 2, false);
}

static tg_node *multiply_by_ones(tg_graph *graph, tg_node *x) {
    tg_extents shape = {2, {x->shape.at[1], tg_size_constant(graph->sizes, 4)}};
    tg_node *ones = tg_build_broadcast(graph, tg_build_number(graph, TG_F32, 1), &shape);
    return tg_build_matmul(graph, x, ones, false, false);
}

TEST(sums_along_each_axis_and_a_product) {
    const float *rows = compute(sum_rows, TG_F32);
    CHECK(rows[0] == 1 && rows[MARKED_ROW] == 7 && rows[ROWS - 1] == 2);
    if (test_is_full()) {
        const float *columns = compute(sum_columns, TG_F32);
        CHECK(columns[0] == 1 && columns[5] == 7 && columns[COLUMNS - 1] == 2);
        const float (*product)[4] = compute(multiply_by_ones, TG_F32);
        CHECK(product[0][0] == 1 && product[MARKED_ROW][1] == 7 && product[ROWS - 1][3] == 2);
    }
}

// Each adds one, so that an element which is not written shows. The results take 2 GiB.

static tg_node *add_one(tg_graph *graph, tg_node *x) {
    return tg_build_with_number(graph, TG_ADD, x, 1);
}

static tg_node *transpose(tg_graph *graph, tg_node *x) {
    return tg_build_move_axis(graph, add_one(graph, x), 0, 1);
}

static tg_node *reverse_all(tg_graph *graph, tg_node *x) {
    return tg_build_reverse(graph, tg_build_flatten(graph, add_one(graph, x), 0, 2), 0);
}

static void check_marks(function *apply, int64_t of_one, int64_t of_seven, int64_t of_two) {
    uint8_t *y = (uint8_t *)compute(apply, TG_U8);
    CHECK(y[of_one] == 2 && y[of_seven] == 8 && y[of_two] == 3);
    y[of_one] = y[of_seven] = y[of_two] = 1;
    CHECK(y[0] == 1 && memcmp(y, y + 1, (size_t)count - 1) == 0 && y[count] == 0);
    munmap(y, (size_t)count);
}

TEST(every_element_of_a_result_is_written) {
    int64_t marked = (int64_t)MARKED_ROW * COLUMNS + 5;
    check_marks(add_one, 0, marked, count - 1);
    if (test_is_full()) {
        check_marks(transpose, 0, (int64_t)5 * ROWS + MARKED_ROW, count - 1);
        check_marks(reverse_all, count - 1, count - 1 - marked, 0);
    }
}
