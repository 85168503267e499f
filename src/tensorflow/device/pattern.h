// The calls that one executable of a node serves.
//
// The importer needs some inputs as constants and some extents known, and a kernel is faster if it
// knows what is broadcast. Which those are is found by trial: from the call's own shapes and
// values, all that can be forgotten is.
#ifndef TG_TENSORFLOW_DEVICE_PATTERN_H
#define TG_TENSORFLOW_DEVICE_PATTERN_H

#include "tensorflow/device/eager.h"

typedef struct tg_pattern_input {
    tg_dtype dtype;
    tg_shape_def shape; // With extents as `tg_build_input` takes them.
    tg_bytes value;     // If it is a constant.
} tg_pattern_input;

typedef struct tg_call_pattern {
    int count;
    tg_pattern_input *inputs;
} tg_call_pattern;

// A node, and how to build it.
typedef struct tg_recipe {
    tg_bytes node_def;
    tg_eager_import *import;
    tg_graph_options options;
} tg_recipe;

// Inside a run of the arena, which fails with TG_UNIMPLEMENTED if the node is declined.
tg_call_pattern tg_pattern_choose(tg_arena *arena, const tg_recipe *recipe, int count,
                                  const tg_dtype *dtypes, const tg_tensor *inputs);

// Compares only the constants. The rest is for `tg_executable_accepts` to say.
bool tg_pattern_has_values(const tg_call_pattern *pattern, const tg_tensor *inputs);

// Like "f32[?,1], constant i32[2]".
const char *tg_pattern_format(tg_arena *arena, const tg_call_pattern *pattern);

// Fills an empty graph.
void tg_pattern_build(tg_graph *graph, const tg_recipe *recipe, const tg_call_pattern *pattern);

#endif
