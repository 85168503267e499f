// What generators and emitters know about the machine that a kernel is for.
#ifndef TG_DEVICE_TARGET_H
#define TG_DEVICE_TARGET_H

#include <stdbool.h>
#include <stdint.h>

#include "base/dtype.h"
#include "tegula/driver.h"

enum {
    TG_CACHE_LINE = 64,
    // Matrix instructions take a dot whose three extents are multiples of this.
    TG_MATRIX_SIDE = 16,
};

typedef enum tg_isa {
    TG_ISA_GENERIC, // Any 64-bit CPU, through the compiler's own lowering of 16-byte vectors.
    TG_ISA_SSE2,
    TG_ISA_AVX2,   // With FMA and F16C.
    TG_ISA_AVX512, // F, BW, DQ and VL.
    TG_ISA_NEON,
} tg_isa;

// A machine on which a program is a group of work-items that share local memory.
typedef struct tg_group_limits {
    tg_dialect dialect; // For the emitter alone.
    int size;           // The most work-items that a program should have. 0 on the host.
    int multiple;       // A hint: sizes are best multiples of this.
    int item_registers; // Of 4 bytes.
    int compute_units;
    int64_t local_bytes;
    int64_t parameter_bytes;
    bool has_f64;
    bool has_wide_atomics;
    bool loops_over_items;  // For the emitter alone.
    uint32_t matrix_dtypes; // A bit for each dtype whose products take matrix instructions.
    bool allows_tf32;       // Those for f32 round their operands, so a user must allow them.
} tg_group_limits;

typedef struct tg_target {
    struct tg_device *device; // For the runtime alone. NULL for the host.
    tg_group_limits group;
    tg_isa isa;       // For emitters and drivers alone. Generators read the numbers below.
    int vector_bytes; // In a group, of one work-item.
    int vector_registers;
    bool converts_f16;        // It has instructions between f16 and f32.
    bool has_exponentials;    // Its own EXP and EXP2 of f32 are within the bounds, and faster.
    int64_t near_cache_bytes; // The first-level data cache of one core.
    int64_t core_cache_bytes; // The largest cache that one core has to itself.
    int threads;              // Of the host, also when they only compile.
    int assumed_threads;      // If not 0, the code must not depend on `threads`.
} tg_target;

// For choices that change a kernel's code. Those that change only its arguments take `threads`.
static inline int tg_target_code_threads(const tg_target *target) {
    return target->assumed_threads ? target->assumed_threads : target->threads;
}

static inline bool tg_target_has_groups(const tg_target *target) {
    return target->group.size > 0;
}

// For groups. Otherwise the device is rather a processor, which hides the time of loads by itself
// and takes long to compile.
static inline bool tg_target_has_short_vectors(const tg_target *target) {
    return target->vector_bytes <= 16;
}

static inline bool tg_target_has_dtype(const tg_target *target, tg_dtype dtype) {
    return dtype != TG_F64 || !tg_target_has_groups(target) || target->group.has_f64;
}

static inline bool tg_target_has_matrix(const tg_target *target, tg_dtype dtype) {
    return (target->group.matrix_dtypes >> dtype & 1) &&
           (dtype != TG_F32 || target->group.allows_tf32);
}

// How many sums of products of `dtype` a work-item can keep: a power of two that leaves half of its
// registers for the operands and their addresses.
int64_t tg_target_item_sums(const tg_target *target, tg_dtype dtype);

// How many work-items had best share so many sums: a power of two.
int tg_target_product_items(const tg_target *target, tg_dtype dtype, int64_t sums);

// For a device with a compiler of its own. It has every matrix instruction that is described.
tg_target tg_target_of_description(const tg_device_description *description, int threads);

#endif
