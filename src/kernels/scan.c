// Running sums and products. A tile of columns carries its total down the rows, so the elements are
// combined in their own order.
#include "kernels/sequence.h"

enum {
    ROW_CYCLES = 4 // Each row waits for the one before it.
};

void tg_generate_scan(tg_generator *generator) {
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

    tg_value *identity =
        tg_tile_constant(builder, scan->dtype, tg_math_identity(scan->math, scan->dtype));
    tg_op *rows =
        tg_generate_begin_loop(generator, NULL, tg_generate_extent(generator, &formula->rows), 1,
                               tg_tile_broadcast(builder, identity, line->shape));
    tg_site *row = tg_sequence_at(line, &formula->rows, tg_tile_loop_index(rows));
    tg_value *total = tg_tile_binary(builder, scan->math, tg_tile_loop_carried(rows, 0),
                                     tg_site_evaluate(row, scan->operands[0]));
    tg_sequence_store(row, total);
    tg_generate_end_loop(generator, rows, total);
    tg_generate_end_loop(generator, batch, NULL);

    tg_size row_count = tg_size_mul(tg_generate_elements(generator, &formula->batch), length);
    generator->result.cycles = tg_size_add(
        tg_generate_cycles(generator, tg_generate_elements(generator, &formula->spanned)),
        tg_size_times(row_count, ROW_CYCLES));
}
