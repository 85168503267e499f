// Refuses kernels for groups in a build that has no emitter for them.
#include "emit/gpu.h"

__attribute__((weak)) tg_gpu_source tg_emit_gpu(tg_arena *arena, const tg_kernel *kernel,
                                                const tg_target *target) {
    (void)kernel;
    (void)target;
    tg_arena_fail(arena, TG_UNIMPLEMENTED, "there is no emitter for groups");
}
