#include "tensorflow/device/eager.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/settings.h"
#include "tensorflow/controls.h"
#include "tensorflow/device/pattern.h"
#include "trace/counters.h"

enum {
    BUCKETS = 1024,
    MAX_ENTRIES = 2048,
    // For one key. An op that needs more has data among its constants, and would compile forever.
    MAX_PATTERNS = 32,
};

struct tg_eager {
    tg_arena arena;
    tg_bytes node_def; // With only what decides the result.
    tg_eager_import *import;
    tg_digest digest;
    atomic_bool cannot_compile;
};

typedef struct entry {
    struct entry *next;
    tg_digest key; // Of the node, the device, the options, and the inputs' dtypes and ranks.
    tg_arena arena;
    tg_call_pattern pattern;
    tg_executable *executable;
    atomic_int references;
    uint64_t last_use;
} entry;

static pthread_mutex_t cache_mutex = PTHREAD_MUTEX_INITIALIZER;
static entry *buckets[BUCKETS];
static int entry_count;
static uint64_t uses;

// Nodes.

static int compare_names(const void *a, const void *b) {
    tg_bytes first = ((const tg_attribute_def *)a)->name;
    tg_bytes second = ((const tg_attribute_def *)b)->name;
    return first.size == second.size ? memcmp(first.data, second.data, first.size)
                                     : (first.size > second.size) - (first.size < second.size);
}

// Attributes come in any order, and those with an underscore are notes of TensorFlow's passes.
static void reduce_node(void *context) {
    tg_eager *eager = context;
    tg_arena *arena = &eager->arena;
    tg_node_def node = tg_node_def_parse(arena, eager->node_def);
    if (node.attributes.count > 1) {
        qsort(node.attributes.items, node.attributes.count, sizeof(tg_attribute_def),
              compare_names);
    }
    tg_text reduced = tg_node_def_start(arena, node.op, node.op, "");
    TG_FOR_EACH (attribute, &node.attributes) {
        const char *name = tg_bytes_to_string(arena, attribute->name);
        if (name[0] != '_') {
            tg_attribute_put(arena, &reduced, name, attribute->value);
        }
    }
    eager->node_def = tg_bytes_of_text(&reduced);
}

tg_status tg_eager_create(tg_bytes node_def, tg_eager_import *import, tg_eager **out_eager) {
    tg_eager *eager = calloc(1, sizeof *eager);
    if (!eager) {
        return tg_status_out_of_memory();
    }
    eager->node_def = node_def;
    eager->import = import;
    tg_status status = tg_arena_run(&eager->arena, reduce_node, eager);
    if (status) {
        tg_eager_destroy(eager);
        return status;
    }
    tg_hash_bytes(&eager->digest, eager->node_def.data, eager->node_def.size);
    tg_hash_bytes(&eager->digest, (const void *)&import, sizeof import);
    *out_eager = eager;
    return NULL;
}

void tg_eager_destroy(tg_eager *eager) {
    if (eager) {
        tg_arena_release(&eager->arena);
        free(eager);
    }
}

// The cache.

static void destroy(entry *unused) {
    if (unused->executable) {
        tg_executable_destroy(unused->executable);
    }
    tg_arena_release(&unused->arena);
    free(unused);
}

static void let_go(entry *held) {
    if (held && --held->references == 0) {
        destroy(held);
    }
}

static entry *find(tg_digest key, const tg_tensor *inputs) {
    pthread_mutex_lock(&cache_mutex);
    entry *found = buckets[key.low % BUCKETS];
    while (found &&
           !(tg_hash_equal(found->key, key) && tg_executable_accepts(found->executable, inputs) &&
             tg_pattern_has_values(&found->pattern, inputs))) {
        found = found->next;
    }
    if (found) {
        found->references++;
        found->last_use = ++uses;
    }
    pthread_mutex_unlock(&cache_mutex);
    return found;
}

static int count_patterns(tg_digest key) {
    int count = 0;
    pthread_mutex_lock(&cache_mutex);
    for (const entry *each = buckets[key.low % BUCKETS]; each; each = each->next) {
        count += tg_hash_equal(each->key, key);
    }
    pthread_mutex_unlock(&cache_mutex);
    return count;
}

static entry *remove_stalest(void) {
    entry **stalest = NULL;
    for (int i = 0; i < BUCKETS; i++) {
        for (entry **link = &buckets[i]; *link; link = &(*link)->next) {
            stalest = !stalest || (*link)->last_use < (*stalest)->last_use ? link : stalest;
        }
    }
    entry *removed = stalest ? *stalest : NULL;
    if (removed) {
        *stalest = removed->next;
        entry_count--;
    }
    return removed;
}

// Gives the caller a reference too.
static void keep(entry *added) {
    pthread_mutex_lock(&cache_mutex);
    entry *removed = entry_count == MAX_ENTRIES ? remove_stalest() : NULL;
    added->references = 2;
    added->last_use = ++uses;
    added->next = buckets[added->key.low % BUCKETS];
    buckets[added->key.low % BUCKETS] = added;
    entry_count++;
    pthread_mutex_unlock(&cache_mutex);
    let_go(removed);
}

// Building.

typedef struct request {
    tg_recipe recipe;
    tg_device *device;
    int count;
    const tg_dtype *dtypes;
    const tg_tensor *inputs;
    entry *result;
} request;

static void choose_pattern(void *context) {
    request *wanted = context;
    tg_arena *arena = &wanted->result->arena;
    wanted->result->pattern =
        tg_pattern_choose(arena, &wanted->recipe, wanted->count, wanted->dtypes, wanted->inputs);
    if (tg_log_enabled(TG_LOG_INFO)) {
        tg_log_write(TG_LOG_INFO, "building %s on %s for %s",
                     tg_node_def_parse(arena, wanted->recipe.node_def).op, wanted->device->id,
                     tg_pattern_format(arena, &wanted->result->pattern));
    }
}

static void build_graph(tg_graph *graph, void *context) {
    const request *wanted = context;
    tg_pattern_build(graph, &wanted->recipe, &wanted->result->pattern);
    TG_FOR_EACH (node, &graph->nodes) {
        if (!tg_target_has_dtype(&wanted->device->target, (*node)->dtype)) {
            tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "%s has no float64", wanted->device->id);
        }
    }
}

// Consumes `cause`.
static tg_status decline(tg_status cause) {
    tg_status declined = tg_status_make(TG_UNIMPLEMENTED, "%s", tg_status_message(cause));
    tg_status_free(cause);
    return declined;
}

static tg_status give_up_compiling(tg_eager *eager, tg_status cause) {
    static atomic_bool warned;
    const tg_settings *settings = NULL;
    tg_status_free(tg_settings_get(&settings));
    if (settings->strict || tg_status_code(cause) == TG_RESOURCE_EXHAUSTED) {
        return cause;
    }
    eager->cannot_compile = true;
    tg_counter_add(TG_COUNTER_FALLBACKS, 1);
    tg_log_warn_once(&warned, "an op runs on the CPU, since it does not compile: %s",
                     tg_status_message(cause));
    return decline(cause);
}

static tg_status build(tg_eager *eager, request *wanted) {
    if (eager->cannot_compile) {
        return tg_status_make(TG_UNIMPLEMENTED, "it did not compile");
    }
    if (count_patterns(wanted->result->key) >= MAX_PATTERNS) {
        return tg_status_make(TG_UNIMPLEMENTED, "it has been compiled too often");
    }
    TG_TRY(tg_arena_run(&wanted->result->arena, choose_pattern, wanted));
    tg_status status =
        tg_executable_create(wanted->device, build_graph, wanted, &wanted->result->executable);
    bool is_declined = tg_status_code(status) == TG_UNIMPLEMENTED;
    return !status || is_declined ? status : give_up_compiling(eager, status);
}

static tg_digest make_key(const tg_eager *eager, const request *wanted) {
    tg_digest key = eager->digest;
    tg_hash_integer(&key, (intptr_t)wanted->device | wanted->recipe.options.allows_tf32);
    for (int i = 0; i < wanted->count; i++) {
        tg_hash_integer(&key, (int64_t)wanted->inputs[i].rank * TG_DTYPE_COUNT + wanted->dtypes[i]);
    }
    return key;
}

// Two threads may both build what neither found. The runtime compiles it once.
static tg_status obtain(tg_eager *eager, request *wanted) {
    tg_digest key = make_key(eager, wanted);
    wanted->result = find(key, wanted->inputs);
    if (wanted->result) {
        return NULL;
    }
    wanted->result = calloc(1, sizeof(entry));
    if (!wanted->result) {
        return tg_status_out_of_memory();
    }
    wanted->result->key = key;
    tg_status status = build(eager, wanted);
    if (status) {
        destroy(wanted->result);
        return status;
    }
    keep(wanted->result);
    return NULL;
}

tg_status tg_eager_run(tg_eager *eager, int count, const tg_dtype *dtypes, const tg_call *call) {
    tg_device *device = tg_stream_device(call->stream);
    // One op has nothing to fuse, and mixed precision leaves it alone.
    tg_graph_options options = {.allows_tf32 = tg_controls_options_on(device).allows_tf32};
    request wanted = {
        {eager->node_def, eager->import, options}, device, count, dtypes, call->inputs, NULL};
    TG_TRY(obtain(eager, &wanted));
    tg_status status = tg_executable_run(wanted.result->executable, call);
    let_go(wanted.result);
    return status;
}
