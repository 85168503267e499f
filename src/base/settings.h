// Everything that the environment decides. It is read once, at the first use.
#ifndef TG_BASE_SETTINGS_H
#define TG_BASE_SETTINGS_H

#include <stdbool.h>

#include "base/log.h"

enum {
    TG_MAX_THREADS = 256,
    TG_MAX_DEVICE_NAMES = 64,
    TG_MAX_DRIVER_NAME = 15,
};

typedef enum tg_cluster_mode {
    TG_CLUSTER_AUTO, // Where it pays.
    TG_CLUSTER_ALL,  // Every supported op.
} tg_cluster_mode;

// What the operands of products are rounded to.
typedef enum tg_precision {
    TG_PRECISION_NONE,
    TG_PRECISION_BFLOAT16,
    TG_PRECISION_FLOAT16,
} tg_precision;

// Ends with NULL.
extern const char *const tg_precision_names[];

// A driver, or with an ordinal one of its devices.
typedef struct tg_device_name {
    char driver[TG_MAX_DRIVER_NAME + 1];
    int ordinal; // Negative if there is none.
} tg_device_name;

// Reads a name like "cpu" or "CPU:0", and the spaces around it. Gives what follows, or NULL.
const char *tg_settings_parse_device(const char *text, tg_device_name *out_name);

typedef struct tg_device_choice {
    bool is_gpu; // Then there are no names.
    int count;
    tg_device_name names[TG_MAX_DEVICE_NAMES];
} tg_device_choice;

#define TG_DEVICE_CHOICE_FORMS "none, gpu, or a list of drivers or device ids, like cpu or cpu:0"

// TEGULA_TELEMETRY, and for the rest that with the member's name after it.
typedef struct tg_telemetry_options {
    bool enabled;
    const char *log_path;
    int buffer_size; // In events.
    int flush_interval_ms;
    bool include_stack_trace;
} tg_telemetry_options;

// An empty variable counts as unset.
typedef struct tg_settings {
    bool disable;              // TEGULA_DISABLE
    bool strict;               // TEGULA_STRICT
    tg_cluster_mode cluster;   // TEGULA_CLUSTER
    tg_precision precision;    // TEGULA_MIXED_PRECISION
    tg_log_level log;          // TEGULA_LOG
    int threads;               // TEGULA_NUM_THREADS, or 0.
    int openmp_threads;        // OMP_NUM_THREADS, or 0.
    int peer_timeout;          // TEGULA_PEER_TIMEOUT
    const char *target;        // TEGULA_TARGET, or NULL. The CPU's driver knows the names.
    const char *compiler;      // TEGULA_CC, or NULL.
    const char *cache_dir;     // TEGULA_CACHE_DIR or its default. NULL for a user with no home.
    const char *temporary_dir; // TMPDIR, or NULL.
    const char *driver_path;   // TEGULA_DRIVER_PATH, or NULL.
    tg_device_choice devices;  // TEGULA_DEVICES
    bool check_numerics;       // TEGULA_CHECK_NUMERICS
    bool check_kernels;        // TEGULA_CHECK_KERNELS
    const char *dump_dir;      // TEGULA_DUMP_DIR, or NULL.
    tg_telemetry_options telemetry;
} tg_settings;

// Fails, on every call, if a variable cannot be understood. The message names it and the accepted
// forms, and `*out_settings` is still set, with the default in that variable's place.
TG_MUST_USE tg_status tg_settings_get(const tg_settings **out_settings);

// TEGULA_SYSROOT as it is now, or "". It stands apart because a process may look at its hardware
// before it sets the other variables.
const char *tg_settings_sysroot(void);

#endif
