// Collectives round rings of streams, on the host and on OpenCL.
#include "collective/ring.h"

#include "support/devices.h"
#include "test.h"

enum {
    MOST_MEMBERS = 5
};

typedef struct trial {
    tg_arena *arena;
    tg_ring ring;
    tg_ring_member members[MOST_MEMBERS];
    int32_t *values;
} trial;

// Member i has (element + 1) * 8^i, so that a sum shows who is in it, and how often.
static void fill(trial *t) {
    for (int i = 0; i < t->ring.size; i++) {
        for (int64_t j = 0; j < t->ring.count; j++) {
            t->values[j] = (int32_t)(j % 9973 + 1) << 3 * i;
        }
        CHECK_OK(tg_stream_upload(t->members[i].stream, t->members[i].data, t->values,
                                  4 * t->ring.count));
    }
}

static void check_part(trial *t, int member, int part, int32_t weight) {
    const tg_ring_member *own = &t->members[member];
    CHECK_OK(tg_stream_download(own->stream, t->values, own->data, 4 * t->ring.count));
    for (int64_t j = t->ring.count * part / t->ring.size;
         j < t->ring.count * (part + 1) / t->ring.size; j++) {
        CHECK_EQUAL(t->values[j], (j % 9973 + 1) * weight);
    }
}

static void check_collectives(trial *t) {
    int size = t->ring.size;
    int32_t everyone = ((1 << 3 * size) - 1) / 7;
    int root = (int)test_random_between(0, size - 1);
    fill(t);
    CHECK_OK(tg_ring_reduce_scatter(&t->ring));
    for (int i = 0; i < size; i++) {
        check_part(t, i, i, everyone);
    }
    fill(t);
    CHECK_OK(tg_ring_all_gather(&t->ring));
    for (int i = 0; i < size * size; i++) {
        check_part(t, i / size, i % size, 1 << 3 * (i % size));
    }
    fill(t);
    CHECK_OK(tg_ring_all_reduce(&t->ring));
    for (int i = 0; i < size * size; i++) {
        check_part(t, i / size, i % size, everyone);
    }
    fill(t);
    CHECK_OK(tg_ring_broadcast(&t->ring, root));
    for (int i = 0; i < size * size; i++) {
        check_part(t, i / size, i % size, 1 << 3 * root);
    }
}

// Members take turns between the two devices.
static void check_ring(tg_arena *arena, tg_device *const *devices, int size, int64_t count) {
    trial t = {
        arena, {size, t.members, TG_I32, count}, .values = TG_NEW(arena, int32_t, count + 1)};
    for (int i = 0; i < size; i++) {
        CHECK_OK(tg_stream_create(devices[i % 2], &t.members[i].stream));
        CHECK_OK(tg_device_allocate(devices[i % 2], 4 * count, &t.members[i].data));
    }
    check_collectives(&t);
    for (int i = 0; i < size; i++) {
        tg_stream_destroy(t.members[i].stream);
        tg_device_release(devices[i % 2], t.members[i].data);
    }
}

static void check_rings(tg_arena *arena, const char *first, const char *second) {
    tg_device *devices[] = {test_require_device(first), test_require_device(second)};
    for (int size = 1; size <= MOST_MEMBERS; size++) {
        check_ring(arena, devices, size, size - 1);
        check_ring(arena, devices, size, test_random_between(1, 9000));
    }
    check_ring(arena, devices, 2, (1 << 21) + 77); // More than one piece a part.
}

TEST(rings_on_the_host) {
    check_rings(arena, "cpu", "cpu");
}

TEST(rings_across_drivers) {
    check_rings(arena, "opencl", "cpu");
}

TEST(wrong_requests_are_refused) {
    (void)arena;
    tg_ring ring = {.size = 2, .dtype = TG_BOOL};
    CHECK_FAILS(tg_ring_all_reduce(&ring), TG_INVALID_ARGUMENT, "bool");
    CHECK_FAILS(tg_ring_broadcast(&ring, 2), TG_INVALID_ARGUMENT, "root");
}
