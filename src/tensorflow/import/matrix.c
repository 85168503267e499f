// Diagonals and bands.
#include <string.h>

#include "tensorflow/import/op.h"

// Whether an element is at most as many diagonals as the op's `input` says from the main one,
// towards the end of `axis`. A negative number allows all.
static tg_node *is_in_band(const tg_import_op *op, int input, int axis) {
    tg_graph *graph = op->graph;
    const tg_extents *shape = &op->inputs[0]->shape;
    const tg_size *extents = &shape->at[shape->rank - 2];
    tg_size width = tg_import_read_sizes(op, input, 0, 1).at[0];
    TG_REQUIRE(graph, tg_size_less(width, tg_size_plus(extents[axis], 1)),
               "a band of {} diagonals does not fit a side of {}", width, extents[axis]);
    tg_node *is_all = tg_build_size(graph, TG_BOOL, tg_size_less(width, tg_import_size(op, 0)));
    tg_node *along = tg_build_iota(graph, 2, axis, extents[axis]);
    tg_node *across = tg_build_iota(graph, 2, 1 - axis, extents[1 - axis]);
    tg_node *edge = tg_build_binary(graph, TG_ADD, across, tg_build_size(graph, TG_I64, width));
    return tg_build_select(graph, is_all, is_all, tg_build_binary(graph, TG_LE, along, edge));
}

static tg_node *import_band_part(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    tg_import_expect(op, x->shape.rank >= 2, "matrices");
    tg_node *is_inside_lower = is_in_band(op, 1, 0);
    tg_node *is_kept = tg_build_binary(op->graph, TG_AND, is_inside_lower, is_in_band(op, 2, 1));
    return tg_build_select(op->graph, is_kept, x, tg_build_number(op->graph, x->dtype, 0));
}

// The diagonals of a matrix from `lowest` to `highest`, where the main one is 0. Taken out, they
// are rows of `length`, highest first, and the short ones are padded at one end.
typedef struct band {
    int64_t lowest;
    int64_t highest;
    tg_size rows;
    tg_size columns;
    tg_size length;
} band;

// The first versions of the ops lack that input, and know only the main diagonal.
static band read_band(const tg_import_op *op, int input) {
    if (input >= op->input_count) {
        return (band){0};
    }
    tg_integers ends = tg_import_read_integers(op, input, TG_ANY, TG_ANY);
    tg_import_expect(op,
                     op->inputs[input]->shape.rank <= 1 && ends.count >= 1 && ends.count <= 2 &&
                         ends.items[0] <= ends.items[ends.count - 1],
                     "one diagonal, or two in order");
    return (band){.lowest = ends.items[0], .highest = ends.items[ends.count - 1]};
}

static tg_node *read_padding(const tg_import_op *op, int input) {
    if (input >= op->input_count) {
        return tg_build_number(op->graph, op->inputs[0]->dtype, 0);
    }
    tg_import_expect(op, op->inputs[input]->shape.rank == 0, "a scalar value");
    return op->inputs[input];
}

// The rows and the columns that the longest diagonal does not reach.
static int64_t rows_skipped(const band *part) {
    return part->highest < 0 ? -part->highest : 0;
}

static int64_t columns_skipped(const band *part) {
    return part->lowest > 0 ? part->lowest : 0;
}

static void require_diagonal(const tg_import_op *op, const band *part, int64_t number) {
    tg_size size = tg_import_size(op, number);
    if (number != 0) {
        TG_REQUIRE(op->graph,
                   tg_size_min(tg_size_less(tg_import_size(op, -number), part->rows),
                               tg_size_less(size, part->columns)),
                   "a matrix of {} by {} has no diagonal {}", part->rows, part->columns, size);
    }
}

static band fit_band(const tg_import_op *op, band part, const tg_node *matrices) {
    tg_extents shape = tg_build_shape(op->graph, matrices);
    tg_import_expect(op, shape.rank >= 2, "matrices");
    part.rows = shape.at[shape.rank - 2];
    part.columns = shape.at[shape.rank - 1];
    require_diagonal(op, &part, part.lowest);
    require_diagonal(op, &part, part.highest);
    part.length = tg_size_min(tg_size_plus(part.rows, -rows_skipped(&part)),
                              tg_size_plus(part.columns, -columns_skipped(&part)));
    return part;
}

static tg_size diagonal_count(const tg_import_op *op, const band *part) {
    return tg_import_size(op, part->highest - part->lowest + 1);
}

static tg_node *with_size(const tg_import_op *op, tg_math math, tg_node *a, tg_size b) {
    return tg_build_binary(op->graph, math, a, tg_build_size(op->graph, TG_I64, b));
}

// Where diagonals lie.
typedef struct course {
    tg_node *first_row;
    tg_node *first_column;
    tg_node *padding; // Before each, when it is taken out.
} course;

static course find_course(const tg_import_op *op, const band *part, tg_node *number) {
    tg_graph *graph = op->graph;
    course found;
    found.first_column = tg_build_with_number(graph, TG_MAX, number, 0);
    found.first_row = tg_build_binary(graph, TG_SUB, found.first_column, number);
    tg_node *cut_by_rows =
        with_size(op, TG_ADD, found.first_row, tg_size_sub(part->length, part->rows));
    tg_node *cut_by_columns =
        with_size(op, TG_ADD, found.first_column, tg_size_sub(part->length, part->columns));
    tg_node *lacking = tg_build_binary(graph, TG_MAX, cut_by_rows, cut_by_columns);

    // The attribute names the side of the upper diagonals, and then of the lower.
    const char *sides = tg_attribute_string(op->def, "align", "LEFT_LEFT");
    tg_node *none = tg_build_number(graph, TG_I64, 0);
    found.padding = part->lowest == part->highest
                        ? none
                        : tg_build_select(graph, tg_build_with_number(graph, TG_LT, number, 0),
                                          strstr(sides, "_RIGHT") ? lacking : none,
                                          strstr(sides, "RIGHT_") ? lacking : none);
    return found;
}

// x[..., major, minor] for each pair of the given positions. Those out of range give any element.
static tg_node *pick(const tg_import_op *op, tg_node *x, tg_node *major, tg_node *minor) {
    int axis = x->shape.rank - 2;
    tg_node *first = with_size(op, TG_MUL, major, x->shape.at[axis + 1]);
    tg_node *position = tg_build_binary(op->graph, TG_ADD, first, minor);
    return tg_build_gather_clamped(op->graph, tg_build_merge_axes(op->graph, x, axis), position,
                                   axis, 0);
}

// The same map takes a diagonal's number to its row among the diagonals, and back.
static tg_node *count_from_highest(const tg_import_op *op, const band *part, tg_node *x) {
    return tg_build_binary(op->graph, TG_SUB,
                           tg_build_number(op->graph, TG_I64, (double)part->highest), x);
}

static tg_node *take_diagonals(const tg_import_op *op, tg_node *x, band part, tg_node *padding) {
    tg_graph *graph = op->graph;
    part = fit_band(op, part, x);
    tg_node *number =
        count_from_highest(op, &part, tg_build_iota(graph, 2, 0, diagonal_count(op, &part)));
    course along = find_course(op, &part, number);
    tg_node *step =
        tg_build_binary(graph, TG_SUB, tg_build_iota(graph, 2, 1, part.length), along.padding);
    tg_node *row = tg_build_binary(graph, TG_ADD, along.first_row, step);
    tg_node *column = tg_build_binary(graph, TG_ADD, along.first_column, step);
    tg_node *taken = pick(op, x, row, column);
    if (part.lowest == part.highest) {
        return tg_build_drop_axis(graph, taken, taken->shape.rank - 2);
    }
    tg_node *has_row = tg_build_is_within(graph, row, part.rows);
    tg_node *is_inside =
        tg_build_binary(graph, TG_AND, has_row, tg_build_is_within(graph, column, part.columns));
    return tg_build_select(graph, is_inside, taken, padding);
}

// With an axis over the diagonals, even if there is only one.
static tg_node *list_diagonals(const tg_import_op *op, tg_node *x, const band *part) {
    tg_import_expect(op, x->shape.rank > (part->lowest < part->highest), "diagonals");
    x = part->lowest < part->highest ? x : tg_build_insert_axis(op->graph, x, x->shape.rank - 1);
    tg_build_require_equal(op->graph, x->shape.at[x->shape.rank - 2], diagonal_count(op, part),
                           "there are {} diagonals where {} are needed");
    return x;
}

static tg_node *put_diagonals(const tg_import_op *op, tg_node *diagonals, const band *part,
                              tg_node *background) {
    tg_graph *graph = op->graph;
    tg_node *row = tg_build_iota(graph, 2, 0, part->rows);
    tg_node *column = tg_build_iota(graph, 2, 1, part->columns);
    tg_node *number = tg_build_binary(graph, TG_SUB, column, row);
    if (part->lowest == part->highest) {
        // Every row can choose from the same elements, so only one row is gathered.
        tg_node *step = tg_build_with_number(graph, TG_SUB, tg_build_drop_axis(graph, column, 0),
                                             (double)columns_skipped(part));
        tg_node *offered =
            tg_build_gather_clamped(graph, diagonals, step, diagonals->shape.rank - 1, 0);
        tg_node *is_set = tg_build_with_number(graph, TG_EQ, number, (double)part->lowest);
        return tg_build_select(graph, is_set, offered, background);
    }
    tg_node *step = tg_build_binary(graph, TG_MIN, row, column);
    step = tg_build_binary(graph, TG_ADD, step, find_course(op, part, number).padding);
    tg_node *listed = count_from_highest(op, part, number);
    tg_node *is_set = tg_build_is_within(graph, listed, diagonal_count(op, part));
    return tg_build_select(graph, is_set, pick(op, diagonals, listed, step), background);
}

static tg_node *import_matrix_diag_part(tg_import_op *op) {
    band part = read_band(op, 1);
    return take_diagonals(op, op->inputs[0], part, read_padding(op, 2));
}

static tg_node *import_matrix_set_diag(tg_import_op *op) {
    tg_node *x = op->inputs[0];
    band part = fit_band(op, read_band(op, 2), x);
    tg_node *diagonals = list_diagonals(op, op->inputs[1], &part);
    int rank = x->shape.rank;
    tg_import_expect(op, diagonals->shape.rank == rank, "diagonals for each matrix");
    for (int i = 0; i < rank - 2; i++) {
        tg_build_require_equal(op->graph, x->shape.at[i], diagonals->shape.at[i],
                               "there are {} matrices, but diagonals for {}");
    }
    tg_build_require_equal(op->graph, diagonals->shape.at[rank - 1], part.length,
                           "the diagonals have {} elements where {} are needed");
    return put_diagonals(op, diagonals, &part, x);
}

static tg_size read_side(const tg_import_op *op, int input) {
    return input < op->input_count ? tg_import_read_sizes(op, input, 0, 1).at[0]
                                   : tg_import_size(op, -1);
}

// A side of -1 is the least that will do. If both are, the matrix is square.
static tg_node *import_matrix_diag(tg_import_op *op) {
    band part = read_band(op, 1);
    tg_node *diagonals = list_diagonals(op, op->inputs[0], &part);
    part.length = tg_build_resolve(op->graph, diagonals->shape.at[diagonals->shape.rank - 1]);
    tg_size least[] = {tg_size_plus(part.length, rows_skipped(&part)),
                       tg_size_plus(part.length, columns_skipped(&part))};
    tg_size sides[2];
    tg_size is_open[2];
    for (int i = 0; i < 2; i++) {
        sides[i] = read_side(op, 2 + i);
        is_open[i] = tg_size_equal(sides[i], tg_import_size(op, -1));
    }
    for (int i = 0; i < 2; i++) {
        tg_size chosen = tg_size_select(is_open[!i], tg_size_max(least[0], least[1]), least[i]);
        sides[i] = tg_size_select(is_open[i], chosen, sides[i]);
    }
    tg_size spare = tg_size_min(tg_size_sub(sides[0], least[0]), tg_size_sub(sides[1], least[1]));
    TG_REQUIRE(op->graph, tg_size_equal(spare, tg_import_size(op, 0)),
               "diagonals of {} elements do not fit a matrix of {} by {}", part.length, sides[0],
               sides[1]);
    part.rows = sides[0];
    part.columns = sides[1];
    return put_diagonals(op, diagonals, &part, read_padding(op, 4));
}

// Diag and DiagPart take the first half of a tensor's axes as rows, and the rest as columns.

static tg_node *import_diag(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    int rank = x->shape.rank;
    tg_import_expect(op, rank > 0 && 2 * rank <= TG_MAX_IMPORTED_RANK, "one to four axes");
    tg_extents shape = {.rank = 2 * rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.at[i] = x->shape.at[i % rank];
    }
    tg_size length = tg_build_count_from(graph, x, 0);
    band part = {0, 0, length, length, length};
    tg_node *diagonal = list_diagonals(op, tg_build_flatten(graph, x, 0, rank), &part);
    return tg_build_reshape(
        graph, put_diagonals(op, diagonal, &part, tg_build_number(graph, x->dtype, 0)), &shape);
}

static tg_node *import_diag_part(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_extents shape = {.rank = x->shape.rank / 2};
    tg_import_expect(op, shape.rank > 0 && x->shape.rank % 2 == 0, "an even number of axes");
    for (int i = 0; i < shape.rank; i++) {
        shape.at[i] = tg_build_require_equal(graph, x->shape.at[i], x->shape.at[shape.rank + i],
                                             "axes of size {} and {} have no diagonal");
    }
    x = tg_build_flatten(graph, tg_build_flatten(graph, x, 0, shape.rank), 1, shape.rank);
    return tg_build_reshape(graph, take_diagonals(op, x, (band){0}, NULL), &shape);
}

static const char band_limits[] = "The diagonals' numbers must be constant";

static const tg_import_row rows[] = {
    {"Diag", 1, TG_NUMBERS & ~(1 << TG_BF16), 0, import_diag, NULL},
    {"DiagPart", 1, TG_NUMBERS & ~(1 << TG_BF16), 0, import_diag_part, NULL},
    {"MatrixBandPart", 3, TG_ALL_DTYPES, 0, import_band_part, NULL},
    {"MatrixDiag", 1, TG_ALL_DTYPES, 0, import_matrix_diag, NULL},
    {"MatrixDiagPart", 1, TG_ALL_DTYPES, 0, import_matrix_diag_part, NULL},
    {"MatrixDiagPartV2", 3, TG_ALL_DTYPES, 0, import_matrix_diag_part, band_limits},
    {"MatrixDiagPartV3", 3, TG_ALL_DTYPES, 0, import_matrix_diag_part, band_limits},
    {"MatrixDiagV2", 5, TG_ALL_DTYPES, 0, import_matrix_diag, band_limits},
    {"MatrixDiagV3", 5, TG_ALL_DTYPES, 0, import_matrix_diag, band_limits},
    {"MatrixSetDiag", 2, TG_ALL_DTYPES, 0, import_matrix_set_diag, NULL},
    {"MatrixSetDiagV2", 3, TG_ALL_DTYPES, 0, import_matrix_set_diag, band_limits},
    {"MatrixSetDiagV3", 3, TG_ALL_DTYPES, 0, import_matrix_set_diag, band_limits},
};

const tg_import_table tg_matrix_ops = {"Diagonals and bands", rows, TG_COUNT_OF(rows)};
