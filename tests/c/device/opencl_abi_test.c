// Holds the driver's own declarations against OpenCL's headers. A mismatch fails the build.
#include "device/opencl/abi.h"
#include "support/devices.h"
#include "test.h"

#if __has_include(<CL/cl_ext.h>)

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>

#define X(name, value) _Static_assert(TG_CL_##name == CL_##name, #name);
TG_CL_CONSTANTS(X)
TG_CL_ERRORS(X)
#undef X

#define X(name, ...)                                                                               \
    _Static_assert(__builtin_types_compatible_p(__typeof__(tg_cl.name), __typeof__(&cl##name)),    \
                   #name);
TG_CL_FUNCTIONS(X)
#undef X

#define CHECK_SAME_OFFSET(member)                                                                  \
    CHECK_EQUAL(offsetof(tg_cl_pci_bus_info, member), offsetof(cl_device_pci_bus_info_khr, member))

TEST(declarations_match_the_headers) {
    CHECK_EQUAL(sizeof(tg_cl_pci_bus_info), sizeof(cl_device_pci_bus_info_khr));
    CHECK_SAME_OFFSET(pci_domain);
    CHECK_SAME_OFFSET(pci_bus);
    CHECK_SAME_OFFSET(pci_device);
    CHECK_SAME_OFFSET(pci_function);
}

#else

TEST(declarations_match_the_headers) {
    test_skip("OpenCL's headers are not installed");
}

#endif
