// Running sums and products. A tile of columns carries its total down the rows, so the elements are
// combined in their own order. A group takes many rows at once, and combines those by doubling.
#include "kernels/sequence.h"
#include "kernels/spread.h"

enum {
    ROW_CYCLES = 4, // Each row waits for the one before it.
    GROUP_COLUMNS = 64,
};

static void scan_rows(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_expression *scan = formula->results.items[0].value;
    tg_builder *builder = generator->builder;
    tg_size width = tg_generate_constant(generator, tg_sequence_tile_width(generator));
    tg_size length = tg_generate_elements(generator, &formula->rows);

    tg_op *batch = tg_sequence_begin_batch(generator, tg_size_mul(length, width));
    tg_site *line =
        tg_sequence_at(tg_site_begin(generator), &formula->batch, tg_tile_loop_index(batch));
    line = tg_sequence_span_columns(line,
                                    tg_generate_block(generator, &formula->columns, width).first);

    tg_op *rows =
        tg_generate_begin_loop(generator, NULL, tg_generate_extent(generator, &formula->rows), 1,
                               tg_generate_identities(generator, scan, line->shape));
    tg_site *row = tg_sequence_at(line, &formula->rows, tg_tile_loop_index(rows));
    tg_value *total = tg_tile_binary(builder, scan->math, tg_tile_loop_carried(rows, 0),
                                     tg_site_evaluate(row, scan->operands[0]));
    tg_sequence_store(row, total);
    tg_generate_end_loop(generator, rows, total);
    tg_generate_end_loop(generator, batch, NULL);
}

static tg_value *slice_rows(tg_builder *builder, tg_value *x, int64_t first, int64_t count) {
    return tg_tile_slice(builder, x, (int64_t[]){first, 0}, (int64_t[]){1, 1},
                         TG_SHAPE(count, x->shape.extents[1]));
}

// After the step for a distance, each row holds the total of twice as many rows up to itself.
static tg_value *scan_tile(tg_generator *generator, const tg_expression *scan, tg_value *x) {
    tg_builder *builder = generator->builder;
    int64_t height = x->shape.extents[0];
    for (int64_t distance = 1; distance < height; distance *= 2) {
        tg_value *pieces[] = {
            tg_generate_identities(generator, scan, TG_SHAPE(distance, x->shape.extents[1])),
            slice_rows(builder, x, 0, height - distance),
        };
        x = tg_tile_binary(builder, scan->math, tg_tile_concatenate(builder, pieces, 2, 0), x);
    }
    return x;
}

static void scan_tiles(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    const tg_expression *scan = formula->results.items[0].value;
    tg_builder *builder = generator->builder;
    tg_shape shape =
        tg_spread_tile(generator->target, tg_generate_elements(generator, &formula->rows),
                       tg_generate_elements(generator, &formula->columns), GROUP_COLUMNS);
    int64_t height = shape.extents[0];
    tg_site *site = tg_site_inside(tg_site_begin(generator), shape);
    tg_site_fix(site, &formula->batch,
                tg_generate_grid_axis(generator, tg_generate_elements(generator, &formula->batch)));
    tg_spread_over_grid(site, &formula->columns, 1);

    tg_op *rows = tg_generate_begin_loop(
        generator, NULL, tg_generate_extent(generator, &formula->rows), height,
        tg_generate_identities(generator, scan, TG_SHAPE(1, shape.extents[1])));
    tg_site_span(site, &formula->rows, tg_tile_loop_index(rows), 0,
                 tg_site_edge(generator, &formula->rows, height, TG_EDGE_ZERO));
    tg_value *before = tg_tile_broadcast(builder, tg_tile_loop_carried(rows, 0), shape);
    tg_value *within = scan_tile(generator, scan, tg_site_evaluate(site, scan->operands[0]));
    tg_value *totals = tg_tile_binary(builder, scan->math, before, within);
    tg_sequence_store(site, totals);
    tg_generate_end_loop(generator, rows, slice_rows(builder, totals, height - 1, 1));
}

void tg_generate_scan(tg_generator *generator) {
    const tg_formula *formula = generator->formula;
    if (tg_target_has_groups(generator->target)) {
        scan_tiles(generator);
    } else {
        scan_rows(generator);
    }
    tg_size length = tg_generate_elements(generator, &formula->rows);
    tg_size row_count = tg_size_mul(tg_generate_elements(generator, &formula->batch), length);
    generator->result.cycles = tg_size_add(
        tg_generate_cycles(generator, tg_generate_elements(generator, &formula->spanned)),
        tg_size_times(row_count, ROW_CYCLES));
}
