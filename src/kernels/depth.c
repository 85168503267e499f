#include "kernels/depth.h"

tg_depth tg_depth_of(tg_generator *generator) {
    tg_depth depth = {.taps = generator->formula->product.depth, .is_whole = true};
    depth.first = tg_tile_index(generator->builder, 0);
    depth.end = tg_generate_extent(generator, &depth.taps);
    depth.run = tg_formula_take_run(generator->formula, &depth.taps);
    return depth;
}

static tg_op *begin_taps(tg_generator *generator, const tg_depth *depth, tg_value *initial) {
    if (depth->is_whole) {
        return tg_generate_begin_loop(generator, NULL, tg_generate_extent(generator, &depth->taps),
                                      1, initial);
    }
    tg_value *run = tg_generate_extent(generator, &depth->run);
    tg_value *reach = tg_generate_plus(generator, tg_generate_add(generator, depth->end, run), -1);
    return tg_generate_begin_loop(generator, tg_generate_div(generator, depth->first, run),
                                  tg_generate_div(generator, reach, run), 1, initial);
}

tg_depth_step tg_depth_begin(tg_generator *generator, const tg_depth *depth, int64_t length,
                             tg_value *initial) {
    tg_value *zero = tg_tile_index(generator->builder, 0);
    tg_depth_step step = {.tap = zero};
    if (depth->taps.count > 0) {
        step.taps = begin_taps(generator, depth, initial);
        step.tap = tg_tile_loop_index(step.taps);
        initial = initial ? tg_tile_loop_carried(step.taps, 0) : NULL;
    }

    tg_value *lower = zero;
    tg_value *upper = tg_generate_extent(generator, &depth->run);
    tg_value *before = tg_generate_mul(generator, step.tap, upper);
    if (!depth->is_whole) {
        lower = tg_generate_max(generator, tg_generate_sub(generator, depth->first, before), zero);
        upper = tg_generate_min(generator, tg_generate_sub(generator, depth->end, before), upper);
    }
    step.run = tg_generate_begin_loop(generator, lower, upper, length, initial);
    step.position = tg_generate_add(generator, before, tg_tile_loop_index(step.run));
    step.carried = initial ? tg_tile_loop_carried(step.run, 0) : NULL;
    return step;
}

tg_value *tg_depth_end(tg_generator *generator, const tg_depth_step *step, tg_value *next) {
    next = tg_generate_end_loop(generator, step->run, next);
    return step->taps ? tg_generate_end_loop(generator, step->taps, next) : next;
}

void tg_depth_span(tg_site *site, const tg_depth *depth, const tg_depth_step *step, int tile_axis,
                   tg_edge edge) {
    tg_site_fix(site, &depth->taps, step->tap);
    tg_site_span(site, &depth->run, tg_tile_loop_index(step->run), tile_axis, edge);
}
