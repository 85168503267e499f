#include "graph/execute/readback.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

static bool is_out_of_reach(const tg_symbol_source *source, const tg_tensor *inputs) {
    const tg_tensor *input = &inputs[source->input];
    return source->is_element && !input->is_on_host && !input->host_copy;
}

static int64_t bytes_of(const tg_graph *graph, const tg_tensor *inputs, int input) {
    int64_t bytes = tg_dtype_bytes(graph->inputs.items[input].node->dtype);
    for (int axis = 0; axis < inputs[input].rank; axis++) {
        bytes *= inputs[input].extents[axis];
    }
    return bytes;
}

static tg_status download(const tg_graph *graph, tg_stream *stream, tg_tensor *inputs, char *next) {
    TG_FOR_EACH (source, &graph->symbols) {
        if (is_out_of_reach(source, inputs)) {
            int64_t bytes = bytes_of(graph, inputs, source->input);
            TG_TRY(tg_stream_download(stream, next, inputs[source->input].data, bytes));
            inputs[source->input].host_copy = next;
            next += tg_round_up(bytes, sizeof(int64_t));
        }
    }
    return NULL;
}

tg_status tg_readback_sizes(const tg_graph *graph, const tg_call *call, tg_tensor **out_inputs) {
    *out_inputs = NULL;
    int64_t room = 0;
    TG_FOR_EACH (source, &graph->symbols) {
        if (is_out_of_reach(source, call->inputs)) {
            room += tg_round_up(bytes_of(graph, call->inputs, source->input), sizeof(int64_t));
        }
    }
    if (room == 0) {
        return NULL;
    }

    size_t list_bytes = (size_t)graph->inputs.count * sizeof(tg_tensor);
    tg_tensor *inputs = malloc(list_bytes + (size_t)room);
    if (!inputs) {
        return tg_status_out_of_memory();
    }
    memcpy(inputs, call->inputs, list_bytes);
    tg_status status = download(graph, call->stream, inputs, (char *)inputs + list_bytes);
    if (status) {
        free(inputs);
        return status;
    }
    *out_inputs = inputs;
    return NULL;
}
