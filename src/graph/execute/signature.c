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

static tg_status refuse_rank(int input, int rank, int wanted) {
    return tg_status_make(TG_INVALID_ARGUMENT, "input %d has rank %d, but should have rank %d",
                          input, rank, wanted);
}

static tg_status refuse_extent(int input, int axis, int64_t extent, int64_t wanted) {
    if (extent < 0) {
        return tg_status_make(TG_INVALID_ARGUMENT, "axis %d of input %d has a negative extent",
                              axis, input);
    }
    return tg_status_make(TG_INVALID_ARGUMENT,
                          "axis %d of input %d has extent %" PRId64 ", but should have %" PRId64,
                          axis, input, extent, wanted);
}

bool tg_signature_accepts(const tg_signature *signature, const tg_tensor *inputs,
                          tg_status *out_refusal) {
    int rule = 0;
    for (int input = 0; input < signature->ranks.count; input++) {
        int rank = signature->ranks.items[input];
        if (inputs[input].rank != rank) {
            if (out_refusal) {
                *out_refusal = refuse_rank(input, inputs[input].rank, rank);
            }
            return false;
        }
        for (int axis = 0; axis < rank; axis++) {
            int64_t extent = inputs[input].extents[axis];
            int64_t wanted = wanted_extent(&signature->rules.items[rule++], inputs);
            if (extent < 0 || extent != wanted) {
                if (out_refusal) {
                    *out_refusal = refuse_extent(input, axis, extent, wanted);
                }
                return false;
            }
        }
    }
    return true;
}
