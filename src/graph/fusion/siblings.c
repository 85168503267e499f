// Lets reductions share a kernel. Those of one turn and one shape mostly read the same tensors, as
// the gradients of a scale and a shift do.
#include "graph/fusion/fuser.h"

enum {
    MAX_SIBLINGS = 3, // Each takes registers for its totals.
    GROUPS_SEARCHED = 16,
};

static bool runs_before_readers(const tg_fuser *fuser, const tg_group *group, const tg_node *node) {
    TG_FOR_EACH (read, &fuser->reads[node->id]) {
        if ((*read)->group->position <= group->position) {
            return false;
        }
    }
    return true;
}

static bool have_one_shape(const tg_node *a, const tg_node *b) {
    bool is_same = a->shape.rank == b->shape.rank;
    for (int j = 0; is_same && j < a->shape.rank; j++) {
        is_same = a->shape.at[j] == b->shape.at[j];
    }
    return is_same;
}

static bool are_siblings(const tg_fuser *fuser, const tg_node *a, const tg_node *b) {
    const tg_turn *turns = fuser->turns;
    const bool *is_fixed = fuser->result.schedule.is_fixed;
    return a->kind == TG_NODE_REDUCE && b->kind == TG_NODE_REDUCE && turns[a->id].depth > 0 &&
           turns[a->id].depth == turns[b->id].depth && turns[a->id].after == turns[b->id].after &&
           is_fixed[a->id] == is_fixed[b->id] && a->dtype == b->dtype &&
           a->attributes.axis_set == b->attributes.axis_set && have_one_shape(a, b) &&
           have_one_shape(a->operands[0], b->operands[0]);
}

tg_group *tg_fuser_find_siblings(const tg_fuser *fuser, const tg_node *node) {
    int count = fuser->result.groups.count;
    for (int i = count - 1; i >= 0 && i >= count - GROUPS_SEARCHED; i--) {
        tg_group *group = fuser->result.groups.items[i];
        if (group->formula.family == TG_FAMILY_WINDOWS &&
            group->formula.results.count < MAX_SIBLINGS && are_siblings(fuser, group->root, node) &&
            runs_before_readers(fuser, group, node)) {
            return group;
        }
    }
    return NULL;
}
