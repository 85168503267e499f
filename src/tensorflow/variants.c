// Chooses the executable for a call, and builds it if there is none.
#include "tensorflow/variants.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/settings.h"
#include "trace/counters.h"

enum {
    MAX_TIED = 2,
    MAX_KEPT = 4, // Beyond these, a call with new contradictions builds one for itself alone.
};

// While the options stay it only grows, under the mutex, so it is read without.
typedef struct shelf {
    tg_executable *items[MAX_KEPT];
    atomic_int count;
} shelf;

typedef struct position {
    int input;
    int axis;
} position;

struct tg_variants {
    const tg_cluster *cluster;
    tg_side side;
    tg_device *device;
    TG_LIST(position) symbols; // Where each first appears.
    tg_graph_options compiled;
    pthread_rwlock_t in_use; // Calls read, and a change of `requested` writes.
    tg_graph_options requested;
    pthread_mutex_t building;
    tg_graph_options options; // Those requested, unless they have failed.
    shelf tied;
    shelf general;
    atomic_bool may_tie;
};

typedef enum variant_kind {
    INFERRED,
    TIED,    // Symbols with equal values in the call are one.
    RELAXED, // What the call contradicts is unknown.
    EXACT,   // The call's own shapes.
} variant_kind;

typedef struct recipe {
    const tg_variants *variants;
    const tg_tensor *inputs;
    variant_kind kind;
} recipe;

tg_variants *tg_variants_create(tg_arena *arena, const tg_cluster *cluster, tg_side side,
                                tg_device *device, tg_graph_options compiled) {
    tg_variants *variants = TG_NEW(arena, tg_variants, 1);
    variants->cluster = cluster;
    variants->side = side;
    variants->device = device;
    variants->compiled = variants->requested = variants->options = compiled;
    variants->in_use = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    variants->building = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    variants->may_tie = cluster->has_unknown_broadcast;

    for (int input = 0; input < cluster->inputs.count; input++) {
        const tg_shape_def *shape = &cluster->inputs.items[input].shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            int64_t next = tg_cluster_extent_of_symbol(variants->symbols.count);
            if (shape->extents[axis] == next) {
                TG_PUSH(arena, &variants->symbols, (position){input, axis});
            } else if (shape->extents[axis] < next || shape->extents[axis] == TG_DYNAMIC) {
                tg_arena_fail(arena, TG_INVALID_ARGUMENT, "a cluster's symbols are out of order");
            }
        }
    }
    return variants;
}

static void clear(shelf *kept) {
    for (int i = 0; i < kept->count; i++) {
        tg_executable_destroy(kept->items[i]);
    }
    kept->count = 0;
}

void tg_variants_destroy(tg_variants *variants) {
    clear(&variants->tied);
    clear(&variants->general);
    pthread_mutex_destroy(&variants->building);
    pthread_rwlock_destroy(&variants->in_use);
}

static tg_executable *find(shelf *kept, const tg_tensor *inputs) {
    for (int i = 0; i < kept->count; i++) {
        if (tg_executable_accepts(kept->items[i], inputs)) {
            return kept->items[i];
        }
    }
    return NULL;
}

static void keep(shelf *kept, tg_executable *executable) {
    kept->items[kept->count] = executable;
    kept->count++;
}

// For inputs of the inferred ranks.
static int64_t symbol_value(const tg_variants *variants, const tg_tensor *inputs, int symbol) {
    position at = variants->symbols.items[symbol];
    return inputs[at.input].extents[at.axis];
}

static bool is_as_inferred(const tg_variants *variants, const tg_tensor *inputs) {
    for (int input = 0; input < variants->cluster->inputs.count; input++) {
        const tg_shape_def *shape = &variants->cluster->inputs.items[input].shape;
        if (inputs[input].rank != shape->rank) {
            return false;
        }
        for (int axis = 0; axis < shape->rank; axis++) {
            int64_t extent = shape->extents[axis];
            if (extent < 0) {
                extent = symbol_value(variants, inputs, tg_cluster_symbol_of_extent(extent));
            }
            if (inputs[input].extents[axis] != extent) {
                return false;
            }
        }
    }
    return true;
}

static int first_equal_symbol(const tg_variants *variants, const tg_tensor *inputs, int symbol) {
    int first = 0;
    while (symbol_value(variants, inputs, first) != symbol_value(variants, inputs, symbol)) {
        first++;
    }
    return first;
}

static bool wants_tying(tg_variants *variants, const tg_tensor *inputs) {
    if (!variants->may_tie || !is_as_inferred(variants, inputs)) {
        return false;
    }
    for (int symbol = 1; symbol < variants->symbols.count; symbol++) {
        if (first_equal_symbol(variants, inputs, symbol) != symbol) {
            return true;
        }
    }
    return false;
}

static int64_t choose_extent(const recipe *wanted, int input, int axis) {
    const tg_shape_def *shape = &wanted->variants->cluster->inputs.items[input].shape;
    const tg_tensor *tensor = &wanted->inputs[input];
    int64_t inferred = tensor->rank == shape->rank ? shape->extents[axis] : TG_DYNAMIC;
    int64_t actual = tensor->extents[axis];

    if (wanted->kind == EXACT || inferred == actual) {
        return actual;
    }
    if (wanted->kind == TIED) {
        int symbol = tg_cluster_symbol_of_extent(inferred);
        return tg_cluster_extent_of_symbol(
            first_equal_symbol(wanted->variants, wanted->inputs, symbol));
    }
    return wanted->kind == INFERRED ? inferred : TG_DYNAMIC;
}

static void build_graph(tg_graph *graph, void *context) {
    const recipe *wanted = context;
    tg_cluster cluster = *wanted->variants->cluster;
    cluster.inputs.items = tg_arena_copy(graph->arena, cluster.inputs.items, cluster.inputs.count,
                                         sizeof *cluster.inputs.items);
    for (int input = 0; input < cluster.inputs.count; input++) {
        tg_shape_def *shape = &cluster.inputs.items[input].shape;
        shape->rank = wanted->inputs[input].rank;
        for (int axis = 0; axis < shape->rank; axis++) {
            shape->extents[axis] = choose_extent(wanted, input, axis);
        }
    }
    graph->options = wanted->variants->options;
    tg_cluster_build(graph, &cluster, wanted->variants->side);
}

static tg_status build(const tg_variants *variants, const tg_tensor *inputs, variant_kind kind,
                       tg_executable **out_executable) {
    return tg_executable_create(variants->device, build_graph, &(recipe){variants, inputs, kind},
                                out_executable);
}

static tg_executable *try_tying(tg_variants *variants, const tg_tensor *inputs) {
    tg_executable *executable = NULL;
    tg_status status = build(variants, inputs, TIED, &executable);
    if (status) {
        tg_log_write(TG_LOG_INFO, "no faster variant for equal extents: %s",
                     tg_status_message(status));
        tg_status_free(status);
        variants->may_tie = false;
        return NULL;
    }
    tg_log_write(TG_LOG_INFO, "built a faster variant of a cluster for equal extents");
    keep(&variants->tied, executable);
    variants->may_tie = variants->tied.count < MAX_TIED;
    return executable;
}

static tg_status build_general(const tg_variants *variants, const tg_tensor *inputs,
                               tg_executable **out_executable) {
    if (is_as_inferred(variants, inputs)) {
        return build(variants, inputs, INFERRED, out_executable);
    }

    tg_log_write(TG_LOG_INFO, "rebuilding a cluster whose inputs contradict their static shapes");
    tg_status status = build(variants, inputs, RELAXED, out_executable);
    if (tg_status_code(status) == TG_UNIMPLEMENTED) {
        tg_status_free(status);
        status = build(variants, inputs, EXACT, out_executable);
    }
    // The same ops were accepted with other shapes, so these shapes are at fault.
    if (tg_status_code(status) == TG_UNIMPLEMENTED) {
        tg_status invalid = tg_status_make(TG_INVALID_ARGUMENT, "%s", tg_status_message(status));
        tg_status_free(status);
        return invalid;
    }
    return status;
}

static bool are_equal(tg_graph_options a, tg_graph_options b) {
    return a.disabled_patterns == b.disabled_patterns && a.lowers_products == b.lowers_products &&
           a.lowered_dtype == b.lowered_dtype && a.allows_tf32 == b.allows_tf32;
}

static tg_status build_or_fall_back(tg_variants *variants, const tg_tensor *inputs,
                                    tg_executable **out_executable) {
    static atomic_bool warned;
    const tg_settings *settings = NULL;
    TG_TRY(tg_settings_get(&settings));
    tg_status cause = build_general(variants, inputs, out_executable);
    if (!cause || settings->strict || are_equal(variants->options, variants->compiled)) {
        return cause;
    }

    variants->options = variants->compiled;
    tg_status status = build_general(variants, inputs, out_executable);
    if (status) {
        variants->options = variants->requested; // They were not at fault.
        return tg_status_first(cause, status);
    }
    tg_counter_add(TG_COUNTER_FALLBACKS, 1);
    tg_log_warn_once(
        &warned, "a cluster runs without the fusion patterns or the precision chosen for it: %s",
        tg_status_message(cause));
    tg_status_free(cause);
    return NULL;
}

// Under the mutex. Looks again, since another thread may have built what this one waited for.
static tg_status obtain(tg_variants *variants, const tg_tensor *inputs,
                        tg_executable **out_executable, bool *out_is_kept) {
    tg_executable *executable = find(&variants->tied, inputs);
    if (!executable && wants_tying(variants, inputs)) {
        executable = try_tying(variants, inputs);
    }
    if (!executable) {
        executable = find(&variants->general, inputs);
    }
    *out_is_kept = executable || variants->general.count < MAX_KEPT;
    if (!executable) {
        TG_TRY(build_or_fall_back(variants, inputs, &executable));
        if (*out_is_kept) {
            keep(&variants->general, executable);
        }
    }
    *out_executable = executable;
    return NULL;
}

static tg_status run(tg_variants *variants, const tg_call *call) {
    tg_executable *executable = find(&variants->tied, call->inputs);
    if (!executable && !wants_tying(variants, call->inputs)) {
        executable = find(&variants->general, call->inputs);
    }
    if (executable) {
        return tg_executable_run(executable, call);
    }

    bool is_kept = false;
    pthread_mutex_lock(&variants->building);
    tg_status status = obtain(variants, call->inputs, &executable, &is_kept);
    pthread_mutex_unlock(&variants->building);
    TG_TRY(status);

    status = tg_executable_run(executable, call);
    if (!is_kept) {
        tg_executable_destroy(executable);
    }
    return status;
}

// The executables go, since they hold weights and the work done on them.
static void change_options(tg_variants *variants, tg_graph_options options) {
    pthread_rwlock_wrlock(&variants->in_use);
    if (!are_equal(variants->requested, options)) {
        clear(&variants->tied);
        clear(&variants->general);
        variants->may_tie = variants->cluster->has_unknown_broadcast;
        variants->requested = variants->options = options;
    }
    pthread_rwlock_unlock(&variants->in_use);
}

tg_status tg_variants_run(tg_variants *variants, tg_graph_options options, const tg_call *call) {
    pthread_rwlock_rdlock(&variants->in_use);
    while (!are_equal(variants->requested, options)) {
        pthread_rwlock_unlock(&variants->in_use);
        change_options(variants, options);
        pthread_rwlock_rdlock(&variants->in_use);
    }
    tg_status status = run(variants, call);
    pthread_rwlock_unlock(&variants->in_use);
    return status;
}
