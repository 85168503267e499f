// What each tensor of a flow comes after, for a pass that lets pure nodes run early.
//
// An event is a node that nothing may overtake: control flow, or an op that may have any effect. A
// deferred node is one that pure nodes may overtake. Any other node that followed it through them
// has a debt, which it pays with a control edge of its own.
#ifndef TG_TENSORFLOW_OPTIMIZER_HISTORY_H
#define TG_TENSORFLOW_OPTIMIZER_HISTORY_H

#include "tensorflow/optimizer/flow.h"

// Small numbers, as bits that never change. The last word is not 0.
typedef struct tg_marks {
    int count;
    const uint64_t *words;
} tg_marks;

bool tg_marks_include(tg_marks all, tg_marks some);

// The highest mark below `limit` that is not among `skipped`, or -1.
int tg_marks_below(tg_marks marks, tg_marks skipped, int limit);

// It goes back only as far as the last event on each path.
typedef struct tg_history {
    tg_marks events;
    tg_marks deferred;
    bool has_work; // Something was computed on the way.
} tg_history;

typedef struct tg_chronicle {
    tg_flow *flow;
    tg_map histories;       // By tensor.
    tg_flow_tensors events; // By mark.
    tg_flow_nodes deferred; // By mark.
    tg_map gates;           // By set of events.
} tg_chronicle;

tg_history tg_history_of(const tg_chronicle *chronicle, const tg_flow_tensor *tensor);
tg_history tg_history_of_inputs(const tg_chronicle *chronicle, const tg_flow_node *node);

// One of these three is called for each node, in order, with the history of its inputs.
void tg_history_add_pure(tg_chronicle *chronicle, tg_flow_node *node, tg_history history);
void tg_history_add_deferred(tg_chronicle *chronicle, tg_flow_node *node, tg_history history);
void tg_history_add_event(tg_chronicle *chronicle, tg_flow_node *node, tg_history history);

// Makes the node wait for the events, and be dead if one of them is.
void tg_history_await(tg_chronicle *chronicle, tg_flow_node *node, tg_marks events);

#endif
