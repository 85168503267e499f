// Chooses the nodes that may be clustered, and runs the passes that cluster them.
#include <string.h>

#include "tensorflow/optimizer/passes.h"

// A refusal moves the edges of groups, which can make further nodes fail. Real graphs settle in
// two or three rounds.
enum {
    MAX_ROUNDS = 8
};

// Attributes with which the user has asked for another compiler or kernel.
static const char *const claims[] = {"_XlaMustCompile", "_XlaScope", "_xla_compile_id",
                                     "_tpu_replicate", "_kernel"};

static const char *find_refusal(const tg_flow_node *node) {
    if (tg_attribute_bool(node->def, "_XlaMustCompile", false)) {
        return "it has jit_compile=True, so XLA compiles it";
    }
    if (!tg_role_computes(node->role) || !tg_import_knows(node->def->op)) {
        return "the op is not supported";
    }
    if (node->only_orders) {
        return "it only keeps other ops in order";
    }
    if (!node->is_needed) {
        return "it is fed, or leads only to what is fed";
    }
    if (!tg_flow_is_local(node)) {
        return "it is not on this process's CPU or on a device of Tegula's";
    }
    for (int i = 0; i < TG_COUNT_OF(claims); i++) {
        if (tg_attribute_exists(node->def, claims[i])) {
            return "it is marked for another compiler or kernel";
        }
    }
    return NULL;
}

// A graph that is not placed is not about to run: it is on its way into a file, or is a function
// that may yet be differentiated or handed to XLA. One with a cluster has been here before.
static bool is_ours_to_change(const tg_flow *flow) {
    TG_FOR_EACH (node, &flow->def.nodes) {
        if (!node->device[0] || strcmp(node->op, TG_CLUSTER_OP) == 0) {
            return false;
        }
    }
    return true;
}

bool tg_flow_screen(tg_flow *flow) {
    bool has_candidate = false;
    TG_FOR_EACH (node, &flow->nodes) {
        (*node)->refusal = find_refusal(*node);
        has_candidate |= !(*node)->refusal;
    }
    return has_candidate && is_ours_to_change(flow);
}

void tg_flow_group_dissolve(tg_flow_group *group, const char *refusal) {
    TG_FOR_EACH (member, &group->members) {
        (*member)->group = NULL;
        (*member)->refusal = (*member)->refusal ? (*member)->refusal : refusal;
    }
    group->members.count = 0;
}

void tg_flow_drop_empty_groups(tg_flow *flow) {
    int count = 0;
    TG_FOR_EACH (group, &flow->groups) {
        if ((*group)->members.count > 0) {
            flow->groups.items[count++] = *group;
        }
    }
    flow->groups.count = count;
}

// A view of a v1 variable shows the updates that come after it. A cluster's output would not.
static void refuse_views_of_references(tg_flow *flow) {
    TG_FOR_EACH (item, &flow->nodes) {
        tg_flow_node *node = *item;
        bool has_reference = false;
        for (int i = 0; i < node->def->data_input_count; i++) {
            has_reference |= node->inputs.items[i]->origin->is_reference;
        }
        if (has_reference && tg_role_is_free(node->role)) {
            node->refusal = "it is a view of a reference variable";
            TG_FOR_EACH (output, &node->outputs) {
                (*output)->is_reference = true;
            }
        }
    }
}

// To hold a variable that each run changes would only make TensorFlow copy it. But a loop that does
// not change it does gain from work that is done once.
static void find_changing_variables(tg_flow *flow) {
    tg_map written = {0}; // Handles, each with a loop that contains a write or with none.
    TG_FOR_EACH (item, &flow->nodes) {
        const tg_flow_node *node = *item;
        for (int i = 0; tg_role_writes(node->role) && i < node->def->data_input_count; i++) {
            const void *key[] = {node->inputs.items[i]->origin, NULL};
            tg_map_put(flow->arena, &written, (const void *)key, sizeof key, &written);
            for (const tg_frame *loop = node->frame; loop; loop = loop->parent) {
                key[1] = loop;
                tg_map_put(flow->arena, &written, (const void *)key, sizeof key, &written);
            }
        }
    }
    TG_FOR_EACH (node, &flow->nodes) {
        if ((*node)->role == TG_ROLE_READ) {
            const void *key[] = {(*node)->inputs.items[0]->origin, (*node)->frame};
            (*node)->is_changing = tg_map_get(&written, (const void *)key, sizeof key);
        }
    }
}

static void form_groups(tg_flow *flow, tg_cluster_mode mode) {
    for (int round = 0; round < MAX_ROUNDS; round++) {
        tg_flow_partition(flow);
        tg_flow_trim(flow, mode);
        if (tg_flow_try_import(flow)) {
            return;
        }
    }
    TG_FOR_EACH (group, &flow->groups) {
        if ((*group)->has_failed) {
            tg_flow_group_dissolve(*group, "another op of its cluster is not supported");
        }
    }
    tg_flow_drop_empty_groups(flow);
}

void tg_flow_cluster(tg_flow *flow, tg_cluster_mode mode) {
    tg_flow_restore_sums(flow);
    tg_flow_narrow_reads(flow);
    tg_flow_follow_lists(flow);
    tg_flow_defer_updates(flow);
    tg_flow_attract(flow);
    tg_flow_find_sites(flow);
    find_changing_variables(flow);
    refuse_views_of_references(flow);
    form_groups(flow, mode);
    tg_flow_find_sides(flow);
    tg_flow_outline(flow);
    TG_FOR_EACH (group, &flow->groups) {
        if (mode == TG_CLUSTER_AUTO && !tg_flow_group_pays(flow->arena, *group)) {
            tg_flow_group_dissolve(*group, "its cluster would be too small to pay");
        }
    }
    tg_flow_drop_empty_groups(flow);
}
