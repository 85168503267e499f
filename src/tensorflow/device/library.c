// A library of its own, since TensorFlow takes from each library one optimizer, for one type of
// device. It is loaded only for device mode.
#include "tensorflow/device/platform.h"
#include "tensorflow/plugin.h"

void SE_InitPlugin(SE_PlatformRegistrationParams *parameters, TF_Status *status) {
    (void)status;
    tg_platform_describe(parameters);
}

void TF_InitGraph(TP_OptimizerRegistrationParams *parameters, TF_Status *status) {
    (void)status;
    tg_plugin_describe_device_optimizer(parameters);
}
