#include "device/cuda/card.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/integer.h"

enum {
    PARAMETER_BYTES = 4096,
    VECTOR_BYTES = 16,
    FIRST_WITH_MATRICES = 80, // It has mma in the shapes that kernels use, for all three dtypes.
};

// MUSA is not known to number every attribute as CUDA does, so a value must be plausible.
static tg_status ask(const tg_cuda_sdk *sdk, int card, unsigned attribute, int least, int most,
                     int *out_value) {
    TG_TRY(tg_status_annotate(TG_CU_CALL(sdk, DeviceGetAttribute, out_value, attribute, card),
                              "attribute %u", attribute));
    if (*out_value < least || *out_value > most) {
        return tg_status_make(TG_INTERNAL, "%sDeviceGetAttribute gives %d for attribute %u",
                              sdk->prefix, *out_value, attribute);
    }
    return NULL;
}

tg_status tg_cuda_find_card(const tg_cuda_sdk *sdk, int ordinal, tg_cuda_card *out_card) {
    int major = 0;
    int minor = 0;
    TG_TRY(TG_CU_CALL(sdk, DeviceGet, &out_card->handle, ordinal));
    TG_TRY(ask(sdk, out_card->handle, TG_CU_MAJOR, 1, 99, &major));
    TG_TRY(ask(sdk, out_card->handle, TG_CU_MINOR, 0, 9, &minor));
    return tg_cuda_find_compiler(sdk, 10 * major + minor, &out_card->compiler);
}

// Drivers write it in upper case, and some give the domain eight digits.
static void read_pci_address(const tg_cuda_sdk *sdk, int card, tg_device_description *description) {
    char text[32] = "";
    if (!sdk->call.DeviceGetPCIBusId || sdk->call.DeviceGetPCIBusId(text, sizeof text - 1, card)) {
        return;
    }
    const char *start = text;
    while (*start == '0' && strlen(start) > strlen("0000:00:00.0")) {
        start++;
    }
    for (size_t i = 0; start[i] && i + 1 < sizeof description->pci_address; i++) {
        description->pci_address[i] = (char)tolower((unsigned char)start[i]);
    }
}

static tg_status describe_hardware(const tg_cuda_sdk *sdk, int card, tg_device_description *d) {
    size_t memory_bytes = 0;
    int local_bytes = 0;
    int is_integrated = 0;
    read_pci_address(sdk, card, d);
    TG_TRY(ask(sdk, card, TG_CU_IS_INTEGRATED, 0, 1, &is_integrated));
    d->features =
        TG_FEATURE_F64 | TG_FEATURE_WIDE_ATOMICS | (is_integrated ? 0 : TG_FEATURE_DISCRETE);
    TG_TRY(TG_CU_CALL(sdk, DeviceGetName, d->name, sizeof d->name - 1, card));
    TG_TRY(TG_CU_CALL(sdk, DeviceTotalMem, &memory_bytes, card));
    TG_TRY(ask(sdk, card, TG_CU_MAX_GROUP_SIZE, 32, 1 << 16, &d->max_group_size));
    TG_TRY(ask(sdk, card, TG_CU_WARP_SIZE, 1, 1 << 10, &d->group_multiple));
    TG_TRY(ask(sdk, card, TG_CU_COMPUTE_UNITS, 1, 1 << 16, &d->compute_units));
    TG_TRY(ask(sdk, card, TG_CU_LOCAL_BYTES, 1 << 10, INT_MAX, &local_bytes));
    d->dialect = sdk->dialect;
    d->memory_bytes = (int64_t)memory_bytes;
    d->max_allocation_bytes = d->memory_bytes;
    d->local_bytes = tg_min(local_bytes, sdk->local_bytes);
    d->max_parameter_bytes = PARAMETER_BYTES;
    d->vector_bytes = VECTOR_BYTES;
    d->item_registers = sdk->item_registers;
    return NULL;
}

// The compiler comes last, so that a card which lacks one is still known for what it is.
tg_status tg_cuda_describe(const tg_cuda_sdk *sdk, int ordinal,
                           tg_device_description *out_description) {
    tg_cuda_card card = {0};
    TG_TRY(TG_CU_CALL(sdk, DeviceGet, &card.handle, ordinal));
    TG_TRY(describe_hardware(sdk, card.handle, out_description));
    TG_TRY(tg_cuda_find_card(sdk, ordinal, &card));
    snprintf(out_description->compiler, sizeof out_description->compiler, "%s",
             card.compiler.identity);
    if (sdk->dialect == TG_DIALECT_CUDA && card.compiler.architecture >= FIRST_WITH_MATRICES) {
        out_description->features |=
            TG_FEATURE_MATRIX_F16 | TG_FEATURE_MATRIX_BF16 | TG_FEATURE_MATRIX_TF32;
    }
    return NULL;
}
