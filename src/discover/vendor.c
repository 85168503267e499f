// The table of vendors. docs/discovery.md lists the sources of its facts.
#include "discover/vendor.h"

#include <math.h>
#include <string.h>

#include "discover/survey.h"

// clang-format off
static const tg_model nvidia_models[] = {
    {0x1340, 0x13bf, .capability = 50},
    {0x13c0, 0x143f, .capability = 52},
    {0x15f0, 0x15ff, .capability = 60},
    {0x1610, 0x17ff, .capability = 52},
    {0x1b00, 0x1d7f, .capability = 61},
    {0x1d80, 0x1dff, .capability = 70},
    {0x1e00, 0x1fff, .capability = 75},
    {0x2080, 0x20ff, .capability = 80},
    {0x2180, 0x21ff, .capability = 75},
    {0x2200, 0x227f, .capability = 86},
    {0x2300, 0x237f, .capability = 90},
    {0x2400, 0x25ff, .capability = 86},
    {0x2680, 0x28ff, .capability = 89},
    {0x2900, 0x297f, .capability = 100},
    {0},
};

static const tg_model amd_models[] = {
    {0x738c, 0x738c, "AMD Instinct MI100", .type = "AMD-Instinct-MI100"},
    {0x7408, 0x7408, "AMD Instinct MI250X", .type = "AMD-Instinct-MI250X"},
    {0x740c, 0x740c, "AMD Instinct MI250", .type = "AMD-Instinct-MI250X-MI250"},
    {0x740f, 0x740f, "AMD Instinct MI210", .type = "AMD-Instinct-MI210"},
    {0x74a0, 0x74a0, "AMD Instinct MI300A", .type = "AMD-Instinct-MI300A"},
    {0x74a1, 0x74a1, "AMD Instinct MI300X", .type = "AMD-Instinct-MI300X-OAM"},
    {0x74a2, 0x74a2, "AMD Instinct MI308X", .type = "AMD-Instinct-MI308X-OAM"},
    {0x74a5, 0x74a5, "AMD Instinct MI325X", .type = "AMD-Instinct-MI325X-OAM"},
    {0x75a0, 0x75a0, "AMD Instinct MI350X", .type = "AMD-Instinct-MI350X-OAM"},
    {0x75a3, 0x75a3, "AMD Instinct MI355X", .type = "AMD-Instinct-MI355X-OAM"},
    {0},
};

static const tg_model intel_models[] = {
    {0x0bd5, 0x0bd5, "Intel Data Center GPU Max 1550", .type = "Intel-GPU-Max-1550", .cores = 2},
    {0x0bda, 0x0bda, "Intel Data Center GPU Max 1100", .type = "Intel-GPU-Max-1100"},
    {0x56c0, 0x56c0, "Intel Data Center GPU Flex 170", .type = "Intel-GPU-Flex-170"},
    {0x56c1, 0x56c1, "Intel Data Center GPU Flex 140", .type = "Intel-GPU-Flex-140"},
    {0},
};

static const tg_model musa_models[] = {
    {0x0201, 0x0201, "MTT S80", .type = "S80"},
    {0x0222, 0x0222, "MTT S3000", .type = "S3000"},
    {0x0300, 0x03fe, .name = NULL},
    {0x0400, 0x0400, "MTT S5000", .type = "S5000"},
    {0},
};

// These are physical cores.
static const tg_model neuron_models[] = {
    {0x7064, 0x7067, "AWS Inferentia", .cores = 4},
    {0x7164, 0x7164, "AWS Trainium", .cores = 2},
    {0x7264, 0x7264, "AWS Inferentia2", .cores = 2},
    {0x7364, 0x7364, "AWS Trainium2", .cores = 8},
    {0},
};

static const tg_model tpu_models[] = {
    {0x0027, 0x0027, "Google TPU v3", .type = "TPU-V3"},
    {0x0056, 0x0056, .name = NULL},
    {0x005e, 0x005e, "Google TPU v4", .type = "TPU-V4"},
    {0x0062, 0x0062, "Google TPU v5p", .type = "TPU-V5P"},
    {0x0063, 0x0063, "Google TPU v5e", .type = "TPU-V5LITEPOD"},
    {0x006f, 0x006f, "Google TPU v6e", .type = "TPU-V6E"},
    {0x0076, 0x0076, "Google TPU 7x", .type = "TPU-V7X"},
    {0},
};

static const tg_model gaudi_models[] = {
    {0x1000, 0x1010, "Intel Gaudi", .type = "Intel-GAUDI"},
    {0x1020, 0x1020, "Intel Gaudi 2", .type = "Intel-GAUDI2"},
    {0x1060, 0x1060, "Intel Gaudi 3", .type = "Intel-GAUDI3"},
    {0},
};

static const tg_model ascend_models[] = {
    {0xd500, 0xd500, "Ascend 310P", .type = "Ascend310P"},
    {0xd801, 0xd801, "Ascend 910", .type = "Ascend910"},
    {0xd802, 0xd802, "Ascend 910B", .type = "Ascend910B"},
    {0},
};

// Trainium2's are logical cores, as they are by default.
static const tg_instance neuron_instances[] = {
    {"inf1.xlarge", 4}, {"inf1.2xlarge", 4}, {"inf1.6xlarge", 16}, {"inf1.24xlarge", 64},
    {"inf2.xlarge", 2}, {"inf2.8xlarge", 2}, {"inf2.24xlarge", 12}, {"inf2.48xlarge", 24},
    {"trn1.2xlarge", 2}, {"trn1.32xlarge", 32}, {"trn1n.32xlarge", 32},
    {"trn2.3xlarge", 4}, {"trn2.48xlarge", 64}, {"trn2n.48xlarge", 64}, {"trn2u.48xlarge", 64},
    {0},
};

const tg_vendor tg_vendors[] = {
    {"nvidia", "NVIDIA GPU", 0x10de, .takes_classes = true, .models = nvidia_models,
     .node = "/dev/nvidia", .control = "/dev/nvidiactl", .driver = "nvidia",
     .examine = tg_examine_nvidia, .resource = "GPU",
     .filters = {{{"CUDA_VISIBLE_DEVICES"},
                  TG_SYNTAX_UUIDS | TG_SYNTAX_ONE_KIND | TG_SYNTAX_ANY_TAIL,
                  .on_repeat = TG_HIDES_ALL}}},

    {"amd", "AMD GPU", 0x1002, .takes_classes = true, .models = amd_models,
     .control = "/dev/kfd", .driver = "amdgpu", .examine = tg_examine_amd, .resource = "GPU",
     .filters = {{{"ROCR_VISIBLE_DEVICES"}, .syntax = TG_SYNTAX_UUIDS},
                 {{"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"},
                  .syntax = TG_SYNTAX_UUIDS}},
     .written_filter = 1},

    {"intel", "Intel GPU", 0x8086, .takes_classes = true, .models = intel_models,
     .driver = "i915 or xe", .examine = tg_examine_intel, .resource = "GPU",
     .filters = {{{"ZE_AFFINITY_MASK"}, TG_SYNTAX_ANY_TAIL | TG_SYNTAX_EMPTY_IS_ALL,
                  .on_bad_entry = TG_IS_IGNORED, .on_repeat = TG_IS_IGNORED, .order = TG_ORDER_IGNORED},
                 {{"ONEAPI_DEVICE_SELECTOR"}, .syntax = TG_SYNTAX_SELECTOR}}},

    {"musa", "Moore Threads GPU", 0x1ed5, .takes_classes = true, .models = musa_models,
     .node = "/dev/mtgpu.", .driver = "mtgpu", .examine = tg_examine_musa, .resource = "GPU",
     .filters = {{.names = {"MUSA_VISIBLE_DEVICES"}}}},

    {"neuron", "AWS Neuron device", 0x1d0f, .takes_classes = false, .models = neuron_models,
     .node = "/dev/neuron", .driver = "neuron", .examine = tg_examine_neuron,
     .resource = "neuron_cores", .type = "aws-neuron-core", .amounts = TG_AMOUNTS_WHOLE,
     .filters = {{{"NEURON_RT_VISIBLE_CORES"}, TG_SYNTAX_RANGES, .on_bad_entry = TG_IS_ERROR,
                  .on_repeat = TG_IS_ERROR, .order = TG_ORDER_CONSECUTIVE}},
     .instances = neuron_instances},

    {"tpu", "Google TPU", 0x1ae0, .takes_classes = false, .models = tpu_models,
     .driver = "accel or vfio-pci", .examine = tg_examine_tpu,
     .resource = "TPU", .amounts = TG_AMOUNTS_DOUBLING, .aligns_groups = true,
     .bounds_process = true, .filters = {{.names = {"TPU_VISIBLE_CHIPS"}}}},

    {"gaudi", "Intel Gaudi", 0x1da3, .takes_classes = true, .models = gaudi_models,
     .driver = "habanalabs", .examine = tg_examine_gaudi,
     .resource = "HPU", .amounts = TG_AMOUNTS_WHOLE, .aligns_groups = true,
     .filters = {{{"HABANA_VISIBLE_MODULES"}, .on_bad_entry = TG_IS_IGNORED,
                  .on_repeat = TG_IS_ERROR}}},

    {"ascend", "Ascend NPU", 0x19e5, .takes_classes = false, .models = ascend_models,
     .node = "/dev/davinci", .driver = "Ascend", .resource = "NPU",
     .filters = {{{"ASCEND_RT_VISIBLE_DEVICES"}, TG_SYNTAX_NO_SPACES, .on_repeat = TG_IS_ERROR,
                  .order = TG_ORDER_RISING}}},
};
// clang-format on

const int tg_vendor_count = TG_COUNT_OF(tg_vendors);

const tg_vendor *tg_vendor_named(const char *name) {
    for (const tg_vendor *vendor = tg_vendors; vendor < tg_vendors + tg_vendor_count; vendor++) {
        if (strcasecmp(vendor->name, name) == 0) {
            return vendor;
        }
    }
    return NULL;
}

const tg_model *tg_vendor_model(const tg_vendor *vendor, unsigned device_id) {
    for (const tg_model *model = vendor->models; model->last; model++) {
        if (device_id >= model->first && device_id <= model->last) {
            return model;
        }
    }
    return NULL;
}

const tg_instance *tg_vendor_instance(const tg_vendor *vendor, const char *name) {
    for (const tg_instance *each = vendor->instances; each && each->name; each++) {
        if (strcasecmp(each->name, name) == 0) {
            return each;
        }
    }
    return NULL;
}

const char *tg_vendor_check_amount(const tg_vendor *vendor, double amount) {
    bool is_whole = isfinite(amount) && amount >= 0 && amount == floor(amount);
    switch (vendor->amounts) {
    case TG_AMOUNTS_DOUBLING:
        return amount == 1 || amount == 2 || amount == 4 || amount == 8 ? NULL : "1, 2, 4 or 8";
    case TG_AMOUNTS_WHOLE:
        return is_whole ? NULL : "a whole number from 0 up";
    default:
        return is_whole || (amount >= 0.0001 && amount < 1)
                   ? NULL
                   : "a whole number from 0 up, or a fraction from 0.0001 to 1";
    }
}
