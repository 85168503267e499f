// What the process does, as it happens, for whoever listens. With no listener an event costs a
// load.
#ifndef TG_TRACE_EVENTS_H
#define TG_TRACE_EVENTS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/dtype.h"
#include "base/list.h"

// What `name` and `detail` are.
#define TG_TRACE_KINDS(X)                                                                          \
    X(LAUNCH, "launch")     /* The kernel, and the user's ops in it. */                            \
    X(COPY, "copy")         /* The direction. */                                                   \
    X(ALLOCATE, "allocate") /* What the memory is for. */                                          \
    X(FREE, "free")         /* The same. */                                                        \
    X(EVENT, "event")       /* What is done with an event of a stream. */                          \
    X(COMPILE, "compile")   /* The same word. `count` is of kernels. */                            \
    X(CLUSTER, "cluster")   /* The cluster, and the user's ops in it. */                           \
    X(LEFT, "left")         /* The kind of op that is left to a framework, and why. */

typedef enum tg_trace_kind {
#define X(name, text) TG_TRACE_##name,
    TG_TRACE_KINDS(X)
#undef X
} tg_trace_kind;

const char *tg_trace_kind_name(tg_trace_kind kind);

typedef struct tg_trace_tensor {
    void *address;
    int64_t bytes;
    tg_dtype dtype;
    bool is_written;
    bool is_fresh;     // It has no value before the launch.
    bool is_scattered; // Its elements do not lie one after another.
} tg_trace_tensor;

// What does not apply is 0 or NULL. All is borrowed for the moment of the call.
typedef struct tg_trace_event {
    tg_trace_kind kind;
    const char *name;
    const char *detail;
    const char *origin; // The user's op, or line of source.
    const char *device; // NULL stands for the host.
    int64_t start;      // By `tg_trace_now`. 0 for an event that takes no time.
    int64_t duration;   // This and the thread are filled in.
    int thread;
    int64_t count; // Of ops or kernels.
    int64_t bytes;
    int64_t flops;
    const void *address;
    int tensor_count;
    const tg_trace_tensor *tensors;
} tg_trace_event;

// It hears one event at a time, inside a run of its arena, under a lock.
typedef struct tg_listener {
    void (*hear)(struct tg_listener *listener, const tg_trace_event *event);
    bool times_devices; // Launches and copies are then waited for.
    tg_arena arena;
    int64_t dropped; // The events for which it had no room.
    struct tg_listener *next;
} tg_listener;

void tg_trace_add_listener(tg_listener *listener);
void tg_trace_remove_listener(tg_listener *listener);

// That lock, for a listener's other threads.
void tg_trace_lock(void);
void tg_trace_unlock(void);

extern tg_listener *_Atomic tg_trace_listeners;

static inline bool tg_trace_is_on(void) {
    return atomic_load_explicit(&tg_trace_listeners, memory_order_relaxed) != NULL;
}

bool tg_trace_times_devices(void);

// Nanoseconds since 1970.
int64_t tg_trace_now(void);

// The `start` of an event that may be emitted later.
static inline int64_t tg_trace_begin(void) {
    return tg_trace_is_on() ? tg_trace_now() : 0;
}

// It takes a tg_lock, so it is not for the pool's threads.
void tg_trace_emit(tg_trace_event event);

#define TG_TRACE(what, ...)                                                                        \
    (tg_trace_is_on() ? tg_trace_emit((tg_trace_event){TG_TRACE_##what, __VA_ARGS__}) : (void)0)

// Appends `, "key": value` for each member that applies, other than the kind, name and times.
void tg_trace_put_members(tg_arena *arena, tg_text *json, const tg_trace_event *event);

// With its own strings, and no tensors.
tg_trace_event tg_trace_copy(tg_arena *arena, const tg_trace_event *event);

#endif
