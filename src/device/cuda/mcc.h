// Runs mcc, the only compiler of a MUSA SDK that lacks MTRTC.
#ifndef TG_DEVICE_CUDA_MCC_H
#define TG_DEVICE_CUDA_MCC_H

#include "device/cuda/sdk.h"

// Looks under the SDK's home, and then under the usual one. Gives an empty path if it is in
// neither.
bool tg_mcc_find(const tg_cuda_sdk *sdk, char out_program[PATH_MAX]);

// `target` is the option that names the architecture. Once a run has gone over its `time_limit`,
// in nanoseconds, this process starts none again.
TG_MUST_USE tg_status tg_mcc_compile(const char *program, const char *target, int64_t time_limit,
                                     const char *source, void **out_binary, int64_t *out_bytes);

#endif
