// One launch of a host kernel by each of several peers, which write to each other's memory.
//
// A buffer that the kernel writes has a part for each peer, one after another, and all get the same
// one. No launch starts before every part is filled, and no part is read back before all have
// ended. Each peer runs on its caller's thread, and waits for at most TEGULA_PEER_TIMEOUT at a
// time.
//
// An `await` of 0 lasts until every peer has made one, been blocked in another, or ended. Before a
// write to a peer, it keeps that from being undone by what the peer does first. One below 0 marks a
// turn of a loop that polls, and fails if such turns go on for too long.
#ifndef TG_COLLECTIVE_MEETING_H
#define TG_COLLECTIVE_MEETING_H

#include "runtime/runtime.h"

enum {
    TG_MAX_PEERS = 1024
};

typedef struct tg_peer_buffer {
    void *data;     // The peer's own. NULL for a part that only the kernel uses.
    int64_t bytes;  // Of a part. 0 for a buffer that is not shared.
    bool has_value; // Otherwise its part starts as zeros.
} tg_peer_buffer;

typedef struct tg_peer {
    // Those meet for whom these two are the same.
    const void *place;
    int64_t occasion;
    int rank;
    int count;
} tg_peer;

// Peers that are late may be held up by the very threads on which others wait for them. So after a
// moment a launch moves to a new thread, and the call returns no failure.
typedef struct tg_handover {
    void *context;
    void *(*begin)(void *context); // Gives a token, or NULL to keep the caller waiting.
    void (*end)(void *token, tg_status status); // Consumes the status.
} tg_handover;

// It keeps `name`, which is for messages, and the buffers' memory until it has ended. If the launch
// of any peer fails, all give that failure.
typedef struct tg_peer_launch {
    tg_peer peer;
    const char *name;
    const tg_loaded_kernel *kernel;
    const tg_peer_buffer *buffers;
    int buffer_count;
    const int64_t *arguments;
    int argument_count;
} tg_peer_launch;

TG_MUST_USE tg_status tg_meeting_launch(const tg_peer_launch *launch, const tg_handover *handover);

#endif
