// One custom call in a compiled XLA program: a kernel, and what its operands must be.
//
// The first operands are integer scalars, the kernel's arguments. The other operands, and then the
// results, are its buffers. Exported programs rely on this order. The location of the kernel's
// first op is taken for its own.
//
// A call may have peers: the devices of one program, which meet as collective/meeting.h says. Its
// rank among them is then one more operand, before all others. A buffer that it writes is declared
// with a part for each peer, and the array is its own part. It may have more buffers than arrays.
#ifndef TG_XLA_CALL_H
#define TG_XLA_CALL_H

#include "collective/meeting.h"
#include "xla/abi.h"

// It never changes, so any number of threads may run it at once.
typedef struct tg_xla_call tg_xla_call;

// Parses tile IR and loads the kernel, compiling it if no cache has it. One that the chosen device
// cannot run falls back to the host, unless TEGULA_STRICT is set. One with `peers` above 0 runs on
// the host.
TG_MUST_USE tg_status tg_xla_call_create(const char *text, size_t size, int peers,
                                         tg_xla_call **out_call);
void tg_xla_call_destroy(tg_xla_call *call);

bool tg_xla_call_has_peers(const tg_xla_call *call);

// Loads the kernel ahead of `tg_xla_call_create`, and fails if that would. It reports no fallback.
TG_MUST_USE tg_status tg_xla_call_prepare(const char *text, size_t size, int peers);

// One execution of a program, on all of its devices.
typedef struct tg_xla_run {
    int64_t id;
    tg_handover handover;
} tg_xla_run;

// Launches the kernel, unless the arrays are not the ones that it declares. Only a call with peers
// needs a `run`.
TG_MUST_USE tg_status tg_xla_call_run(const tg_xla_call *call, const tg_xla_run *run,
                                      const XLA_FFI_Args *operands, const XLA_FFI_Rets *results);

typedef struct tg_xla_memory {
    void *data;
    int64_t bytes;
} tg_xla_memory;

// The same without XLA, for a kernel that has no arguments. `buffers` has the operands and then the
// results. A result that aliases an operand must have its memory, and no other may overlap one.
TG_MUST_USE tg_status tg_xla_call_run_on(const tg_xla_call *call, const tg_xla_memory *buffers,
                                         int operand_count, int result_count, int most_threads);

#endif
