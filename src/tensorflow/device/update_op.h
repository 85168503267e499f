// Runs an op on variables where they are.
#ifndef TG_TENSORFLOW_DEVICE_UPDATE_OP_H
#define TG_TENSORFLOW_DEVICE_UPDATE_OP_H

#include "tensorflow/context.h"
#include "tensorflow/device/updates.h"

// `eager` has `tg_updates_import`. TG_UNIMPLEMENTED means that nothing was done, and the CPU's
// kernel must take over. So it is that which refuses bad shapes and types, in its own words.
TG_MUST_USE tg_status tg_update_op_run(const tg_update *update, tg_eager *eager,
                                       tg_context *context);

#endif
