// Runs a vendor's tool, with no shell and within the probe's time limit.
#ifndef TG_DISCOVER_TOOL_H
#define TG_DISCOVER_TOOL_H

#include "discover/probe.h"

typedef struct tg_tool_answer {
    char *output;        // Its standard output. NULL if it failed,
    const char *failure; // and then a predicate like "is not installed".
} tg_tool_answer;

// `command` ends with NULL. The tool is looked for on PATH, in /usr/bin, and in `folder` unless
// that is NULL, all under the probe's root.
tg_tool_answer tg_tool_run(tg_arena *arena, const tg_probe *probe, const char *folder,
                           const char *const *command);

#endif
