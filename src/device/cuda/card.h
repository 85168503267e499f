// What a CUDA or MUSA card is and can do, found without making a context on it.
#ifndef TG_DEVICE_CUDA_CARD_H
#define TG_DEVICE_CUDA_CARD_H

#include "device/cuda/compiler.h"

typedef struct tg_cuda_card {
    int handle;
    tg_cuda_compiler compiler;
} tg_cuda_card;

TG_MUST_USE tg_status tg_cuda_find_card(const tg_cuda_sdk *sdk, int ordinal,
                                        tg_cuda_card *out_card);

// As `describe` of tegula/driver.h.
TG_MUST_USE tg_status tg_cuda_describe(const tg_cuda_sdk *sdk, int ordinal,
                                       tg_device_description *out_description);

#endif
