// Everything that the environment decides. It is read once, at the first use.
#ifndef TG_BASE_SETTINGS_H
#define TG_BASE_SETTINGS_H

#include <stdbool.h>

#include "base/log.h"

enum {
    TG_MAX_THREADS = 256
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

// An empty variable counts as unset.
typedef struct tg_settings {
    bool disable;              // TEGULA_DISABLE
    bool strict;               // TEGULA_STRICT
    tg_cluster_mode cluster;   // TEGULA_CLUSTER
    tg_precision precision;    // TEGULA_MIXED_PRECISION
    tg_log_level log;          // TEGULA_LOG
    int threads;               // TEGULA_NUM_THREADS, or 0.
    int openmp_threads;        // OMP_NUM_THREADS, or 0.
    const char *compiler;      // TEGULA_CC, or NULL.
    const char *cache_dir;     // TEGULA_CACHE_DIR or its default. NULL for a user with no home.
    const char *temporary_dir; // TMPDIR, or NULL.
} tg_settings;

// Fails, on every call, if a variable cannot be understood. The message names it and the accepted
// forms, and `*out_settings` is still set, with the default in that variable's place.
TG_MUST_USE tg_status tg_settings_get(const tg_settings **out_settings);

#endif
