// The driver's contract for the order of work: streams, events and threads.
//
// Work here is made of steps that do not commute, and often waits behind long copies. So work that
// starts too early, or is taken for finished too early, gives other bytes.
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "graph/conformance/cases.h"
#include "runtime/runtime.h"
#include "tile/text.h"

enum {
    WORDS = 128,
    BYTES = WORDS * sizeof(uint32_t),
    DELAY_BYTES = 1 << 19,
    DELAY_COPIES = 8,
    ROUNDS = 4,
    THREADS = 4,
    LAUNCHES = 12,    // Of each thread, on each of two streams.
    PATIENCE = 60000, // In milliseconds.
};

static const char stir_text[] = "tegula tile 1\n"
                                "kernel \"stir\"\n"
                                "arguments 1\n"
                                "grid parallel 2\n"
                                "writes u32\n"
                                "{\n"
                                "%argument = argument 0 : i64\n"
                                "%addend = cast %argument : u32\n"
                                "%program = program_id 0 : i64\n"
                                "%0 = constant 0 : i64\n"
                                "%3 = constant 3 : u32\n"
                                "%words = buffer 0 : ref u32[2, 64]\n"
                                "%old = load %words, %program, %0, %3 axes=[-1, 0] : u32[64]\n"
                                "%thrice = mul %old, %3 : u32[64]\n"
                                "%new = add %thrice, %addend : u32[64]\n"
                                "store %words, %program, %0, %new axes=[-1, 0]\n"
                                "}\n";

// WORDS words on the device, and what they should hold once all work so far is done.
typedef struct pot {
    tg_attempt *attempt;
    const tg_loaded_kernel *kernel;
    char *address;
    uint32_t *expected;
} pot;

static pot make_pot(tg_attempt *attempt) {
    pot p = {attempt, NULL, tg_attempt_allocate(attempt, BYTES),
             (uint32_t *)tg_attempt_random_bytes(attempt, BYTES)};
    const tg_kernel *kernel = tg_tile_parse(attempt->arena, stir_text, strlen(stir_text));
    tg_attempt_check(attempt, tg_runtime_load(&attempt->item->target, &kernel, 1, &p.kernel));
    tg_attempt_upload(attempt, p.address, p.expected, BYTES);
    return p;
}

static tg_status launch_stir(const pot *p, tg_stream *stream, uint32_t addend) {
    for (int i = 0; i < WORDS; i++) {
        p->expected[i] = 3 * p->expected[i] + addend;
    }
    tg_queue queue = {.stream = stream};
    tg_status status =
        tg_runtime_enqueue(&queue, p->kernel, (void *[]){p->address}, (int64_t[]){addend}, NULL);
    return tg_status_first(status, tg_runtime_finish(&queue));
}

static void stir(const pot *p, tg_stream *stream) {
    tg_attempt_check(p->attempt, launch_stir(p, stream, (uint32_t)tg_attempt_bits(p->attempt)));
}

static void check_pot(const pot *p, const char *found) {
    tg_attempt_compare_bytes(p->attempt, "the result", found, p->expected, BYTES);
}

// Allocating may wait for the device, so a case does all of that first.
typedef struct course {
    pot pot;
    char *ballast; // On the device, for long copies.
    char *landing; // Pinned, so that a copy to it need not wait.
    tg_event *event;
} course;

static course make_course(tg_attempt *attempt) {
    course c = {make_pot(attempt), tg_attempt_allocate(attempt, 2 * DELAY_BYTES),
                tg_attempt_allocate_pinned(attempt, BYTES), tg_attempt_create_event(attempt)};
    tg_attempt_check(attempt, tg_stream_fill(attempt->stream, c.ballast, 0, DELAY_BYTES));
    tg_attempt_check(attempt, tg_stream_wait(attempt->stream));
    memset(c.landing, 0, BYTES);
    return c;
}

static void delay(const course *c, tg_stream *stream) {
    for (int i = 0; i < DELAY_COPIES; i++) {
        tg_attempt_check(c->pot.attempt,
                         tg_stream_copy(stream, TG_WITHIN_DEVICE, c->ballast + DELAY_BYTES,
                                        c->ballast, DELAY_BYTES));
    }
}

static void land(const course *c, tg_stream *stream) {
    tg_attempt_check(c->pot.attempt,
                     tg_stream_copy(stream, TG_TO_HOST, c->landing, c->pot.address, BYTES));
}

static void order(tg_attempt *attempt) {
    course c = make_course(attempt);
    tg_stream *stream = attempt->stream;
    char *words = c.pot.address;
    char *expected = (char *)c.pot.expected;
    for (int round = 0; round < ROUNDS; round++) {
        const char *fresh = tg_attempt_random_bytes(attempt, BYTES / 4);
        delay(&c, stream);
        stir(&c.pot, stream);
        tg_attempt_check(attempt, tg_stream_fill(stream, words + 5, (uint8_t)round, 70));
        memset(expected + 5, round, 70);
        tg_attempt_check(attempt, tg_stream_upload(stream, words + 40, fresh, BYTES / 4));
        memcpy(expected + 40, fresh, BYTES / 4);
        stir(&c.pot, stream);
        tg_attempt_check(attempt,
                         tg_stream_copy(stream, TG_WITHIN_DEVICE, words + 300, words, 200));
        memcpy(expected + 300, expected, 200);
        stir(&c.pot, stream);
        land(&c, stream);
        tg_attempt_check(attempt, tg_stream_wait(stream));
        check_pot(&c.pot, c.landing);
    }
}

// Events.

static bool has_passed(tg_attempt *attempt, tg_event *event) {
    bool result = false;
    tg_attempt_check(attempt, tg_event_query(event, &result));
    return result;
}

static void work_and_record(const course *c) {
    tg_attempt *attempt = c->pot.attempt;
    delay(c, attempt->stream);
    stir(&c->pot, attempt->stream);
    land(c, attempt->stream);
    tg_attempt_check(attempt, tg_event_record(c->event, attempt->stream));
}

static void new_event(tg_attempt *attempt) {
    tg_event *event = tg_attempt_create_event(attempt);
    TG_EXPECT(attempt, has_passed(attempt, event), "`query_event` says that it has not passed");
    tg_attempt_check(attempt, tg_event_wait(event));
    tg_attempt_check(attempt, tg_stream_follow(attempt->stream, event));
    tg_attempt_check(attempt, tg_stream_wait(attempt->stream));
}

static void wait_event(tg_attempt *attempt) {
    course c = make_course(attempt);
    for (int round = 0; round < ROUNDS; round++) {
        work_and_record(&c);
        tg_attempt_check(attempt, tg_event_wait(c.event));
        check_pot(&c.pot, c.landing);
        TG_EXPECT(attempt, has_passed(attempt, c.event), "after the wait, it has still not passed");
    }
}

static void query_event(tg_attempt *attempt) {
    course c = make_course(attempt);
    for (int round = 0; round < ROUNDS; round++) {
        work_and_record(&c);
        for (int waited = 0; !has_passed(attempt, c.event); waited++) {
            TG_EXPECT(attempt, waited < PATIENCE, "it has not passed after a minute of queries");
            tg_clock_sleep(TG_MILLISECOND);
        }
        check_pot(&c.pot, c.landing);
    }
}

// Two streams take turns. One event serves each time, though it may still be followed.
static void follow(tg_attempt *attempt) {
    course c = make_course(attempt);
    tg_stream *streams[] = {attempt->stream, tg_attempt_create_stream(attempt)};
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        tg_stream *stream = streams[turn % 2];
        if (turn % 2 == 0) {
            delay(&c, stream);
        }
        stir(&c.pot, stream);
        tg_attempt_check(attempt, tg_event_record(c.event, stream));
        tg_attempt_check(attempt, tg_stream_follow(streams[1 - turn % 2], c.event));
    }
    check_pot(&c.pot, tg_attempt_download(attempt, c.pot.address, BYTES));
}

static void early_destruction(tg_attempt *attempt) {
    course c = make_course(attempt);
    tg_stream *leader = tg_attempt_create_stream(attempt);
    delay(&c, leader);
    stir(&c.pot, leader);

    tg_event *event = NULL;
    tg_attempt_check(attempt, tg_event_create(attempt->device, &event));
    tg_status status = tg_event_record(event, leader);
    status = tg_status_first(status, tg_stream_follow(attempt->stream, event));
    tg_event_destroy(event);
    tg_attempt_check(attempt, status);

    stir(&c.pot, attempt->stream);
    check_pot(&c.pot, tg_attempt_download(attempt, c.pot.address, BYTES));
}

// The words pass through memory that is released at once, and may be the next to be allocated.
static void early_release(tg_attempt *attempt) {
    course c = make_course(attempt);
    tg_stream *other = tg_attempt_create_stream(attempt);
    tg_stream *stream = attempt->stream;
    for (int round = 0; round < ROUNDS; round++) {
        void **passage = tg_attempt_own(attempt, tg_device_release);
        tg_attempt_check(attempt, tg_device_allocate(attempt->device, BYTES, passage));
        tg_attempt_check(attempt,
                         tg_stream_copy(stream, TG_WITHIN_DEVICE, *passage, c.pot.address, BYTES));
        tg_attempt_check(attempt, tg_stream_wait(stream));
        delay(&c, stream);
        tg_attempt_check(attempt, tg_stream_copy(stream, TG_TO_HOST, c.landing, *passage, BYTES));
        tg_device_release(attempt->device, *passage);
        *passage = NULL;

        tg_attempt_check(attempt,
                         tg_stream_fill(other, tg_attempt_allocate(attempt, BYTES), 0, BYTES));
        tg_attempt_check(attempt, tg_stream_wait(other));
        tg_attempt_check(attempt, tg_stream_wait(stream));
        check_pot(&c.pot, c.landing);
    }
}

// Threads.

typedef struct worker {
    pthread_t thread;
    pot pot;
    tg_stream *streams[2]; // Its own, and one that all share.
    uint32_t addend;
    tg_status status;
} worker;

static tg_status work(worker *w) {
    tg_device *device = w->pot.attempt->device;
    for (int i = 0; i < TG_COUNT_OF(w->streams); i++) {
        for (int launch = 0; launch < LAUNCHES; launch++) {
            TG_TRY(launch_stir(&w->pot, w->streams[i], w->addend++));
        }
        void *address = NULL;
        TG_TRY(tg_device_allocate(device, BYTES, &address));
        tg_status status = tg_stream_fill(w->streams[i], address, 0, BYTES);
        tg_device_release(device, address);
        TG_TRY(tg_status_first(status, tg_stream_wait(w->streams[i])));
    }
    return NULL;
}

static void *run_worker(void *context) {
    worker *w = context;
    w->status = work(w);
    return NULL;
}

static void threads(tg_attempt *attempt) {
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.pot = make_pot(attempt),
                              .streams = {tg_attempt_create_stream(attempt), attempt->stream}};
        workers[i].addend = (uint32_t)tg_attempt_bits(attempt);
    }
    int started = 0;
    while (started < THREADS &&
           pthread_create(&workers[started].thread, NULL, run_worker, &workers[started]) == 0) {
        started++;
    }
    tg_status status = NULL;
    for (int i = 0; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        status = tg_status_first(status, workers[i].status);
    }
    tg_attempt_check(attempt, status);
    TG_EXPECT(attempt, started == THREADS, "a thread could not be started");
    for (int i = 0; i < THREADS; i++) {
        check_pot(&workers[i].pot, tg_attempt_download(attempt, workers[i].pot.address, BYTES));
    }
}

static const tg_contract_row rows[] = {
    {"order", order, "a stream's copies, fills and launches run in order, and end before its wait",
     false},
    {"new_event", new_event, "an event that was never recorded has passed", false},
    {"wait_event", wait_event, "`wait_event` waits for the work before the last `record`", false},
    {"query_event", query_event, "an event passes without a wait, but only after its work", false},
    {"follow", follow, "`follow` orders two streams, by the event as it was at the time", false},
    {"early_destruction", early_destruction, "an event may be destroyed while it is followed",
     false},
    {"early_release", early_release, "released memory is not reused until its work has run", false},
    {"threads", threads, "threads may launch one kernel at once, also on one stream", false},
};

static void list(tg_listing *listing) {
    tg_listing_add_contract(listing, &tg_conformance_streams, rows, TG_COUNT_OF(rows));
}

const tg_conformance_part tg_conformance_streams = {list, tg_conformance_run_contract, NULL};
