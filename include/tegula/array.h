// Arrays in the host's memory, which their owner lends to a call.
#ifndef TEGULA_ARRAY_H
#define TEGULA_ARRAY_H

#include <stdint.h>

// A bool is one byte: 0 is false and anything else true.
typedef enum tg_dtype {
    TG_BOOL = 0,
    TG_I8 = 1,
    TG_I16 = 2,
    TG_I32 = 3,
    TG_I64 = 4,
    TG_U8 = 5,
    TG_U16 = 6,
    TG_U32 = 7,
    TG_U64 = 8,
    TG_F16 = 9,
    TG_BF16 = 10,
    TG_F32 = 11,
    TG_F64 = 12,
} tg_dtype;

enum {
    TG_ARRAY_MAX_RANK = 8
};

typedef struct tg_array {
    void *data; // The element whose coordinates are all 0.
    tg_dtype dtype;
    int rank;
    int64_t extents[TG_ARRAY_MAX_RANK];
    // For each axis, in elements. Any may be 0 or negative. NULL means dense and row-major.
    const int64_t *strides;
} tg_array;

#endif
