#include "kernels/blocking.h"

#include "base/integer.h"

enum {
    MAX_ROWS = 12,       // Each row takes a general register for its address.
    MIN_BLOCK_TILES = 8, // Enough work on a panel to fetch the next one meanwhile.
    FEW_ROWS = 8,
    TALL_RATIO = 3, // Of rows to depth, above which the result's traffic outweighs b's.

    USUAL_COLUMNS = 256, // Stands in for an unknown number.
    PROGRAMS_PER_THREAD = 4,
    ENOUGH_PROGRAMS = 32, // For any machine, since parts must not depend on the threads.
};

// Each row of sums needs `vectors` registers. So does b, and a needs one.
int64_t tg_blocking_most_rows(const tg_target *target, int64_t vectors) {
    return tg_min(MAX_ROWS, (target->vector_registers - 1) / vectors - 1);
}

// The time of one step through a tile, in tenths of a multiply-add. Loads are partly hidden, and
// with fewer than eight sums the multipliers wait for each other.
static int64_t step_time(int64_t rows, int64_t vectors) {
    return 10 * tg_max(tg_max(rows * vectors, rows + vectors), 8) + 2 * (rows + 2 * vectors) +
           (rows > 8 ? 3 * (rows - 8) : 0);
}

int tg_kernels_panel_width(const tg_target *target, tg_dtype dtype, tg_size columns) {
    int64_t lanes = tg_generate_lanes(target, dtype);
    int64_t count = USUAL_COLUMNS;
    (void)tg_size_is_constant(columns, &count);
    int64_t best = 1;
    double best_time = 0;
    for (int64_t vectors = 1; vectors <= target->vector_registers / 8; vectors++) {
        int64_t rows = tg_blocking_most_rows(target, vectors);
        // Wide panels are also worth a little for the rows of a that they read less often.
        double time =
            (double)(tg_ceil_div(count, vectors * lanes) * (step_time(rows, vectors) + rows)) /
            (double)rows;
        if (vectors == 1 || time <= best_time * 1.02) {
            best = vectors;
            best_time = time;
        }
    }
    return (int)(best * lanes);
}

bool tg_kernels_prefer_unpacked(const tg_target *target, tg_dtype dtype, tg_size rows,
                                tg_size columns) {
    return tg_size_is_constant(rows, NULL) && tg_size_estimate(rows) <= FEW_ROWS &&
           tg_generate_divides(tg_kernels_panel_width(target, dtype, columns), columns);
}

int64_t tg_blocking_choose_rows(const tg_target *target, int64_t count, int64_t vectors) {
    int64_t best = tg_max(1, tg_min(count, tg_blocking_most_rows(target, vectors)));
    for (int64_t rows = best - 1; rows > 0; rows--) {
        // A lower tile must gain something, since each height is a kernel to compile.
        if (tg_ceil_div(count, rows) * step_time(rows, vectors) * 51 <
            tg_ceil_div(count, best) * step_time(best, vectors) * 50) {
            best = rows;
        }
    }
    return best;
}

tg_blocking tg_blocking_choose_tile(tg_generator *generator, tg_size run) {
    tg_blocking blocking = {0};
    const tg_formula *formula = generator->formula;
    const tg_target *target = generator->target;
    tg_dtype dtype = formula->product.result->dtype;
    tg_size rows = tg_generate_elements(generator, &formula->rows);
    blocking.columns = formula->panel_width
                           ? formula->panel_width
                           : tg_kernels_panel_width(
                                 target, dtype, tg_generate_elements(generator, &formula->columns));
    int64_t vectors = blocking.columns / tg_generate_lanes(target, dtype);
    int64_t most = tg_blocking_most_rows(target, vectors);
    blocking.may_have_few_rows =
        !tg_size_is_constant(rows, NULL) && tg_size_estimate(rows) < 4 * most;
    blocking.rows =
        blocking.may_have_few_rows
            ? tg_min(most, FEW_ROWS)
            : tg_blocking_choose_rows(target, tg_min(tg_size_estimate(rows), INT32_MAX), vectors);

    // Short steps are unrolled, so that the loop's own instructions stay a small part.
    blocking.depth_step = 1;
    while (blocking.depth_step * blocking.rows * vectors < 18 && blocking.depth_step < 4 &&
           tg_generate_divides(2 * blocking.depth_step, run)) {
        blocking.depth_step *= 2;
    }
    return blocking;
}

static tg_size round_up(tg_generator *generator, tg_size size, int64_t multiple) {
    return tg_size_times(tg_size_ceil_div(size, tg_generate_constant(generator, multiple)),
                         multiple);
}

// Blocks of a fill half of the cache, unless there would then be too few programs to share out.
static tg_size choose_blocks(tg_generator *generator, const tg_blocking *blocking,
                             tg_size tile_bytes) {
    const tg_target *target = generator->target;
    tg_size one = tg_generate_constant(generator, 1);
    tg_size fitting = tg_size_div(tg_generate_constant(generator, target->core_cache_bytes / 2),
                                  tg_size_max(tile_bytes, one));
    tg_size tiles_each = tg_size_min(
        tg_size_max(fitting, tg_generate_constant(generator, (int64_t)3 * MIN_BLOCK_TILES)),
        tg_generate_constant(generator, TG_MAX_BLOCK_TILES));
    tg_size for_cache = tg_size_ceil_div(blocking->tiles, tiles_each);

    tg_size others =
        tg_size_max(one, tg_size_mul(tg_generate_elements(generator, &generator->formula->batch),
                                     tg_size_div(blocking->panels, blocking->panels_each)));
    tg_size threads = tg_generate_constant(generator, target->threads);
    tg_size for_threads = tg_size_ceil_div(tg_size_times(threads, PROGRAMS_PER_THREAD), others);
    tg_size blocks = tg_size_max(for_cache, for_threads);
    // Among few programs, one left over is a large part of the time.
    tg_size programs = tg_size_mul(blocks, others);
    tg_size is_uneven = tg_size_mul(tg_size_less(programs, tg_size_times(threads, 16)),
                                    tg_size_min(one, tg_size_mod(programs, threads)));
    return tg_size_min(
        blocking->tiles,
        tg_size_select(is_uneven, round_up(generator, blocks, target->threads), blocks));
}

// The tiles of a block fetch the next chunk between them, at no more than a line for each step.
static tg_size choose_ahead_step(tg_generator *generator, const tg_blocking *blocking,
                                 int64_t element_bytes) {
    tg_size one = tg_generate_constant(generator, 1);
    tg_size tiles =
        tg_size_max(one, tg_size_div(blocking->tiles, tg_size_max(one, blocking->blocks)));
    tg_size line =
        tg_generate_constant(generator, TG_CACHE_LINE / element_bytes / blocking->depth_step);
    return tg_size_min(line,
                       tg_size_ceil_div(tg_generate_constant(generator, blocking->columns), tiles));
}

// Whether a is rows of plain memory, at least four times the size of a b that stays in the cache.
static bool streams_rows(tg_generator *generator, tg_size run, tg_size depth, tg_size b_bytes) {
    const tg_formula *formula = generator->formula;
    const tg_expression *a = formula->product.a;
    int64_t cache = generator->target->core_cache_bytes;
    tg_size elements = tg_size_mul(tg_generate_elements(generator, &formula->rows), depth);
    return a->kind == TG_EXPRESSION_LOAD && run == depth && formula->rows.count > 0 &&
           tg_formula_is_contiguous(formula, &a->place.affine, &formula->product.depth) &&
           tg_size_is_at_most(b_bytes, cache / 3) &&
           tg_size_estimate(elements) >= tg_size_estimate(b_bytes);
}

tg_blocking tg_blocking_choose(tg_generator *generator, tg_size run) {
    const tg_formula *formula = generator->formula;
    tg_blocking blocking = tg_blocking_choose_tile(generator, run);
    int64_t bytes = tg_dtype_bytes(formula->product.result->dtype);
    tg_size one = tg_generate_constant(generator, 1);
    tg_size depth = tg_generate_elements(generator, &formula->product.depth);

    // The cache holds the present chunk of the panel, the next one, and the rows that pass.
    int64_t deepest =
        tg_max(64, generator->target->core_cache_bytes * 5 / 16 / (blocking.columns * bytes));
    tg_size chunks =
        tg_size_max(one, tg_size_ceil_div(depth, tg_generate_constant(generator, deepest)));
    blocking.is_chunked =
        chunks != one &&
        !tg_size_is(tg_generate_elements(generator, &formula->rows), blocking.rows);
    blocking.chunk = tg_size_max(one, blocking.is_chunked
                                          ? round_up(generator, tg_size_ceil_div(depth, chunks), 16)
                                          : depth);

    blocking.tiles = tg_size_ceil_div(tg_generate_elements(generator, &formula->rows),
                                      tg_generate_constant(generator, blocking.rows));
    blocking.panels = tg_size_ceil_div(tg_generate_elements(generator, &formula->columns),
                                       tg_generate_constant(generator, blocking.columns));
    tg_size b_bytes = tg_size_times(tg_size_mul(depth, blocking.panels), blocking.columns * bytes);
    tg_size is_small = tg_size_mul(
        tg_size_less(b_bytes,
                     tg_generate_constant(generator, generator->target->core_cache_bytes / 3)),
        tg_size_less(tg_size_times(depth, TALL_RATIO),
                     tg_generate_elements(generator, &formula->rows)));
    blocking.panels_each = blocking.is_chunked
                               ? one
                               : tg_size_select(is_small, tg_size_max(one, blocking.panels), one);
    blocking.blocks =
        choose_blocks(generator, &blocking, tg_size_times(run, blocking.rows * bytes));
    blocking.streams_rows = !blocking.is_chunked && streams_rows(generator, run, depth, b_bytes);
    if (formula->panel_width && !blocking.streams_rows && !tg_size_is(blocking.tiles, 1)) {
        blocking.ahead_step = choose_ahead_step(generator, &blocking, bytes);
    }
    return blocking;
}

tg_size tg_blocking_count_parts(tg_size depth, int64_t least, int64_t programs) {
    tg_size zero = tg_size_times(depth, 0);
    int64_t most = tg_ceil_div(ENOUGH_PROGRAMS, tg_max(programs, 1));
    tg_size parts =
        tg_size_max(tg_size_div(depth, tg_size_plus(zero, least)), tg_size_plus(zero, 1));
    return most == 1 ? tg_size_plus(zero, 1) : tg_size_min(parts, tg_size_plus(zero, most));
}

tg_block tg_blocking_take_share(tg_generator *generator, tg_value *number, tg_size shares,
                                tg_size extent, int64_t unit) {
    tg_value *units = tg_generate_argument(
        generator, tg_size_ceil_div(extent, tg_generate_constant(generator, unit)));
    tg_value *count = tg_generate_argument(generator, shares);
    tg_value *ends[2];
    for (int i = 0; i < 2; i++) {
        tg_value *before =
            tg_generate_mul(generator, tg_generate_plus(generator, number, i), units);
        before = tg_generate_max(generator, tg_generate_div(generator, before, count),
                                 tg_tile_index(generator->builder, 0));
        ends[i] = tg_generate_times(generator, before, unit);
    }
    return (tg_block){ends[0],
                      tg_generate_min(generator, ends[1], tg_generate_argument(generator, extent))};
}

void tg_blocking_estimate(tg_generator *generator, tg_size batches) {
    const tg_formula *formula = generator->formula;
    tg_size rows = tg_generate_elements(generator, &formula->rows);
    // The groups of a ragged product share one product's work.
    batches = formula->ragged.sizes ? tg_generate_constant(generator, 1) : batches;
    tg_size weights =
        tg_size_mul(batches, tg_size_mul(tg_generate_elements(generator, &formula->product.depth),
                                         tg_generate_elements(generator, &formula->columns)));
    generator->result.product_flops = tg_size_times(tg_size_mul(weights, rows), 2);
    // Reading b costs about as much as multiplying it by two rows.
    tg_size multiplying = tg_size_div(tg_size_mul(weights, tg_size_plus(rows, 2)),
                                      tg_generate_constant(generator, 16));
    generator->result.cycles = tg_size_add(
        multiplying,
        tg_generate_cycles(generator, tg_generate_elements(generator, &formula->spanned)));
}
