// Requirements on unknown sizes, and the equalities that follow from them.
#include <inttypes.h>
#include <string.h>

#include "graph/build.h"

static _Noreturn void fail_requirement(tg_graph *graph, const char *message,
                                       const tg_size *values) {
    tg_text text = {0};
    for (const char *hole; (hole = strstr(message, "{}")); message = hole + 2) {
        int64_t value;
        tg_text_append(graph->arena, &text, message, hole - message);
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): there is a value for each hole.
        if (tg_size_is_constant(*values++, &value)) {
            tg_text_format(graph->arena, &text, "%" PRId64, value);
        } else {
            tg_text_append(graph->arena, &text, "?", 1);
        }
    }
    tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "%s%s", tg_text_string(&text), message);
}

void tg_build_require(tg_graph *graph, tg_size condition, const char *message,
                      const tg_size *values) {
    if (tg_size_is(condition, 0)) {
        fail_requirement(graph, message, values);
    }
    int id = tg_size_id(condition);
    if (tg_size_is_constant(condition, NULL) || tg_map_get(&graph->required, &id, sizeof id)) {
        return;
    }
    tg_requirement requirement = {condition, message, graph->origin, 0, NULL};
    for (const char *hole = message; (hole = strstr(hole, "{}")); hole += 2) {
        requirement.value_count++;
    }
    requirement.values =
        tg_arena_copy(graph->arena, values, requirement.value_count, sizeof(tg_size));
    TG_PUSH(graph->arena, &graph->requirements, requirement);
    tg_map_put(graph->arena, &graph->required, &id, sizeof id, (void *)condition);
}

tg_size tg_build_resolve(const tg_graph *graph, tg_size size) {
    for (;;) {
        int id = tg_size_id(size);
        tg_size equal = tg_map_get(&graph->equal_sizes, &id, sizeof id);
        if (!equal) {
            return size;
        }
        size = equal;
    }
}

tg_size tg_build_require_equal(tg_graph *graph, tg_size a, tg_size b, const char *message) {
    a = tg_build_resolve(graph, a);
    b = tg_build_resolve(graph, b);
    if (a == b) {
        return a;
    }
    TG_REQUIRE(graph, tg_size_equal(a, b), message, a, b);

    // Of two unknown sizes, the older is the simpler.
    bool keeps_a = tg_size_is_constant(a, NULL) ||
                   (!tg_size_is_constant(b, NULL) && tg_size_id(a) < tg_size_id(b));
    tg_size kept = keeps_a ? a : b;
    int dropped = tg_size_id(keeps_a ? b : a);
    tg_map_put(graph->arena, &graph->equal_sizes, &dropped, sizeof dropped, (void *)kept);
    return kept;
}

tg_size tg_build_require_extent(tg_graph *graph, tg_size size) {
    size = tg_build_resolve(graph, size);
    TG_REQUIRE(graph, tg_size_less(tg_size_constant(graph->sizes, -1), size),
               "a size must not be negative, but is {}", size);
    return tg_size_max(size, tg_size_constant(graph->sizes, 0));
}

tg_extents tg_build_shape(const tg_graph *graph, const tg_node *node) {
    tg_extents shape = {.rank = node->shape.rank};
    for (int i = 0; i < shape.rank; i++) {
        shape.at[i] = tg_build_resolve(graph, node->shape.at[i]);
    }
    return shape;
}

tg_size tg_build_count_from(tg_graph *graph, const tg_node *node, int first) {
    tg_extents shape = tg_build_shape(graph, node);
    return tg_size_product(graph->sizes, shape.at + first, shape.rank - first);
}
