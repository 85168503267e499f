// Random kernels in the manner of Pallas: narrow index arithmetic that may wrap around, checks and
// branches on it, blocks as views, and ordered grids. The passes must keep their results.
#include "support/kernel_case.h"
#include "test.h"
#include "tile/builder.h"

enum {
    ROWS = 24,
    COLUMNS = 8,
    MAX_DEPTH = 2,
};

typedef struct generator {
    tg_builder *b;
    tg_dtype dtype; // Of most arithmetic.
    tg_values ids;
    tg_values scalars; // Integers in scope.
    tg_value *input;
    tg_value *output;
    tg_value *scratch;
    tg_shape block;
} generator;

#define between test_random_between

static bool one_in(int count) {
    return between(1, count) == 1;
}

static tg_value *pick(const tg_values *values) {
    return values->items[between(0, values->count - 1)];
}

static tg_value *number(generator *g, int64_t value) {
    return tg_tile_constant(g->b, g->dtype, (tg_scalar){.integer = value});
}

static tg_value *condition(generator *g, tg_shape shape, int depth);

static tg_value *coordinate(generator *g, tg_shape shape) {
    int axis = (int)between(0, 1);
    if (one_in(2)) {
        return tg_tile_iota(g->b, g->dtype, shape, axis);
    }
    int64_t extent = shape.extents[axis];
    int64_t step = one_in(3) ? -1 : between(1, 2);
    tg_value *line = tg_tile_slice(g->b, tg_tile_iota(g->b, g->dtype, TG_SHAPE(2 * extent), 0),
                                   (int64_t[]){step < 0 ? extent : 0}, &step, TG_SHAPE(extent));
    line = tg_tile_reshape(g->b, line, TG_SHAPE(extent, 1));
    line = axis == 0 ? line : tg_tile_transpose(g->b, line, (int8_t[]){1, 0});
    return tg_tile_broadcast(g->b, line, shape);
}

static tg_value *integer(generator *g, tg_shape shape, int depth) {
    static const tg_math functions[] = {TG_ADD, TG_ADD, TG_ADD, TG_SUB, TG_MUL, TG_MUL, TG_DIV,
                                        TG_REM, TG_MIN, TG_MAX, TG_AND, TG_SHR, TG_NEG, TG_SELECT};
    if (depth == 0 || one_in(4)) {
        return shape.rank > 0 && one_in(2) ? coordinate(g, shape)
               : one_in(3) ? number(g, one_in(8) ? between(-128, 127) : between(-1, 8))
                           : tg_tile_cast(g->b, pick(&g->scalars), g->dtype);
    }
    tg_math math = functions[between(0, TG_COUNT_OF(functions) - 1)];
    tg_value *a = integer(g, shape, depth - 1);
    tg_value *b = integer(g, shape, depth - 1);
    return math == TG_SELECT ? tg_tile_ternary(g->b, math, condition(g, shape, depth - 1), a, b)
                             : tg_tile_math(g->b, math, (tg_value *[]){a, b});
}

static tg_value *condition(generator *g, tg_shape shape, int depth) {
    static const tg_math comparisons[] = {TG_LT, TG_LT, TG_LE, TG_LE, TG_EQ, TG_NE};
    if (depth > 0 && one_in(2)) {
        tg_value *a = condition(g, shape, depth - 1);
        tg_value *b = condition(g, shape, depth - 1);
        return tg_tile_binary(g->b, one_in(2) ? TG_AND : TG_OR, a,
                              one_in(3) ? tg_tile_unary(g->b, TG_NOT, b) : b);
    }
    tg_value *a = integer(g, shape, 1);
    if (one_in(10)) {
        return tg_tile_cast(g->b, a, TG_BOOL);
    }
    return tg_tile_binary(g->b, comparisons[between(0, 5)], a, integer(g, shape, 1));
}

static tg_value *position(generator *g, tg_shape shape, int depth) {
    return tg_tile_cast(g->b, integer(g, shape, depth), TG_I64);
}

// Mostly a multiple of a program id.
static tg_value *block_start(generator *g, int axis) {
    if (one_in(8)) {
        return position(g, TG_SCALAR, 2);
    }
    tg_value *id = one_in(8) ? pick(&g->ids) : g->ids.items[axis % g->ids.count];
    int64_t width = g->block.extents[axis] - one_in(8);
    return tg_tile_cast(
        g->b, tg_tile_binary(g->b, TG_MUL, tg_tile_cast(g->b, id, g->dtype), number(g, width)),
        TG_I64);
}

static tg_value *block_of(generator *g, tg_value *ref) {
    tg_value *starts[2];
    for (int axis = 0; axis < 2; axis++) {
        starts[axis] = block_start(g, axis);
    }
    return tg_tile_view_slice(g->b, ref, starts, (int64_t[]){1 + one_in(8), 1}, 0, g->block, NULL);
}

// No two elements of a store share a position.
static tg_access access_to(generator *g, tg_value *ref, bool is_store) {
    tg_access access = tg_tile_window(g->b, one_in(8) ? block_of(g, ref) : ref, NULL);
    for (int axis = 0; axis < 2; axis++) {
        if (one_in(6)) {
            access.indices[axis] = position(g, TG_SCALAR, 1);
        } else if (!is_store && one_in(3)) {
            tg_value *index = integer(g, g->block, 2);
            access.indices[axis] = tg_tile_cast(g->b, index, TG_I64);
            access.axes[axis] = one_in(4) ? access.axes[axis] : TG_NO_AXIS;
            if (one_in(2)) {
                access.mask = tg_tile_binary(g->b, TG_LT, index, number(g, between(1, COLUMNS)));
            }
        }
    }
    access.mask = one_in(6) ? condition(g, g->block, 1) : access.mask;
    return access;
}

static tg_value *load(generator *g) {
    tg_value *ref = one_in(2) ? g->input : one_in(2) ? g->output : g->scratch;
    return tg_tile_load(g->b, access_to(g, ref, false), g->block);
}

static void store(generator *g, tg_value *ref) {
    tg_access access = access_to(g, ref, true);
    tg_value *own = one_in(2) ? integer(g, g->block, 3) : condition(g, g->block, 2);
    access.value = tg_tile_binary(g->b, TG_ADD, load(g), tg_tile_cast(g->b, own, TG_I32));
    tg_tile_store(g->b, access);
}

static void statements(generator *g, int depth);

static void inner_statements(generator *g, tg_value *const *parameters, int count, int depth) {
    int outer = g->scalars.count;
    for (int i = 0; i < count; i++) {
        TG_PUSH(g->b->arena, &g->scalars, parameters[i]);
    }
    statements(g, depth + 1);
    g->scalars.count = outer;
}

// It carries a counter, its bound, and a value that goes by other steps.
static void loop(generator *g, int depth) {
    tg_builder *b = g->b;
    tg_value *initial[3];
    for (int i = 0; i < 3; i++) {
        initial[i] = tg_tile_binary(b, TG_REM, integer(g, TG_SCALAR, 1), number(g, 4));
    }
    bool is_while = one_in(2);
    tg_op *op = NULL;
    if (is_while) {
        op = tg_tile_begin_while(b, initial, 3);
        tg_value **tested = op->regions[0].parameters.items;
        tg_value *goes_on = tg_tile_binary(b, TG_LT, tested[0], one_in(2) ? tested[1] : initial[1]);
        tg_tile_next(b, op, &goes_on, 1);
    } else {
        op = tg_tile_begin_for(b, tg_tile_cast(b, initial[0], TG_I64),
                               tg_tile_index(b, between(0, 4)), tg_tile_index(b, 1 + one_in(4)),
                               initial, 3);
    }
    const tg_values *parameters = &op->regions[is_while].parameters;
    inner_statements(g, parameters->items, parameters->count, depth);
    tg_value **carried = parameters->items + !is_while;
    tg_value *next[] = {tg_tile_binary(b, TG_ADD, carried[0], number(g, 1 + one_in(6))), carried[1],
                        tg_tile_binary(b, TG_ADD, number(g, between(-70, 70)), carried[2])};
    TG_PUSH(b->arena, &g->scalars, tg_tile_end(b, op, next, 3)[between(0, 2)]);
}

static void branch(generator *g, int depth) {
    tg_op *op = tg_tile_begin_if(g->b, condition(g, TG_SCALAR, 1));
    inner_statements(g, NULL, 0, depth);
    tg_tile_next(g->b, op, NULL, 0);
    if (one_in(2)) {
        inner_statements(g, NULL, 0, depth);
    }
    tg_tile_end(g->b, op, NULL, 0);
}

static void statements(generator *g, int depth) {
    for (int64_t count = between(1, 3); count > 0; count--) {
        int64_t kind = between(0, depth < MAX_DEPTH ? 7 : 5);
        if (kind == 0) {
            tg_value *x = integer(g, one_in(2) ? TG_SCALAR : g->block, 1);
            tg_value *holds =
                tg_tile_binary(g->b, TG_AND, tg_tile_binary(g->b, TG_LE, number(g, 0), x),
                               tg_tile_binary(g->b, TG_LT, x, number(g, between(3, 30))));
            tg_tile_check(g->b, holds, "{}", &x, 1);
        } else if (kind == 1) {
            TG_PUSH(g->b->arena, &g->scalars, integer(g, TG_SCALAR, 2));
        } else if (kind <= 5) {
            store(g, kind == 2 ? g->scratch : g->output);
        } else {
            (kind == 6 ? loop : branch)(g, depth);
        }
    }
}

// Fills it in the steps where some of the program ids are 0, and so at least in the first.
static void make_scratch(generator *g) {
    tg_builder *b = g->b;
    g->scratch = tg_tile_scratch(b, TG_I32, g->block);
    tg_value *is_first = tg_tile_number(b, TG_BOOL, 1);
    TG_FOR_EACH (id, &g->ids) {
        if (one_in(2)) {
            tg_value *is_zero =
                tg_tile_binary(b, TG_EQ, tg_tile_cast(b, *id, g->dtype), number(g, 0));
            is_first = tg_tile_binary(b, TG_AND, is_first, is_zero);
        }
    }
    tg_op *first = tg_tile_begin_if(b, is_first);
    tg_access access = tg_tile_window(b, g->scratch, NULL);
    access.value = tg_tile_iota(b, TG_I32, g->block, 0);
    tg_tile_store(b, access);
    tg_tile_end(b, first, NULL, 0);
}

static tg_value *make_buffer(generator *g, test_kernel_case *c, bool is_written) {
    tg_arena *arena = g->b->arena;
    int32_t *contents = (int32_t *)test_case_add_buffer(arena, c, TG_I32, ROWS * COLUMNS)->contents;
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        contents[i] = (int32_t)between(-1, 9);
    }
    int buffer = tg_tile_declare_buffer(g->b, TG_I32, is_written);
    return tg_tile_buffer(g->b, buffer, TG_SHAPE(ROWS, COLUMNS), NULL);
}

static test_kernel_case make_case(tg_arena *arena) {
    static const tg_dtype dtypes[] = {TG_I32, TG_I32, TG_I8, TG_I8, TG_U8, TG_U32, TG_I64, TG_U64};
    generator g = {.b = tg_tile_begin(arena, "indices"), .dtype = dtypes[between(0, 7)]};
    g.b->location = (tg_location){"indices.py", 1};
    g.block = TG_SHAPE(between(1, 7), one_in(2) ? COLUMNS : between(1, 4));
    test_kernel_case c = {.kernel = g.b->kernel};
    for (int64_t count = between(1, 3); count > 0; count--) {
        int axis = tg_tile_declare_axis(g.b, (tg_grid_axis){between(1, 4), .is_ordered = true});
        TG_PUSH(arena, &g.ids, tg_tile_program_id(g.b, axis));
        TG_PUSH(arena, &g.scalars, g.ids.items[axis]);
    }
    tg_value *input = make_buffer(&g, &c, false);
    tg_access cell = {
        .ref = input, .indices = {pick(&g.ids), pick(&g.ids)}, .axes = {TG_NO_AXIS, TG_NO_AXIS}};
    TG_PUSH(arena, &g.scalars, tg_tile_load(g.b, cell, TG_SCALAR));
    g.input = one_in(2) ? input : block_of(&g, input);
    g.output = block_of(&g, make_buffer(&g, &c, true));
    make_scratch(&g);
    statements(&g, 0);
    return c;
}

typedef struct sweep {
    tg_arena arena;
    test_targets targets;
    bool compiles;
    int proved; // Axes that became parallel.
} sweep;

static void check_next_kernel(void *context) {
    sweep *s = context;
    test_kernel_case c = make_case(&s->arena);
    tg_target target = s->targets.items[between(0, s->targets.count - 1)];
    target.core_cache_bytes = one_in(3) ? 40 : target.core_cache_bytes;
    const tg_kernel *lowered = test_case_check(&s->arena, &c, &target, s->compiles);
    for (int axis = 0; axis < c.kernel->grid.count; axis++) {
        s->proved += !lowered->grid.items[axis].is_ordered;
    }
}

static void run_sweep(tg_arena *arena, int count, bool compiles) {
    sweep s = {.targets = test_chosen_targets(arena), .compiles = compiles};
    for (int i = 0; i < count; i++) {
        test_note("kernel %d", i);
        CHECK_OK(tg_arena_run(&s.arena, check_next_kernel, &s));
        tg_arena_release(&s.arena);
    }
    CHECK_THAT(s.proved > count / 10, "only %d axes became parallel", s.proved);
}

TEST(passes_keep_the_results) {
    run_sweep(arena, test_is_full() ? 50000 : 1000, false);
}

TEST(compiled_code_gives_the_same_results) {
    run_sweep(arena, test_is_full() ? 1000 : 25, true);
}
