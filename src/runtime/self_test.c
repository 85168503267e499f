#include "runtime/self_test.h"

#include <string.h>

#include "runtime/loaded.h"

typedef struct trial {
    tg_arena arena;
    tg_stream *stream;
} trial;

static void must(trial *test, tg_status status) {
    tg_arena_check(&test->arena, status);
}

// It is the stream's until that is destroyed.
static char *put_on_device(trial *test, const void *data, int64_t bytes) {
    void *address = NULL;
    must(test, tg_stream_borrow(test->stream, bytes, &address));
    must(test, tg_stream_upload_uncounted(test->stream, address, data, bytes));
    return address;
}

static void *take_from_device(trial *test, const void *address, int64_t bytes) {
    void *data = TG_NEW(&test->arena, char, bytes);
    must(test, tg_stream_download_uncounted(test->stream, data, address, bytes));
    return data;
}

static _Noreturn void fail(trial *test, const char *what) {
    tg_arena_fail(&test->arena, TG_INTERNAL, "%s: %s", tg_stream_device(test->stream)->id, what);
}

// The offsets and lengths are odd, as those of slices may be.
static void test_copies(void *context) {
    enum {
        BYTES = 1000
    };

    trial *test = context;
    uint8_t expected[BYTES];
    for (int i = 0; i < BYTES; i++) {
        expected[i] = (uint8_t)(i % 251);
    }
    char *address = put_on_device(test, expected, BYTES);
    must(test, tg_stream_fill(test->stream, address + 101, 0xfe, 77));
    memset(expected + 101, 0xfe, 77);
    must(test, tg_stream_copy(test->stream, TG_WITHIN_DEVICE, address + 603, address + 5, 301));
    memcpy(expected + 603, expected + 5, 301);
    if (memcmp(take_from_device(test, address + 1, BYTES - 1), expected + 1, BYTES - 1) != 0) {
        fail(test, "copies gave wrong bytes");
    }
}

tg_status tg_runtime_self_test(tg_device *device) {
    trial test = {0};
    TG_TRY(tg_stream_create(device, &test.stream));
    tg_status status = tg_arena_run(&test.arena, test_copies, &test);
    tg_stream_destroy(test.stream);
    tg_arena_release(&test.arena);
    return tg_status_annotate(status, "the self-test failed");
}
