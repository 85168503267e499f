// Device memory for a call: from the caller's allocator if it has one, else from the device.
#ifndef TG_GRAPH_EXECUTE_LEASE_H
#define TG_GRAPH_EXECUTE_LEASE_H

#include "graph/executable.h"

// All zeros is no lease.
typedef struct tg_lease {
    void *address;
    // Either these two are set,
    void *token;
    void (*release)(void *token);
    // or one of these.
    tg_stream *lender;
    tg_device *device;
} tg_lease;

// Memory that may outlast the call and its stream.
TG_MUST_USE tg_status tg_lease_to_keep(const tg_call *call, int64_t bytes, tg_lease *out_lease);

// Memory for this call alone. Gives no lease for 0 bytes.
TG_MUST_USE tg_status tg_lease_for_call(const tg_call *call, int64_t bytes, tg_lease *out_lease);

// Work on the call's stream may still use the memory.
void tg_lease_end(const tg_lease *lease);

#endif
