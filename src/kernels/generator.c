#include "kernels/generator.h"

#include "base/integer.h"

static const struct {
    const char *name;
    void (*generate)(tg_generator *generator);
    void (*generate_for_groups)(tg_generator *generator); // NULL if the same one serves.
} families[] = {
    [TG_FAMILY_MAP] = {"map", tg_generate_map, NULL},
    [TG_FAMILY_ROWS] = {"rows", tg_generate_rows, NULL},
    [TG_FAMILY_WINDOWS] = {"windows", tg_generate_windows, NULL},
    [TG_FAMILY_MATMUL] = {"matmul", tg_generate_matmul, NULL},
    [TG_FAMILY_STAGED] = {"staged", tg_generate_staged, tg_generate_group_matmul},
    [TG_FAMILY_WINOGRAD] = {"winograd", tg_generate_winograd, NULL},
    [TG_FAMILY_WINOGRAD_GRADIENT] = {"winograd_gradient", tg_generate_winograd_gradient, NULL},
    [TG_FAMILY_ATTENTION] = {"attention", tg_generate_attention, NULL},
    [TG_FAMILY_ATTENTION_GRADIENT] = {"attention_gradient", tg_generate_attention_gradient, NULL},
    [TG_FAMILY_PACK] = {"pack", tg_generate_pack, NULL},
    [TG_FAMILY_SCATTER] = {"scatter", tg_generate_scatter, NULL},
    [TG_FAMILY_SCAN] = {"scan", tg_generate_scan, NULL},
    [TG_FAMILY_SORT] = {"sort", tg_generate_sort, NULL},
    [TG_FAMILY_PHILOX] = {"philox", tg_generate_philox, NULL},
};

const char *tg_kernels_family_name(tg_family family) {
    return families[family].name;
}

tg_generated tg_kernels_generate(tg_arena *arena, tg_size_pool *sizes, const tg_target *target,
                                 const tg_formula *formula) {
    tg_generator generator = {.arena = arena,
                              .sizes = sizes,
                              .target = target,
                              .formula = formula,
                              .builder = tg_tile_begin(arena, families[formula->family].name)};
    generator.result.kernel = generator.builder->kernel;
    generator.result.product_flops = tg_size_constant(sizes, 0);
    if (tg_target_has_groups(target) && families[formula->family].generate_for_groups) {
        families[formula->family].generate_for_groups(&generator);
    } else {
        families[formula->family].generate(&generator);
    }
    return generator.result;
}

int tg_generate_lanes(const tg_target *target, tg_dtype dtype) {
    return (int)tg_max(1, target->vector_bytes / (dtype == TG_F64 ? 8 : 4));
}

tg_size tg_generate_constant(tg_generator *generator, int64_t value) {
    return tg_size_constant(generator->sizes, value);
}

tg_size tg_generate_elements(tg_generator *generator, const tg_axes *axes) {
    tg_size product = tg_generate_constant(generator, 1);
    for (int i = 0; i < axes->count; i++) {
        product = tg_size_mul(product, generator->formula->extents[axes->at[i]]);
    }
    return product;
}

bool tg_generate_divides(int64_t factor, tg_size size) {
    return tg_size_is(tg_size_mod(size, tg_size_plus(tg_size_times(size, 0), factor)), 0);
}

static int declare_argument(tg_generator *generator, tg_size size) {
    TG_PUSH(generator->arena, &generator->result.arguments, size);
    return tg_tile_declare_argument(generator->builder);
}

tg_value *tg_generate_argument(tg_generator *generator, tg_size size) {
    return tg_tile_argument(generator->builder, declare_argument(generator, size),
                            tg_size_is_nonnegative(size));
}

// Where the number of an argument or a buffer is kept. It is -1 at first.
static int *declared_number(tg_generator *generator, const void *owner, int64_t part) {
    int64_t key[] = {(int64_t)(intptr_t)owner, part};
    int *number = tg_map_get(&generator->declared, key, sizeof key);
    if (!number) {
        number = TG_NEW(generator->arena, int, 1);
        *number = -1;
        tg_map_put(generator->arena, &generator->declared, key, sizeof key, number);
    }
    return number;
}

tg_value *tg_generate_argument_of(tg_generator *generator, const void *owner, int64_t part,
                                  tg_size size) {
    int *number = declared_number(generator, owner, part);
    if (*number < 0) {
        *number = declare_argument(generator, size);
    }
    return tg_tile_argument(generator->builder, *number, tg_size_is_nonnegative(size));
}

tg_value *tg_generate_extent(tg_generator *generator, const tg_axes *axes) {
    if (axes->count == 0) {
        return tg_tile_index(generator->builder, 1);
    }
    return tg_generate_argument_of(generator, generator, tg_axes_set(axes),
                                   tg_generate_elements(generator, axes));
}

tg_value *tg_generate_buffer(tg_generator *generator, const tg_place *place, tg_dtype dtype,
                             bool is_written) {
    int *number = declared_number(generator, place, 0);
    if (*number < 0) {
        TG_PUSH(generator->arena, &generator->result.buffers, place->buffer);
        *number = tg_tile_declare_buffer(generator->builder, dtype, is_written);
    }
    return tg_tile_buffer(generator->builder, *number, TG_SCALAR, NULL);
}

void tg_generate_declare_alias(tg_generator *generator) {
    int written = generator->formula->results.items[0].place.buffer;
    int group = -1;
    for (int i = 0; i < generator->result.buffers.count; i++) {
        if (generator->result.buffers.items[i] == written) {
            group = group < 0 ? i : group;
            generator->builder->kernel->buffers.items[i].alias_group = group;
        }
    }
}

tg_value *tg_generate_grid_axis(tg_generator *generator, tg_size extent) {
    tg_grid_axis axis = {.extent = TG_DYNAMIC, .argument = declare_argument(generator, extent)};
    return tg_tile_program_id(generator->builder, tg_tile_declare_axis(generator->builder, axis));
}

tg_block tg_generate_block(tg_generator *generator, const tg_axes *axes, tg_size length) {
    tg_value *number = tg_generate_grid_axis(
        generator, tg_size_ceil_div(tg_generate_elements(generator, axes), length));
    tg_value *size = tg_generate_argument(generator, length);
    tg_value *first = tg_generate_mul(generator, number, size);
    return (tg_block){first, tg_generate_min(generator, tg_generate_add(generator, first, size),
                                             tg_generate_extent(generator, axes))};
}

tg_value *tg_generate_add(tg_generator *generator, tg_value *a, tg_value *b) {
    return tg_tile_binary(generator->builder, TG_ADD, a, b);
}

tg_value *tg_generate_plus(tg_generator *generator, tg_value *a, int64_t b) {
    return tg_generate_add(generator, a, tg_tile_index(generator->builder, b));
}

tg_value *tg_generate_sub(tg_generator *generator, tg_value *a, tg_value *b) {
    return tg_tile_binary(generator->builder, TG_SUB, a, b);
}

tg_value *tg_generate_div(tg_generator *generator, tg_value *a, tg_value *b) {
    return tg_tile_binary(generator->builder, TG_DIV, a, b);
}

tg_value *tg_generate_ceil_div(tg_generator *generator, tg_value *a, int64_t b) {
    return tg_generate_div(generator, tg_generate_plus(generator, a, b - 1),
                           tg_tile_index(generator->builder, b));
}

tg_value *tg_generate_mul(tg_generator *generator, tg_value *a, tg_value *b) {
    return tg_tile_binary(generator->builder, TG_MUL, a, b);
}

tg_value *tg_generate_times(tg_generator *generator, tg_value *a, int64_t b) {
    return tg_generate_mul(generator, a, tg_tile_index(generator->builder, b));
}

tg_value *tg_generate_min(tg_generator *generator, tg_value *a, tg_value *b) {
    return tg_tile_binary(generator->builder, TG_MIN, a, b);
}

tg_value *tg_generate_max(tg_generator *generator, tg_value *a, tg_value *b) {
    return tg_tile_binary(generator->builder, TG_MAX, a, b);
}

tg_value *tg_generate_select(tg_generator *generator, tg_value *condition, tg_value *if_true,
                             tg_value *if_false) {
    return tg_tile_ternary(generator->builder, TG_SELECT, condition, if_true, if_false);
}

tg_value *tg_generate_zeros(tg_generator *generator, tg_dtype dtype, tg_shape shape) {
    return tg_tile_broadcast(generator->builder, tg_tile_number(generator->builder, dtype, 0),
                             shape);
}

tg_value *tg_generate_identities(tg_generator *generator, const tg_expression *reduction,
                                 tg_shape shape) {
    tg_value *identity = tg_tile_constant(generator->builder, reduction->dtype,
                                          tg_math_identity(reduction->math, reduction->dtype));
    return tg_tile_broadcast(generator->builder, identity, shape);
}

tg_op *tg_generate_begin_loop(tg_generator *generator, tg_value *lower, tg_value *upper,
                              int64_t step, tg_value *initial) {
    tg_builder *builder = generator->builder;
    return tg_tile_begin_for(builder, lower ? lower : tg_tile_index(builder, 0), upper,
                             tg_tile_index(builder, step), &initial, initial != NULL);
}

tg_value *tg_generate_end_loop(tg_generator *generator, tg_op *loop, tg_value *next) {
    tg_value **results = tg_tile_end(generator->builder, loop, &next, next != NULL);
    return next ? results[0] : NULL;
}

tg_op *tg_generate_begin_carrying(tg_generator *generator, tg_block range, int64_t step,
                                  tg_value **values, int count) {
    tg_builder *builder = generator->builder;
    tg_op *loop = tg_tile_begin_for(builder, range.first, range.end, tg_tile_index(builder, step),
                                    values, count);
    for (int i = 0; i < count; i++) {
        values[i] = tg_tile_loop_carried(loop, i);
    }
    return loop;
}

void tg_generate_end_carrying(tg_generator *generator, tg_op *loop, tg_value **values) {
    int count = loop->regions[0].parameters.count - 1;
    tg_value **results = tg_tile_end(generator->builder, loop, values, count);
    for (int i = 0; i < count; i++) {
        values[i] = results[i];
    }
}

bool tg_generate_is_heavy(const tg_generator *generator) {
    enum {
        HEAVY_COST = 16
    };

    int64_t cost = 0;
    TG_FOR_EACH (item, &generator->formula->expressions) {
        cost += (*item)->kind == TG_EXPRESSION_MATH ? tg_math_describe((*item)->math)->cost : 0;
    }
    return generator->formula->results.count > 1 || cost >= HEAVY_COST;
}

tg_size tg_generate_cycles(tg_generator *generator, tg_size points) {
    enum {
        ACCESS_COST = 4
    };

    int64_t cost = (int64_t)ACCESS_COST * generator->formula->results.count;
    TG_FOR_EACH (item, &generator->formula->expressions) {
        const tg_expression *expression = *item;
        cost += expression->kind == TG_EXPRESSION_MATH   ? tg_math_describe(expression->math)->cost
                : expression->kind == TG_EXPRESSION_LOAD ? ACCESS_COST
                                                         : 0;
    }
    return tg_size_div(
        tg_size_times(points, cost),
        tg_generate_constant(generator, 2 * (int64_t)tg_generate_lanes(generator->target, TG_F32)));
}
