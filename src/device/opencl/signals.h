// Undoes the signal handlers that vendors' libraries install. PoCL and LLVM take over a dozen
// signals, among them the interrupt, and Tegula must leave the process's as they were.
#ifndef TG_DEVICE_OPENCL_SIGNALS_H
#define TG_DEVICE_OPENCL_SIGNALS_H

#include <signal.h>

typedef struct tg_signal_handlers {
    struct sigaction actions[32];
} tg_signal_handlers;

// Comes first. The libraries that are loaded from now on count as vendors'.
void tg_signals_expect_vendors(void);

void tg_signals_save(tg_signal_handlers *out_saved);

// A handler that is not in a vendor's library stays: another thread has installed it meanwhile.
void tg_signals_restore(const tg_signal_handlers *saved);

#endif
