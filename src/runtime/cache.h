// Compiled kernels on disk, shared by any number of processes.
//
// An entry is a shared object or a device's binary, with a checksum after it, named by the digest
// of its source and flags. The cache only saves time, so it never fails: what cannot be read is a
// miss, and what cannot be written is dropped.
#ifndef TG_RUNTIME_CACHE_H
#define TG_RUNTIME_CACHE_H

#include "base/hash.h"
#include "base/status.h"
#include "device/cpu/entry.h"

enum {
    TG_CACHE_MAX_BYTES = 256 << 20
};

typedef struct tg_cache_name {
    char text[64];
} tg_cache_name;

tg_cache_name tg_cache_name_of(tg_digest key);

typedef struct tg_cache {
    int folder; // Negative if there is no usable folder.
} tg_cache;

// `path` may be NULL.
tg_cache tg_cache_open(const char *path);
void tg_cache_close(tg_cache cache);

// Says why new entries would not be kept there, or could not be loaded.
TG_MUST_USE tg_status tg_cache_check(const char *path);

// NULL on a miss.
tg_cpu_entry tg_cache_load(tg_cache cache, tg_digest key);

// Puts an entry's shared object in `folder`, under the key's name. False on a miss.
bool tg_cache_copy(tg_cache cache, tg_digest key, int folder);

// Makes an entry of the shared object that has the key's name in `folder`.
void tg_cache_store(tg_cache cache, tg_digest key, int folder);

typedef struct tg_binary {
    void *bytes; // On the heap.
    int64_t count;
} tg_binary;

// These keep what a driver compiled. `bytes` is NULL on a miss.
tg_binary tg_cache_read(tg_cache cache, tg_digest key);
void tg_cache_write(tg_cache cache, tg_digest key, tg_binary binary);

// With TEGULA_LOG=debug, puts the source beside its entry for people to read, and says where.
void tg_cache_log_source(tg_cache cache, tg_digest key, const char *name, const char *source);

typedef struct tg_cache_use {
    int files;
    int64_t bytes;
} tg_cache_use;

// If the entries take more than `max_bytes`, removes those that have gone unused the longest.
// Gives what is left.
tg_cache_use tg_cache_trim(tg_cache cache, int64_t max_bytes);

#endif
