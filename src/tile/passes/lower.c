// Runs the passes in order.
#include "tile/passes.h"
#include "tile/passes/list.h"

static tg_kernel *(*const passes[])(tg_arena *arena, const tg_kernel *kernel) = {
    tg_tile_expand_memory, tg_tile_count_loops,      tg_tile_fold,
    tg_tile_merge_repeats, tg_tile_use_bounds,       tg_tile_screen_checks,
    tg_tile_widen_halves,  tg_tile_reduce_thin_dots, tg_tile_expand_functions,
    tg_tile_fold,          tg_tile_merge_repeats,    tg_tile_remove_dead,
    tg_tile_find_parallel,
};

tg_kernel *tg_tile_lower(tg_arena *arena, const tg_kernel *kernel, const tg_target *target,
                         bool verify) {
    tg_tile_verify(arena, kernel);
    tg_kernel *lowered = NULL;
    for (int i = 0; i < TG_COUNT_OF(passes); i++) {
        lowered = passes[i](arena, lowered ? lowered : kernel);
        if (verify) {
            tg_tile_verify(arena, lowered);
        }
    }
    lowered = tg_tile_split(arena, lowered, target);
    if (verify) {
        tg_tile_verify(arena, lowered);
    }
    return lowered;
}
