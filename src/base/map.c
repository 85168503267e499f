#include "base/map.h"

#include <string.h>

#include "base/hash.h"

struct tg_map_entry {
    uint64_t hash;
    const void *key;
    size_t size;
    void *value;
};

static uint64_t hash_of(const void *key, size_t size) {
    tg_digest digest = {0};
    tg_hash_bytes(&digest, key, size);
    return digest.low;
}

// The entry that holds the key, or the free one where it belongs.
static struct tg_map_entry *probe(const tg_map *map, uint64_t hash, const void *key, size_t size) {
    for (size_t i = hash;; i++) {
        struct tg_map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key) {
            return entry;
        }
        if (entry->hash == hash && entry->size == size &&
            (size == 0 || memcmp(entry->key, key, size) == 0)) {
            return entry;
        }
    }
}

static void grow(tg_arena *arena, tg_map *map) {
    tg_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    grown.entries = TG_NEW(arena, struct tg_map_entry, (int64_t)grown.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const struct tg_map_entry *entry = &map->entries[i];
        if (entry->key) {
            *probe(&grown, entry->hash, entry->key, entry->size) = *entry;
        }
    }
    *map = grown;
}

void *tg_map_get(const tg_map *map, const void *key, size_t size) {
    return map->count ? probe(map, hash_of(key, size), key, size)->value : NULL;
}

void tg_map_put(tg_arena *arena, tg_map *map, const void *key, size_t size, void *value) {
    if (2 * map->count >= map->capacity) {
        grow(arena, map);
    }
    uint64_t hash = hash_of(key, size);
    struct tg_map_entry *entry = probe(map, hash, key, size);
    if (!entry->key) {
        *entry =
            (struct tg_map_entry){hash, tg_arena_copy(arena, key, (int64_t)size, 1), size, NULL};
        map->count++;
    }
    entry->value = value;
}
