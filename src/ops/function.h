// The functions of the kernel library. Each checks a request, and builds the graph that serves it.
//
// A gradient takes its function's form, numbers and operands. Then come whichever of the function's
// results it needs, and the gradient of the first.
#ifndef TG_OPS_FUNCTION_H
#define TG_OPS_FUNCTION_H

#include "graph/build.h"
#include "ops/job.h"

// A job's graph, while it is built. It may depend on nothing else, since later jobs will use it.
typedef struct tg_assembly {
    tg_graph *graph;
    const char *form;
    tg_node **inputs; // Those not yet taken, in the order in which they were fed.
    tg_dtype dtype;   // Of the first result.
    int programs;     // So many keep the device busy.
} tg_assembly;

static inline tg_node *tg_assembly_take(tg_assembly *assembly) {
    return *assembly->inputs++;
}

// An extent that is so small as to call for another graph, whose sizes then say so. A list of them
// ends with one that has no letter.
typedef struct tg_special_case {
    char letter;
    int64_t most; // If this is 1, the extent is exactly that.
} tg_special_case;

typedef struct tg_library_function {
    const char *name;
    void (*take)(tg_job *job);
    // The outputs need only have the results' elements in the same order.
    void (*build)(tg_assembly *assembly);
    // Or NULL. A job gets the graph of the first of these that it is, or else the general one.
    const tg_special_case *special_cases;
} tg_library_function;

// Each list ends with a function that has no name.
extern const tg_library_function tg_attention_functions[];
extern const tg_library_function tg_paged_functions[];
extern const tg_library_function tg_product_functions[];
extern const tg_library_function tg_random_functions[];
extern const tg_library_function tg_row_functions[];

#endif
