// The few instructions of the host, and facts about it, that C does not have.
#ifndef TG_DEVICE_CPU_PROCESSOR_H
#define TG_DEVICE_CPU_PROCESSOR_H

#include <stdbool.h>
#include <stdint.h>

// Whether the host is of the x86-64 family.
static inline bool tg_cpu_is_pc(void) {
#if defined(__x86_64__)
    return true;
#else
    return false;
#endif
}

// Tells the core that this thread is spinning.
static inline void tg_cpu_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

// The calling thread's rounding, flushing to zero and traps, without the flags already raised.
static inline uint64_t tg_cpu_float_mode(void) {
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = __builtin_ia32_stmxcsr() & ~0x3fU;
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static inline void tg_cpu_set_float_mode(uint64_t mode) {
    if (mode != tg_cpu_float_mode()) {
#if defined(__x86_64__)
        __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined(__aarch64__)
        __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#endif
    }
}

#endif
