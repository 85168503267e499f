// Gathers what Grappler knows about a graph, and compiles the clusters before they replace nodes.
#include "tensorflow/grappler.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "graph/executable.h"
#include "tensorflow/controls.h"
#include "tensorflow/device/platform.h"
#include "tensorflow/device/registry.h"
#include "tensorflow/functions.h"
#include "tensorflow/optimizer/passes.h"
#include "trace/counters.h"
#include "trace/dump.h"

enum {
    // The fields of a TensorProperties.
    PROPERTIES_TYPE = 1,
    PROPERTIES_SHAPE = 2,

    REFERENCE_TYPE_OFFSET = 100, // From a type to that of a v1 variable which holds it.

    MAX_ATTEMPTS_WITH_CALLS = 2,
};

// What belongs to TensorFlow is kept here, to be freed however the run ends.
typedef struct rewriting {
    tg_arena arena;
    const tg_settings *settings;
    tg_bytes graph;
    const TF_GrapplerItem *item;
    bool may_cluster;
    TF_Status *status;
    TF_GraphProperties *properties;
    TG_LIST(TF_Buffer *) buffers;
    TF_Buffer result;

    // What earlier attempts have shown.
    tg_map closed; // The names of calls that were opened in vain.
    bool doubts_loops;
} rewriting;

static void check(rewriting *job) {
    tg_arena_check(&job->arena, tg_abi_get_status(job->status));
}

static tg_strings read_names(rewriting *job, __typeof__(tg_tf.GetFetchNodesListSize) measure,
                             __typeof__(tg_tf.GetFetchNodesList) list) {
    tg_arena *arena = &job->arena;
    int count = 0;
    size_t bytes = 0;
    measure(job->item, &count, &bytes, job->status);
    check(job);

    char **starts = TG_NEW(arena, char *, count);
    size_t *lengths = TG_NEW(arena, size_t, count);
    list(job->item, starts, lengths, count, TG_NEW(arena, char, (int64_t)bytes), bytes,
         job->status);
    check(job);

    tg_strings names = {0};
    for (int i = 0; i < count; i++) {
        TG_PUSH(arena, &names, tg_input_def_parse(arena, (tg_bytes){starts[i], lengths[i]}).node);
    }
    return names;
}

static void free_buffers(rewriting *job) {
    TG_FOR_EACH (buffer, &job->buffers) {
        tg_tf.DeleteBuffer(*buffer);
    }
    job->buffers.count = 0;
}

static void read_type(tg_arena *arena, const TF_Buffer *properties, tg_flow_tensor *tensor) {
    tg_bytes message = {properties->data, properties->length};
    int64_t type = (int64_t)tg_wire_find(arena, message, PROPERTIES_TYPE).bits;
    tensor->is_reference = type > REFERENCE_TYPE_OFFSET;
    tensor->has_dtype = tg_dtype_from_tensorflow(type % REFERENCE_TYPE_OFFSET, &tensor->dtype);
    tensor->shape = tg_shape_def_parse(arena, tg_wire_find(arena, message, PROPERTIES_SHAPE).bytes);
}

static void read_output_types(rewriting *job, const tg_flow_node *node) {
    int count = 0;
    tg_tf.GetOutputPropertiesListSize(job->properties, node->def->name, &count, job->status);
    check(job);
    count = count < node->outputs.count ? count : node->outputs.count;
    for (int port = 0; port < count; port++) {
        TG_PUSH(&job->arena, &job->buffers, NULL);
        job->buffers.items[port] = tg_tf.NewBuffer();
    }
    tg_tf.GetOutputPropertiesList(job->properties, node->def->name, job->buffers.items, count,
                                  job->status);
    check(job);
    for (int port = 0; port < count; port++) {
        read_type(&job->arena, job->buffers.items[port], node->outputs.items[port]);
    }
    free_buffers(job);
}

// Trusts the shapes of fed tensors, or nothing behind a placeholder would have a rank. A call that
// breaks that trust gets an executable of its own.
static void infer_types(rewriting *job, const tg_flow *flow) {
    if (!job->properties) {
        job->properties = tg_tf.NewGraphProperties(job->item);
        tg_tf.InferStatically(job->properties, true, false, false, false, job->status);
        check(job);
    }
    TG_FOR_EACH (node, &flow->nodes) {
        read_output_types(job, *node);
    }
}

static void fall_back(tg_status cause) {
    static atomic_bool warned;
    tg_counter_add(TG_COUNTER_FALLBACKS, 1);
    tg_log_warn_once(&warned,
                     "part of a graph runs without Tegula, and without TensorFlow's own fusions, "
                     "which TEGULA_DISABLE=1 gives back: %s",
                     tg_status_message(cause));
    tg_status_free(cause);
}

// One side of a cluster.
typedef struct part {
    const tg_cluster *cluster;
    tg_side side;
    tg_device *device;
} part;

typedef TG_LIST(void *) parts;

static void build_graph(tg_graph *graph, void *context) {
    const part *wanted = context;
    graph->options = tg_controls_options_on(wanted->device);
    tg_cluster_build(graph, wanted->cluster, wanted->side);
}

static parts list_parts(tg_arena *arena, tg_flow_group *const *groups, int count,
                        tg_device *device) {
    parts found = {0};
    tg_side side = device ? TG_SIDE_DEVICE : TG_SIDE_HOST;
    for (int i = 0; i < count; i++) {
        const tg_cluster *cluster = &groups[i]->cluster;
        if (cluster->has_side[side] &&
            (!device || device == tg_platform_find(groups[i]->members.items[0]->def->device))) {
            TG_PUSH(arena, &found,
                    tg_arena_copy(arena, &(part){cluster, side, device}, 1, sizeof(part)));
        }
    }
    return found;
}

// Only the code is kept, in the runtime's cache. An op's kernel builds its own executable around
// it, so a graph that is never run, or is dropped, leaves none behind.
static tg_status compile_for(tg_arena *arena, tg_flow_group *const *groups, int count,
                             tg_device *device) {
    parts wanted = list_parts(arena, groups, count, device);
    tg_executable **executables = TG_NEW(arena, tg_executable *, wanted.count);
    TG_TRY(tg_executable_create_all(device, wanted.count, build_graph, wanted.items, executables));
    for (int i = 0; i < wanted.count; i++) {
        tg_executable_destroy(executables[i]);
    }
    return NULL;
}

static tg_status compile(tg_arena *arena, tg_flow_group *const *groups, int count) {
    for (int ordinal = 0; ordinal < tg_platform_count(); ordinal++) {
        TG_TRY(compile_for(arena, groups, count, tg_platform_device(ordinal)));
    }
    return compile_for(arena, groups, count, NULL);
}

// Under TEGULA_STRICT a group that fails stays, and fails again when it is run.
static void compile_groups(rewriting *job, tg_flow *flow) {
    tg_status status = compile(flow->arena, flow->groups.items, flow->groups.count);
    if (!status || job->settings->strict) {
        tg_status_free(status);
        return;
    }
    if (flow->groups.count > 1) {
        tg_status_free(status);
    }
    TG_FOR_EACH (group, &flow->groups) {
        tg_status own = flow->groups.count > 1 ? compile(flow->arena, group, 1) : status;
        if (own) {
            fall_back(own);
            tg_flow_group_dissolve(*group, "its cluster did not compile");
        }
    }
    tg_flow_drop_empty_groups(flow);
}

static void free_result(void *data, size_t length) {
    (void)length;
    free(data);
}

static TF_Buffer join(tg_arena *arena, const tg_pieces *pieces) {
    char *data = malloc(pieces->size);
    if (!data) {
        tg_arena_check(arena, tg_status_out_of_memory());
        return (TF_Buffer){0};
    }
    char *end = data;
    TG_FOR_EACH (piece, &pieces->list) {
        end = mempcpy(end, piece->data, piece->size);
    }
    return (TF_Buffer){data, pieces->size, free_result};
}

static tg_flow *read_flow(rewriting *job) {
    tg_strings preserved =
        read_names(job, tg_tf.GetNodesToPreserveListSize, tg_tf.GetNodesToPreserveList);
    tg_strings fetched = read_names(job, tg_tf.GetFetchNodesListSize, tg_tf.GetFetchNodesList);
    return tg_flow_create(&job->arena, job->graph, &preserved, &fetched);
}

// False if the flow was built on a hope that has failed, which the next attempt will not share.
static bool find_clusters(rewriting *job, tg_flow *flow, bool opens_calls) {
    tg_map *closed = &job->closed;
    flow->find_device = tg_platform_find;
    flow->doubts_loops = job->doubts_loops;
    infer_types(job, flow);
    if (opens_calls) {
        tg_flow_open_calls(flow, tg_functions_find, closed);
    }
    tg_flow_cluster(flow, job->settings->cluster);
    if (!job->doubts_loops && !tg_flow_loops_keep_ranks(flow)) {
        job->doubts_loops = true;
        return false;
    }
    if (!tg_flow_check_calls(flow, closed)) {
        return false;
    }
    if (flow->groups.count > 0) {
        compile_groups(job, flow);
    }
    return tg_flow_check_calls(flow, closed);
}

static tg_flow *cluster(rewriting *job) {
    for (int attempt = 0;; attempt++) {
        tg_flow *flow = read_flow(job);
        if (!tg_flow_screen(flow)) {
            tg_flow_trace(flow);
            return flow;
        }
        if (find_clusters(job, flow, attempt < MAX_ATTEMPTS_WITH_CALLS)) {
            tg_flow_report(flow);
            tg_flow_trace(flow);
            // The passes have changed a flow in ways that serve only clusters.
            return flow->groups.count > 0 || tg_platform_count() == 0 ? flow : read_flow(job);
        }
    }
}

static void rewrite(void *context) {
    rewriting *job = context;
    tg_flow *flow = job->may_cluster ? cluster(job) : read_flow(job);
    bool has_moved = tg_platform_count() > 0 && tg_flow_evict(flow, tg_registry_has_kernel);
    has_moved |= tg_platform_count() > 0 && tg_flow_keep_containers_on_devices(flow);
    if (has_moved || flow->groups.count > 0) {
        tg_pieces pieces = tg_flow_rewrite(flow);
        job->result = join(&job->arena, &pieces);
    }
}

bool tg_grappler_rewrite(const TF_Buffer *graph, const TF_GrapplerItem *item, bool may_cluster,
                         TF_Buffer *out_graph) {
    rewriting job = {
        .graph = {graph->data, graph->length},
        .item = item,
        .may_cluster = may_cluster,
        .status = tg_tf.NewStatus(),
    };
    tg_status_free(tg_settings_get(&job.settings)); // The plugin is off unless they are good.
    tg_status status = tg_arena_run(&job.arena, rewrite, &job);
    if (status) {
        fall_back(status);
    }
    if (job.result.data && tg_dump_is_on()) {
        int number = tg_dump_next();
        tg_dump_write(number, "GraphDef", "before.pb", graph->data, (int64_t)graph->length);
        tg_dump_write(number, "GraphDef", "after.pb", job.result.data, (int64_t)job.result.length);
    }

    free_buffers(&job);
    tg_tf.DeleteGraphProperties(job.properties);
    tg_tf.DeleteStatus(job.status);
    tg_arena_release(&job.arena);
    *out_graph = job.result;
    return job.result.data != NULL;
}
