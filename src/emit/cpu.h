// Turns lowered tile IR into header-free C with explicit vectors.
#ifndef TG_EMIT_CPU_H
#define TG_EMIT_CPU_H

#include "device/target.h"
#include "tile/ir.h"

typedef struct tg_cpu_source {
    // Defines the function of device/cpu/entry.h. Compile it as GNU C for the target's instruction
    // set, with -fwrapv, -fno-strict-aliasing, -ffp-contract=off and -fno-math-errno; link libm.
    const char *text;
    int64_t workspace_bytes;
    // The check and print ops, by the site number that the code reports. The reported values are
    // the op's operands, less a check's condition.
    tg_op_list sites;
} tg_cpu_source;

// `kernel` is a result of `tg_tile_lower`. Runs inside an arena run.
tg_cpu_source tg_emit_cpu(tg_arena *arena, const tg_kernel *kernel, const tg_target *target);

#endif
