// Runs the passes in order.
#include "tile/passes.h"
#include "tile/passes/list.h"

typedef tg_kernel *pass(tg_arena *arena, const tg_kernel *kernel);

static pass *const simplifications[] = {
    tg_tile_count_loops, tg_tile_fold,          tg_tile_merge_repeats,
    tg_tile_use_bounds,  tg_tile_screen_checks,
};

static pass *const cleanups[] = {
    tg_tile_fold,
    tg_tile_merge_repeats,
    tg_tile_remove_dead,
    tg_tile_find_parallel,
};

static tg_kernel *checked(tg_arena *arena, tg_kernel *kernel, bool verify) {
    if (verify) {
        tg_tile_verify(arena, kernel);
    }
    return kernel;
}

tg_kernel *tg_tile_lower(tg_arena *arena, const tg_kernel *kernel, const tg_target *target,
                         bool verify) {
    tg_tile_verify(arena, kernel);
    tg_kernel *lowered = checked(arena, tg_tile_expand_memory(arena, kernel), verify);
    for (int i = 0; i < TG_COUNT_OF(simplifications); i++) {
        lowered = checked(arena, simplifications[i](arena, lowered), verify);
    }
    lowered = checked(arena, tg_tile_widen_halves(arena, lowered, target), verify);
    lowered = checked(arena, tg_tile_reduce_thin_dots(arena, lowered), verify);
    lowered = checked(arena, tg_tile_expand_functions(arena, lowered, target), verify);
    for (int i = 0; i < TG_COUNT_OF(cleanups); i++) {
        lowered = checked(arena, cleanups[i](arena, lowered), verify);
    }
    return checked(arena, tg_tile_split(arena, lowered, target), verify);
}
