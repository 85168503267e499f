// Tegula, through the graph API. No operand is a weight, so nothing is prepared between calls.
#include <string.h>

#include "contestant.h"
#include "graph/executable.h"

static void *start(const stage *s) {
    tg_executable *executable = NULL;
    tg_arena_check(s->arena,
                   tg_executable_create(s->device, problem_build, s->problem, &executable));
    return executable;
}

static tg_status lend_output(void *address, int output, int rank, const int64_t *extents,
                             void **out_data) {
    (void)output, (void)rank, (void)extents;
    *out_data = address;
    return NULL;
}

static void run(const stage *s, void *executable, int64_t count) {
    tg_tensor inputs[MAX_INPUTS];
    for (int i = 0; i < s->problem->input_count; i++) {
        const tg_shape *shape = &s->problem->inputs[i].shape;
        inputs[i] = (tg_tensor){.data = s->inputs[i], .rank = shape->rank};
        memcpy(inputs[i].extents, shape->extents, sizeof shape->extents);
    }
    tg_call call = {inputs, .context = s->output, .allocate_output = lend_output,
                    .stream = s->stream};
    for (int64_t i = 0; i < count; i++) {
        tg_arena_check(s->arena, tg_executable_run(executable, &call));
    }
    tg_arena_check(s->arena, tg_stream_wait(s->stream));
}

static void end(void *executable) {
    tg_executable_destroy(executable);
}

const contestant tegula = {"Tegula", NULL, start, run, NULL, end};
