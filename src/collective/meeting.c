#include "collective/meeting.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/integer.h"
#include "base/lock.h"
#include "base/settings.h"
#include "trace/events.h"

enum {
    ALIGNMENT = 64,
    EAGER_TIME = 200 * TG_MICROSECOND, // For which a wait only yields its core.
    LONGEST_SLEEP = TG_MILLISECOND,
    HANDOVER_TIME = 5 * TG_MILLISECOND,
};

typedef struct meeting {
    struct meeting *next;
    tg_peer founder;
    char *memory; // Of all shared buffers.
    int64_t bytes;
    // These three are under the lock.
    bool has_come[TG_MAX_PEERS];
    int joined;
    int present;
    _Atomic int32_t ready;
    _Atomic int32_t spoken; // Those that have sent, been blocked or ended.
    _Atomic int32_t ended;
    _Atomic(tg_status) failure; // The first.
} meeting;

// Coming and going.

static tg_lock lock;
static meeting *gathering; // Those that still lack a peer.

static meeting **find(tg_peer peer) {
    meeting **link = &gathering;
    while (*link &&
           ((*link)->founder.place != peer.place || (*link)->founder.occasion != peer.occasion)) {
        link = &(*link)->next;
    }
    return link;
}

static tg_status admit(tg_peer peer, int64_t bytes, meeting **out_meeting) {
    meeting **link = find(peer);
    if (!*link) {
        meeting *founded = calloc(1, sizeof *founded);
        char *memory = calloc(1, (size_t)bytes + ALIGNMENT);
        if (!founded || !memory) {
            free(founded);
            free(memory);
            return tg_status_out_of_memory();
        }
        founded->founder = peer;
        founded->memory = memory;
        founded->bytes = bytes;
        *link = founded;
    }
    meeting *found = *link;
    if (found->has_come[peer.rank] || found->bytes != bytes) {
        return tg_status_make(TG_INVALID_ARGUMENT,
                              "peer %d has come twice, or with other shapes than the rest",
                              peer.rank);
    }
    found->has_come[peer.rank] = true;
    found->present++;
    if (++found->joined == peer.count) {
        *link = found->next;
    }
    *out_meeting = found;
    return NULL;
}

static void leave(meeting *left) {
    tg_lock_acquire(&lock);
    bool is_last = --left->present == 0;
    if (is_last && left->joined < left->founder.count) {
        *find(left->founder) = left->next;
    }
    tg_lock_release(&lock);
    if (is_last) {
        tg_status_free(left->failure);
        free(left->memory);
        free(left);
    }
}

static void fail(meeting *failed, tg_status failure) {
    tg_status none = NULL;
    if (!atomic_compare_exchange_strong(&failed->failure, &none, failure)) {
        tg_status_free(failure);
    }
}

// Waiting. A signal is a bare atomic sum in the kernel's code, so nothing can wake a waiter.

typedef struct attendance {
    tg_waiter base;
    meeting *meeting;
    int64_t patience; // Of each wait.
    bool has_spoken;
    int64_t polling_since; // Or 0.
    const char *obstacle;  // For a message: why a wait gave up, if one did.
} attendance;

// Gives up on any failure, and once `most_ended` peers have ended.
static bool wait_until(attendance *self, const _Atomic int32_t *counter, int32_t least,
                       int most_ended) {
    for (int64_t start = tg_clock_now();;) {
        bool is_alone =
            self->meeting->ended >= most_ended; // Read first: their signals came before.
        if (*counter >= least) {
            return true;
        }
        int64_t waited = tg_clock_now() - start;
        if (self->meeting->failure || is_alone || waited >= self->patience) {
            self->obstacle = is_alone ? " gave up, since all its peers have ended"
                                      : " gave up, since TEGULA_PEER_TIMEOUT has passed";
            return false;
        }
        if (waited < EAGER_TIME) {
            sched_yield();
        } else {
            tg_clock_sleep(tg_min(waited / 8, LONGEST_SLEEP));
        }
    }
}

static void speak(attendance *self) {
    self->meeting->spoken += !self->has_spoken;
    self->has_spoken = true;
}

static tg_status poll(attendance *self) {
    speak(self);
    sched_yield();
    int64_t now = tg_clock_now();
    self->polling_since = self->polling_since ? self->polling_since : now;
    return self->meeting->failure || now - self->polling_since >= self->patience
               ? tg_status_make(TG_UNAVAILABLE,
                                "it has only read semaphores, and TEGULA_PEER_TIMEOUT has passed")
               : NULL;
}

static tg_status await_signals(tg_waiter *base, const _Atomic int32_t *semaphore, int32_t amount) {
    attendance *self = (attendance *)base;
    if (amount < 0) {
        return poll(self);
    }
    int count = self->meeting->founder.count;
    self->polling_since = 0;
    if (amount == 0) {
        speak(self);
        wait_until(self, &self->meeting->spoken, count, count + 1);
    } else if (*semaphore < amount) {
        speak(self);
        wait_until(self, semaphore, amount, count - 1);
    }
    return NULL;
}

static bool pass_barrier(attendance *self, const _Atomic int32_t *counter, const char *event) {
    int count = self->meeting->founder.count;
    if (!wait_until(self, counter, count, count + 1)) {
        fail(self->meeting,
             tg_status_make(TG_UNAVAILABLE,
                            "only %d of its %d peers %s within %d s (TEGULA_PEER_TIMEOUT); all "
                            "must run it, in one process",
                            *counter, count, event, (int)(self->patience / TG_SECOND)));
    }
    return !self->meeting->failure;
}

// Launches.

typedef struct visit {
    tg_arena arena;
    tg_peer_launch launch; // With its lists in the arena.
    attendance attendance;
    void **addresses;
    tg_handover handover;
    void *token;
} visit;

static char *find_part(const visit *own, int buffer) {
    return (char *)own->addresses[buffer] +
           own->launch.peer.rank * own->launch.buffers[buffer].bytes;
}

static void arrive(void *context) {
    visit *own = context;
    tg_peer_launch *launch = &own->launch;
    tg_peer peer = launch->peer;
    if (peer.count > TG_MAX_PEERS || peer.rank < 0 || peer.rank >= peer.count) {
        tg_arena_fail(&own->arena, TG_INVALID_ARGUMENT,
                      "there is no peer %d of %d, with at most %d", peer.rank, peer.count,
                      TG_MAX_PEERS);
    }
    launch->buffers =
        tg_arena_copy(&own->arena, launch->buffers, launch->buffer_count, sizeof *launch->buffers);
    launch->arguments = tg_arena_copy(&own->arena, launch->arguments, launch->argument_count,
                                      sizeof *launch->arguments);
    own->addresses = TG_NEW(&own->arena, void *, launch->buffer_count);
    int64_t *offsets = TG_NEW(&own->arena, int64_t, launch->buffer_count + 1);
    for (int i = 0; i < launch->buffer_count; i++) {
        if (launch->buffers[i].bytes > (INT64_MAX / 2 - offsets[i]) / peer.count) {
            tg_arena_check(&own->arena, tg_status_out_of_memory());
        }
        offsets[i + 1] = offsets[i] + tg_round_up(launch->buffers[i].bytes * peer.count, ALIGNMENT);
    }

    tg_lock_acquire(&lock);
    tg_status status = admit(peer, offsets[launch->buffer_count], &own->attendance.meeting);
    tg_lock_release(&lock);
    tg_arena_check(&own->arena, status);

    meeting *joined = own->attendance.meeting;
    char *memory = joined->memory + (-(uintptr_t)joined->memory & (ALIGNMENT - 1));
    for (int i = 0; i < launch->buffer_count; i++) {
        const tg_peer_buffer *buffer = &launch->buffers[i];
        own->addresses[i] = buffer->bytes ? memory + offsets[i] : buffer->data;
        if (buffer->bytes && buffer->has_value) {
            memcpy(find_part(own, i), buffer->data, (size_t)buffer->bytes);
        }
    }
    joined->ready++;
}

static void take_part(visit *own) {
    const tg_peer_launch *launch = &own->launch;
    attendance *self = &own->attendance;
    if (!pass_barrier(self, &self->meeting->ready, "have come")) {
        return;
    }
    int64_t start = tg_trace_begin();
    tg_status status =
        tg_runtime_launch_waiting(launch->kernel, own->addresses, launch->arguments, &self->base);
    TG_TRACE(LAUNCH, launch->name, .start = start);
    if (status) {
        fail(self->meeting,
             tg_status_annotate(status, "peer %d%s", launch->peer.rank, self->obstacle));
    }
    speak(self);
    self->meeting->ended++;
    if (!pass_barrier(self, &self->meeting->ended, "have ended")) {
        return;
    }
    for (int i = 0; i < launch->buffer_count; i++) {
        if (launch->buffers[i].bytes && launch->buffers[i].data) {
            memcpy(launch->buffers[i].data, find_part(own, i), (size_t)launch->buffers[i].bytes);
        }
    }
}

// `status` is that of the arrival.
static tg_status complete(visit *own, tg_status status) {
    if (!status) {
        take_part(own);
        status = tg_status_copy(own->attendance.meeting->failure);
        leave(own->attendance.meeting);
    }
    status = tg_status_annotate(status, "kernel %s", own->launch.name);
    tg_arena_release(&own->arena);
    free(own);
    return status;
}

static void *complete_later(void *context) {
    visit *own = context;
    tg_handover handover = own->handover;
    void *token = own->token;
    handover.end(token, complete(own, NULL));
    return NULL;
}

static bool are_peers_late(const visit *own) {
    attendance brief = {.meeting = own->attendance.meeting, .patience = HANDOVER_TIME};
    int count = own->launch.peer.count;
    return !wait_until(&brief, &brief.meeting->ready, count, count + 1);
}

tg_status tg_meeting_launch(const tg_peer_launch *launch, const tg_handover *handover) {
    const tg_settings *settings = NULL;
    TG_TRY(tg_settings_get(&settings));
    visit *own = malloc(sizeof *own);
    if (!own) {
        return tg_status_out_of_memory();
    }
    *own = (visit){.launch = *launch,
                   .handover = *handover,
                   .attendance = {{await_signals},
                                  .patience = (int64_t)settings->peer_timeout * TG_SECOND,
                                  .obstacle = ""}};
    tg_status status = tg_arena_run(&own->arena, arrive, own);
    own->token = !status && are_peers_late(own) ? handover->begin(handover->context) : NULL;
    if (!own->token) {
        return complete(own, status);
    }
    pthread_t thread; // It starts with this one's mode of floating point.
    if (pthread_create(&thread, NULL, complete_later, own) == 0) {
        pthread_detach(thread);
    } else {
        complete_later(own);
    }
    return NULL;
}
