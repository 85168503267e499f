// Memory, copies, events and lending, on the host and on OpenCL.
#include <string.h>

#include "support/devices.h"
#include "test.h"
#include "trace/counters.h"

static uint8_t *random_bytes(tg_arena *arena, int64_t count) {
    uint64_t *words = TG_NEW(arena, uint64_t, count / 8 + 1);
    for (int64_t i = 0; i <= count / 8; i++) {
        words[i] = test_random();
    }
    return (uint8_t *)words;
}

static char *allocate(tg_device *device, int64_t bytes) {
    void *address = NULL;
    CHECK_OK(tg_device_allocate(device, bytes, &address));
    CHECK(address && (uintptr_t)address % TG_DEVICE_ALIGNMENT == 0);
    return address;
}

// More than all of the stream's pinned memory, in pieces whose source changes at once.
static void check_uploads(tg_arena *arena, tg_device *device) {
    const int64_t bytes = 20 << 20;
    tg_stream *stream = test_stream(device);
    const uint8_t *expected = random_bytes(arena, bytes);
    uint8_t *passing = TG_NEW(arena, uint8_t, bytes);
    char *address = allocate(device, bytes);
    int64_t sent = tg_counter_read(TG_COUNTER_BYTES_TO_DEVICE);
    int64_t fetched = tg_counter_read(TG_COUNTER_BYTES_TO_HOST);
    for (int64_t done = 0; done < bytes;) {
        int64_t count = test_random_between(1, (int64_t)1 << test_random_between(0, 23));
        count = count < bytes - done ? count : bytes - done;
        memcpy(passing, expected + done, (size_t)count);
        CHECK_OK(tg_stream_upload(stream, address + done, passing, count));
        memset(passing, 0, (size_t)count);
        done += count;
    }
    CHECK_OK(tg_stream_download(stream, passing, address, bytes));
    CHECK(memcmp(passing, expected, (size_t)bytes) == 0);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_BYTES_TO_DEVICE) - sent, bytes);
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_BYTES_TO_HOST) - fetched, bytes);
    tg_device_release(device, address);
}

static void check_fills(tg_device *device) {
    tg_stream *stream = test_stream(device);
    uint8_t expected[512] = {0};
    uint8_t actual[sizeof expected];
    char *address = allocate(device, sizeof expected);
    CHECK_OK(tg_stream_fill(stream, address, 0, sizeof expected));
    for (int value = 1; value < 50; value++) {
        int64_t unit = 1 << test_random_between(0, 5);
        int64_t start = test_random_between(0, 7) * unit;
        int64_t count = test_random_between(0, 8) * unit;
        CHECK_OK(tg_stream_fill(stream, address + start, (uint8_t)value, count));
        memset(expected + start, value, (size_t)count);
        CHECK_OK(tg_stream_download(stream, actual, address, sizeof actual));
        CHECK(memcmp(actual, expected, sizeof actual) == 0);
    }
    tg_device_release(device, address);
}

static void check_events(tg_device *device) {
    const int64_t bytes = 8 << 20;
    tg_stream *first = test_stream(device);
    tg_stream *second = NULL;
    tg_event *event = NULL;
    void *pinned = NULL;
    bool has_passed = false;
    CHECK_OK(tg_stream_create(device, &second));
    CHECK_OK(tg_event_create(device, &event));
    CHECK_OK(tg_device_allocate_pinned(device, 1, &pinned));
    CHECK((uintptr_t)pinned % 64 == 0);
    CHECK_OK(tg_event_query(event, &has_passed));
    CHECK(has_passed);
    CHECK_OK(tg_stream_follow(second, event));

    char *address = allocate(device, bytes);
    for (uint8_t value = 1; value < 5; value++) {
        CHECK_OK(tg_stream_fill(first, address + 1, value, bytes - 1));
        CHECK_OK(tg_event_record(event, first));
        CHECK_OK(tg_stream_follow(second, event));
        CHECK_OK(tg_stream_copy(second, TG_TO_HOST, pinned, address + bytes - 1, 1));
        CHECK_OK(tg_event_record(event, second));
        CHECK_OK(tg_event_wait(event));
        CHECK_OK(tg_event_query(event, &has_passed));
        CHECK(has_passed && *(uint8_t *)pinned == value);
    }
    tg_device_release(device, address);
    tg_device_release_pinned(device, pinned);
    tg_event_destroy(event);
    tg_stream_destroy(second);
}

static void borrow_and_copy(void *stream, int thread) {
    for (int64_t round = 0; round < 50; round++) {
        int64_t sent[] = {thread, round};
        int64_t fetched[2] = {0};
        void *address = NULL;
        CHECK_OK(tg_stream_borrow(stream, 16 + round * round, &address));
        CHECK_OK(tg_stream_upload(stream, address, sent, sizeof sent));
        CHECK_OK(tg_stream_download(stream, fetched, address, sizeof fetched));
        CHECK(fetched[0] == thread && fetched[1] == round);
        tg_stream_give_back(stream, address);
    }
}

static void check_limits(tg_device *device) {
    void *address = &address;
    CHECK_OK(tg_device_allocate(device, 0, &address));
    CHECK(!address);
    CHECK_FAILS(tg_device_allocate(device, (int64_t)1 << 60, &address), TG_RESOURCE_EXHAUSTED,
                "cannot allocate 1152921504606846976 bytes; its limit");
    CHECK_FAILS(tg_stream_borrow(test_stream(device), INT64_MAX, &address), TG_RESOURCE_EXHAUSTED,
                device->id);
}

static void check_device(tg_arena *arena, const char *name) {
    tg_device *device = test_require_device(name);
    check_limits(device);
    check_uploads(arena, device);
    check_fills(device);
    check_events(device);
    test_on_threads(4, borrow_and_copy, test_stream(device));
}

TEST(the_host_keeps_the_contract) {
    check_device(arena, "cpu");
}

TEST(opencl_keeps_the_contract) {
    check_device(arena, "opencl");
}
