// What generators and emitters know about the machine that a kernel is for.
#ifndef TG_DEVICE_TARGET_H
#define TG_DEVICE_TARGET_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TG_CACHE_LINE = 64
};

typedef enum tg_isa {
    TG_ISA_GENERIC, // Any 64-bit CPU, through the compiler's own lowering of 16-byte vectors.
    TG_ISA_SSE2,
    TG_ISA_AVX2,   // With FMA and F16C.
    TG_ISA_AVX512, // F, BW, DQ and VL.
    TG_ISA_NEON,
} tg_isa;

typedef struct tg_target {
    tg_isa isa; // For emitters and drivers alone. Generators read the numbers below.
    int vector_bytes;
    int vector_registers;
    bool converts_f16;        // It has instructions between f16 and f32.
    int64_t near_cache_bytes; // The first-level data cache of one core.
    int64_t core_cache_bytes; // The largest cache that one core has to itself.
    int threads;
} tg_target;

#endif
