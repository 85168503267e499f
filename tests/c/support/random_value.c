// Random types, and expressions of a given type.
#include <math.h>

#include "base/integer.h"
#include "support/random_kernel_parts.h"

enum {
    MAX_ELEMENTS = 1024
};

tg_scalar test_random_scalar(tg_dtype dtype) {
    static const double special[] = {0,      -0.0,   1,        -1,        0.5,    -2.5,    255,
                                     -128,   65504,  0x1p31,   -0x1p31,   0x1p63, 0x1p-20, 0x1p-140,
                                     0x1p32, 0x1p64, INFINITY, -INFINITY, NAN};
    uint64_t bits = test_random();
    switch (between(0, 9)) {
    case 0:
        return tg_scalar_of(dtype, special[between(0, TG_COUNT_OF(special) - 1)]);
    case 1:
    case 2:
        return tg_scalar_read(dtype, &bits);
    case 3:
    case 4:
    case 5:
        return tg_scalar_convert((tg_scalar){.integer = between(-1, 2)}, TG_I64, dtype);
    default:
        return tg_scalar_of(dtype, test_random_real(-12, 40));
    }
}

tg_dtype random_dtype(generator *g, tg_kind kinds) {
    tg_dtype dtype = g->dtypes[between(0, TG_COUNT_OF(g->dtypes) - 1)];
    while (!tg_dtype_is(dtype, kinds)) {
        dtype = (tg_dtype)between(0, TG_DTYPE_COUNT - 1);
    }
    return dtype;
}

int64_t random_extent(generator *g) {
    return one_in(6) ? between(1, 4) : g->extents[between(0, TG_COUNT_OF(g->extents) - 1)];
}

tg_shape random_shape(generator *g) {
    if (g->values.count > 0 && one_in(2)) {
        return g->values.items[between(0, g->values.count - 1)]->shape;
    }
    static const int ranks[] = {0, 1, 1, 2, 2, 2, 2, 3, 3, 4};
    tg_shape shape = {.rank = ranks[between(0, TG_COUNT_OF(ranks) - 1)]};
    int64_t room = MAX_ELEMENTS / 2;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        shape.extents[axis] = tg_min(random_extent(g), room);
        room /= shape.extents[axis];
    }
    return shape;
}

void random_permutation(int count, int8_t *out_items) {
    for (int i = 0; i < count; i++) {
        int64_t other = between(0, i);
        out_items[i] = out_items[other];
        out_items[other] = (int8_t)i;
    }
}

static tg_math random_math(tg_dtype dtype, bool (*suits)(tg_math math)) {
    for (;;) {
        tg_math math = (tg_math)between(0, TG_MATH_COUNT - 1);
        if (suits(math) && tg_dtype_is(dtype, tg_math_describe(math)->kinds)) {
            return math;
        }
    }
}

tg_math random_reduction(tg_dtype dtype) {
    return random_math(dtype, tg_math_reduces);
}

static tg_value *argument(generator *g, int64_t value) {
    TG_PUSH(g->arena, &g->result.arguments, value);
    bool is_size = value >= 0 && value <= INT32_MAX && one_in(2);
    return tg_tile_argument(g->b, tg_tile_declare_argument(g->b), is_size);
}

tg_value *random_known(generator *g, int64_t value) {
    return one_in(2) ? argument(g, value) : tg_tile_index(g->b, value);
}

tg_value *random_index(generator *g, int64_t lowest, int64_t highest) {
    tg_value *index = random_known(g, between(lowest, highest));
    if (g->counters.count > 0 && one_in(3)) {
        tg_value *counter = g->counters.items[between(0, g->counters.count - 1)];
        if (one_in(3)) {
            counter = tg_tile_binary(g->b, TG_MUL, counter, random_known(g, between(-1, 3)));
        }
        return one_in(2) ? counter : tg_tile_binary(g->b, TG_ADD, index, counter);
    }
    if (one_in(16)) {
        tg_value *data = random_value(g, TG_I64, TG_SCALAR);
        return tg_tile_binary(g->b, TG_REM, data, random_known(g, tg_max(highest, 0) + 1));
    }
    return index;
}

tg_value *random_operand(generator *g, tg_dtype dtype, tg_shape shape) {
    return random_value(g, dtype, one_in(3) ? TG_SCALAR : shape);
}

tg_value *random_settled(generator *g, tg_dtype dtype, tg_shape shape) {
    tg_value *x = random_value(g, dtype, shape);
    if (!tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        return x;
    }
    tg_value *sum = tg_tile_binary(g->b, TG_ADD, x, tg_tile_number(g->b, dtype, 0));
    tg_value *is_number = tg_tile_binary(g->b, TG_EQ, x, x);
    return tg_tile_ternary(g->b, TG_SELECT, is_number, sum, tg_tile_number(g->b, dtype, 3));
}

typedef tg_value *(*maker)(generator *g, tg_dtype dtype, tg_shape shape);

static tg_value *transposed(generator *g, tg_dtype dtype, tg_shape shape, maker make) {
    int8_t axes[TG_MAX_RANK] = {0};
    random_permutation(shape.rank, axes);
    tg_shape from = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        from.extents[axes[axis]] = shape.extents[axis];
    }
    return tg_tile_transpose(g->b, make(g, dtype, from), axes);
}

static tg_value *broadcast(generator *g, tg_dtype dtype, tg_shape shape, maker make) {
    tg_shape from = one_in(4) ? TG_SCALAR : shape;
    for (int axis = 0; axis < from.rank; axis++) {
        from.extents[axis] = one_in(2) ? 1 : from.extents[axis];
    }
    return tg_tile_broadcast(g->b, make(g, dtype, from), shape);
}

tg_value *random_small(generator *g, tg_dtype dtype, tg_shape shape) {
    switch (between(0, 7)) {
    case 0:
        return transposed(g, dtype, shape, random_small);
    case 1:
        return broadcast(g, dtype, shape, random_small);
    case 2:
    case 3: {
        tg_value *bits = random_value(g, random_dtype(g, TG_KIND_INTEGER), shape);
        bits = tg_tile_binary(g->b, TG_AND, bits, tg_tile_number(g->b, bits->dtype, 3));
        return tg_tile_cast(g->b, bits, dtype);
    }
    default:
        return random_load(g, dtype, shape, true);
    }
}

static tg_value *summand(generator *g, tg_dtype dtype, tg_shape shape) {
    return (tg_dtype_is(dtype, TG_KIND_FLOAT) ? random_small : random_value)(g, dtype, shape);
}

static tg_value *make_constant(generator *g, tg_dtype dtype, tg_shape shape) {
    return tg_tile_broadcast(g->b, tg_tile_constant(g->b, dtype, test_random_scalar(dtype)), shape);
}

// Index arithmetic and comparisons of it, which emitters analyse.
static tg_value *make_position(generator *g, tg_dtype dtype, tg_shape shape) {
    tg_value *position = random_index(g, -2, 5);
    if (shape.rank > 0) {
        tg_dtype counted = one_in(2) ? TG_I64 : random_dtype(g, TG_KIND_INTEGER);
        tg_value *iota = tg_tile_iota(g->b, counted, shape, (int)between(0, shape.rank - 1));
        if (one_in(3)) {
            tg_value *factor = tg_tile_cast(g->b, random_index(g, -2, 3), counted);
            iota = tg_tile_binary(g->b, TG_MUL, iota, factor);
        }
        position = tg_tile_binary(g->b, TG_ADD, iota, tg_tile_cast(g->b, position, counted));
    }
    if (dtype == TG_BOOL) {
        tg_value *bound =
            tg_tile_cast(g->b, random_index(g, -1, random_extent(g)), position->dtype);
        return one_in(4) ? tg_tile_binary(g->b, TG_LE, bound, position)
                         : tg_tile_binary(g->b, TG_LT, position, bound);
    }
    return tg_tile_cast(g->b, position, dtype);
}

static tg_value *make_load(generator *g, tg_dtype dtype, tg_shape shape) {
    return random_load(g, dtype, shape, false);
}

static bool is_exact(tg_math math) {
    return math <= TG_SQRT && !tg_math_describe(math)->compares;
}

static bool compares(tg_math math) {
    return tg_math_describe(math)->compares;
}

static tg_value *make_math(generator *g, tg_dtype dtype, tg_shape shape) {
    bool is_comparison = dtype == TG_BOOL && one_in(2);
    dtype = is_comparison ? random_dtype(g, TG_KIND_ANY) : dtype;
    tg_math math = random_math(dtype, is_comparison ? compares : is_exact);
    int arity = tg_math_describe(math)->arity;
    int64_t whole = between(0, arity - 1);
    tg_value *operands[3];
    for (int i = 0; i < arity; i++) {
        maker make = math == TG_FMA             ? random_small
                     : math == TG_DIV && i == 1 ? random_settled
                                                : random_value;
        operands[i] = make(g, math == TG_SELECT && i == 0 ? TG_BOOL : dtype,
                           i != whole && one_in(3) ? TG_SCALAR : shape);
    }
    return tg_tile_math(g->b, math, operands);
}

static tg_value *make_cast(generator *g, tg_dtype dtype, tg_shape shape) {
    tg_dtype from =
        one_in(3) ? (tg_dtype)between(0, TG_DTYPE_COUNT - 1) : random_dtype(g, TG_KIND_ANY);
    if (from != TG_BOOL && dtype != TG_BOOL && tg_dtype_bytes(from) == tg_dtype_bytes(dtype) &&
        one_in(2)) {
        return tg_tile_bitcast(g->b, random_settled(g, from, shape), dtype);
    }
    return tg_tile_cast(g->b, random_value(g, from, shape), dtype);
}

static tg_value *make_transpose(generator *g, tg_dtype dtype, tg_shape shape) {
    return transposed(g, dtype, shape, random_value);
}

static tg_value *make_broadcast(generator *g, tg_dtype dtype, tg_shape shape) {
    return broadcast(g, dtype, shape, random_value);
}

static tg_value *make_reshape(generator *g, tg_dtype dtype, tg_shape shape) {
    tg_shape from = TG_SCALAR;
    int64_t carried = 1;
    for (int axis = 0; axis < shape.rank && from.rank < 3; axis++) {
        carried *= shape.extents[axis];
        int64_t taken = one_in(2) ? carried : between(1, 4);
        if (carried % taken == 0) {
            from.extents[from.rank++] = taken;
            carried /= taken;
        }
    }
    int64_t rest = tg_shape_elements(&shape) / tg_shape_elements(&from);
    if (rest > 1 || one_in(2)) {
        from.extents[from.rank++] = rest;
    }
    return tg_tile_reshape(g->b, random_value(g, dtype, from), shape);
}

static tg_value *make_slice(generator *g, tg_dtype dtype, tg_shape shape) {
    int64_t starts[TG_MAX_RANK] = {0};
    int64_t steps[TG_MAX_RANK] = {0};
    tg_shape from = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        steps[axis] = 1;
        if (one_in(2) && tg_shape_elements(&from) < MAX_ELEMENTS / 2) {
            steps[axis] = one_in(2) ? 1 : between(-2, 2);
            int64_t span = steps[axis] * (shape.extents[axis] - 1);
            starts[axis] = between(0, 2) + tg_max(0, -span);
            from.extents[axis] = starts[axis] + tg_max(0, span) + between(1, 2);
        }
    }
    return tg_tile_slice(g->b, random_value(g, dtype, from), starts, steps, shape);
}

static tg_value *make_concatenate(generator *g, tg_dtype dtype, tg_shape shape) {
    if (shape.rank == 0) {
        return make_math(g, dtype, shape);
    }
    int axis = (int)between(0, shape.rank - 1);
    tg_value *pieces[3];
    int count = 0;
    for (int64_t left = shape.extents[axis]; left > 0; left -= shape.extents[axis]) {
        shape.extents[axis] = count == 2 ? left : between(1, left);
        pieces[count++] = random_value(g, dtype, shape);
    }
    return tg_tile_concatenate(g->b, pieces, count, axis);
}

static tg_value *make_reduce(generator *g, tg_dtype dtype, tg_shape shape) {
    tg_shape from = TG_SCALAR;
    uint32_t axis_set = 0;
    int64_t room = tg_max(1, MAX_ELEMENTS / tg_shape_elements(&shape));
    for (int kept = 0, added = shape.rank < 5 ? (int)between(1, 2) : 0;
         kept < shape.rank || added > 0; from.rank++) {
        if (added > 0 && (kept == shape.rank || one_in(3))) {
            from.extents[from.rank] = tg_min(room, one_in(5) ? 64 : random_extent(g));
            room /= from.extents[from.rank];
            axis_set |= 1U << from.rank;
            added--;
        } else {
            from.extents[from.rank] = shape.extents[kept++];
        }
    }
    tg_math math = random_reduction(dtype);
    tg_value *x = NULL;
    if (math == TG_MUL && tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        tg_value *condition = random_value(g, TG_BOOL, from);
        tg_value *one = tg_tile_number(g->b, dtype, 1);
        x = tg_tile_ternary(g->b, TG_SELECT, condition, one, tg_tile_number(g->b, dtype, -1));
    } else {
        x = (math == TG_ADD ? summand : random_value)(g, dtype, from);
    }
    return tg_tile_reduce(g->b, math, x, axis_set);
}

tg_value *random_dot(generator *g, tg_value *sum) {
    int rank = sum->shape.rank;
    int64_t depth =
        tg_min(random_extent(g), tg_max(1, 8 * MAX_ELEMENTS / tg_shape_elements(&sum->shape)));
    tg_value *factors[2];
    for (int i = 0; i < 2; i++) {
        tg_shape shape = sum->shape;
        shape.extents[rank - 1 - i] = depth;
        factors[i] = one_in(4) ? random_small(g, random_dtype(g, TG_KIND_ANY), shape)
                               : summand(g, sum->dtype, shape);
    }
    return tg_tile_dot(g->b, factors[0], factors[1], sum);
}

static tg_value *make_dot(generator *g, tg_dtype dtype, tg_shape shape) {
    if (shape.rank < 2 || dtype == TG_BOOL) {
        return make_reduce(g, dtype, shape);
    }
    return random_dot(g, summand(g, dtype, shape));
}

static tg_value *find_in_scope(generator *g, tg_dtype dtype, const tg_shape *shape) {
    int64_t first = between(0, g->values.count);
    for (int i = 0; i < g->values.count; i++) {
        tg_value *value = g->values.items[(first + i) % g->values.count];
        if (tg_shape_equal(&value->shape, shape) && (value->dtype == dtype || one_in(3))) {
            return tg_tile_cast(g->b, value, dtype);
        }
    }
    return NULL;
}

tg_value *random_value(generator *g, tg_dtype dtype, tg_shape shape) {
    enum {
        LEAVES = 5
    };

    static const maker makers[] = {
        make_load,      make_load,      make_load,    make_position, make_constant,
        make_math,      make_math,      make_math,    make_math,     make_math,
        make_cast,      make_transpose, make_reshape, make_slice,    make_concatenate,
        make_broadcast, make_reduce,    make_dot,     make_dot,      random_control,
        random_control, random_atomic,
    };
    tg_value *value = one_in(g->fuel > 0 ? 4 : 2) ? find_in_scope(g, dtype, &shape) : NULL;
    if (!value) {
        int count = g->fuel-- > 0 ? TG_COUNT_OF(makers) - g->is_plain : LEAVES;
        int first = dtype == TG_BOOL && one_in(3) ? LEAVES - 2 : 0;
        value = makers[first ? first : between(0, count - 1)](g, dtype, shape);
        TG_PUSH(g->arena, &g->values, value);
    }
    return value;
}
