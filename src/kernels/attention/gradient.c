// The gradients of attention, in five products and with no score matrix in memory.
//
// A program takes one tile of keys after another through all the queries that see it, and keeps the
// gradients of those keys and values. What it finds for the queries it adds to memory that is its
// own, so there are no atomics, and the graph adds up the parts.
#include "kernels/attention/mask.h"
#include "kernels/group_blocking.h"

enum {
    QUERY_TILE = 48,
    KEY_TILE = 64,
};

// The formula's results.
enum {
    OF_QUERIES,
    OF_KEYS,
    OF_VALUES,
};

typedef struct gradient {
    tg_generator *generator;
    const tg_formula *formula;
    tg_dtype dtype; // Of the sums.
    tg_site *batch;
    tg_side head;    // Of a query or a key.
    tg_side columns; // Of a value.
    int64_t query_tile;

    // Of the present tile of keys. The two operands have the keys across.
    tg_side keys;
    tg_value *turned_keys;
    tg_value *turned_values;
} gradient;

static void store(const gradient *kernel, tg_site *site, int number, tg_value *sums) {
    const tg_result *result = &kernel->formula->results.items[number];
    tg_site_store_where(site, &result->place,
                        tg_tile_cast(kernel->generator->builder, sums, result->value->dtype), NULL);
}

static tg_value *add_turned(const gradient *kernel, tg_value *a, tg_value *b, tg_value *sums) {
    tg_builder *builder = kernel->generator->builder;
    a = tg_attention_round(kernel->generator, a, b);
    return tg_tile_dot(builder, tg_tile_transpose(builder, a, (int8_t[]){1, 0}), b, sums);
}

// `sums` are those of the keys and of the values.
static void visit_tile(const gradient *kernel, const tg_score_tile *tile, tg_value **sums) {
    tg_generator *generator = kernel->generator;
    tg_builder *builder = generator->builder;
    const tg_formula *formula = kernel->formula;
    const tg_attention_gradient *own = &formula->gradient;
    tg_site *site = tg_score_site(tile);
    tg_value *zeros = tg_generate_zeros(generator, kernel->dtype, site->shape);

    tg_value *queries = tg_side_read(tile->batch, formula->scores.a, tile->queries, kernel->head);
    site->values[formula->scores.result->id] =
        tg_tile_dot(builder, queries, kernel->turned_keys, zeros);
    tg_value *weights = tg_mask_evaluate(tile, formula->mask, site, formula->product.a, 0);
    tg_value *of_output =
        tg_side_read(tile->batch, own->of_weights.a, tile->queries, kernel->columns);
    sums[1] = add_turned(kernel, weights, of_output, sums[1]);

    site->values[formula->product.a->id] = weights;
    site->values[own->of_weights.result->id] =
        tg_tile_dot(builder, of_output, kernel->turned_values, zeros);
    tg_value *of_scores =
        tg_attention_round(generator, tg_site_evaluate(site, own->of_scores), queries);
    sums[0] = add_turned(kernel, of_scores, queries, sums[0]);

    tg_value *keys = tg_side_read(tile->batch, formula->scores.b, tile->keys, kernel->head);
    site = tg_side_cross(tile->batch, tile->queries, kernel->head);
    store(kernel, site, OF_QUERIES,
          tg_tile_dot(builder, of_scores, keys, tg_site_evaluate(site, formula->stored)));
}

// Loops over the heads that share the keys, and over tiles of some of their queries.
typedef struct query_loops {
    tg_op *heads;
    tg_op *tiles;
    tg_site *head;
    tg_side queries;
} query_loops;

static query_loops begin_queries(const gradient *kernel, tg_block queries, tg_value **carried,
                                 int count) {
    tg_generator *generator = kernel->generator;
    const tg_axes *sharers = &kernel->formula->gradient.sharers;
    tg_block heads = {tg_tile_index(generator->builder, 0), tg_generate_extent(generator, sharers)};
    query_loops loops = {.heads = tg_generate_begin_carrying(generator, heads, 1, carried, count),
                         .head = tg_site_inside(kernel->batch, TG_SCALAR)};
    tg_site_fix(loops.head, sharers, tg_tile_loop_index(loops.heads));
    loops.tiles =
        tg_generate_begin_carrying(generator, queries, kernel->query_tile, carried, count);
    loops.queries = (tg_side){&kernel->formula->rows, tg_tile_loop_index(loops.tiles),
                              kernel->query_tile, TG_EDGE_ZERO};
    return loops;
}

static void end_queries(const gradient *kernel, const query_loops *loops, tg_value **carried) {
    tg_generate_end_carrying(kernel->generator, loops->tiles, carried);
    tg_generate_end_carrying(kernel->generator, loops->heads, carried);
}

static void clear_queries(const gradient *kernel) {
    tg_generator *generator = kernel->generator;
    tg_block all = {tg_tile_index(generator->builder, 0),
                    tg_generate_extent(generator, &kernel->formula->rows)};
    query_loops loops = begin_queries(kernel, all, NULL, 0);
    tg_site *site = tg_side_cross(loops.head, loops.queries, kernel->head);
    store(kernel, site, OF_QUERIES, tg_generate_zeros(generator, kernel->dtype, site->shape));
    end_queries(kernel, &loops, NULL);
}

static void compute_keys(gradient *kernel) {
    tg_generator *generator = kernel->generator;
    const tg_formula *formula = kernel->formula;
    kernel->turned_keys =
        tg_side_read(kernel->batch, formula->scores.b, kernel->head, kernel->keys);
    kernel->turned_values =
        tg_side_read(kernel->batch, formula->product.b, kernel->columns, kernel->keys);
    tg_site *sites[] = {tg_side_cross(kernel->batch, kernel->keys, kernel->head),
                        tg_side_cross(kernel->batch, kernel->keys, kernel->columns)};
    tg_value *sums[] = {tg_generate_zeros(generator, kernel->dtype, sites[0]->shape),
                        tg_generate_zeros(generator, kernel->dtype, sites[1]->shape)};

    tg_block queries = tg_mask_queries_of(kernel->batch, formula->mask,
                                          tg_side_positions(kernel->batch, kernel->keys));
    query_loops loops = begin_queries(kernel, queries, sums, 2);
    tg_score_tile tile = {loops.head, loops.queries, kernel->keys,
                          tg_tile_index(generator->builder, 0), .query_axis = 0};
    tg_value *before[] = {sums[0], sums[1]};
    tg_op *visit = tg_mask_begin_visit(&tile, formula->mask);
    visit_tile(kernel, &tile, sums);
    tg_mask_end_visit(generator->builder, visit, before, sums, 2);
    end_queries(kernel, &loops, sums);
    store(kernel, sites[0], OF_KEYS, sums[0]);
    store(kernel, sites[1], OF_VALUES, sums[1]);
}

void tg_generate_attention_gradient(tg_generator *generator) {
    tg_builder *builder = generator->builder;
    const tg_formula *formula = generator->formula;
    const tg_axes *parts = &formula->gradient.parts;
    const tg_axes *keys = &formula->product.depth;
    tg_dtype stored = formula->scores.b->dtype;
    gradient kernel = {
        .generator = generator,
        .formula = formula,
        .dtype = formula->scores.result->dtype,
        .batch = tg_site_begin(generator),
        .head = tg_side_of_head(generator, &formula->scores.depth, stored),
        .columns = tg_side_of_head(generator, &formula->columns, stored),
    };
    tg_group_block block = {.rows = QUERY_TILE, .depth = KEY_TILE};
    if (tg_target_has_groups(generator->target)) {
        block = tg_group_block_of_attention_gradient(generator->target, stored,
                                                     kernel.head.length + kernel.columns.length);
    }
    kernel.query_tile = block.rows;

    tg_size batches = tg_generate_elements(generator, &formula->batch);
    tg_site_fix(kernel.batch, &formula->batch, tg_generate_grid_axis(generator, batches));
    tg_value *part = tg_generate_grid_axis(generator, tg_generate_elements(generator, parts));
    tg_site_fix(kernel.batch, parts, part);
    clear_queries(&kernel);

    // The parts take tiles in turn, which shares out a causal mask evenly.
    tg_op *loop = tg_tile_begin_for(
        builder, tg_generate_times(generator, part, block.depth),
        tg_generate_extent(generator, keys),
        tg_generate_times(generator, tg_generate_extent(generator, parts), block.depth), NULL, 0);
    kernel.keys = tg_side_of(generator, keys, tg_tile_loop_index(loop), block.depth);
    compute_keys(&kernel);
    tg_generate_end_loop(generator, loop, NULL);
    tg_generate_declare_alias(generator);

    tg_size queries = tg_size_mul(tg_generate_elements(generator, &formula->gradient.sharers),
                                  tg_generate_elements(generator, &formula->rows));
    tg_attention_estimate(
        generator,
        tg_size_mul(tg_size_mul(batches, queries), tg_generate_elements(generator, keys)),
        tg_generate_constant(generator, 3 * kernel.head.length + 2 * kernel.columns.length));
}
