// 128-bit digests, wide enough to stand for their content in a cache.
#ifndef TG_BASE_HASH_H
#define TG_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// All zeros is the digest to start from.
typedef struct tg_digest {
    uint64_t low;
    uint64_t high;
} tg_digest;

// Extends `digest` by one piece. Where the pieces are cut is part of the result.
void tg_hash_bytes(tg_digest *digest, const void *bytes, size_t size);
void tg_hash_integer(tg_digest *digest, int64_t value);
void tg_hash_string(tg_digest *digest, const char *string);

static inline bool tg_hash_equal(tg_digest a, tg_digest b) {
    return a.low == b.low && a.high == b.high;
}

#endif
