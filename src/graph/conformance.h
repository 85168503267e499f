// The suite that every device must pass: the driver's contract, tile IR against the interpreter,
// and each family of kernels against the reference evaluator. docs/porting.md describes it.
#ifndef TG_GRAPH_CONFORMANCE_H
#define TG_GRAPH_CONFORMANCE_H

#include <stdio.h>

#include "device/device.h"
#include "tile/ir.h"

typedef struct tg_conformance_options {
    uint64_t seed;
    // Pieces of names, between commas. Only cases whose name has one are taken. NULL takes all.
    const char *filter;
    // Takes one case of each kind, at its first sizes. These still reach every family.
    bool is_quick;
    bool as_json;
} tg_conformance_options;

// Writes to `report` as it goes. A case that fails is no failure of the call, but a filter that
// takes no case is. Nothing else in the process may launch kernels meanwhile.
TG_MUST_USE tg_status tg_conformance_run(tg_device *device, const tg_conformance_options *options,
                                         FILE *report, bool *out_has_passed);

// The rest is for those who only compile the suite's kernels. It runs inside an arena run.

typedef struct tg_conformance_case {
    const char *name;  // Like "graph/matmul/f16".
    const char *claim; // What holds if it passes.
    const char *skip;  // Why the target cannot run it, or NULL.
    const char *kind;  // A quick run takes one case of each. It takes none whose kind is NULL.
    tg_target target;  // As it was listed for, but it may allow TF32.
    tg_dtype dtype;
    bool knows_extents;
    const struct tg_conformance_part *part;
    const void *row; // Of the part's table.
} tg_conformance_case;

typedef TG_LIST(tg_conformance_case) tg_conformance_cases;
typedef TG_LIST(const tg_kernel *) tg_conformance_kernel_list;

tg_conformance_cases tg_conformance_list(tg_arena *arena, const tg_target *target,
                                         const tg_conformance_options *options);

// Of a case that is not skipped. They are not lowered. Those of a graph are named by family.
tg_conformance_kernel_list tg_conformance_kernels(tg_arena *arena, const tg_conformance_case *item);

#endif
