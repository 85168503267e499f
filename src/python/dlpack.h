// The part of DLPack that the extension reads. A test compiles it against the real header.
#ifndef TG_PYTHON_DLPACK_H
#define TG_PYTHON_DLPACK_H

#include <stdint.h>

enum {
    kDLCPU = 1,
};

enum {
    kDLInt = 0,
    kDLUInt = 1,
    kDLFloat = 2,
    kDLBfloat = 4,
    kDLBool = 6,
};

typedef struct DLDevice {
    int32_t device_type;
    int32_t device_id;
} DLDevice;

typedef struct DLDataType {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} DLDataType;

// A capsule named "dltensor" points at a struct that begins with this.
typedef struct DLTensor {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape;
    int64_t *strides;
    uint64_t byte_offset;
} DLTensor;

#endif
