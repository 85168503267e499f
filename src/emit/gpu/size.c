// Chooses how many items a kernel's group has, and how many lanes their vectors.
#include "base/integer.h"
#include "emit/gpu/emitter.h"

enum {
    USUAL_SLOTS = 4,     // An item can wait for so many loads at once.
    USUAL_MULTIPLES = 4, // Smaller groups cannot fill a compute unit.
};

// A vector of the largest access, or of the widest of such, has the target's width.
int tg_gpu_choose_lanes(const tg_target *target, const tg_op_list *ops) {
    int64_t largest = 0;
    int bytes = 4;
    TG_FOR_EACH (op, ops) {
        const tg_value *value = tg_op_is_access(*op) ? tg_op_accessed(*op) : NULL;
        int64_t size = value ? tg_shape_elements(&value->shape) * tg_dtype_bytes(value->dtype) : 0;
        if (size > largest) {
            largest = size;
            bytes = tg_dtype_bytes(value->dtype);
        }
    }
    int lanes = 1;
    while (lanes < TG_MAX_LANES && 2 * lanes * bytes <= target->vector_bytes) {
        lanes *= 2;
    }
    return lanes;
}

static int64_t count_vectors(const tg_shape *shape, int lanes) {
    int64_t extent = shape->extents[tg_storage_lane_axis(shape)];
    return tg_shape_elements(shape) / tg_min(lanes, extent & -extent);
}

int tg_gpu_choose_size(const tg_target *target, const tg_op_list *ops, int lanes) {
    int64_t vectors = 1;
    int size = 0;
    TG_FOR_EACH (op, ops) {
        const tg_value *result = (*op)->results.count > 0 ? (*op)->results.items[0] : NULL;
        if (result && !result->is_ref && result->shape.rank > 0) {
            vectors = tg_max(vectors, count_vectors(&result->shape, lanes));
        }
        if ((*op)->code == TG_OP_DOT) {
            size = (int)tg_max(size, tg_gpu_dot_group_size(target, *op));
        }
    }
    if (size > 0) {
        return size;
    }
    int64_t wanted = tg_max(vectors / USUAL_SLOTS,
                            tg_min(vectors, (int64_t)USUAL_MULTIPLES * target->group.multiple));
    for (size = 1; size < wanted && 2 * size <= target->group.size;) {
        size *= 2;
    }
    return size;
}
