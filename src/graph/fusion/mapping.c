#include "graph/fusion/mapping.h"

static tg_size unless_zero(tg_size size) {
    return tg_size_is(size, 0) ? NULL : size;
}

static void move(tg_mapping *mapping, int axis, int moved, tg_size step) {
    mapping->steps[axis] = moved == TG_NO_AXIS ? NULL : unless_zero(step);
    mapping->axes[axis] = (int8_t)(mapping->steps[axis] ? moved : 0);
}

tg_mapping *tg_mapping_create(tg_graph *graph) {
    return TG_NEW(graph->arena, tg_mapping, 1);
}

static tg_mapping *with_index_of(tg_graph *graph, const tg_mapping *mapping) {
    tg_mapping *result = tg_mapping_create(graph);
    result->index = mapping->index;
    result->index_limit = mapping->index_limit;
    return result;
}

const tg_mapping *tg_mapping_through(tg_graph *graph, const tg_mapping *mapping,
                                     const tg_node *node) {
    const tg_view *view = node->attributes.view;
    tg_mapping *result = with_index_of(graph, mapping);
    for (int axis = 0; axis < TG_MAX_AXES; axis++) {
        int middle = mapping->axes[axis];
        if (mapping->steps[axis]) {
            move(result, axis, view->axes[middle],
                 tg_size_mul(mapping->steps[axis], view->steps[middle]));
        }
    }
    for (int j = 0; j < node->operands[0]->shape.rank; j++) {
        tg_size start = view->starts[j];
        for (int i = 0; i < node->shape.rank; i++) {
            if (view->axes[i] == j && mapping->starts[i]) {
                start = tg_size_add(start, tg_size_mul(mapping->starts[i], view->steps[i]));
            }
        }
        result->starts[j] = unless_zero(start);
    }
    return result;
}

tg_mapping *tg_mapping_renumber(tg_graph *graph, const tg_mapping *mapping, int rank,
                                const int *renumbered) {
    tg_mapping *result = with_index_of(graph, mapping);
    for (int axis = 0; axis < TG_MAX_AXES; axis++) {
        if (mapping->steps[axis]) {
            move(result, axis, renumbered[mapping->axes[axis]], mapping->steps[axis]);
        }
    }
    for (int j = 0; j < rank; j++) {
        if (renumbered[j] != TG_NO_AXIS) {
            result->starts[renumbered[j]] = mapping->starts[j];
        }
    }
    return result;
}

void tg_mapping_walk(tg_graph *graph, tg_mapping *mapping, const tg_node *node, uint32_t axis_set,
                     const tg_axes *axes) {
    for (int j = 0, next = 0; j < node->shape.rank; j++) {
        if (tg_axis_is_in(axis_set, j) && !tg_size_is(node->shape.at[j], 1)) {
            move(mapping, axes->at[next++], j, tg_size_constant(graph->sizes, 1));
        }
    }
}

uint32_t tg_mapping_axes(const tg_mapping *mapping) {
    uint32_t set = 0;
    for (int axis = 0; axis < TG_MAX_AXES; axis++) {
        set |= mapping->steps[axis] ? 1U << axis : 0;
    }
    return set;
}

// Finds the digits of a position on axis j, from the one of step 1 upwards.
static bool covers_axis(const tg_graph *graph, const tg_formula *formula, const tg_mapping *mapping,
                        int j, tg_size extent, tg_axes *out_axes) {
    uint32_t left = 0;
    for (int axis = 0; axis < formula->rank; axis++) {
        left |= mapping->steps[axis] && mapping->axes[axis] == j ? 1U << axis : 0;
    }
    tg_axes digits = {0};
    tg_size covered = tg_size_constant(graph->sizes, 1);
    while (left) {
        int axis = 0;
        while (axis < formula->rank &&
               !(tg_axis_is_in(left, axis) && mapping->steps[axis] == covered)) {
            axis++;
        }
        if (axis == formula->rank) {
            return false;
        }
        left &= ~(1U << axis);
        covered = tg_size_mul(covered, formula->extents[axis]);
        tg_axes_append(&digits, axis);
    }
    while (digits.count > 0) {
        tg_axes_append(out_axes, digits.at[--digits.count]);
    }
    return covered == extent && !mapping->starts[j];
}

bool tg_mapping_covers(const tg_graph *graph, const tg_formula *formula, const tg_mapping *mapping,
                       const tg_node *node, int first, int count, tg_axes *out_axes) {
    for (int j = first; j < first + count; j++) {
        if (!covers_axis(graph, formula, mapping, j, node->shape.at[j], out_axes)) {
            return false;
        }
    }
    return true;
}

tg_affine tg_mapping_affine(const tg_mapping *mapping, tg_size offset, int rank,
                            const tg_size *strides) {
    tg_affine affine = {.offset = offset};
    for (int j = 0; j < rank; j++) {
        if (mapping->starts[j]) {
            affine.offset = tg_size_add(affine.offset, tg_size_mul(mapping->starts[j], strides[j]));
        }
    }
    for (int axis = 0; axis < TG_MAX_AXES; axis++) {
        if (mapping->steps[axis]) {
            affine.steps[axis] =
                unless_zero(tg_size_mul(mapping->steps[axis], strides[mapping->axes[axis]]));
        }
    }
    affine.index = mapping->index;
    affine.index_limit = mapping->index_limit;
    return affine;
}
