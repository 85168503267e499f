// Growing arrays and text in an arena. All zeros is empty.
#ifndef TG_BASE_LIST_H
#define TG_BASE_LIST_H

#include "base/arena.h"

#define TG_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        int count;                                                                                 \
        int capacity;                                                                              \
    }

// Appends a value, which may be a compound literal and may itself push to the list.
#define TG_PUSH(arena, list, ...)                                                                  \
    do {                                                                                           \
        __typeof__(*(list)->items) pushed_ = (__VA_ARGS__);                                        \
        (list)->items = tg_list_reserve(arena, (list)->items, (list)->count, 1, &(list)->capacity, \
                                        sizeof pushed_);                                           \
        (list)->items[(list)->count++] = pushed_;                                                  \
    } while (0)

// `item` points at each element in turn. The list must not grow meanwhile.
#define TG_FOR_EACH(item, list)                                                                    \
    for (__typeof__(*(list)->items) *item = (list)->items;                                         \
         item && item < (list)->items + (list)->count; item++)

// Gives `items`, or a copy of them, with room for `more` after the first `count`.
__attribute__((returns_nonnull)) void *tg_list_reserve(tg_arena *arena, void *items, int count,
                                                       int64_t more, int *capacity, size_t size);

// Bytes, always followed by a zero once any were appended.
typedef TG_LIST(char) tg_text;

void tg_text_append(tg_arena *arena, tg_text *text, const void *bytes, int64_t count);
TG_PRINTF(3) void tg_text_format(tg_arena *arena, tg_text *text, const char *format, ...);

static inline const char *tg_text_string(const tg_text *text) {
    return text->items ? text->items : "";
}

#endif
