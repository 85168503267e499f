// One case on one device: its random numbers, and what it holds until it ends.
//
// All but `tg_attempt_run` are for the case itself, which runs inside a run of the attempt's arena.
// So they give no status: a failure ends the case.
#ifndef TG_GRAPH_CONFORMANCE_ATTEMPT_H
#define TG_GRAPH_CONFORMANCE_ATTEMPT_H

#include "device/stream.h"
#include "graph/conformance.h"

typedef struct tg_possession {
    void (*let_go)(tg_device *device, void *object);
    void *object;
} tg_possession;

typedef struct tg_attempt {
    const tg_conformance_case *item;
    tg_device *device;
    bool is_quick;
    tg_arena *arena;
    tg_stream *stream;
    uint64_t random_state;
    const char *step;  // Goes before the message of a failure. May be NULL.
    const char *skip;  // Set by a case that finds the device unable to run it.
    uint32_t families; // A bit for each that has run.
    TG_LIST(tg_stream *) streams;
    TG_LIST(tg_possession) possessions;
} tg_attempt;

// Set the first four members. The case's failure is the result, and `skip` lives in the arena.
TG_MUST_USE tg_status tg_attempt_run(tg_attempt *attempt, uint64_t seed);

#define TG_EXPECT(attempt, condition, ...)                                                         \
    ((condition) ? (void)0 : tg_arena_fail((attempt)->arena, TG_INTERNAL, __VA_ARGS__))

static inline void tg_attempt_check(tg_attempt *attempt, tg_status status) {
    tg_arena_check(attempt->arena, status);
}

// Consumes a status that must have this code, and gives its message.
const char *tg_attempt_expect_failure(tg_attempt *attempt, tg_status status, tg_code code,
                                      const char *what);

// Random numbers depend only on the seed and the case's name. Both ends are included.
int64_t tg_attempt_between(tg_attempt *attempt, int64_t lowest, int64_t highest);
double tg_attempt_real(tg_attempt *attempt, double lowest, double highest);
uint64_t tg_attempt_bits(tg_attempt *attempt);
char *tg_attempt_random_bytes(tg_attempt *attempt, int64_t count);

// When the case ends, its streams are waited for. Then it lets go of these, the last first.
// The object goes in the result, which is valid until the next call.
void **tg_attempt_own(tg_attempt *attempt, void (*let_go)(tg_device *device, void *object));
char *tg_attempt_allocate(tg_attempt *attempt, int64_t bytes);
char *tg_attempt_allocate_pinned(tg_attempt *attempt, int64_t bytes);
tg_event *tg_attempt_create_event(tg_attempt *attempt);
tg_stream *tg_attempt_create_stream(tg_attempt *attempt);

// These use the attempt's own stream, and wait for it.
void tg_attempt_upload(tg_attempt *attempt, void *address, const void *contents, int64_t bytes);
char *tg_attempt_download(tg_attempt *attempt, const void *address, int64_t bytes);

// A failure names the first byte of `what` that differs.
void tg_attempt_compare_bytes(tg_attempt *attempt, const char *what, const void *actual,
                              const void *expected, int64_t bytes);

#endif
