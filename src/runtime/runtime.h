// From tile IR to code that can be launched: passes, emitter, caches and compiler.
#ifndef TG_RUNTIME_RUNTIME_H
#define TG_RUNTIME_RUNTIME_H

#include <stdio.h>

#include "base/hash.h"
#include "device/stream.h"
#include "tile/ir.h"

// Compiled code. It is shared by the whole process and stays loaded.
typedef struct tg_loaded_kernel tg_loaded_kernel;

// The machine that this process runs on.
TG_MUST_USE tg_status tg_runtime_host_target(tg_target *out_target);

// Succeeds if kernels can be had: a tiny one compiles, or is in the cache, and runs. Otherwise the
// message names the cause and the cure. It does not count as a launch.
TG_MUST_USE tg_status tg_runtime_probe(void);

// Loads each kernel, on the target's device, from memory, or from the disk cache, or compiles it.
// Equal kernels are compiled once, and different ones at the same time. Keeps no pointer into
// `kernels`. For a device, the caller must hold no tg_lock.
TG_MUST_USE tg_status tg_runtime_load(const tg_target *target, const tg_kernel *const *kernels,
                                      int count, const tg_loaded_kernel **out_loaded);

// The `tg_tile_digest` of the kernel that was loaded.
tg_digest tg_runtime_digest(const tg_loaded_kernel *kernel);

// How many threads, from 1 to `most`, are worth waking for a launch that stands alone.
int tg_runtime_threads(const tg_loaded_kernel *kernel, const int64_t *arguments, int most);

// Runs a host kernel's whole grid on at most `threads` threads, the caller's among them, and waits
// for it. A failed check gives TG_INVALID_ARGUMENT with its location and message.
TG_MUST_USE tg_status tg_runtime_launch(const tg_loaded_kernel *kernel, void *const *buffers,
                                        const int64_t *arguments, int threads);

// What a kernel's `await` calls. A failure ends the launch.
typedef struct tg_waiter {
    tg_status (*await)(struct tg_waiter *waiter, const _Atomic int32_t *semaphore, int32_t amount);
} tg_waiter;

// The same on the caller's thread alone, since the pool's must never block.
TG_MUST_USE tg_status tg_runtime_launch_waiting(const tg_loaded_kernel *kernel,
                                                void *const *buffers, const int64_t *arguments,
                                                tg_waiter *waiter);

// The launches of one call on a device. Set `stream` and leave the rest zero.
typedef struct tg_queue {
    tg_stream *stream;
    struct tg_reports *reports; // Once a kernel that checks or prints has been launched.
} tg_queue;

// Launches a kernel that was loaded for the stream's device, and does not wait unless that is the
// host. `origin` may be NULL, or is put before the message of a failed check, and must last until
// the queue is finished.
TG_MUST_USE tg_status tg_runtime_enqueue(tg_queue *queue, const tg_loaded_kernel *kernel,
                                         void *const *buffers, const int64_t *arguments,
                                         const char *origin);

// Ends every queue, also after a failure. Only if a kernel checks or prints does it wait for the
// stream, print, and give the failed check of the earliest launch. The later launches have run all
// the same, so none may rely on an earlier one's check to stay in bounds.
TG_MUST_USE tg_status tg_runtime_finish(tg_queue *queue);

// Sends what any kernel prints to `stream`, or with NULL to standard output. Gives the last choice.
FILE *tg_runtime_redirect_prints(FILE *stream);

#endif
