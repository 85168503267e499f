// Every product but attention, where a program is a group of work-items: matrix multiplication,
// convolution and the gradients of both, with any epilogue.
//
// A program is one loop over chunks of the depth, around one dot. Both operands are read where they
// lie, so nothing is packed and a convolution needs no im2col buffer. A deep product with a small
// result is done in parts, which the graph then adds up.
#include "kernels/blocking.h"
#include "kernels/group_blocking.h"
#include "kernels/site.h"

// The rows, the columns or the depth, cut into tiles.
typedef struct side {
    tg_axes outer; // A tile has one position along these,
    tg_axes inner; // and `length` along these.
    int64_t length;
    tg_size tiles; // For each position of the outer axes.
    tg_edge edge;
    // Of the present tile.
    tg_value *position;
    tg_value *start;
} side;

typedef struct matmul {
    tg_generator *generator;
    const tg_product *product;
    tg_site *batch;
    side rows;
    side columns;
    side depth;
} matmul;

static tg_size step_of(const tg_expression *operand, const tg_axes *axes) {
    bool is_plain = operand->kind == TG_EXPRESSION_LOAD && !operand->place.affine.index;
    return is_plain && axes->count > 0 ? operand->place.affine.steps[axes->at[axes->count - 1]]
                                       : NULL;
}

static bool runs_along(const tg_expression *operand, const tg_axes *axes) {
    tg_size step = step_of(operand, axes);
    return step && tg_size_is(step, 1);
}

// A tile that stays inside one run of even steps is a window, which is read in vectors. One that
// crosses runs is a gather, but wastes nothing at their ends.
static side cut(const matmul *kernel, const tg_axes *axes, int64_t length) {
    tg_generator *generator = kernel->generator;
    side result = {.outer = *axes, .length = length};
    result.inner = tg_formula_take_run(generator->formula, &result.outer);
    tg_size run = tg_generate_elements(generator, &result.inner);
    bool has_vectors = runs_along(kernel->product->a, axes) || runs_along(kernel->product->b, axes);
    bool is_long = !tg_size_is_constant(run, NULL) || tg_group_fills(length, run);
    if (!tg_generate_divides(length, run) && !(has_vectors && is_long)) {
        result.inner = *axes;
        result.outer.count = 0;
    }
    result.tiles = tg_size_ceil_div(tg_generate_elements(generator, &result.inner),
                                    tg_generate_constant(generator, length));
    result.edge = tg_site_edge(generator, &result.inner, length, TG_EDGE_ZERO);
    return result;
}

static tg_size count_tiles(tg_generator *generator, const side *along) {
    return tg_size_mul(tg_generate_elements(generator, &along->outer), along->tiles);
}

static void move_to(tg_generator *generator, side *along, tg_value *tile) {
    along->position = tg_tile_index(generator->builder, 0);
    if (along->outer.count > 0) {
        tg_value *tiles = tg_generate_argument_of(generator, along, 0, along->tiles);
        along->position = tg_generate_div(generator, tile, tiles);
        tile = tg_tile_binary(generator->builder, TG_REM, tile, tiles);
    }
    along->start = tg_generate_times(generator, tile, along->length);
}

static tg_site *matrix_site(const matmul *kernel, const side *down, const side *across) {
    tg_site *site = tg_site_inside(kernel->batch, TG_SHAPE(down->length, across->length));
    const side *sides[] = {down, across};
    for (int axis = 0; axis < 2; axis++) {
        tg_site_fix(site, &sides[axis]->outer, sides[axis]->position);
        tg_site_span(site, &sides[axis]->inner, sides[axis]->start, axis, sides[axis]->edge);
    }
    return site;
}

// Whether the operand is a window along the depth, whose loads give zeros past its end.
static bool ends_in_zeros(const matmul *kernel, const tg_expression *operand) {
    tg_axes rest = kernel->depth.inner;
    tg_formula_take_run(kernel->generator->formula, &rest);
    return rest.count == 0 && step_of(operand, &kernel->depth.inner);
}

// Neighbouring work-items read along a tile's last axis, so the operand is read with the side last
// that its memory runs along, and then turned as the dot wants it.
static tg_value *read_operand(const matmul *kernel, const tg_expression *operand, const side *down,
                              const side *across) {
    bool is_turned = runs_along(operand, &down->inner) && !runs_along(operand, &across->inner);
    tg_site *site =
        is_turned ? matrix_site(kernel, across, down) : matrix_site(kernel, down, across);
    tg_value *tile = tg_site_evaluate(site, operand);
    if (kernel->depth.edge != TG_EDGE_NONE && !ends_in_zeros(kernel, operand)) {
        tile = tg_site_mask(site, tile, (tg_scalar){0});
    }
    return is_turned ? tg_tile_transpose(kernel->generator->builder, tile, (int8_t[]){1, 0}) : tile;
}

static tg_value *multiply(matmul *kernel, tg_block chunks) {
    tg_generator *generator = kernel->generator;
    const tg_product *product = kernel->product;
    tg_value *zeros = tg_generate_zeros(generator, product->result->dtype,
                                        TG_SHAPE(kernel->rows.length, kernel->columns.length));
    tg_op *loop = tg_generate_begin_loop(generator, chunks.first, chunks.end, 1, zeros);
    move_to(generator, &kernel->depth, tg_tile_loop_index(loop));
    tg_value *a = read_operand(kernel, product->a, &kernel->rows, &kernel->depth);
    tg_value *b = read_operand(kernel, product->b, &kernel->depth, &kernel->columns);
    return tg_generate_end_loop(
        generator, loop, tg_tile_dot(generator->builder, a, b, tg_tile_loop_carried(loop, 0)));
}

static tg_product_sizes measure(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_product *product = &formula->product;
    return (tg_product_sizes){
        .dtype =
            product->a->dtype == product->b->dtype ? product->a->dtype : product->result->dtype,
        .batches = tg_generate_elements(generator, &formula->batch),
        .rows = tg_generate_elements(generator, &formula->rows),
        .columns = tg_generate_elements(generator, &formula->columns),
        .depth = tg_generate_elements(generator, &product->depth),
    };
}

void tg_generate_group_matmul(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    tg_product_sizes sizes = measure(generator);
    tg_group_block block = tg_group_block_choose(generator->target, &sizes);
    matmul kernel = {generator, &formula->product, .batch = tg_site_begin(generator)};
    kernel.rows = cut(&kernel, &formula->rows, block.rows);
    kernel.columns = cut(&kernel, &formula->columns, block.columns);
    kernel.depth = cut(&kernel, &formula->product.depth, block.depth);

    tg_size each = tg_size_div(sizes.batches, formula->parts);
    tg_value *part = tg_generate_grid_axis(generator, formula->parts);
    tg_value *first = tg_generate_mul(generator, part, tg_generate_argument(generator, each));
    tg_site_fix(kernel.batch, &formula->batch,
                tg_generate_add(generator, first, tg_generate_grid_axis(generator, each)));
    move_to(generator, &kernel.rows,
            tg_generate_grid_axis(generator, count_tiles(generator, &kernel.rows)));
    move_to(generator, &kernel.columns,
            tg_generate_grid_axis(generator, count_tiles(generator, &kernel.columns)));

    tg_value *sums =
        multiply(&kernel, tg_blocking_take_share(generator, part, formula->parts,
                                                 count_tiles(generator, &kernel.depth), 1));
    tg_site *site = matrix_site(&kernel, &kernel.rows, &kernel.columns);
    site->values[formula->product.result->id] = sums;
    tg_site_finish(site);
    tg_blocking_estimate(generator, each);
}
