// Imports each group once, to learn which nodes really are supported and what shapes they give.
#include <stdio.h>

#include "tensorflow/optimizer/passes.h"

typedef struct attempt {
    tg_arena *arena;
    tg_flow_node *node;
    const tg_device *device; // May be NULL.
} attempt;

static tg_node *make_input(tg_graph *graph, const tg_flow_tensor *tensor) {
    const char *name = tensor->node->def->name;
    if (!tensor->has_dtype || !tg_import_accepts(tensor->dtype)) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "the type of '%s' is not supported", name);
    }
    if (tensor->shape.rank == TG_UNKNOWN_RANK || tensor->shape.rank > TG_MAX_IMPORTED_RANK) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "the rank of '%s' is unknown or above %d",
                      name, TG_MAX_IMPORTED_RANK);
    }
    return tg_build_input(graph, tensor->dtype, tensor->shape.rank, tensor->shape.extents,
                          tg_flow_is_weight(tensor));
}

static void set_value(tg_flow_group *group, const tg_flow_tensor *tensor, tg_node *value) {
    tg_map_put(group->trial->arena, &group->values, (const void *)&tensor, sizeof(void *), value);
}

tg_node *tg_flow_group_value(const tg_flow_group *group, const tg_flow_tensor *tensor) {
    return tg_map_get(&group->values, (const void *)&tensor, sizeof(void *));
}

// What a refused member makes is an input from here on, as it will be in the next round.
static tg_node *obtain_value(tg_flow_group *group, const tg_flow_tensor *tensor) {
    tg_node *value = tg_flow_group_value(group, tensor);
    if (!value) {
        value = tensor->node->is_copied
                    ? tg_import_node(group->importer, tensor->node->def, NULL).items[0]
                    : make_input(group->trial, tensor);
        set_value(group, tensor, value);
    }
    return value;
}

// The import follows shape arithmetic further than TensorFlow does.
static void refine(tg_flow_tensor *tensor, const tg_graph *graph, const tg_node *value) {
    tg_extents shape = tg_build_shape(graph, value);
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t extent = 0;
        if (tg_size_is_constant(shape.at[axis], &extent)) {
            tensor->shape.extents[axis] = extent;
        } else if (tensor->shape.rank != shape.rank) {
            tensor->shape.extents[axis] = TG_DYNAMIC;
        }
    }
    tensor->shape.rank = shape.rank;
    tensor->dtype = value->dtype;
    tensor->has_dtype = true;
}

static void check_outputs(tg_arena *arena, tg_flow_node *node, const tg_nodes *values) {
    if (node->is_preserved) {
        if (values->count != 1) {
            tg_arena_fail(arena, TG_UNIMPLEMENTED, "it is fetched and has several outputs");
        }
        tg_flow_output(arena, node, 0)->is_used = true;
    }
    TG_FOR_EACH (output, &node->outputs) {
        int port = (*output)->port;
        if ((*output)->is_used && port >= values->count) {
            tg_arena_fail(arena, TG_UNIMPLEMENTED, "its output %d is used", port);
        }
    }
}

static void check_stays_inside(tg_arena *arena, const tg_flow_node *node) {
    bool escapes = node->is_preserved;
    TG_FOR_EACH (user, &node->users) {
        escapes |= (*user)->group != node->group;
    }
    if (escapes) {
        tg_arena_fail(arena, TG_UNIMPLEMENTED, "its rank depends on unknown extents");
    }
}

static void check_dtypes(const attempt *current, tg_node *const *values, int count) {
    for (int i = 0; current->device && i < count; i++) {
        if (!tg_target_has_dtype(&current->device->target, values[i]->dtype)) {
            tg_arena_fail(current->arena, TG_UNIMPLEMENTED, "its device has no float64");
        }
    }
}

static void import_member(void *context) {
    const attempt *current = context;
    tg_flow_node *node = current->node;
    tg_flow_group *group = node->group;
    tg_node **inputs = TG_NEW(current->arena, tg_node *, node->def->data_input_count);
    for (int i = 0; i < node->def->data_input_count; i++) {
        inputs[i] = obtain_value(group, node->inputs.items[i]);
    }

    int known = group->trial->nodes.count;
    tg_nodes values = tg_import_node(group->importer, node->def, inputs);
    check_dtypes(current, inputs, node->def->data_input_count);
    check_dtypes(current, group->trial->nodes.items + known, group->trial->nodes.count - known);
    check_outputs(current->arena, node, &values);
    TG_FOR_EACH (output, &node->outputs) {
        if (!(*output)->is_used) {
            continue;
        }
        tg_node *value = values.items[(*output)->port];
        if (tg_build_lacks_rank(value)) {
            check_stays_inside(current->arena, node);
        } else {
            refine(*output, group->trial, value);
        }
        set_value(group, *output, value);
    }
}

static bool try_member(const tg_flow *flow, tg_flow_node *node) {
    tg_arena *arena = flow->arena;
    const tg_device *device = flow->find_device ? flow->find_device(node->def->device) : NULL;
    tg_status status = tg_arena_run(arena, import_member, &(attempt){arena, node, device});
    if (!status) {
        return true;
    }
    // Copied through the stack, because the arena may unwind and the status must not leak.
    char refusal[256];
    snprintf(refusal, sizeof refusal, "%s", tg_status_message(status));
    tg_status_free(status);
    node->refusal = tg_arena_format(arena, "%s", refusal);
    return false;
}

static bool hands_on(const tg_flow_node *node) {
    return !node->may_be_fed && (node->role == TG_ROLE_IDENTITY || node->role == TG_ROLE_SWITCH ||
                                 node->role == TG_ROLE_MERGE || node->role == TG_ROLE_ENTER ||
                                 node->role == TG_ROLE_EXIT);
}

// Where TensorFlow lost track of the shapes, a loop is taken to keep them. The ranks are checked
// afterwards, and for other extents the cluster is rebuilt when it runs.
static tg_shape_def find_common_shape(const tg_flow *flow, const tg_flow_node *node) {
    bool trusts_loops = flow->has_hidden_shapes && !flow->doubts_loops;
    tg_shape_def common = tg_shape_def_without_symbols(node->inputs.items[0]->shape);
    for (int i = 0; i < (node->role == TG_ROLE_MERGE ? node->def->data_input_count : 1); i++) {
        const tg_flow_tensor *input = node->inputs.items[i];
        bool is_back_edge = tg_flow_is_back_edge(input, node);
        if (is_back_edge ? !trusts_loops : input->shape.rank != common.rank) {
            common.rank = TG_UNKNOWN_RANK;
        }
        for (int axis = 0; !is_back_edge && axis < common.rank; axis++) {
            if (common.extents[axis] != input->shape.extents[axis]) {
                common.extents[axis] = TG_DYNAMIC;
            }
        }
    }
    return common;
}

// Carries what the trials have learned into branches and loops, and out of them.
static void hand_on_shape(const tg_flow *flow, const tg_flow_node *node) {
    TG_FOR_EACH (output, &node->outputs) {
        bool is_value = (*output)->port == 0 || node->role == TG_ROLE_SWITCH;
        if (is_value && (*output)->shape.rank == TG_UNKNOWN_RANK) {
            (*output)->shape = find_common_shape(flow, node);
        }
    }
}

bool tg_flow_try_import(tg_flow *flow) {
    TG_FOR_EACH (group, &flow->groups) {
        (*group)->trial = tg_graph_create(flow->arena);
        (*group)->importer = tg_importer_create((*group)->trial);
    }
    bool all_passed = true;
    TG_FOR_EACH (node, &flow->nodes) {
        if ((*node)->group && !try_member(flow, *node)) {
            (*node)->group->has_failed = true;
            all_passed = false;
        } else if (!(*node)->group && hands_on(*node)) {
            hand_on_shape(flow, *node);
        }
    }
    return all_passed;
}

bool tg_flow_loops_keep_ranks(const tg_flow *flow) {
    TG_FOR_EACH (node, &flow->nodes) {
        for (int i = 0; (*node)->outputs.count > 0 && i < (*node)->def->data_input_count; i++) {
            const tg_flow_tensor *input = (*node)->inputs.items[i];
            if (!tg_flow_is_back_edge(input, *node)) {
                continue;
            }
            int assumed = (*node)->outputs.items[0]->shape.rank;
            int next = input->node->inputs.items[0]->shape.rank;
            if (assumed != TG_UNKNOWN_RANK && next != TG_UNKNOWN_RANK && assumed != next) {
                return false;
            }
        }
    }
    return true;
}
