// Lets computation go ahead of the updates of variables, so that they do not split a cluster.
//
// The updates stay as they are, and every op with an effect still runs after all that it ran after.
// Only pure nodes stop waiting. A read that follows an update is replaced by the value assigned, or
// by an earlier read plus the delta.
//
// Two handles may be one variable unless their types or shapes differ. A read is therefore replaced
// only if nothing that the graph puts before it could have changed the variable otherwise. Accesses
// that the graph leaves unordered race, as they do in TensorFlow.
#include <limits.h>
#include <string.h>

#include "tensorflow/optimizer/history.h"
#include "tensorflow/optimizer/passes.h"

// Of nodes that are not pure. A history has a bit for each.
enum {
    MAX_EFFECTS = 1 << 15
};

typedef struct variable {
    const tg_flow_tensor *type; // A tensor with the variable's dtype and static shape.
    tg_map reads;               // That follow no deferred update of it, by their events.
} variable;

typedef struct update {
    tg_flow_node *node;
    variable *target;
    tg_history history;
    const char *op;          // That combines the old value and the operand. NULL for an assignment.
    struct update *previous; // What gave the old value, or NULL if that is to be read.
    bool is_computable;
    tg_flow_tensor *value; // Of the variable afterwards. Made on demand.
} update;

typedef struct deferral {
    tg_flow *flow;
    tg_arena *arena;
    tg_chronicle chronicle;
    tg_map variables;    // By the origin of the handle.
    tg_map updates;      // By node.
    tg_map replacements; // By the tensor that a read gave.
    tg_map useful;       // Nodes that are work, or that work waits for.
} deferral;

static void *look_up(const tg_map *map, const void *address) {
    return tg_map_get(map, (const void *)&address, sizeof address);
}

static void enter(deferral *state, tg_map *map, const void *address, void *value) {
    tg_map_put(state->arena, map, (const void *)&address, sizeof address, value);
}

// Nodes.

static bool is_pure(const tg_flow_node *node) {
    return !node->is_preserved && (!node->refusal || node->role == TG_ROLE_CONSTANT);
}

static bool is_work(const tg_flow_node *node) {
    return is_pure(node) && tg_role_computes(node->role) && !tg_role_is_free(node->role);
}

// The value that a read gives or an update takes, if a cluster could have it.
static const tg_flow_tensor *find_accessed_value(const tg_flow_node *node) {
    const tg_flow_tensor *value = NULL;
    if (node->role == TG_ROLE_UPDATE) {
        value = node->inputs.items[1];
    } else if (node->role == TG_ROLE_READ && node->outputs.count == 1) {
        value = node->outputs.items[0];
    }
    bool is_ours = value && value->has_dtype && tg_import_accepts(value->dtype) &&
                   node->is_needed && tg_flow_is_local(node);
    return is_ours ? value : NULL;
}

static bool may_be_overtaken(const tg_flow_node *node) {
    return is_pure(node) || node->role == TG_ROLE_NO_OP || find_accessed_value(node);
}

static bool is_useful(const deferral *state, const tg_flow_node *node) {
    return tg_flow_has_visited(&state->useful, node);
}

static void find_useful_nodes(deferral *state) {
    for (int i = state->flow->nodes.count - 1; i >= 0; i--) {
        const tg_flow_node *node = state->flow->nodes.items[i];
        bool is_needed_by_work = false;
        TG_FOR_EACH (user, &node->users) {
            is_needed_by_work |= is_useful(state, *user);
        }
        if (is_work(node) || (is_needed_by_work && may_be_overtaken(node))) {
            tg_flow_visit(state->arena, &state->useful, node);
        }
    }
}

// Variables.

static variable *variable_of(const deferral *state, const tg_flow_node *access) {
    return look_up(&state->variables, access->inputs.items[0]->origin);
}

// Only a read tells the shape: a variable that has none may be assigned values of several.
static void find_variables(deferral *state) {
    TG_FOR_EACH (node, &state->flow->nodes) {
        const tg_flow_tensor *value = find_accessed_value(*node);
        if (value && !variable_of(state, *node)) {
            tg_flow_tensor *type = TG_NEW(state->arena, tg_flow_tensor, 1);
            *type = (tg_flow_tensor){.dtype = value->dtype, .shape.rank = TG_UNKNOWN_RANK};
            variable *found = TG_NEW(state->arena, variable, 1);
            found->type = type;
            enter(state, &state->variables, (*node)->inputs.items[0]->origin, found);
        }
        if (value && (*node)->role == TG_ROLE_READ) {
            variable_of(state, *node)->type = value;
        }
    }
}

static bool may_agree(const tg_flow_tensor *a, const tg_flow_tensor *b) {
    if (a->shape.rank == TG_UNKNOWN_RANK || b->shape.rank == TG_UNKNOWN_RANK) {
        return a->dtype == b->dtype;
    }
    bool agree = a->dtype == b->dtype && a->shape.rank == b->shape.rank;
    for (int axis = 0; agree && axis < a->shape.rank; axis++) {
        int64_t first = a->shape.extents[axis];
        int64_t second = b->shape.extents[axis];
        agree = first < 0 || second < 0 || first == second;
    }
    return agree;
}

static bool is_known_to_fit(const tg_flow_tensor *value, const tg_flow_tensor *type) {
    bool fits = value->shape.rank == type->shape.rank;
    for (int axis = 0; fits && axis < type->shape.rank; axis++) {
        int64_t extent = type->shape.extents[axis];
        fits = extent < 0 || value->shape.extents[axis] == extent;
    }
    return fits;
}

static bool may_change(const update *change, const variable *target) {
    return change->target == target || (may_agree(change->target->type, target->type) &&
                                        may_agree(change->node->inputs.items[1], target->type));
}

// Whether the variable's value after `history` can be had without waiting for a deferred update.
// If so, gives the last one that changes it, or NULL.
static bool find_last_update(const deferral *state, const variable *target, tg_history history,
                             update **out_last) {
    update *last = NULL;
    tg_marks earlier = {0}; // What the last one follows, and so accounts for.
    for (int mark = INT_MAX; (mark = tg_marks_below(history.deferred, earlier, mark)) >= 0;) {
        update *change = look_up(&state->updates, state->chronicle.deferred.items[mark]);
        if (!change || !may_change(change, target)) {
            continue;
        }
        if (last || change->target != target || !change->is_computable ||
            !tg_marks_include(change->history.events, history.events)) {
            return false;
        }
        last = change;
        earlier = change->history.deferred;
    }
    *out_last = last;
    return true;
}

// Values.

// A node of one input so far, which gives a value of the updated variable's type.
static tg_flow_tensor *add_value(deferral *state, const update *change, const char *op,
                                 tg_flow_tensor *input) {
    tg_arena *arena = state->arena;
    tg_dtype dtype = change->target->type->dtype;
    tg_shape_def shape = tg_shape_def_without_symbols(change->target->type->shape);
    tg_text attributes = {0};
    tg_attribute_put_dtype(arena, &attributes, tg_role_of(op) == TG_ROLE_READ ? "dtype" : "T",
                           dtype);
    if (strcmp(op, "EnsureShape") == 0) {
        tg_attribute_put_bytes(arena, &attributes, "shape", TG_ATTRIBUTE_SHAPE,
                               tg_shape_def_encode(arena, &shape));
    }
    tg_flow_node *node =
        tg_flow_add_node(state->flow, change->node, op, tg_bytes_of_text(&attributes));
    TG_PUSH(arena, &node->inputs, input);

    tg_flow_tensor *value = tg_flow_output(arena, node, 0);
    value->has_dtype = true;
    value->dtype = dtype;
    value->shape = shape;
    return value;
}

static tg_flow_tensor *find_read(const variable *target, tg_marks events) {
    return tg_map_get(&target->reads, events.count ? (const void *)events.words : "",
                      (size_t)events.count * sizeof *events.words);
}

static void keep_read(deferral *state, variable *target, tg_marks events, tg_flow_tensor *value) {
    tg_map_put(state->arena, &target->reads, events.count ? (const void *)events.words : "",
               (size_t)events.count * sizeof *events.words, value);
}

static tg_flow_tensor *read_before(deferral *state, const update *change) {
    tg_marks events = change->history.events;
    tg_flow_tensor *value = find_read(change->target, events);
    if (!value) {
        value = add_value(state, change, "ReadVariableOp", change->node->inputs.items[0]);
        tg_history_await(&state->chronicle, value->node, events);
        keep_read(state, change->target, events, value);
    }
    tg_flow_run_after(state->arena, change->node, value->node);
    return value;
}

// An update does not broadcast, so its operand tells as much of the shape as a read would.
static tg_flow_tensor *compute_value(deferral *state, const update *change) {
    tg_flow_tensor *operand = change->node->inputs.items[1];
    if (!is_known_to_fit(operand, change->target->type)) {
        operand = add_value(state, change, "EnsureShape", operand);
    }
    tg_flow_tensor *value = NULL;
    if (change->op) {
        tg_flow_tensor *old =
            change->previous ? change->previous->value : read_before(state, change);
        value = add_value(state, change, change->op, old);
        TG_PUSH(state->arena, &value->node->inputs, operand);
    } else {
        value = add_value(state, change, "Identity", operand);
    }
    tg_history_await(&state->chronicle, value->node, change->history.events);
    return value;
}

static tg_flow_tensor *obtain_value(deferral *state, update *last) {
    TG_LIST(update *) pending = {0};
    for (update *change = last; change && !change->value; change = change->previous) {
        TG_PUSH(state->arena, &pending, change);
    }
    while (pending.count > 0) {
        update *change = pending.items[--pending.count];
        change->value = compute_value(state, change);
    }
    return last->value;
}

// The sweep.

static const char *find_combining_op(const tg_flow_node *node) {
    if (strcmp(node->def->op, "AssignVariableOp") == 0) {
        return NULL;
    }
    return strcmp(node->def->op, "AssignAddVariableOp") == 0 ? "AddV2" : "Sub";
}

static void visit_update(deferral *state, tg_flow_node *node, variable *target,
                         tg_history history) {
    update *change = TG_NEW(state->arena, update, 1);
    *change =
        (update){.node = node, .target = target, .history = history, .op = find_combining_op(node)};

    const tg_flow_tensor *operand = node->inputs.items[1];
    bool keeps_shape = change->op || tg_attribute_bool(node->def, "validate_shape", false) ||
                       is_known_to_fit(operand, target->type);
    change->is_computable =
        keeps_shape && target->type->shape.rank != TG_UNKNOWN_RANK &&
        may_agree(operand, target->type) &&
        (!change->op || find_last_update(state, target, history, &change->previous));
    enter(state, &state->updates, node, change);
    tg_history_add_deferred(&state->chronicle, node, history);
}

// The read lives on as a NoOp, which keeps its place among the effects.
static void replace_read(deferral *state, tg_flow_node *node, tg_history history,
                         tg_flow_tensor *value) {
    tg_flow_node *handle = node->inputs.items[0]->node;
    enter(state, &state->replacements, node->outputs.items[0], value);
    tg_history_add_deferred(&state->chronicle, node, history);
    tg_flow_make_no_op(state->flow, node);
    tg_history_await(&state->chronicle, node, history.events);
    if (handle->role == TG_ROLE_IDENTITY) {
        tg_flow_run_after(state->arena, node, handle);
    }
}

// Reads that must give the same become one, so that work on them is done once. Keras' optimizers
// read the learning rate and the step count anew for each variable.
static void visit_read(deferral *state, tg_flow_node *node, variable *target, tg_history history) {
    update *last = NULL;
    tg_flow_tensor *earlier = find_read(target, history.events);
    if (node->outputs.items[0]->dtype != target->type->dtype ||
        !find_last_update(state, target, history, &last)) {
        tg_history_add_event(&state->chronicle, node, history);
    } else if (last) {
        replace_read(state, node, history, obtain_value(state, last));
    } else if (earlier) {
        replace_read(state, node, history, earlier);
        tg_flow_run_after(state->arena, node, earlier->node);
    } else {
        keep_read(state, target, history.events, node->outputs.items[0]);
        tg_history_add_pure(&state->chronicle, node, history);
    }
}

// An update that waits for no computation splits nothing, and is best done at once and in place.
static void visit(deferral *state, tg_flow_node *node) {
    tg_chronicle *chronicle = &state->chronicle;
    tg_history history = tg_history_of_inputs(chronicle, node);
    history.has_work |= is_work(node);
    bool is_in_debt = history.deferred.count > 0;
    bool is_wanted = is_useful(state, node);
    bool is_inert = is_pure(node) || node->role == TG_ROLE_NO_OP || node->role == TG_ROLE_READ ||
                    (node->role == TG_ROLE_PLUMBING && node->inputs.count == 0);
    node->only_orders = !is_wanted && is_pure(node) &&
                        (is_in_debt || node->inputs.count > node->def->data_input_count);

    if (is_wanted && node->role == TG_ROLE_READ) {
        visit_read(state, node, variable_of(state, node), history);
    } else if (is_wanted && node->role == TG_ROLE_UPDATE && history.has_work) {
        visit_update(state, node, variable_of(state, node), history);
    } else if (is_wanted && node->role == TG_ROLE_NO_OP && (is_in_debt || node->is_entry)) {
        tg_history_add_deferred(chronicle, node, history);
    } else if (is_inert && (is_wanted || !is_in_debt)) {
        tg_history_add_pure(chronicle, node, history);
    } else {
        tg_history_add_event(chronicle, node, history);
    }
}

static void use_replacements(deferral *state) {
    TG_FOR_EACH (node, &state->flow->nodes) {
        TG_FOR_EACH (input, &(*node)->inputs) {
            tg_flow_tensor *replacement = look_up(&state->replacements, *input);
            *input = replacement ? replacement : *input;
        }
    }
}

// In a session any tensor may be fed, which cuts the edges that lead to it.
static bool is_worth_a_look(const tg_flow *flow) {
    int effects = 0;
    bool has_update = false;
    TG_FOR_EACH (node, &flow->nodes) {
        effects += !is_pure(*node);
        has_update |= (*node)->role == TG_ROLE_UPDATE;
    }
    return (has_update || flow->opened.count > 0) && effects <= MAX_EFFECTS && !flow->is_session;
}

void tg_flow_defer_updates(tg_flow *flow) {
    if (!is_worth_a_look(flow)) {
        return;
    }
    deferral state = {.flow = flow, .arena = flow->arena, .chronicle.flow = flow};
    find_useful_nodes(&state);
    find_variables(&state);
    for (int i = 0, count = flow->nodes.count; i < count; i++) {
        visit(&state, flow->nodes.items[i]);
    }
    use_replacements(&state);
    tg_flow_relink(flow);
    tg_flow_screen(flow);
}
