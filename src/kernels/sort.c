// The positions of the greatest elements of each line, by a heap that lives in the result.
//
// The heap holds the best positions so far with the worst on top, where most candidates lose at
// once. At the end it is sorted in place. So any count and length need no scratch.
//
// A heap gives a group nothing to share out but the search for the next candidate. So where the
// line is short or much of it is wanted, a group counts for each candidate those that beat it.
#include "kernels/sequence.h"
#include "kernels/spread.h"

enum {
    CANDIDATE_CYCLES = 4,
    RESULT_CYCLES = 200,
    COUNTS_PER_RESULT = 512, // A group takes about as long over so many steps as over one sift.
};

typedef struct candidate {
    tg_value *position;
    tg_value *key;
} candidate;

static candidate candidate_at(const tg_site *line, tg_value *position) {
    tg_generator *generator = line->generator;
    tg_site *site = tg_sequence_at(line, &generator->formula->reduced, position);
    return (candidate){position, tg_site_evaluate(site, tg_sequence_operand(generator, 0))};
}

static candidate load_slot(const tg_site *line, tg_value *slot) {
    const tg_formula *formula = line->generator->formula;
    return candidate_at(
        line, tg_site_evaluate(tg_sequence_at(line, &formula->rows, slot), formula->stored));
}

static void store_slot(const tg_site *line, tg_value *slot, tg_value *position) {
    tg_sequence_store(tg_sequence_at(line, &line->generator->formula->rows, slot), position);
}

// With NaN below all numbers.
static tg_value *is_less(tg_builder *builder, tg_value *a, tg_value *b) {
    return tg_tile_binary(builder, TG_AND, tg_tile_binary(builder, TG_EQ, b, b),
                          tg_tile_unary(builder, TG_NOT, tg_tile_binary(builder, TG_LE, b, a)));
}

static tg_value *is_worse(tg_builder *builder, candidate a, candidate b) {
    tg_value *is_later = tg_tile_binary(builder, TG_LT, b.position, a.position);
    tg_value *is_at_most = tg_tile_unary(builder, TG_NOT, is_less(builder, b.key, a.key));
    return tg_tile_binary(builder, TG_OR, is_less(builder, a.key, b.key),
                          tg_tile_binary(builder, TG_AND, is_later, is_at_most));
}

static tg_value *first_child(tg_generator *generator, tg_value *slot) {
    return tg_generate_plus(generator, tg_generate_times(generator, slot, 2), 1);
}

// Of a slot that has a child, in a heap of `size`.
static candidate worse_child(const tg_site *line, tg_value *slot, tg_value *size,
                             tg_value **out_slot) {
    tg_generator *generator = line->generator;
    tg_builder *builder = generator->builder;
    tg_value *left = first_child(generator, slot);
    tg_value *right = tg_generate_min(generator, tg_generate_plus(generator, left, 1),
                                      tg_generate_plus(generator, size, -1));
    candidate a = load_slot(line, left);
    candidate b = load_slot(line, right);
    tg_value *is_left = is_worse(builder, a, b);
    *out_slot = tg_tile_ternary(builder, TG_SELECT, is_left, left, right);
    return (candidate){tg_tile_ternary(builder, TG_SELECT, is_left, a.position, b.position),
                       tg_tile_ternary(builder, TG_SELECT, is_left, a.key, b.key)};
}

// Puts `item` into the free slot `hole`, or as far below it as it belongs.
static void sift_down(const tg_site *line, tg_value *hole, candidate item, tg_value *size) {
    tg_builder *builder = line->generator->builder;
    tg_op *loop =
        tg_tile_begin_while(builder, (tg_value *[]){hole, tg_tile_number(builder, TG_BOOL, 1)}, 2);
    tg_value *const *tested = loop->regions[0].parameters.items;
    tg_value *has_child =
        tg_tile_binary(builder, TG_LT, first_child(line->generator, tested[0]), size);
    tg_value *goes_on = tg_tile_binary(builder, TG_AND, tested[1], has_child);
    tg_tile_next(builder, loop, &goes_on, 1);

    hole = loop->regions[1].parameters.items[0];
    tg_value *below = NULL;
    candidate child = worse_child(line, hole, size, &below);
    tg_value *sinks = is_worse(builder, child, item);
    store_slot(line, hole, child.position); // The item overwrites this if it stays.
    tg_value *next[] = {tg_tile_ternary(builder, TG_SELECT, sinks, below, hole), sinks};
    store_slot(line, tg_tile_end(builder, loop, next, 2)[0], item.position);
}

// Opens a loop from `end` - 1 down to 0.
static tg_op *begin_countdown(tg_generator *generator, tg_value *end, tg_value **out_index) {
    tg_op *loop = tg_generate_begin_loop(generator, NULL, end, 1, NULL);
    *out_index = tg_tile_binary(generator->builder, TG_SUB, tg_generate_plus(generator, end, -1),
                                tg_tile_loop_index(loop));
    return loop;
}

static void make_heap(const tg_site *line, tg_value *size) {
    tg_value *slot = NULL;
    tg_op *loop = begin_countdown(line->generator, size, &slot);
    sift_down(line, slot, candidate_at(line, slot), size);
    tg_generate_end_loop(line->generator, loop, NULL);
}

static tg_value *beats_top(const tg_site *line, tg_value *key) {
    tg_builder *builder = line->generator->builder;
    return is_less(builder, load_slot(line, tg_tile_index(builder, 0)).key, key);
}

static void offer(const tg_site *line, tg_value *position, tg_value *size) {
    tg_builder *builder = line->generator->builder;
    candidate item = candidate_at(line, position);
    tg_op *if_better = tg_tile_begin_if(builder, beats_top(line, item.key));
    sift_down(line, tg_tile_index(builder, 0), item, size);
    tg_tile_end(builder, if_better, NULL, 0);
}

static void offer_the_rest(const tg_site *line, tg_value *size) {
    tg_generator *generator = line->generator;
    const tg_axes *candidates = &generator->formula->reduced;
    if (tg_target_has_groups(generator->target)) {
        tg_search search = tg_search_begin(line, candidates, size, NULL);
        tg_search_narrow(
            &search,
            beats_top(line, tg_site_evaluate(search.site, tg_sequence_operand(generator, 0))));
        offer(line, tg_tile_loop_index(search.positions), size);
        tg_search_end(&search, NULL);
        return;
    }
    tg_op *loop =
        tg_generate_begin_loop(generator, size, tg_generate_extent(generator, candidates), 1, NULL);
    offer(line, tg_tile_loop_index(loop), size);
    tg_generate_end_loop(generator, loop, NULL);
}

static void sort_heap(const tg_site *line, tg_value *size) {
    tg_value *top = tg_tile_index(line->generator->builder, 0);
    tg_value *last = NULL;
    tg_op *loop = begin_countdown(line->generator, size, &last);
    candidate item = load_slot(line, last);
    store_slot(line, last, load_slot(line, top).position);
    sift_down(line, top, item, last);
    tg_generate_end_loop(line->generator, loop, NULL);
}

static void sort_by_heap(const tg_site *line, tg_value *size) {
    make_heap(line, size);
    offer_the_rest(line, size);
    sort_heap(line, size);
}

static tg_value *count_better(const tg_site *line, candidate tile) {
    tg_generator *generator = line->generator;
    tg_builder *builder = generator->builder;
    tg_op *rivals = tg_generate_begin_loop(
        generator, NULL, tg_generate_extent(generator, &generator->formula->reduced), 1,
        tg_generate_zeros(generator, TG_I64, tile.key->shape));
    tg_value *loses = is_worse(builder, tile, candidate_at(line, tg_tile_loop_index(rivals)));
    return tg_generate_end_loop(generator, rivals,
                                tg_generate_add(generator, tg_tile_loop_carried(rivals, 0),
                                                tg_tile_cast(builder, loses, TG_I64)));
}

// No two candidates are equal, so each one's count is a slot of its own.
static void sort_by_counting(const tg_site *line, int64_t width, tg_value *size) {
    tg_generator *generator = line->generator;
    tg_builder *builder = generator->builder;
    const tg_formula *formula = generator->formula;
    tg_op *tiles = tg_generate_begin_loop(
        generator, NULL, tg_generate_extent(generator, &formula->reduced), width, NULL);
    tg_site *site = tg_site_inside(line, TG_SHAPE(width));
    tg_site_span(site, &formula->reduced, tg_tile_loop_index(tiles), 0, TG_EDGE_ZERO);
    candidate tile = {
        tg_generate_add(generator, tg_tile_iota(builder, TG_I64, site->shape, 0),
                        tg_tile_loop_index(tiles)),
        tg_site_evaluate(site, tg_sequence_operand(generator, 0)),
    };
    tg_value *slots = count_better(line, tile);
    tg_value *is_taken =
        tg_site_mask(site, tg_tile_binary(builder, TG_LT, slots, size), (tg_scalar){0});
    tg_site_store_where(tg_sequence_at(line, &formula->rows, slots),
                        &formula->results.items[0].place, tile.position, is_taken);
    tg_generate_end_loop(generator, tiles, NULL);
}

static void sort_in_group(tg_generator *generator, tg_value *size) {
    const tg_formula *formula = generator->formula;
    tg_builder *builder = generator->builder;
    tg_size length = tg_generate_elements(generator, &formula->reduced);
    int64_t width = tg_spread_cover(length, tg_spread_points(generator->target));
    tg_size steps =
        tg_size_mul(tg_size_ceil_div(length, tg_generate_constant(generator, width)), length);
    tg_size affordable =
        tg_size_times(tg_generate_elements(generator, &formula->rows), COUNTS_PER_RESULT);
    tg_site *line = tg_sequence_at(
        tg_site_begin(generator), &formula->batch,
        tg_generate_grid_axis(generator, tg_generate_elements(generator, &formula->batch)));

    tg_value *counts = tg_generate_argument(generator, tg_size_less(steps, affordable));
    tg_op *choice = tg_tile_begin_if(builder, tg_tile_cast(builder, counts, TG_BOOL));
    sort_by_counting(line, width, size);
    tg_tile_next(builder, choice, NULL, 0);
    sort_by_heap(line, size);
    tg_tile_end(builder, choice, NULL, 0);
}

void tg_generate_sort(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    tg_builder *builder = generator->builder;
    tg_size length = tg_generate_elements(generator, &formula->reduced);
    tg_value *size = tg_generate_extent(generator, &formula->rows);

    tg_op *if_any =
        tg_tile_begin_if(builder, tg_tile_binary(builder, TG_LT, tg_tile_index(builder, 0), size));
    if (tg_target_has_groups(generator->target)) {
        sort_in_group(generator, size);
    } else {
        tg_op *batch = tg_sequence_begin_batch(generator, length);
        sort_by_heap(
            tg_sequence_at(tg_site_begin(generator), &formula->batch, tg_tile_loop_index(batch)),
            size);
        tg_generate_end_loop(generator, batch, NULL);
    }
    tg_tile_end(builder, if_any, NULL, 0);
    tg_generate_declare_alias(generator);

    tg_size of_line =
        tg_size_add(tg_size_times(length, CANDIDATE_CYCLES),
                    tg_size_times(tg_generate_elements(generator, &formula->rows), RESULT_CYCLES));
    generator->result.cycles =
        tg_size_mul(tg_generate_elements(generator, &formula->batch), of_line);
}
