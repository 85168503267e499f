// Collectives between devices of this process. Data moves only from each member of a ring to the
// next, through the host's memory, so the devices may be of different drivers.
//
// They work in place, after what each stream has been given so far. Their last copies and sums may
// still be on the streams when they return.
#ifndef TG_COLLECTIVE_RING_H
#define TG_COLLECTIVE_RING_H

#include "base/dtype.h"
#include "device/stream.h"

typedef struct tg_ring_member {
    tg_stream *stream;
    void *data;
} tg_ring_member;

// Part i of a member's data starts at element `count * i / size`.
typedef struct tg_ring {
    int size;
    const tg_ring_member *members;
    tg_dtype dtype;
    int64_t count; // Of each member's elements.
} tg_ring;

// Member i gets the sum of all parts i. Its other parts are left with partial sums.
TG_MUST_USE tg_status tg_ring_reduce_scatter(const tg_ring *ring);

// Every member gets part i of member i.
TG_MUST_USE tg_status tg_ring_all_gather(const tg_ring *ring);

// Each sum is made once, so all members get the same bits.
TG_MUST_USE tg_status tg_ring_all_reduce(const tg_ring *ring);

TG_MUST_USE tg_status tg_ring_broadcast(const tg_ring *ring, int root);

#endif
