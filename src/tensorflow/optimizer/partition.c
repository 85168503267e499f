// Divides the nodes that may be clustered into as few groups as possible.
//
// Each node gets the earliest stage that its inputs allow, and the stage goes up along every edge
// that leaves a group. The nodes of one stage and site are a group. No path can come back to a
// group that it has left, so there is no cycle, and one sweep does it.
#include "tensorflow/optimizer/passes.h"

// For a reader that is not in the cluster which makes the value.
static tg_position from_outside(tg_position position) {
    return (tg_position){position.stage + (position.site != NULL), NULL};
}

static tg_position later(tg_position a, tg_position b) {
    if (a.stage != b.stage) {
        return a.stage > b.stage ? a : b;
    }
    if (a.site && b.site && a.site != b.site) {
        return from_outside(a);
    }
    return a.site ? a : b;
}

// A preserved node may be fed, so it is always read from outside, under its own name.
static tg_position after_inputs(const tg_flow_node *node) {
    tg_position position = {0};
    TG_FOR_EACH (input, &node->inputs) {
        const tg_flow_node *source = (*input)->node;
        if (!tg_flow_is_back_edge(*input, node)) {
            position = later(position, source->is_preserved && source->group
                                           ? from_outside(source->position)
                                           : source->position);
        }
    }
    return position;
}

static void enter_together(const tg_frame *frame) {
    tg_position position = {0};
    TG_FOR_EACH (enter, &frame->enters) {
        position = later(position, after_inputs(*enter));
    }
    TG_FOR_EACH (enter, &frame->enters) {
        (*enter)->position = from_outside(position);
    }
}

static tg_flow_group *find_group(tg_flow *flow, tg_map *groups, tg_position position) {
    intptr_t key[] = {position.stage, (intptr_t)position.site};
    tg_flow_group *group = tg_map_get(groups, key, sizeof key);
    if (!group) {
        group = TG_NEW(flow->arena, tg_flow_group, 1);
        group->position = position;
        tg_map_put(flow->arena, groups, key, sizeof key, group);
        TG_PUSH(flow->arena, &flow->groups, group);
    }
    return group;
}

static void assign_stages(tg_flow *flow) {
    tg_map groups = {0};
    tg_map entered = {0};
    TG_FOR_EACH (item, &flow->nodes) {
        tg_flow_node *node = *item;
        node->group = NULL;
        if (node->role == TG_ROLE_ENTER) {
            if (tg_flow_visit(flow->arena, &entered, node->frame)) {
                enter_together(node->frame);
            }
            continue;
        }

        tg_position position = after_inputs(node);
        if (!node->refusal) {
            int stage = position.site == node->site ? position.stage : from_outside(position).stage;
            node->position = (tg_position){stage, node->site};
            node->group = find_group(flow, &groups, node->position);
        } else {
            node->position = tg_flow_is_transparent(node) ? position : from_outside(position);
        }
    }
}

// Moves a node into the group that holds all its users. This keeps work on weights and on shapes,
// which could start at once, together with the layer that it is for.
static void sink(tg_flow_node *node) {
    if (!node->group || node->is_preserved || node->users.count == 0) {
        return;
    }
    const tg_flow_node *first = node->users.items[0];
    TG_FOR_EACH (user, &node->users) {
        if ((*user)->group != first->group) {
            return;
        }
    }
    if (first->group && tg_flow_share_device(first, node)) {
        node->group = first->group;
    }
}

static bool gives_sizes(const tg_flow_node *node) {
    bool is_integer = true;
    TG_FOR_EACH (output, &node->outputs) {
        is_integer &=
            (*output)->has_dtype && ((*output)->dtype == TG_I32 || (*output)->dtype == TG_I64);
    }
    return is_integer;
}

static void find_shape_arithmetic(const tg_flow *flow) {
    TG_FOR_EACH (item, &flow->nodes) {
        tg_flow_node *node = *item;
        bool follows = node->def->data_input_count > 0 && gives_sizes(node);
        for (int i = 0; i < node->def->data_input_count; i++) {
            const tg_flow_node *source = node->inputs.items[i]->node;
            follows &= source->follows_shapes || source->is_copied;
        }
        node->follows_shapes =
            node->group && !node->is_preserved && (follows || node->role == TG_ROLE_SHAPE);
    }
}

static void use_copy(tg_flow_node *user, const tg_flow_node *node, tg_flow_node *copy) {
    TG_FOR_EACH (input, &user->inputs) {
        if ((*input)->node == node) {
            int port = (*input)->port;
            *input = port == TG_CONTROL_PORT ? &copy->control : copy->outputs.items[port];
        }
    }
}

// Gives each group that uses a shape its own copy. Passed as a tensor, all its extents would be
// unknown, and unrelated to those of the group's other inputs.
static void share_out(tg_flow *flow, tg_flow_node *node) {
    const tg_flow_group *keeper = node->users.count > 0 ? node->users.items[0]->group : NULL;
    TG_FOR_EACH (user, &node->users) {
        keeper = (*user)->group && (*user)->group != node->group ? keeper : NULL;
    }

    tg_map copies = {0};
    int count = 0;
    TG_FOR_EACH (user, &node->users) {
        tg_flow_group *group = (*user)->group;
        if (!group || group == keeper || group == node->group ||
            !tg_flow_share_device(*user, node)) {
            node->users.items[count++] = *user;
            continue;
        }
        tg_flow_node *copy = tg_map_get(&copies, (const void *)&group, sizeof(void *));
        if (!copy) {
            copy = tg_flow_copy_node(flow, node);
            copy->group = group;
            copy->follows_shapes = true;
            tg_map_put(flow->arena, &copies, (const void *)&group, sizeof(void *), copy);
        }
        use_copy(*user, node, copy);
    }
    node->users.count = count;
}

static void list_members(tg_flow *flow) {
    TG_FOR_EACH (group, &flow->groups) {
        (*group)->members.count = 0;
    }
    TG_FOR_EACH (node, &flow->nodes) {
        if ((*node)->group) {
            TG_PUSH(flow->arena, &(*node)->group->members, *node);
        }
    }
    tg_flow_drop_empty_groups(flow);
}

void tg_flow_partition(tg_flow *flow) {
    flow->groups.count = 0;
    assign_stages(flow);
    find_shape_arithmetic(flow);
    int count = flow->nodes.count;
    for (int i = count - 1; i >= 0; i--) {
        tg_flow_node *node = flow->nodes.items[i];
        if (node->follows_shapes) {
            share_out(flow, node);
        }
        sink(node);
    }
    if (flow->nodes.count > count) {
        tg_flow_relink(flow);
    }
    list_members(flow);
}

static bool only_passes_through(const tg_flow_node *node) {
    TG_FOR_EACH (input, &node->inputs) {
        const tg_flow_node *source = (*input)->node;
        if (source->group == node->group || tg_flow_may_follow(source, node->group)) {
            return false;
        }
    }
    TG_FOR_EACH (user, &node->users) {
        if ((*user)->group != node->group) {
            return true;
        }
    }
    return node->is_preserved;
}

static bool may_trim(const tg_flow_node *node, tg_cluster_mode mode) {
    if (node->role == TG_ROLE_IDENTITY && node->inputs.items[0]->node->is_copied) {
        return false; // Its users may need to know the value.
    }
    if (mode == TG_CLUSTER_ALL) {
        return node->role == TG_ROLE_IDENTITY && tg_flow_is_weight(node->inputs.items[0]);
    }
    return tg_role_is_free(node->role);
}

void tg_flow_trim(tg_flow *flow, tg_cluster_mode mode) {
    TG_FOR_EACH (node, &flow->nodes) {
        if ((*node)->group && may_trim(*node, mode) && only_passes_through(*node)) {
            (*node)->group = NULL;
        }
    }
    list_members(flow);
}
