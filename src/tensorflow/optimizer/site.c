// Works out where and when each node runs.
//
// A cluster runs only when all its inputs are there and live, so its members must agree on when
// they run. A condition is a set of events that all must happen: a branch is taken, a loop is
// entered, a collective completes. A node needs the events of all its inputs. Equal sets mean equal
// conditions; sets that differ needlessly only make more clusters.
#include <string.h>

#include "tensorflow/optimizer/passes.h"

// A set that outgrows this becomes one event, which keeps the pass linear.
enum {
    MAX_EVENTS = 32
};

// The events of a loop.
enum {
    FIRST_ITERATION,
    EACH_ITERATION,
    LOOP_ENDED,
};

struct tg_condition {
    int count;
    int events[2 * MAX_EVENTS]; // Ascending.
};

struct tg_flow_site {
    const char *device;
    tg_condition condition;
};

typedef struct analysis {
    tg_arena *arena;
    tg_map conditions; // By their events.
    tg_map events;     // Conditions of one event, by cause.
    tg_map forks;      // The condition of a two-way Switch, by those of its outputs.
    tg_map sites;
    tg_condition always;
} analysis;

static tg_condition intern(analysis *state, const struct tg_condition *set) {
    size_t size = offsetof(struct tg_condition, events) + (size_t)set->count * sizeof(int);
    struct tg_condition *known = tg_map_get(&state->conditions, set, size);
    if (!known) {
        known = tg_arena_copy(state->arena, set, 1, sizeof *set);
        tg_map_put(state->arena, &state->conditions, set, size, known);
    }
    return known;
}

// The condition that one event has happened, which `subject` and `detail` identify.
static tg_condition event(analysis *state, const void *subject, intptr_t detail) {
    intptr_t cause[] = {(intptr_t)subject, detail};
    tg_condition condition = tg_map_get(&state->events, cause, sizeof cause);
    if (!condition) {
        condition = intern(state, &(struct tg_condition){1, {(int)state->events.count}});
        tg_map_put(state->arena, &state->events, cause, sizeof cause, (void *)condition);
    }
    return condition;
}

static tg_condition combine(analysis *state, tg_condition a, tg_condition b, bool only_common) {
    if (a == b) {
        return a;
    }
    struct tg_condition set = {0};
    for (int i = 0, j = 0; i < a->count || j < b->count;) {
        bool in_a = j == b->count || (i < a->count && a->events[i] <= b->events[j]);
        bool in_b = i == a->count || (j < b->count && b->events[j] <= a->events[i]);
        if (!only_common || (in_a && in_b)) {
            set.events[set.count++] = in_a ? a->events[i] : b->events[j];
        }
        i += in_a;
        j += in_b;
    }
    tg_condition result = intern(state, &set);
    return set.count > MAX_EVENTS ? event(state, result, 0) : result;
}

static tg_condition both(analysis *state, tg_condition a, tg_condition b) {
    return combine(state, a, b, false);
}

static tg_condition all_inputs(analysis *state, const tg_flow_node *node) {
    tg_condition condition = state->always;
    TG_FOR_EACH (input, &node->inputs) {
        condition = both(state, condition, (*input)->condition);
    }
    return condition;
}

// All variables of a loop are live in the same iterations, so one event stands for them.
static tg_condition enter(analysis *state, const tg_flow_node *node) {
    tg_frame *frame = node->frame;
    if (!frame->outside) {
        frame->parent = frame->enters.items[0]->inputs.items[0]->node->frame;
        frame->outside = state->always;
        TG_FOR_EACH (other, &frame->enters) {
            frame->outside = both(state, frame->outside, all_inputs(state, *other));
        }
    }
    bool is_constant = tg_attribute_bool(node->def, "is_constant", false);
    return event(state, frame, is_constant ? EACH_ITERATION : FIRST_ITERATION);
}

static tg_condition take(analysis *state, const tg_flow_node *node, int port) {
    return both(state, node->control.condition, event(state, node->inputs.items[1]->origin, port));
}

static void branch(analysis *state, const tg_flow_node *node) {
    TG_FOR_EACH (output, &node->outputs) {
        (*output)->condition = take(state, node, (*output)->port);
    }
    for (int port = 0; port < 2 && strcmp(node->def->op, "_SwitchN") != 0; port++) {
        tg_condition ways[] = {take(state, node, port), take(state, node, 1 - port)};
        tg_map_put(state->arena, &state->forks, (const void *)ways, sizeof ways,
                   (void *)node->control.condition);
    }
}

// One of a Switch's two ways is always taken. So if neither waits for anything more, their Merge
// runs whenever the Switch does. Gives that condition, or NULL.
static tg_condition rejoin(const analysis *state, const tg_flow_node *node) {
    if (node->inputs.count != 2 || node->def->data_input_count != 2) {
        return NULL;
    }
    tg_condition ways[] = {node->inputs.items[0]->condition, node->inputs.items[1]->condition};
    return tg_map_get(&state->forks, (const void *)ways, sizeof ways);
}

// A Merge is live if any input is. Those of one `cond` have inputs of the same conditions, and so
// come to share an event.
static tg_condition merge(analysis *state, const tg_flow_node *node) {
    TG_FOR_EACH (input, &node->inputs) {
        if (tg_flow_is_back_edge(*input, node)) {
            return event(state, node->frame, EACH_ITERATION);
        }
    }
    tg_condition before = rejoin(state, node);
    if (before) {
        return before;
    }
    tg_condition common = node->inputs.items[0]->condition;
    tg_condition any = event(state, state, node->def->data_input_count);
    TG_FOR_EACH (input, &node->inputs) {
        common = combine(state, common, (*input)->condition, true);
        any = event(state, any, (intptr_t)(*input)->condition);
    }
    return both(state, common, any);
}

static tg_condition leave(analysis *state, tg_flow_node *node) {
    const tg_frame *loop = node->frame;
    if (!loop) {
        tg_arena_fail(state->arena, TG_INVALID_ARGUMENT, "'%s' is in no loop", node->def->name);
    }
    node->frame = loop->parent;
    return both(state, loop->outside, event(state, loop, LOOP_ENDED));
}

static tg_condition find_condition(analysis *state, tg_flow_node *node) {
    if (node->role == TG_ROLE_ENTER) {
        return enter(state, node);
    }
    TG_FOR_EACH (input, &node->inputs) {
        if (!tg_flow_is_back_edge(*input, node)) {
            node->frame = (*input)->node->frame;
        }
    }
    switch (node->role) {
    case TG_ROLE_MERGE:
        return merge(state, node);
    case TG_ROLE_EXIT:
        return leave(state, node);
    case TG_ROLE_TRIGGER: // Live even when its inputs are dead.
        return event(state, node, 0);
    case TG_ROLE_WAIT:
        return both(state, all_inputs(state, node), event(state, node, 0));
    default:
        return all_inputs(state, node);
    }
}

static tg_flow_site find_site(analysis *state, const char *device, tg_condition condition) {
    tg_text key = {0};
    tg_text_append(state->arena, &key, (const void *)&condition, sizeof(tg_condition));
    tg_text_append(state->arena, &key, device, (int64_t)strlen(device));
    struct tg_flow_site *site = tg_map_get(&state->sites, key.items, (size_t)key.count);
    if (!site) {
        site = TG_NEW(state->arena, struct tg_flow_site, 1);
        *site = (struct tg_flow_site){device, condition};
        tg_map_put(state->arena, &state->sites, key.items, (size_t)key.count, site);
    }
    return site;
}

void tg_flow_find_sites(tg_flow *flow) {
    analysis state = {.arena = flow->arena};
    state.always = intern(&state, &(struct tg_condition){0});
    TG_FOR_EACH (item, &flow->nodes) {
        tg_flow_node *node = *item;
        tg_condition condition = find_condition(&state, node);
        node->site = find_site(&state, node->def->device, condition);
        node->control.condition = condition;
        TG_FOR_EACH (output, &node->outputs) {
            (*output)->condition = condition;
        }
        if (node->role == TG_ROLE_SWITCH) {
            branch(&state, node);
        }
    }
}
