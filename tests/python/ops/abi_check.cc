// Compiles only if src/python/dlpack.h agrees with DLPack's own header.
#include <cstddef>
#include <cstdint>

#include "ATen/dlpack.h"

namespace ours {
#include "python/dlpack.h"
}

#define SAME_NAME(name) static_assert(int(ours::name) == int(name))
#define SAME_FIELD(type, field)                                                                    \
    static_assert(offsetof(ours::type, field) == offsetof(type, field) &&                          \
                  sizeof(ours::type::field) == sizeof(type::field))

SAME_NAME(kDLCPU);
SAME_NAME(kDLInt);
SAME_NAME(kDLUInt);
SAME_NAME(kDLFloat);
SAME_NAME(kDLBfloat);
SAME_NAME(kDLBool);

SAME_FIELD(DLDevice, device_type);
SAME_FIELD(DLDataType, code);
SAME_FIELD(DLDataType, bits);
SAME_FIELD(DLDataType, lanes);

static_assert(offsetof(DLManagedTensor, dl_tensor) == 0);
SAME_FIELD(DLTensor, data);
SAME_FIELD(DLTensor, device);
SAME_FIELD(DLTensor, ndim);
SAME_FIELD(DLTensor, dtype);
SAME_FIELD(DLTensor, shape);
SAME_FIELD(DLTensor, strides);
SAME_FIELD(DLTensor, byte_offset);
