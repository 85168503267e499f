// Flattens the inputs' shapes into one table, so that a call chases no pointers through the graph.
#include "graph/execute/signature.h"

#include <inttypes.h>

// An unknown extent must equal the first that has the same size, which may be itself.
typedef struct extent_rule {
    int64_t known; // Or TG_DYNAMIC.
    int input;
    int axis;
} extent_rule;

struct tg_signature {
    TG_LIST(int) ranks;
    TG_LIST(extent_rule) rules; // For each axis of each input.
};

const tg_signature *tg_signature_make(const tg_graph *graph) {
    tg_arena *arena = graph->arena;
    tg_signature *signature = TG_NEW(arena, tg_signature, 1);
    extent_rule *by_size = TG_NEW(arena, extent_rule, tg_size_count(graph->sizes));
    for (int input = 0; input < graph->inputs.count; input++) {
        const tg_extents *shape = &graph->inputs.items[input].node->shape;
        TG_PUSH(arena, &signature->ranks, shape->rank);
        for (int axis = 0; axis < shape->rank; axis++) {
            extent_rule *rule = &by_size[tg_size_id(shape->at[axis])];
            if (rule->known != TG_DYNAMIC && !tg_size_is_constant(shape->at[axis], &rule->known)) {
                *rule = (extent_rule){TG_DYNAMIC, input, axis};
            }
            TG_PUSH(arena, &signature->rules, *rule);
        }
    }
    return signature;
}

static int64_t wanted_extent(const extent_rule *rule, const tg_tensor *inputs) {
    return rule->known == TG_DYNAMIC ? inputs[rule->input].extents[rule->axis] : rule->known;
}

// Or -1.
static int find_wrong_axis(const tg_signature *signature, int first_rule, const tg_tensor *inputs,
                           int input) {
    for (int axis = 0; axis < inputs[input].rank; axis++) {
        int64_t extent = inputs[input].extents[axis];
        if (extent < 0 ||
            extent != wanted_extent(&signature->rules.items[first_rule + axis], inputs)) {
            return axis;
        }
    }
    return -1;
}

int tg_signature_find_misfit(const tg_signature *signature, const tg_tensor *inputs) {
    int first_rule = 0;
    for (int input = 0; input < signature->ranks.count; input++) {
        if (inputs[input].rank != signature->ranks.items[input] ||
            find_wrong_axis(signature, first_rule, inputs, input) >= 0) {
            return input;
        }
        first_rule += inputs[input].rank;
    }
    return -1;
}

tg_status tg_signature_refuse(const tg_signature *signature, const tg_tensor *inputs, int misfit) {
    if (inputs[misfit].rank != signature->ranks.items[misfit]) {
        return tg_status_make(TG_INVALID_ARGUMENT, "input %d has rank %d, but should have rank %d",
                              misfit, inputs[misfit].rank, signature->ranks.items[misfit]);
    }
    int first_rule = 0;
    for (int input = 0; input < misfit; input++) {
        first_rule += inputs[input].rank;
    }
    int axis = find_wrong_axis(signature, first_rule, inputs, misfit);
    int64_t extent = inputs[misfit].extents[axis];
    if (extent < 0) {
        return tg_status_make(TG_INVALID_ARGUMENT, "axis %d of input %d has a negative extent",
                              axis, misfit);
    }
    return tg_status_make(
        TG_INVALID_ARGUMENT, "axis %d of input %d has extent %" PRId64 ", but should have %" PRId64,
        axis, misfit, extent, wanted_extent(&signature->rules.items[first_rule + axis], inputs));
}
