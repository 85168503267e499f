// Combines updates into the rows that their indices name.
//
// A program owns a block of the result. It fills the block, goes through all the indices in order,
// and takes the updates that fall into it. So nothing is atomic, and the bits do not depend on the
// blocks or the threads.
#include "kernels/sequence.h"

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

static void take_updates(tg_generator *generator, tg_block rows, tg_block columns) {
    const tg_formula *formula = generator->formula;
    tg_builder *builder = generator->builder;
    tg_op *loop = tg_generate_begin_loop(generator, NULL,
                                         tg_generate_extent(generator, &formula->reduced), 1, NULL);
    tg_site *update =
        tg_sequence_at(tg_site_begin(generator), &formula->reduced, tg_tile_loop_index(loop));
    tg_value *index =
        tg_tile_cast(builder, tg_site_evaluate(update, tg_sequence_operand(generator, 1)), TG_I64);
    tg_op *if_owned = tg_tile_begin_if(
        builder, tg_tile_binary(builder, TG_AND, tg_tile_binary(builder, TG_LE, rows.first, index),
                                tg_tile_binary(builder, TG_LT, index, rows.end)));
    update_row(tg_sequence_at(update, &formula->rows, index), columns);
    tg_tile_end(builder, if_owned, NULL, 0);
    tg_generate_end_loop(generator, loop, NULL);
}

void tg_generate_scatter(tg_generator *generator) {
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
    tg_sequence_declare_alias(generator);

    tg_size updates = tg_generate_elements(generator, &formula->reduced);
    tg_size points =
        tg_size_mul(tg_size_add(tg_generate_elements(generator, &formula->rows), updates),
                    tg_generate_elements(generator, &formula->columns));
    generator->result.cycles =
        tg_size_add(tg_generate_cycles(generator, points), tg_size_times(updates, UPDATE_CYCLES));
}
