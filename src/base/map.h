// A hash map in an arena, from byte strings to pointers. All zeros is empty.
#ifndef TG_BASE_MAP_H
#define TG_BASE_MAP_H

#include "base/arena.h"

typedef struct tg_map {
    struct tg_map_entry *entries;
    size_t count;
    size_t capacity;
} tg_map;

// NULL if the key is absent.
void *tg_map_get(const tg_map *map, const void *key, size_t size);

// Copies the key, and replaces any value that it had.
void tg_map_put(tg_arena *arena, tg_map *map, const void *key, size_t size, void *value);

#endif
