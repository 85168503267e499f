// Keeps the histories of tensors, and moves control edges from pure nodes to those with effects.
#include "tensorflow/optimizer/history.h"

#include <limits.h>

#include "base/integer.h"

enum {
    WORD_BITS = 64
};

bool tg_marks_include(tg_marks all, tg_marks some) {
    bool includes = some.count <= all.count;
    for (int i = 0; includes && all.words != some.words && i < some.count; i++) {
        includes = !(some.words[i] & ~all.words[i]);
    }
    return includes;
}

int tg_marks_below(tg_marks marks, tg_marks skipped, int limit) {
    int end = (int)tg_min(limit, (int64_t)marks.count * WORD_BITS);
    while (end > 0) {
        int word = (end - 1) / WORD_BITS;
        uint64_t bits = marks.words[word] & UINT64_MAX >> (WORD_BITS - 1 - (end - 1) % WORD_BITS);
        if (skipped.words && word < skipped.count) {
            bits &= ~skipped.words[word];
        }
        if (bits) {
            return (word + 1) * WORD_BITS - 1 - __builtin_clzll(bits);
        }
        end = word * WORD_BITS;
    }
    return -1;
}

static tg_marks unite(tg_arena *arena, tg_marks a, tg_marks b) {
    tg_marks longer = a.count < b.count ? b : a;
    tg_marks shorter = a.count < b.count ? a : b;
    if (tg_marks_include(longer, shorter)) {
        return longer;
    }
    if (tg_marks_include(shorter, longer)) {
        return shorter;
    }
    uint64_t *words = tg_arena_copy(arena, longer.words, longer.count, sizeof *words);
    for (int i = 0; i < shorter.count; i++) {
        words[i] |= shorter.words[i];
    }
    return (tg_marks){longer.count, words};
}

// No mark in `marks` is higher.
static tg_marks append(tg_arena *arena, tg_marks marks, int mark) {
    int count = mark / WORD_BITS + 1;
    uint64_t *words = TG_NEW(arena, uint64_t, count);
    for (int i = 0; i < marks.count; i++) {
        words[i] = marks.words[i];
    }
    words[count - 1] |= (uint64_t)1 << mark % WORD_BITS;
    return (tg_marks){count, words};
}

typedef struct record {
    tg_history history;
    bool is_deferred;
} record;

static record find_record(const tg_chronicle *chronicle, const tg_flow_tensor *tensor) {
    const record *found = tg_map_get(&chronicle->histories, (const void *)&tensor, sizeof(void *));
    return found ? *found : (record){0};
}

static void put_record(tg_chronicle *chronicle, const tg_flow_tensor *tensor, record value) {
    tg_arena *arena = chronicle->flow->arena;
    tg_map_put(arena, &chronicle->histories, (const void *)&tensor, sizeof(void *),
               tg_arena_copy(arena, &value, 1, sizeof value));
}

static void put_records(tg_chronicle *chronicle, const tg_flow_node *node, record value) {
    put_record(chronicle, &node->control, value);
    TG_FOR_EACH (output, &node->outputs) {
        put_record(chronicle, *output, value);
    }
}

tg_history tg_history_of(const tg_chronicle *chronicle, const tg_flow_tensor *tensor) {
    return find_record(chronicle, tensor).history;
}

tg_history tg_history_of_inputs(const tg_chronicle *chronicle, const tg_flow_node *node) {
    tg_arena *arena = chronicle->flow->arena;
    tg_history all = {0};
    TG_FOR_EACH (input, &node->inputs) {
        tg_history one = tg_history_of(chronicle, *input);
        all.events = unite(arena, all.events, one.events);
        all.deferred = unite(arena, all.deferred, one.deferred);
        all.has_work |= one.has_work;
    }
    return all;
}

// An Identity of the input of a node whose attribute T is that input's type.
static tg_flow_node *add_identity(tg_flow *flow, const tg_flow_node *typed, tg_flow_tensor *input) {
    tg_text attributes = {0};
    tg_attribute_put(flow->arena, &attributes, "T", tg_attribute_value(typed->def, "T"));
    tg_flow_node *node = tg_flow_add_node(flow, typed, "Identity", tg_bytes_of_text(&attributes));
    node->only_orders = true;
    TG_PUSH(flow->arena, &node->inputs, input);
    return node;
}

// A Switch itself is live whichever branch it takes, so an Identity stands for each output.
static tg_flow_tensor *obtain_signal(tg_chronicle *chronicle, int event) {
    tg_flow_tensor **tensor = &chronicle->events.items[event];
    if ((*tensor)->port != TG_CONTROL_PORT) {
        *tensor = &add_identity(chronicle->flow, (*tensor)->node, *tensor)->control;
    }
    return *tensor;
}

void tg_history_await(tg_chronicle *chronicle, tg_flow_node *node, tg_marks events) {
    if (events.count == 0) {
        return;
    }
    tg_arena *arena = chronicle->flow->arena;
    size_t size = (size_t)events.count * sizeof *events.words;
    tg_flow_node *gate = tg_map_get(&chronicle->gates, events.words, size);
    if (!gate) {
        gate = tg_flow_add_node(chronicle->flow, node, "NoOp", (tg_bytes){0});
        for (int mark = INT_MAX; (mark = tg_marks_below(events, (tg_marks){0}, mark)) >= 0;) {
            TG_PUSH(arena, &gate->inputs, obtain_signal(chronicle, mark));
        }
        tg_map_put(arena, &chronicle->gates, events.words, size, gate);
    }
    TG_PUSH(arena, &node->inputs, &gate->control);
}

// A deferred node has paid its own debts, so only the last ones need an edge.
static void pay(tg_chronicle *chronicle, tg_flow_node *node, tg_marks debts) {
    tg_arena *arena = chronicle->flow->arena;
    tg_marks paid = {0};
    TG_FOR_EACH (input, &node->inputs) {
        record source = find_record(chronicle, *input);
        if (source.is_deferred && (*input)->port == TG_CONTROL_PORT) {
            paid = unite(arena, paid, source.history.deferred);
        }
    }
    for (int mark = INT_MAX; (mark = tg_marks_below(debts, paid, mark)) >= 0;) {
        tg_flow_tensor *control = &chronicle->deferred.items[mark]->control;
        TG_PUSH(arena, &node->inputs, control);
        paid = unite(arena, paid, tg_history_of(chronicle, control).deferred);
    }
}

// A Merge needs only one of its inputs, and a result loses its control edges when the graph
// becomes a function again.
static void pay_on_each_edge(tg_chronicle *chronicle, tg_flow_node *node) {
    tg_flow *flow = chronicle->flow;
    TG_FOR_EACH (input, &node->inputs) {
        record source = find_record(chronicle, *input);
        bool is_control = (*input)->port == TG_CONTROL_PORT;
        if (source.history.deferred.count == 0 || (source.is_deferred && is_control)) {
            continue;
        }
        tg_flow_node *payer = NULL;
        if (is_control) {
            payer = tg_flow_add_node(flow, node, "NoOp", (tg_bytes){0});
            TG_PUSH(flow->arena, &payer->inputs, *input);
        } else {
            payer = add_identity(flow, node, *input);
        }
        pay(chronicle, payer, source.history.deferred);
        *input = tg_flow_output(flow->arena, payer, is_control ? TG_CONTROL_PORT : 0);
    }
}

void tg_history_add_pure(tg_chronicle *chronicle, tg_flow_node *node, tg_history history) {
    int count = 0;
    TG_FOR_EACH (input, &node->inputs) {
        if ((*input)->port != TG_CONTROL_PORT || !find_record(chronicle, *input).is_deferred) {
            node->inputs.items[count++] = *input;
        }
    }
    if (count < node->inputs.count) {
        node->inputs.count = count;
        if (!tg_marks_include(tg_history_of_inputs(chronicle, node).events, history.events)) {
            tg_history_await(chronicle, node, history.events);
        }
    }
    put_records(chronicle, node, (record){history, false});
}

void tg_history_add_deferred(tg_chronicle *chronicle, tg_flow_node *node, tg_history history) {
    tg_arena *arena = chronicle->flow->arena;
    pay(chronicle, node, history.deferred);
    history.deferred = append(arena, history.deferred, chronicle->deferred.count);
    TG_PUSH(arena, &chronicle->deferred, node);
    put_records(chronicle, node, (record){history, true});
}

static record start_history(tg_chronicle *chronicle, tg_flow_tensor *event) {
    tg_arena *arena = chronicle->flow->arena;
    tg_marks events = append(arena, (tg_marks){0}, chronicle->events.count);
    TG_PUSH(arena, &chronicle->events, event);
    return (record){.history.events = events};
}

void tg_history_add_event(tg_chronicle *chronicle, tg_flow_node *node, tg_history history) {
    if (node->role == TG_ROLE_MERGE || node->role == TG_ROLE_RESULT) {
        pay_on_each_edge(chronicle, node);
    } else {
        pay(chronicle, node, history.deferred);
    }
    put_records(chronicle, node, start_history(chronicle, &node->control));
    if (node->role == TG_ROLE_SWITCH) {
        TG_FOR_EACH (output, &node->outputs) {
            put_record(chronicle, *output, start_history(chronicle, *output));
        }
    }
}
