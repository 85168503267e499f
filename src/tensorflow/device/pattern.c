#include "tensorflow/device/pattern.h"

#include <string.h>

enum {
    MAX_CONSTANT_BYTES = 1024,
    MAX_TRIALS = 256, // A node may have thousands of inputs.
};

typedef struct search {
    const tg_recipe *recipe;
    tg_call_pattern best;
    tg_pattern_input *scratch;  // For the candidate.
    bool has_unknown_broadcast; // Of the best.
    int64_t next_symbol;
    int trials;
} search;

// The known extents of one value that would meet in a broadcast.
typedef struct group {
    int from_end;
    int64_t extent;
} group;

enum {
    EVERY_INPUT = -1
};

void tg_pattern_build(tg_graph *graph, const tg_recipe *recipe, const tg_call_pattern *pattern) {
    graph->options = recipe->options;
    tg_node **inputs = TG_NEW(graph->arena, tg_node *, pattern->count);
    for (int i = 0; i < pattern->count; i++) {
        const tg_pattern_input *input = &pattern->inputs[i];
        const tg_shape_def *shape = &input->shape;
        inputs[i] = tg_build_input(graph, input->dtype, shape->rank, shape->extents, false);
        if (input->value.data) {
            inputs[i] = tg_build_constant(graph, input->dtype, shape->rank, shape->extents,
                                          input->value.data);
        }
    }
    tg_node_def node = tg_node_def_parse(graph->arena, recipe->node_def);
    node.data_input_count = pattern->count;
    tg_nodes outputs = recipe->import(tg_importer_create(graph), &node, inputs);
    TG_FOR_EACH (output, &outputs) {
        if (tg_build_lacks_rank(*output)) {
            tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "expected an output of known rank");
        }
        tg_build_output(graph, *output);
    }
}

bool tg_pattern_has_values(const tg_call_pattern *pattern, const tg_tensor *inputs) {
    for (int i = 0; i < pattern->count; i++) {
        tg_bytes value = pattern->inputs[i].value;
        if (value.size > 0 &&
            (!inputs[i].is_on_host || memcmp(value.data, inputs[i].data, value.size) != 0)) {
            return false;
        }
    }
    return true;
}

const char *tg_pattern_format(tg_arena *arena, const tg_call_pattern *pattern) {
    tg_text text = {0};
    for (int i = 0; i < pattern->count; i++) {
        const tg_pattern_input *input = &pattern->inputs[i];
        tg_text_format(arena, &text, "%s%s%s[", i ? ", " : "", input->value.data ? "constant " : "",
                       tg_dtype_name(input->dtype));
        for (int axis = 0; axis < input->shape.rank; axis++) {
            int64_t extent = input->shape.extents[axis];
            tg_text_format(arena, &text, "%s%s", axis ? "," : "",
                           extent < 0 ? "?" : tg_arena_format(arena, "%lld", (long long)extent));
        }
        tg_text_format(arena, &text, "]");
    }
    return tg_text_string(&text);
}

// Trials.

typedef struct trial {
    tg_arena arena;
    const tg_recipe *recipe;
    const tg_call_pattern *pattern;
    bool has_unknown_broadcast;
} trial;

static void build_trial(void *context) {
    trial *job = context;
    tg_graph *graph = tg_graph_create(&job->arena);
    tg_pattern_build(graph, job->recipe, job->pattern);
    job->has_unknown_broadcast = graph->has_unknown_broadcast;
}

static tg_status run_trial(search *state, const tg_call_pattern *pattern,
                           bool *out_has_unknown_broadcast) {
    trial job = {.recipe = state->recipe, .pattern = pattern};
    tg_status status = tg_arena_run(&job.arena, build_trial, &job);
    tg_arena_release(&job.arena);
    *out_has_unknown_broadcast = job.has_unknown_broadcast;
    state->trials++;
    return status;
}

// Makes `candidate` the best if it can be built and, unless it `may_be_slower`, is as fast.
static bool adopt(search *state, tg_call_pattern candidate, bool may_be_slower) {
    bool has_unknown_broadcast = false;
    tg_status status = run_trial(state, &candidate, &has_unknown_broadcast);
    bool is_better =
        !status && (may_be_slower || state->has_unknown_broadcast || !has_unknown_broadcast);
    tg_status_free(status);
    if (is_better) {
        memcpy(state->best.inputs, candidate.inputs, candidate.count * sizeof *candidate.inputs);
        state->has_unknown_broadcast = has_unknown_broadcast;
    }
    return is_better;
}

// Forgetting.

static tg_call_pattern copy_best(const search *state) {
    memcpy(state->scratch, state->best.inputs, state->best.count * sizeof *state->scratch);
    return (tg_call_pattern){state->best.count, state->scratch};
}

// Of each input that is no constant, or if `values_too` of all.
static bool forget_shapes(search *state, bool values_too) {
    tg_call_pattern candidate = copy_best(state);
    for (tg_pattern_input *input = candidate.inputs; input < candidate.inputs + candidate.count;
         input++) {
        input->value = values_too ? (tg_bytes){0} : input->value;
        for (int axis = 0; !input->value.data && axis < input->shape.rank; axis++) {
            input->shape.extents[axis] = TG_DYNAMIC;
        }
    }
    return adopt(state, candidate, false);
}

static void forget_values(search *state) {
    for (int i = 0; i < state->best.count && state->trials < MAX_TRIALS; i++) {
        if (state->best.inputs[i].value.data) {
            tg_call_pattern candidate = copy_best(state);
            candidate.inputs[i].value = (tg_bytes){0};
            adopt(state, candidate, true);
        }
    }
}

// Makes the group's extents `unknown`, in one input or in each.
static bool forget_group(search *state, group wanted, int only, int64_t unknown,
                         bool may_be_slower) {
    tg_call_pattern candidate = copy_best(state);
    for (int i = 0; i < candidate.count; i++) {
        tg_pattern_input *input = &candidate.inputs[i];
        int axis = input->shape.rank - wanted.from_end;
        if ((only == EVERY_INPUT || only == i) && !input->value.data && axis >= 0 &&
            input->shape.extents[axis] == wanted.extent) {
            input->shape.extents[axis] = unknown;
        }
    }
    return adopt(state, candidate, may_be_slower);
}

// An extent of 1 is kept for speed, which gives a kernel for each way of broadcasting. Keeping any
// other would give one for each shape.
static void forget_extents(search *state, bool are_ones) {
    for (int i = 0; i < state->best.count; i++) {
        const tg_pattern_input *input = &state->best.inputs[i];
        for (int axis = 0; !input->value.data && axis < input->shape.rank; axis++) {
            group found = {input->shape.rank - axis, input->shape.extents[axis]};
            if (found.extent >= 0 && (found.extent == 1) == are_ones &&
                state->trials < MAX_TRIALS &&
                !forget_group(state, found, EVERY_INPUT, TG_DYNAMIC, false) &&
                !forget_group(state, found, EVERY_INPUT, state->next_symbol--, !are_ones)) {
                forget_group(state, found, i, TG_DYNAMIC, !are_ones);
            }
        }
    }
}

static tg_pattern_input describe(tg_arena *arena, tg_dtype dtype, const tg_tensor *tensor) {
    if (tensor->rank > TG_MAX_RANK) {
        tg_arena_fail(arena, TG_UNIMPLEMENTED, "expected at most %d axes", TG_MAX_RANK);
    }
    tg_pattern_input input = {.dtype = dtype, .shape.rank = tensor->rank};
    int64_t bytes = tg_dtype_bytes(dtype);
    for (int axis = 0; axis < tensor->rank; axis++) {
        input.shape.extents[axis] = tensor->extents[axis];
        bytes *= tensor->extents[axis];
    }
    if (tensor->is_on_host && bytes <= MAX_CONSTANT_BYTES) {
        const void *data = bytes > 0 ? tg_arena_copy(arena, tensor->data, bytes, 1) : "";
        input.value = (tg_bytes){data, (size_t)bytes};
    }
    return input;
}

tg_call_pattern tg_pattern_choose(tg_arena *arena, const tg_recipe *recipe, int count,
                                  const tg_dtype *dtypes, const tg_tensor *inputs) {
    search state = {
        .recipe = recipe,
        .best = {count, TG_NEW(arena, tg_pattern_input, count)},
        .scratch = TG_NEW(arena, tg_pattern_input, count),
        .next_symbol = TG_DYNAMIC - 1,
    };
    for (int i = 0; i < count; i++) {
        state.best.inputs[i] = describe(arena, dtypes[i], &inputs[i]);
    }
    if (forget_shapes(&state, true)) {
        return state.best;
    }
    tg_arena_check(arena, run_trial(&state, &state.best, &state.has_unknown_broadcast));
    forget_values(&state);
    if (!forget_shapes(&state, false)) {
        forget_extents(&state, false);
        forget_extents(&state, true);
    }
    return state.best;
}
