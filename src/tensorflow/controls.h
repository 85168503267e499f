// What the user has chosen for the process, and for one session in its ConfigProto.
#ifndef TG_TENSORFLOW_CONTROLS_H
#define TG_TENSORFLOW_CONTROLS_H

#include <stddef.h>

#include "base/status.h"
#include "device/device.h"
#include "graph/options.h"

// The process's choices at this moment.
tg_graph_options tg_controls_options(void);

// The same for work on a device, or with NULL on the host. It has TensorFlow's choice of TF32.
tg_graph_options tg_controls_options_on(const tg_device *device);

// Gives "CPU:0" for "/job:localhost/replica:0/task:0/device:CPU:0", and likewise in this process's
// task of a distributed job. NULL for a device of another process, which may lack Tegula.
const char *tg_controls_local_device(const char *name);

// What a ConfigProto holds for Tegula's kernels.
typedef struct tg_session_controls {
    uint32_t disabled_patterns; // Besides the process's.
    int threads;                // Its intra-op threads, or 0 if it does not say.
} tg_session_controls;

TG_MUST_USE tg_status tg_controls_read_config(const char *config, size_t size,
                                              tg_session_controls *out_controls);

// The rest is for tegula.tensorflow.

// Names this process's task in a distributed job.
TG_MUST_USE tg_status tg_controls_set_task(const char *job, int task);

// NULL past the last.
const char *tg_controls_pattern_name(int pattern);

// Takes names between commas, in any case. "all" sets every bit, also those that have no name.
TG_MUST_USE tg_status tg_controls_parse_patterns(const char *text, size_t size,
                                                 uint32_t *out_patterns);

uint32_t tg_controls_disabled_patterns(void);
void tg_controls_set_disabled_patterns(uint32_t patterns);

// By the names that TEGULA_MIXED_PRECISION takes.
const char *tg_controls_precision(void);
TG_MUST_USE tg_status tg_controls_set_precision(const char *name, size_t size);

#endif
