#include "device/target.h"

#include "base/integer.h"

// Larger groups leave each work-item too few registers, and a unit too few groups to hide a
// barrier.
enum {
    LARGEST_USEFUL_GROUP = 256
};

static uint32_t matrix_bit(const tg_device_description *description, tg_feature feature,
                           tg_dtype dtype) {
    return description->features & feature ? 1U << dtype : 0;
}

int64_t tg_target_item_sums(const tg_target *target, tg_dtype dtype) {
    int64_t fitting = target->group.item_registers / (tg_dtype_bytes(dtype) == 8 ? 4 : 2);
    int64_t sums = 1;
    while (2 * sums <= fitting) {
        sums *= 2;
    }
    return sums;
}

int tg_target_product_items(const tg_target *target, tg_dtype dtype, int64_t sums) {
    enum {
        ENOUGH_MULTIPLES = 4, // Of the size that groups like, to hide the wait for memory.
        LEAST_SHARE = 4,      // But an item keeps at least this fraction of the sums that it could.
    };

    int64_t each = tg_target_item_sums(target, dtype);
    int64_t items = 1;
    while (2 * items <= target->group.size &&
           (items * each < sums || items < tg_min(target->group.multiple, sums) ||
            (items < (int64_t)ENOUGH_MULTIPLES * target->group.multiple &&
             2 * items * each <= LEAST_SHARE * sums))) {
        items *= 2;
    }
    return (int)items;
}

tg_target tg_target_of_description(const tg_device_description *description, int threads) {
    tg_group_limits group = {
        .dialect = description->dialect,
        .size = (int)tg_min(description->max_group_size, LARGEST_USEFUL_GROUP),
        .multiple = description->group_multiple,
        .item_registers = description->item_registers,
        .compute_units = description->compute_units,
        .local_bytes = description->local_bytes,
        .parameter_bytes = description->max_parameter_bytes,
        .has_f64 = description->features & TG_FEATURE_F64,
        .has_wide_atomics = description->features & TG_FEATURE_WIDE_ATOMICS,
        .loops_over_items = description->features & TG_FEATURE_ITEM_LOOPS,
        .matrix_dtypes = matrix_bit(description, TG_FEATURE_MATRIX_F16, TG_F16) |
                         matrix_bit(description, TG_FEATURE_MATRIX_BF16, TG_BF16) |
                         matrix_bit(description, TG_FEATURE_MATRIX_TF32, TG_F32),
    };
    return (tg_target){
        .group = group,
        .vector_bytes = description->vector_bytes,
        .vector_registers = description->item_registers * 4 / description->vector_bytes,
        .converts_f16 = group.dialect == TG_DIALECT_OPENCL || group.dialect == TG_DIALECT_CUDA,
        .has_exponentials = group.dialect == TG_DIALECT_CUDA,
        .near_cache_bytes = description->local_bytes,
        .core_cache_bytes = description->local_bytes,
        .threads = threads,
    };
}
