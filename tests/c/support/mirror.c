#include "support/mirror.h"

#include "test.h"

enum {
    GUARD_BYTES = 256,
    GUARD = 0xFF, // Reads as NaN.
};

mirror mirror_create(tg_stream *stream, fenced original) {
    mirror copy = {.data = original.data, .original = original, .stream = stream};
    if (!stream) {
        return copy;
    }
    // A fence after the data also leaves it as poorly aligned as its size allows.
    int64_t before = original.data == original.pages ? 0 : GUARD_BYTES + original.bytes % 64;
    int64_t after = before ? 0 : GUARD_BYTES;
    void *allocation = NULL;
    CHECK_OK(
        tg_device_allocate(tg_stream_device(stream), before + original.bytes + after, &allocation));
    copy.allocation = allocation;
    copy.data = copy.allocation + before;
    copy.guard = before ? copy.data - GUARD_BYTES : copy.data + original.bytes;
    CHECK_OK(tg_stream_fill(stream, copy.guard, GUARD, GUARD_BYTES));
    CHECK_OK(tg_stream_upload(stream, copy.data, original.data, original.bytes));
    return copy;
}

void mirror_read(const mirror *copy) {
    if (copy->stream) {
        CHECK_OK(tg_stream_download(copy->stream, copy->original.data, copy->data,
                                    copy->original.bytes));
    }
}

void mirror_free(const mirror *copy) {
    if (!copy->stream) {
        return;
    }
    uint8_t guard[GUARD_BYTES];
    CHECK_OK(tg_stream_download(copy->stream, guard, copy->guard, GUARD_BYTES));
    for (int i = 0; i < GUARD_BYTES; i++) {
        CHECK_THAT(guard[i] == GUARD, "a kernel wrote outside a buffer on the device");
    }
    tg_device_release(tg_stream_device(copy->stream), copy->allocation);
}
