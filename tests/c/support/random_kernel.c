// Random statements, control flow and grids.
#include "base/integer.h"
#include "support/random_kernel_parts.h"

enum {
    MAX_DEPTH = 3,
    MAX_CARRIED = 4
};

static void observe_value(generator *g) {
    tg_shape shape = random_shape(g);
    random_observe(g, random_value(g, random_dtype(g, TG_KIND_ANY), shape), false);
}

static void observe_approximation(generator *g) {
    tg_math math = (tg_math)between(TG_RSQRT, TG_MATH_COUNT - 1);
    tg_dtype dtype = random_dtype(g, TG_KIND_FLOAT);
    tg_shape shape = random_shape(g);
    tg_value *operands[2];
    for (int i = 0; i < tg_math_describe(math)->arity; i++) {
        operands[i] = random_settled(g, dtype, shape);
    }
    random_observe(g, tg_tile_math(g->b, math, operands), true);
}

static void report(generator *g) {
    tg_shape shape = one_in(2) ? TG_SCALAR : random_shape(g);
    tg_value *values[2];
    for (int i = 0; i < 2; i++) {
        values[i] = random_settled(g, random_dtype(g, TG_KIND_ANY), i == 0 ? shape : TG_SCALAR);
    }
    int count = (int)between(0, 2);
    if (one_in(3)) {
        tg_tile_print(g->b, "\"{}\" and %s {}\\", values, count);
        return;
    }
    tg_value *condition = random_value(g, TG_BOOL, shape);
    tg_value *is_excused = tg_tile_cast(g->b, random_known(g, !one_in(5)), TG_BOOL);
    tg_tile_check(g->b, tg_tile_binary(g->b, TG_OR, condition, is_excused), "{} is not {}", values,
                  count);
}

static void control(generator *g) {
    tg_shape shape = random_shape(g);
    random_observe(g, random_control(g, random_dtype(g, TG_KIND_ANY), shape), false);
}

static void statement(generator *g) {
    enum {
        PLAIN = 7
    };

    static void (*const statements[])(generator *g) = {
        observe_value, observe_value,    observe_approximation, observe_approximation,
        random_store,  random_update,    random_update,         random_store,
        control,       control,          random_copy,           random_scratch,
        report,        random_semaphore, random_prefetch,
    };
    g->b->location.line++;
    statements[between(0, (g->is_plain ? PLAIN : TG_COUNT_OF(statements)) - 1)](g);
}

typedef struct carried {
    int count;
    tg_value *values[MAX_CARRIED + 1];
} carried;

// Fills an open region, and gives the next values of `present`. They are often one another's.
static carried fill_region(generator *g, tg_value *const *present, const carried *types,
                           tg_value *counter) {
    generator outer = *g;
    if (counter) {
        TG_PUSH(g->arena, &g->counters, counter);
    }
    for (int i = 0; present && i < types->count; i++) {
        TG_PUSH(g->arena, &g->values, present[i]);
    }
    while (g->fuel > 0 && one_in(g->is_plain ? 6 : 2)) {
        g->fuel--;
        statement(g);
    }
    carried next = *types;
    for (int i = 0; i < next.count; i++) {
        tg_type type = tg_type_of(types->values[i]);
        tg_value *other = present ? present[(i + 1) % next.count] : NULL;
        if (other && tg_value_has_type(other, &type) && one_in(2)) {
            next.values[i] = other;
        } else {
            next.values[i] = random_value(g, type.dtype, type.shape);
        }
        if (present && type.shape.rank == 2 && type.shape.extents[0] == type.shape.extents[1] &&
            one_in(2)) {
            next.values[i] = tg_tile_transpose(g->b, next.values[i], (int8_t[]){1, 0});
        }
        if (present && one_in(2)) {
            next.values[i] =
                tg_tile_binary(g->b, random_reduction(type.dtype), present[i], next.values[i]);
        }
    }
    g->values.count = outer.values.count;
    g->counters.count = outer.counters.count;
    g->roots.count = outer.roots.count;
    return next;
}

static tg_op *begin_for(generator *g, const carried *initial) {
    tg_value *lower = one_in(2) ? tg_tile_index(g->b, 0) : random_index(g, -2, 2);
    tg_value *upper = tg_tile_binary(g->b, TG_ADD, lower, random_known(g, between(-1, 4)));
    tg_value *step = random_known(g, one_in(2) ? 1 : between(-1, 3));
    return tg_tile_begin_for(g->b, lower, upper, step, initial->values, initial->count);
}

static tg_value **make_for(generator *g, const carried *initial) {
    tg_op *loop = begin_for(g, initial);
    tg_value **parameters = loop->regions[0].parameters.items;
    carried next = fill_region(g, parameters + 1, initial, parameters[0]);
    return tg_tile_end(g->b, loop, next.values, next.count);
}

// It carries a count after the values.
static tg_value **make_while(generator *g, carried initial) {
    int count = initial.count;
    initial.values[count] = random_known(g, 0);
    tg_op *loop = tg_tile_begin_while(g->b, initial.values, count + 1);
    tg_value **parameters = loop->regions[0].parameters.items;
    tg_value *goes_on =
        tg_tile_binary(g->b, TG_LT, parameters[count], random_known(g, between(0, 3)));
    if (one_in(3)) {
        tg_value *any = tg_tile_reduce(g->b, TG_OR, tg_tile_cast(g->b, parameters[0], TG_BOOL),
                                       (1U << parameters[0]->shape.rank) - 1);
        goes_on = tg_tile_binary(g->b, TG_AND, goes_on, any);
    }
    tg_tile_next(g->b, loop, &goes_on, 1);
    parameters = loop->regions[1].parameters.items;
    carried next = fill_region(g, parameters, &initial, parameters[count]);
    next.values[count] = tg_tile_binary(g->b, TG_ADD, parameters[count], tg_tile_index(g->b, 1));
    return tg_tile_end(g->b, loop, next.values, count + 1);
}

static tg_value **make_if(generator *g, const carried *types) {
    tg_op *branch = tg_tile_begin_if(g->b, random_value(g, TG_BOOL, TG_SCALAR));
    carried yields = fill_region(g, NULL, types, NULL);
    tg_tile_next(g->b, branch, yields.values, yields.count);
    yields = one_in(3) ? *types : fill_region(g, NULL, types, NULL);
    return tg_tile_end(g->b, branch, yields.values, yields.count);
}

// Loops around a dot, as in a matmul.
static tg_value *accumulate(generator *g, tg_value *sum, int loops) {
    if (loops == 0) {
        return random_dot(g, sum);
    }
    generator outer = *g;
    tg_op *loop = begin_for(g, &(carried){1, {sum}});
    TG_PUSH(g->arena, &g->counters, tg_tile_loop_index(loop));
    sum = accumulate(g, tg_tile_loop_carried(loop, 0), loops - 1);
    g->values.count = outer.values.count;
    g->counters.count = outer.counters.count;
    g->roots.count = outer.roots.count;
    return tg_tile_end(g->b, loop, &sum, 1)[0];
}

tg_value *random_control(generator *g, tg_dtype dtype, tg_shape shape) {
    if (g->b->open.count > MAX_DEPTH) {
        return random_load(g, dtype, shape, false);
    }
    if (shape.rank >= 2 && dtype != TG_BOOL && one_in(4)) {
        tg_value *sum = random_small(g, dtype, shape);
        return accumulate(g, sum, (int)between(1, 2));
    }
    carried initial = {.count = one_in(2) ? 1 : (int)between(2, MAX_CARRIED - 1)};
    for (int i = 0; i < initial.count; i++) {
        if (i > 0 && one_in(3)) {
            dtype = random_dtype(g, TG_KIND_ANY);
            shape = random_shape(g);
        }
        initial.values[i] = random_value(g, dtype, shape);
    }
    tg_value **results = one_in(2)   ? make_for(g, &initial)
                         : one_in(2) ? make_while(g, initial)
                                     : make_if(g, &initial);
    for (int i = 1; i < initial.count; i++) {
        TG_PUSH(g->arena, &g->values, results[i]);
        if (!g->is_plain && one_in(2)) {
            random_observe(g, results[i], false);
        }
    }
    return results[0];
}

static void declare_grid(generator *g, bool is_ordered) {
    for (int64_t count = one_in(2) ? 0 : between(1, 3); count > 0; count--) {
        tg_grid_axis axis = {.extent = one_in(30) ? 0 : between(1, count == 1 ? 3 : 2)};
        axis.is_ordered = one_in(2) || is_ordered;
        if (one_in(3)) {
            TG_PUSH(g->arena, &g->result.arguments, axis.extent);
            axis.argument = tg_tile_declare_argument(g->b);
            axis.extent = TG_DYNAMIC;
        }
        TG_PUSH(g->arena, &g->counters, tg_tile_program_id(g->b, tg_tile_declare_axis(g->b, axis)));
    }
}

test_kernel_case test_random_kernel(tg_arena *arena, bool is_plain, bool is_ordered) {
    static const int64_t extents[] = {1,  2,  3,  4,  5,  6,  7,  8,  9,  12,
                                      13, 15, 16, 17, 24, 31, 32, 33, 48, 67};
    generator g = {.arena = arena, .b = tg_tile_begin(arena, "random"), .is_plain = is_plain};
    g.b->location = (tg_location){"random.py", 1};
    // Whole vectors take paths of their own through emitters.
    bool has_whole_vectors = one_in(4);
    for (int i = 0; i < 3; i++) {
        g.extents[i] = extents[between(0, TG_COUNT_OF(extents) / (i == 0 ? 2 : 1) - 1)];
        g.extents[i] = has_whole_vectors ? (i == 0 ? 8 : 16) << between(0, 1) : g.extents[i];
        g.dtypes[i] = one_in(3) ? TG_F32 : (tg_dtype)between(0, TG_DTYPE_COUNT - 1);
    }
    declare_grid(&g, is_ordered);
    for (int64_t count = is_plain ? 1 + one_in(3) : between(1, 4); count > 0; count--) {
        g.fuel = (int)between(1, 9);
        statement(&g);
    }
    g.result.kernel = g.b->kernel;
    return g.result;
}
