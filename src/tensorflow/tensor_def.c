// The part of graph_def.h that reads types, shapes and tensors.
#include <string.h>

#include "base/integer.h"
#include "tensorflow/graph_def.h"

enum {
    SHAPE_AXIS = 2,
    SHAPE_UNKNOWN_RANK = 3,
    AXIS_EXTENT = 1,

    TENSOR_TYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
};

// TensorFlow's number for each dtype, and the field of a TensorProto that lists its values.
static const struct {
    int type;
    int field;
    tg_wire_type wire_type;
} encodings[TG_DTYPE_COUNT] = {
    [TG_BOOL] = {10, 11, TG_WIRE_VARINT}, [TG_I8] = {6, 7, TG_WIRE_VARINT},
    [TG_I16] = {5, 7, TG_WIRE_VARINT},    [TG_I32] = {3, 7, TG_WIRE_VARINT},
    [TG_I64] = {9, 10, TG_WIRE_VARINT},   [TG_U8] = {4, 7, TG_WIRE_VARINT},
    [TG_U16] = {17, 7, TG_WIRE_VARINT},   [TG_U32] = {22, 16, TG_WIRE_VARINT},
    [TG_U64] = {23, 17, TG_WIRE_VARINT},  [TG_F16] = {19, 13, TG_WIRE_VARINT},
    [TG_BF16] = {14, 13, TG_WIRE_VARINT}, [TG_F32] = {1, 5, TG_WIRE_FIXED32},
    [TG_F64] = {2, 6, TG_WIRE_FIXED64},
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are the low bytes of numbers");

bool tg_dtype_from_tensorflow(int64_t type, tg_dtype *out_dtype) {
    for (tg_dtype dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        if (encodings[dtype].type == type) {
            *out_dtype = dtype;
            return true;
        }
    }
    return false;
}

int tg_dtype_to_tensorflow(tg_dtype dtype) {
    return encodings[dtype].type;
}

tg_shape_def tg_shape_def_parse(tg_arena *arena, tg_bytes message) {
    tg_shape_def shape = {0};
    for (tg_wire_field field; tg_wire_next(arena, &message, &field);) {
        bool is_axis = field.number == SHAPE_AXIS;
        if (is_axis ? shape.rank == TG_MAX_RANK
                    : field.number == SHAPE_UNKNOWN_RANK && field.bits) {
            return (tg_shape_def){.rank = TG_UNKNOWN_RANK};
        }
        if (is_axis) {
            shape.extents[shape.rank++] =
                (int64_t)tg_wire_find(arena, field.bytes, AXIS_EXTENT).bits;
        }
    }
    return shape;
}

tg_bytes tg_shape_def_encode(tg_arena *arena, const tg_shape_def *shape) {
    tg_text message = {0};
    if (shape->rank == TG_UNKNOWN_RANK) {
        tg_wire_put_integer(arena, &message, SHAPE_UNKNOWN_RANK, true);
    }
    for (int i = 0; i < shape->rank; i++) {
        tg_text axis = {0};
        tg_wire_put_integer(arena, &axis, AXIS_EXTENT, shape->extents[i]);
        tg_wire_put_bytes(arena, &message, SHAPE_AXIS, tg_bytes_of_text(&axis));
    }
    return tg_bytes_of_text(&message);
}

bool tg_tensor_def_parse(tg_arena *arena, tg_bytes message, tg_tensor_def *out_tensor) {
    tg_tensor_def tensor = {
        .shape = tg_shape_def_parse(arena, tg_wire_find(arena, message, TENSOR_SHAPE).bytes),
        .count = 1,
        .encoded = message,
    };
    int64_t type = (int64_t)tg_wire_find(arena, message, TENSOR_TYPE).bits;
    if (!tg_dtype_from_tensorflow(type, &tensor.dtype) || tensor.shape.rank == TG_UNKNOWN_RANK) {
        return false;
    }
    for (int i = 0; i < tensor.shape.rank; i++) {
        int64_t extent = tensor.shape.extents[i];
        if (extent < 0 || __builtin_mul_overflow(tensor.count, extent, &tensor.count)) {
            tg_arena_fail(arena, TG_INVALID_ARGUMENT, "a constant has an impossible shape");
        }
    }
    *out_tensor = tensor;
    return true;
}

// The elements that a message spells out, never none. The last stands for all that follow.
typedef struct stored_elements {
    const char *first;
    size_t stride;
    int64_t count;
} stored_elements;

static stored_elements find_elements(tg_arena *arena, const tg_tensor_def *tensor) {
    size_t size = (size_t)tg_dtype_bytes(tensor->dtype);
    tg_bytes content = tg_wire_find(arena, tensor->encoded, TENSOR_CONTENT).bytes;
    if (content.size > 0) {
        if (content.size % size != 0 || (int64_t)(content.size / size) != tensor->count) {
            tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                          "a constant's content does not fit its shape");
        }
        return (stored_elements){content.data, size, tensor->count};
    }

    tg_integers values = tg_wire_repeated(arena, tensor->encoded, encodings[tensor->dtype].field,
                                          encodings[tensor->dtype].wire_type);
    if (values.count == 0) {
        TG_PUSH(arena, &values, 0);
    }
    return (stored_elements){(const char *)values.items, sizeof *values.items, values.count};
}

static const char *element_at(stored_elements elements, int64_t index) {
    return elements.first + (size_t)tg_min(index, elements.count - 1) * elements.stride;
}

const void *tg_tensor_def_data(tg_arena *arena, const tg_tensor_def *tensor) {
    size_t size = (size_t)tg_dtype_bytes(tensor->dtype);
    stored_elements elements = find_elements(arena, tensor);
    char *data = tg_arena_allocate(arena, tensor->count, size);
    for (int64_t i = 0; i < tensor->count; i++) {
        memcpy(data + (size_t)i * size, element_at(elements, i), size);
    }
    return data;
}

bool tg_tensor_def_is_uniform(tg_arena *arena, const tg_tensor_def *tensor, tg_scalar *out_value) {
    if (tensor->count == 0) {
        return false;
    }
    size_t size = (size_t)tg_dtype_bytes(tensor->dtype);
    stored_elements elements = find_elements(arena, tensor);
    for (int64_t i = 1; i < tg_min(elements.count, tensor->count); i++) {
        if (memcmp(element_at(elements, i), elements.first, size) != 0) {
            return false;
        }
    }
    uint64_t aligned = 0;
    memcpy(&aligned, elements.first, size);
    *out_value = tg_scalar_read(tensor->dtype, &aligned);
    return true;
}
