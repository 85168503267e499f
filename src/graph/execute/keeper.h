// Keeps one executable's work on weights up to date, and decides which weights are worth holding.
// Any number of threads may use it at once.
#ifndef TG_GRAPH_EXECUTE_KEEPER_H
#define TG_GRAPH_EXECUTE_KEEPER_H

#include "graph/execute/binding.h"

// A weight that changes twice running, each time within TG_STEADY_CALLS of the executable's calls,
// is left unheld for a pause. The pause doubles for as long as that goes on.
enum {
    TG_STEADY_CALLS = 4,
    TG_SHORTEST_PAUSE = 16,
    TG_LONGEST_PAUSE = 256
};

typedef struct tg_keeper tg_keeper;

// It adds nothing to the weight cache beyond `cache_limit` bytes. It lives in the graph's arena,
// and is made inside a run of that.
tg_keeper *tg_keeper_make(const tg_routine *routine, int64_t cache_limit);

// These two are for when no other thread uses it. Retiring lets go of all that it holds.
int64_t tg_keeper_calls(const tg_keeper *keeper);
void tg_keeper_retire(tg_keeper *keeper);

// Gives a binding that suits the call's accepted inputs. The caller releases it.
TG_MUST_USE tg_status tg_keeper_bind(tg_keeper *keeper, const tg_call *call,
                                     tg_binding **out_binding);

#endif
