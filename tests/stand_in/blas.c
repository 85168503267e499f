// As much of cuBLAS as the benchmark calls, on column-major matrices.
#include "stand_in.h"

#define BLAS_API(name) __attribute__((visibility("default"))) result cublas##name

enum {
    F32 = 0,
    F16 = 2,
};

typedef struct matrix {
    char *data;
    int type;
    int stride;
} matrix;

static matrix find_matrix(const device *owner, uint64_t address, int type, int stride,
                          int columns) {
    size_t bytes = (size_t)stride * (size_t)columns * (type == F32 ? 4 : 2);
    return (matrix){find_memory(owner, address, bytes), type, stride};
}

static double get(matrix m, int row, int column) {
    int at = column * m.stride + row;
    return m.type == F32 ? ((float *)m.data)[at]
                         : widen(((uint16_t *)m.data)[at], m.type == F16 ? 10 : 7);
}

static void set(matrix m, int row, int column, double value) {
    int at = column * m.stride + row;
    if (m.type == F32) {
        ((float *)m.data)[at] = (float)value;
    } else {
        ((uint16_t *)m.data)[at] = (uint16_t)narrow(value, m.type == F16 ? 10 : 7);
    }
}

BLAS_API(Create_v2)(device **out_handle) {
    IN_CONTEXT;
    *out_handle = current;
    return SUCCESS;
}

BLAS_API(Destroy_v2)(device *handle) {
    IN_CONTEXT;
    return handle == current ? SUCCESS : INVALID_HANDLE;
}

BLAS_API(GemmEx)(device *handle, int a_form, int b_form, int rows, int columns, int depth,
                 const float *factor, uint64_t a_address, int a_type, int a_stride,
                 uint64_t b_address, int b_type, int b_stride, const float *old_factor,
                 uint64_t c_address, int c_type, int c_stride, int arithmetic, int algorithm) {
    IN_CONTEXT;
    (void)arithmetic, (void)algorithm;
    matrix a = find_matrix(current, a_address, a_type, a_stride, depth);
    matrix b = find_matrix(current, b_address, b_type, b_stride, columns);
    matrix c = find_matrix(current, c_address, c_type, c_stride, columns);
    if (handle != current || a_form || b_form || *old_factor != 0 || !a.data || !b.data ||
        !c.data) {
        return INVALID_VALUE;
    }
    for (int i = 0; i < rows * columns; i++) {
        double sum = 0;
        for (int k = 0; k < depth; k++) {
            sum += get(a, i % rows, k) * get(b, k, i / rows);
        }
        set(c, i % rows, i / rows, *factor * sum);
    }
    return SUCCESS;
}
