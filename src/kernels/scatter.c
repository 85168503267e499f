// Combines updates into the rows that their indices name.
//
// A program owns a block of the result. It fills the block, goes through all the indices in order,
// and takes the updates that fall into it. So nothing is atomic, and the bits do not depend on the
// blocks or the threads. A group's block is one tile, which stays in registers meanwhile.
#include "kernels/sequence.h"
#include "kernels/spread.h"

enum {
    BLOCK_COLUMNS = 1024,
    BLOCKS_PER_THREAD = 4,
    // A block must have this many points for each index that it tests, and this many besides.
    POINTS_PER_INDEX = 16,
    BLOCK_POINTS = 1 << 14,
    NARROW_TILE = 1008,
    UPDATE_CYCLES = 10,
};

static tg_size count_block_rows(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    tg_size one = tg_generate_constant(generator, 1);
    tg_size rows = tg_generate_elements(generator, &formula->rows);
    tg_size updates = tg_generate_elements(generator, &formula->reduced);
    tg_size width = tg_size_min(tg_generate_elements(generator, &formula->columns),
                                tg_generate_constant(generator, BLOCK_COLUMNS));
    tg_size worthwhile =
        tg_size_div(tg_size_mul(tg_size_add(rows, updates), width),
                    tg_size_plus(tg_size_times(updates, POINTS_PER_INDEX), BLOCK_POINTS));
    tg_size wanted =
        tg_generate_constant(generator, (int64_t)BLOCKS_PER_THREAD * generator->target->threads);
    tg_size blocks = tg_size_max(tg_size_min(worthwhile, wanted), one);
    return tg_size_max(tg_size_ceil_div(rows, blocks), one);
}

static tg_op *begin_columns(tg_generator *generator, tg_block columns) {
    return tg_generate_begin_loop(generator, columns.first, columns.end,
                                  tg_sequence_tile_width(generator), NULL);
}

static void fill_site(tg_site *site) {
    tg_sequence_store(site, tg_site_evaluate(site, tg_sequence_operand(site->generator, 0)));
}

static void fill_rows(tg_generator *generator, tg_block rows, tg_block columns) {
    tg_op *down = tg_generate_begin_loop(generator, rows.first, rows.end, 1, NULL);
    tg_site *row = tg_sequence_at(tg_site_begin(generator), &generator->formula->rows,
                                  tg_tile_loop_index(down));
    tg_op *across = begin_columns(generator, columns);
    fill_site(tg_sequence_span_columns(row, tg_tile_loop_index(across)));
    tg_generate_end_loop(generator, across, NULL);
    tg_generate_end_loop(generator, down, NULL);
}

// Where a row is one element, vectors run along the rows. A block is then whole tiles.
static void fill_elements(tg_generator *generator, tg_block rows) {
    tg_op *loop = tg_generate_begin_loop(generator, rows.first, rows.end, NARROW_TILE, NULL);
    tg_site *site = tg_site_inside(tg_site_begin(generator), TG_SHAPE(NARROW_TILE));
    tg_site_span(site, &generator->formula->rows, tg_tile_loop_index(loop), 0, TG_EDGE_ZERO);
    fill_site(site);
    tg_generate_end_loop(generator, loop, NULL);
}

static void update_row(const tg_site *row, tg_block columns) {
    tg_generator *generator = row->generator;
    const tg_expression *scatter = generator->formula->results.items[0].value;
    tg_op *across = begin_columns(generator, columns);
    tg_site *site = tg_sequence_span_columns(row, tg_tile_loop_index(across));
    tg_value *value = tg_site_evaluate(site, scatter->operands[2]);
    if (scatter->math != TG_SELECT) {
        value = tg_tile_binary(generator->builder, scatter->math,
                               tg_site_evaluate(site, generator->formula->stored), value);
    }
    tg_sequence_store(site, value);
    tg_generate_end_loop(generator, across, NULL);
}

static tg_value *index_at(tg_site *site) {
    tg_value *index = tg_site_evaluate(site, tg_sequence_operand(site->generator, 1));
    return tg_tile_cast(site->generator->builder, index, TG_I64);
}

static tg_value *is_inside(tg_builder *builder, tg_value *index, tg_block rows) {
    return tg_tile_binary(builder, TG_AND, tg_tile_binary(builder, TG_LE, rows.first, index),
                          tg_tile_binary(builder, TG_LT, index, rows.end));
}

static void take_updates(tg_generator *generator, tg_block rows, tg_block columns) {
    const tg_formula *formula = generator->formula;
    tg_builder *builder = generator->builder;
    tg_op *loop = tg_generate_begin_loop(generator, NULL,
                                         tg_generate_extent(generator, &formula->reduced), 1, NULL);
    tg_site *update =
        tg_sequence_at(tg_site_begin(generator), &formula->reduced, tg_tile_loop_index(loop));
    tg_value *index = index_at(update);
    tg_op *if_owned = tg_tile_begin_if(builder, is_inside(builder, index, rows));
    update_row(tg_sequence_at(update, &formula->rows, index), columns);
    tg_tile_end(builder, if_owned, NULL, 0);
    tg_generate_end_loop(generator, loop, NULL);
}

static void scatter_in_memory(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    bool is_narrow = formula->columns.count == 0 && formula->rows.count > 0;
    tg_size tile_rows = tg_generate_constant(generator, is_narrow ? NARROW_TILE : 1);
    tg_size block_rows =
        tg_size_mul(tg_size_ceil_div(count_block_rows(generator), tile_rows), tile_rows);
    tg_block rows = tg_generate_block(generator, &formula->rows, block_rows);
    tg_block columns = {tg_tile_index(generator->builder, 0), tg_tile_index(generator->builder, 1)};
    if (is_narrow) {
        fill_elements(generator, rows);
    } else {
        columns = tg_generate_block(generator, &formula->columns,
                                    tg_generate_constant(generator, BLOCK_COLUMNS));
        fill_rows(generator, rows, columns);
    }
    take_updates(generator, rows, columns);
    tg_generate_declare_alias(generator);
}

static tg_value *update_tile(const tg_site *tile, tg_block rows, tg_value *update,
                             tg_value *block) {
    tg_generator *generator = tile->generator;
    tg_builder *builder = generator->builder;
    const tg_axes *updates = &generator->formula->reduced;
    const tg_expression *scatter = generator->formula->results.items[0].value;
    tg_value *index = index_at(tg_sequence_at(tg_site_begin(generator), updates, update));
    tg_op *if_owned = tg_tile_begin_if(builder, is_inside(builder, index, rows));

    tg_value *value = tg_site_evaluate(tg_sequence_at(tile, updates, update), scatter->operands[2]);
    if (scatter->math != TG_SELECT) {
        value = tg_tile_binary(builder, scatter->math, block, value);
    }
    tg_value *row = tg_tile_cast(builder, tg_generate_sub(generator, index, rows.first), TG_I32);
    tg_value *is_hit =
        tg_tile_binary(builder, TG_EQ, tg_tile_iota(builder, TG_I32, tile->shape, 0), row);
    tg_value *updated = tg_tile_ternary(builder, TG_SELECT, is_hit, value, block);
    tg_tile_next(builder, if_owned, &updated, 1);
    return tg_tile_end(builder, if_owned, &block, 1)[0];
}

static void scatter_in_registers(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    tg_shape shape =
        tg_spread_tile(generator->target, tg_generate_elements(generator, &formula->rows),
                       tg_generate_elements(generator, &formula->columns), INT64_MAX);
    tg_site *tile = tg_site_inside(tg_site_begin(generator), shape);
    tg_block rows = {.first = tg_spread_over_grid(tile, &formula->rows, 0)};
    rows.end = tg_generate_plus(generator, rows.first, shape.extents[0]);
    tg_spread_over_grid(tile, &formula->columns, 1);

    tg_value *block =
        tg_site_evaluate(tg_site_inside(tile, shape), tg_sequence_operand(generator, 0));
    tg_search search = tg_search_begin(tg_site_begin(generator), &formula->reduced, NULL, block);
    tg_search_narrow(&search, is_inside(generator->builder, index_at(search.site), rows));
    block = update_tile(tile, rows, tg_tile_loop_index(search.positions),
                        tg_tile_loop_carried(search.positions, 0));
    tg_sequence_store(tile, tg_search_end(&search, block));
}

void tg_generate_scatter(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    if (tg_target_has_groups(generator->target)) {
        scatter_in_registers(generator);
    } else {
        scatter_in_memory(generator);
    }
    tg_size updates = tg_generate_elements(generator, &formula->reduced);
    tg_size points =
        tg_size_mul(tg_size_add(tg_generate_elements(generator, &formula->rows), updates),
                    tg_generate_elements(generator, &formula->columns));
    generator->result.cycles =
        tg_size_add(tg_generate_cycles(generator, points), tg_size_times(updates, UPDATE_CYCLES));
}
