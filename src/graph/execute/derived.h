// What derived buffers are made from. Each array here has an element for each buffer.
#ifndef TG_GRAPH_EXECUTE_DERIVED_H
#define TG_GRAPH_EXECUTE_DERIVED_H

#include "graph/execute/routine.h"

// Marks all that is derived from a marked buffer.
void tg_derived_mark_dependents(const tg_routine *routine, bool *marks);

// Marks all that a marked buffer is derived from.
void tg_derived_mark_sources(const tg_routine *routine, bool *marks);

// Marks the other derived buffers that must be computed along with the marked ones: their sources
// that are not available, and whatever else the same tasks write, since running calls may be
// reading the available copy of that.
void tg_derived_mark_needed(const tg_routine *routine, const bool *is_available, bool *marks);

bool tg_task_writes_marked(const tg_task *task, const bool *marks);

// What is known of the buffers before any call: their sizes, and the contents of the constants
// that derived buffers are made from. Runs inside a run of the graph's arena.
const tg_digest *tg_derived_seeds(const tg_routine *routine);

// Takes the seeds, each weight's extended by its identity, and extends each derived buffer's by all
// that computes it. Buffers with equal keys have equal contents, in whatever routine.
void tg_derived_complete_keys(const tg_routine *routine, tg_digest *keys);

#endif
