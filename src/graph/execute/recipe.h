// Making executables with every choice spelled out. Tests use this to pick a target, or to run
// programs of their own.
#ifndef TG_GRAPH_EXECUTE_RECIPE_H
#define TG_GRAPH_EXECUTE_RECIPE_H

#include "graph/executable.h"
#include "graph/program.h"

typedef struct tg_recipe {
    tg_target target;
    int64_t cache_limit; // Work on weights is kept while the process has fewer bytes of it.
    void (*build)(tg_graph *graph, void *context);
    tg_program (*compile)(tg_graph *graph, const tg_target *target, tg_kernel_set *kernels);
} tg_recipe;

// As `tg_executable_create_all`.
TG_MUST_USE tg_status tg_executable_create_by(const tg_recipe *recipe, int count,
                                              void *const *contexts,
                                              tg_executable **out_executables);

#endif
