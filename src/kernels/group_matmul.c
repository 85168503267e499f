// Every product but attention, where a program is a group of work-items: matrix multiplication,
// convolution and the gradients of both, with any epilogue.
//
// A program is one loop over chunks of the depth, around one dot. Both operands are read where they
// lie, so nothing is packed and a convolution needs no im2col buffer. A deep product with a small
// result is done in parts, which the graph then adds up.
#include "kernels/blocking.h"
#include "kernels/group_blocking.h"
#include "kernels/ragged.h"

// The rows, the columns or the depth, cut into tiles.
typedef struct side {
    tg_axes outer; // A tile has one position along these,
    tg_axes inner; // and `length` along these.
    int64_t length;
    tg_size tiles; // For each position of the outer axes.
    tg_edge edge;
    tg_value *origin; // Of the first tile, or NULL for 0.
    // Of the present tile.
    tg_value *position;
    tg_value *start;
} side;

typedef struct operand {
    const tg_expression *value;
    tg_site *site; // Of its tiles, as yet without the depth.
    int depth_axis;
    bool is_turned; // The dot wants the axes the other way round.
} operand;

typedef struct matmul {
    tg_generator *generator;
    const tg_product *product;
    tg_site *batch;
    side rows;
    side columns;
    side depth;
    operand operands[2];
} matmul;

static tg_size step_of(const tg_expression *value, const tg_axes *axes) {
    bool is_plain = value->kind == TG_EXPRESSION_LOAD && !value->place.affine.index;
    return is_plain && axes->count > 0 ? value->place.affine.steps[axes->at[axes->count - 1]]
                                       : NULL;
}

static bool runs_along(const tg_expression *value, const tg_axes *axes) {
    tg_size step = step_of(value, axes);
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
    if (along->origin) {
        along->start = tg_generate_add(generator, along->origin, along->start);
    }
}

static void span(tg_site *site, const side *along, int tile_axis) {
    tg_site_fix(site, &along->outer, along->position);
    tg_site_span(site, &along->inner, along->start, tile_axis, along->edge);
}

// Neighbouring work-items read along a tile's last axis, so that is the one that memory runs along.
static operand begin_operand(const matmul *kernel, const tg_expression *value, const side *own,
                             int wanted_depth_axis) {
    const side *depth = &kernel->depth;
    bool along_depth = runs_along(value, &depth->inner);
    operand result = {.value = value, .depth_axis = wanted_depth_axis};
    if (along_depth != runs_along(value, &own->inner)) {
        result.depth_axis = along_depth;
    }
    result.is_turned = result.depth_axis != wanted_depth_axis;
    result.site =
        tg_site_inside(kernel->batch, result.depth_axis ? TG_SHAPE(own->length, depth->length)
                                                        : TG_SHAPE(depth->length, own->length));
    span(result.site, own, !result.depth_axis);
    tg_site_settle(result.site, value);
    return result;
}

static tg_site *chunk_site(matmul *kernel, const operand *factor, tg_value *chunk) {
    tg_site *site = tg_site_inside(factor->site, factor->site->shape);
    move_to(kernel->generator, &kernel->depth, chunk);
    span(site, &kernel->depth, factor->depth_axis);
    return site;
}

static void read_chunk(matmul *kernel, tg_value *chunk, tg_value **out_tiles) {
    for (int i = 0; i < 2; i++) {
        tg_site *site = chunk_site(kernel, &kernel->operands[i], chunk);
        tg_site_settle(site, kernel->operands[i].value);
        out_tiles[i] = tg_site_evaluate(site, kernel->operands[i].value);
    }
}

// Whether the operand is a window along the depth, whose loads give zeros past its end.
static bool ends_in_zeros(const matmul *kernel, const tg_expression *value) {
    tg_axes rest = kernel->depth.inner;
    tg_formula_take_run(kernel->generator->formula, &rest);
    return rest.count == 0 && step_of(value, &kernel->depth.inner);
}

static tg_value *multiply_chunk(matmul *kernel, tg_value *chunk, tg_value *const *tiles,
                                tg_value *sums) {
    tg_builder *builder = kernel->generator->builder;
    tg_value *factors[2];
    for (int i = 0; i < 2; i++) {
        const operand *factor = &kernel->operands[i];
        tg_value *tile = tiles[i];
        if (kernel->depth.edge != TG_EDGE_NONE && !ends_in_zeros(kernel, factor->value)) {
            tile = tg_site_mask(chunk_site(kernel, factor, chunk), tile, (tg_scalar){0});
        }
        factors[i] = factor->is_turned ? tg_tile_transpose(builder, tile, (int8_t[]){1, 0}) : tile;
    }
    return tg_tile_dot(builder, factors[0], factors[1], sums);
}

static tg_value *multiply(matmul *kernel, tg_block chunks, tg_value *zeros) {
    tg_op *loop = tg_generate_begin_loop(kernel->generator, chunks.first, chunks.end, 1, zeros);
    tg_value *chunk = tg_tile_loop_index(loop);
    tg_value *tiles[2];
    read_chunk(kernel, chunk, tiles);
    return tg_generate_end_loop(
        kernel->generator, loop,
        multiply_chunk(kernel, chunk, tiles, tg_tile_loop_carried(loop, 0)));
}

// Each trip reads a chunk, and multiplies the one before it while the new one is on its way.
static tg_value *multiply_ahead(matmul *kernel, tg_block chunks, tg_value *zeros) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    tg_value *state[] = {NULL, NULL, zeros};
    for (int i = 0; i < 2; i++) {
        const operand *factor = &kernel->operands[i];
        state[i] = tg_generate_zeros(generator, factor->value->dtype, factor->site->shape);
    }
    tg_op *loop =
        tg_tile_begin_for(builder, chunks.first, tg_generate_plus(generator, chunks.end, 1),
                          tg_tile_index(builder, 1), state, 3);
    tg_value *chunk = tg_tile_loop_index(loop);
    tg_value *present[] = {tg_tile_loop_carried(loop, 0), tg_tile_loop_carried(loop, 1)};
    tg_value *sums = tg_tile_loop_carried(loop, 2);

    tg_value *tiles[2];
    tg_op *branch = tg_tile_begin_if(builder, tg_tile_binary(builder, TG_LT, chunk, chunks.end));
    read_chunk(kernel, chunk, tiles);
    tg_tile_next(builder, branch, tiles, 2);
    tg_value **next = tg_tile_end(builder, branch, state, 2);

    branch = tg_tile_begin_if(builder, tg_tile_binary(builder, TG_LT, chunks.first, chunk));
    tg_value *more = multiply_chunk(kernel, tg_generate_plus(generator, chunk, -1), present, sums);
    tg_tile_next(builder, branch, &more, 1);
    sums = tg_tile_end(builder, branch, &sums, 1)[0];
    return tg_tile_end(builder, loop, (tg_value *[]){next[0], next[1], sums}, 3)[2];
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

static void take_tile(tg_generator *generator, side *along) {
    move_to(generator, along, tg_generate_grid_axis(generator, count_tiles(generator, along)));
}

// Gives the chunks of a stretch of the depth.
static tg_block narrow_depth(matmul *kernel, tg_block depth) {
    tg_generator *generator = kernel->generator;
    kernel->depth.origin = depth.first;
    tg_value *length = tg_generate_sub(generator, depth.end, depth.first);
    return (tg_block){tg_tile_index(generator->builder, 0),
                      tg_generate_ceil_div(generator, length, kernel->depth.length)};
}

static void compute_block(matmul *kernel, tg_block chunks) {
    tg_generator *generator = kernel->generator;
    const tg_product *product = kernel->product;
    kernel->operands[0] = begin_operand(kernel, product->a, &kernel->rows, 1);
    kernel->operands[1] = begin_operand(kernel, product->b, &kernel->columns, 0);
    tg_site *site =
        tg_site_inside(kernel->batch, TG_SHAPE(kernel->rows.length, kernel->columns.length));
    tg_value *zeros = tg_generate_zeros(generator, product->result->dtype, site->shape);
    site->values[product->result->id] =
        (tg_group_reads_ahead(generator->target) ? multiply_ahead : multiply)(kernel, chunks,
                                                                              zeros);
    span(site, &kernel->rows, 0);
    span(site, &kernel->columns, 1);
    tg_site_finish(site);
}

static void multiply_ragged_rows(matmul *kernel) {
    tg_generator *generator = kernel->generator;
    int64_t length = kernel->rows.length;
    tg_value *number = tg_generate_grid_axis(generator, tg_ragged_count_blocks(generator, length));
    take_tile(generator, &kernel->columns);
    tg_ragged_share share = tg_ragged_begin_block(kernel->batch, number, length, length);
    kernel->rows.position = tg_tile_index(generator->builder, 0);
    kernel->rows.start = share.rows.first;
    compute_block(kernel, narrow_depth(kernel, share.depth));
    tg_tile_end(generator->builder, share.branch, NULL, 0);
}

static void multiply_batch(matmul *kernel, tg_size each) {
    tg_generator *generator = kernel->generator;
    const tg_formula *formula = generator->formula;
    tg_value *part = tg_generate_grid_axis(generator, formula->parts);
    tg_value *number = tg_generate_mul(generator, part, tg_generate_argument(generator, each));
    number = tg_generate_add(generator, number, tg_generate_grid_axis(generator, each));
    tg_site_fix(kernel->batch, &formula->batch, number);
    take_tile(generator, &kernel->rows);
    take_tile(generator, &kernel->columns);
    if (formula->ragged.sizes) {
        tg_block depth = tg_ragged_depth_of(generator, number);
        tg_site_limit(kernel->batch, &formula->product.depth, depth.end);
        compute_block(kernel, narrow_depth(kernel, depth));
    } else {
        compute_block(kernel, tg_blocking_take_share(generator, part, formula->parts,
                                                     count_tiles(generator, &kernel->depth), 1));
    }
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
    if (formula->ragged.sizes && !formula->ragged.cuts_depth) {
        multiply_ragged_rows(&kernel);
    } else {
        multiply_batch(&kernel, each);
    }
    tg_blocking_estimate(generator, each);
}
