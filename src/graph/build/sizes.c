// Reads small integer tensors as lists of sizes, by evaluating their nodes symbolically.
//
// Shape arithmetic is built from the same nodes as any other. Only an op that needs a shape asks
// for the sizes, so only the inputs that shapes really depend on become part of a plan.
#include "graph/build/node.h"

enum {
    MAX_ELEMENTS = 64,
    MAX_HEIGHT = 64, // Bounds the recursion.
};

// Kept for each node that can be read.
typedef struct contents {
    int count;
    int height;
    bool reads_input;
    tg_size *elements; // NULL until they are asked for.
} contents;

static tg_size negate_condition(tg_size condition) {
    return tg_size_plus(tg_size_times(condition, -1), 1);
}

static tg_size truncating_div(tg_graph *graph, tg_size a, tg_size b) {
    tg_size is_negative = tg_size_less(tg_size_mul(a, b), tg_size_constant(graph->sizes, 0));
    return tg_size_select(is_negative, tg_size_ceil_div(a, b), tg_size_div(a, b));
}

// NULL if sizes cannot express `math`.
static tg_size apply(tg_graph *graph, tg_math math, tg_dtype dtype, const tg_size *x) {
    bool is_bool = dtype == TG_BOOL;
    switch (math) {
    case TG_ADD:
        return tg_size_add(x[0], x[1]);
    case TG_SUB:
        return tg_size_sub(x[0], x[1]);
    case TG_MUL:
        return tg_size_mul(x[0], x[1]);
    case TG_DIV:
        return truncating_div(graph, x[0], x[1]);
    case TG_REM:
        return tg_size_is_nonnegative(x[0]) && tg_size_is_nonnegative(x[1])
                   ? tg_size_mod(x[0], x[1])
                   : tg_size_sub(x[0], tg_size_mul(truncating_div(graph, x[0], x[1]), x[1]));
    case TG_MIN:
        return tg_size_min(x[0], x[1]);
    case TG_MAX:
        return tg_size_max(x[0], x[1]);
    case TG_NEG:
        return tg_size_times(x[0], -1);
    case TG_ABS:
        return tg_size_max(x[0], tg_size_times(x[0], -1));
    case TG_AND:
        return is_bool ? tg_size_min(x[0], x[1]) : NULL;
    case TG_OR:
        return is_bool ? tg_size_max(x[0], x[1]) : NULL;
    case TG_NOT:
        return is_bool ? negate_condition(x[0]) : NULL;
    case TG_EQ:
        return tg_size_equal(x[0], x[1]);
    case TG_NE:
        return negate_condition(tg_size_equal(x[0], x[1]));
    case TG_LT:
        return tg_size_less(x[0], x[1]);
    case TG_LE:
        return negate_condition(tg_size_less(x[1], x[0]));
    case TG_SELECT:
        return tg_size_select(x[0], x[1], x[2]);
    default:
        return NULL;
    }
}

static bool can_evaluate(tg_graph *graph, const tg_node *x) {
    if (x->dtype != TG_I32 && x->dtype != TG_I64 && x->dtype != TG_BOOL) {
        return false;
    }
    tg_size one = tg_size_constant(graph->sizes, 1);
    switch (x->kind) {
    case TG_NODE_INPUT:
        return x->dtype != TG_BOOL;
    case TG_NODE_MATH:
    case TG_NODE_REDUCE:
        return apply(graph, x->attributes.math, x->dtype, (tg_size[]){one, one, one});
    case TG_NODE_GATHER:
        return x->operands[0]->shape.rank == 1;
    case TG_NODE_CONSTANT:
    case TG_NODE_SCALAR:
    case TG_NODE_SIZE:
    case TG_NODE_IOTA:
    case TG_NODE_CAST:
    case TG_NODE_VIEW:
    case TG_NODE_RESHAPE:
    case TG_NODE_CONCAT:
        return true;
    default:
        return false;
    }
}

static int extent_of(const tg_graph *graph, const tg_node *x, int axis) {
    return (int)tg_size_estimate(tg_build_resolve(graph, x->shape.at[axis]));
}

// NULL if x cannot be read.
static contents *examine(tg_graph *graph, const tg_node *x, int depth) {
    contents *known = tg_map_get(&graph->size_contents, &x->id, sizeof x->id);
    if (known || depth > MAX_HEIGHT || !can_evaluate(graph, x)) {
        return known;
    }
    contents found = {.count = 1, .reads_input = x->kind == TG_NODE_INPUT};
    for (int i = 0; i < x->shape.rank; i++) {
        int64_t extent;
        if (!tg_size_is_constant(tg_build_resolve(graph, x->shape.at[i]), &extent) ||
            extent > MAX_ELEMENTS || found.count * extent > MAX_ELEMENTS) {
            return NULL;
        }
        found.count *= (int)extent;
    }
    for (int i = 0; i < x->operand_count; i++) {
        const contents *operand = examine(graph, x->operands[i], depth + 1);
        if (!operand || operand->height == MAX_HEIGHT) {
            return NULL;
        }
        found.height = operand->height < found.height ? found.height : operand->height + 1;
        found.reads_input |= operand->reads_input;
    }
    known = tg_arena_copy(graph->arena, &found, 1, sizeof found);
    tg_map_put(graph->arena, &graph->size_contents, &x->id, sizeof x->id, known);
    return known;
}

// The element of x at `index`, which is clamped.
static tg_size element_at(tg_graph *graph, const tg_node *x, tg_size index) {
    int count;
    const tg_size *elements = tg_build_sizes_of(graph, x, &count);
    tg_size element = count ? elements[count - 1] : tg_size_constant(graph->sizes, 0);
    for (int i = count - 2; i >= 0; i--) {
        tg_size is_reached = tg_size_less(index, tg_size_constant(graph->sizes, i + 1));
        element = tg_size_select(is_reached, elements[i], element);
    }
    return element;
}

static tg_size operand_element(tg_graph *graph, const tg_node *x, int operand, int index) {
    int count;
    return tg_build_sizes_of(graph, x->operands[operand], &count)[index];
}

// The number of elements in the axes from `axis` on.
static int count_from(const tg_graph *graph, const tg_node *x, int axis) {
    int count = 1;
    for (int i = axis; i < x->shape.rank; i++) {
        count *= extent_of(graph, x, i);
    }
    return count;
}

static int coordinate(const tg_graph *graph, const tg_node *x, int index, int axis) {
    return index / count_from(graph, x, axis + 1) % extent_of(graph, x, axis);
}

static tg_size view_element(tg_graph *graph, const tg_node *x, int index) {
    const tg_view *view = x->attributes.view;
    tg_size position = tg_size_constant(graph->sizes, 0);
    for (int j = 0; j < x->operands[0]->shape.rank; j++) {
        position = tg_size_times(position, extent_of(graph, x->operands[0], j));
        position = tg_size_add(position, view->starts[j]);
        for (int i = 0; i < x->shape.rank; i++) {
            if (view->axes[i] == j) {
                int along = coordinate(graph, x, index, i);
                position = tg_size_add(position, tg_size_times(view->steps[i], along));
            }
        }
    }
    return element_at(graph, x->operands[0], position);
}

static tg_size concat_element(tg_graph *graph, const tg_node *x, int index) {
    int axis = x->attributes.number;
    int outer = index / count_from(graph, x, axis);
    int inner = index % count_from(graph, x, axis);
    int piece = 0;
    while (inner >= count_from(graph, x->operands[piece], axis)) {
        inner -= count_from(graph, x->operands[piece++], axis);
    }
    return operand_element(graph, x, piece,
                           outer * count_from(graph, x->operands[piece], axis) + inner);
}

static tg_size reduced_element(tg_graph *graph, const tg_node *x, int index) {
    const tg_node *operand = x->operands[0];
    tg_size total = NULL;
    for (int source = 0; source < count_from(graph, operand, 0); source++) {
        int target = 0;
        for (int i = 0; i < operand->shape.rank; i++) {
            if (!(x->attributes.axis_set >> i & 1)) {
                target *= extent_of(graph, operand, i);
                target += coordinate(graph, operand, source, i);
            }
        }
        if (target == index) {
            tg_size pair[3] = {operand_element(graph, x, 0, source), total};
            total = total ? apply(graph, x->attributes.math, x->dtype, pair) : pair[0];
        }
    }
    return total ? total
                 : tg_size_constant(graph->sizes,
                                    tg_math_identity(x->attributes.math, x->dtype).integer);
}

static tg_size evaluate(tg_graph *graph, const tg_node *x, int index) {
    const tg_node_attributes *attributes = &x->attributes;
    tg_size operands[3] = {0};
    switch (x->kind) {
    case TG_NODE_INPUT:
        TG_PUSH(graph->arena, &graph->symbols,
                (tg_symbol_source){attributes->number, .is_element = true, .index = index});
        return tg_size_symbol(graph->sizes, false);
    case TG_NODE_CONSTANT: {
        const char *element =
            (const char *)attributes->data + (ptrdiff_t)index * tg_dtype_bytes(x->dtype);
        return tg_size_constant(graph->sizes, tg_scalar_read(x->dtype, element).integer);
    }
    case TG_NODE_SCALAR:
        return tg_size_constant(graph->sizes, attributes->scalar.integer);
    case TG_NODE_SIZE:
        return tg_build_resolve(graph, attributes->size);
    case TG_NODE_IOTA:
        return tg_size_constant(graph->sizes, index);
    case TG_NODE_MATH:
        for (int i = 0; i < x->operand_count; i++) {
            operands[i] = operand_element(graph, x, i, index);
        }
        return apply(graph, attributes->math, x->dtype, operands);
    case TG_NODE_VIEW:
        return view_element(graph, x, index);
    case TG_NODE_CONCAT:
        return concat_element(graph, x, index);
    case TG_NODE_GATHER:
        return element_at(graph, x->operands[0], operand_element(graph, x, 1, index));
    case TG_NODE_REDUCE:
        return reduced_element(graph, x, index);
    default: // A cast or a reshape.
        operands[0] = operand_element(graph, x, 0, index);
        operands[1] = tg_size_constant(graph->sizes, 0);
        return x->dtype == TG_BOOL ? apply(graph, TG_NE, x->dtype, operands) : operands[0];
    }
}

bool tg_build_has_sizes(tg_graph *graph, const tg_node *x, bool from_elements) {
    const contents *found = examine(graph, x, 0);
    return found && (from_elements || !found->reads_input);
}

const tg_size *tg_build_sizes_of(tg_graph *graph, const tg_node *x, int *out_count) {
    contents *found = examine(graph, x, 0);
    if (!found) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED,
                      "a shape is not known when a call is planned");
    }
    if (!found->elements) {
        tg_size *elements = TG_NEW(graph->arena, tg_size, found->count);
        for (int i = 0; i < found->count; i++) {
            tg_scalar value;
            elements[i] = evaluate(graph, x, i);
            if (tg_size_is_constant(elements[i], &value.integer)) {
                value = tg_scalar_convert(value, TG_I64, x->dtype);
                elements[i] = tg_size_constant(graph->sizes, value.integer);
            }
        }
        found->elements = elements;
    }
    *out_count = found->count;
    return found->elements;
}

tg_node *tg_build_size_list(tg_graph *graph, tg_dtype dtype, const tg_size *sizes, int count) {
    tg_node **pieces = TG_NEW(graph->arena, tg_node *, count + 1);
    pieces[0] = tg_build_zeros(graph, dtype, &(tg_extents){1, {tg_size_constant(graph->sizes, 0)}});
    for (int i = 0; i < count; i++) {
        pieces[i + 1] = tg_build_insert_axis(graph, tg_build_size(graph, dtype, sizes[i]), 0);
    }
    return tg_build_concat(graph, pieces, count + 1, 0);
}
