// What is registered with XLA as custom calls.
#ifndef TG_XLA_HANDLER_H
#define TG_XLA_HANDLER_H

#include "xla/abi.h"

// `tegula_kernel`, whose one attribute is the string `kernel`, the text of tile IR. Instantiation
// loads the kernel as the call's state, and execution runs it.
XLA_FFI_Error *tg_xla_handle(XLA_FFI_CallFrame *frame);

// The type of that state. XLA fills in the id when the type is registered.
extern XLA_FFI_TypeId tg_xla_state_id;
extern const XLA_FFI_TypeInfo tg_xla_state_info;

// `tegula_request`, a call of the kernel library: see xla/request.h.
XLA_FFI_Error *tg_xla_handle_request(XLA_FFI_CallFrame *frame);

#endif
