// The device benchmark's declarations of its peers, against their headers.
#include "../../../bench/gpu/peers_abi.h"

#include "support/devices.h"
#include "test.h"

#define HAS_TYPE(function, type) __builtin_types_compatible_p(__typeof__(&function), type)

#if __has_include(<clblast_c.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#endif

#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#endif

TEST(clblast) {
#if __has_include(<clblast_c.h>)
    CHECK(HAS_TYPE(CLBlastSgemm, clblast_multiply));
    CHECK_EQUAL(CLBLAST_ROW_MAJOR, CLBlastLayoutRowMajor);
    CHECK_EQUAL(CLBLAST_AS_IT_IS, CLBlastTransposeNo);
#else
    test_skip("there are no headers of CLBlast");
#endif
}

TEST(cublas) {
#if __has_include(<cublas_v2.h>)
    CHECK(HAS_TYPE(cublasCreate_v2, cublas_create));
    CHECK(HAS_TYPE(cublasDestroy_v2, cublas_destroy));
    CHECK(HAS_TYPE(cublasGemmEx, cublas_multiply));
    CHECK_EQUAL(BLAS_AS_IT_IS, CUBLAS_OP_N);
    CHECK_EQUAL(BLAS_F32, CUDA_R_32F);
    CHECK_EQUAL(BLAS_F16, CUDA_R_16F);
    CHECK_EQUAL(BLAS_BF16, CUDA_R_16BF);
    CHECK_EQUAL(BLAS_SUMS_IN_F32, CUBLAS_COMPUTE_32F);
    CHECK_EQUAL(BLAS_ROUNDS_TO_TF32, CUBLAS_COMPUTE_32F_FAST_TF32);
    CHECK_EQUAL(BLAS_ANY_ALGORITHM, CUBLAS_GEMM_DEFAULT);
#else
    test_skip("there are no headers of cuBLAS");
#endif
}
