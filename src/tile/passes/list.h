// The passes of `tg_tile_lower`, in its order. Each leaves what the ones before it promise.
#ifndef TG_TILE_PASSES_LIST_H
#define TG_TILE_PASSES_LIST_H

#include "device/target.h"
#include "tile/ir.h"

// Copies, semaphores and arithmetic atomics on 16-bit floats become simpler accesses.
tg_kernel *tg_tile_expand_memory(tg_arena *arena, const tg_kernel *kernel);

// A `while` that counts becomes a `for`, whose counters become functions of its index.
tg_kernel *tg_tile_count_loops(tg_arena *arena, const tg_kernel *kernel);

// Removes the comparisons, views and tests of range that the bounds of integers make needless.
tg_kernel *tg_tile_use_bounds(tg_arena *arena, const tg_kernel *kernel);

// A check of a tile looks for its first false element only once it knows that there is one.
tg_kernel *tg_tile_screen_checks(tg_arena *arena, const tg_kernel *kernel);

// Arithmetic on f16 and bf16 goes through f32, and a dot's operands get one dtype. The only
// casts of halves that stay are between f16 and f32, if the target converts those.
tg_kernel *tg_tile_widen_halves(tg_arena *arena, const tg_kernel *kernel, const tg_target *target);

// Products of a matrix and a vector become reductions.
tg_kernel *tg_tile_reduce_thin_dots(tg_arena *arena, const tg_kernel *kernel);

// Functions that no machine has an instruction for, and saturating casts, become formulas.
tg_kernel *tg_tile_expand_functions(tg_arena *arena, const tg_kernel *kernel,
                                    const tg_target *target);

tg_kernel *tg_tile_fold(tg_arena *arena, const tg_kernel *kernel);
tg_kernel *tg_tile_merge_repeats(tg_arena *arena, const tg_kernel *kernel);
tg_kernel *tg_tile_remove_dead(tg_arena *arena, const tg_kernel *kernel);

// Makes parallel each ordered grid axis whose steps provably do not depend on each other.
tg_kernel *tg_tile_find_parallel(tg_arena *arena, const tg_kernel *kernel);

// Cuts tiles that overflow a core's cache, or that leave threads without work, into pieces along
// new parallel grid axes, where that is provably safe. Gives `kernel` itself if it cuts nothing.
tg_kernel *tg_tile_split(tg_arena *arena, tg_kernel *kernel, const tg_target *target);

// The op's own part of `tg_tile_work`. Ops that only move elements are counted in their users.
double tg_op_work(const tg_op *op);

#endif
