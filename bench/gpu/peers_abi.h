// The part of CLBlast and cuBLAS that the benchmark uses. A test holds it against their headers.
#ifndef TG_BENCH_PEERS_ABI_H
#define TG_BENCH_PEERS_ABI_H

#include "device/opencl/abi.h"

enum {
    CLBLAST_ROW_MAJOR = 101,
    CLBLAST_AS_IT_IS = 111,
};

typedef int (*clblast_multiply)(unsigned layout, unsigned a_form, unsigned b_form, size_t rows,
                                size_t columns, size_t depth, float factor, tg_cl_memory a,
                                size_t a_offset, size_t a_stride, tg_cl_memory b, size_t b_offset,
                                size_t b_stride, float old_factor, tg_cl_memory c, size_t c_offset,
                                size_t c_stride, tg_cl_queue *queue, tg_cl_event *out_event);

enum {
    BLAS_AS_IT_IS = 0,
    BLAS_F32 = 0,
    BLAS_F16 = 2,
    BLAS_BF16 = 14,
    BLAS_SUMS_IN_F32 = 68,
    BLAS_ROUNDS_TO_TF32 = 77,
    BLAS_ANY_ALGORITHM = -1,
};

typedef struct cublasContext *cublas_handle;
typedef unsigned (*cublas_create)(cublas_handle *out_handle);
typedef unsigned (*cublas_destroy)(cublas_handle handle);
typedef unsigned (*cublas_multiply)(cublas_handle handle, unsigned a_form, unsigned b_form,
                                    int rows, int columns, int depth, const void *factor,
                                    const void *a, unsigned a_type, int a_stride, const void *b,
                                    unsigned b_type, int b_stride, const void *old_factor, void *c,
                                    unsigned c_type, int c_stride, unsigned arithmetic,
                                    int algorithm);

#endif
