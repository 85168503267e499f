#include "ops/argument.h"

static bool is_empty(const tg_argument *x) {
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (x->shape.extents[axis] == 0) {
            return true;
        }
    }
    return false;
}

bool tg_argument_reach(const tg_argument *x, tg_reach *out_reach) {
    *out_reach = (tg_reach){0};
    if (is_empty(x)) {
        return true;
    }
    int64_t width = tg_dtype_bytes(x->dtype);
    out_reach->end = width;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t *side = x->strides[axis] < 0 ? &out_reach->first : &out_reach->end;
        int64_t bytes = 0;
        if (__builtin_mul_overflow(x->shape.extents[axis] - 1, x->strides[axis], &bytes) ||
            __builtin_mul_overflow(bytes, width, &bytes) ||
            __builtin_add_overflow(*side, bytes, side)) {
            return false;
        }
    }
    return !__builtin_sub_overflow(out_reach->end, out_reach->first, &width);
}

bool tg_argument_is_dense(const tg_argument *x) {
    int64_t stride = 1;
    for (int axis = x->shape.rank - 1; axis >= 0 && !is_empty(x); axis--) {
        if (x->shape.extents[axis] != 1 && x->strides[axis] != stride) {
            return false;
        }
        stride *= x->shape.extents[axis];
    }
    return true;
}

// The stride along an extent of 1 means nothing, but tells what it is at other lengths.
int tg_argument_unit_axis(const tg_argument *x) {
    int last = x->shape.rank - 1;
    if (last < 0 || is_empty(x) || x->strides[last] == 1) {
        return last;
    }
    if (last > 0 && x->strides[last - 1] == 1) {
        return last - 1;
    }
    return x->shape.extents[last] == 1 ? last : TG_NO_AXIS;
}

int64_t tg_argument_integer(const tg_argument *x, int64_t row, int64_t column) {
    int64_t position = row * x->strides[0] + column * x->strides[1];
    return tg_scalar_read(x->dtype, (const char *)x->data + position * tg_dtype_bytes(x->dtype))
        .integer;
}

void tg_argument_repeat(tg_argument *x, int axis, int64_t extent) {
    for (int i = x->shape.rank++; i > axis; i--) {
        x->shape.extents[i] = x->shape.extents[i - 1];
        x->strides[i] = x->strides[i - 1];
    }
    x->shape.extents[axis] = extent;
    x->strides[axis] = 0;
}

void tg_argument_turn(tg_argument *x) {
    const tg_argument given = *x;
    for (int i = x->shape.rank - 2, j = i + 1; i < x->shape.rank; i++, j--) {
        x->shape.extents[i] = given.shape.extents[j];
        x->strides[i] = given.strides[j];
    }
}

void tg_argument_split(tg_argument *x, int axis, int64_t outer, int64_t inner) {
    tg_argument_repeat(x, axis, outer);
    x->strides[axis] = outer > 1 ? x->strides[axis + 1] * inner : 0;
    x->shape.extents[axis + 1] = inner;
}

// Whether `axis` and the one after it take even steps together.
static bool joins(const tg_argument *x, int axis) {
    const int64_t *extents = x->shape.extents;
    int64_t step = 0;
    return is_empty(x) || extents[axis] == 1 || extents[axis + 1] == 1 ||
           (!__builtin_mul_overflow(x->strides[axis + 1], extents[axis + 1], &step) &&
            x->strides[axis] == step);
}

static void join(tg_argument *x, int axis) {
    int64_t *extents = x->shape.extents;
    x->strides[axis] = extents[axis + 1] == 1 ? x->strides[axis] : x->strides[axis + 1];
    extents[axis] *= extents[axis + 1];
    x->shape.rank--;
    for (int i = axis + 1; i < x->shape.rank; i++) {
        extents[i] = extents[i + 1];
        x->strides[i] = x->strides[i + 1];
    }
}

void tg_argument_merge_leading(tg_argument *arrays, int count, int kept) {
    for (int i = 0; i < count; i++) {
        tg_argument_repeat(&arrays[i], 0, 1);
    }
    for (int axis = 0; axis + 1 < arrays[0].shape.rank - kept;) {
        bool all_join = true;
        for (int i = 0; i < count; i++) {
            all_join &= joins(&arrays[i], axis);
        }
        for (int i = 0; all_join && i < count; i++) {
            join(&arrays[i], axis);
        }
        axis += !all_join;
    }
}
