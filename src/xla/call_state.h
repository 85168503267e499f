// What a call keeps from its creation for its runs.
#ifndef TG_XLA_CALL_STATE_H
#define TG_XLA_CALL_STATE_H

#include "xla/call.h"

// What one `buffer` op takes for granted: `bytes`, times each of these arguments.
typedef struct tg_xla_expectation {
    int buffer;
    tg_dtype dtype;
    bool is_shared; // Among peers.
    int64_t bytes;
    int factor_count;
    int factors[TG_MAX_RANK];
} tg_xla_expectation;

struct tg_xla_call {
    tg_arena arena; // Of the name and the lists.
    const char *name;
    const char *place; // In the user's source, or NULL.
    const tg_loaded_kernel *loaded;
    tg_stream *stream;          // NULL on the host.
    unsigned special_constants; // By `tg_watch_classify`.
    int threads;
    int peers; // Or 0.
    int argument_count;
    int buffer_count;
    TG_LIST(tg_xla_expectation) expectations;
    TG_LIST(int) written_buffers;
};

#endif
