// A custom call as a request of ops/request.h. Its attributes are the strings `name`, `form` and
// `device`, and the f64 array `numbers`. This is private to one build, so it cannot be exported.
#ifndef TG_XLA_REQUEST_H
#define TG_XLA_REQUEST_H

#include "base/status.h"
#include "xla/abi.h"

TG_MUST_USE tg_status tg_xla_run_request(const XLA_FFI_CallFrame *frame);

#endif
