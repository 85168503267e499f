#include "kernels/site.h"

// A place at a site: an offset, and a window for each coordinate that takes even steps.
typedef struct address {
    tg_value *offset; // A scalar, or a tile for what is not a window.
    int count;
    const tg_coordinate *windows[TG_MAX_RANK];
    tg_value *strides[TG_MAX_RANK];
} address;

tg_site *tg_site_begin(tg_generator *generator) {
    tg_site *site = TG_NEW(generator->arena, tg_site, 1);
    site->generator = generator;
    site->values = TG_NEW(generator->arena, tg_value *, generator->formula->expressions.count);
    return site;
}

tg_site *tg_site_inside(const tg_site *outer, tg_shape shape) {
    tg_generator *generator = outer->generator;
    tg_site *site = tg_site_begin(generator);
    site->shape = shape;
    TG_FOR_EACH (coordinate, &outer->coordinates) {
        TG_PUSH(generator->arena, &site->coordinates, *coordinate);
    }
    TG_FOR_EACH (limit, &outer->limits) {
        TG_PUSH(generator->arena, &site->limits, *limit);
    }
    for (int i = 0; i < generator->formula->expressions.count; i++) {
        tg_value *value = outer->values[i];
        bool is_tile = value && value->shape.rank > 0;
        site->values[i] = is_tile ? tg_tile_broadcast(generator->builder, value, shape) : value;
    }
    return site;
}

void tg_site_span(tg_site *site, const tg_axes *axes, tg_value *start, int tile_axis,
                  tg_edge edge) {
    TG_PUSH(site->generator->arena, &site->coordinates,
            (tg_coordinate){.axes = *axes, .start = start, .tile_axis = tile_axis, .edge = edge});
}

void tg_site_fix(tg_site *site, const tg_axes *axes, tg_value *position) {
    tg_site_span(site, axes, position, TG_NO_AXIS, TG_EDGE_NONE);
}

void tg_site_limit(tg_site *site, const tg_axes *axes, tg_value *end) {
    TG_PUSH(site->generator->arena, &site->limits, (tg_limit){tg_axes_set(axes), end});
}

tg_value *tg_site_end(const tg_site *site, const tg_axes *axes) {
    TG_FOR_EACH (limit, &site->limits) {
        if (limit->axis_set && limit->axis_set == tg_axes_set(axes)) {
            return limit->end;
        }
    }
    return tg_generate_extent(site->generator, axes);
}

tg_edge tg_site_edge(tg_generator *generator, const tg_axes *axes, int64_t width,
                     tg_edge otherwise) {
    const tg_formula *formula = generator->formula;
    const tg_axes *cut = formula->ragged.cuts_depth ? &formula->product.depth : &formula->rows;
    bool is_ragged = formula->ragged.sizes && tg_axes_set(axes) & tg_axes_set(cut);
    return !is_ragged && tg_generate_divides(width, tg_generate_elements(generator, axes))
               ? TG_EDGE_NONE
               : otherwise;
}

static tg_value *position_of(tg_site *site, const tg_coordinate *coordinate) {
    if (coordinate->tile_axis == TG_NO_AXIS) {
        return coordinate->start;
    }
    return tg_generate_add(
        site->generator,
        tg_tile_iota(site->generator->builder, TG_I64, site->shape, coordinate->tile_axis),
        coordinate->start);
}

static tg_value *below(tg_generator *generator, tg_value *position, tg_value *extent) {
    return tg_generate_min(
        generator, position,
        tg_generate_add(generator, extent, tg_tile_index(generator->builder, -1)));
}

static tg_value *stride_of(tg_generator *generator, const tg_affine *affine, int axis) {
    tg_size step = affine->steps[axis];
    if (!step || tg_size_is(step, 1)) {
        return tg_tile_index(generator->builder, step != NULL);
    }
    return tg_generate_argument_of(generator, affine, 1 + axis, step);
}

// How many of `axes`, from the last, `affine` steps through evenly.
static int even_run(const tg_formula *formula, const tg_affine *affine, const tg_axes *axes) {
    int first = axes->count - 1;
    while (first > 0 && tg_formula_joins(formula, affine, axes->at[first - 1], axes->at[first])) {
        first--;
    }
    return axes->count - first;
}

// Takes `position` apart into one digit for each even run of the axes.
static tg_value *offset_at(tg_generator *generator, const tg_affine *affine, tg_axes axes,
                           tg_value *position) {
    tg_value *stride = stride_of(generator, affine, axes.at[axes.count - 1]);
    tg_axes run = {0};
    int outer = axes.count - even_run(generator->formula, affine, &axes);
    for (int i = outer; i < axes.count; i++) {
        tg_axes_append(&run, axes.at[i]);
    }
    axes.count = outer;
    if (outer == 0) {
        return tg_generate_mul(generator, position, stride);
    }

    tg_value *extent = tg_generate_extent(generator, &run);
    tg_value *quotient = tg_tile_binary(generator->builder, TG_DIV, position, extent);
    tg_value *digit = tg_tile_binary(generator->builder, TG_SUB, position,
                                     tg_generate_mul(generator, quotient, extent));
    return tg_generate_add(generator, offset_at(generator, affine, axes, quotient),
                           tg_generate_mul(generator, digit, stride));
}

static tg_value *evaluate(tg_site *site, const tg_expression *expression);

static tg_value *indexed_offset(tg_site *site, const tg_affine *affine) {
    tg_generator *generator = site->generator;
    tg_builder *builder = generator->builder;
    tg_value *limit = tg_generate_argument_of(generator, affine, -2, affine->index_limit);
    tg_value *index =
        below(generator, tg_tile_cast(builder, evaluate(site, affine->index), TG_I64), limit);
    return tg_generate_mul(generator, tg_generate_max(generator, index, tg_tile_index(builder, 0)),
                           stride_of(generator, affine, TG_INDEXED_AXIS));
}

typedef enum purpose {
    FOR_POSITION,
    FOR_LOAD,
    FOR_STORE
} purpose;

static bool is_even(const tg_generator *generator, const tg_affine *affine, const tg_axes *axes) {
    return axes->count == 0 || even_run(generator->formula, affine, axes) == axes->count;
}

static tg_value *gathered_offset(tg_site *site, const tg_affine *affine,
                                 const tg_coordinate *coordinate, purpose use) {
    tg_generator *generator = site->generator;
    if (coordinate->settled == affine) {
        return coordinate->offsets;
    }
    tg_value *position = position_of(site, coordinate);
    if (use == FOR_LOAD && coordinate->edge != TG_EDGE_NONE) {
        position = below(generator, position, tg_site_end(site, &coordinate->axes));
    }
    return offset_at(generator, affine, coordinate->axes, position);
}

void tg_site_settle(tg_site *site, const tg_expression *load) {
    const tg_affine *affine = &load->place.affine;
    TG_FOR_EACH (coordinate, &site->coordinates) {
        if (coordinate->tile_axis == TG_NO_AXIS ||
            is_even(site->generator, affine, &coordinate->axes)) {
            continue;
        }
        tg_site line = *site;
        for (int axis = 0; axis < line.shape.rank; axis++) {
            line.shape.extents[axis] = axis == coordinate->tile_axis ? line.shape.extents[axis] : 1;
        }
        coordinate->offsets =
            tg_tile_broadcast(site->generator->builder,
                              gathered_offset(&line, affine, coordinate, FOR_LOAD), site->shape);
        coordinate->settled = affine;
    }
}

static void add_coordinate(tg_site *site, const tg_affine *affine, const tg_coordinate *coordinate,
                           purpose use, address *result) {
    tg_generator *generator = site->generator;
    const tg_axes *axes = &coordinate->axes;
    bool steps_evenly = is_even(generator, affine, axes);
    bool moves = axes->count > 0 && (!steps_evenly || affine->steps[axes->at[0]]);
    bool is_tiled = coordinate->tile_axis != TG_NO_AXIS;
    bool is_window = moves && steps_evenly && is_tiled &&
                     (use == FOR_STORE || (use == FOR_LOAD && coordinate->edge != TG_EDGE_REPEAT));
    // A store that is no window still needs one, of stride 0, to end where the axes do.
    if (is_window || (use == FOR_STORE && coordinate->edge != TG_EDGE_NONE)) {
        result->windows[result->count] = coordinate;
        result->strides[result->count++] =
            is_window ? stride_of(generator, affine, axes->at[axes->count - 1])
                      : tg_tile_index(generator->builder, 0);
    }
    if (moves && !is_window) {
        result->offset = tg_generate_add(generator, result->offset,
                                         gathered_offset(site, affine, coordinate, use));
    }
}

static address address_of(tg_site *site, const tg_affine *affine, purpose use) {
    tg_generator *generator = site->generator;
    bool is_plain = use == FOR_POSITION && tg_size_is(affine->offset, 0);
    address result = {
        .offset = is_plain ? tg_tile_index(generator->builder, 0)
                           : tg_generate_argument_of(generator, affine, -1, affine->offset)};
    TG_FOR_EACH (coordinate, &site->coordinates) {
        add_coordinate(site, affine, coordinate, use, &result);
    }
    if (affine->steps[TG_INDEXED_AXIS]) {
        result.offset = tg_generate_add(generator, result.offset, indexed_offset(site, affine));
    }
    return result;
}

// The first axis of its ref is the offset, and the others are the windows.
static tg_access access_of(tg_site *site, const tg_place *place, tg_dtype dtype, purpose use) {
    tg_generator *generator = site->generator;
    tg_builder *builder = generator->builder;
    address where = address_of(site, &place->affine, use);
    tg_access access = {.indices = {where.offset}, .axes = {TG_NO_AXIS}, .trusted = 1};
    tg_value *extents[TG_MAX_RANK] = {tg_tile_index(builder, INT64_MAX)};
    tg_value *strides[TG_MAX_RANK] = {tg_tile_index(builder, 1)};
    for (int i = 0; i < where.count; i++) {
        const tg_coordinate *window = where.windows[i];
        extents[1 + i] = tg_site_end(site, &window->axes);
        strides[1 + i] = where.strides[i];
        access.indices[1 + i] = window->start;
        access.axes[1 + i] = (int8_t)window->tile_axis;
        access.trusted |= window->edge == TG_EDGE_NONE ? 2U << i : 0;
    }
    tg_value *buffer = tg_generate_buffer(generator, place, dtype, use == FOR_STORE);
    access.ref = tg_tile_view_strided(builder, buffer, tg_tile_index(builder, 0), 1 + where.count,
                                      extents, strides);
    return access;
}

static tg_value *load(tg_site *site, const tg_expression *expression) {
    tg_generator *generator = site->generator;
    tg_builder *builder = generator->builder;
    const tg_affine *affine = &expression->place.affine;
    tg_access access = access_of(site, &expression->place, expression->dtype, FOR_LOAD);
    // No index is in range of an empty axis, however it is clamped.
    if (affine->index && !tg_size_is_nonnegative(tg_size_plus(affine->index_limit, -1))) {
        access.mask =
            tg_tile_binary(builder, TG_LT, tg_tile_index(builder, 0),
                           tg_generate_argument_of(generator, affine, -2, affine->index_limit));
    }
    bool is_scalar = access.ref->shape.rank == 1 && access.indices[0]->shape.rank == 0;
    return tg_tile_load(builder, access, is_scalar ? TG_SCALAR : site->shape);
}

static tg_value *compute(tg_site *site, const tg_expression *expression) {
    tg_builder *builder = site->generator->builder;
    tg_value *operands[3] = {0};
    switch (expression->kind) {
    case TG_EXPRESSION_CONSTANT:
        return tg_tile_constant(builder, expression->dtype, expression->constant);
    case TG_EXPRESSION_POSITION:
        return address_of(site, &expression->place.affine, FOR_POSITION).offset;
    case TG_EXPRESSION_LOAD:
        return load(site, expression);
    case TG_EXPRESSION_CAST:
        return tg_tile_cast(builder, evaluate(site, expression->operands[0]), expression->dtype);
    case TG_EXPRESSION_BITCAST:
        return tg_tile_bitcast(builder, evaluate(site, expression->operands[0]), expression->dtype);
    case TG_EXPRESSION_MATH:
        for (int i = 0; i < expression->operand_count; i++) {
            operands[i] = evaluate(site, expression->operands[i]);
        }
        return tg_tile_math(builder, expression->math, operands);
    default:
        tg_arena_fail(builder->arena, TG_INTERNAL,
                      "a formula uses a product or a reduction outside its loops");
    }
}

static tg_value *evaluate(tg_site *site, const tg_expression *expression) {
    if (!site->values[expression->id]) {
        site->values[expression->id] = compute(site, expression);
    }
    return site->values[expression->id];
}

tg_value *tg_site_evaluate(tg_site *site, const tg_expression *expression) {
    return tg_tile_broadcast(site->generator->builder, evaluate(site, expression), site->shape);
}

tg_value *tg_site_mask(tg_site *site, tg_value *x, tg_scalar outside) {
    tg_builder *builder = site->generator->builder;
    TG_FOR_EACH (coordinate, &site->coordinates) {
        if (coordinate->edge == TG_EDGE_NONE) {
            continue;
        }
        tg_value *inside = tg_tile_binary(builder, TG_LT, position_of(site, coordinate),
                                          tg_site_end(site, &coordinate->axes));
        x = tg_tile_ternary(builder, TG_SELECT, inside, x,
                            tg_tile_constant(builder, x->dtype, outside));
    }
    return x;
}

static void prefetch_run(tg_site *site, const tg_place *place, tg_dtype dtype, purpose use,
                         int64_t count) {
    tg_access access = access_of(site, place, dtype, use);
    for (int64_t column = 0; column < count; column += TG_CACHE_LINE / tg_dtype_bytes(dtype)) {
        tg_value *offset = tg_generate_plus(site->generator, access.indices[0], column);
        tg_tile_prefetch(site->generator->builder, access.ref, &offset);
    }
}

void tg_site_prefetch_load(tg_site *site, const tg_expression *load, int64_t count) {
    prefetch_run(site, &load->place, load->dtype, FOR_LOAD, count);
}

void tg_site_prefetch_result(tg_site *site, const tg_result *result, int64_t count) {
    if (!result->condition) {
        prefetch_run(site, &result->place, result->value->dtype, FOR_STORE, count);
    }
}

static void prefetch_place(tg_site *site, const tg_place *place, tg_dtype dtype, purpose use,
                           const tg_axes *rows, const tg_axes *columns, int64_t count) {
    const tg_size *steps = place->affine.steps;
    tg_size column_step = steps[columns->at[columns->count - 1]];
    if (!place->affine.index && steps[rows->at[rows->count - 1]] && column_step &&
        tg_size_is(column_step, 1)) {
        prefetch_run(site, place, dtype, use, count);
    }
}

void tg_site_prefetch(tg_site *site, const tg_axes *rows, const tg_axes *columns, int64_t count) {
    const tg_formula *formula = site->generator->formula;
    TG_FOR_EACH (item, &formula->expressions) {
        if ((*item)->kind == TG_EXPRESSION_LOAD) {
            prefetch_place(site, &(*item)->place, (*item)->dtype, FOR_LOAD, rows, columns, count);
        }
    }
    TG_FOR_EACH (result, &formula->results) {
        if (!result->condition) {
            prefetch_place(site, &result->place, result->value->dtype, FOR_STORE, rows, columns,
                           count);
        }
    }
}

void tg_site_store_where(tg_site *site, const tg_place *place, tg_value *value, tg_value *mask) {
    tg_access access = access_of(site, place, value->dtype, FOR_STORE);
    access.value = value;
    access.mask = mask;
    tg_tile_store(site->generator->builder, access);
}

void tg_site_finish_result(tg_site *site, const tg_result *result) {
    tg_builder *builder = site->generator->builder;
    tg_value *value = tg_site_evaluate(site, result->value);
    if (result->condition) {
        tg_value *holds = tg_site_mask(site, tg_site_evaluate(site, result->condition),
                                       (tg_scalar){.integer = 1});
        tg_tile_check(builder, holds, result->message, &value, 1);
        return;
    }
    tg_site_store_where(site, &result->place, value, NULL);
}

void tg_site_finish(tg_site *site) {
    TG_FOR_EACH (result, &site->generator->formula->results) {
        tg_site_finish_result(site, result);
    }
}
