// Elementwise ops: arithmetic and comparisons.
#include <math.h>

#include "graph/precision.h"
#include "tensorflow/import/op.h"

enum {
    MAX_MULTIPLIED_POWER = 4
};

static tg_node *import_math(tg_import_op *op) {
    return tg_build_math(op->graph, (tg_math)op->variant, op->inputs);
}

static tg_node *import_swapped_math(tg_import_op *op) {
    return tg_build_binary(op->graph, (tg_math)op->variant, op->inputs[1], op->inputs[0]);
}

static bool always_broadcast(const tg_extents *a, const tg_extents *b) {
    for (int i = a->rank - 1, j = b->rank - 1; i >= 0 && j >= 0; i--, j--) {
        if (a->at[i] != b->at[j] && !tg_size_is(a->at[i], 1) && !tg_size_is(b->at[j], 1)) {
            return false;
        }
    }
    return true;
}

// Python's == asks for one scalar, and no error, if the shapes do not broadcast.
static tg_node *import_equality(tg_import_op *op) {
    tg_extents a = tg_build_shape(op->graph, op->inputs[0]);
    tg_extents b = tg_build_shape(op->graph, op->inputs[1]);
    tg_import_expect(op,
                     tg_attribute_bool(op->def, "incompatible_shape_error", true) ||
                         always_broadcast(&a, &b),
                     "shapes that are known to broadcast");
    return import_math(op);
}

static tg_node *divide(tg_graph *graph, tg_math math, tg_node *a, tg_node *b) {
    tg_node *result = tg_build_binary(graph, math, a, b);
    if (tg_dtype_is(b->dtype, TG_KIND_INTEGER)) {
        b = tg_build_broadcast(graph, b, &result->shape);
        tg_build_check(graph, tg_build_with_number(graph, TG_NE, b, 0), b,
                       "integer division by zero");
    }
    return result;
}

static tg_node *import_divide(tg_import_op *op) {
    return divide(op->graph, (tg_math)op->variant, op->inputs[0], op->inputs[1]);
}

// Whether the truncated quotient that left `remainder` is one above the floor.
static tg_node *was_rounded_up(tg_graph *graph, tg_node *remainder, tg_node *divisor) {
    tg_node *is_negative = tg_build_with_number(graph, TG_LT, remainder, 0);
    tg_node *signs_differ =
        tg_build_binary(graph, TG_NE, is_negative, tg_build_with_number(graph, TG_LT, divisor, 0));
    return tg_build_binary(graph, TG_AND, signs_differ,
                           tg_build_with_number(graph, TG_NE, remainder, 0));
}

static tg_node *import_floor_div(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *quotient = divide(graph, TG_DIV, op->inputs[0], op->inputs[1]);
    if (tg_dtype_is(quotient->dtype, TG_KIND_FLOAT)) {
        return tg_build_unary(graph, TG_FLOOR, quotient);
    }
    tg_node *remainder = tg_build_math(graph, TG_REM, op->inputs);
    tg_node *excess = was_rounded_up(graph, remainder, op->inputs[1]);
    return tg_build_binary(graph, TG_SUB, quotient, tg_build_cast(graph, excess, quotient->dtype));
}

static tg_node *import_truncate_div(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *quotient = divide(graph, TG_DIV, op->inputs[0], op->inputs[1]);
    if (!tg_dtype_is(quotient->dtype, TG_KIND_FLOAT)) {
        return quotient;
    }
    tg_node *is_negative = tg_build_with_number(graph, TG_LT, quotient, 0);
    tg_node *raised = tg_build_unary(graph, TG_CEIL, quotient);
    return tg_build_select(graph, is_negative, raised, tg_build_unary(graph, TG_FLOOR, quotient));
}

static tg_node *import_floor_mod(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *remainder = divide(graph, TG_REM, op->inputs[0], op->inputs[1]);
    tg_node *wrapped = tg_build_binary(graph, TG_ADD, remainder, op->inputs[1]);
    return tg_build_select(graph, was_rounded_up(graph, remainder, op->inputs[1]), wrapped,
                           remainder);
}

static tg_node *import_no_nan(tg_import_op *op) {
    tg_node *result = import_math(op);
    tg_node *zero = tg_build_number(op->graph, result->dtype, 0);
    return tg_build_select(op->graph, tg_build_binary(op->graph, TG_EQ, op->inputs[1], zero), zero,
                           result);
}

static tg_node *reciprocal(tg_graph *graph, tg_node *x) {
    return tg_build_binary(graph, TG_DIV, tg_build_number(graph, x->dtype, 1), x);
}

static tg_node *general_power(tg_graph *graph, tg_node *x, tg_node *power) {
    tg_node *result = tg_build_binary(graph, TG_POW, x, power);
    if (tg_dtype_is(x->dtype, TG_KIND_INTEGER)) {
        power = tg_build_broadcast(graph, power, &result->shape);
        tg_node *zero = tg_build_number(graph, x->dtype, 0);
        tg_build_check(graph, tg_build_binary(graph, TG_LE, zero, power), power,
                       "an integer cannot be raised to the negative power {}");
    }
    return result;
}

static tg_node *import_pow(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_scalar value;
    double power = NAN;
    if (tg_build_is_splat(op->inputs[1], &value)) {
        power = tg_scalar_convert(value, op->inputs[1]->dtype, TG_F64).real;
    }
    bool is_float = tg_dtype_is(x->dtype, TG_KIND_FLOAT);
    if (power != floor(power) || fabs(power) > MAX_MULTIPLIED_POWER || power == 0 ||
        (power < 0 && !is_float)) {
        return general_power(graph, x, op->inputs[1]);
    }
    tg_node *factor = power < 0 ? reciprocal(graph, x) : x;
    tg_node *result =
        tg_build_broadcast(graph, tg_build_number(graph, x->dtype, 1), &op->inputs[1]->shape);
    for (int i = 0; i < (int)fabs(power); i++) {
        result = tg_build_binary(graph, TG_MUL, factor, result);
    }
    return result;
}

static tg_node *import_square(tg_import_op *op) {
    return tg_build_binary(op->graph, TG_MUL, op->inputs[0], op->inputs[0]);
}

static tg_node *import_squared_difference(tg_import_op *op) {
    tg_node *difference = tg_build_math(op->graph, TG_SUB, op->inputs);
    return tg_build_binary(op->graph, TG_MUL, difference, difference);
}

static tg_node *import_reciprocal(tg_import_op *op) {
    return reciprocal(op->graph, op->inputs[0]);
}

static tg_node *import_round(tg_import_op *op) {
    return tg_dtype_is(op->inputs[0]->dtype, TG_KIND_FLOAT) ? import_math(op) : op->inputs[0];
}

// A bound that is NaN changes nothing.
static tg_node *import_clip(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *x = op->inputs[0];
    tg_node *low = op->inputs[1];
    tg_node *high = op->inputs[2];
    for (int i = 1; i < op->input_count; i++) {
        if (op->inputs[i]->shape.rank > 0) {
            tg_import_require_same_shape(op, x, op->inputs[i]);
        }
    }
    x = tg_build_select(graph, tg_build_binary(graph, TG_LT, high, x), high, x);
    return tg_build_select(graph, tg_build_binary(graph, TG_LT, x, low), low, x);
}

static tg_node *import_add_n(tg_import_op *op) {
    tg_node *sum = op->inputs[0];
    for (int i = 1; i < op->input_count; i++) {
        tg_import_require_same_shape(op, sum, op->inputs[i]);
        sum = tg_build_binary(op->graph, TG_ADD, sum, op->inputs[i]);
    }
    return sum;
}

// The old Select, whose condition is a scalar, chooses rows, or has the values' shape.
static tg_node *import_select(tg_import_op *op) {
    tg_node *condition = op->inputs[0];
    tg_import_require_same_shape(op, op->inputs[1], op->inputs[2]);
    if (condition->shape.rank == 1 && op->inputs[1]->shape.rank > 0) {
        condition = tg_import_along_axis(op, condition, op->inputs[1], 0);
    } else if (condition->shape.rank > 0) {
        tg_import_require_same_shape(op, condition, op->inputs[1]);
    }
    return tg_build_select(op->graph, condition, op->inputs[1], op->inputs[2]);
}

static tg_node *import_cast(tg_import_op *op) {
    tg_dtype dtype = tg_attribute_dtype(op->def, "DstT", TG_F32);
    tg_import_expect(op, tg_import_accepts(dtype), "a supported dtype");
    tg_node *x = op->inputs[0];
    bool narrows = tg_dtype_is(x->dtype, TG_KIND_FLOAT) && tg_dtype_is(dtype, TG_KIND_FLOAT) &&
                   tg_dtype_bytes(dtype) < tg_dtype_bytes(x->dtype);
    tg_import_expect(op, !narrows || !tg_attribute_bool(op->def, "Truncate", false),
                     "rounding to nearest");
    // TensorFlow makes every half from an f32, even where that rounds twice.
    if (tg_is_half(dtype)) {
        x = tg_build_cast(op->graph, x, TG_F32);
    }
    return tg_build_cast(op->graph, x, dtype);
}

static tg_node *import_identities(tg_import_op *op) {
    for (int i = 0; i < op->input_count; i++) {
        TG_PUSH(op->graph->arena, &op->outputs, op->inputs[i]);
    }
    return NULL;
}

static const char known_to_broadcast[] = "As Python's `==` and `!=`: shapes that are known to "
                                         "broadcast, since otherwise the result may be one scalar";

static const tg_import_row rows[] = {
    {"Abs", 1, TG_NUMBERS, TG_ABS, import_math, NULL},
    {"Add", 2, TG_NUMBERS, TG_ADD, import_math, NULL},
    {"AddN", -1, TG_NUMBERS | TG_WIDENED, 0, import_add_n, NULL},
    {"AddV2", 2, TG_ALL_NUMBERS, TG_ADD, import_math, NULL},
    {"Cast", 1, TG_ALL_DTYPES, 0, import_cast, "No `Truncate` from a float to a narrower one"},
    {"Ceil", 1, TG_FLOATS, TG_CEIL, import_math, NULL},
    {"ClipByValue", 3, TG_NUMBERS, 0, import_clip, NULL},
    {"Div", 2, TG_NUMBERS, TG_DIV, import_divide, NULL},
    {"DivNoNan", 2, TG_FLOATS, TG_DIV, import_no_nan, NULL},
    {"Equal", 2, TG_ALL_DTYPES, TG_EQ, import_equality, known_to_broadcast},
    {"Floor", 1, TG_FLOATS, TG_FLOOR, import_math, NULL},
    {"FloorDiv", 2, TG_NUMBERS, 0, import_floor_div, NULL},
    {"FloorMod", 2, TG_NUMBERS, 0, import_floor_mod, NULL},
    {"Greater", 2, TG_ALL_NUMBERS, TG_LT, import_swapped_math, NULL},
    {"GreaterEqual", 2, TG_ALL_NUMBERS, TG_LE, import_swapped_math, NULL},
    {"IdentityN", -1, TG_ALL_DTYPES, 0, import_identities, NULL},
    {"Inv", 1, TG_FLOATS, 0, import_reciprocal, NULL},
    {"Less", 2, TG_ALL_NUMBERS, TG_LT, import_math, NULL},
    {"LessEqual", 2, TG_ALL_NUMBERS, TG_LE, import_math, NULL},
    {"LogicalAnd", 2, TG_BOOLS, TG_AND, import_math, NULL},
    {"LogicalNot", 1, TG_BOOLS, TG_NOT, import_math, NULL},
    {"LogicalOr", 2, TG_BOOLS, TG_OR, import_math, NULL},
    {"Maximum", 2, TG_ALL_NUMBERS, TG_MAX, import_math, NULL},
    {"Minimum", 2, TG_ALL_NUMBERS, TG_MIN, import_math, NULL},
    {"Mod", 2, TG_NUMBERS & ~TG_HALVES, TG_REM, import_divide, NULL},
    {"Mul", 2, TG_ALL_NUMBERS, TG_MUL, import_math, NULL},
    {"MulNoNan", 2, TG_FLOATS, TG_MUL, import_no_nan, NULL},
    {"Neg", 1, TG_NUMBERS, TG_NEG, import_math, NULL},
    {"NotEqual", 2, TG_ALL_DTYPES, TG_NE, import_equality, known_to_broadcast},
    {"Pow", 2, TG_NUMBERS | TG_WIDENED, 0, import_pow, NULL},
    {"RealDiv", 2, TG_FLOATS, TG_DIV, import_math, NULL},
    {"Reciprocal", 1, TG_FLOATS, 0, import_reciprocal, NULL},
    {"Rint", 1, TG_FLOATS & ~TG_HALVES, TG_ROUND, import_math, NULL},
    {"Round", 1, TG_NUMBERS, TG_ROUND, import_round, NULL},
    {"Rsqrt", 1, TG_FLOATS, TG_RSQRT, import_math, NULL},
    {"Select", 3, TG_ALL_DTYPES, 0, import_select, NULL},
    {"SelectV2", 3, TG_ALL_DTYPES, TG_SELECT, import_math, NULL},
    {"Sign", 1, TG_NUMBERS, TG_SIGN, import_math, NULL},
    {"Sqrt", 1, TG_FLOATS, TG_SQRT, import_math, NULL},
    {"Square", 1, TG_NUMBERS, 0, import_square, NULL},
    {"SquaredDifference", 2, TG_NUMBERS | TG_WIDENED, 0, import_squared_difference, NULL},
    {"Sub", 2, TG_ALL_NUMBERS, TG_SUB, import_math, NULL},
    {"TruncateDiv", 2, TG_NUMBERS, 0, import_truncate_div, NULL},
    {"TruncateMod", 2, TG_NUMBERS & ~TG_HALVES, TG_REM, import_divide, NULL},
};

const tg_import_table tg_math_ops = {"Arithmetic and comparisons", rows, TG_COUNT_OF(rows)};
