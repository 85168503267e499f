// Finds out what comes off the stacks on which a loop saves values for its gradient.
//
// TensorFlow infers nothing about them, not even a rank. But a list is a value, so what was pushed
// is found by following its edges backwards.
#include "tensorflow/optimizer/passes.h"

// Of the versions of one list that are looked at. Two loops make about a dozen.
enum {
    MAX_VERSIONS = 64
};

// How many of its first inputs may come out as this list, or -1 if it is of unknown making.
static int count_earlier_versions(const tg_flow_tensor *list) {
    const tg_flow_node *node = list->node;
    if (node->may_be_fed) {
        return -1;
    }
    if (tg_role_passes_on(node->role)) {
        return node->role == TG_ROLE_MERGE ? node->def->data_input_count : 1;
    }
    if (tg_flow_is_op(node, "TensorListPushBack", 2) ||
        tg_flow_is_op(node, "TensorListPopBack", 2)) {
        return list->port == 0 ? 1 : -1;
    }
    return tg_flow_is_op(node, "EmptyTensorList", 2) ? 0 : -1;
}

// The one tensor whose values are all that the list can hold, or NULL.
static const tg_flow_tensor *find_pushed(tg_arena *arena, tg_flow_tensor *list) {
    const tg_flow_tensor *pushed = NULL;
    tg_map visited = {0};
    tg_flow_tensors pending = {0};
    TG_PUSH(arena, &pending, list);
    while (pending.count > 0) {
        const tg_flow_tensor *version = pending.items[--pending.count];
        if (!tg_flow_visit(arena, &visited, version)) {
            continue;
        }
        int count = count_earlier_versions(version);
        bool pushes = tg_flow_is_op(version->node, "TensorListPushBack", 2);
        if (count < 0 || visited.count > MAX_VERSIONS || (pushes && pushed)) {
            return NULL;
        }
        pushed = pushes ? version->node->inputs.items[1] : pushed;
        for (int i = 0; i < count; i++) {
            TG_PUSH(arena, &pending, version->node->inputs.items[i]);
        }
    }
    return pushed;
}

static bool implies(const tg_shape_def *shape, const tg_shape_def *claim) {
    bool holds = claim->rank == TG_UNKNOWN_RANK || claim->rank == shape->rank;
    for (int axis = 0; holds && axis < claim->rank; axis++) {
        holds = claim->extents[axis] < 0 || claim->extents[axis] == shape->extents[axis];
    }
    return holds;
}

// TensorFlow sometimes infers, for all iterations of a loop, the shape that a variable has in the
// first. That shows where the value handed back does not bear it out.
static bool is_unproven(const tg_flow_node *node) {
    bool is_proven = true;
    for (int i = 0; node->outputs.count > 0 && i < node->def->data_input_count; i++) {
        const tg_flow_tensor *input = node->inputs.items[i];
        is_proven &= !tg_flow_is_back_edge(input, node) ||
                     implies(&input->shape, &node->outputs.items[0]->shape);
    }
    return !is_proven;
}

// The nodes whose inferred shapes may be wrong. In a session, a feed can contradict any.
static tg_map find_doubtful(const tg_flow *flow) {
    tg_flow_nodes pending = {0};
    TG_FOR_EACH (node, &flow->nodes) {
        if (flow->is_session || is_unproven(*node)) {
            TG_PUSH(flow->arena, &pending, *node);
        }
    }
    tg_map doubtful = {0};
    while (pending.count > 0) {
        const tg_flow_node *node = pending.items[--pending.count];
        if (tg_flow_visit(flow->arena, &doubtful, node)) {
            TG_FOR_EACH (user, &node->users) {
                TG_PUSH(flow->arena, &pending, *user);
            }
        }
    }
    return doubtful;
}

static tg_flow_tensor *add_sizes(tg_flow *flow, tg_flow_node *pop, const char *op,
                                 const tg_text *attributes) {
    tg_flow_node *node = tg_flow_add_node(flow, pop, op, tg_bytes_of_text(attributes));
    tg_flow_tensor *result = tg_flow_output(flow->arena, node, 0);
    result->has_dtype = true;
    result->dtype = TG_I32;
    result->shape = pop->outputs.items[1]->shape;
    return result;
}

// Gives `op` of x and a constant.
static tg_flow_tensor *add_step(tg_flow *flow, tg_flow_node *pop, const char *op, tg_flow_tensor *x,
                                const int32_t *elements, int count) {
    tg_arena *arena = flow->arena;
    tg_text attributes = {0};
    tg_attribute_put_dtype(arena, &attributes, "dtype", TG_I32);
    tg_attribute_put_bytes(arena, &attributes, "value", TG_ATTRIBUTE_TENSOR,
                           tg_tensor_def_encode_vector(arena, TG_I32, elements, count));
    tg_flow_tensor *constant = add_sizes(flow, pop, "Const", &attributes);
    tg_flow_run_after(arena, constant->node, pop);

    attributes = (tg_text){0};
    tg_attribute_put_dtype(arena, &attributes, "T", TG_I32);
    tg_flow_tensor *result = add_sizes(flow, pop, op, &attributes);
    TG_PUSH(arena, &result->node->inputs, x);
    TG_PUSH(arena, &result->node->inputs, constant);
    return result;
}

// A saved shape is multiplied by 0 and added to wherever its extent is known, so that a cluster
// knows it too.
static void restore_extents(tg_flow *flow, tg_flow_node *pop, const tg_shape_def *shape) {
    int32_t is_unknown[TG_MAX_RANK];
    int32_t known[TG_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        is_unknown[axis] = shape->extents[axis] < 0 || shape->extents[axis] > INT32_MAX;
        known[axis] = is_unknown[axis] ? 0 : (int32_t)shape->extents[axis];
    }
    tg_flow_tensor *popped = pop->outputs.items[1];
    tg_flow_tensor *masked = add_step(flow, pop, "Mul", popped, is_unknown, shape->rank);
    tg_flow_tensor *restored = add_step(flow, pop, "AddV2", masked, known, shape->rank);
    TG_FOR_EACH (user, &pop->users) {
        TG_FOR_EACH (input, &(*user)->inputs) {
            *input = *input == popped ? restored : *input;
        }
    }
}

// Unknown extents differ from one iteration to another, so none is known to equal another.
static void describe_popped(tg_flow *flow, tg_flow_node *pop, const tg_map *doubtful) {
    pop->pushed = find_pushed(flow->arena, pop->inputs.items[0]);
    if (!pop->pushed || pop->pushed->shape.rank == TG_UNKNOWN_RANK) {
        return;
    }
    flow->has_hidden_shapes = true;
    pop->outputs.items[1]->shape = tg_shape_def_without_symbols(pop->pushed->shape);

    // A cluster notices an input of another shape than was inferred, but not wrong extents here.
    const tg_flow_node *maker = pop->pushed->node;
    if (tg_flow_is_op(maker, "Shape", 1) && !tg_flow_has_visited(doubtful, maker) &&
        pop->pushed->dtype == TG_I32 && maker->inputs.items[0]->shape.rank > 0) {
        restore_extents(flow, pop, &maker->inputs.items[0]->shape);
    }
}

// The gradient of a write to a list reads one, and states the shape of a value that was popped.
static void describe_item(tg_flow *flow, const tg_flow_node *get) {
    const tg_flow_node *maker = get->inputs.items[2]->node;
    tg_shape_def *shape = &get->outputs.items[0]->shape;
    if (shape->rank == TG_UNKNOWN_RANK && tg_flow_is_op(maker, "Shape", 1) && !maker->may_be_fed) {
        *shape = tg_shape_def_without_symbols(maker->inputs.items[0]->shape);
        flow->has_hidden_shapes |= shape->rank != TG_UNKNOWN_RANK;
    }
}

// Adds the versions that `user` makes of `list`. False if it is not known to pass the list on.
static bool follow_use(tg_arena *arena, const tg_flow_node *push, const tg_flow_tensor *list,
                       tg_flow_node *user, tg_flow_tensors *pending) {
    bool is_pop = tg_flow_is_op(user, "TensorListPopBack", 2);
    bool is_known = tg_flow_share_device(user, push) && !user->is_preserved &&
                    (user == push || (is_pop ? user->pushed == push->inputs.items[1]
                                             : tg_role_passes_on(user->role)));
    for (int i = 0; i < user->def->data_input_count; i++) {
        if (user->inputs.items[i] != list) {
            continue;
        }
        if (!is_known) {
            return false;
        }
        TG_FOR_EACH (output, &user->outputs) {
            if ((*output)->port == 0 || user->role == TG_ROLE_SWITCH) {
                TG_PUSH(arena, pending, *output);
            }
        }
    }
    return true;
}

static void put_item_on_host(tg_flow *flow, tg_flow_node *node, const char *ports) {
    tg_text list = {0};
    tg_wire_put_integer(flow->arena, &list, TG_ATTRIBUTE_INTEGER, 1);
    tg_text attributes = {0};
    tg_attribute_put_bytes(flow->arena, &attributes, ports, TG_ATTRIBUTE_LIST,
                           tg_bytes_of_text(&list));
    tg_flow_add_attributes(flow, node, tg_bytes_of_text(&attributes));
}

// Pushes and pops only pass a buffer on. Any other op on the list, and a copy of it to another
// device, would take that buffer for the device's.
void tg_flow_stack_on_host(tg_flow *flow, tg_flow_node *push) {
    tg_arena *arena = flow->arena;
    tg_map visited = {0};
    tg_flow_nodes pops = {0};
    tg_flow_tensors pending = {0};
    TG_PUSH(arena, &pending, tg_flow_output(arena, push, 0));
    while (pending.count > 0) {
        const tg_flow_tensor *version = pending.items[--pending.count];
        if (!tg_flow_visit(arena, &visited, version)) {
            continue;
        }
        TG_FOR_EACH (user, &version->node->users) {
            if (visited.count > MAX_VERSIONS ||
                !follow_use(arena, push, version, *user, &pending)) {
                return;
            }
            if ((*user)->pushed && (*user)->inputs.items[0] == version &&
                tg_flow_visit(arena, &visited, *user)) {
                TG_PUSH(arena, &pops, *user);
            }
        }
    }
    put_item_on_host(flow, push, TG_HOST_INPUTS);
    TG_FOR_EACH (pop, &pops) {
        put_item_on_host(flow, *pop, TG_HOST_OUTPUTS);
    }
}

void tg_flow_follow_lists(tg_flow *flow) {
    tg_map doubtful = find_doubtful(flow);
    int count = flow->nodes.count;
    for (int i = 0; i < count; i++) {
        tg_flow_node *node = flow->nodes.items[i];
        if (node->may_be_fed || !node->is_needed || !tg_flow_is_local(node)) {
            continue;
        }
        if (tg_flow_is_op(node, "TensorListPopBack", 2) && node->outputs.count == 2) {
            describe_popped(flow, node, &doubtful);
        } else if (tg_flow_is_op(node, "TensorListGetItem", 3) && node->outputs.count == 1) {
            describe_item(flow, node);
        }
    }
    if (flow->nodes.count > count) {
        tg_flow_relink(flow);
        tg_flow_screen(flow);
    }
}
