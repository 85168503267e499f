// The driver's contract for its description, its memory and its compiler.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "graph/conformance/cases.h"

enum {
    PINNED_ALIGNMENT = 64,
    SPAN = 20000, // Of the allocations that are copied and filled.
    ROUNDS = 60,
};

static void description(tg_attempt *attempt) {
    static const struct {
        tg_feature feature;
        tg_dtype dtype;
    } matrices[] = {{TG_FEATURE_MATRIX_F16, TG_F16},
                    {TG_FEATURE_MATRIX_BF16, TG_BF16},
                    {TG_FEATURE_MATRIX_TF32, TG_F32}};

    tg_device *device = attempt->device;
    const tg_device_description *given = &device->description;
    TG_EXPECT(attempt, given->name[0], "`name` is empty");
    TG_EXPECT(attempt, given->compiler[0] || tg_device_is_host(device),
              "`compiler` is empty, so cached binaries would outlive their compiler");
    TG_EXPECT(attempt, given->max_allocation_bytes <= given->memory_bytes,
              "`max_allocation_bytes` is more than `memory_bytes`");
    int64_t free_bytes = 0;
    tg_attempt_check(attempt, tg_device_count_free_bytes(device, &free_bytes));
    TG_EXPECT(attempt, free_bytes > 0 && free_bytes <= given->memory_bytes,
              "%" PRId64 " bytes of %" PRId64 " are free", free_bytes, given->memory_bytes);
    for (int i = 0; i < TG_COUNT_OF(matrices); i++) {
        TG_EXPECT(attempt,
                  !(given->features & matrices[i].feature) ||
                      device->target.group.matrix_dtypes >> matrices[i].dtype & 1,
                  "the matrix instructions for %s are described, but failed their self-test",
                  tg_dtype_name(matrices[i].dtype));
    }
}

static void allocations(tg_attempt *attempt) {
    static const int64_t sizes[] = {1, 3, 255, 256, 257, 4096, 100, 70001, 8, (1 << 20) + 1};
    char *addresses[TG_COUNT_OF(sizes)];
    char *contents[TG_COUNT_OF(sizes)];
    for (int i = 0; i < TG_COUNT_OF(sizes); i++) {
        addresses[i] = tg_attempt_allocate(attempt, sizes[i]);
        uintptr_t start = (uintptr_t)addresses[i];
        TG_EXPECT(attempt, start && start % TG_DEVICE_ALIGNMENT == 0,
                  "%" PRId64 " bytes were allocated at %p", sizes[i], (void *)addresses[i]);
        for (int j = 0; j < i; j++) {
            uintptr_t other = (uintptr_t)addresses[j];
            TG_EXPECT(attempt, start >= other + sizes[j] || other >= start + sizes[i],
                      "allocations of %" PRId64 " and %" PRId64 " bytes overlap", sizes[j],
                      sizes[i]);
        }
        contents[i] = tg_attempt_random_bytes(attempt, sizes[i]);
        tg_attempt_upload(attempt, addresses[i], contents[i], sizes[i]);
    }
    for (int i = 0; i < TG_COUNT_OF(sizes); i++) {
        const char *what = tg_arena_format(attempt->arena, "an allocation of %" PRId64, sizes[i]);
        tg_attempt_compare_bytes(attempt, what,
                                 tg_attempt_download(attempt, addresses[i], sizes[i]), contents[i],
                                 sizes[i]);
    }
}

// Copies and fills.

// SPAN bytes on the device, and what they should hold.
typedef struct mirror {
    char *address;
    char *expected;
} mirror;

static mirror mirror_at(tg_attempt *attempt, char *address) {
    char *contents = tg_attempt_random_bytes(attempt, SPAN);
    tg_attempt_upload(attempt, address, contents, SPAN);
    return (mirror){address, contents};
}

static void check_mirror(tg_attempt *attempt, mirror memory) {
    tg_attempt_compare_bytes(attempt, "the allocation",
                             tg_attempt_download(attempt, memory.address, SPAN), memory.expected,
                             SPAN);
}

// Its two ends lie in different halves of a span.
typedef struct transfer {
    int64_t from;
    int64_t to;
    int64_t bytes;
} transfer;

static transfer draw_transfer(tg_attempt *attempt) {
    int64_t unit = (int64_t)1 << 2 * tg_attempt_between(attempt, 0, 2);
    int64_t units = SPAN / 2 / unit;
    int64_t count = tg_attempt_between(attempt, 1, tg_attempt_between(attempt, 0, 1) ? 9 : units);
    int64_t low = tg_attempt_between(attempt, 0, units - count) * unit;
    int64_t high = (units + tg_attempt_between(attempt, 0, units - count)) * unit;
    return tg_attempt_between(attempt, 0, 1) ? (transfer){low, high, count * unit}
                                             : (transfer){high, low, count * unit};
}

// The memory of the host is a mirror too, of itself.
static void copy_once(tg_attempt *attempt, tg_direction direction, mirror to, mirror from) {
    static const char *const names[] = {"TG_TO_DEVICE", "TG_TO_HOST", "TG_WITHIN_DEVICE"};
    transfer t = draw_transfer(attempt);
    attempt->step = tg_arena_format(attempt->arena,
                                    "after a copy %s of %" PRId64 " bytes from offset %" PRId64
                                    " to offset %" PRId64,
                                    names[direction], t.bytes, t.from, t.to);
    tg_attempt_check(attempt, tg_stream_copy(attempt->stream, direction, to.address + t.to,
                                             from.address + t.from, t.bytes));
    tg_attempt_check(attempt, tg_stream_wait(attempt->stream));
    memcpy(to.expected + t.to, from.expected + t.from, (size_t)t.bytes);
    if (direction == TG_TO_HOST) {
        tg_attempt_compare_bytes(attempt, "the host's memory", to.address, to.expected, SPAN);
    } else {
        check_mirror(attempt, to);
    }
}

static void copy_around(tg_attempt *attempt, char *address, char *host_memory) {
    mirror first = mirror_at(attempt, address);
    mirror second = mirror_at(attempt, tg_attempt_allocate(attempt, SPAN));
    mirror host = {host_memory, tg_attempt_random_bytes(attempt, SPAN)};
    memcpy(host.address, host.expected, SPAN);
    for (int round = 0; round < ROUNDS / 4; round++) {
        copy_once(attempt, TG_TO_DEVICE, first, host);
        copy_once(attempt, TG_WITHIN_DEVICE, first, first);
        copy_once(attempt, TG_WITHIN_DEVICE, second, first);
        copy_once(attempt, TG_TO_HOST, host, round % 2 ? first : second);
    }
}

static void copies(tg_attempt *attempt) {
    copy_around(attempt, tg_attempt_allocate(attempt, SPAN), TG_NEW(attempt->arena, char, SPAN));
}

static void pinned_memory(tg_attempt *attempt) {
    char *memory = tg_attempt_allocate_pinned(attempt, SPAN);
    TG_EXPECT(attempt, memory && (uintptr_t)memory % PINNED_ALIGNMENT == 0, "it is at %p",
              (void *)memory);
    copy_around(attempt, tg_attempt_allocate(attempt, SPAN), memory);
}

static void fill_around(tg_attempt *attempt, char *address) {
    mirror memory = mirror_at(attempt, address);
    for (int round = 0; round < ROUNDS; round++) {
        transfer t = draw_transfer(attempt);
        uint8_t value = round % 4 ? (uint8_t)tg_attempt_bits(attempt) : 0;
        attempt->step = tg_arena_format(
            attempt->arena, "after a fill of %" PRId64 " bytes at offset %" PRId64 " with 0x%02x",
            t.bytes, t.to, value);
        tg_attempt_check(attempt, tg_stream_fill(attempt->stream, address + t.to, value, t.bytes));
        memset(memory.expected + t.to, value, (size_t)t.bytes);
        check_mirror(attempt, memory);
    }
}

static void fills(tg_attempt *attempt) {
    fill_around(attempt, tg_attempt_allocate(attempt, SPAN));
}

// Amounts.

static int64_t most_bytes(tg_attempt *attempt) {
    int64_t free_bytes = 0;
    tg_attempt_check(attempt, tg_device_count_free_bytes(attempt->device, &free_bytes));
    return tg_min(free_bytes / 2, attempt->device->description.max_allocation_bytes);
}

static void far_offsets(tg_attempt *attempt) {
    const int64_t far = (int64_t)1 << 32;
    if (most_bytes(attempt) < far + SPAN) {
        attempt->skip = "the device has no room for more than 4 GiB in one allocation";
        return;
    }
    char *address = tg_attempt_allocate(attempt, far + SPAN);
    mirror start = mirror_at(attempt, address);
    copy_around(attempt, address + far, TG_NEW(attempt->arena, char, SPAN));
    fill_around(attempt, address + far);
    attempt->step = "after copies and fills 2^32 bytes further on";
    check_mirror(attempt, start);
}

static void reuse(tg_attempt *attempt) {
    tg_device *device = attempt->device;
    int64_t bytes = most_bytes(attempt) / 4 + 1;
    int64_t rounds = tg_min(device->description.memory_bytes / bytes + 2, ROUNDS);
    for (int round = 0; round < rounds; round++) {
        attempt->step =
            tg_arena_format(attempt->arena, "after %d allocations were released", round);
        void *address = NULL;
        tg_attempt_check(attempt, tg_device_allocate(device, bytes, &address));
        // Some devices claim memory only when it is used.
        tg_status status = tg_stream_fill(attempt->stream, address, 1, 1);
        status = tg_status_first(status, tg_stream_wait(attempt->stream));
        tg_device_release(device, address);
        tg_attempt_check(attempt, status);
    }
}

static void too_little_memory(tg_attempt *attempt) {
    tg_device *device = attempt->device;
    // More than any machine has. Only the host's driver is never asked for so much.
    const int64_t bytes = (int64_t)1 << 47;
    void **address = tg_attempt_own(attempt, tg_device_release);
    void *result = NULL;
    tg_status status = tg_device_is_host(device)
                           ? tg_device_allocate(device, bytes, &result)
                           : device->driver->allocate(device->handle, bytes, &result);
    *address = status ? NULL : result;
    tg_attempt_expect_failure(attempt, status, TG_RESOURCE_EXHAUSTED,
                              "an allocation of 2^47 bytes");
    attempt->step = "after an allocation that failed";
    check_mirror(attempt, mirror_at(attempt, tg_attempt_allocate(attempt, SPAN)));
}

static void failed_build(tg_attempt *attempt) {
    tg_device *device = attempt->device;
    if (tg_device_is_host(device)) {
        attempt->skip = "the host's kernels are not compiled by a driver";
        return;
    }
    void *binary = NULL;
    int64_t bytes = 0;
    tg_status status =
        device->driver->compile(device->handle, "#error planted_on_purpose\n", &binary, &bytes);
    if (!status) {
        free(binary);
    }
    TG_EXPECT(attempt, status, "a source with an #error was compiled");
    const char *message = tg_attempt_expect_failure(attempt, status, tg_status_code(status), "it");
    TG_EXPECT(attempt, strstr(message, "planted_on_purpose"),
              "the message lacks the compiler's log: %s", message);
}

static const tg_contract_row rows[] = {
    {"description", description, "`describe` and `count_free_bytes` tell the truth", false},
    {"allocations", allocations, "allocations are aligned to 256 bytes, and keep apart", false},
    {"copies", copies, "`copy` takes any offsets into allocations, and any size", false},
    {"pinned_memory", pinned_memory, "pinned memory is aligned to 64 bytes, and is copied", false},
    {"fills", fills, "`fill` takes any offset into an allocation, any size and any byte", false},
    {"far_offsets", far_offsets, "offsets have 64 bits", true},
    {"reuse", reuse, "`release` gives memory back", true},
    {"too_little_memory", too_little_memory,
     "too little memory is TG_RESOURCE_EXHAUSTED, and the device goes on", false},
    {"failed_build", failed_build, "`compile` fails with the compiler's log", false},
};

static void list(tg_listing *listing) {
    tg_listing_add_contract(listing, &tg_conformance_memory, rows, TG_COUNT_OF(rows));
}

const tg_conformance_part tg_conformance_memory = {list, tg_conformance_run_contract, NULL};
