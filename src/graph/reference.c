// The reference evaluator. It follows the comments of graph/graph.h, and nothing here is fast.
#include "graph/reference.h"

#include <math.h>

#include "base/integer.h"

typedef struct evaluator {
    tg_arena *arena;
    const tg_tensor *inputs;
    const int64_t *sizes;
    tg_reference_tensor *values; // By node.
} evaluator;

static tg_scalar read_element(tg_dtype dtype, const void *data, int64_t index) {
    return tg_scalar_read(dtype, (const char *)data + index * tg_dtype_bytes(dtype));
}

const int64_t *tg_reference_sizes(tg_arena *arena, const tg_graph *graph, const tg_tensor *inputs) {
    int64_t *symbols = TG_NEW(arena, int64_t, graph->symbols.count);
    for (int i = 0; i < graph->symbols.count; i++) {
        tg_symbol_source source = graph->symbols.items[i];
        const tg_tensor *input = &inputs[source.input];
        tg_dtype dtype = graph->inputs.items[source.input].node->dtype;
        symbols[i] = source.is_element ? read_element(dtype, input->data, source.index).integer
                                       : input->extents[source.index];
    }
    int64_t *values = TG_NEW(arena, int64_t, tg_size_count(graph->sizes));
    tg_size_evaluate(graph->sizes, symbols, values);
    return values;
}

static int64_t size_value(const evaluator *state, tg_size size) {
    return state->sizes[tg_size_id(size)];
}

static const tg_reference_tensor *operand(const evaluator *state, const tg_node *node, int i) {
    return &state->values[node->operands[i]->id];
}

// Of the extents from axis `begin` up to `end`.
static int64_t product(const tg_shape *shape, int begin, int end) {
    int64_t result = 1;
    for (int axis = begin; axis < end; axis++) {
        result *= shape->extents[axis];
    }
    return result;
}

static void unravel(const tg_shape *shape, int64_t index, int64_t *out_coordinates) {
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        out_coordinates[axis] = index % shape->extents[axis];
        index /= shape->extents[axis];
    }
}

static tg_scalar element_at(const evaluator *state, const tg_reference_tensor *x,
                            const int64_t *coordinates) {
    int64_t index = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (coordinates[axis] < 0 || coordinates[axis] >= x->shape.extents[axis]) {
            tg_arena_fail(state->arena, TG_INTERNAL, "a node reads outside its operand");
        }
        index = index * x->shape.extents[axis] + coordinates[axis];
    }
    return x->elements[index];
}

static tg_dtype accumulator_of(tg_dtype dtype) {
    return tg_dtype_is(dtype, TG_KIND_FLOAT) ? TG_F64 : dtype;
}

static tg_scalar combine(tg_math math, tg_dtype dtype, tg_scalar a, tg_scalar b) {
    return tg_math_evaluate(math, dtype, (tg_scalar[]){a, b});
}

static tg_scalar math_element(const evaluator *state, const tg_node *node, int64_t index) {
    tg_scalar operands[3] = {{0}};
    for (int i = 0; i < node->operand_count; i++) {
        if (!tg_shape_equal(&operand(state, node, i)->shape, &state->values[node->id].shape)) {
            tg_arena_fail(state->arena, TG_INTERNAL, "an operand has not the shape of its node");
        }
        operands[i] = operand(state, node, i)->elements[index];
    }
    tg_dtype dtype = node->operands[node->operand_count - 1]->dtype;
    return tg_math_evaluate(node->attributes.math, dtype, operands);
}

static tg_scalar view_element(const evaluator *state, const tg_node *node, int64_t index) {
    const tg_view *view = node->attributes.view;
    const tg_reference_tensor *x = operand(state, node, 0);
    int64_t coordinates[TG_MAX_RANK] = {0};
    int64_t position[TG_MAX_RANK] = {0};
    unravel(&state->values[node->id].shape, index, coordinates);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        position[axis] = size_value(state, view->starts[axis]);
    }
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (view->axes[axis] != TG_NO_AXIS) {
            position[view->axes[axis]] += coordinates[axis] * size_value(state, view->steps[axis]);
        }
    }
    return element_at(state, x, position);
}

static tg_scalar concat_element(const evaluator *state, const tg_node *node, int64_t index) {
    int axis = node->attributes.number;
    int64_t coordinates[TG_MAX_RANK] = {0};
    unravel(&state->values[node->id].shape, index, coordinates);
    int piece = 0;
    while (coordinates[axis] >= operand(state, node, piece)->shape.extents[axis]) {
        coordinates[axis] -= operand(state, node, piece++)->shape.extents[axis];
    }
    return element_at(state, operand(state, node, piece), coordinates);
}

static tg_scalar gather_element(const evaluator *state, const tg_node *node, int64_t index) {
    const tg_reference_tensor *x = operand(state, node, 0);
    const tg_reference_tensor *indices = operand(state, node, 1);
    int axis = node->attributes.number;
    int batch_rank = node->attributes.batch_rank;
    int64_t extent = x->shape.extents[axis];
    if (extent == 0) {
        return tg_scalar_of(node->dtype, 0);
    }
    int64_t inner = product(&x->shape, axis + 1, x->shape.rank);
    int64_t outer = product(&x->shape, batch_rank, axis);
    int64_t more = product(&indices->shape, batch_rank, indices->shape.rank);
    int64_t row = index / inner / more;
    int64_t chosen = indices->elements[row / outer * more + index / inner % more].integer;
    chosen = tg_min(tg_max(chosen, 0), extent - 1);
    return x->elements[(row * extent + chosen) * inner + index % inner];
}

static tg_scalar reduce_element(const evaluator *state, const tg_node *node, int64_t index) {
    const tg_reference_tensor *x = operand(state, node, 0);
    uint32_t axis_set = node->attributes.axis_set;
    tg_shape kept = x->shape;
    tg_shape reduced = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        (axis_set >> axis & 1 ? &kept : &reduced)->extents[axis] = 1;
    }
    int64_t base[TG_MAX_RANK] = {0};
    unravel(&kept, index, base);

    tg_dtype wide = accumulator_of(node->dtype);
    tg_scalar result = tg_math_identity(node->attributes.math, wide);
    for (int64_t i = 0, count = tg_shape_elements(&reduced); i < count; i++) {
        int64_t position[TG_MAX_RANK] = {0};
        unravel(&reduced, i, position);
        for (int axis = 0; axis < x->shape.rank; axis++) {
            position[axis] += base[axis];
        }
        result = combine(node->attributes.math, wide, result, element_at(state, x, position));
    }
    return tg_scalar_convert(result, wide, node->dtype);
}

static tg_scalar dot_element(const evaluator *state, const tg_node *node, int64_t index) {
    const tg_reference_tensor *a = operand(state, node, 0);
    const tg_reference_tensor *b = operand(state, node, 1);
    int batch_rank = node->attributes.batch_rank;
    int depth_rank = node->attributes.depth_rank;
    int64_t rows = product(&a->shape, batch_rank, a->shape.rank - depth_rank);
    int64_t depth = product(&b->shape, batch_rank, batch_rank + depth_rank);
    int64_t columns = product(&b->shape, batch_rank + depth_rank, b->shape.rank);
    const tg_scalar *row = &a->elements[index / columns * depth];
    const tg_scalar *column =
        &b->elements[index / columns / rows * depth * columns + index % columns];

    double sum = 0;
    for (int64_t i = 0; i < depth; i++) {
        sum += tg_scalar_convert(row[i], node->dtype, TG_F64).real *
               tg_scalar_convert(column[i * columns], node->dtype, TG_F64).real;
    }
    return tg_scalar_of(node->dtype, sum);
}

static void softmax_row(tg_dtype dtype, const tg_scalar *row, int64_t length, tg_scalar *out_row) {
    double greatest = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < length; i++) {
        greatest = fmax(greatest, row[i].real);
    }
    for (int64_t i = 0; i < length; i++) {
        sum += exp(row[i].real - greatest);
    }
    for (int64_t i = 0; i < length; i++) {
        out_row[i] = tg_scalar_of(dtype, exp(row[i].real - greatest) / sum);
    }
}

static void scatter(const evaluator *state, const tg_node *node, tg_reference_tensor *result) {
    const tg_reference_tensor *indices = operand(state, node, 1);
    int64_t rows = product(&result->shape, 0, node->attributes.number);
    int64_t width = product(&result->shape, node->attributes.number, result->shape.rank);
    tg_math math = node->attributes.math;
    for (int64_t i = 0; i < rows * width; i++) {
        result->elements[i] = operand(state, node, 0)->elements[i];
    }
    for (int64_t i = 0; i < tg_shape_elements(&indices->shape); i++) {
        int64_t row = indices->elements[i].integer;
        for (int64_t j = 0; row >= 0 && row < rows && j < width; j++) {
            tg_scalar *target = &result->elements[row * width + j];
            tg_scalar update = operand(state, node, 2)->elements[i * width + j];
            *target = math == TG_SELECT ? update : combine(math, node->dtype, *target, update);
        }
    }
}

// The elements before it are already there.
static tg_scalar scan_element(const evaluator *state, const tg_node *node, int64_t index) {
    const tg_reference_tensor *result = &state->values[node->id];
    int axis = node->attributes.number;
    int64_t inner = product(&result->shape, axis + 1, result->shape.rank);
    tg_scalar before = index / inner % result->shape.extents[axis] > 0
                           ? result->elements[index - inner]
                           : tg_math_identity(node->attributes.math, node->dtype);
    return combine(node->attributes.math, node->dtype, before,
                   operand(state, node, 0)->elements[index]);
}

static bool sorts_before(tg_dtype dtype, const tg_scalar *line, int64_t a, int64_t b) {
    bool a_is_nan = combine(TG_NE, dtype, line[a], line[a]).integer;
    bool b_is_nan = combine(TG_NE, dtype, line[b], line[b]).integer;
    if ((a_is_nan && b_is_nan) || combine(TG_EQ, dtype, line[a], line[b]).integer) {
        return a < b;
    }
    return b_is_nan || combine(TG_LT, dtype, line[b], line[a]).integer;
}

// The best of those that follow the element before it, which is already there.
static tg_scalar sort_element(const evaluator *state, const tg_node *node, int64_t index) {
    const tg_reference_tensor *result = &state->values[node->id];
    const tg_reference_tensor *x = operand(state, node, 0);
    tg_dtype dtype = node->operands[0]->dtype;
    int64_t count = result->shape.extents[node->shape.rank - 1];
    int64_t length = x->shape.extents[node->shape.rank - 1];
    const tg_scalar *line = &x->elements[index / count * length];
    int64_t best = -1;
    for (int64_t i = 0; i < length; i++) {
        bool is_left =
            index % count == 0 || sorts_before(dtype, line, result->elements[index - 1].integer, i);
        best = is_left && (best < 0 || sorts_before(dtype, line, i, best)) ? i : best;
    }
    return (tg_scalar){.integer = best};
}

static tg_scalar bitcast_element(const evaluator *state, const tg_node *node, int64_t index) {
    uint64_t bits = 0;
    tg_scalar_write(node->operands[0]->dtype, operand(state, node, 0)->elements[index], &bits);
    return tg_scalar_read(node->dtype, &bits);
}

static tg_scalar philox_element(const evaluator *state, const tg_node *node, int64_t index) {
    uint64_t key = (uint64_t)operand(state, node, 0)->elements[0].integer;
    unsigned __int128 counter = (uint64_t)operand(state, node, 2)->elements[0].integer;
    counter = (counter << 64 | (uint64_t)operand(state, node, 1)->elements[0].integer) + index / 4;
    uint32_t x[] = {counter, counter >> 32, counter >> 64, counter >> 96};
    for (uint32_t round = 0; round < 10; round++) {
        uint64_t first = 0xD2511F53ULL * x[0];
        uint64_t second = 0xCD9E8D57ULL * x[2];
        x[0] = (second >> 32) ^ x[1] ^ (key + 0x9E3779B9ULL * round);
        x[1] = second;
        x[2] = (first >> 32) ^ x[3] ^ ((key >> 32) + 0xBB67AE85ULL * round);
        x[3] = first;
    }
    return (tg_scalar){.integer = x[index % 4]};
}

static tg_scalar element(const evaluator *state, const tg_node *node, int64_t index) {
    switch (node->kind) {
    case TG_NODE_INPUT:
        return read_element(node->dtype, state->inputs[node->attributes.number].data, index);
    case TG_NODE_CONSTANT:
        return read_element(node->dtype, node->attributes.data, index);
    case TG_NODE_SCALAR:
        return node->attributes.scalar;
    case TG_NODE_SIZE:
        return (tg_scalar){.integer = size_value(state, node->attributes.size)};
    case TG_NODE_IOTA:
        return (tg_scalar){.integer = index};
    case TG_NODE_MATH:
        return math_element(state, node, index);
    case TG_NODE_CAST:
        return tg_scalar_convert(operand(state, node, 0)->elements[index], node->operands[0]->dtype,
                                 node->dtype);
    case TG_NODE_BITCAST:
        return bitcast_element(state, node, index);
    case TG_NODE_PHILOX:
        return philox_element(state, node, index);
    case TG_NODE_VIEW:
        return view_element(state, node, index);
    case TG_NODE_RESHAPE:
        return operand(state, node, 0)->elements[index];
    case TG_NODE_CONCAT:
        return concat_element(state, node, index);
    case TG_NODE_GATHER:
        return gather_element(state, node, index);
    case TG_NODE_REDUCE:
        return reduce_element(state, node, index);
    case TG_NODE_DOT:
        return dot_element(state, node, index);
    case TG_NODE_SCAN:
        return scan_element(state, node, index);
    case TG_NODE_SORT:
        return sort_element(state, node, index);
    default:
        tg_arena_fail(state->arena, TG_INTERNAL, "node kind %d has no elements of its own",
                      node->kind);
    }
}

static void evaluate_node(const evaluator *state, const tg_node *node) {
    tg_reference_tensor *result = &state->values[node->id];
    result->shape.rank = node->shape.rank;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        result->shape.extents[axis] = size_value(state, node->shape.at[axis]);
    }
    int64_t count = tg_shape_elements(&result->shape);
    result->elements = TG_NEW(state->arena, tg_scalar, count);

    if (node->kind == TG_NODE_SCATTER) {
        scatter(state, node, result);
        return;
    }
    if (node->kind != TG_NODE_SOFTMAX) {
        for (int64_t i = 0; i < count; i++) {
            result->elements[i] = element(state, node, i);
        }
        return;
    }
    int64_t length = result->shape.extents[node->shape.rank - 1];
    for (int64_t i = 0; i < count; i += length) {
        softmax_row(node->dtype, &operand(state, node, 0)->elements[i], length,
                    &result->elements[i]);
    }
}

static bool is_all_true(const tg_reference_tensor *condition) {
    for (int64_t i = 0; i < tg_shape_elements(&condition->shape); i++) {
        if (!condition->elements[i].integer) {
            return false;
        }
    }
    return true;
}

static const bool *find_live_nodes(tg_arena *arena, const tg_graph *graph) {
    bool *is_live = TG_NEW(arena, bool, graph->nodes.count);
    TG_FOR_EACH (output, &graph->outputs) {
        is_live[(*output)->id] = true;
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const tg_node *node = graph->nodes.items[id];
        is_live[id] |= node->kind == TG_NODE_CHECK;
        for (int i = 0; is_live[id] && i < node->operand_count; i++) {
            is_live[node->operands[i]->id] = true;
        }
    }
    return is_live;
}

const tg_reference_tensor *tg_reference_evaluate(tg_arena *arena, const tg_graph *graph,
                                                 const tg_tensor *inputs) {
    evaluator state = {arena, inputs, tg_reference_sizes(arena, graph, inputs),
                       TG_NEW(arena, tg_reference_tensor, graph->nodes.count)};
    TG_FOR_EACH (requirement, &graph->requirements) {
        if (!size_value(&state, requirement->condition)) {
            return NULL;
        }
    }
    const bool *is_live = find_live_nodes(arena, graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        const tg_node *node = graph->nodes.items[id];
        if (node->kind == TG_NODE_CHECK) {
            if (!is_all_true(operand(&state, node, 0))) {
                return NULL;
            }
        } else if (is_live[id]) {
            evaluate_node(&state, node);
        }
    }
    tg_reference_tensor *outputs = TG_NEW(arena, tg_reference_tensor, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        outputs[i] = state.values[graph->outputs.items[i]->id];
    }
    return outputs;
}
