// Turns lowered tile IR into source for a device on which a program is a group of work-items.
#ifndef TG_EMIT_GPU_H
#define TG_EMIT_GPU_H

#include "device/target.h"
#include "tile/ir.h"

// A record of a print, or of a check that failed.
typedef struct tg_gpu_report {
    int64_t launch; // The argument of that name.
    int64_t point;  // Of the grid's parallel axes.
    int64_t site;
    tg_scalar values[16];
} tg_gpu_report;

enum {
    TG_GPU_FAILURES = 64,
    TG_GPU_PRINTS = 4096,
};

// The counts start at zero, and go on counting the records that no longer fit. A group that fails a
// check writes one record, for its first false element, and ends. Its prints are in their order.
typedef struct tg_gpu_reports {
    uint32_t failure_count;
    uint32_t print_count;
    tg_gpu_report failures[TG_GPU_FAILURES];
    tg_gpu_report prints[TG_GPU_PRINTS];
} tg_gpu_reports;

// A launch has any number of groups, from 1 on. Group g runs points g, g + groups and so on of the
// grid's parallel axes, numbered in row-major order, each through all of the ordered axes.
//
// Its buffers are the kernel's; then `spill_bytes` for each group, unless that is 0; then a
// tg_gpu_reports if there are sites. Its arguments are the kernel's, and then the number of points,
// the number of groups, and a number for the launch. With `has_arguments_in_memory`, all those are
// instead in one more buffer.
typedef struct tg_gpu_source {
    const char *text; // As tegula/driver.h describes the target's dialect.
    int group_size;
    int64_t spill_bytes; // Of tiles for which local memory has no room. A multiple of 256.
    bool has_arguments_in_memory;
    // The check and print ops, by site number. The reported values are the op's operands, less a
    // check's condition.
    tg_op_list sites;
} tg_gpu_source;

// `kernel` is a result of `tg_tile_lower`. Runs inside an arena run, which fails with
// TG_UNIMPLEMENTED for what the device lacks, such as f64.
tg_gpu_source tg_emit_gpu(tg_arena *arena, const tg_kernel *kernel, const tg_target *target);

#endif
