#include "base/list.h"

#include <limits.h>
#include <string.h>

void *tg_list_reserve(tg_arena *arena, void *items, int count, int64_t more, int *capacity,
                      size_t size) {
    int64_t needed = count + more;
    if (items && needed <= *capacity) {
        return items;
    }
    if (needed > INT_MAX) {
        tg_arena_fail(arena, TG_RESOURCE_EXHAUSTED, "a list would exceed %d items", INT_MAX);
    }
    int64_t grown = needed + count + 3;
    grown = grown > INT_MAX ? INT_MAX : grown;
    void *moved = tg_arena_allocate(arena, grown, size);
    if (items) {
        memcpy(moved, items, (size_t)count * size);
    }
    *capacity = (int)grown;
    return moved;
}

void tg_text_append(tg_arena *arena, tg_text *text, const void *bytes, int64_t count) {
    text->items = tg_list_reserve(arena, text->items, text->count, count + 1, &text->capacity, 1);
    if (count > 0) {
        memcpy(text->items + text->count, bytes, (size_t)count);
    }
    text->count += (int)count;
    text->items[text->count] = '\0';
}

void tg_text_format(tg_arena *arena, tg_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *piece = tg_arena_format_v(arena, format, arguments);
    va_end(arguments);
    tg_text_append(arena, text, piece, (int64_t)strlen(piece));
}
