// Asks OpenCL what a device is like. An answer that it does not give reads as zero, or as empty.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/integer.h"
#include "device/opencl/parts.h"

enum {
    VENDOR_AMD = 0x1002,
    VENDOR_NVIDIA = 0x10de,
    VENDOR_INTEL = 0x8086,
    // NVIDIA answers these, though no header has them.
    DEVICE_PCI_BUS_ID_NV = 0x4008,
    DEVICE_PCI_SLOT_ID_NV = 0x4009,
    DEVICE_PCI_DOMAIN_ID_NV = 0x400a,
};

typedef struct text {
    char letters[1024];
} text;

static bool ask(const tg_opencl_device *device, uint32_t what, void *out_answer, size_t size) {
    return tg_cl.GetDeviceInfo(device->id, what, size, out_answer, NULL) == 0;
}

static uint32_t ask_word(const tg_opencl_device *device, uint32_t what) {
    uint32_t answer = 0;
    return ask(device, what, &answer, sizeof answer) ? answer : 0;
}

static int64_t ask_long(const tg_opencl_device *device, uint32_t what) {
    int64_t answer = 0;
    return ask(device, what, &answer, sizeof answer) ? answer : 0;
}

static text ask_text(const tg_opencl_device *device, uint32_t what) {
    text answer = {""};
    return ask(device, what, answer.letters, sizeof answer.letters - 1) ? answer : (text){""};
}

static text ask_platform(const tg_opencl_device *device, uint32_t what) {
    text answer = {""};
    tg_cl.GetPlatformInfo(device->platform, what, sizeof answer.letters - 1, answer.letters, NULL);
    return answer;
}

static bool has_extension(const tg_opencl_device *device, const char *name) {
    size_t size = 0;
    tg_cl.GetDeviceInfo(device->id, TG_CL_DEVICE_EXTENSIONS, 0, NULL, &size);
    char *all = calloc(size + 1, 1);
    bool has = false;
    if (all && ask(device, TG_CL_DEVICE_EXTENSIONS, all, size)) {
        char *rest = NULL;
        for (char *word = strtok_r(all, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
            has = has || strcmp(word, name) == 0;
        }
    }
    free(all);
    return has;
}

// Like 12 for OpenCL 1.2.
static long version_of(const tg_opencl_device *device) {
    text version = ask_text(device, TG_CL_DEVICE_VERSION);
    char *rest = NULL;
    long major = strtol(version.letters + strlen("OpenCL "), &rest, 10);
    return *rest == '.' ? major * 10 + strtol(rest + 1, NULL, 10) : 0;
}

static const char *find_unfitness(const tg_opencl_device *device) {
    if (!ask_word(device, TG_CL_DEVICE_AVAILABLE)) {
        return "it is not available";
    }
    if (version_of(device) < 12) {
        return "it is older than OpenCL 1.2";
    }
    if (!ask_word(device, TG_CL_DEVICE_COMPILER_AVAILABLE)) {
        return "it has no compiler";
    }
    return ask_word(device, TG_CL_DEVICE_ENDIAN_LITTLE) ? NULL : "it is big-endian";
}

static bool find_pci_address(const tg_opencl_device *device, tg_cl_pci_bus_info *out_address) {
    if (has_extension(device, "cl_khr_pci_bus_info")) {
        return ask(device, TG_CL_DEVICE_PCI_BUS_INFO_KHR, out_address, sizeof *out_address);
    }
    if (has_extension(device, "cl_nv_device_attribute_query")) {
        uint32_t slot = ask_word(device, DEVICE_PCI_SLOT_ID_NV);
        *out_address =
            (tg_cl_pci_bus_info){ask_word(device, DEVICE_PCI_DOMAIN_ID_NV), 0, slot >> 3, slot & 7};
        return ask(device, DEVICE_PCI_BUS_ID_NV, &out_address->pci_bus, sizeof(uint32_t));
    }

    struct {
        uint32_t is_pci;
        uint8_t unused[17];
        uint8_t bus;
        uint8_t device;
        uint8_t function;
    } topology = {0};

    if (has_extension(device, "cl_amd_device_attribute_query") &&
        ask(device, TG_CL_DEVICE_TOPOLOGY_AMD, &topology, sizeof topology)) {
        *out_address = (tg_cl_pci_bus_info){0, topology.bus, topology.device, topology.function};
    }
    return topology.is_pci == 1;
}

static void describe_identity(tg_opencl_device *device) {
    tg_device_description *description = &device->description;
    // AMD's own name for a device is that of its architecture.
    text name = ask_text(device, TG_CL_DEVICE_NAME);
    text board = has_extension(device, "cl_amd_device_attribute_query")
                     ? ask_text(device, TG_CL_DEVICE_BOARD_NAME_AMD)
                     : name;
    snprintf(description->name, sizeof description->name, "%.255s",
             board.letters[0] ? board.letters : name.letters);

    tg_cl_pci_bus_info pci = {0};
    if (find_pci_address(device, &pci)) {
        snprintf(description->pci_address, sizeof description->pci_address, "%04x:%02x:%02x.%x",
                 pci.pci_domain & 0xffffff, pci.pci_bus & 0xff, pci.pci_device & 0x1f,
                 pci.pci_function & 7);
    }

    // In full these would not fit.
    text version = ask_text(device, TG_CL_DRIVER_VERSION);
    tg_digest digest = {0};
    tg_hash_string(&digest, ask_platform(device, TG_CL_PLATFORM_VERSION).letters);
    tg_hash_string(&digest, ask_text(device, TG_CL_DEVICE_VERSION).letters);
    tg_hash_integer(&digest, device->caches_sources);
    tg_hash_string(&digest, name.letters);
    tg_hash_string(&digest, version.letters);
    snprintf(description->compiler, sizeof description->compiler,
             "%.60s %.60s (%016" PRIx64 ") %.100s",
             ask_platform(device, TG_CL_PLATFORM_NAME).letters, version.letters, digest.low,
             device->options);
}

static int32_t find_group_multiple(const tg_opencl_device *device) {
    int64_t multiple = 0;
    if (has_extension(device, "cl_nv_device_attribute_query")) {
        multiple = ask_word(device, TG_CL_DEVICE_WARP_SIZE_NV);
    } else if (has_extension(device, "cl_amd_device_attribute_query")) {
        multiple = ask_word(device, TG_CL_DEVICE_WAVEFRONT_WIDTH_AMD);
    } else if (version_of(device) >= 30) {
        multiple = ask_long(device, TG_CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE);
    }
    return (int32_t)tg_min(multiple > 0 ? multiple : 32, device->description.max_group_size);
}

// OpenCL does not tell how many registers there are.
static void describe_registers(tg_opencl_device *device, bool is_processor) {
    tg_device_description *description = &device->description;
    if (is_processor) {
        uint32_t lanes = ask_word(device, TG_CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
        description->vector_bytes = lanes >= 16 ? 64 : lanes >= 8 ? 32 : 16;
        description->item_registers = lanes >= 16 ? 32 * 16 : 128;
        return;
    }
    uint32_t vendor = ask_word(device, TG_CL_DEVICE_VENDOR_ID);
    description->vector_bytes = 16;
    description->item_registers = vendor == VENDOR_NVIDIA || vendor == VENDOR_AMD ? 255
                                  : vendor == VENDOR_INTEL                        ? 128
                                                                                  : 64;
}

static void describe_limits(tg_opencl_device *device) {
    tg_device_description *description = &device->description;
    description->memory_bytes = ask_long(device, TG_CL_DEVICE_GLOBAL_MEM_SIZE);
    description->max_allocation_bytes =
        tg_min(ask_long(device, TG_CL_DEVICE_MAX_MEM_ALLOC_SIZE), TG_OPENCL_MAX_BYTES);
    description->max_parameter_bytes = ask_long(device, TG_CL_DEVICE_MAX_PARAMETER_SIZE);
    description->compute_units = (int32_t)ask_word(device, TG_CL_DEVICE_MAX_COMPUTE_UNITS);

    description->local_bytes = ask_long(device, TG_CL_DEVICE_LOCAL_MEM_SIZE);
    // Its compiler keeps a few bytes for itself, and refuses a kernel that declares them all.
    if (ask_word(device, TG_CL_DEVICE_VENDOR_ID) == VENDOR_NVIDIA) {
        description->local_bytes -= 256;
    }

    int64_t item_counts[16] = {0};
    ask(device, TG_CL_DEVICE_MAX_WORK_ITEM_SIZES, item_counts, sizeof item_counts);
    int64_t items = tg_min(ask_long(device, TG_CL_DEVICE_MAX_WORK_GROUP_SIZE), item_counts[0]);
    description->max_group_size = (int32_t)tg_min(items, INT32_MAX);
    description->group_multiple = find_group_multiple(device);
}

static uint32_t find_features(const tg_opencl_device *device, bool is_gpu) {
    bool is_discrete = is_gpu && !ask_word(device, TG_CL_DEVICE_HOST_UNIFIED_MEMORY);
    bool has_wide_atomics = has_extension(device, "cl_khr_int64_base_atomics") &&
                            has_extension(device, "cl_khr_int64_extended_atomics");
    return (is_discrete ? TG_FEATURE_DISCRETE : 0) |
           (has_extension(device, "cl_khr_fp64") ? TG_FEATURE_F64 : 0) |
           (has_wide_atomics ? TG_FEATURE_WIDE_ATOMICS : 0);
}

void tg_opencl_examine(tg_opencl_device *device) {
    // Some compilers print their warnings.
#define OPTIONS "-cl-std=CL1.2 -w"
    bool rounds =
        ask_long(device, TG_CL_DEVICE_SINGLE_FP_CONFIG) & TG_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    device->options = rounds ? OPTIONS " -cl-fp32-correctly-rounded-divide-sqrt" : OPTIONS;
#undef OPTIONS
    device->unfitness = find_unfitness(device);
    text platform = ask_platform(device, TG_CL_PLATFORM_NAME);
    device->takes_turns = strcmp(platform.letters, "Oclgrind") == 0;
    device->caches_sources = strcmp(platform.letters, "Portable Computing Language") == 0;
    device->builds_at_launch = device->caches_sources;

    // A simulator claims to be both.
    int64_t type =
        ask_long(device, TG_CL_DEVICE_TYPE) & (TG_CL_DEVICE_TYPE_CPU | TG_CL_DEVICE_TYPE_GPU);
    device->description.dialect = TG_DIALECT_OPENCL;
    device->description.features = find_features(device, type == TG_CL_DEVICE_TYPE_GPU);
    device->description.features |= type == TG_CL_DEVICE_TYPE_CPU ? TG_FEATURE_ITEM_LOOPS : 0;
    describe_identity(device);
    describe_limits(device);
    describe_registers(device, type == TG_CL_DEVICE_TYPE_CPU);
}
