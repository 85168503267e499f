// Tegula's declarations of CUDA and NVRTC, against NVIDIA's headers.
#include "device/cuda/abi.h"

#include "support/devices.h"
#include "test.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)

#include <cuda.h>
#include <nvrtc.h>

#define TEXT(name) #name
#define EXPANDED_TEXT(name) TEXT(name)
#define HAS_TYPE(function, type) __builtin_types_compatible_p(__typeof__(&function), type)

// The header renames a function to the version that it means.
#define CHECK_FUNCTION(function, symbol, parameters)                                               \
    _Static_assert(HAS_TYPE(function, tg_cu_result(*) parameters), symbol);                        \
    CHECK_STRING(symbol, EXPANDED_TEXT(function));

TEST(functions_have_the_headers_types_and_versions) {
#define X(name, suffix, is_needed, parameters)                                                     \
    CHECK_FUNCTION(cu##name, "cu" #name suffix, parameters)
    TG_CU_FUNCTIONS(X)
#undef X
#define X(name, suffix, is_needed, parameters)                                                     \
    CHECK_FUNCTION(nvrtc##name, "nvrtc" #name suffix, parameters)
    TG_CU_COMPILER_FUNCTIONS(X)
#undef X
    CHECK(HAS_TYPE(nvrtcGetCUBIN, tg_cu_get_result));
    CHECK(HAS_TYPE(nvrtcGetPTX, tg_cu_get_result));
    CHECK(HAS_TYPE(nvrtcGetCUBINSize, tg_cu_get_result_size));
    CHECK(HAS_TYPE(nvrtcGetPTXSize, tg_cu_get_result_size));
}

TEST(constants_have_the_headers_values) {
#define X(name, theirs, value) CHECK_EQUAL(TG_CU_##name, theirs);
    TG_CU_CONSTANTS(X)
#undef X
#define X(theirs, value) CHECK_EQUAL(value, theirs);
    TG_CU_STICKY_ERRORS(X)
#undef X
    CHECK_EQUAL(CUDA_SUCCESS, 0);
    CHECK_EQUAL(NVRTC_SUCCESS, 0);
}

#else

TEST(declarations_match_the_headers) {
    test_skip("there is no CUDA toolkit");
}

#endif
