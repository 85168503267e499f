#include "graph/conformance/attempt.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "graph/conformance/cases.h"

static void run_case(void *context) {
    tg_attempt *attempt = context;
    attempt->stream = tg_attempt_create_stream(attempt);
    attempt->item->part->run(attempt);
}

tg_status tg_attempt_run(tg_attempt *attempt, uint64_t seed) {
    tg_digest digest = {0};
    tg_hash_integer(&digest, (int64_t)seed);
    tg_hash_string(&digest, attempt->item->name);
    attempt->random_state = digest.low;

    tg_status status = tg_arena_run(attempt->arena, run_case, attempt);
    if (attempt->step) {
        status = tg_status_annotate(status, "%s", attempt->step);
    }
    TG_FOR_EACH (stream, &attempt->streams) {
        status = tg_status_first(status, *stream ? tg_stream_wait(*stream) : NULL);
    }
    for (int i = attempt->possessions.count - 1; i >= 0; i--) {
        const tg_possession *possession = &attempt->possessions.items[i];
        if (possession->object) {
            possession->let_go(attempt->device, possession->object);
        }
    }
    TG_FOR_EACH (stream, &attempt->streams) {
        if (*stream) {
            tg_stream_destroy(*stream);
        }
    }
    return status;
}

static void free_status(tg_device *device, void *status) {
    (void)device;
    tg_status_free(status);
}

const char *tg_attempt_expect_failure(tg_attempt *attempt, tg_status status, tg_code code,
                                      const char *what) {
    TG_EXPECT(attempt, status, "%s gave no failure", what);
    *tg_attempt_own(attempt, free_status) = status;
    TG_EXPECT(attempt, tg_status_code(status) == code, "%s gave code %d, not %d: %s", what,
              tg_status_code(status), code, tg_status_message(status));
    return tg_status_message(status);
}

// SplitMix64.
uint64_t tg_attempt_bits(tg_attempt *attempt) {
    uint64_t bits = attempt->random_state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int64_t tg_attempt_between(tg_attempt *attempt, int64_t lowest, int64_t highest) {
    return lowest + (int64_t)(tg_attempt_bits(attempt) % (uint64_t)(highest - lowest + 1));
}

double tg_attempt_real(tg_attempt *attempt, double lowest, double highest) {
    return lowest + (highest - lowest) * ((double)(tg_attempt_bits(attempt) >> 11) * 0x1p-53);
}

char *tg_attempt_random_bytes(tg_attempt *attempt, int64_t count) {
    uint64_t *words = TG_NEW(attempt->arena, uint64_t, count / 8 + 1);
    for (int64_t i = 0; i <= count / 8; i++) {
        words[i] = tg_attempt_bits(attempt);
    }
    return (char *)words;
}

void **tg_attempt_own(tg_attempt *attempt, void (*let_go)(tg_device *device, void *object)) {
    TG_PUSH(attempt->arena, &attempt->possessions, (tg_possession){.let_go = let_go});
    return &attempt->possessions.items[attempt->possessions.count - 1].object;
}

char *tg_attempt_allocate(tg_attempt *attempt, int64_t bytes) {
    void **address = tg_attempt_own(attempt, tg_device_release);
    tg_attempt_check(attempt, tg_device_allocate(attempt->device, bytes, address));
    return *address;
}

char *tg_attempt_allocate_pinned(tg_attempt *attempt, int64_t bytes) {
    void **memory = tg_attempt_own(attempt, tg_device_release_pinned);
    tg_attempt_check(attempt, tg_device_allocate_pinned(attempt->device, bytes, memory));
    return *memory;
}

static void destroy_event(tg_device *device, void *event) {
    (void)device;
    tg_event_destroy(event);
}

tg_event *tg_attempt_create_event(tg_attempt *attempt) {
    void **owned = tg_attempt_own(attempt, destroy_event);
    tg_event *event = NULL;
    tg_attempt_check(attempt, tg_event_create(attempt->device, &event));
    *owned = event;
    return event;
}

tg_stream *tg_attempt_create_stream(tg_attempt *attempt) {
    TG_PUSH(attempt->arena, &attempt->streams, NULL);
    tg_stream **stream = &attempt->streams.items[attempt->streams.count - 1];
    tg_attempt_check(attempt, tg_stream_create(attempt->device, stream));
    return *stream;
}

void tg_attempt_upload(tg_attempt *attempt, void *address, const void *contents, int64_t bytes) {
    tg_attempt_check(attempt,
                     tg_stream_copy(attempt->stream, TG_TO_DEVICE, address, contents, bytes));
    tg_attempt_check(attempt, tg_stream_wait(attempt->stream));
}

char *tg_attempt_download(tg_attempt *attempt, const void *address, int64_t bytes) {
    char *contents = TG_NEW(attempt->arena, char, bytes);
    tg_attempt_check(attempt,
                     tg_stream_copy(attempt->stream, TG_TO_HOST, contents, address, bytes));
    tg_attempt_check(attempt, tg_stream_wait(attempt->stream));
    return contents;
}

void tg_attempt_compare_bytes(tg_attempt *attempt, const char *what, const void *actual,
                              const void *expected, int64_t bytes) {
    if (memcmp(actual, expected, (size_t)bytes) == 0) {
        return;
    }
    const uint8_t *found = actual;
    const uint8_t *wanted = expected;
    for (int64_t i = 0; i < bytes; i++) {
        TG_EXPECT(attempt, found[i] == wanted[i], "byte %" PRId64 " of %s is 0x%02x, not 0x%02x", i,
                  what, found[i], wanted[i]);
    }
    // Work that should have ended was still writing.
    TG_EXPECT(attempt, false, "%s changed while it was read", what);
}
