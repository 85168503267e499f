#include "memory/layer.h"

#include <math.h>

#include "graph/build.h"
#include "test.h"
#include "trace/counters.h"

enum {
    WIDTH = 2
};

static const float weights[2][WIDTH][WIDTH] = {{{1, 0}, {0, 1}}, {{2, 0}, {0, 2}}};
static float x[LAYER_MAX_ROWS][WIDTH];
static float y[LAYER_MAX_ROWS][WIDTH];
static int held_weights;

static void build(tg_graph *graph, void *context) {
    (void)context;
    tg_node *rows = tg_build_input(graph, TG_F32, 2, (int64_t[]){TG_DYNAMIC, WIDTH}, false);
    tg_node *kernel = tg_build_input(graph, TG_F32, 2, (int64_t[]){WIDTH, WIDTH}, true);
    tg_build_output(graph,
                    tg_build_softmax(graph, tg_build_matmul(graph, rows, kernel, false, false)));
}

tg_status layer_create(tg_device *device, tg_executable **out_executable) {
    return tg_executable_create(device, build, NULL, out_executable);
}

static tg_status give_output(void *memory, int output, int rank, const int64_t *extents,
                             void **out_data) {
    CHECK(output == 0 && rank == 2 && extents[1] == WIDTH);
    *out_data = memory;
    return NULL;
}

static void *hold_weight(void *context, int input) {
    (void)context;
    CHECK_EQUAL(input, 1);
    held_weights++;
    return &held_weights;
}

static void release(void *count) {
    --*(int *)count;
}

int layer_held_weights(void) {
    return held_weights;
}

static tg_status run_on_device(tg_executable *executable, tg_call *call, int64_t bytes) {
    tg_device *device = tg_stream_device(call->stream);
    TG_TRY(tg_device_allocate(device, bytes, &call->context));
    tg_status status = tg_executable_run(executable, call);
    if (!status) {
        status = tg_stream_download(call->stream, y, call->context, bytes);
    }
    status = tg_status_first(status, tg_stream_wait(call->stream));
    tg_device_release(device, call->context);
    return status;
}

tg_status layer_call(tg_executable *executable, tg_stream *stream, int rows, int version) {
    for (int row = 0; row < rows; row++) {
        x[row][0] = (float)(row % 3);
        y[row][0] = NAN;
    }
    tg_tensor inputs[] = {
        {.data = x, .rank = 2, .extents = {rows, WIDTH}, .is_on_host = true},
        {.data = weights[version], .rank = 2, .extents = {WIDTH, WIDTH}, .is_on_host = true},
    };
    tg_call call = {.inputs = inputs,
                    .context = y,
                    .allocate_output = give_output,
                    .hold_weight = hold_weight,
                    .release = release,
                    .stream = stream};
    int64_t launches = tg_counter_read(TG_COUNTER_LAUNCHES);
    TG_TRY(stream ? run_on_device(executable, &call, rows * (int64_t)sizeof y[0])
                  : tg_executable_run(executable, &call));
    CHECK(tg_counter_read(TG_COUNTER_LAUNCHES) > launches);
    for (int row = 0; row < rows; row++) {
        CHECK_CLOSE(y[row][0], 1 / (1 + exp(-(row % 3) * (1 + version))), 1e-5);
    }
    return NULL;
}
