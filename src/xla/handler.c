#include "xla/handler.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "collective/meeting.h"
#include "xla/call.h"
#include "xla/request.h"

// The size of a struct without the padding at its end, which is how XLA states versions.
#define SIZE_THROUGH(type, last) (offsetof(type, last) + sizeof(((type *)0)->last))

static void destroy_state(void *call) {
    tg_xla_call_destroy(call);
}

XLA_FFI_TypeId tg_xla_state_id;
const XLA_FFI_TypeInfo tg_xla_state_info = {
    .struct_size = SIZE_THROUGH(XLA_FFI_TypeInfo, deleter),
    .deleter = destroy_state,
};

// Consumes the status.
static XLA_FFI_Error *to_error(const XLA_FFI_Api *api, tg_status status) {
    if (!status) {
        return NULL;
    }
    XLA_FFI_Error *error = api->XLA_FFI_Error_Create(&(XLA_FFI_Error_Create_Args){
        .struct_size = SIZE_THROUGH(XLA_FFI_Error_Create_Args, errc),
        .message = tg_status_message(status),
        .errc = (int)tg_status_code(status),
    });
    tg_status_free(status);
    return error;
}

static XLA_FFI_State_Set_Args describe_state(const XLA_FFI_CallFrame *frame, tg_xla_call *call) {
    return (XLA_FFI_State_Set_Args){
        .struct_size = SIZE_THROUGH(XLA_FFI_State_Set_Args, state),
        .ctx = frame->ctx,
        .stage = XLA_FFI_ExecutionStage_INSTANTIATE,
        .type_id = &tg_xla_state_id,
        .state = call,
    };
}

static void fill_metadata(XLA_FFI_TypeId state_id, XLA_FFI_Metadata *out_metadata) {
    out_metadata->api_version = (XLA_FFI_Api_Version){
        .struct_size = SIZE_THROUGH(XLA_FFI_Api_Version, minor_version),
        .major_version = TG_XLA_API_MAJOR,
        .minor_version = TG_XLA_API_MINOR,
    };
    out_metadata->traits = 0;
    out_metadata->state_type_id = state_id;
}

static const XLA_FFI_ByteSpan *find_string(const XLA_FFI_Attrs *attributes, const char *name) {
    for (int64_t i = 0; i < attributes->size; i++) {
        if (attributes->types[i] == XLA_FFI_AttrType_STRING &&
            attributes->names[i]->len == strlen(name) &&
            memcmp(attributes->names[i]->ptr, name, strlen(name)) == 0) {
            return attributes->attrs[i];
        }
    }
    return NULL;
}

// Gives 0 unless it is a count of peers in decimal.
static int parse_peers(const XLA_FFI_ByteSpan *text) {
    int count = 0;
    for (size_t i = 0; text && i < text->len; i++) {
        count = 10 * count + text->ptr[i] - '0';
        if (text->ptr[i] < '0' || text->ptr[i] > '9' || count > TG_MAX_PEERS) {
            return 0;
        }
    }
    return count;
}

// Any other attribute would be a later Tegula's, and might change the call's meaning.
static XLA_FFI_Error *instantiate(const XLA_FFI_CallFrame *frame) {
    const XLA_FFI_ByteSpan *text = find_string(&frame->attrs, "kernel");
    int peers = parse_peers(find_string(&frame->attrs, "peers"));
    tg_xla_call *call = NULL;
    tg_status status =
        text && frame->attrs.size == 1 + (peers > 0)
            ? tg_xla_call_create(text->ptr, text->len, peers, &call)
            : tg_status_make(TG_INVALID_ARGUMENT,
                             "a call of tegula_kernel takes one attribute, the string `kernel`, "
                             "and perhaps the string `peers`, a number up to %d",
                             TG_MAX_PEERS);
    if (status) {
        return to_error(frame->api, status);
    }
    XLA_FFI_State_Set_Args state = describe_state(frame, call);
    XLA_FFI_Error *error = frame->api->XLA_FFI_State_Set(&state);
    if (error) {
        tg_xla_call_destroy(call);
    }
    return error;
}

// The frame is gone by the time that a future is set.
typedef struct promise {
    const XLA_FFI_Api *api;
    XLA_FFI_Future *future;
} promise;

// XLA's functions for futures fail only on a struct that is too small.
static void *make_promise(void *context) {
    XLA_FFI_CallFrame *frame = context;
    XLA_FFI_Future_Create_Args made = {.struct_size = sizeof made};
    promise *kept = malloc(sizeof *kept);
    if (!kept || frame->api->XLA_FFI_Future_Create(&made)) {
        free(kept);
        return NULL;
    }
    *kept = (promise){frame->api, made.future};
    frame->future = made.future;
    return kept;
}

static void keep_promise(void *token, tg_status status) {
    promise kept = *(promise *)token;
    free(token);
    if (status) {
        XLA_FFI_Future_SetError_Args failed = {sizeof failed, .future = kept.future,
                                               .error = to_error(kept.api, status)};
        kept.api->XLA_FFI_Future_SetError(&failed);
    } else {
        XLA_FFI_Future_SetAvailable_Args done = {sizeof done, .future = kept.future};
        kept.api->XLA_FFI_Future_SetAvailable(&done);
    }
}

// XLA has set this thread to flush subnormals, and the pool's workers take over its mode.
static XLA_FFI_Error *execute(XLA_FFI_CallFrame *frame) {
    XLA_FFI_State_Get_Args state = describe_state(frame, NULL);
    XLA_FFI_Error *error = frame->api->XLA_FFI_State_Get(&state);
    XLA_FFI_RunId_Get_Args asked = {.struct_size = sizeof asked, .ctx = frame->ctx};
    if (!error && tg_xla_call_has_peers(state.state)) {
        error = frame->api->XLA_FFI_RunId_Get(&asked);
    }
    tg_xla_run run = {asked.run_id, {frame, make_promise, keep_promise}};
    return error ? error
                 : to_error(frame->api,
                            tg_xla_call_run(state.state, &run, &frame->args, &frame->rets));
}

static bool answer_for_metadata(const XLA_FFI_CallFrame *frame, XLA_FFI_TypeId state_id) {
    for (XLA_FFI_Extension_Base *each = frame->extension_start; each; each = each->next) {
        if (each->type == XLA_FFI_Extension_Metadata) {
            fill_metadata(state_id, ((XLA_FFI_Metadata_Extension *)each)->metadata);
            return true;
        }
    }
    return false;
}

XLA_FFI_Error *tg_xla_handle(XLA_FFI_CallFrame *frame) {
    if (answer_for_metadata(frame, tg_xla_state_id)) {
        return NULL;
    }
    return frame->stage == XLA_FFI_ExecutionStage_INSTANTIATE ? instantiate(frame) : execute(frame);
}

XLA_FFI_Error *tg_xla_handle_request(XLA_FFI_CallFrame *frame) {
    return answer_for_metadata(frame, (XLA_FFI_TypeId){0})
               ? NULL
               : to_error(frame->api, tg_xla_run_request(frame));
}
