// The plugin's entry points: those that TensorFlow calls, and the rest for tegula.tensorflow.
#ifndef TG_TENSORFLOW_PLUGIN_H
#define TG_TENSORFLOW_PLUGIN_H

#include "tensorflow/abi.h"

// Both may be called more than once, for TensorFlow tells libraries apart by path.
void TF_InitKernel(void);
void TF_InitGraph(TP_OptimizerRegistrationParams *parameters, TF_Status *status);

// For the TF_InitGraph of device mode's library.
void tg_plugin_describe_device_optimizer(TP_OptimizerRegistrationParams *parameters);

// Loads the plugin into TensorFlow, unless it is there. Fails only for a variable that cannot be
// understood. If the plugin has to stay off it warns, once, unless the user asked for that.
TG_MUST_USE tg_status tg_plugin_attach(bool *out_is_on);

// Whether TEGULA_DEVICES asks for device mode.
bool tg_plugin_wants_devices(void);

// Then turns device mode on, unless `is_too_late` for TensorFlow to take a device. If that cannot
// be it warns, once, or with TEGULA_STRICT fails.
TG_MUST_USE tg_status tg_plugin_attach_devices(bool is_too_late);

// Whether it stays off because another copy of Tegula was loaded first.
bool tg_plugin_is_second_copy(void);

// Stays off, with the one warning, for a cause that the caller has found.
void tg_plugin_decline(const char *cause);

// For the graphs that TensorFlow optimizes from now on. A plugin starts enabled.
void tg_plugin_set_enabled(bool is_enabled);

// Whether it wants to see the graphs that are too small for TensorFlow to optimize.
bool tg_plugin_takes_small_graphs(void);

#endif
