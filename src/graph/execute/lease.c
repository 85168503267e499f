#include "graph/execute/lease.h"

#include "base/integer.h"

static tg_status ask_caller(const tg_call *call, int64_t bytes, tg_lease *out_lease) {
    tg_lease lease = {.release = call->release};
    TG_TRY(call->allocate(call->context, bytes, &lease.address, &lease.token));
    *out_lease = lease;
    return NULL;
}

tg_status tg_lease_to_keep(const tg_call *call, int64_t bytes, tg_lease *out_lease) {
    *out_lease = (tg_lease){0};
    if (call->allocate) {
        return ask_caller(call, tg_max(bytes, 1), out_lease);
    }
    tg_lease lease = {.device = tg_stream_device(call->stream)};
    TG_TRY(tg_device_allocate(lease.device, tg_max(bytes, 1), &lease.address));
    *out_lease = lease;
    return NULL;
}

tg_status tg_lease_for_call(const tg_call *call, int64_t bytes, tg_lease *out_lease) {
    *out_lease = (tg_lease){0};
    if (bytes == 0) {
        return NULL;
    }
    if (call->allocate) {
        return ask_caller(call, bytes, out_lease);
    }
    tg_lease lease = {.lender = call->stream};
    TG_TRY(tg_stream_borrow(lease.lender, bytes, &lease.address));
    *out_lease = lease;
    return NULL;
}

void tg_lease_end(const tg_lease *lease) {
    if (lease->release) {
        lease->release(lease->token);
    } else if (lease->lender) {
        tg_stream_give_back(lease->lender, lease->address);
    } else if (lease->device) {
        tg_device_release(lease->device, lease->address);
    }
}
