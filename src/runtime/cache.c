// Reads, writes and evicts the entries of the disk cache.
#include "runtime/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/list.h"
#include "base/log.h"
#include "device/cpu/folder.h"

enum {
    KEY_DIGITS = 32
};

static tg_cache_name name_with(tg_digest key, const char *suffix) {
    tg_cache_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 "%s", key.high, key.low,
             suffix);
    return name;
}

tg_cache_name tg_cache_name_of(tg_digest key) {
    return name_with(key, ".tegula.so");
}

// The folder may hold the user's own files too.
static bool is_ours(const char *name) {
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           strncmp(name + KEY_DIGITS, ".tegula.", strlen(".tegula.")) == 0 &&
           strlen(name) < sizeof(tg_cache_name);
}

static void pass_over(tg_status status) {
    if (status) {
        tg_log_write(TG_LOG_INFO, "not using the cache: %s", tg_status_message(status));
        tg_status_free(status);
    }
}

tg_cache tg_cache_open(const char *path) {
    tg_cache cache = {.folder = -1};
    if (path) {
        pass_over(tg_folder_open(path, &cache.folder));
    }
    return cache;
}

void tg_cache_close(tg_cache cache) {
    if (cache.folder >= 0) {
        close(cache.folder);
    }
}

tg_status tg_cache_check(const char *path) {
    if (!path) {
        return tg_status_make(TG_UNAVAILABLE, "there is no folder for it, since HOME is not set");
    }
    int folder = -1;
    TG_TRY(tg_folder_open(path, &folder));
    const char *fault = faccessat(folder, ".", W_OK, 0) != 0 ? "cannot be written"
                        : !tg_folder_may_hold_code(path)     ? "is mounted with noexec"
                        : !tg_folder_has_room(path)          ? "is on a full disk"
                                                             : NULL;
    close(folder);
    return fault ? tg_status_make(TG_UNAVAILABLE, "%s %s", path, fault) : NULL;
}

// Gives a heap block that has room for a checksum after the file's bytes, or NULL.
static char *read_file(int folder, const char *name, struct stat *out_info) {
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) {
        return NULL;
    }
    char *bytes = NULL;
    if (fstat(file, out_info) == 0 && out_info->st_size <= TG_CACHE_MAX_BYTES) {
        bytes = malloc((size_t)out_info->st_size + sizeof(tg_digest));
    }
    if (bytes && tg_file_read(file, bytes, out_info->st_size) != out_info->st_size) {
        free(bytes);
        bytes = NULL;
    }
    close(file);
    return bytes;
}

// It starts from the key, so that an entry under another's name is refused too.
static tg_digest checksum(tg_digest key, const char *bytes, int64_t count) {
    tg_hash_bytes(&key, bytes, (size_t)count);
    return key;
}

static tg_binary read_entry(tg_cache cache, tg_digest key, const char *name) {
    struct stat info;
    char *bytes = cache.folder < 0 ? NULL : read_file(cache.folder, name, &info);
    if (bytes && !tg_folder_trusts(&info)) {
        pass_over(tg_status_make(TG_UNAVAILABLE, "other users can write to %s", name));
    } else if (bytes && info.st_size > (int64_t)sizeof(tg_digest)) {
        int64_t count = info.st_size - (int64_t)sizeof(tg_digest);
        tg_digest expected = checksum(key, bytes, count);
        if (memcmp(bytes + count, &expected, sizeof expected) == 0) {
            // Eviction goes by this time.
            utimensat(cache.folder, name, NULL, 0);
            return (tg_binary){bytes, count};
        }
    }
    free(bytes);
    return (tg_binary){0};
}

tg_cpu_entry tg_cache_load(tg_cache cache, tg_digest key) {
    tg_cache_name name = tg_cache_name_of(key);
    tg_binary object = read_entry(cache, key, name.text);
    tg_cpu_entry entry = NULL;
    if (object.bytes) {
        free(object.bytes);
        tg_status status = tg_folder_load(cache.folder, name.text, &entry);
        if (status) {
            tg_log_write(TG_LOG_INFO, "cannot load from the cache: %s", tg_status_message(status));
            tg_status_free(status);
        }
    }
    return entry;
}

bool tg_cache_copy(tg_cache cache, tg_digest key, int folder) {
    tg_cache_name name = tg_cache_name_of(key);
    tg_binary object = read_entry(cache, key, name.text);
    bool is_copied = object.bytes && tg_file_create(folder, name.text, object.bytes, object.count);
    free(object.bytes);
    return is_copied;
}

tg_binary tg_cache_read(tg_cache cache, tg_digest key) {
    return read_entry(cache, key, name_with(key, ".tegula.bin").text);
}

// Readers see the old file or the new one. A crash may leave a torn one, which its checksum shows.
static void publish(tg_cache cache, tg_digest key, const char *name, const char *bytes,
                    int64_t count) {
    // Processes in different containers may have the same id, so the time is part of the name.
    char suffix[32];
    snprintf(suffix, sizeof suffix, ".tegula.%x-%" PRIx32, getpid(), (uint32_t)tg_clock_now());
    tg_cache_name draft = name_with(key, suffix);
    if (!tg_file_create(cache.folder, draft.text, bytes, count)) {
        pass_over(tg_status_make(TG_UNAVAILABLE, "cannot write to it: %s", strerror(errno)));
    } else if (renameat(cache.folder, draft.text, cache.folder, name) != 0) {
        unlinkat(cache.folder, draft.text, 0);
    }
}

// Frees `bytes`, which have room for the checksum.
static void publish_entry(tg_cache cache, tg_digest key, const char *name, char *bytes,
                          int64_t count) {
    tg_digest sum = checksum(key, bytes, count);
    memcpy(bytes + count, &sum, sizeof sum);
    publish(cache, key, name, bytes, count + (int64_t)sizeof sum);
    free(bytes);
}

void tg_cache_store(tg_cache cache, tg_digest key, int folder) {
    tg_cache_name name = tg_cache_name_of(key);
    struct stat info;
    char *bytes = cache.folder < 0 ? NULL : read_file(folder, name.text, &info);
    if (bytes) {
        publish_entry(cache, key, name.text, bytes, info.st_size);
    }
}

void tg_cache_write(tg_cache cache, tg_digest key, tg_binary binary) {
    char *bytes = cache.folder < 0 ? NULL : malloc((size_t)binary.count + sizeof(tg_digest));
    if (bytes) {
        memcpy(bytes, binary.bytes, (size_t)binary.count);
        publish_entry(cache, key, name_with(key, ".tegula.bin").text, bytes, binary.count);
    }
}

void tg_cache_log_source(tg_cache cache, tg_digest key, const char *name, const char *source) {
    if (!tg_log_enabled(TG_LOG_DEBUG)) {
        return;
    }
    tg_cache_name file = name_with(key, ".tegula.c");
    tg_log_write(TG_LOG_DEBUG, "kernel %s is %s", name, file.text);
    if (cache.folder >= 0) {
        publish(cache, key, file.text, source, (int64_t)strlen(source));
    }
}

typedef struct stored_file {
    tg_cache_name name;
    int64_t bytes;
    int64_t last_use;
} stored_file;

typedef struct inventory {
    tg_arena arena;
    int folder;
    TG_LIST(stored_file) files;
    int64_t bytes;
    const char *next_name;
} inventory;

static void add_file(void *context) {
    inventory *found = context;
    struct stat info;
    if (fstatat(found->folder, found->next_name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
        stored_file file = {.bytes = info.st_size, .last_use = info.st_mtime};
        snprintf(file.name.text, sizeof file.name.text, "%s", found->next_name);
        TG_PUSH(&found->arena, &found->files, file);
        found->bytes += file.bytes;
    }
}

static void visit_file(void *context, const char *name) {
    inventory *found = context;
    if (is_ours(name)) {
        found->next_name = name;
        tg_status_free(tg_arena_run(&found->arena, add_file, found));
    }
}

static int compare_last_use(const void *a, const void *b) {
    int64_t first = ((const stored_file *)a)->last_use;
    int64_t second = ((const stored_file *)b)->last_use;
    return (first > second) - (first < second);
}

tg_cache_use tg_cache_trim(tg_cache cache, int64_t max_bytes) {
    inventory found = {.folder = cache.folder};
    if (cache.folder >= 0) {
        tg_folder_list(cache.folder, visit_file, &found);
    }
    tg_cache_use use = {found.files.count, found.bytes};
    if (found.files.items && use.bytes > max_bytes) {
        qsort(found.files.items, (size_t)found.files.count, sizeof(stored_file), compare_last_use);
        for (int i = 0; i < found.files.count && use.bytes > max_bytes; i++) {
            if (unlinkat(cache.folder, found.files.items[i].name.text, 0) == 0 || errno == ENOENT) {
                use = (tg_cache_use){use.files - 1, use.bytes - found.files.items[i].bytes};
            }
        }
    }
    tg_arena_release(&found.arena);
    return use;
}
