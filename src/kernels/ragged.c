#include "kernels/ragged.h"

// The size of a group that starts at `first`, along axes of `extent`.
static tg_value *size_of(tg_generator *generator, tg_value *group, tg_value *first,
                         tg_value *extent) {
    tg_builder *builder = generator->builder;
    tg_site *site = tg_site_begin(generator);
    tg_site_fix(site, &generator->formula->batch, group);
    tg_value *size =
        tg_tile_cast(builder, tg_site_evaluate(site, generator->formula->ragged.sizes), TG_I64);
    return tg_generate_min(generator, tg_generate_max(generator, size, tg_tile_index(builder, 0)),
                           tg_generate_sub(generator, extent, first));
}

tg_block tg_ragged_depth_of(tg_generator *generator, tg_value *group) {
    tg_value *extent = tg_generate_extent(generator, &generator->formula->product.depth);
    tg_op *loop =
        tg_generate_begin_loop(generator, NULL, group, 1, tg_tile_index(generator->builder, 0));
    tg_value *first = tg_tile_loop_carried(loop, 0);
    first = tg_generate_end_loop(
        generator, loop,
        tg_generate_add(generator, first,
                        size_of(generator, tg_tile_loop_index(loop), first, extent)));
    return (tg_block){first,
                      tg_generate_add(generator, first, size_of(generator, group, first, extent))};
}

// Each group, and what is left after them, may end in a partial block.
tg_size tg_ragged_count_blocks(tg_generator *generator, int64_t most) {
    const tg_formula *formula = generator->formula;
    tg_size rows = tg_generate_elements(generator, &formula->rows);
    tg_size ends = tg_size_plus(tg_generate_elements(generator, &formula->batch), 1);
    return tg_size_min(rows,
                       tg_size_add(tg_size_div(rows, tg_generate_constant(generator, most)), ends));
}

// A search through the groups, which stays at the one that has the block.
enum {
    GROUP,
    FIRST_ROW,
    BLOCK, // Counted from that row.
    SEARCH_COUNT,
};

static void search(tg_generator *generator, int64_t most, tg_value **state) {
    tg_builder *builder = generator->builder;
    tg_value *zero = tg_tile_index(builder, 0);
    tg_block groups = {zero, tg_generate_extent(generator, &generator->formula->batch)};
    tg_op *loop = tg_generate_begin_carrying(generator, groups, 1, state, SEARCH_COUNT);
    tg_value *size = size_of(generator, state[GROUP], state[FIRST_ROW],
                             tg_generate_extent(generator, &generator->formula->rows));
    tg_value *steps[] = {[GROUP] = tg_tile_index(builder, 1),
                         [FIRST_ROW] = size,
                         [BLOCK] = tg_generate_ceil_div(generator, size, most)};
    tg_value *is_later = tg_tile_binary(builder, TG_LE, steps[BLOCK], state[BLOCK]);
    for (int i = 0; i < SEARCH_COUNT; i++) {
        state[i] = tg_tile_binary(builder, i == BLOCK ? TG_SUB : TG_ADD, state[i],
                                  tg_generate_select(generator, is_later, steps[i], zero));
    }
    tg_generate_end_carrying(generator, loop, state);
}

// The rows after the last group are taken as one more, with no depth.
tg_ragged_share tg_ragged_begin_block(tg_site *batch, tg_value *number, int64_t most,
                                      int64_t unit) {
    tg_generator *generator = batch->generator;
    tg_builder *builder = generator->builder;
    const tg_formula *formula = generator->formula;
    tg_value *zero = tg_tile_index(builder, 0);
    tg_value *state[] = {[GROUP] = zero, [FIRST_ROW] = zero, [BLOCK] = number};
    search(generator, most, state);

    tg_value *rows = tg_generate_extent(generator, &formula->rows);
    tg_op *branch =
        tg_tile_begin_if(builder, tg_tile_binary(builder, TG_LT, state[GROUP],
                                                 tg_generate_extent(generator, &formula->batch)));
    tg_value *own[] = {size_of(generator, state[GROUP], state[FIRST_ROW], rows),
                       tg_generate_extent(generator, &formula->product.depth)};
    tg_tile_next(builder, branch, own, 2);
    tg_value *rest[] = {tg_generate_sub(generator, rows, state[FIRST_ROW]), zero};
    tg_value **group = tg_tile_end(builder, branch, rest, 2);

    // A group's blocks are about equal.
    tg_value *blocks = tg_generate_max(generator, tg_generate_ceil_div(generator, group[0], most),
                                       tg_tile_index(builder, 1));
    tg_value *length = tg_generate_div(
        generator, tg_generate_add(generator, group[0], tg_generate_plus(generator, blocks, -1)),
        blocks);
    length = tg_generate_times(generator, tg_generate_ceil_div(generator, length, unit), unit);
    tg_value *first = tg_generate_add(generator, state[FIRST_ROW],
                                      tg_generate_mul(generator, state[BLOCK], length));
    tg_value *end = tg_generate_min(generator, tg_generate_add(generator, first, length),
                                    tg_generate_add(generator, state[FIRST_ROW], group[0]));
    tg_site_fix(batch, &formula->batch, state[GROUP]);
    tg_site_limit(batch, &formula->rows, end);
    return (tg_ragged_share){{first, end},
                             {zero, group[1]},
                             tg_tile_begin_if(builder, tg_tile_binary(builder, TG_LT, first, end))};
}
