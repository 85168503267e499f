#include "xla/handler.h"

#include <stdbool.h>
#include <string.h>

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
static XLA_FFI_Error *to_error(const XLA_FFI_CallFrame *frame, tg_status status) {
    if (!status) {
        return NULL;
    }
    XLA_FFI_Error *error = frame->api->XLA_FFI_Error_Create(&(XLA_FFI_Error_Create_Args){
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

// Any other attribute would be a later Tegula's, and might change the call's meaning.
static const XLA_FFI_ByteSpan *find_text(const XLA_FFI_Attrs *attributes) {
    static const char name[] = "kernel";
    bool is_known = attributes->size == 1 && attributes->types[0] == XLA_FFI_AttrType_STRING &&
                    attributes->names[0]->len == strlen(name) &&
                    memcmp(attributes->names[0]->ptr, name, strlen(name)) == 0;
    return is_known ? attributes->attrs[0] : NULL;
}

static XLA_FFI_Error *instantiate(const XLA_FFI_CallFrame *frame) {
    const XLA_FFI_ByteSpan *text = find_text(&frame->attrs);
    tg_xla_call *call = NULL;
    tg_status status =
        text ? tg_xla_call_create(text->ptr, text->len, &call)
             : tg_status_make(TG_INVALID_ARGUMENT,
                              "a call of tegula_kernel takes one attribute, the string `kernel`");
    if (status) {
        return to_error(frame, status);
    }
    XLA_FFI_State_Set_Args state = describe_state(frame, call);
    XLA_FFI_Error *error = frame->api->XLA_FFI_State_Set(&state);
    if (error) {
        tg_xla_call_destroy(call);
    }
    return error;
}

// XLA has set this thread to flush subnormals, and the pool's workers take over its mode.
static XLA_FFI_Error *execute(const XLA_FFI_CallFrame *frame) {
    XLA_FFI_State_Get_Args state = describe_state(frame, NULL);
    XLA_FFI_Error *error = frame->api->XLA_FFI_State_Get(&state);
    return error ? error
                 : to_error(frame, tg_xla_call_run(state.state, &frame->args, &frame->rets));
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
               : to_error(frame, tg_xla_run_request(frame));
}
