// Cuts tiles into pieces that fit a core's cache and keep all threads busy, each a program of its
// own. For groups, that is local memory and compute units.
#include <math.h>

#include "base/integer.h"
#include "tile/passes.h"
#include "tile/passes/axes.h"
#include "tile/passes/formula.h"
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

enum {
    // A piece's tile takes this share of the cache, since a few are live together.
    CACHE_SHARES = 4,
    // A grid of fewer programs than this for each thread leaves some idle.
    PROGRAMS_PER_THREAD = 2,
    // A piece of less work is not worth waking a thread for.
    LEAST_PIECE_WORK = 1 << 19,
    LEAST_GROUP_WORK = 1 << 16,
    // Items that read less than this in a row waste the memory's bandwidth.
    GROUP_RUN_BYTES = 128,
    // These keep the pass linear.
    MAX_CUTS = 4,
    MAX_TRIALS = 32,
};

// A family of `units` equal parts, of which each piece takes `size`. The last may have fewer.
typedef struct cut {
    const tg_axis_families *families;
    int64_t wanted_pieces;
    int family;
    int64_t units;
    int64_t size;
    tg_value *piece; // The new program id.
} cut;

static int64_t bytes_of(const tg_value *value) {
    return tg_shape_elements(&value->shape) * tg_dtype_bytes(value->dtype);
}

// How many pieces of each program the threads would like.
static int64_t count_wanted_pieces(const tg_kernel *kernel, const tg_target *target) {
    double programs = 1;
    double work = tg_tile_work(kernel);
    TG_FOR_EACH (axis, &kernel->grid) {
        if (axis->extent == TG_DYNAMIC && !axis->is_ordered) {
            return 1;
        }
        *(axis->is_ordered ? &work : &programs) *= (double)tg_max(1, axis->extent);
    }
    bool has_groups = tg_target_has_groups(target);
    int workers = has_groups ? target->group.compute_units : tg_target_code_threads(target);
    double wanted = workers > 1 ? PROGRAMS_PER_THREAD * workers / programs : 1;
    double least_work = has_groups ? LEAST_GROUP_WORK : LEAST_PIECE_WORK;
    return (int64_t)fmax(1, fmin(ceil(wanted), work / least_work));
}

// Those that overflow the cache. If there are none and threads want pieces, the largest.
static tg_values tiles_to_cut(tg_arena *arena, const tg_kernel *kernel, const tg_target *target,
                              int64_t wanted_pieces) {
    tg_op_list ops = {0};
    tg_region_flatten(arena, &kernel->body, &ops);
    tg_values tiles = {0};
    int64_t largest = 0;
    TG_FOR_EACH (op, &ops) {
        TG_FOR_EACH (result, &(*op)->results) {
            if (!(*result)->is_ref) {
                TG_PUSH(arena, &tiles, *result);
                largest = tg_max(largest, bytes_of(*result));
            }
        }
    }
    int64_t limit = target->core_cache_bytes;
    limit = largest <= limit && wanted_pieces > 1 ? largest / 2 : limit;
    int kept = 0;
    TG_FOR_EACH (tile, &tiles) {
        if (bytes_of(*tile) > limit) {
            tiles.items[kept++] = *tile;
        }
    }
    tiles.count = kept;
    return tiles;
}

// Every piece repeats the ops that lack the family. That may at most double the work.
static int64_t least_size(const cut *c) {
    double total = 0;
    double repeated = 0;
    TG_FOR_EACH (item, &c->families->ops) {
        const tg_op *op = *item;
        double work = tg_op_work(op);
        total += work;
        // Loads are let off, since what every piece reads stays in a cache.
        if (work > 0 && op->code != TG_OP_LOAD &&
            tg_axes_find(c->families, c->family,
                         op->code == TG_OP_STORE ? tg_op_accessed(op) : op->results.items[0]) ==
                TG_NO_AXIS) {
            repeated += work;
        }
    }
    return repeated > 0 ? 1 + (int64_t)((double)c->units * repeated / (total + repeated)) : 1;
}

// Pieces are whole vectors, where a unit is less than one, and matrix instructions still fit them.
static int64_t choose_grain(const cut *c, const tg_value *tile, int axis, const tg_target *target) {
    int64_t run_bytes = bytes_of(tile) / c->units;
    for (int outer = 0; outer < axis; outer++) {
        run_bytes /= tile->shape.extents[outer];
    }
    int64_t grain = tg_ceil_div(
        tg_target_has_groups(target) ? GROUP_RUN_BYTES : target->vector_bytes, run_bytes);
    TG_FOR_EACH (op, &c->families->ops) {
        if ((*op)->code == TG_OP_DOT && tg_tile_takes_matrix(*op, target)) {
            return tg_round_up(grain, TG_MATRIX_SIDE);
        }
    }
    return grain;
}

static int64_t choose_size(const cut *c, const tg_value *tile, int axis, const tg_target *target) {
    int64_t unit_bytes = bytes_of(tile) / c->units;
    int64_t wanted = c->units / c->wanted_pieces;
    if (bytes_of(tile) > target->core_cache_bytes) {
        wanted = tg_min(wanted, target->core_cache_bytes / CACHE_SHARES / unit_bytes);
    }

    int64_t grain = choose_grain(c, tile, axis, target);
    int64_t least = tg_round_up(least_size(c), grain);
    wanted = tg_max(least, wanted / grain * grain);

    // Equal pieces need no masks.
    for (int64_t size = wanted; size >= least && 2 * size > wanted; size -= grain) {
        if (c->units % size == 0) {
            return size;
        }
    }
    return wanted;
}

// Tries the outer axes of each tile first, so that pieces are contiguous.
static bool find_cut(const tg_values *tiles, const tg_target *target, cut *c) {
    int trials = 0;
    TG_FOR_EACH (tile, tiles) {
        for (int axis = 0; axis < (*tile)->shape.rank && trials < MAX_TRIALS; axis++, trials++) {
            c->family = tg_axes_family(c->families, *tile, axis);
            c->units = tg_axes_units(c->families, c->family);
            c->size = c->units > 1 ? choose_size(c, *tile, axis, target) : 1;
            if (c->size < c->units) {
                return true;
            }
        }
    }
    return false;
}

// Where the piece of an old tile lies.
typedef struct piece {
    tg_shape shape;
    int axis; // Or TG_NO_AXIS if each program has all of the tile.
    int64_t whole_extent;
} piece;

static piece piece_of(const cut *c, const tg_value *old) {
    piece p = {old->shape, tg_axes_find(c->families, c->family, old), 0};
    if (p.axis != TG_NO_AXIS) {
        p.whole_extent = p.shape.extents[p.axis];
        p.shape.extents[p.axis] = p.whole_extent / c->units * c->size;
    }
    return p;
}

static tg_value *start_of(tg_builder *b, const cut *c, const piece *p) {
    return multiply(b, c->piece, tg_tile_index(b, p->shape.extents[p->axis]));
}

static tg_value *coordinates(tg_builder *b, const cut *c, const piece *p, tg_dtype dtype) {
    tg_value *start = tg_tile_cast(b, start_of(b, c, p), dtype);
    return add(b, tg_tile_iota(b, dtype, p->shape, p->axis), start);
}

static tg_access cut_access(tg_builder *b, const cut *c, const piece *p, tg_access access) {
    for (int axis = 0; axis < access.ref->shape.rank; axis++) {
        if (access.axes[axis] == p->axis) {
            access.indices[axis] = add(b, access.indices[axis], start_of(b, c, p));
        }
    }
    if (c->units % c->size != 0) {
        tg_value *position = coordinates(b, c, p, TG_I64);
        tg_value *inside = tg_tile_binary(b, TG_LT, position, tg_tile_index(b, p->whole_extent));
        access.mask = access.mask ? tg_tile_binary(b, TG_AND, access.mask, inside) : inside;
    }
    return access;
}

static void cut_op(tg_rewriter *rewriter, const tg_op *op) {
    tg_builder *b = rewriter->builder;
    const cut *c = rewriter->context;
    piece p = {.axis = TG_NO_AXIS};
    if (op->code == TG_OP_STORE) {
        p = piece_of(c, tg_op_accessed(rewriter->original));
    } else if (tg_opcode_describe(op->code)->has_result && !op->results.items[0]->is_ref) {
        p = piece_of(c, op->results.items[0]);
    }

    if (p.axis == TG_NO_AXIS) {
        tg_rewrite_keep(rewriter, op);
    } else if (op->code == TG_OP_STORE) {
        tg_tile_store(b, cut_access(b, c, &p, tg_op_access(op)));
    } else if (op->code == TG_OP_LOAD) {
        tg_value *loaded = tg_tile_load(b, cut_access(b, c, &p, tg_op_access(op)), p.shape);
        tg_rewrite_replace(rewriter, op, &loaded);
    } else {
        tg_type type = {.dtype = op->results.items[0]->dtype, .shape = p.shape};
        tg_value *result = op->code == TG_OP_IOTA && op->attributes.number == p.axis
                               ? coordinates(b, c, &p, type.dtype)
                               : tg_tile_append(b, op->code, op->operands.items, op->operands.count,
                                                &op->attributes, &type);
        tg_rewrite_replace(rewriter, op, &result);
    }
}

static tg_kernel *apply(tg_arena *arena, const tg_kernel *kernel, cut *c) {
    tg_rewriter rewriter = tg_rewrite_begin(arena, kernel, cut_op, c);
    tg_grid_axis axis = {.extent = tg_ceil_div(c->units, c->size)};
    c->piece = tg_tile_program_id(rewriter.builder, tg_tile_declare_axis(rewriter.builder, axis));
    tg_rewrite_region(&rewriter, &kernel->body, NULL);
    // The next analysis needs the new starts of a load and its store to be one value.
    return tg_tile_remove_dead(arena, tg_tile_merge_repeats(arena, rewriter.builder->kernel));
}

tg_kernel *tg_tile_split(tg_arena *arena, tg_kernel *kernel, const tg_target *target) {
    for (int cuts = 0; cuts < MAX_CUTS; cuts++) {
        int64_t wanted_pieces = count_wanted_pieces(kernel, target);
        tg_values tiles = tiles_to_cut(arena, kernel, target, wanted_pieces);
        if (tiles.count == 0) {
            break;
        }
        tg_axis_families families = tg_axes_analyse(arena, kernel);
        cut c = {.families = &families, .wanted_pieces = wanted_pieces};
        if (!find_cut(&tiles, target, &c)) {
            break;
        }
        kernel = apply(arena, kernel, &c);
    }
    return kernel;
}
