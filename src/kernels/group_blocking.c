#include "kernels/group_blocking.h"

#include "base/integer.h"

enum {
    LONGEST_SIDE = 128,
    LEAST_ROWS = 4,
    LEAST_COLUMNS = 8,
    LEAST_CHUNK = 8,
    LONGEST_CHUNK = 64,
    LONGEST_ATTENTION_SIDE = 64,
    LARGEST_STAGE = 64 << 10,

    // What bringing an element to the multipliers costs, in multiply-adds.
    STAGING_COST = 24,
    MATRIX_STAGING_COST = 96,

    USUAL_UNKNOWN = 32, // Stands in for the unknown factor of an extent, mostly a batch size.
    USUAL_ROWS = 64,    // At least so many are assumed where their number is unknown.
    USUAL_COLUMNS = 1024,

    GROUPS_PER_UNIT = 2, // One multiplies while the other waits for memory.
    LEAST_PART = 256,
};

static int64_t guess(tg_size extent, int64_t least) {
    int64_t estimate = tg_max(1, tg_min(tg_size_estimate(extent), INT32_MAX));
    return tg_size_is_constant(extent, NULL) ? estimate : tg_max(estimate * USUAL_UNKNOWN, least);
}

// That a group can keep in registers.
static int64_t most_sums(const tg_target *target, tg_dtype dtype) {
    return tg_min(target->group.size * tg_target_item_sums(target, dtype),
                  (int64_t)LONGEST_SIDE * LONGEST_SIDE);
}

int64_t tg_group_least_side(const tg_target *target, tg_dtype dtype) {
    return tg_target_has_matrix(target, dtype) ? TG_MATRIX_SIDE : 1;
}

bool tg_group_reads_ahead(const tg_target *target) {
    return target->group.size > 1 && tg_target_has_short_vectors(target);
}

bool tg_group_fills(int64_t length, tg_size extent) {
    int64_t known = 0;
    return tg_size_is_constant(extent, &known) && 3 * tg_round_up(known, length) <= 4 * known;
}

static double count_blocks(const tg_product_sizes *product, tg_group_block block) {
    return (double)guess(product->batches, 1) *
           (double)tg_ceil_div(guess(product->rows, USUAL_ROWS), block.rows) *
           (double)tg_ceil_div(guess(product->columns, USUAL_COLUMNS), block.columns);
}

// The block that `units` finish soonest. Small ones waste less at the edges and leave fewer units
// idle, but stage each element more often.
static tg_group_block choose_sides(const tg_target *target, const tg_product_sizes *product,
                                   int units) {
    int64_t least = tg_group_least_side(target, product->dtype);
    int64_t staging = least > 1 ? MATRIX_STAGING_COST : STAGING_COST;
    int64_t sums = most_sums(target, product->dtype);
    tg_group_block first = {tg_max(least, LEAST_ROWS), tg_max(least, LEAST_COLUMNS), 0};
    tg_group_block best = first;
    double best_time = 0;
    for (tg_group_block block = first; block.rows <= LONGEST_SIDE; block.rows *= 2) {
        for (block.columns = first.columns;
             block.columns <= LONGEST_SIDE && block.rows * block.columns <= sums;
             block.columns *= 2) {
            // The last round leaves half of the units idle, on average.
            double each = count_blocks(product, block) / units;
            double rounds = each < 1 ? 1 : each + 0.5 * (units - 1) / units;
            double time = rounds * (double)(block.rows * block.columns +
                                            staging * (block.rows + block.columns));
            if (best_time == 0 || time < best_time) {
                best = block;
                best_time = time;
            }
        }
    }
    return best;
}

// Halves are staged as f32 unless matrix instructions take them.
static int64_t staged_bytes(const tg_target *target, tg_dtype dtype) {
    return tg_max(tg_dtype_bytes(dtype), tg_target_has_matrix(target, dtype) ? 2 : 4);
}

static int count_items(const tg_target *target, tg_dtype dtype, tg_group_block block) {
    return tg_target_product_items(target, dtype, block.rows * block.columns);
}

static int64_t choose_chunk(const tg_target *target, const tg_product_sizes *product,
                            tg_group_block block) {
    int64_t least = tg_max(tg_group_least_side(target, product->dtype), LEAST_CHUNK);
    int64_t room = tg_min(target->group.local_bytes * 3 / 4, LARGEST_STAGE);
    if (tg_group_reads_ahead(target)) {
        // The next chunk waits in about a tenth of the registers.
        int64_t items = count_items(target, product->dtype, block);
        room = tg_min(room, items * tg_ceil_div(3L * target->group.item_registers, 8));
    }
    int64_t bytes = staged_bytes(target, product->dtype);
    bool is_known = tg_size_is_constant(product->depth, NULL);
    int64_t chunk = LONGEST_CHUNK;
    while (chunk > least && ((block.rows + block.columns) * chunk * bytes > room ||
                             (is_known && !tg_group_fills(chunk, product->depth)))) {
        chunk /= 2;
    }
    return chunk;
}

// How much work there is for each unit cannot be told from extents that are all unknown.
static bool is_sized(const tg_product_sizes *product) {
    return tg_size_is_constant(product->columns, NULL);
}

tg_group_block tg_group_block_choose(const tg_target *target, const tg_product_sizes *product) {
    tg_group_block block =
        choose_sides(target, product, is_sized(product) ? target->group.compute_units : 1);
    block.depth = choose_chunk(target, product, block);
    return block;
}

static int64_t attention_side(tg_size extent, int64_t least) {
    int64_t side = LONGEST_ATTENTION_SIDE;
    while (side > least && side / 2 >= guess(extent, LONGEST_ATTENTION_SIDE)) {
        side /= 2;
    }
    return side;
}

// Both the scores and the output are sums in registers, and the weights pass through local memory.
tg_group_block tg_group_block_of_attention(const tg_target *target,
                                           const tg_product_sizes *product) {
    int64_t least = tg_group_least_side(target, product->dtype);
    int64_t least_rows = tg_max(least, LEAST_ROWS);
    int64_t least_keys = tg_max(least, LEAST_CHUNK);
    int64_t sums = most_sums(target, product->dtype);
    int64_t room = target->group.local_bytes / 4 / staged_bytes(target, product->dtype);
    tg_group_block block = {attention_side(product->rows, least_rows),
                            tg_size_estimate(product->columns),
                            attention_side(product->depth, least_keys)};
    while (block.rows > least_rows && block.rows * (block.columns + block.depth) > sums) {
        block.rows /= 2;
    }
    // The items are as many as the output needs, so the scores of a wide head must be few.
    int64_t held =
        count_items(target, product->dtype, block) * tg_target_item_sums(target, product->dtype);
    room = tg_min(tg_min(room, sums), tg_max(held - block.rows * block.columns, held / 4));
    while (block.depth > least_keys && block.rows * block.depth > room) {
        block.depth /= 2;
    }
    return block;
}

// The gradients of the keys and values stay in registers, beside the sums of three more products.
tg_group_block tg_group_block_of_attention_gradient(const tg_target *target, tg_dtype dtype,
                                                    int64_t widths) {
    int64_t least = tg_max(tg_group_least_side(target, dtype), LEAST_CHUNK);
    int64_t side = LONGEST_ATTENTION_SIDE;
    while (side > least && 4 * side * widths > most_sums(target, dtype)) {
        side /= 2;
    }
    return (tg_group_block){.rows = tg_max(least, side / 2), .depth = side};
}

static tg_size constant_like(tg_size size, int64_t value) {
    return tg_size_plus(tg_size_times(size, 0), value);
}

static tg_size count_tiles(tg_size extent, int64_t length) {
    return tg_size_ceil_div(extent, constant_like(extent, length));
}

tg_size tg_kernels_group_parts(const tg_target *target, const tg_product_sizes *product) {
    tg_size one = constant_like(product->depth, 1);
    tg_group_block block = choose_sides(target, product, 1);
    int64_t units = target->group.compute_units;
    if (tg_group_reads_ahead(target)) {
        // It takes several small groups to keep as many loads on their way as a whole one does.
        units *= target->group.size / count_items(target, product->dtype, block);
    }
    if (!is_sized(product) || count_blocks(product, block) >= (double)units ||
        guess(product->depth, 0) < 2L * LEAST_PART) {
        return one;
    }
    tg_size blocks =
        tg_size_mul(tg_size_mul(product->batches, count_tiles(product->rows, block.rows)),
                    count_tiles(product->columns, block.columns));
    tg_size wanted =
        tg_size_div(constant_like(one, GROUPS_PER_UNIT * units), tg_size_max(blocks, one));
    return tg_size_max(
        one, tg_size_min(wanted, tg_size_div(product->depth, constant_like(one, LEAST_PART))));
}
